/** Releases of real pods behind Traefik, under steady requests. No request may fail. */
import { buildRouting, getChildRef } from "../controllers/skiperator/fixtures.ts";
import assert from "../support/assert.ts";
import { createRef, type Json, sleep, waitUntil } from "../support/mod.ts";
import { assertNoFailedRequests, type RequestCounts, useNode } from "../support/node/mod.ts";
import { loadOwnCrds, ROUTERS, startScenario, toEnv, WORKLOAD_IMAGE } from "./scenario.ts";

const node = useNode({ crds: await loadOwnCrds() }, (node) => node.startTraefik());
const { cluster } = node;

function assertServedBy(counts: RequestCounts, ...versions: string[]): void {
  assertNoFailedRequests(counts);
  assert.deepEqual(Object.keys(counts.outcomes).sort(), versions.map((version) => `200 ${version}`).sort());
}

const getReadyTime = ({ status }: Json) =>
  Date.parse(status.conditions.find(({ type }: Json) => type === "Ready").lastTransitionTime);

for (const router of ROUTERS) {
  node.test(`${router}: a slow start, an eviction and scaling in fail no request`, async () => {
    const { namespace, host, deployApplication, releaseSpec, listPods, waitUntilServing } = await startScenario(
      node,
      router,
    );
    const app = await deployApplication();
    const requests = await node.startRequests({ host });
    const serviceRequests = await node.startRequests({ service: { namespace, name: "web", port: 8080 } });
    const oldUids = (await listPods()).map(({ metadata }) => metadata.uid);
    await cluster.patch(app, { spec: { env: toEnv({ VERSION: "v2", START_DELAY: "3" }) } });

    const pods = await waitUntil(async () => {
      const pods = await listPods();
      return pods.some(({ metadata }) => metadata.deletionTimestamp) && pods;
    });
    const { deletionTimestamp, deletionGracePeriodSeconds } =
      pods.find(({ metadata }) => metadata.deletionTimestamp).metadata;
    const newPods = pods.filter(({ metadata, status }) =>
      !oldUids.includes(metadata.uid) && status.containerStatuses?.[0].ready
    );
    const overlapMs = Date.parse(deletionTimestamp) - deletionGracePeriodSeconds * 1000 -
      Math.min(...newPods.map(getReadyTime));
    assert(overlapMs >= 10_000, `An old pod was deleted ${overlapMs} ms after its replacement became ready`);
    await waitUntilServing(app);

    const [evicted] = await listPods();
    const eviction = { apiVersion: "policy/v1", ...createRef("Eviction", namespace, evicted.metadata.name) };
    await cluster.request("POST", `${await cluster.getPath(evicted)}/eviction`, eviction);
    await releaseSpec(app, { replicas: 1 });
    assert.equal((await listPods()).length, 1);
    assertServedBy(await requests.stop(), "v1", "v2");
    assertServedBy(await serviceRequests.stop(), "v1", "v2");
  });

  node.test(`${router}: a change of port keeps the old and the new pods reachable`, async () => {
    const { namespace, host, deployApplication, createApplication, waitUntilServing, waitForTransition } =
      await startScenario(
        node,
        router,
      );
    const app = await deployApplication({ accessPolicy: { inbound: { rules: [{ application: "caller" }] } } });
    const routedHost = `paths-${host}`;
    await cluster.create(
      buildRouting(namespace, { hostname: routedHost, routes: [{ pathPrefix: "/", targetApp: "web" }] }),
    );
    await createApplication({ replicas: 0, accessPolicy: { outbound: { rules: [{ application: "web" }] } } }, "caller");
    const loops = await Promise.all([node.startRequests({ host }), node.startRequests({ host: routedHost })]);
    const listPolicyPorts = async () => {
      const policies = await cluster.list("NetworkPolicy", namespace);
      assert.equal(policies.length, 3);
      return policies.map((
        { spec },
      ) => [...new Set((spec.ingress ?? spec.egress)[0].ports.map(({ port }: Json) => port))]);
    };

    await cluster.patch(app, { spec: { port: 9090, env: toEnv({ VERSION: "v2", PORT: "9090" }) } });
    await waitUntil(async () => assert.deepEqual(await listPolicyPorts(), Array(3).fill([8080, 9090])));
    const serviceRequests = await node.startRequests({ service: { namespace, name: "web", port: 9090 } });
    const oldServiceRequests = await node.startRequests({ service: { namespace, name: "web", port: 8080 } });
    await waitUntilServing(app);
    assertNoFailedRequests(await oldServiceRequests.stop());
    const service = await waitForTransition();
    assert.deepEqual(service.spec.ports.map(({ name, port }: Json) => [name, port]), [["http", 9090]]);
    await waitUntil(async () => assert.deepEqual(await listPolicyPorts(), Array(3).fill([9090])));
    // Requests continue until Traefik's provider throttle of 2 s has elapsed, so that they use the final routes.
    await sleep(3000);
    for (const loop of loops) assertServedBy(await loop.stop(), "v1", "v2");
    assertNoFailedRequests(await serviceRequests.stop());
  });

  node.test(`${router}: a release that crashes or listens on another port removes no pod, and reports the cause`, async () => {
    const { host, deployApplication, releaseSpec, listPodUids, assertCause, runTrace } = await startScenario(
      node,
      router,
    );
    const app = await deployApplication();
    const healthyUids = await listPodUids();
    const requests = await node.startRequests({ host });
    await cluster.patch(app, { spec: { env: toEnv({ CRASH_AFTER: "0", EXIT_CODE: "3" }) } });
    await assertCause(app, /^ContainerExited.*container web exits with code 3/);
    assert.match(await runTrace(), /2 of 3 ready[^]*container web exits with code 3/);

    await cluster.patch(app, { spec: { env: toEnv({ PORT: "9999" }) } });
    await assertCause(app, /^ProbeFailed.*container web fails its readiness probe \(TCP port 8080\)/);
    assert.match(await runTrace(), /readiness probe \(TCP port 8080\)/);
    await releaseSpec(app, { env: null });
    assert.deepEqual(await listPodUids(), healthyUids);
    assertServedBy(await requests.stop(), "v1");
  });

  node.test(`${router}: Debian's nginx is released without a failed request`, async () => {
    const { host, deployApplication, releaseSpec } = await startScenario(node, router);
    const app = await deployApplication({ image: await node.pushNginx(`nginx-${router}:1`, "old"), replicas: 1 });
    const requests = await node.startRequests({ host });
    await releaseSpec(app, { image: await node.pushNginx(`nginx-${router}:2`, "new") });
    assertServedBy(await requests.stop(), "old", "new");
  });
}

