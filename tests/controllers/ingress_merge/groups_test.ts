import assert from "../../support/assert.ts";
import { generateResultName } from "../../../controllers/ingress_merge/names.ts";
import { type Json, test, useCluster, usePortico, waitUntil } from "../../support/mod.ts";
import {
  buildAddressStatus,
  buildAnnotationPatch,
  buildBackend,
  buildRule,
  CLASS,
  CONFIG,
  FROM_CONFIG,
  getOwnerNames,
  getRoutes,
  PRIORITY,
  RESULT,
  TestGroup,
} from "./fixtures.ts";

const cluster = useCluster();
const portico = usePortico(cluster, [
  "--controllers=ingress-merge",
  "--shared-hosts=example.com,*.example.com",
  "--ingress-max-slots=3",
  "--ingress-watch-ignore=example.com/skip",
  "--configmap-watch-ignore=example.com/skip",
  "--ingress-selector=shard!=other",
  "--configmap-selector=shard!=other",
  "--logtostderr",
  "-v=2",
  "--apiserver=unused",
]);

const RECLASS = { spec: { ingressClassName: "nginx" } };
const SUSPEND = buildAnnotationPatch({ "portico/suspend": "true" });

/** Creates a group with the sources `names` in one result that has an address. Resolves to the group and the result. */
async function createServedGroup(names: string[], data: Json = {}) {
  const group = await TestGroup.create(cluster, data);
  for (const name of names) await group.addSource(name);
  const [result] = await group.waitForMembers(names);
  await cluster.putStatus(result, buildAddressStatus("203.0.113.1"));
  for (const name of names) await group.waitForAddress(name, "203.0.113.1");
  return { group, result: await cluster.get(result) };
}

async function assertUnchanged(object: Json): Promise<void> {
  await portico.waitUntilIdle();
  assert.equal((await cluster.get(object)).metadata.resourceVersion, object.metadata.resourceVersion);
}

test("a ConfigMap that is created after its sources starts the group, and the first write is in merge order", async () => {
  const group = await TestGroup.create(cluster);
  await group.addSource("all", { rules: [buildRule("example.com")] });
  const annotations = { [PRIORITY]: "+5", [CLASS]: "merge" };
  await group.addSource("api", {
    ingressClassName: undefined,
    annotations,
    rules: [buildRule("example.com", ["/v1", "/v2"])],
  });
  await cluster.waitForEvent(group.getIngressRef("all"), /Warning ConfigMissing: .*config is "lb"/);
  await group.configure({ ingressClassName: "alb\n", labels: "team: web", annotations: "port: 443" });
  const [result] = await group.waitForMembers(["api", "all"]);
  assert.equal(result.metadata.name, generateResultName("lb", 0));
  assert.equal(result.metadata.generation, 1);
  assert.deepEqual(result.spec, { ingressClassName: "alb", rules: [buildRule("example.com", ["/v1", "/v2", "/"])] });
  assert.deepEqual(result.metadata.labels, { team: "web" });
  assert.partialDeepStrictEqual(result.metadata.annotations, { port: "443", [FROM_CONFIG]: "lb", [RESULT]: "true" });
  assert.deepEqual(Object.keys(result.metadata.ownerReferences[0]), ["apiVersion", "kind", "name", "uid"]);
});

test("a burst of sources creates no duplicate result, and the gauges count the results and paths", async () => {
  const readGauges = () =>
    Promise.all(["buckets_in_use_total", "paths_in_use_total"].map((name) => portico.getMetric(name)));
  await portico.waitUntilIdle();
  const [buckets, paths] = await readGauges();
  const group = await TestGroup.create(cluster, {});
  const names = [..."abcdefghijkl"];
  await Promise.all(names.map((name) => group.addSource(name)));
  await waitUntil(async () => assert.deepEqual((await group.listResults()).flatMap(getOwnerNames).sort(), names));
  await waitUntil(async () => assert.deepEqual(await readGauges(), [buckets! + 4, paths! + 12]));
});

