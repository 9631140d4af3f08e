/** The test node itself. Above all, it must count failed requests, or a count of zero would mean nothing. */
import { buildApplication, waitForReadyCondition } from "../controllers/skiperator/fixtures.ts";
import assert from "../support/assert.ts";
import { createRef, getManifests, type Json, runPortico, startPortico, waitUntil } from "../support/mod.ts";
import { assertNoFailedRequests, type RequestTarget, TRAEFIK_FLAGS, useNode } from "../support/node/mod.ts";

const WORKLOAD_IMAGE = "registry.example.com/web:1";
const crds = await getManifests(["--controllers=application", "--crds-only"]);
const node = useNode({ crds }, (node) => node.startTraefik());
const { cluster } = node;

const toEnvList = (env: Record<string, string>): Json[] =>
  Object.entries(env).map(([name, value]) => ({ name, value }));

/** Applies a Deployment without a probe or a preStop hook, and its Service. */
async function applyDeployment(namespace: string, env: Record<string, string>): Promise<RequestTarget> {
  const labels = { app: "web" };
  const containers = [{ name: "web", image: WORKLOAD_IMAGE, env: toEnvList(env) }];
  const template = { metadata: { labels }, spec: { containers } };
  await cluster.apply({
    ...createRef("Deployment", namespace, "web"),
    spec: { selector: { matchLabels: labels }, template },
  });
  await cluster.apply({
    ...createRef("Service", namespace, "web"),
    spec: { selector: labels, ports: [{ port: 8080 }] },
  });
  return { service: { namespace, name: "web", port: 8080 } };
}

function createPod(namespace: string, name: string, container: Json, spec: Json = {}): Promise<Json> {
  const containers = [{ name, image: WORKLOAD_IMAGE, ...container }];
  return cluster.create({
    ...createRef("Pod", namespace, name),
    spec: { restartPolicy: "Never", containers, ...spec },
  });
}

const waitForPhase = (pod: Json, phase: string): Promise<Json> =>
  cluster.waitFor(pod, ({ status }) => assert.equal(status.phase, phase));

async function runKubectl(namespace: string, ...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await cluster.runKubectl([`--namespace=${namespace}`, ...args]);
  assert.equal(code, 0, stderr);
  return stdout;
}

node.test("a rollout without a readiness probe is counted as failed requests", async () => {
  const namespace = await node.createNamespace();
  const requests = await node.startRequests(await applyDeployment(namespace, {}));
  await applyDeployment(namespace, { VERSION: "v2", START_DELAY: "8" });
  await waitUntil(async () => (await requests.getCounts()).outcomes["200 v2"]);
  const counts = await requests.stop();
  assert(counts.outcomes["200 v1"] && counts.outcomes.ECONNREFUSED, JSON.stringify(counts));
  assert.throws(() => assertNoFailedRequests(counts), /\d+ of \d+ requests failed/);
});

node.test("responses with status 500 are counted as failed requests", async () => {
  const namespace = await node.createNamespace();
  const target = await applyDeployment(namespace, {});
  const requests = await node.startRequests(target);
  await applyDeployment(namespace, { STATUS: "500" });
  await waitUntil(async () => (await requests.getCounts()).outcomes["500"]! >= 20);
  const { failed, outcomes } = await requests.stop();
  assert(failed >= outcomes["500"]!);
  assert.equal(await node.request({ ...target, path: "/ready" }), "200 v1");
});

Deno.test("too few requests do not pass as zero failures", () => {
  assert.throws(() => assertNoFailedRequests({ total: 1, failed: 0, outcomes: { "200 v1": 1 } }), /at least 20/);
});

for (const router of ["ingress", "gateway"] as const) {
  node.test(`nginx serves an Application's host through Traefik with --routing=${router}`, async () => {
    const namespace = await node.createNamespace();
    const flags = ["--controllers=application", `--watch-namespace=${namespace}`, ...node.registryFlags];
    await startPortico(cluster, [...flags, ...TRAEFIK_FLAGS[router]]);
    const host = `${router}.example.com`;
    const image = await node.pushNginx(`nginx:${router}`);
    const app = await cluster.create(buildApplication(namespace, { image, replicas: 1, ingresses: [host] }));
    await waitForReadyCondition(cluster, app, "True", /^Serving/);
    const requests = await node.startRequests({ host });
    await waitUntil(async () => (await requests.getCounts()).outcomes["200 nginx"]! >= 40);
    assertNoFailedRequests(await requests.stop());
    const [pod] = await cluster.list("Pod", namespace);
    assert.match(pod.spec.containers[0].image, /@sha256:/);
    const trace = await runPortico(["trace", host], { env: { KUBECONFIG: await cluster.writeKubeconfig() } });
    assert.equal(trace.code, 0, trace.stdout);
  });
}

node.test("a crashed pod has its exit code and its log", async () => {
  const namespace = await node.createNamespace();
  const pod = await createPod(namespace, "crash", { env: toEnvList({ CRASH_AFTER: "0", EXIT_CODE: "3" }) });
  const { status } = await waitForPhase(pod, "Failed");
  assert.equal(status.containerStatuses[0].state.terminated.exitCode, 3);
  assert.equal(await runKubectl(namespace, "logs", "crash"), "LOG-MARKER\nLOG-MARKER\n");
});

node.test("a pod that requests 10 CPUs runs, resolves a Service's name, and can be evicted", async () => {
  const namespace = await node.createNamespace();
  await applyDeployment(namespace, { VERSION: "resolved" });
  const lifecycle = { preStop: { sleep: { seconds: 1 } } };
  const pod = await createPod(namespace, "client", { resources: { requests: { cpu: "10" } }, lifecycle });
  await waitForPhase(pod, "Running");
  await waitUntil(async () =>
    assert.equal(await runKubectl(namespace, "exec", "client", "--", "wget", "-qO-", "http://web:8080"), "resolved")
  );
  const eviction = { apiVersion: "policy/v1", ...createRef("Eviction", namespace, "client") };
  await cluster.request("POST", `${await cluster.getPath(pod)}/eviction`, eviction);
  await cluster.waitForDeletion(pod);
});

node.test("PostgreSQL runs on a volume as user 999, and fails as user 150", async () => {
  const namespace = await node.createNamespace();
  const [image] = await Promise.all([node.pushPostgres(), node.createVolume()]);
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  await cluster.create({ ...createRef("PersistentVolumeClaim", namespace, "data"), spec });
  const startPostgres = (runAsUser: number): Promise<Json> =>
    createPod(
      namespace,
      `user-${runAsUser}`,
      {
        image,
        securityContext: { runAsUser, readOnlyRootFilesystem: true },
        volumeMounts: [{ name: "data", mountPath: "/var/lib/postgresql" }, { name: "tmp", mountPath: "/tmp" }],
      },
      { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }, { name: "tmp", emptyDir: {} }] },
    );
  await waitForPhase(await startPostgres(150), "Failed");
  assert.match(await runKubectl(namespace, "logs", "user-150"), /user ID 150/);
  await waitForPhase(await startPostgres(999), "Running");
  await waitUntil(async () =>
    assert.equal(await runKubectl(namespace, "exec", "user-999", "--", "psql", "-Atc", "select 6 * 7"), "42\n")
  );
});
