/** One tenant creates the largest objects that the API server accepts. */
import assert from "../../../tests/support/assert.ts";
import { ApiError } from "../../../tests/support/api.ts";
import { sumSamples } from "../../../tests/support/metrics.ts";
import type { Json } from "../../../tests/support/mod.ts";
import type { FaultCase } from "../case.ts";
import type { Instance } from "../instance.ts";
import { isStateChange } from "../proxy.ts";
import type { Harness } from "../harness.ts";

const TAG = "large-tenant";
const ROUND_COUNT = 4;
/** The maximum sizes of a request and of an etcd value. A built-in kind is stored more compactly than as JSON. */
const [REQUEST_LIMIT, ETCD_LIMIT] = [3 * 2 ** 20, 1.5 * 2 ** 20];
/**
 * With a large object present, another tenant's latency may grow by this factor, plus the time to store that object.
 */
const MAX_SLOWDOWN_FACTOR = 3;

const buildLargeObjects = (harness: Harness, size: number): Json[] =>
  harness.examples.large?.({ ...harness.scope, tag: TAG }, size) ?? [];

async function isAccepted(harness: Harness, size: number): Promise<boolean> {
  try {
    for (const object of buildLargeObjects(harness, size)) await harness.cluster.create(object);
    return true;
  } catch (error) {
    if (error instanceof ApiError && /too large|too long|too many|larger than max/i.test(error.message)) return false;
    throw error;
  } finally {
    for (const object of buildLargeObjects(harness, 1)) await harness.cluster.remove(object);
  }
}

const getByteSize = (harness: Harness, size: number) =>
  Math.max(...buildLargeObjects(harness, size).map((item) => JSON.stringify(item).length));

/** Resolves to the largest `size` that the API server accepts, to within 5%. */
async function findMaxSize(harness: Harness): Promise<number> {
  const estimateSize = (bytes: number) => Math.floor(20_000 * bytes / getByteSize(harness, 20_000));
  const isBuiltIn = /\.k8s\.io\//.test(await harness.cluster.getPath(buildLargeObjects(harness, 1).at(-1)));
  if (isBuiltIn && await isAccepted(harness, estimateSize(REQUEST_LIMIT * 0.98))) {
    return estimateSize(REQUEST_LIMIT * 0.98);
  }
  let size = estimateSize(ETCD_LIMIT);
  while (!await isAccepted(harness, size)) size = Math.floor(size * 0.95);
  return size;
}

async function measureDuration(action: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await action();
  return performance.now() - startedAt;
}

/**
 * Resolves to the milliseconds from another tenant's first edit to Portico's last write for it. Status writes are
 * excluded, because they may depend on another controller.
 */
async function measureOtherTenantLatency(harness: Harness, stage: "created" | "changed"): Promise<number> {
  const startedAt = performance.now();
  let endedAt = startedAt;
  harness.network.fault = (request, forward) =>
    forward().finally(() => {
      if (
        isStateChange(request) && !request.url.pathname.endsWith("/status") &&
        !(request.key + request.body).includes(TAG)
      ) endedAt = performance.now();
    });
  await harness.jumpToStage(stage);
  await harness.waitForConvergence(stage);
  return endedAt - startedAt;
}

async function getCpuMs(portico: Instance): Promise<number> {
  return sumSamples(await portico.getMetrics(), "process_cpu_seconds_total") * 1000;
}

const computeMedian = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;

export const cases: FaultCase[] = [{
  name: "the largest objects do not delay another tenant",
  isSynchronized: true,
  async run({ harness, report, runExclusively }) {
    if (!harness.examples.large) return "n/a";
    await runExclusively(async () => {
      await harness.kill();
      const size = await findMaxSize(harness);
      const portico = await harness.start();
      harness.isIgnored = (key) => key.includes(TAG);
      await harness.runStage("created");
      const [baselineTimes, loadedTimes, storeTimes]: [number[], number[], number[]] = [[], [], []];
      const getStage = (round: number) => round % 2 ? "created" : "changed";
      for (let round = 0; round < ROUND_COUNT; round++) {
        baselineTimes.push(await measureOtherTenantLatency(harness, getStage(round)));
      }
      const cpuBefore = await getCpuMs(portico);
      for (let round = 0; round < ROUND_COUNT; round++) {
        // An update keeps the fields that Portico has added, so the size is reduced by 3%.
        const objects = buildLargeObjects(harness, Math.floor(size * 0.97) - round);
        storeTimes.push(
          await measureDuration(() => Promise.all(objects.map((object) => harness.cluster.update(object)))),
        );
        loadedTimes.push(await measureOtherTenantLatency(harness, getStage(round)));
        harness.network.faultCount++;
      }
      const cpu = Math.round((await getCpuMs(portico) - cpuBefore) / ROUND_COUNT);
      const bytes = getByteSize(harness, size);
      const [baselineMs, loadedMs, storeMs] = [baselineTimes, loadedTimes, storeTimes].map((all) =>
        Math.round(computeMedian(all))
      );
      report(
        `${
          Math.round(bytes / 1000)
        } kB, stored in ${storeMs} ms; another tenant takes ${loadedMs} ms, and without it ${baselineMs} ms; ` +
          `Portico's CPU time is ${cpu} ms a round`,
      );
      for (const object of buildLargeObjects(harness, 1)) await harness.cluster.remove(object);
      harness.isIgnored = undefined;
      await harness.reset();
      assert(loadedMs! <= MAX_SLOWDOWN_FACTOR * baselineMs! + storeMs!, "The large object delayed another tenant");
    });
  },
}];
