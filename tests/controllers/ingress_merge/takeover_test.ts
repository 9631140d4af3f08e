import assert from "../../support/assert.ts";
import {
  type Json,
  type Portico,
  type PorticoOptions,
  startPortico,
  test,
  useCluster,
  waitUntil,
} from "../../support/mod.ts";
import {
  buildAddressStatus,
  buildAnnotationPatch,
  CLASS,
  FROM_CONFIG,
  getOwnerNames,
  getRoutes,
  RESULT,
  TestGroup,
} from "./fixtures.ts";

const cluster = useCluster();

async function startController(group: TestGroup, flags: string[] = [], options?: PorticoOptions): Promise<Portico> {
  const args = ["--controllers=ingress-merge", `--watch-namespace=${group.namespace}`, ...flags];
  const portico = await startPortico(cluster, args, options);
  await portico.waitUntilIdle();
  return portico;
}

/** Creates a result as tsuru's ingress-merge does: one Update entry of the manager `ingress-merge` owns all fields. */
async function createTsuruResult(
  name: string,
  sources: Json[],
  ip: string,
  { metadata, spec, apiVersion = "networking.k8s.io/v1" }: Json = {},
): Promise<Json> {
  const result = await cluster.create({
    kind: "Ingress",
    metadata: {
      namespace: sources[0].metadata.namespace,
      name,
      annotations: { [RESULT]: "true", [FROM_CONFIG]: "lb" },
      ownerReferences: sources.map(({ metadata: { name, uid } }) => ({ apiVersion, kind: "Ingress", name, uid })),
      ...metadata,
    },
    spec: {
      rules: sources.flatMap(({ spec }) => spec.rules),
      tls: sources.flatMap(({ spec }) => spec.tls ?? []),
      ...spec,
    },
  }, "ingress-merge");
  for (const source of sources) await cluster.putStatus(source, buildAddressStatus(ip), "ingress-merge");
  return cluster.putStatus(result, buildAddressStatus(ip), "cloud");
}

/**
 * Creates a result as jakubkulhan's ingress-merge does: without `from-config`, and with the removed API version in its
 * owner references and managed fields.
 */
async function createJakubkulhanResult(name: string, sources: Json[], spec?: Json): Promise<Json> {
  const apiVersion = "extensions/v1beta1";
  const metadata = { annotations: { [RESULT]: "true", [CLASS]: "gce" } };
  const result = await createTsuruResult(name, sources, "203.0.113.1", { apiVersion, metadata, spec });
  const managedFields = result.metadata.managedFields.map((entry: Json) => ({ ...entry, apiVersion }));
  return cluster.patch(result, { metadata: { managedFields } });
}

const getLoadBalancerState = ({ metadata: { name, uid, generation }, spec, status }: Json) => ({
  name,
  uid,
  generation,
  spec,
  status,
});
const addAll = (group: TestGroup, names: Iterable<string>, options?: (name: string) => Json) =>
  Promise.all(Array.from(names, (name) => group.addSource(name, options?.(name))));
const buildTlsSpec = (name: string) => ({ tls: [{ hosts: [`${name}.example.com`], secretName: "shared" }] });

