import assert from "../support/assert.ts";
import { createRef, type Json, startPortico, test, useCluster } from "../support/mod.ts";
import { formatAuditEntry } from "../support/audit.ts";
import { ARGS, buildConfigMap, getWidgetCrd, putWidget, SAMPLE } from "./sample/mod.ts";

const cluster = useCluster({ crds: [await getWidgetCrd()], controllerManager: true });
const startSample = () => startPortico(cluster, ARGS, SAMPLE);

/** Creates a Widget with one child in its own namespace and one in another namespace. */
async function createCrossNamespaceWidget() {
  const [namespace, otherNamespace] = [await cluster.createNamespace(), await cluster.createNamespace()];
  const remote = buildConfigMap("far", undefined, {
    namespace: otherNamespace,
    annotations: { owner: `${namespace}/w` },
  });
  const spec = { children: [buildConfigMap("near"), remote] };
  const widget = await putWidget(cluster, namespace, spec);
  return {
    namespace,
    spec,
    widget,
    local: createRef("ConfigMap", namespace, "near"),
    remote: createRef("ConfigMap", otherNamespace, "far"),
  };
}

const hasOneFinalizer = ({ metadata }: Json) => metadata.finalizers.length === 1;

for (const isRunning of [true, false]) {
  test(`an orphaning delete keeps every child, with Portico ${isRunning ? "running" : "stopped"} meanwhile`, async () => {
    let portico = await startSample();
    const [orphaned, deleted] = [await createCrossNamespaceWidget(), await createCrossNamespaceWidget()];
    if (!isRunning) await portico.kill();
    await cluster.remove(orphaned.widget, { propagationPolicy: "Orphan" });
    await cluster.remove(deleted.widget, { propagationPolicy: "Foreground" });
    if (!isRunning) {
      for (const { widget } of [orphaned, deleted]) await cluster.waitFor(widget, hasOneFinalizer);
      portico = await startSample();
    }
    for (const object of [orphaned.widget, deleted.widget, deleted.local, deleted.remote]) {
      await cluster.waitForDeletion(object);
    }
    await portico.assertNoWrites();
    const [local, remote] = [await cluster.get(orphaned.local), await cluster.get(orphaned.remote)];
    assert.equal(local.metadata.ownerReferences, undefined);
    await cluster.waitForEvent(remote, /Warning OwnerAbsent: .* does not exist. It is kept/);

    const recreated = await putWidget(cluster, orphaned.namespace, orphaned.spec);
    const adopted = await cluster.get(local);
    assert.deepEqual(
      [adopted.metadata.uid, adopted.metadata.ownerReferences[0].uid],
      [local.metadata.uid, recreated.metadata.uid],
    );
    await cluster.remove(recreated);
    await cluster.waitForDeletion(remote);
  });
}

test("the orphan check is added to a finalizer that another program stored", async () => {
  let portico = await startSample();
  const { widget, remote } = await createCrossNamespaceWidget();
  await cluster.patch(widget, { metadata: { managedFields: [{}] } });
  await cluster.waitFor(widget, ({ metadata }) => metadata.managedFields !== undefined);
  await portico.kill();
  await cluster.remove(widget, { propagationPolicy: "Orphan" });
  await cluster.waitFor(widget, hasOneFinalizer);
  portico = await startSample();
  await cluster.waitForDeletion(widget);
  assert(await cluster.get(remote));
});

test("the finalizer and the orphan check are stored in one write", async () => {
  await using portico = await startSample();
  const { namespace } = await createCrossNamespaceWidget();
  await portico.assertNoWrites();
  const writes = cluster.listWrites(portico.user).map(formatAuditEntry);
  assert.equal(writes.filter((write) => write.startsWith(`patch widgets ${namespace}/w`)).length, 1, String(writes));
});

