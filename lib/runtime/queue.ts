/**
 * A work queue of reconcile keys with two priorities.
 *
 * Guarantees: a key is queued at most once and never runs concurrently with itself; a key that is added while it runs
 * is run once more; `change` precedes `backlog`, which still receives one of every `BACKLOG_EVERY` starts; of two
 * delays for one key, the shorter applies.
 */
import type { QueueMetrics, QueueState } from "../telemetry/metrics.ts";
import { type Clock, getBackoffMs, systemClock } from "../util/clock.ts";
import { TokenBucket } from "../util/token_bucket.ts";

export type Priority = "change" | "backlog";
export type RunDetached = <T>(promise: Promise<T>) => Promise<T>;

export interface WorkQueueOptions {
  readonly workers: number;
  /** Processes `key`, and must not reject. `runDetached` releases the worker while a slow promise is pending. */
  work(key: string, runDetached: RunDetached, isBacklog: boolean): Promise<void>;
  /** No key starts while this returns false. Call `resume` when its result may have changed. */
  canRun?(): boolean;
  onIdle?(): void;
  readonly metrics?: QueueMetrics;
  readonly clock?: Clock;
}

const INITIAL_RETRY_DELAY_MS = 50;
export const MAX_RETRY_DELAY_MS = 120_000;
const RETRIES_PER_SECOND = 50;
const RETRY_BURST = 100;
const BACKLOG_EVERY = 4;
/** Reconciles that write nothing never block, so the queue yields to timers and sockets after this many starts. */
const STARTS_BETWEEN_YIELDS = 16;

/** A FIFO queue that supports removal, and records the time at which each key was added. */
class KeyQueue {
  readonly since = new Map<string, number>();
  /** The iterator is reused, because a new one would skip over every removed entry again. */
  readonly #cursor = this.since.entries();

  take(): [string, number] | undefined {
    const entry = this.since.size > 0 ? this.#cursor.next().value : undefined;
    if (entry) this.since.delete(entry[0]);
    return entry;
  }
}

export class WorkQueue implements QueueState {
  readonly #clock: Clock;
  readonly #queues = { change: new KeyQueue(), backlog: new KeyQueue() };
  readonly #running = new Map<string, { readonly since: number; rerunPriority?: Priority; done?: Promise<void> }>();
  readonly #delayed = new Map<string, { readonly due: number; cancel(): void }>();
  readonly #failures = new Map<string, { readonly since: number; count: number }>();
  readonly #retries: TokenBucket;
  #activeWorkerCount = 0;
  #startCount = 0;
  #cancelYield: (() => void) | undefined;
  #scheduled = false;
  #stopped = false;

  constructor(private readonly options: WorkQueueOptions) {
    this.#clock = options.clock ?? systemClock;
    this.#retries = new TokenBucket(RETRIES_PER_SECOND, RETRY_BURST, this.#clock);
  }

  get activeWorkerCount(): number {
    return this.#activeWorkerCount;
  }

