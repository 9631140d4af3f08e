import assert from "node:assert/strict";
import { TokenBucket } from "../../lib/util/token_bucket.ts";
import { FakeClock } from "../support/clock.ts";

Deno.test("a token bucket allows a burst, then delays by its rate, and refills only up to the burst size", async () => {
  const clock = new FakeClock();
  const bucket = new TokenBucket(10, 2, clock);
  const reserveTokens = (count: number): number[] => Array.from({ length: count }, () => bucket.reserve());
  assert.deepEqual(reserveTokens(4), [0, 0, 100, 200]);
  assert.equal(bucket.delayMs, 300);
  await clock.advance(10_000);
  assert.deepEqual(reserveTokens(3), [0, 0, 100]);
});