node.test("a proxy container takes over the requests, and serves until the drain ends", async () => {
  const { host, deployApplication, releaseSpec, waitForTransition } = await startScenario(node);
  const app = await deployApplication({ replicas: 1 });
  const requests = await node.startRequests({ host });
  const createProxy = (VERSION: string) => ({
    name: "proxy",
    image: WORKLOAD_IMAGE,
    env: toEnv({ VERSION, PORT: "9090" }),
    additionalPorts: [{ name: "proxy", port: 9090 }],
    ingressPort: 9090,
  });
  await releaseSpec(app, { extraContainers: [createProxy("first")] });
  await waitForTransition();
  await releaseSpec(app, { extraContainers: [createProxy("second")] });
  assertServedBy(await requests.stop(), "v1", "first", "second");
});

node.test("a change of appProtocol gets a Warning", async () => {
  const { deployApplication } = await startScenario(node);
  const app = await deployApplication({ replicas: 1, ingresses: [] });
  await cluster.patch(app, { spec: { appProtocol: "tcp" } });
  await cluster.waitForEvent(app, /^Warning AppProtocolChanged: .*from http to tcp/);
});

node.test("a moved tag is not shipped by scaling, and a tag that is pushed late is awaited", async () => {
  const { host, deployApplication, releaseSpec, listPodUids, assertCause, waitUntilServing } = await startScenario(
    node,
  );
  const app = await deployApplication({ image: await node.pushWorkload("late:1"), replicas: 1 });
  const [firstUid] = await listPodUids();
  const requests = await node.startRequests({ host });
  await node.pushWorkload("late:1", { VERSION: "moved" });
  await releaseSpec(app, { replicas: 2, rollout: { drainPeriod: "10s" } });
  const uids = await listPodUids();
  assert(uids.length === 2 && uids.includes(firstUid));

  await cluster.patch(app, { spec: { image: "registry.example.com/late:2", replicas: 1 } });
  await assertCause(app, /^ImageTagNotFound.*late:2/);
  assert.deepEqual(await listPodUids(), uids);
  await node.pushWorkload("late:2", { VERSION: "v2" });
  await waitUntilServing(app);
  await cluster.waitForEvent(app, /^Normal NewDigest: .*late:2@sha256/);
  assert.match((await cluster.get(getChildRef(app, "Deployment"))).spec.template.spec.containers[0].image, /late:2@/);
  assertServedBy(await requests.stop(), "v1", "v2");
});

