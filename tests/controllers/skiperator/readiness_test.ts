/** Tests that `Ready` means serving under Portico's CRD. Istio is not installed. */
import assert from "../../support/assert.ts";
import {
  createRef,
  getManifests,
  type Json,
  sleep,
  startPortico,
  test,
  useCluster,
  usePortico,
  waitUntil,
} from "../../support/mod.ts";
import { buildRolledOutStatus } from "../../support/dependencies/node.ts";
import { buildCondition, issueCertificate } from "../../support/dependencies/fakes.ts";
import { buildApplication, buildRouting, buildSkipJob, getCondition, waitForReadyCondition } from "./fixtures.ts";

const FLAGS = ["--controllers=application,routing,skipjob", "--routing=contour", "--resolve-digests=false"];
const cluster = useCluster({
  crds: ["contour", "cert-manager", "external-dns", ...await getManifests([...FLAGS, "--crds-only"])],
});
const portico = usePortico(cluster, FLAGS);

const waitForFirstObject = (kind: string, namespace: string) =>
  waitUntil(async () => (await cluster.list(kind, namespace))[0]);
const acceptProxy = (proxy: Json, ingress = [{ ip: "192.0.2.1" }]) =>
  cluster.putStatus(proxy, {
    currentStatus: "valid",
    conditions: [buildCondition(proxy, "Valid")],
    loadBalancer: { ingress },
  });

test("Ready reports the first unready dependency with its message, until the host is served", async () => {
  const namespace = await cluster.createNamespace();
  const app = await cluster.create(buildApplication(namespace, { ingresses: ["ready.example.com"], replicas: 2 }));
  assert.equal(app.status.observedGeneration, -1);
  await waitForReadyCondition(cluster, app, "False", /Deployment/);

  const deployment = await waitForFirstObject("Deployment", namespace);
  const replicaFailure = {
    type: "ReplicaFailure",
    status: "True",
    reason: "FailedCreate",
    message: "violates PodSecurity",
  };
  await cluster.putStatus(deployment, { observedGeneration: 1, conditions: [replicaFailure] });
  await waitForReadyCondition(cluster, app, "False", /violates PodSecurity/);
  const deadlineExceeded = {
    type: "Progressing",
    status: "False",
    reason: "ProgressDeadlineExceeded",
    message: "has timed out",
  };
  await cluster.putStatus(deployment, { observedGeneration: 1, conditions: [deadlineExceeded] });
  await cluster.waitFor(app, (live) => getCondition(live, "Stalled"));
  await cluster.putStatus(deployment, buildRolledOutStatus(deployment));

  const certificate = await waitForFirstObject("Certificate", namespace);
  await cluster.putStatus(certificate, {
    conditions: [buildCondition(certificate, "Ready", "False", "the order has failed")],
  });
  await waitForReadyCondition(cluster, app, "False", /the order has failed/);
  await issueCertificate(cluster, certificate);
  await waitForReadyCondition(cluster, app, "False", /^RouteNotAccepted/);
  const proxy = await waitForFirstObject("HTTPProxy", namespace);
  await acceptProxy(proxy);
  await waitForReadyCondition(cluster, app, "True");
  const { stdout } = await cluster.runKubectl(["-n", namespace, "get", "applications.skiperator.kartverket.no"]);
  assert.match(stdout, /READY +PODS +URL +STATUS[^]*web +True +2\/2 +https:\/\/ready.example.com +Serving/);

  const record = await waitForFirstObject("DNSEndpoint", namespace);
  await portico.waitUntilIdle();
  const writes = await portico.recordWrites(() => acceptProxy(proxy, []));
  assert.deepEqual(writes.filter(({ subresource }) => subresource !== "status"), []);
  assert.deepEqual(writes.filter(({ resource }) => resource === "dnsendpoints"), []);
  assert.deepEqual((await cluster.get(record)).spec.endpoints[0].targets, ["192.0.2.1"]);
});

test("a rollout of many pods causes few status writes, and rewrites no child", async () => {
  const namespace = await cluster.createNamespace();
  const app = await cluster.create(buildApplication(namespace, { replicas: 200 }));
  const deployment = await waitForFirstObject("Deployment", namespace);
  const writes = await portico.recordWrites(async () => {
    for (let count = 1; count <= 200; count++) {
      await cluster.putStatus(deployment, {
        ...buildRolledOutStatus(deployment),
        readyReplicas: count,
        availableReplicas: count,
      });
    }
    await waitForReadyCondition(cluster, app, "True");
  });
  assert.deepEqual(
    [...new Set(writes.map(({ resource, subresource }) => `${resource}/${subresource}`))],
    ["applications/status"],
  );
  assert(writes.length <= 12, `Expected at most 12 writes, but there were ${writes.length}`);
});

