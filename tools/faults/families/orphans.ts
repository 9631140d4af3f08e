/** The user's objects are deleted with `--cascade=orphan`, and are later recreated. */
import assert from "../../../tests/support/assert.ts";
import { Backup } from "../backup.ts";
import type { FaultCase } from "../case.ts";

const createOrphanCase = (isRunning: boolean): FaultCase["run"] => async ({ harness }) => {
  const { cluster } = harness;
  await harness.runStage("created");
  const backup = await Backup.create(harness, "created");
  if (!isRunning) await harness.kill();
  await harness.runWithDeletesForbidden(async () => {
    harness.network.monitor.mayCreate = new Set();
    for (const object of backup.inputs.toReversed()) await cluster.remove(object, { propagationPolicy: "Orphan" });
    for (const object of backup.inputs) {
      await harness.waitUntil(async () => !(await cluster.get(object))?.metadata.finalizers?.includes("orphan"));
    }
    if (!isRunning) await harness.start();
    for (const object of backup.inputs) await harness.waitUntil(async () => assert(!await cluster.get(object)));
    await harness.waitUntilIdle();
    await backup.assertStillServing();

    await backup.restore(backup.inputs, "dropped");
    await harness.waitForConvergence("created");
    await backup.assertStillServing();
  });
};

export const cases: FaultCase[] = [
  { name: "an orphaning delete leaves everything serving", quick: true, run: createOrphanCase(true) },
  { name: "an orphaning delete while Portico is stopped leaves everything serving", run: createOrphanCase(false) },
];
