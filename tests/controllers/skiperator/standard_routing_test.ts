/**
 * Tests Gateway API routing under Istio and Skiperator 2's CRDs. The test writes the statuses of Istio and
 * cert-manager.
 */
import assert from "../../support/assert.ts";
import {
  createRef,
  findSharedPath,
  getManifests,
  type Json,
  loadCrds,
  test,
  useCluster,
  usePortico,
  waitUntil,
} from "../../support/mod.ts";
import { buildRolledOutStatus } from "../../support/dependencies/node.ts";
import { buildCondition, issueCertificate } from "../../support/dependencies/fakes.ts";
import {
  buildApplication,
  buildRouting,
  GATEWAY_NAMESPACE,
  getChildRef,
  getCondition,
  getMainContainer,
  listNames,
  VENDOR_CRDS,
  waitForReadyCondition,
} from "./fixtures.ts";

const PARENT = {
  apiVersion: "gateway.networking.k8s.io/v1",
  ...createRef("Gateway", GATEWAY_NAMESPACE, "istio-external"),
};
const porticoCrds = await getManifests(["--controllers=application,routing", "--crds-only"]);
const hasRealCrds = findSharedPath("crds/skiperator-2") && !Deno.env.has("TEST_STAND_IN_CRDS");
const skiperatorCrds = hasRealCrds
  ? loadCrds("skiperator-2").filter(({ spec }) => spec.names.kind !== "SKIPJob")
  : porticoCrds;
const cluster = useCluster({
  crds: [...VENDOR_CRDS, "gateway-api", ...skiperatorCrds],
  controllerManager: ["garbagecollector"],
}, async (cluster) => {
  await cluster.createNamespace(GATEWAY_NAMESPACE);
  const spec = { gatewayClassName: "istio", listeners: [{ name: "http", port: 80, protocol: "HTTP" }] };
  const parent = await cluster.create({ ...PARENT, spec });
  await cluster.putStatus(parent, { conditions: [buildCondition(parent, "Programmed")] });
});
const portico = usePortico(cluster, ["--controllers=application,routing", "--resolve-digests=false"]);
let namespaceCount = 0;

async function createMeshNamespace(): Promise<string> {
  const name = `meshed-${++namespaceCount}`;
  await cluster.apply({ kind: "Namespace", metadata: { name, labels: { "istio.io/rev": "1" } } });
  return name;
}

/** Writes the success statuses of Istio and cert-manager to every object in `namespaceNames`. */
async function reportReadyStatuses(...namespaceNames: string[]): Promise<void> {
  await portico.waitUntilIdle();
  for (const namespace of namespaceNames) {
    for (const certificate of await cluster.list("Certificate", namespace)) {
      await issueCertificate(cluster, certificate);
    }
    for (const deployment of await cluster.list("Deployment", namespace)) {
      await cluster.putStatus(deployment, buildRolledOutStatus(deployment));
    }
    for (const listenerSet of await cluster.list("ListenerSet", namespace)) {
      const listeners = listenerSet.spec.listeners.map(({ name }: Json) => ({
        name,
        attachedRoutes: 1,
        supportedKinds: [],
        conditions: [buildCondition(listenerSet, "ResolvedRefs")],
      }));
      await cluster.putStatus(listenerSet, {
        conditions: [buildCondition(listenerSet, "Accepted"), buildCondition(listenerSet, "Programmed")],
        listeners,
      });
    }
    for (const route of await cluster.list("HTTPRoute", namespace)) {
      const conditions = [buildCondition(route, "Accepted"), buildCondition(route, "ResolvedRefs")];
      await cluster.putStatus(route, {
        parents: route.spec.parentRefs.map((parentRef: Json) => ({
          parentRef,
          controllerName: "istio.io/gateway",
          conditions,
        })),
      });
    }
  }
}

const waitForCondition = (object: Json, type: string, status: string) =>
  cluster.waitFor(object, (live) => getCondition(live, type)?.status === status);
const buildSharedSpec = (hostname: string, pathPrefix: string) => ({
  hostname,
  routingProvider: "Standard",
  ownership: "Shared",
  routes: [{ pathPrefix, targetApp: "web" }],
});

test("legacy routing is kept and updated until Gateway API is ready, and is not recreated afterwards", async () => {
  const namespace = await createMeshNamespace();
  const app = await cluster.create(buildApplication(namespace, { ingresses: ["move.example.com"] }));
  const legacy = await cluster.waitFor(getChildRef(app, "VirtualService", "-ingress"));
  await cluster.patch(app, { spec: { routingProvider: "Standard", port: 9090 } });
  assert((await waitForCondition(app, "LegacyRoutingActive", "True")).status.migrationStartedAt);
  await cluster.waitFor(legacy, ({ spec }) => spec.http.at(-1).route[0].destination.port.number === 9090);

  await reportReadyStatuses(namespace);
  await cluster.waitForDeletion(legacy);
  assert.equal((await waitForCondition(app, "LegacyRoutingActive", "False")).status.migrationStartedAt, undefined);
  await cluster.waitForEvent(app, /GatewayAPIMigrationFinished/);
  await waitUntil(async () => assert.deepEqual(await listNames(cluster, "Certificate", GATEWAY_NAMESPACE), []));

  // A new port reaches the routes after the rollout. Their statuses then describe a previous generation, so they do not
  // count as ready.
  await cluster.patch(app, { spec: { port: 8080 } });
  const deployment = await cluster.waitFor(
    getChildRef(app, "Deployment"),
    (live) => getMainContainer(live).ports[0].containerPort === 8080,
  );
  await cluster.putStatus(deployment, buildRolledOutStatus(deployment));
  await waitForCondition(app, "StandardRoutingReady", "False");
  await portico.waitUntilIdle();
  assert.equal(await cluster.get(legacy), undefined);

  await cluster.patch(app, { spec: { routingProvider: "Legacy" } });
  await cluster.waitFor(legacy);
  await waitUntil(async () => assert.deepEqual(await listNames(cluster, "ListenerSet", namespace), []));
  await cluster.remove(app);
  await cluster.waitForDeletion(app);
});

