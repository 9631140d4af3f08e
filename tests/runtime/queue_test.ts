import assert from "node:assert/strict";
import * as fc from "fast-check";
import { MAX_RETRY_DELAY_MS, type RunDetached, WorkQueue } from "../../lib/runtime/queue.ts";
import { FakeClock, flushPromises } from "../support/clock.ts";

/** Returns a queue whose keys run until the test calls `finish`. */
function createQueue(workers: number, canRun = () => true) {
  const clock = new FakeClock();
  const started: string[] = [];
  const running = new Map<string, { finish(): void; runDetached: RunDetached }>();
  const queue = new WorkQueue({
    workers,
    clock,
    canRun,
    work: (key, runDetached) =>
      new Promise((finish) => {
        assert(!running.has(key), `${key} runs twice`);
        started.push(key);
        running.set(key, { finish, runDetached });
      }),
  });
  const finish = async (key = [...running.keys()][0]!) => {
    running.get(key)?.finish();
    running.delete(key);
    await clock.advance(0);
  };
  const drainQueue = async () => {
    for (await flushPromises(); running.size > 0;) await finish();
  };
  return { clock, queue, started, running, finish, drainQueue };
}

Deno.test("a key is queued once, and a key that is added while it runs is run once more", async () => {
  const { queue, started, drainQueue } = createQueue(2);
  for (let i = 0; i < 3; i++) queue.add("a", "change");
  await flushPromises();
  for (let i = 0; i < 3; i++) queue.add("a", "change");
  await drainQueue();
  assert.deepEqual(started, ["a", "a"]);
});

Deno.test("a demoted running key runs again after the backlog, and only if it was added again", async () => {
  const { queue, started, finish, drainQueue } = createQueue(1);
  for (const key of ["a", "b", "c"]) queue.add(key, "backlog");
  await flushPromises();
  queue.add("a", "change");
  queue.demote("a");
  await finish();
  queue.demote("b");
  await drainQueue();
  assert.deepEqual(started, ["a", "b", "c", "a"]);
});

Deno.test("changes precede the backlog, which still receives every fourth start", async () => {
  const { queue, started, drainQueue } = createQueue(1);
  for (const key of ["b1", "b2", "c1"]) queue.add(key, "backlog");
  for (const key of ["c1", "c2", "c3", "c4"]) queue.add(key, "change");
  await drainQueue();
  assert.deepEqual(started, ["c1", "c2", "c3", "b1", "c4", "b2"]);
});

Deno.test("the retry delay doubles up to its limit, and success resets it", async () => {
  const { queue, clock, started, finish } = createQueue(1);
  const expectDelay = async (ms: number) => {
    const before = started.length;
    queue.retry("a");
    await clock.advance(ms - 1);
    assert.equal(started.length, before);
    await clock.advance(1);
    assert.equal(started.length, before + 1);
    await finish();
  };
  for (let failures = 0; failures < 14; failures++) await expectDelay(Math.min(50 * 2 ** failures, MAX_RETRY_DELAY_MS));
  queue.resetBackoff("a");
  await expectDelay(50);
});

Deno.test("a key that changes enqueue repeatedly during a short outage is retried soon after it", async () => {
  const { queue, clock, started, finish } = createQueue(1);
  for (let reconciles = 0; reconciles < 15; reconciles++) {
    queue.add("a", "change");
    await clock.advance(10);
    queue.retry("a");
    await finish();
  }
  await clock.advance(200);
  assert.equal(started.length, 16);
});

Deno.test("many failing keys are retried at a bounded rate", async () => {
  const { queue, clock, started } = createQueue(1000);
  for (let i = 0; i < 1000; i++) queue.retry(`key${i}`);
  await clock.advance(1000);
  assert.equal(started.length, 150);
});

Deno.test("the shorter of two delays applies", async () => {
  const { queue, clock, started, finish } = createQueue(1);
  for (const ms of [500, 100, 900]) queue.addAfter("a", ms, "backlog");
  await clock.advance(100);
  await finish();
  await clock.advance(1000);
  assert.deepEqual(started, ["a"]);
});

Deno.test("a key that awaits a detached promise occupies no worker", async () => {
  const { queue, started, running } = createQueue(1);
  for (const key of ["slow", "other"]) queue.add(key, "change");
  await flushPromises();
  assert.deepEqual(started, ["slow"]);
  running.get("slow")!.runDetached(new Promise(() => {}));
  await flushPromises();
  assert.deepEqual(started, ["slow", "other"]);
});

Deno.test("no key starts while canRun is false, and stop waits for running keys and leaves no timer", async () => {
  let ready = false;
  const { queue, clock, started, finish } = createQueue(1, () => ready);
  for (const key of ["a", "b"]) queue.add(key, "change");
  queue.addAfter("c", 1000, "change");
  await flushPromises();
  assert.deepEqual(started, []);
  ready = true;
  queue.resume();
  await flushPromises();
  let stopped = false;
  queue.stop().then(() => stopped = true);
  await flushPromises();
  assert(!stopped);
  await finish();
  assert.deepEqual([stopped, started, clock.timerCount], [true, ["a"], 0]);
});

Deno.test("whatever the order of events, every key runs after its last add, within the worker limit", async () => {
  const step = fc.tuple(fc.constantFrom("change", "backlog", "finish"), fc.constantFrom("a", "b", "c", "d"));
  const property = fc.asyncProperty(fc.array(step, { maxLength: 20 }), async (steps) => {
    const { queue, started, running, finish, drainQueue } = createQueue(2);
    const addedAt = new Map<string, number>();
    for (const [operation, key] of steps) {
      if (operation === "finish") await finish(key);
      else {
        addedAt.set(key, started.length);
        queue.add(key, operation);
      }
      assert(running.size <= 2);
    }
    await drainQueue();
    for (const [key, startIndex] of addedAt) assert(started.lastIndexOf(key) >= startIndex);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});