test("an Ingress that is not a result is never adopted, whether the name is generated or requested", async () => {
  const group = await TestGroup.create(cluster, { name: "front" });
  const foreignObjects = await Promise.all(
    ["front", generateResultName("lb", 0)].map((name) => group.addSource(name, RECLASS.spec)),
  );
  await group.addSource("a");
  await cluster.waitForEvent(group.config, /Warning NameConflict: Key name .*"front"/);
  assert.deepEqual(await group.listResults(), []);
  await group.configure({});
  assert.equal((await group.waitForMembers(["a"]))[0].metadata.name, generateResultName("lb", 1));
  for (const foreignObject of foreignObjects) await assertUnchanged(foreignObject);
});

test("a new group uses the key name, and editing it later renames nothing", async () => {
  const { group, result } = await createServedGroup(["a"], { name: "front" });
  assert.equal(result.metadata.name, "front");
  await group.configure({ name: "back" });
  await cluster.waitForEvent(group.config, /Warning NameIgnored: .*"back"/);
  await assertUnchanged(result);
});

test("keys that are removed from the ConfigMap are removed from the result, and other managers' fields remain", async () => {
  const data = {
    annotations: "a: 1\nb: 2",
    labels: "c: 3",
    ingressClassName: "alb",
    backend: "{serviceName: x, servicePort: http}",
  };
  const { group, result } = await createServedGroup(["a"], data);
  assert.deepEqual(result.spec.defaultBackend, { service: { name: "x", port: { name: "http" } } });
  const foreignMetadata = { finalizers: ["example.com/lb"], labels: { mine: "yes" }, annotations: { mine: "yes" } };
  await cluster.patch(result, { metadata: foreignMetadata }, "cloud");
  await group.configure({ annotations: "a: 4" });
  const { metadata, spec } = await cluster.waitFor(result, ({ metadata }) => metadata.annotations.a === "4");
  assert.partialDeepStrictEqual(metadata, foreignMetadata);
  assert.deepEqual([metadata.annotations.b, metadata.labels.c, Object.keys(spec)], [undefined, undefined, ["rules"]]);
});

test("a result's routes are restored after a manual edit", async () => {
  const { result } = await createServedGroup(["a"]);
  await cluster.patch(
    result,
    { spec: { rules: [buildRule("x.example.com")], defaultBackend: buildBackend("x") } },
    "kubectl",
  );
  await cluster.waitFor(result, ({ spec }) => assert.deepEqual(spec, result.spec));
});

test("a source that changes class loses its routes but keeps its status, and an emptied result is deleted", async () => {
  const { group, result } = await createServedGroup(["a", "b"], { backend: "service: {name: x, port: {number: 80}}" });
  await cluster.patch(group.getIngressRef("a"), RECLASS);
  assert.deepEqual(getRoutes((await group.waitForMembers(["b"]))[0]), ["b.example.com/"]);
  await cluster.putStatus(result, buildAddressStatus("203.0.113.2"));
  await group.waitForAddress("b", "203.0.113.2");
  await cluster.patch(group.getIngressRef("b"), RECLASS);
  await cluster.waitForDeletion(result);
  await group.waitForAddress("a", "203.0.113.1");
});

test("a delayed patch by the garbage collector cannot remove a result's last owner reference", async () => {
  const group = await TestGroup.create(cluster, {});
  const a = await group.addSource("a");
  await group.addSource("b");
  const [result] = await group.waitForMembers(["a", "b"]);
  await cluster.remove(a);
  await group.waitForMembers(["b"]);

  const since = `?watch=true&timeoutSeconds=1&resourceVersion=${result.metadata.resourceVersion}`;
  const history = await (await cluster.send(await cluster.getPath(group.getIngressRef("")) + since)).text();
  const versions = history.trim().split("\n").map((line) => JSON.parse(line).object);
  const rewritten = versions.find((version) =>
    version.metadata.uid === result.metadata.uid && getRoutes(version).length === 1
  );
  // If the garbage collector reads `a` before its deletion and `b` after its deletion, it removes only the reference to
  // `b`.
  assert.deepEqual(getOwnerNames(rewritten), ["b", "a"]);
});

test("a missing ConfigMap freezes its group without emptying it, and an empty result is reused for a candidate", async () => {
  const { group, result } = await createServedGroup(["a"]);
  await cluster.remove(group.config);
  await cluster.waitForEvent(result, /Warning ConfigMissing: .*frozen/);
  await cluster.remove(group.getIngressRef("a"));
  await group.addSource("b");
  await assertUnchanged(result);
  await group.configure({});
  assert.equal((await group.waitForMembers(["b"]))[0].metadata.uid, result.metadata.uid);
});