test("namespaces share a host by path, and the shared objects are deleted with the last member", async () => {
  const [first, second, third] = [
    await createMeshNamespace(),
    await createMeshNamespace(),
    await createMeshNamespace(),
  ];
  for (const namespace of [first, second, third]) await cluster.create(buildApplication(namespace));
  const firstRouting = await cluster.create(buildRouting(first, buildSharedSpec("share.example.com", "/api")));
  const secondRouting = await cluster.create(buildRouting(second, buildSharedSpec("share.example.com", "/shop")));
  await reportReadyStatuses(first, second, GATEWAY_NAMESPACE);
  for (const member of [firstRouting, secondRouting]) await waitForReadyCondition(cluster, member, "True");
  const countSharedObjects = async () =>
    (await Promise.all(
      ["ListenerSet", "HTTPRoute", "Certificate", "ConfigMap"].map((kind) =>
        listNames(cluster, kind, GATEWAY_NAMESPACE)
      ),
    )).map(({ length }) => length);
  assert.deepEqual(await countSharedObjects(), [1, 1, 1, 1]);

  const overlapping = await cluster.create(buildRouting(third, buildSharedSpec("share.example.com", "/api/v1")));
  await waitForReadyCondition(cluster, overlapping, "False", /^GatewayAPIConflict/);
  assert.deepEqual(await listNames(cluster, "HTTPRoute", third), []);
  for (const member of [overlapping, firstRouting]) {
    await cluster.remove(member);
    await cluster.waitForDeletion(member);
    assert.deepEqual(await countSharedObjects(), [1, 1, 1, 1]);
  }
  await cluster.patch(secondRouting, { spec: { ownership: "Standalone" } });
  await reportReadyStatuses(second);
  await waitUntil(async () => assert.deepEqual(await countSharedObjects(), [0, 0, 0, 0]));
  await cluster.waitFor(secondRouting, ({ metadata }) => !metadata.finalizers);
});

test("a conflict affects only that host, and ends when the conflicting object is deleted", async () => {
  const [first, second] = [await createMeshNamespace(), await createMeshNamespace()];
  const hostOwner = await cluster.create(
    buildApplication(first, { routingProvider: "Standard", ingresses: ["taken.example.com"] }),
  );
  await cluster.waitFor(getChildRef(hostOwner, "HTTPRoute"));
  const conflicting = await cluster.create(
    buildApplication(second, { routingProvider: "Standard", ingresses: ["taken.example.com", "free.example.com"] }),
  );
  await cluster.waitFor(getChildRef(conflicting, "Deployment"));
  await cluster.waitFor(
    getChildRef(conflicting, "HTTPRoute"),
    ({ spec }) => assert.deepEqual(spec.hostnames, ["free.example.com"]),
  );
  await cluster.remove(hostOwner);
  await cluster.waitFor(getChildRef(conflicting, "HTTPRoute"), ({ spec }) => spec.hostnames.length === 2);
});

test("subresources has an entry for each child, and reports a child that cannot be written", async () => {
  const namespace = await createMeshNamespace();
  await cluster.create({ ...createRef("Service", namespace, "web"), spec: { ports: [{ port: 1 }] } });
  const app = await waitForReadyCondition(cluster, await cluster.create(buildApplication(namespace)), "False");
  const { subresources, summary } = app.status;
  assert.partialDeepStrictEqual(
    [summary, subresources["Service[web]"], subresources["Deployment[web]"]],
    [{ status: "Error" }, { status: "Error" }, { status: "Synced", message: "Deployment has finished synchronizing" }],
  );
});

test("a missing optional CRD blocks only the objects that need it, and is reported", async () => {
  const namespace = await createMeshNamespace();
  const app = await cluster.create(buildApplication(namespace, { maskinporten: { enabled: true } }, "client"));
  await waitForReadyCondition(cluster, app, "False", /maskinportenclients\.nais\.io/);
  await cluster.waitFor(getChildRef(await cluster.create(buildApplication(namespace)), "Deployment"));
});

test("an edit of a claim template is reported, and changes no mount", async () => {
  const claim = {
    name: "data",
    mountPath: "/data",
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
  };
  const app = await cluster.create(
    buildApplication(await createMeshNamespace(), {
      replicas: 1,
      stateful: { enabled: true, volumeClaimTemplates: [claim] },
    }),
  );
  const before = await cluster.waitFor(getChildRef(app, "StatefulSet"));
  await cluster.patch(app, { spec: { stateful: { volumeClaimTemplates: [{ ...claim, name: "renamed" }] } } });
  await cluster.waitForEvent(app, /^Warning .*volumeClaimTemplates/);
  assert.deepEqual((await cluster.get(before)).spec, before.spec);
});
