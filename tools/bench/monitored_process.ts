/** Measures a contender's process externally, through Linux's /proc and the audit log. */
import { type Cluster, type Process, sleep } from "../../tests/support/mod.ts";
import { getTimestampMs, type Observer } from "./observer.ts";
import type { Measurements } from "./scenario.ts";

const TICKS_PER_SECOND = 100;
const IDLE_WINDOW_MS = 2000;
const MAX_IDLE_CPU_SECONDS = 0.035;
const STALL_TIMEOUT_MS = 60_000;

/** Returns the user and system CPU time of all threads of the process `pid`. */
function readCpuSeconds(pid: number): number {
  const fields = Deno.readTextFileSync(`/proc/${pid}/stat`).split(") ").at(-1)!.split(" ");
  return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
}

const readServerCpuSeconds = ({ pids }: Cluster): number => pids.reduce((sum, pid) => sum + readCpuSeconds(pid), 0);

/** Waits until the control plane has processed a scenario's setup, so that no measurement includes that work. */
export async function waitUntilServerIdle(cluster: Cluster): Promise<void> {
  for (let before = -Infinity, attempt = 0; attempt < 100; attempt++, await sleep(250)) {
    const seconds = readServerCpuSeconds(cluster);
    if (seconds - before <= MAX_IDLE_CPU_SECONDS) return;
    before = seconds;
  }
}

export class MonitoredProcess {
  readonly #serverCpuAtStart: number;

  constructor(
    readonly process: Process,
    /** The time at which the process was spawned or, for the floor, sent its first request. */
    readonly startedAt: number,
    private readonly cluster: Cluster,
    private readonly user: string,
  ) {
    this.#serverCpuAtStart = readServerCpuSeconds(cluster);
  }

  /** Returns the seconds from `startedAt` to `time`, which is in milliseconds. */
  getElapsedSeconds(time: number): number {
    return (time - this.startedAt) / 1000;
  }

  getWriteCount(): number {
    return this.cluster.listWrites(this.user).length;
  }

  getCpuSeconds(): number {
    this.#assertRunning();
    return readCpuSeconds(this.process.pid);
  }

  /** Returns the current (`VmRSS`) or the peak (`VmHWM`) resident memory. */
  getMemoryMegabytes(field: "VmRSS" | "VmHWM"): number {
    this.#assertRunning();
    const status = Deno.readTextFileSync(`/proc/${this.process.pid}/status`);
    return Number(status.match(new RegExp(`${field}:\\s+(\\d+)`))![1]) / 1024;
  }

  /** Returns the write count, the CPU time and the peak memory so far. */
  getResourceUsage(): Measurements {
    return {
      "writes": this.getWriteCount(),
      "CPU (s)": this.getCpuSeconds(),
      "server CPU (s)": readServerCpuSeconds(this.cluster) - this.#serverCpuAtStart,
      "peak memory (MB)": this.getMemoryMegabytes("VmHWM"),
    };
  }

  /**
   * Waits until each observer in `targets` has matched its count of objects. Resolves to the first and last match time.
   */
  async waitForCounts(...targets: [Observer, number][]): Promise<{ first: number; last: number }> {
    const formatCounts = () => targets.map(([observer, count]) => `${observer.matchedAt.size} of ${count}`).join(", ");
    let progress = { counts: formatCounts(), at: getTimestampMs() };
    while (targets.some(([observer, count]) => observer.matchedAt.size < count)) {
      this.#assertRunning();
      for (const [{ failure }] of targets) if (failure) throw failure;
      if (formatCounts() !== progress.counts) progress = { counts: formatCounts(), at: getTimestampMs() };
      if (getTimestampMs() - progress.at > STALL_TIMEOUT_MS) {
        throw new Error(`Stalled at ${formatCounts()}:\n${this.process.getOutputTail(10)}`);
      }
      await sleep(20);
    }
    const times = targets.flatMap(([observer]) => [...observer.matchedAt.values()]).sort((a, b) => a - b);
    return { first: times[0]!, last: times.at(-1)! };
  }

  /**
   * Waits for two seconds without a write and with almost no CPU time, and resolves to the start of that period. This
   * is the only idle signal that works for every controller.
   */
  async waitUntilIdle(): Promise<number> {
    const takeSample = () => ({ at: getTimestampMs(), cpu: this.getCpuSeconds(), writes: this.getWriteCount() });
    const deadline = getTimestampMs() + 10 * STALL_TIMEOUT_MS;
    for (let busy = takeSample(); getTimestampMs() < deadline; await sleep(50)) {
      const latest = takeSample();
      if (latest.writes > busy.writes || latest.cpu - busy.cpu > MAX_IDLE_CPU_SECONDS) busy = latest;
      if (latest.at - busy.at > IDLE_WINDOW_MS) return busy.at;
    }
    throw new Error(`The process did not become idle:\n${this.process.getOutputTail(10)}`);
  }

  async stop(): Promise<void> {
    this.process.signal("SIGTERM");
    await this.process.exited;
  }

  #assertRunning(): void {
    if (!this.process.isRunning) throw new Error(`The process has exited:\n${this.process.getOutputTail(10)}`);
  }
}
