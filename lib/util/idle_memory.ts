/**
 * Returns heap memory to the operating system when the process becomes idle.
 *
 * The binary disables V8's incremental marking, under which the heap grows to twice its live size under load. Without
 * incremental marking, V8 never shrinks an idle heap by itself.
 */
import process from "node:process";
import { sleep } from "./clock.ts";

const CHECK_INTERVAL_MS = 4000;
/** A process that uses less CPU time than this between two checks is idle. */
const IDLE_CPU_MS = 60;
/** The minimum heap growth since the last forced collection that justifies another stop-the-world pause. */
const MIN_GROWTH_BYTES = 8 * 2 ** 20;

function getCpuTimeMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/**
 * Forces a garbage collection whenever the process is idle and the heap has grown, until `signal` aborts. Returns
 * immediately unless V8 runs with `--expose-gc`, as it does in the binary.
 */
export async function shrinkHeapWhenIdle(signal: AbortSignal): Promise<void> {
  const { gc } = globalThis as { gc?: (options: object) => void };
  let heapBytesAfterGc = 0;
  while (gc && !signal.aborted) {
    const startCpuMs = getCpuTimeMs();
    await sleep(CHECK_INTERVAL_MS, signal);
    if (
      getCpuTimeMs() - startCpuMs > IDLE_CPU_MS || Deno.memoryUsage().heapTotal < heapBytesAfterGc + MIN_GROWTH_BYTES
    ) continue;
    gc({ type: "major", execution: "sync", flavor: "last-resort" });
    heapBytesAfterGc = Deno.memoryUsage().heapTotal;
  }
}
