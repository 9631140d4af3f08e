/** Tests the concurrency limit of low-priority requests against simulated server latencies. */
import { AdaptiveLimiter } from "../../lib/kube/adaptive_limiter.ts";
import assert from "../support/assert.ts";
import { FakeClock, flushPromises } from "../support/clock.ts";

async function measureMaxConcurrency(
  getLatencyMs: (runningCount: number) => number,
  isEditing = false,
): Promise<number> {
  const clock = new FakeClock();
  const limiter = new AdaptiveLimiter(clock);
  const counts: number[] = [];
  let runningCount = 0;
  for (let i = 0; i < 1000; i++) {
    void limiter.run("PATCH widgets", async () => {
      counts.push(++runningCount);
      await new Promise<void>((resolve) => clock.schedule(getLatencyMs(runningCount), resolve));
      runningCount--;
    });
  }
  while (counts.length < 1000) {
    if (isEditing) limiter.recordEdit();
    await clock.advance(5);
  }
  return Math.max(...counts.slice(500));
}

Deno.test("the limit is high if latency is constant, and low if latency grows with concurrency", async () => {
  assert.equal(await measureMaxConcurrency(() => 50, true), 64);
  assert(await measureMaxConcurrency((runningCount) => 3 * runningCount, true) <= 5);
  assert(await measureMaxConcurrency((runningCount) => 20 * runningCount) <= 10);
});

Deno.test("an overloaded server gets a higher limit while there are no edits", async () => {
  assert(await measureMaxConcurrency((runningCount) => 3 * runningCount) >= 30);
});

Deno.test("a promoted request bypasses the queue", async () => {
  const limiter = new AdaptiveLimiter(new FakeClock());
  for (let i = 0; i < 100; i++) void limiter.run("PATCH widgets", () => new Promise(() => {}));
  const promotion = Promise.withResolvers<void>();
  let sentCount = 0;
  const sending = limiter.run("PATCH widgets", () => Promise.resolve(sentCount++), promotion.promise);
  await flushPromises();
  assert.equal(sentCount, 0);
  promotion.resolve();
  await sending;
  assert.equal(sentCount, 1);
});

Deno.test("no low-priority request starts while a slow Lease renewal is pending", async () => {
  const clock = new FakeClock();
  const limiter = new AdaptiveLimiter(clock);
  const renewal = Promise.withResolvers<void>();
  const renewing = limiter.runUrgent(() => renewal.promise);
  await clock.advance(300);
  let isSent = false;
  const sending = limiter.run("PATCH widgets", () => Promise.resolve(isSent = true));
  await clock.advance(1000);
  assert(!isSent);
  renewal.resolve();
  await Promise.all([renewing, sending]);
  assert(isSent);
});
