/** Kills Portico after the server has executed a write, before Portico receives the response. */
import type { FaultCase } from "../case.ts";
import { isStateChange } from "../proxy.ts";
import { type Harness, type Stage, STAGES } from "../harness.ts";

/**
 * Forwards only `count` writes of a process, and then kills it and runs `onCrash`, at most `maxCrashCount` times.
 * Returns a function that returns the number of completed crashes.
 */
function crashAfter(harness: Harness, count: number, onCrash: () => Promise<unknown>, maxCrashCount = 1): () => number {
  const sent = new Map<number, number>();
  let [startedCount, completedCount] = [0, 0];
  harness.network.fault = async (request, forward) => {
    const before = sent.get(request.instanceId) ?? 0;
    if (!isStateChange(request) || (startedCount >= maxCrashCount && before < count)) return forward();
    sent.set(request.instanceId, before + 1);
    if (before + 1 < count) return forward();
    if (before + 1 > count) return new Promise(() => {});
    startedCount++;
    await forward();
    await harness.kill();
    harness.network.faultCount++;
    await onCrash();
    completedCount++;
  };
  return () => completedCount;
}

/** Runs `stage` with a crash after `count` writes. Resolves to whether the stage had that many writes. */
async function runStageWithCrash(harness: Harness, stage: Stage, count: number): Promise<boolean> {
  const getCrashCount = crashAfter(harness, count, () => harness.start());
  await harness.runStage(stage);
  return getCrashCount() > 0;
}

export const cases: FaultCase[] = [{
  name: "a crash after each write in turn, then a restart",
  async run({ harness }) {
    for (let count = 1, crashed = true; crashed; count++) {
      crashed = false;
      for (const stage of STAGES) crashed = await runStageWithCrash(harness, stage, count) || crashed;
      await harness.reset();
    }
  },
}, {
  name: "a crash after each write in turn, and the objects deleted before the restart",
  async run({ harness }) {
    for (let count = 1, crashed = true; crashed; count++) {
      const getCrashCount = crashAfter(harness, count, () => Promise.resolve());
      await harness.beginStage("created");
      await harness.waitUntil(async () =>
        getCrashCount() > 0 || void await harness.assertIdle((state) => harness.assertMatchesBaseline("created", state))
      );
      harness.network.clearFaults();
      crashed = getCrashCount() > 0;
      await harness.kill();
      await harness.jumpToStage("deleted");
      await harness.reset();
    }
  },
}, {
  name: "a crash after a write picked by the seed, twice in each stage",
  quick: true,
  async run({ harness, random }) {
    for (const stage of STAGES) {
      crashAfter(harness, stage === "created" ? 1 + random.nextInt(3) : 1, () => harness.start(), 2);
      await harness.runStage(stage);
    }
  },
}];
