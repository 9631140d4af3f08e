/**
 * The soak test preloads this module. On SIGUSR2 it collects garbage, and prints memory usage and the pending timer
 * count.
 */
const pending = new Set();
const { setTimeout: nativeSetTimeout, setInterval: nativeSetInterval, clearTimeout: nativeClear } = globalThis;

globalThis.setTimeout = (callback, ...rest) => {
  const timer = nativeSetTimeout((...values) => {
    pending.delete(timer);
    callback(...values);
  }, ...rest);
  pending.add(timer);
  return timer;
};
globalThis.setInterval = (...values) => {
  const timer = nativeSetInterval(...values);
  pending.add(timer);
  return timer;
};
globalThis.clearTimeout = globalThis.clearInterval = (timer) => {
  pending.delete(timer);
  nativeClear(timer);
};

Deno.addSignalListener("SIGUSR2", () => {
  globalThis.gc();
  const { heapUsed, rss } = Deno.memoryUsage();
  const toMegabytes = (bytes) => Math.round(bytes / 1e5) / 10;
  const gauges = { heapMb: toMegabytes(heapUsed), residentMb: toMegabytes(rss), timers: pending.size };
  console.log(`gauges ${JSON.stringify(gauges)}`);
});
