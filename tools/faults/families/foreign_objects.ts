/** Another client edits or deletes Portico's children, or creates objects with the same names. */
import assert from "../../../tests/support/assert.ts";
import { ApiError } from "../../../tests/support/api.ts";
import { createRef, type Json, sleep } from "../../../tests/support/mod.ts";
import type { FaultCase, Trial } from "../case.ts";
import type { Harness } from "../harness.ts";
import { expireWatch } from "../network.ts";
import { runWithEventsDropped } from "./watches.ts";

const FOREIGN_MANAGER = "foreign-client";

/** Returns JSON Patch operations that each remove or change one field of `value`, which is at the pointer `path`. */
function listFieldEdits(value: Json, path = ""): Json[] {
  if (typeof value === "object" && value !== null) {
    return Object.entries(value).flatMap(([key, child]) => {
      const pointer = `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
      return [{ op: "remove", path: pointer }, ...listFieldEdits(child, pointer)];
    });
  }
  const other = typeof value === "string" ? `x${value}` : typeof value === "number" ? value + 1 : !value;
  return [{ op: "replace", path, value: other }];
}

/**
 * Changes one random field that Portico applied to `child` and that the server allows to change. Resolves to whether
 * one exists.
 */
async function editRandomField({ harness, random }: Trial, key: string, child: Json): Promise<boolean> {
  const { apiVersion: _version, kind: _kind, metadata: _metadata, ...body } = JSON.parse(
    harness.network.monitor.applied.get(key) ?? "{}",
  );
  for (const edit of random.shuffle(listFieldEdits(body))) {
    if (harness.examples.isDriftCorrected?.(child, edit.path) === false) continue;
    try {
      const edited = await harness.cluster.patch(child, [edit], FOREIGN_MANAGER);
      if (edited.metadata.resourceVersion === child.metadata.resourceVersion) continue;
      harness.network.monitor.addTraceLine(`another client edits ${key}: ${JSON.stringify(edit)}`);
      return true;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
    }
  }
  return false;
}

/** Creates a foreign object with the name and content of `child`, without Portico's ownership metadata. */
async function createNameCollision(harness: Harness, child: Json): Promise<Json[]> {
  const { cluster, examples, external, network } = harness;
  const registerForeign = (created: Json[]) => {
    for (const { metadata } of created) network.monitor.foreign.add(metadata.uid);
    network.faultCount += created.length;
    return created;
  };
  if (!child.apiVersion) return network.withExternalLock(() => registerForeign(external!.createNameCollision(child)));
  const { metadata: { name, namespace }, status: _, ...body } = child;
  if (body.kind === "Service") body.spec = { ...body.spec, clusterIP: undefined, clusterIPs: undefined };
  const { uid } = (await cluster.get(createRef("Namespace", "", harness.scope.otherNamespace))).metadata;
  const controller = { apiVersion: "v1", kind: "Namespace", name: harness.scope.otherNamespace, uid, controller: true };
  const ownerReferences = examples.isAdoptable?.(child) ? [controller] : [];
  return registerForeign([
    await cluster.create({ ...body, metadata: { name, namespace, ownerReferences } }, FOREIGN_MANAGER),
  ]);
}

/**
 * Asserts that `foreignObjects` are unchanged, and deletes them. The monitor sees only Portico's own writes, whereas
 * this also detects a deletion by the garbage collector.
 */
async function verifyAndDeleteForeign(harness: Harness, foreignObjects: Json[]): Promise<void> {
  for (const foreignObject of foreignObjects.filter(({ apiVersion }) => apiVersion)) {
    const { metadata: { name, resourceVersion }, kind } = foreignObject;
    const live = await harness.cluster.get(foreignObject);
    assert.equal(live?.metadata.resourceVersion, resourceVersion, `A foreign object has changed: ${kind} ${name}`);
  }
  for (const foreignObject of foreignObjects) await deleteObject(harness, foreignObject);
}

function deleteObject({ cluster, external, network }: Harness, object: Json): Promise<void> {
  return object.apiVersion
    ? cluster.remove(object)
    : network.withExternalLock(() => external!.modifyObject(object, "delete"));
}

const listRemoteObjects = async (harness: Harness) =>
  [...(await harness.readState()).values()].filter(({ apiVersion }) => !apiVersion);

/** Resolves to the objects that Portico created, in the cluster and in the external service. */
const listCreatedObjects = async (harness: Harness) => [
  ...(await harness.readChildren()).values(),
  ...await listRemoteObjects(harness),
];

const listCollidableObjects = async (harness: Harness) =>
  (await listCreatedObjects(harness)).filter((child) => !harness.examples.isCollisionFree?.(child));

export const cases: FaultCase[] = [{
  name: "children that another client edits are corrected",
  quick: true,
  async run(trial) {
    const { harness, quick } = trial;
    for (const stage of ["created", "changed"] as const) {
      await harness.runStage(stage);
      harness.network.monitor.mayCreate = undefined;
      for (let round = quick ? 1 : 4; round > 0; round--) {
        for (const [key, child] of await harness.readChildren()) {
          harness.network.faultCount += Number(await editRandomField(trial, key, child));
        }
        for (const object of trial.random.shuffle(await listRemoteObjects(harness)).slice(0, 3)) {
          await harness.network.withExternalLock(() => harness.external!.modifyObject(object, "edit"));
          harness.network.faultCount++;
        }
        await harness.waitForConvergence(stage);
      }
    }
  },
}, {
  name: "children that another client deletes are recreated",
  async run({ harness, random }) {
    for (const stage of ["created", "changed"] as const) {
      await harness.runStage(stage);
      harness.network.monitor.mayCreate = undefined;
      for (const fraction of [0.3, 0.6, 1]) {
        const takeSample = (all: Json[]) => random.shuffle(all).slice(0, Math.ceil(all.length * fraction));
        for (const child of takeSample(await listCreatedObjects(harness))) {
          await deleteObject(harness, child);
          harness.network.faultCount++;
        }
        await harness.waitForConvergence(stage);
      }
    }
  },
}, {
  name: "objects that already have the children's names are not modified",
  quick: true,
  async run({ harness, random, quick }) {
    await harness.runStage("created");
    const children = await listCollidableObjects(harness);
    for (const fraction of quick ? [1] : [1, 0.5]) {
      await harness.reset();
      const taken = random.shuffle(children).slice(0, Math.ceil(children.length * fraction));
      const foreignObjects = [];
      for (const child of taken) foreignObjects.push(...await createNameCollision(harness, child));
      for (const stage of ["created", "changed", "deleted", "created"] as const) {
        await harness.jumpToStage(stage);
        await harness.waitUntilIdle();
      }
      await verifyAndDeleteForeign(harness, foreignObjects);
      await harness.waitForConvergence("created");
    }
  },
}, {
  name: "objects that replace the children during a watch gap are not modified",
  quick: true,
  async run({ harness, quick }) {
    for (const stage of quick ? ["changed"] as const : ["changed", "deleted"] as const) {
      await harness.runStage("created");
      const children = await listCollidableObjects(harness);
      const resources = new Set((await harness.readChildren()).keys().map((key) => key.split(" ")[0]));
      const foreignObjects: Json[] = [];
      await runWithEventsDropped(harness, async () => {
        for (const child of children) {
          await deleteObject(harness, child);
          foreignObjects.push(...await createNameCollision(harness, child));
        }
        // Portico receives the user's next change, while its cache still contains the deleted children.
        harness.network.forEachWatch((watch) =>
          resources.has(watch.request.resource) ? watch.dropsEvents = true : watch.dropsEvents && watch.abort()
        );
        await harness.jumpToStage(stage);
        await sleep(1500);
      }, expireWatch);
      await harness.waitUntilIdle();
      await verifyAndDeleteForeign(harness, foreignObjects);
      await harness.waitForConvergence(stage);
      await harness.reset();
    }
  },
}];
