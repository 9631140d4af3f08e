import assert from "../support/assert.ts";
import { formatAuditEntry } from "../support/audit.ts";
import { createRef, type Json, test, useCluster, usePortico, waitUntil } from "../support/mod.ts";
import { ARGS, buildConfigMap, buildDeployment, getWidgetCrd, putWidget, SAMPLE } from "./sample/mod.ts";

const cluster = useCluster({}, async (cluster) => cluster.installCrds(await getWidgetCrd()));
const portico = usePortico(cluster, ARGS, SAMPLE);

const getPodSpec = (object: Json) => object.spec.template.spec;
const setNamespace = (namespace: string, object: Json) => ({ ...object, metadata: { ...object.metadata, namespace } });

test("a child has a controller reference and an applied hash, and kubectl can wait for the status", async () => {
  const namespace = await cluster.createNamespace();
  const widget = await putWidget(cluster, namespace, { children: [buildConfigMap("c")] });
  const { metadata } = await cluster.get(createRef("ConfigMap", namespace, "c"));
  assert.deepEqual(metadata.ownerReferences, [{
    apiVersion: "test.example.com/v1",
    kind: "Widget",
    name: "w",
    uid: widget.metadata.uid,
    controller: true,
    blockOwnerDeletion: true,
  }]);
  assert.match(metadata.annotations["portico/applied"], /^[0-9a-f]{32}$/);
  assert.equal((await cluster.runKubectl(["-n", namespace, "wait", "--for=condition=Ready", "widget/w"])).code, 0);
  assert.equal((await cluster.waitForEvent(widget, /^Normal Wrote/)).source.component, "sample-controller");
});

test("defaults, normalised quantities and dropped empty values are not drift", async () => {
  const namespace = await cluster.createNamespace();
  const container = { env: [{ name: "EMPTY", value: "" }], resources: { limits: { cpu: "1000m" } } };
  const service = { kind: "Service", metadata: { name: "web" }, spec: { ports: [{ port: 80 }] } };
  const widget = await putWidget(cluster, namespace, { children: [buildDeployment(container), service] });
  assert.equal(
    getPodSpec(await cluster.get(createRef("Deployment", namespace, "web"))).containers[0].resources.limits.cpu,
    "1",
  );
  await portico.kill();
  portico.logs.length = 0;
  await portico.start();
  await portico.assertNoWrites(() => cluster.patch(widget, { metadata: { labels: { poke: "1" } } }));
  assert.deepEqual(portico.listWrites().map(formatAuditEntry), []);
});

test("an edited, a removed and an added field are each reverted, and a deleted child is recreated", async () => {
  const namespace = await cluster.createNamespace();
  await putWidget(cluster, namespace, {
    children: [buildDeployment({ env: [{ name: "A", value: "1" }] }), buildConfigMap("c")],
  });
  const web = createRef("Deployment", namespace, "web");
  const desired = getPodSpec(await cluster.get(web));
  for (
    const operation of [
      { op: "replace", path: "/spec/template/spec/containers/0/image", value: "other:1" },
      { op: "remove", path: "/spec/template/spec/containers/0/env" },
      { op: "add", path: "/spec/template/spec/hostPID", value: true },
      { op: "add", path: "/spec/template/spec/containers/-", value: { name: "extra", image: "extra:1" } },
    ]
  ) {
    await cluster.patch(web, [operation]);
    await cluster.waitFor(web, (live) => assert.deepEqual(getPodSpec(live), desired));
  }
  const map = createRef("ConfigMap", namespace, "c");
  await cluster.patch(map, { data: { a: "2", theirs: "x" } });
  await cluster.waitFor(map, ({ data }) => assert.deepEqual(data, { a: "1", theirs: "x" }));
  await cluster.remove(map);
  await cluster.waitFor(map);
  await portico.assertNoWrites();
});

test("fields that a Go controller wrote are taken over without a rollout, and can then be removed", async () => {
  const namespace = await cluster.createNamespace();
  const env = [{ name: "A", value: "1" }, { name: "B", value: "2" }];
  const setLabels = (object: Json, labels: Json) => ({ ...object, metadata: { ...object.metadata, labels } });
  const foreign = setNamespace(namespace, setLabels(buildDeployment({ env }), { ours: "1", unknown: "1" }));
  const before = await cluster.update(foreign, "original");
  await putWidget(cluster, namespace, { children: [setLabels(buildDeployment({ env }), { ours: "1" })] });
  assert.deepEqual((await cluster.get(before)).spec, before.spec);

  await putWidget(cluster, namespace, { children: [buildDeployment({ env: env.slice(0, 1) })] });
  const after = await cluster.get(before);
  assert.deepEqual(getPodSpec(after).containers[0].env, env.slice(0, 1));
  assert.deepEqual(after.metadata.labels, { unknown: "1" });
  await portico.assertNoWrites();
});

