/** The status that Portico reports for real pods, and its recovery of a stuck StatefulSet. */
import {
  buildRouting,
  buildSkipJob,
  getChildRef,
  getCondition,
  waitForReadyCondition,
} from "../controllers/skiperator/fixtures.ts";
import assert from "../support/assert.ts";
import { createRef, type Json, sleep, waitUntil } from "../support/mod.ts";
import { useNode } from "../support/node/mod.ts";
import { loadOwnCrds, ROUTERS, startScenario, toEnv, WORKLOAD_IMAGE } from "./scenario.ts";

const node = useNode({ crds: await loadOwnCrds() }, (node) => node.startTraefik());
const { cluster } = node;

node.test("a database's crash-looping pod is replaced once the spec is corrected, and keeps its volume", async () => {
  const { namespace, createApplication, releaseSpec, listPods, assertCause } = await startScenario(node);
  await node.createVolume();
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  const app = await createApplication({
    image: await node.pushPostgres(),
    port: 5432,
    appProtocol: "tcp",
    readiness: { tcpSocket: {}, period: 2 },
    stateful: {
      enabled: true,
      volumeClaimTemplates: [{ name: "data", mountPath: "/var/lib/postgresql", spec: claim }],
    },
  }, "db");
  await assertCause(app, /^ContainerExited.*StatefulSet \S+: container db exits with code 1/);
  const [claimBefore] = await cluster.list("PersistentVolumeClaim", namespace);
  await releaseSpec(app, { securityContext: { runAsUser: 999, runAsGroup: 999 } });
  await cluster.waitForEvent(app, /^Normal StuckPodReplaced/);

  const runSql = async (sql: string) =>
    (await cluster.runKubectl([
      "-n",
      namespace,
      "exec",
      "db-0",
      "--",
      "psql",
      "-h127.0.0.1",
      "-Upostgres",
      "-Atc",
      sql,
    ]))
      .stdout;
  await runSql("create table rows as select 42 as value");
  const [{ metadata: { uid } }] = await listPods();
  await releaseSpec(app, { env: toEnv({ RELEASE: "2" }) });
  assert.notEqual((await listPods())[0].metadata.uid, uid);
  assert.equal(await runSql("select value from rows"), "42\n");
  assert.deepEqual((await cluster.list("PersistentVolumeClaim", namespace)).map(({ metadata }) => metadata.uid), [
    claimBefore.metadata.uid,
  ]);
});

node.test("a CronJob's last run reports its cause, and a corrected spec is ready immediately", async () => {
  const { namespace, assertCause } = await startScenario(node);
  const env = toEnv({ CRASH_AFTER: "0", EXIT_CODE: "5" });
  const spec = {
    image: WORKLOAD_IMAGE,
    env,
    restartPolicy: "Never",
    job: { backoffLimit: 0 },
    cron: { schedule: "* * * * *" },
  };
  const job = await cluster.create(buildSkipJob(namespace, spec));
  await waitUntil(async () => (await cluster.list("Job", namespace))[0], { seconds: 90 });
  await assertCause(job, /^JobFailed.*container report-skipjob exits with code 5/);
  await cluster.patch(job, { spec: { env: toEnv({ CRASH_AFTER: "0", EXIT_CODE: "0" }) } });
  await waitForReadyCondition(cluster, job, "True", /^Scheduled/);
});

node.test("a StatefulSet's pod stays if it runs but is unready, or is below the partition", async () => {
  const { createApplication, listPodUids, assertCause, controller, waitUntilServing } = await startScenario(node);
  const volumeClaimTemplates = [{
    name: "data",
    mountPath: "/data",
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
  }];
  await Promise.all([node.createVolume(), node.createVolume()]);
  const shared = { readiness: { tcpSocket: {}, period: 1 }, stateful: { enabled: true, volumeClaimTemplates } };
  const recovering = await createApplication({ ...shared, env: toEnv({ START_DELAY: "600" }) }, "recovering");
  const unschedulable = await createApplication({ ...shared, nodeSelector: { absent: "true" } }, "unschedulable");
  await assertCause(recovering, /^ProbeFailed.*readiness probe/);
  await assertCause(unschedulable, /^Unschedulable.*didn't match Pod's node affinity/);
  const uids = await listPodUids();
  await cluster.patch(recovering, { spec: { env: null } });
  await cluster.patch(unschedulable, { spec: { nodeSelector: null, stateful: { partition: 1 } } });
  // Portico inspects the pods every 10 s, so this covers at least one inspection under the new specs.
  await sleep(12_000);
  await controller.waitUntilIdle();
  assert.deepEqual(await listPodUids(), uids);

  await waitUntilServing(await cluster.patch(unschedulable, { spec: { stateful: { partition: null } } }));
  const deletions = controller.listWrites().filter(({ verb }) => verb === "delete");
  assert.deepEqual(deletions.map(({ resource, name }) => `${resource}/${name}`), ["pods/unschedulable-0"]);
});

const CAUSES: [name: string, spec: Json, cause: RegExp][] = [
  [
    "pull",
    { image: "registry.example.com/absent:1" },
    /^ImagePullFailed.*cannot pull its image: .*absent:1.*not found/,
  ],
  ["secret", { envFrom: [{ secret: "keys" }] }, /^ContainerConfigInvalid.*secret "keys" not found/],
  [
    "files",
    { filesFrom: [{ mountPath: "/etc/app", configMap: "files" }] },
    /^VolumeMountFailed.*configmap "files" not found/,
  ],
  ["command", { command: ["/absent"] }, /^PodStartFailed.*\/absent.*no such file/],
  ["schedule", { resources: { requests: { memory: "100Ti" } } }, /^Unschedulable.*Insufficient memory/],
  [
    "liveness",
    { liveness: { tcpSocket: { port: 81 }, period: 1 }, rollout: { drainPeriod: "0s" } },
    /^ProbeFailed.*fails its liveness probe \(TCP port 81\)/,
  ],
];