test("tsuru's results are adopted unchanged", async ({ step }) => {
  const group = await TestGroup.create(cluster, {
    name: "ignored",
    annotations: "scheme: internal",
    labels: "team: web",
  });
  const [a, b, c, d] = await addAll(group, "abcd", buildTlsSpec);
  await cluster.patch(d, buildAnnotationPatch({ skip: "" }));
  const annotations = { [RESULT]: "true", [FROM_CONFIG]: "lb", scheme: "internal", unknown: "kept" };
  const metadata = { annotations, labels: { team: "web", unknown: "kept" }, finalizers: ["example.com/lb"] };
  const first = await createTsuruResult("lb-0000001", [a, b, c], "203.0.113.1", {
    metadata,
    spec: { ingressClassName: "default" },
  });
  await createTsuruResult("lb-0000002", [c, d], "203.0.113.2");
  const old = await createJakubkulhanResult("ignored", [a, b]);
  const before = await group.listResults();
  const flags = ["--ingress-max-slots=2", "--ingress-watch-ignore=skip"];
  const portico = await startController(group, flags);

  await step("none is created, deleted, renamed or reordered, and no member moves", async () => {
    const after = await group.listResults();
    assert.deepEqual(after.map(getLoadBalancerState), before.map(getLoadBalancerState));
    assert.deepEqual(after.map(getOwnerNames), before.map(getOwnerNames));
    assert.partialDeepStrictEqual((await cluster.get(first)).metadata, metadata);
    await cluster.waitForEvent(first, /Warning OverCapacity/);
    await cluster.waitForEvent(first, /Warning SecretRepeated/);
  });
  await step("a source in two results remains in both, and keeps its current address", async () => {
    await cluster.waitForEvent(c, /Warning DuplicateResult: .*lb-0000001 and lb-0000002/);
    await group.waitForAddress("c", "203.0.113.2");
    await cluster.putStatus(c, { loadBalancer: {} });
    await group.waitForAddress("c", "203.0.113.1");
  });
  await step("a member that had an ignored annotation at startup remains", async () => {
    await cluster.waitForEvent(d, /Warning MemberKept: .*--ingress-watch-ignore/);
  });
  await step("an older result in a group with suffixed results is only reported", async () => {
    await cluster.waitForEvent(old, /Warning Leftover: .*older result/);
    assert.deepEqual(await cluster.get(old), old);
  });
  await step("owners and keys that the upstream controller wrote are removed, and unknown ones remain", async () => {
    await cluster.remove(a);
    await group.configure({});
    await cluster.waitFor(first, (live) => {
      assert.deepEqual(getOwnerNames(live), ["b", "c"]);
      assert.deepEqual(live.metadata.labels, { unknown: "kept" });
      assert.deepEqual([live.metadata.annotations.scheme, live.metadata.annotations.unknown], [undefined, "kept"]);
      assert.equal(live.spec.ingressClassName, "default");
      assert.deepEqual(live.spec.tls, [{ hosts: ["b.example.com", "c.example.com"], secretName: "shared" }]);
    });
  });
  await step("a restart writes nothing but its warnings", async () => {
    await portico.waitUntilIdle();
    await portico.stop();
    assert.deepEqual(
      (await startController(group, flags)).listWrites().filter(({ resource }) => resource !== "events"),
      [],
    );
  });
});

test("jakubkulhan's result is adopted in place, and has no slot limit", async () => {
  const annotations = `${CLASS}: gce`;
  const group = await TestGroup.create(cluster, { annotations });
  const other = new TestGroup(cluster, await cluster.createNamespace());
  await other.configure({ annotations, name: "front", backend: "serviceName: x\nservicePort: 80" });
  const old = { ingressClassName: undefined, annotations: { [CLASS]: "merge" } };
  const sources = await addAll(group, "ab", (name) => ({ ...old, slots: 30, ...name === "a" && buildTlsSpec(name) }));
  const results = [
    await createJakubkulhanResult("lb", sources),
    await createJakubkulhanResult("front", await addAll(other, "a", () => old), {
      defaultBackend: { service: { name: "x", port: { number: 80 } } },
    }),
  ];
  const abandoned = await createJakubkulhanResult("abandoned", [
    await other.addSource("gone", { ingressClassName: "nginx" }),
  ]);
  await startController(group, [`--watch-namespace=${other.namespace}`]);
  for (const result of results) {
    const live = await cluster.get(result);
    assert.deepEqual(getLoadBalancerState(live), getLoadBalancerState(result));
    assert.equal(live.metadata.annotations[FROM_CONFIG], "lb");
    assert.deepEqual(
      live.metadata.ownerReferences,
      result.metadata.ownerReferences.map((owner: Json) => ({ ...owner, apiVersion: "networking.k8s.io/v1" })),
    );
  }
  await cluster.waitForEvent(abandoned, /Warning Leftover/);
  assert.equal((await other.listResults()).length, 2);

  await group.addSource("c", { slots: 30 });
  await group.waitForMembers(["a", "b", "c"]);
  await cluster.remove(sources[0]);
  assert.equal((await group.waitForMembers(["b", "c"]))[0].spec.tls, undefined);
});