test("a released field retains its value when Portico stops setting it", async () => {
  const namespace = await cluster.createNamespace();
  const web = createRef("Deployment", namespace, "web");
  await putWidget(cluster, namespace, { children: [buildDeployment({}, { replicas: 4 })] });
  await putWidget(cluster, namespace, { children: [buildDeployment()] });
  assert.equal((await cluster.get(web)).spec.replicas, 4);
  await portico.assertNoWrites(() => cluster.runKubectl(["-n", namespace, "scale", "deployment/web", "--replicas=7"]));
  await putWidget(cluster, namespace, { children: [buildDeployment({}, { replicas: 2 })] });
  assert.equal((await cluster.get(web)).spec.replicas, 2);
});

test("a foreign object is not modified, and its name is used once it is deleted", async () => {
  const namespace = await cluster.createNamespace();
  const foreign = await cluster.create(setNamespace(namespace, buildConfigMap("c", { theirs: "1" })));
  const widget = await putWidget(cluster, namespace, { children: [buildConfigMap("c"), buildConfigMap("free")] });
  await cluster.waitForEvent(widget, /^Warning NameConflict: ConfigMap .*\/c was made by someone else/);
  assert.equal(await portico.getMetric("portico_problems", { controller: "sample", reason: "NameConflict" }), 1);
  assert.deepEqual(await cluster.get(foreign), foreign);
  assert(await cluster.get(createRef("ConfigMap", namespace, "free")));

  await cluster.remove(foreign);
  await cluster.waitFor(foreign, ({ data }) => data.a === "1");
  await waitUntil(async () =>
    ![...(await portico.getMetrics()).keys()].some((series) => /^portico_problems.*NameConflict/.test(series))
  );
});

test("a child that is restored with its owner's old uid is updated to the new uid", async () => {
  const namespace = await cluster.createNamespace();
  const ownerReferences = [
    { apiVersion: "test.example.com/v1", kind: "Widget", name: "w", uid: crypto.randomUUID(), controller: true },
  ];
  const restored = await cluster.create(setNamespace(namespace, buildConfigMap("c", { a: "0" }, { ownerReferences })));
  const widget = await putWidget(cluster, namespace, { children: [buildConfigMap("c")] });
  const { metadata, data } = await cluster.get(restored);
  assert.deepEqual([metadata.ownerReferences.map(({ uid }: Json) => uid), data], [[widget.metadata.uid], { a: "1" }]);
});

test("an obsolete child is deleted if it has an applied hash, and is only reported otherwise", async () => {
  const namespace = await cluster.createNamespace();
  const widget = await putWidget(cluster, namespace, { children: [buildConfigMap("marked")] });
  const { ownerReferences } = (await cluster.get(createRef("ConfigMap", namespace, "marked"))).metadata;
  const leftover = await cluster.create(setNamespace(namespace, buildConfigMap("leftover", {}, { ownerReferences })));
  await putWidget(cluster, namespace, { children: [] });
  await cluster.waitForDeletion(createRef("ConfigMap", namespace, "marked"));
  await cluster.waitForEvent(widget, /^Warning Leftover: .*leftover.*--prune-leftovers/);
  assert(await cluster.get(leftover));
  await cluster.remove(leftover);
});

test("a child in another namespace has no owner reference, and its owner has a finalizer only while it exists", async () => {
  const [namespace, other] = [await cluster.createNamespace(), await cluster.createNamespace()];
  const remote = buildConfigMap("away", {}, { namespace: other, annotations: { owner: `${namespace}/w` } });
  const writes = await portico.recordWrites(() => putWidget(cluster, namespace, { children: [remote] }));
  assert.deepEqual(writes.slice(0, 2).map(({ resource }) => resource), ["widgets", "configmaps"]);
  assert.equal((await cluster.get(remote)).metadata.ownerReferences, undefined);

  const widget = await putWidget(cluster, namespace, { children: [] });
  await cluster.waitFor(widget, ({ metadata }) => metadata.finalizers === undefined);
  assert.equal(await cluster.get(remote), undefined);

  await putWidget(cluster, namespace, { children: [remote] });
  await cluster.patch(widget, { metadata: { annotations: { "portico/suspend": "true" } } });
  await cluster.remove(widget);
  await cluster.waitForDeletion(widget);
  assert.equal(await cluster.get(remote), undefined);
});

test("a suspended object is not reconciled until the annotation is removed", async () => {
  const namespace = await cluster.createNamespace();
  const widget = await putWidget(cluster, namespace, { children: [buildConfigMap("c")] });
  await cluster.patch(widget, { metadata: { annotations: { "portico/suspend": " True" } } });
  await portico.assertNoWrites(() => cluster.remove(createRef("ConfigMap", namespace, "c")));
  await cluster.patch(widget, { metadata: { annotations: null } });
  await cluster.waitFor(createRef("ConfigMap", namespace, "c"));
});