test("a member remains until another group's result includes it, and keeps its address until that result has one", async () => {
  const { group, result } = await createServedGroup(["a", "b"]);
  await cluster.patch(group.getIngressRef("b"), buildAnnotationPatch({ [CONFIG]: null }));
  await cluster.patch(group.getIngressRef("a"), buildAnnotationPatch({ [CONFIG]: "next" }));
  await cluster.waitForEvent(group.getIngressRef("b"), /Warning ConfigNotNamed/);
  await cluster.waitForEvent(group.getIngressRef("a"), /Warning MemberKept: .*config is "next"/);
  await group.configure({ labels: "[" }, { name: "next" });
  await assertUnchanged(result);
  await group.configure({}, { name: "next" });
  const [next] = await group.waitForMembers(["a"], ["b"]);
  await portico.waitUntilIdle();
  await group.waitForAddress("a", "203.0.113.1");
  await cluster.putStatus(next, buildAddressStatus("203.0.113.2"));
  await group.waitForAddress("a", "203.0.113.2");
});

test("a member that grows is reported and not evicted, and an oversized source gets a dedicated result", async () => {
  const { group, result } = await createServedGroup(["a", "b"]);
  await group.addSource("b", { slots: 3 });
  await group.addSource("huge", { slots: 4 });
  await cluster.waitForEvent(result, /Warning OverCapacity: .*4 slots, above the maximum of 3/);
  await cluster.waitForEvent(group.getIngressRef("huge"), /Warning OverCapacity/);
  await group.waitForMembers(["a", "b"], ["huge"]);
});

test("a rule without paths, a source without rules and a repeated path are all merged", async () => {
  const group = await TestGroup.create(cluster, {});
  await group.addSource("fallback", { rules: undefined, defaultBackend: buildBackend("fallback") });
  await cluster.waitForEvent(group.getIngressRef("fallback"), /Warning NoRules/);
  assert.deepEqual(await group.listResults(), []);
  await group.addSource("bare", { rules: [{ host: "example.com" }] });
  assert.deepEqual((await group.waitForMembers(["bare", "fallback"]))[0].spec, { rules: [{ host: "example.com" }] });
  await cluster.waitForEvent(group.getIngressRef("fallback"), /Warning BackendIgnored/);
  await group.addSource("full", { rules: [buildRule("example.com")] });
  await group.configure({ "use-source-backend": "true" });
  const [result] = await group.waitForMembers(["bare", "fallback", "full"]);
  await cluster.waitFor(
    result,
    ({ spec }) =>
      assert.deepEqual(spec, { rules: [buildRule("example.com")], defaultBackend: buildBackend("fallback") }),
  );
  await group.addSource("bare", { rules: [buildRule("example.com")] });
  await cluster.waitForEvent(
    group.getIngressRef("full"),
    /Warning PathConflict: Ingress bare also claims Prefix path example.com\//,
  );
  assert.deepEqual(getRoutes(await cluster.get(result)), ["example.com/", "example.com/"]);
});

test("an excluded source cannot join; a member that stops matching remains, and one that gains an ignored key is removed", async () => {
  const { group } = await createServedGroup(["a", "b"]);
  await group.addSource("c", { labels: { shard: "other" } });
  await group.addSource("d", { annotations: { "example.com/skip": "" } });
  await group.addSource("a", { labels: { shard: "other" } });
  await group.addSource("b", { annotations: { "example.com/skip": "" } });
  await cluster.waitForEvent(group.getIngressRef("a"), /Warning MemberKept: .*--ingress-selector/);
  await group.waitForMembers(["a"]);
});

test("an excluded ConfigMap starts no group, and one that stops matching is frozen", async () => {
  const group = await TestGroup.create(cluster, {}, { annotations: { "example.com/skip": "" } });
  await group.addSource("a");
  await portico.waitUntilIdle();
  await group.configure({}, { labels: { shard: "other" } });
  await portico.waitUntilIdle();
  assert.deepEqual(await group.listResults(), []);
  await group.configure({});
  const [result] = await group.waitForMembers(["a"]);
  await group.configure({ labels: "a: b" }, { labels: { shard: "other" } });
  await cluster.waitForEvent(group.config, /Warning NotSelected/);
  await assertUnchanged(result);
});