node.test("Ready, one Warning Event and trace report the pod's cause", async () => {
  const { namespace, host, createApplication, assertCause, runTrace } = await startScenario(node);
  await Promise.all(CAUSES.map(async ([name, spec, cause]) => {
    await assertCause(await createApplication({ replicas: 1, ingresses: [`${name}-${host}`], ...spec }, name), cause);
  }));
  for (const [name, , cause] of CAUSES) {
    assert.match(await runTrace(`${name}-${host}`), new RegExp(cause.source.slice(1)));
  }

  await cluster.create(createRef("Secret", namespace, "keys"));
  await waitForReadyCondition(cluster, createRef("Application", namespace, "secret"), "True", /^Serving/);
});

node.test("a SKIPJob reports its pod's cause while it runs, and after it has failed", async () => {
  const { namespace, assertCause } = await startScenario(node);
  const waiting = await cluster.create(
    buildSkipJob(namespace, { image: WORKLOAD_IMAGE, envFrom: [{ configMap: "input" }] }, "waits"),
  );
  const env = toEnv({ CRASH_AFTER: "0", EXIT_CODE: "4" });
  const failing = await cluster.create(
    buildSkipJob(namespace, { image: WORKLOAD_IMAGE, env, job: { backoffLimit: 2 } }, "fails"),
  );
  await assertCause(waiting, /^ContainerConfigInvalid.*configmap "input" not found/);
  await assertCause(failing, /^JobFailed.*container fails-skipjob exits with code 4/);
  assert(getCondition(await cluster.get(failing), "Stalled"));
});

node.test("a new workload starts at min pods, with requests that a quota and a LimitRange admit", async () => {
  const { namespace, deployApplication, listPods } = await startScenario(node);
  await cluster.create({ ...createRef("ResourceQuota", namespace, "quota"), spec: { hard: { "requests.cpu": "2" } } });
  const app = await deployApplication({ ingresses: [], replicas: { min: 3, max: 5 } });
  const events = await cluster.listEvents(getChildRef(app, "Deployment"));
  assert.deepEqual(events.map(({ message }) => message.replace(/.* from /, "")), ["0 to 3"]);
  const { spec: { metrics } } = await cluster.get(getChildRef(app, "HorizontalPodAutoscaler"));
  assert.deepEqual(metrics.map(({ resource }: Json) => resource.name), ["cpu"]);

  const limits = [{ type: "Container", max: { cpu: "50m", memory: "1Gi" } }];
  await cluster.create({ ...createRef("LimitRange", namespace, "small"), spec: { limits } });
  const limited = await deployApplication({ ingresses: [] }, "limited");
  const getCpuRequests = async (name: string) =>
    (await listPods(`app=${name}`)).map(({ spec }) => spec.containers[0].resources.requests.cpu);
  assert.deepEqual(
    [await getCpuRequests("web"), await getCpuRequests("limited")],
    [["100m", "100m", "100m"], ["50m", "50m"]],
  );
  assert.equal((await cluster.get(getChildRef(limited, "HorizontalPodAutoscaler"))).spec.metrics.length, 2);
});

node.test("a worker that does not listen on its port can turn the default probe off", async () => {
  const { createApplication, assertCause, releaseSpec } = await startScenario(node);
  const app = await createApplication({ replicas: 1, env: toEnv({ START_DELAY: "600" }) });
  await assertCause(app, /^ProbeFailed.*TCP port 8080/);
  await releaseSpec(app, { rollout: { defaultProbe: false, drainPeriod: "0s" } });
});

for (const router of ROUTERS) {
  node.test(`${router}: a Routing is ready only while its target has a ready pod`, async () => {
    const { namespace, host, createApplication } = await startScenario(node, router);
    const app = await createApplication({ replicas: 0 });
    const paths = await cluster.create(
      buildRouting(namespace, { hostname: host, routes: [{ pathPrefix: "/", targetApp: "web" }] }),
    );
    await waitForReadyCondition(cluster, app, "True", /^ScaledToZero/);
    await waitForReadyCondition(cluster, paths, "False", /^TargetNotReady: Application \S+web has no ready pod/);
    await cluster.patch(app, { spec: { replicas: 1 } });
    await waitForReadyCondition(cluster, paths, "True", /^Serving/);
    await waitUntil(async () => await node.request({ host }) === "200 v1");
    await cluster.patch(app, { spec: { replicas: 0 } });
    await waitForReadyCondition(cluster, paths, "False", /^TargetNotReady/);
  });
}

node.test("an Application is not ready while the Secret of host+secret is missing", async () => {
  const { namespace, host, createApplication } = await startScenario(node);
  const app = await createApplication({ replicas: 1, ingresses: [`${host}+own`] });
  await waitForReadyCondition(cluster, app, "False", /^CertificateNotReady: Secret \S+own does not exist/);
  const { cert, key } = await cluster.authority.issueServerCertificate([host]);
  await cluster.create({
    ...createRef("Secret", namespace, "own"),
    type: "kubernetes.io/tls",
    stringData: { "tls.crt": cert, "tls.key": key },
  });
  await waitForReadyCondition(cluster, app, "True", /^Serving/);
  await waitUntil(async () => await node.request({ host }) === "200 v1");
});
