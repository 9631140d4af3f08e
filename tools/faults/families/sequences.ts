/** Any sequence of edits must converge to the same state as a first start on its final objects. */
import { formatRef } from "../../../tests/support/api.ts";
import { type Json, sleep } from "../../../tests/support/mod.ts";
import type { FaultCase, Trial } from "../case.ts";
import { injectRandomFaults } from "./requests.ts";

const STEP_COUNT = 12;

async function runSequence(trial: Trial, injectsFaults: boolean): Promise<void> {
  const { harness, random } = trial;
  const { examples, scope, network } = harness;
  const valid = [...examples.created(scope), ...examples.changed(scope), ...examples.valid(scope)];
  const allVariants = [...valid, ...examples.invalid(scope)];
  const finalObjects: Json[] = [...Map.groupBy(valid, formatRef).values()].map((variants) => random.pick(variants));
  const expectedState = await harness.recordBaseline(finalObjects);
  await harness.reset();

  await harness.jumpToStage("created");
  if (injectsFaults) network.fault = injectRandomFaults(trial);
  for (let step = 0; step < STEP_COUNT; step++) {
    const object = random.pick(allVariants);
    // Portico may block the deletion of a referenced object, and this loop does not wait for that.
    if (random.nextInt(5) === 0 && !examples.isDependency?.(object)) await harness.deleteObject(object);
    else await harness.putObject(object);
    network.faultCount++;
    if (!injectsFaults && random.nextInt(3) === 0) await harness.waitUntilIdle(undefined, 100);
    else await sleep(random.pick([0, 0, 20, 150]));
  }
  await harness.writeObjects(random.shuffle(finalObjects));
  network.clearFaults();
  await harness.waitForConvergence(expectedState);
  await harness.reset();
}

export const cases: FaultCase[] = [{
  name: "a sequence of valid and invalid edits converges to the state of a first start",
  quick: true,
  async run(trial) {
    for (let round = trial.quick ? 1 : 8; round > 0; round--) await runSequence(trial, false);
  },
}, {
  name: "a sequence of edits converges although one request in four fails",
  async run(trial) {
    for (let round = 3; round > 0; round--) await runSequence(trial, true);
  },
}];