test("an invalid key or the merge class freezes only its own group, whose status is still copied", async () => {
  const { group, result } = await createServedGroup(["a"], { annotations: "scheme: internal" });
  await group.configure({ annotations: "scheme: [internal", ingressClassName: "merge" });
  await cluster.waitForEvent(group.config, /Warning InvalidConfig: .*key annotations.*"scheme: \[internal"/);
  await cluster.waitForEvent(group.config, /Warning InvalidConfig: .*key ingressClassName.*"merge"/);
  await group.addSource("b");
  await group.configure({}, { name: "other" });
  await group.addSource("c", { annotations: { [CONFIG]: "other" } });
  await group.waitForMembers(["a"], ["c"]);
  await assertUnchanged(result);
  await cluster.putStatus(result, buildAddressStatus("203.0.113.2"));
  await group.waitForAddress("a", "203.0.113.2");
  assert.deepEqual((await cluster.get(group.getIngressRef("b"))).status, { loadBalancer: {} });
});

test("with an invalid priority, a member remains and a candidate does not join", async () => {
  const { group } = await createServedGroup(["a"]);
  for (const name of ["a", "b"]) {
    await group.addSource(name, { annotations: { [PRIORITY]: "high" } });
    await cluster.waitForEvent(group.getIngressRef(name), /Warning InvalidPriority: .*priority is "high"/);
  }
  await group.addSource("c");
  await group.waitForMembers(["a", "c"]);
});

test("an empty status is never copied, and a modified source status is restored", async () => {
  const { group, result } = await createServedGroup(["a"]);
  await cluster.putStatus(group.getIngressRef("a"), buildAddressStatus("192.0.2.1"));
  await group.waitForAddress("a", "203.0.113.1");
  await portico.assertNoWrites(() => cluster.putStatus(result, { loadBalancer: {} }));
});

test("a candidate joins the result that has its host, or else the split is reported", async () => {
  const { group } = await createServedGroup(["a", "b"]);
  await group.addSource("wide", { slots: 2 });
  await group.waitForMembers(["a", "b"], ["wide"]);
  await group.addSource("x", { rules: [buildRule("wide.example.com", ["/x"])] });
  await group.waitForMembers(["a", "b"], ["wide", "x"]);
  await group.addSource("y", { rules: [buildRule("wide.example.com", ["/y"])] });
  await group.waitForMembers(["a", "b", "y"], ["wide", "x"]);
  await waitUntil(async () =>
    (await cluster.list("Event", group.namespace)).some(({ reason }) => reason === "HostSplit")
  );
});

test("a terminating result is not modified, and its members are reassigned", async () => {
  const { group, result } = await createServedGroup(["a"]);
  await cluster.patch(result, { metadata: { finalizers: ["example.com/lb"] } }, "cloud");
  await cluster.remove(result);
  const terminating = await cluster.get(result);
  await group.addSource("b");
  await group.waitForMembers(["a"], ["a", "b"]);
  await assertUnchanged(terminating);
});

test("an edit reconciles only its own group and writes one result, even with empty maps", async () => {
  const { group, result } = await createServedGroup(["a"], {
    labels: "{}",
    annotations: "",
    "use-wildcard-tls": "true",
  });
  await group.configure({}, { name: "other" });
  await group.addSource("b", { annotations: { [CONFIG]: "other" } });
  await group.waitForMembers(["a"], ["b"]);
  const getReconcileCount = () => portico.getMetric("controller_runtime_reconcile_total", { controller: "ingress" });
  await portico.waitUntilIdle();
  const before = await getReconcileCount();
  const writes = await portico.recordWrites(async () => {
    await group.configure({}, { name: "unrelated" });
    await group.addSource("elsewhere", RECLASS.spec);
    await group.addSource("a", { slots: 2 });
    await cluster.waitFor(result, (live) => getRoutes(live).length === 2);
  });
  assert.deepEqual(writes.map(({ name }) => name), [result.metadata.name]);
  // One reconcile is for the edit, and one is for the update of the result.
  assert.equal(await getReconcileCount() - before, 2);
});