function createRunningWorkload(namespace: string, { labels, targetPort, listenPort }: Json): Json[] {
  const container = {
    name: "app",
    image: WORKLOAD_IMAGE,
    env: toEnv({ VERSION: "old", PORT: String(listenPort) }),
    ports: [{ name: "http", containerPort: listenPort }],
    readinessProbe: { httpGet: { path: "/ready", port: "http" }, periodSeconds: 2 },
  };
  const template = { metadata: { labels }, spec: { containers: [container] } };
  const backend = { service: { name: "orders", port: { number: 80 } } };
  const rules = [{ host: `${namespace}.example.com`, http: { paths: [{ path: "/", pathType: "Prefix", backend }] } }];
  return [
    {
      ...createRef("Deployment", namespace, "orders"),
      spec: { replicas: 2, selector: { matchLabels: labels }, template },
    },
    {
      ...createRef("Service", namespace, "orders"),
      spec: { selector: labels, ports: [{ name: "web", port: 80, targetPort }] },
    },
    { ...createRef("Ingress", namespace, "orders"), spec: { ingressClassName: "traefik", rules } },
  ];
}

const HELM_LABELS = { "app.kubernetes.io/name": "orders", "app.kubernetes.io/instance": "prod" };
const ADOPTIONS = [
  { router: "ingress", isAnnotatedFirst: true, labels: HELM_LABELS, targetPort: "http", listenPort: 8080 },
  { router: "ingress", isAnnotatedFirst: false, labels: { app: "orders" }, targetPort: 3000, listenPort: 3000 },
  { router: "gateway", isAnnotatedFirst: false, labels: HELM_LABELS, targetPort: "http", listenPort: 8080 },
] as const;

for (const { router, isAnnotatedFirst, ...workload } of ADOPTIONS) {
  const order = isAnnotatedFirst ? "before" : "after";
  node.test(`${router}: adopting a running workload, annotated ${order} its Application exists, fails no request`, async () => {
    const scenario = await startScenario(node, router);
    const { namespace, host, controller } = scenario;
    const [deployment, service] = await Promise.all(
      createRunningWorkload(namespace, workload).map((object) => cluster.create(object)),
    );
    await cluster.waitFor(deployment, ({ status }) => status.readyReplicas === 2);
    // The workload's own Ingress has no certificate of the test authority, so it is reached once Portico has issued one.
    const serviceRequests = await node.startRequests({ service: { namespace, name: "orders", port: 80 } });
    const annotate = (object: Json) =>
      cluster.patch(object, { metadata: { annotations: { "portico/adopt": "orders" } } });
    if (isAnnotatedFirst) await Promise.all([deployment, service].map(annotate));
    const env = toEnv({ VERSION: "new", START_DELAY: "8" });
    const app = await scenario.createApplication({ replicas: 2, ingresses: [host], env }, "orders");
    if (!isAnnotatedFirst) {
      await cluster.waitForEvent(app, /NameConflict: Deployment \S+ and Service/);
      await annotate(deployment);
      await cluster.waitForEvent(app, /NameConflict: Service/);
      const written = controller.listWrites().filter(({ resource }) =>
        resource !== "events" && resource !== "applications"
      );
      assert.deepEqual(written, []);
      await annotate(service);
    }
    const requests = await node.startRequests({ host });
    await scenario.waitUntilServing(app);
    const { spec } = await scenario.waitForTransition("orders");
    // Requests continue until Traefik's provider throttle of 2 s has elapsed, so that they use the final routes.
    await sleep(3000);
    assertServedBy(await serviceRequests.stop(), "old", "new");
    assertServedBy(await requests.stop(), "old", "new");
    assert.deepEqual([spec.clusterIP, spec.selector], [service.spec.clusterIP, { app: "orders" }]);
    assert.deepEqual(spec.ports.map(({ name, port }: Json) => [name, port]), [["web", 80]]);
    const { annotations } = (await cluster.get(app)).metadata;
    assert.deepEqual([annotations["portico/served-generation"], annotations["portico/served-mesh"]], ["2", "none"]);
  });
}