test("a replace that drops Portico's annotations moves nothing into the mesh", async () => {
  const namespace = await cluster.createNamespace();
  const manifestObjects = [
    buildApplication(namespace),
    buildRouting(namespace, { hostname: "replaced.example.com", routes: [{ pathPrefix: "/", targetApp: "web" }] }),
    buildSkipJob(namespace, { cron: { schedule: "0 2 * * *" } }),
  ];
  for (const object of manifestObjects) {
    await cluster.waitFor(await cluster.create(object), ({ status }) => status.mesh === "none");
  }
  for (const object of manifestObjects) {
    await cluster.update({ ...object, metadata: { ...object.metadata, annotations: {} } });
    const { metadata } = await cluster.waitFor(object, ({ metadata }) => metadata.annotations["portico/served-mesh"]);
    assert.equal(metadata.annotations["portico/served-mesh"], "none", object.kind);
  }
});

test("pods are listed only while their workload is unready, and never watched", async () => {
  const namespace = await cluster.createNamespace();
  const app = await cluster.create(buildApplication(namespace, { replicas: 1 }));
  const deployment = await waitForFirstObject("Deployment", namespace);
  const getPodRequests = () => cluster.listRequests().filter((entry) => entry.resource === "pods");
  const countLists = () => getPodRequests().filter((entry) => entry.namespace === namespace).length;
  await cluster.putStatus(deployment, buildRolledOutStatus(deployment));
  await waitForReadyCondition(cluster, app, "True");
  await portico.waitUntilIdle();
  assert.equal(countLists(), 0);

  await cluster.create(createRef("ServiceAccount", namespace, "default"));
  const containers = [{ name: "web", image: "web", resources: { limits: { memory: "64Mi" } } }];
  const metadata = { namespace, name: "web-1", labels: { app: "web" } };
  const pod = await cluster.create({ kind: "Pod", metadata, spec: { containers } });
  const lastState = { terminated: { reason: "OOMKilled", exitCode: 137, message: "LOG-MARKER" } };
  const state = { waiting: { reason: "CrashLoopBackOff" } };
  await cluster.putStatus(pod, {
    phase: "Running",
    containerStatuses: [{ name: "web", image: "web", imageID: "", ready: false, restartCount: 1, state, lastState }],
  });
  await cluster.putStatus(deployment, { ...buildRolledOutStatus(deployment), readyReplicas: 0, availableReplicas: 0 });
  await waitForReadyCondition(
    cluster,
    app,
    "False",
    /^OOMKilled: Deployment \S+: container web is OOMKilled at its memory limit of 64Mi$/,
  );
  await cluster.waitForEvent(app, /^Warning OOMKilled/);

  await cluster.putStatus(deployment, buildRolledOutStatus(deployment));
  await waitForReadyCondition(cluster, app, "True");
  const listCount = countLists();
  // The delay exceeds the 10 s interval at which the pods of an unready workload are polled.
  await sleep(11_000);
  assert.equal(countLists(), listCount);
  assert.deepEqual([...new Set(getPodRequests().map(({ verb }) => verb))], ["list"]);
  const resources = new Set(cluster.listRequests().map(({ resource }) => resource));
  for (const resource of ["replicasets", "endpointslices"]) assert(!resources.has(resource), resource);
});

test("the CRD rejects an invalid spec, and the error for an ingress with a path suggests a Routing", async () => {
  const namespace = await cluster.createNamespace();
  for (const spec of [{ securityContext: { runAsUser: 0 } }, { routingProvider: "Other" }]) {
    await assert.rejects(cluster.create(buildApplication(namespace, spec)), /422/);
  }
  const app = await cluster.create(buildApplication(namespace, { ingresses: ["www.example.com/api"] }));
  await waitForReadyCondition(
    cluster,
    app,
    "False",
    /kind: Routing.*hostname: www.example.com.*pathPrefix: \/api, targetApp: web/,
  );
});

test("without --routing and Istio, the status names the flag to pass", async () => {
  const namespace = await cluster.createNamespace("bare");
  await portico.stop();
  await using _ = await startPortico(cluster, [
    "--controllers=application",
    "--resolve-digests=false",
    "--watch-namespace=bare",
  ]);
  await waitForReadyCondition(
    cluster,
    await cluster.create(buildApplication(namespace)),
    "False",
    /no Istio. Give --routing=/,
  );
});