  getDepth(): Record<string, number> {
    return { "0": this.#queues.change.since.size, "-100": this.#queues.backlog.since.size };
  }

  getRunningSeconds(): number[] {
    return [...this.#running.values()].map(({ since }) => (this.#clock.now() - since) / 1000);
  }

  /** Returns the seconds until the earliest delayed key is due, or `undefined` if no key is delayed. */
  getNextDelaySeconds(): number | undefined {
    if (this.#delayed.size === 0) return undefined;
    const earliestDue = this.#delayed.values().reduce((earliest, { due }) => Math.min(earliest, due), Infinity);
    return Math.max(0, earliestDue - this.#clock.now()) / 1000;
  }

  add(key: string, priority: Priority): void {
    const { change, backlog } = this.#queues;
    const running = this.#running.get(key);
    if (running) return void (running.rerunPriority = running.rerunPriority === "change" ? "change" : priority);
    if (this.#stopped || change.since.has(key) || (priority === "backlog" && backlog.since.has(key))) return;
    const since = backlog.since.get(key);
    if (!backlog.since.delete(key)) this.options.metrics?.recordAdd();
    this.#queues[priority].since.set(key, since ?? this.#clock.now());
    this.resume();
  }

  /** If the running `key` has been added again, lowers the priority of its next run to `backlog`. */
  demote(key: string): void {
    const running = this.#running.get(key);
    if (running?.rerunPriority) running.rerunPriority = "backlog";
  }

  addAfter(key: string, ms: number, priority: Priority): void {
    const due = this.#clock.now() + ms;
    if (this.#stopped || (this.#delayed.get(key)?.due ?? Infinity) <= due) return;
    this.#cancelDelay(key);
    const cancel = this.#clock.schedule(ms, () => {
      this.#delayed.delete(key);
      this.add(key, priority);
    });
    this.#delayed.set(key, { due, cancel });
  }

  /**
   * Schedules a retry of `key`. The delay doubles with each failure, but never exceeds the time for which the key has
   * been failing, because changes can run it many times during a short outage. Retries of all keys share one rate
   * limit.
   */
  retry(key: string): void {
    const now = this.#clock.now();
    const failures = this.#failures.getOrInsert(key, { since: now, count: 0 });
    this.options.metrics?.recordRetry();
    const maxDelayMs = Math.min(now - failures.since + INITIAL_RETRY_DELAY_MS, MAX_RETRY_DELAY_MS);
    const delay = getBackoffMs(++failures.count, INITIAL_RETRY_DELAY_MS, maxDelayMs);
    this.addAfter(key, Math.max(delay, this.#retries.reserve()), "backlog");
  }

  resetBackoff(key: string): void {
    this.#failures.delete(key);
  }

  /** Schedules a dispatch in a microtask, so that a batch of changes is complete before any key starts. */
  resume(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    void Promise.resolve().then(() => this.#dispatch());
  }

  /** Drops the queued keys, and resolves when the running keys have finished. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelYield?.();
    for (const key of this.#delayed.keys()) this.#cancelDelay(key);
    for (const keyQueue of Object.values(this.#queues)) keyQueue.since.clear();
    await Promise.all([...this.#running.values()].map(({ done }) => done));
  }

  #cancelDelay(key: string): void {
    this.#delayed.get(key)?.cancel();
    this.#delayed.delete(key);
  }

  #dispatch(): void {
    const { change, backlog } = this.#queues;
    while (!this.#stopped && this.#activeWorkerCount < this.options.workers && (this.options.canRun?.() ?? true)) {
      const shouldRunBacklog = this.#startCount % BACKLOG_EVERY === BACKLOG_EVERY - 1 && backlog.since.size > 0;
      const keyQueue = shouldRunBacklog || change.since.size === 0 ? backlog : change;
      const next = keyQueue.take();
      if (!next) {
        if (this.#running.size === 0) this.options.onIdle?.();
        break;
      }
      // Changes that arrive faster than the workers process them are also treated as backlog.
      this.#start(...next, keyQueue === backlog || change.since.size >= this.options.workers);
      if (++this.#startCount % STARTS_BETWEEN_YIELDS > 0) continue;
      this.#cancelYield = this.#clock.schedule(0, () => this.#dispatch());
      return;
    }
    this.#scheduled = false;
  }

  #start(key: string, queuedAt: number, isBacklog: boolean): void {
    const since = this.#clock.now();
    const run: { since: number; rerunPriority?: Priority; done?: Promise<void> } = { since };
    let detachedCount = 0;
    const runDetached: RunDetached = (promise) => {
      if (detachedCount++ === 0) this.#activeWorkerCount--;
      this.resume();
      return promise.finally(() => --detachedCount === 0 && this.#activeWorkerCount++);
    };
    this.options.metrics?.recordQueueDuration((since - queuedAt) / 1000);
    // This run requests a new delay if it still needs one.
    this.#cancelDelay(key);
    this.#running.set(key, run);
    this.#activeWorkerCount++;
    run.done = this.options.work(key, runDetached, isBacklog).then(() => {
      this.options.metrics?.recordWorkDuration((this.#clock.now() - since) / 1000);
      this.#running.delete(key);
      this.#activeWorkerCount--;
      if (run.rerunPriority) this.add(key, run.rerunPriority);
      this.resume();
    });
  }
}
