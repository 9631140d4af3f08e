/** Tests the namespace controller, whose primary object is cluster-scoped. */
import { Network } from "../../../tools/faults/network.ts";
import assert from "../../support/assert.ts";
import { formatAuditEntry } from "../../support/audit.ts";
import { assertNoPendingWork } from "../../support/idle.ts";
import { createRef, getManifests, startPortico, test, useCluster, usePortico, waitUntil } from "../../support/mod.ts";
import { getMainContainer } from "./fixtures.ts";

const SYSTEM_NAMESPACE = "skiperator-system";
const EXCLUSIONS = createRef("ConfigMap", SYSTEM_NAMESPACE, "namespace-exclusions");
const cluster = useCluster({ crds: ["istio-extra"] }, async (cluster) => {
  await cluster.createNamespace(SYSTEM_NAMESPACE);
  await cluster.create({ ...createRef("Secret", SYSTEM_NAMESPACE, "registry"), stringData: { token: "first\n" } });
  const config = {
    registrySecretRefs: [{ registry: "registry.test", secretName: "registry", secretKey: "token" }],
    later: true,
  };
  await cluster.create({
    ...createRef("ConfigMap", SYSTEM_NAMESPACE, "skiperator-config"),
    data: { "config.json": JSON.stringify(config) },
  });
});
const portico = usePortico(cluster, ["--controllers=namespace"]);
const getPolicyRef = (namespace: string) => createRef("NetworkPolicy", namespace, "default-deny");
const waitForToken = (namespace: string, auth: string) =>
  cluster.waitFor(
    createRef("Secret", namespace, "github-auth"),
    ({ data }) =>
      assert.deepEqual(JSON.parse(atob(data[".dockerconfigjson"])), { auths: { "registry.test": { auth } } }),
  );

test("no namespace is restricted until the exclusions exist", async () => {
  await cluster.waitForEvent(createRef("Namespace", "", "default"), /ExclusionsMissing/);
  assert.deepEqual(await cluster.list("NetworkPolicy"), []);
  await cluster.create({ ...EXCLUSIONS, data: { "kube-system": "true", [SYSTEM_NAMESPACE]: " True " } });
  await cluster.waitFor(getPolicyRef("default"));
  await portico.waitUntilIdle();
  assert.deepEqual(
    [await cluster.get(getPolicyRef("kube-system")), await cluster.get(getPolicyRef(SYSTEM_NAMESPACE))],
    [undefined, undefined],
  );
});

test("an unknown key of the configuration is a warning", () => portico.waitForLog(/"warn".*later/));

test("the children and the credentials are watched, and an exclusion deletes nothing", async () => {
  const namespace = await cluster.createNamespace();
  await waitForToken(namespace, "first");
  await cluster.patch(createRef("Secret", SYSTEM_NAMESPACE, "registry"), { stringData: { token: "second" } });
  await waitForToken(namespace, "second");
  await cluster.remove(getPolicyRef(namespace));
  await cluster.waitFor(getPolicyRef(namespace));
  await portico.assertNoWrites(() => cluster.patch(EXCLUSIONS, { data: { [namespace]: "true" } }));
  assert.doesNotMatch(JSON.stringify(portico.logs), /second|c2Vjb25k/);
});

test("a manually created pull secret is not modified", async () => {
  await cluster.patch(EXCLUSIONS, { data: { manual: "true" } });
  await portico.waitUntilIdle();
  const secret = await cluster.create({
    ...createRef("Secret", await cluster.createNamespace("manual"), "github-auth"),
    stringData: { a: "b" },
  });
  await cluster.patch(EXCLUSIONS, { data: { manual: null } });
  await cluster.waitFor(getPolicyRef("manual"));
  await portico.waitUntilIdle();
  assert.deepEqual((await cluster.get(secret)).data, secret.data);
});

/** Excludes `namespace` without Portico's watch receiving that change, and asserts that `action` causes no write. */
async function assertNoWritesWithStaleExclusions(namespace: string, action: () => Promise<unknown>): Promise<void> {
  await using proxies = new AsyncDisposableStack();
  const network = new Network(cluster, undefined);
  await using lagging = await startPortico(cluster, ["--controllers=namespace"], await network.connect(1, proxies));
  await lagging.waitUntilIdle();
  network.forEachWatch((watch) => watch.dropsEvents = watch.request.resource === "configmaps");
  await cluster.patch(EXCLUSIONS, { data: { [namespace]: "true" } });

  const countExclusionReads = () =>
    cluster.listRequests().filter(({ verb, name }) => verb === "get" && name === EXCLUSIONS.metadata.name).length;
  const [readCount, writeCount] = [countExclusionReads(), lagging.listWrites().length];
  await action();
  // `waitUntilIdle` never resolves while a watch lags. The uncached read of the exclusions shows that the reconcile
  // ran.
  await waitUntil(() => countExclusionReads() > readCount);
  await waitUntil(async () => assertNoPendingWork(await lagging.getMetrics()));
  assert.deepEqual(lagging.listWrites().slice(writeCount).map(formatAuditEntry), []);
}

test("an excluded namespace gets no policy, even if the watch of the exclusions lags", async () => {
  const existing = await cluster.createNamespace();
  await cluster.waitFor(getPolicyRef(existing));
  await portico.stop();
  await assertNoWritesWithStaleExclusions(existing, () => cluster.remove(getPolicyRef(existing)));
  await assertNoWritesWithStaleExclusions("new", () => cluster.createNamespace("new"));
});

Deno.test("--controllers=all excludes the namespace controller", async () => {
  const objects = await getManifests(["--controllers=all", "--service-name=ingress/envoy"]);
  const { args } = getMainContainer(objects.find(({ kind }) => kind === "Deployment"));
  assert.equal(args[1], "--controllers=httpproxy,ingress-merge,application,routing,skipjob,ngrok,global-dns");
});