test("a change to a tracked read, including a miss, enqueues the reconcile, and only those bodies are fetched", async () => {
  const namespace = await cluster.createNamespace();
  const widget = await putWidget(cluster, namespace, { copyFrom: "input" });
  await cluster.apply(setNamespace(namespace, buildConfigMap("unrelated")));
  for (const value of ["first", "second"]) {
    await cluster.apply(setNamespace(namespace, buildConfigMap("input", { value })));
    await cluster.waitFor(widget, ({ status }) => status.copied === value);
  }
  const fetched = cluster.listRequests(portico.user).filter((entry) =>
    entry.verb === "get" && entry.namespace === namespace
  );
  assert.deepEqual(fetched.filter(({ resource }) => resource === "configmaps").map(({ name }) => name), [
    "input",
    "input",
  ]);
});

test("content that the server rejects is reported once and not resent, and a Secret's content is not quoted", async () => {
  const namespace = await cluster.createNamespace();
  const duplicated = buildDeployment({ env: [{ name: "A", value: "1" }, { name: "A", value: "2" }] });
  const secret = { kind: "Secret", metadata: { name: "s" }, data: { key: ["hunter2"] } };
  const widget = await putWidget(cluster, namespace, { children: [duplicated, secret] });
  await cluster.waitForEvent(widget, /^Warning WriteFailed: Cannot apply Deployment .*duplicate entries/);
  await cluster.waitForEvent(widget, /^Warning WriteFailed: Cannot apply Secret .*the server answered 500$/);
  assert.equal((await cluster.get(widget)).status.conditions[1].type, "Stalled");
  await portico.assertNoWrites();
  assert.equal(portico.listWrites().filter((write) => write.namespace === namespace && write.code === 500).length, 2);
  assert(!JSON.stringify(portico.logs).includes("hunter2"));
  await cluster.remove(widget);
});

test("a string that YAML would fold or reject is stored unchanged", async () => {
  const namespace = await cluster.createNamespace();
  const data = { odd: "a\u0085b\u2028c\x7fd\ufeff 😀 \\/ \t#", ["__proto__"]: "x", constructor: "y" };
  await putWidget(cluster, namespace, { children: [buildConfigMap("c", data)] });
  assert.deepEqual(
    Object.entries((await cluster.get(createRef("ConfigMap", namespace, "c"))).data).sort(),
    Object.entries(data).sort(),
  );
  await portico.assertNoWrites();
});

test("a reconcile that throws is counted and retried, and affects no other object", async () => {
  const namespace = await cluster.createNamespace();
  const failing = await cluster.apply({
    kind: "Widget",
    metadata: { namespace, name: "bomb" },
    spec: { explode: true },
  });
  await putWidget(cluster, namespace, { children: [buildConfigMap("c")] });
  await waitUntil(async () => await portico.getMetric("controller_runtime_reconcile_panics_total") >= 3);
  assert.equal((await cluster.waitForEvent(failing, /the controller has a bug/)).count, 1);
  await cluster.remove(failing);
});

test("a write that another program keeps reverting is rate limited and reported", async () => {
  const namespace = await cluster.createNamespace();
  const widget = await putWidget(cluster, namespace, { children: [buildConfigMap("c")] });
  await waitUntil(async () => {
    for (let i = 0; i < 5; i++) await cluster.patch(createRef("ConfigMap", namespace, "c"), { data: { a: "theirs" } });
    return portico.logs.some(({ reason }) => reason === "Contested");
  });
  await cluster.waitFor(createRef("ConfigMap", namespace, "c"), ({ data }) => data.a === "1");
  await cluster.remove(widget);
});

test("a read of a kind that is not declared throws, so that nothing is pruned for its absence", async () => {
  const namespace = await cluster.createNamespace();
  await putWidget(cluster, namespace, { children: [buildConfigMap("kept")] });
  const widget = await putWidget(cluster, namespace, { readsIngress: true });
  assert.match(widget.status.conditions[0].message, /does not declare that kind/);
  assert(await cluster.get(createRef("ConfigMap", namespace, "kept")));
  await cluster.remove(widget);
});

test("a child that is being replaced is retained until its replacement is written", async () => {
  const namespace = await cluster.createNamespace();
  const old = createRef("ConfigMap", namespace, "old");
  const replacement = { kind: "Secret", metadata: { namespace, name: "new" } };
  const foreign = await cluster.create(replacement);
  await putWidget(cluster, namespace, { children: [buildConfigMap("old")] });
  await putWidget(cluster, namespace, { children: [replacement], replaces: true });
  await portico.waitUntilIdle();
  assert(await cluster.get(old));
  await cluster.remove(foreign);
  await cluster.waitForDeletion(old);
});

test("status that the installed CRD prunes is not written again after a restart", async () => {
  const crd = await getWidgetCrd();
  crd.spec.versions[0].schema.openAPIV3Schema.properties.status = {
    type: "object",
    properties: { copied: { type: "string" } },
  };
  await portico.kill();
  await cluster.installCrds(crd);
  await waitUntil(async () =>
    !JSON.stringify(await cluster.request("GET", "/openapi/v3/apis/test.example.com/v1")).includes("lastTransitionTime")
  );
  await waitUntil(async () => (await cluster.list("Widget")).every(({ status }) => !status.conditions));
  portico.logs.length = 0;
  await portico.start();
  await portico.waitUntilIdle();
  assert.deepEqual(portico.listWrites().map(formatAuditEntry), []);
});
