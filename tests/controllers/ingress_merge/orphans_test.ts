import assert from "../../support/assert.ts";
import { type Json, type Portico, startPortico, test, useCluster } from "../../support/mod.ts";
import { buildAnnotationPatch, buildRule, CONFIG, getOwnerNames, getRoutes, PRIORITY, TestGroup } from "./fixtures.ts";

const cluster = useCluster({ controllerManager: true });

async function startController(group: TestGroup, ...flags: string[]): Promise<Portico> {
  const args = ["--controllers=ingress-merge", `--watch-namespace=${group.namespace}`, ...flags];
  const portico = await startPortico(cluster, args);
  await portico.waitUntilIdle();
  return portico;
}

async function deleteWithOrphanPolicy(object: Json): Promise<void> {
  const response = await cluster.send(`${await cluster.getPath(object)}?propagationPolicy=Orphan`, {
    method: "DELETE",
  });
  assert(response.ok, await response.text());
  await cluster.waitForDeletion(object);
}

const buildTlsSpec = (name: string) => ({ tls: [{ hosts: [`${name}.example.com`], secretName: name }] });

async function startGroup(names: string[]) {
  const group = await TestGroup.create(cluster, {});
  for (const name of names) await group.addSource(name, buildTlsSpec(name));
  const portico = await startController(group);
  const [result] = await group.waitForMembers(names);
  return { group, portico, result };
}

async function assertServes(portico: Portico, result: Json): Promise<void> {
  await portico.waitUntilIdle();
  const { metadata, spec } = await cluster.get(result);
  assert.deepEqual([metadata.uid, spec], [result.metadata.uid, result.spec]);
}

test("an orphaned source's paths outlive a restart and the other members, until it is recreated", async () => {
  const { group, portico: first, result } = await startGroup(["a", "b"]);
  await deleteWithOrphanPolicy(group.getIngressRef("a"));
  await cluster.waitForEvent(result, /Warning RoutesKept: .*: a\./);
  await assertServes(first, result);
  await first.stop();
  await assertServes(await startController(group), result);

  await cluster.remove(group.getIngressRef("b"));
  await cluster.waitFor(result, (live) => assert.deepEqual(getRoutes(live), ["a.example.com/"]));
  await group.addSource("a", { rules: [buildRule("a.example.com", ["/new"])] });
  const [live] = await group.waitForMembers(["a"]);
  assert.deepEqual([live.metadata.uid, getRoutes(live)], [result.metadata.uid, ["a.example.com/new"]]);
  await cluster.remove(group.getIngressRef("a"));
  await cluster.waitForDeletion(result);
});

for (const state of ["running", "stopped"]) {
  test(`a group that is orphaned while Portico is ${state} keeps serving, and is adopted when it is recreated`, async () => {
    let { group, portico, result } = await startGroup(["a", "b"]);
    if (state === "stopped") await portico.stop();
    for (const object of [group.getIngressRef("a"), group.getIngressRef("b")]) await deleteWithOrphanPolicy(object);
    if (state === "stopped") portico = await startController(group);
    await assertServes(portico, result);
    await deleteWithOrphanPolicy(group.config);
    await assertServes(portico, result);
    await group.configure({});
    for (const name of ["b", "a"]) {
      await group.addSource(name, buildTlsSpec(name));
      await assertServes(portico, result);
    }
    await group.waitForMembers(["a", "b"]);
  });
}

test("a cascading deletion while Portico is stopped removes the paths", async () => {
  const { group, portico, result } = await startGroup(["a", "b"]);
  await portico.stop();
  await cluster.remove(group.getIngressRef("a"));
  await group.waitForMembers(["b"]);
  await startController(group);
  assert.deepEqual(getRoutes(await cluster.get(result)), ["b.example.com/"]);
});

for (const record of ["with", "without"]) {
  test(`sequentially restored sources without hosts remain in results ${record} member records`, async () => {
    const origin = await TestGroup.create(cluster, {});
    const buildSpec = (name: string) => ({
      rules: [{ ...buildRule("", [`/${name}`]), host: undefined }],
      annotations: { [PRIORITY]: name === "d" ? "5" : "0" },
    });
    const portico = await startController(origin, "--ingress-max-slots=2");
    for (const name of "abcd") {
      await origin.addSource(name, buildSpec(name));
      await portico.waitUntilIdle();
    }
    const backup = await origin.waitForMembers(["a", "b"], ["d", "c"]);
    await portico.stop();

    const group = await TestGroup.create(cluster, {});
    const results = await Promise.all(backup.map(({ metadata: { name, annotations }, spec }) => {
      if (record === "without") delete annotations["portico/members"];
      return cluster.create({ kind: "Ingress", metadata: { namespace: group.namespace, name, annotations }, spec });
    }));
    const restored = await startController(group, "--ingress-max-slots=2");
    for (const name of "cadb") {
      await group.addSource(name, buildSpec(name));
      for (const result of results) await assertServes(restored, result);
    }
    const after = await group.waitForMembers(["a", "b"], ["d", "c"]);
    assert.deepEqual(after.map(({ metadata }) => metadata.name), backup.map(({ metadata }) => metadata.name));
  });
}

test("an Ingress of another group that takes an orphaned source's name does not join its result", async () => {
  const { group, portico, result } = await startGroup(["a"]);
  await deleteWithOrphanPolicy(group.getIngressRef("a"));
  await group.addSource("a", {
    ...buildAnnotationPatch({ [CONFIG]: "internal" }).metadata,
    rules: [buildRule("private.example.com")],
  });
  await assertServes(portico, result);
  assert.deepEqual(getOwnerNames(await cluster.get(result)), []);
});