test("a deleted source is removed from a result that has no managed fields", async () => {
  const group = await TestGroup.create(cluster, {});
  const sources = await addAll(group, "ab", (name) => name === "a" ? buildTlsSpec(name) : {});
  await cluster.patch(await createTsuruResult("lb-0000001", sources, "203.0.113.1"), {
    metadata: { managedFields: [{}] },
  });
  await cluster.remove(sources[0]);
  await startController(group);
  assert.deepEqual((await group.waitForMembers(["b"]))[0].spec, { rules: sources[1].spec.rules });
});

test("an abandoned result is deleted only with --prune-leftovers, and one built for another class never", async () => {
  const group = await TestGroup.create(cluster, {});
  const abandoned = await createTsuruResult(
    "lb-0000001",
    [await group.addSource("a", { ingressClassName: "nginx" })],
    "203.0.113.1",
  );
  await group.addSource("b");
  const first = await startController(group);
  await cluster.waitForEvent(abandoned, /Warning Leftover: .*--prune-leftovers/);
  assert.deepEqual(await cluster.get(abandoned), abandoned);
  const [, built] = await group.waitForMembers(["a"], ["b"]);
  await first.stop();

  await group.addSource("c", { ingressClassName: "internal" });
  await startController(group, ["--ingress-class=internal", "--prune-leftovers"]);
  assert.deepEqual((await group.waitForMembers(["b"], ["c"]))[0], built);
});

test("a status that cannot be written is retried, and missing RBAC permissions for Events block nothing", async () => {
  const group = await TestGroup.create(cluster, {});
  const [a] = await addAll(group, "a");
  await cluster.putStatus(await createTsuruResult("lb-0000001", [a], "203.0.113.1"), buildAddressStatus("203.0.113.2"));
  let role: Json;
  const restrictPermissions = (manifests: Json[]) =>
    manifests.map((object) => {
      if (!object.rules?.some(({ resources }: Json) => resources.includes("ingresses"))) return object;
      const omitResources = (...names: string[]) => ({
        ...object,
        rules: object.rules.filter(({ resources }: Json) => !names.includes(resources[0])),
      });
      role = omitResources("events");
      return omitResources("events", "ingresses/status");
    });
  const args = ["--controllers=ingress-merge", `--watch-namespace=${group.namespace}`];
  const portico = await startPortico(cluster, args, { permissions: restrictPermissions, expectForbidden: true });
  await portico.waitForLog(/Cannot write the status/);
  for (const live of await cluster.list("Role", group.namespace)) await cluster.patch(live, { rules: role.rules });
  await group.waitForAddress("a", "203.0.113.2");
  await group.addSource("b");
  await waitUntil(async () => assert.equal(getRoutes((await group.listResults())[0]).length, 2));
});

test("a result that is restored with its old owner references waits for each of its sources", async () => {
  const origin = await TestGroup.create(cluster, {});
  await addAll(origin, "ab");
  await startController(origin);
  const [{ metadata: { name, annotations, ownerReferences }, spec }] = await origin.waitForMembers(["a", "b"]);
  const group = await TestGroup.create(cluster, {});
  const metadata = { namespace: group.namespace, name, annotations, ownerReferences };
  const result = await cluster.create({ kind: "Ingress", metadata, spec });
  const portico = await startController(group);
  for (const source of "ba") {
    await group.addSource(source);
    await portico.waitUntilIdle();
  }
  assert.deepEqual(getLoadBalancerState((await group.waitForMembers(["a", "b"]))[0]), getLoadBalancerState(result));
});
