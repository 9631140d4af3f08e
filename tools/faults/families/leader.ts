/**
 * A Lease provides no fencing, so a leader that resumes after a pause must itself detect that it has lost the Lease.
 */
import { sleep } from "../../../tests/support/mod.ts";
import type { FaultCase } from "../case.ts";
import type { Instance } from "../instance.ts";
import { isStateChange } from "../proxy.ts";
import { type Harness, STAGES } from "../harness.ts";

const FLAGS = ["--lease-duration=4s"];

/**
 * Runs `action`, and pauses `leader` while the responses to its writes are withheld. Resolves to a function that
 * resumes it.
 */
async function pauseDuringWrites(harness: Harness, leader: Instance, action: () => Promise<void>): Promise<() => void> {
  const resumed = Promise.withResolvers<void>();
  harness.network.fault = (request, forward) =>
    request.instanceId === leader.id && isStateChange(request) ? forward().finally(() => resumed.promise) : forward();
  await action();
  // No leader can stop a request that has passed its last leadership check, so this waits until none is being sent.
  await harness.waitUntil(async () => {
    const { writeCount } = harness.network.monitor;
    await sleep(700);
    return harness.network.monitor.writeCount === writeCount;
  });
  leader.process.signal("SIGSTOP");
  harness.instances.delete(leader);
  return () => {
    resumed.resolve();
    leader.process.signal("SIGCONT");
    harness.instances.add(leader);
  };
}

export const cases: FaultCase[] = [{
  name: "a leader is paused past its Lease, then resumed beside the new one",
  quick: true,
  async run({ harness, quick }) {
    const { monitor } = harness.network;
    const first = await harness.restart(FLAGS);
    await harness.waitUntil(() => monitor.leader === first.id);
    await harness.start(FLAGS);
    for (const stage of quick ? STAGES.slice(0, 1) : STAGES) {
      await harness.waitUntilIdle();
      const leader = [...harness.instances].find(({ id }) => id === monitor.leader)!;
      const resume = await pauseDuringWrites(harness, leader, () => harness.beginStage(stage));
      try {
        await harness.waitUntil(() => monitor.leader !== leader.id);
        await harness.waitForConvergence(stage);
      } finally {
        resume();
      }
      harness.network.faultCount++;
      await harness.waitForConvergence(stage, 1000);
    }
    // Only the current leader may act on this change.
    await harness.jumpToStage("changed");
    await harness.waitForConvergence("changed");
    await harness.restart();
  },
}];