test("a challenge that cert-manager adds to a result is preserved until cert-manager removes it", async () => {
  const { group, result } = await createServedGroup(["a"]);
  const challenge =
    buildRule("a.example.com", ["/.well-known/acme-challenge/token"], "cm-acme-http-solver-x").http.paths[0];
  await cluster.patch(result, [{ op: "add", path: "/spec/rules/0/http/paths/0", value: challenge }], "cert-manager");
  await group.addSource("b");
  assert.deepEqual(getRoutes((await group.waitForMembers(["a", "b"]))[0]), [
    `a.example.com${challenge.path}`,
    "a.example.com/",
    "b.example.com/",
  ]);
  await cluster.patch(result, [{ op: "remove", path: "/spec/rules/0/http/paths/0" }], "cert-manager");
  await group.addSource("c");
  assert.deepEqual(
    getRoutes((await group.waitForMembers(["a", "b", "c"]))[0]),
    [..."abc"].map((name) => `${name}.example.com/`),
  );
});

test("a suspended ConfigMap suspends its group, and a suspended result suspends only itself", async () => {
  const { group, result } = await createServedGroup(["a"]);
  await cluster.patch(group.config, SUSPEND);
  await portico.assertNoWrites(async () => {
    await cluster.patch(result, SUSPEND);
    await group.addSource("a", { slots: 2 });
    await group.addSource("b");
  });
  await cluster.patch(group.config, buildAnnotationPatch({ "portico/suspend": null }));
  assert.deepEqual((await group.waitForMembers(["a"], ["b"]))[0].spec, result.spec);
});

test("a suspended source keeps its routes while other members change", async () => {
  const { group, result } = await createServedGroup(["a", "b"]);
  await group.addSource("a", { ...SUSPEND.metadata, ...RECLASS.spec, rules: [buildRule("new.example.com")] });
  await group.addSource("c", SUSPEND.metadata);
  await cluster.waitFor(result, ({ metadata }) => "portico/suspended-routes" in metadata.annotations);
  await group.addSource("b", { rules: [buildRule("b.example.com", ["/b"])] });
  await cluster.waitFor(result, (live) => assert.deepEqual(getRoutes(live), ["a.example.com/", "b.example.com/b"]));
  await group.addSource("a", { rules: [buildRule("new.example.com")] });
  const { metadata } = await cluster.waitFor(result, (live) => getRoutes(live)[0] === "new.example.com/");
  assert.equal(metadata.annotations["portico/suspended-routes"], undefined);
});

test("a result that the API server rejects is reported on the ConfigMap, and no candidate gets its address", async () => {
  const { group, result } = await createServedGroup(["a"]);
  await group.configure({ backend: "resource: {kind: Not/AKind, name: x}" });
  await cluster.waitForEvent(group.config, /Warning WriteFailed: .*Not\/AKind/);
  await group.addSource("b");
  await assertUnchanged(result);
  assert.deepEqual((await cluster.get(group.getIngressRef("b"))).status, { loadBalancer: {} });
});

test("a candidate joins only when the result has its access restriction, and an existing member remains", async () => {
  const key = "traefik.ingress.kubernetes.io/router.middlewares";
  const { group, result } = await createServedGroup(["a"]);
  for (const name of ["a", "b"]) {
    await group.addSource(name, { slots: name === "a" ? 2 : 1, annotations: { [key]: "auth@file" } });
    await cluster.waitForEvent(group.getIngressRef(name), /Warning ProtectionMissing: .*router.middlewares/);
  }
  assert.deepEqual((await group.waitForMembers(["a"]))[0].spec, result.spec);
  await group.configure({ annotations: `${key}: gzip@file, auth@file` });
  assert.equal(getRoutes((await group.waitForMembers(["a", "b"]))[0]).length, 3);
});

test("a misspelled key of the ConfigMap is reported", async () => {
  const { group } = await createServedGroup(["a"], { annotation: "scheme: internal" });
  await cluster.waitForEvent(group.config, /Warning UnknownKey: Key "annotation"/);
});