test("a finalizer that is no longer needed leaves no entry in managedFields", async () => {
  await using _ = await startSample();
  const { namespace, widget } = await createCrossNamespaceWidget();
  await putWidget(cluster, namespace, {});
  const { metadata } = await cluster.waitFor(widget, ({ metadata }) => !metadata.finalizers?.length);
  assert(!metadata.managedFields.some(({ manager }: Json) => manager === "portico-orphan-check"));
});

test("an existing object is adopted only if it was created for this owner or is annotated for adoption", async () => {
  await using _ = await startSample();
  const namespace = await cluster.createNamespace();
  const annotations = {
    plain: {},
    others: { "portico/applied": "0", "portico/owner": `Widget/${namespace}/other` },
    "other-kind": { "portico/applied": "0", "portico/owner": `Gadget/${namespace}/w` },
    "offered-elsewhere": { "portico/adopt": "other" },
    recorded: { "portico/owner": `Widget/${namespace}/w` },
    marked: { "portico/applied": "0" },
    offered: { "portico/adopt": " W " },
  };
  for (const [name, objectAnnotations] of Object.entries(annotations)) {
    await cluster.create(buildConfigMap(name, { a: "before" }, { namespace, annotations: objectAnnotations }));
  }
  const widget = await putWidget(cluster, namespace, {
    children: Object.keys(annotations).map((name) => buildConfigMap(name)),
  });
  assert.match(
    widget.status.conditions[0].message,
    /so it is left alone. To hand it over, annotate it portico\/adopt=w/,
  );
  const written = (await cluster.list("ConfigMap", namespace)).filter(({ data }: Json) => data.a === "1");
  assert.deepEqual(written.map(({ metadata }: Json) => metadata.name), ["marked", "offered", "recorded"]);
  for (const { metadata } of written) assert.equal(metadata.annotations["portico/owner"], `Widget/${namespace}/w`);
});

test("a copy of a child is not deleted when the child is obsolete or its owner is deleted", async () => {
  await using _ = await startSample();
  const { namespace, widget, local, remote } = await createCrossNamespaceWidget();
  const copyChild = async (child: Json, change: Json) => {
    const { metadata: { name, namespace, annotations } } = await cluster.get(child);
    return cluster.create(buildConfigMap(name, undefined, { namespace, annotations, ...change }));
  };
  const copies = [
    await copyChild(local, { name: "saved" }),
    await copyChild(remote, { name: "saved" }),
    await copyChild(remote, { namespace: await cluster.createNamespace() }),
  ];
  await putWidget(cluster, namespace, { children: [widget.spec.children[1]] });
  await cluster.waitForDeletion(local);
  await cluster.remove(widget);
  for (const object of [remote, widget]) await cluster.waitForDeletion(object);
  for (const object of copies) assert(await cluster.get(object));
});

test("a child that is restored into another namespace belongs to the restored owner in that namespace", async () => {
  await using _ = await startSample();
  const [before, namespace] = [await cluster.createNamespace(), await cluster.createNamespace()];
  const spec = { children: [buildConfigMap("c")] };
  await putWidget(cluster, before, spec);
  const { annotations } = (await cluster.get(createRef("ConfigMap", before, "c"))).metadata;
  const restored = await cluster.create(buildConfigMap("c", undefined, { namespace, annotations }));
  const widget = await putWidget(cluster, namespace, spec);
  assert.equal((await cluster.get(restored)).metadata.ownerReferences[0].uid, widget.metadata.uid);
});

test("a reconcile that throws leaves its object not ready at the new generation", async () => {
  await using portico = await startSample();
  const namespace = await cluster.createNamespace();
  await putWidget(cluster, namespace, {});
  const { status, ...widget } = await putWidget(cluster, namespace, { explode: true });
  assert.deepEqual([status.conditions[0].status, status.copied], ["False", ""]);
  assert.match(status.conditions[0].message, /the controller has a bug/);
  await cluster.remove(widget);
  await portico.kill();
});
