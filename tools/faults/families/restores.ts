/** The cluster's objects are deleted and restored from a backup. The external service keeps its objects. */
import { Backup, type OwnerReferences } from "../backup.ts";
import type { FaultCase } from "../case.ts";
import { parseResourcePath } from "../proxy.ts";
import type { Harness } from "../harness.ts";

async function verifyRestore(harness: Harness, restore: (backup: Backup) => Promise<unknown>): Promise<void> {
  await harness.runStage("created");
  const backup = await Backup.create(harness, "created");
  await harness.kill();
  await backup.deleteOriginals();
  await harness.runWithDeletesForbidden(async () => {
    harness.network.monitor.mayCreate = new Set();
    await restore(backup);
    await harness.waitForConvergence("created");
    await backup.assertStillServing();
  });
  // The restored objects must control their children again: for this change, and for the deletion that ends every case.
  await harness.jumpToStage("changed");
  await harness.waitForConvergence("changed");
}

const restoreWhileStopped = (references: OwnerReferences): FaultCase["run"] => ({ harness }) =>
  verifyRestore(harness, async (backup) => {
    await backup.restore([...backup.inputs, ...backup.children], references);
    // The garbage collector deletes a child whose owner's uid no longer exists, and Portico must then recreate it.
    for (const child of references === "stale" ? backup.children : []) {
      if (child.metadata.ownerReferences) {
        harness.network.monitor.mayCreate!.add(parseResourcePath(await harness.cluster.getPath(child)).key);
      }
    }
    await harness.start();
  });

export const cases: FaultCase[] = [
  {
    name: "a restore without owner references changes nothing that serves",
    quick: true,
    run: restoreWhileStopped("dropped"),
  },
  { name: "a restore with renewed owner references changes nothing that serves", run: restoreWhileStopped("renewed") },
  {
    name: "a restore with the old owner references converges to the previous state",
    run: restoreWhileStopped("stale"),
  },
  {
    name: "a restore that creates the children before their owners deletes nothing",
    run: ({ harness }) =>
      verifyRestore(harness, async (backup) => {
        await backup.restore(backup.children, "dropped");
        await harness.start();
        await harness.waitUntilIdle();
        await backup.restore(backup.inputs, "dropped");
      }),
  },
];
