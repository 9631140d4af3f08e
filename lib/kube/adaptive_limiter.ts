/**
 * Limits the concurrency of low-priority (backlog) requests, so that they do not fill the API server's queues and delay
 * edits or Lease renewals.
 *
 * The limit increases while latency stays near the minimum observed for the request type, and decreases otherwise. A
 * server with a high round-trip time therefore gets a high limit, and an overloaded server a low one. The server uses
 * up to a third less CPU time per write at high concurrency, so the latency tolerance is higher while there are no
 * recent edits.
 */
import { type Clock, systemClock } from "../util/clock.ts";

export const MAX_BACKLOG_IN_FLIGHT = 64;
const MIN_CONCURRENCY = 2;
/** The limit changes by 1 per this many requests. */
const REQUESTS_PER_STEP = 4;
/** The latency above the minimum at which a request counts as queued by the server. */
const LATENCY_TOLERANCE_MS = { editing: 3, idle: 100 };
/** The time after an edit during which further edits are expected. */
const EDIT_WINDOW_MS = 3000;
/** A request releases its slot after this time, so that one slow admission webhook does not block all kinds. */
const SLOT_TIMEOUT_MS = 250;
/** Each request multiplies the minimum latency by this factor, so that an outlier does not determine it permanently. */
const MIN_LATENCY_GROWTH = 1.0005;

export class AdaptiveLimiter {
  #limit = 8;
  #runningCount = 0;
  #pauseCount = 0;
  #editedAt = -Infinity;
  readonly #waiting = new Set<() => void>();
  readonly #minLatencyMs = new Map<string, number>();

  constructor(private readonly clock: Clock = systemClock) {}

  /**
   * Calls `request` when a slot is available, or as soon as `promoted` resolves, and returns its result. Requests with
   * the same `requestType` are expected to have similar latency.
   */
  async run<T>(requestType: string, request: () => Promise<T>, promoted?: Promise<void>): Promise<T> {
    await new Promise<void>((resolve) => {
      this.#waiting.add(resolve);
      this.#admit();
      void promoted?.then(() => this.#start(resolve));
    });
    const startedAt = this.clock.now();
    let hasSlot = true;
    const releaseSlot = (): void => {
      if (hasSlot) this.#runningCount--;
      hasSlot = false;
      this.#admit();
    };
    const cancel = this.clock.schedule(SLOT_TIMEOUT_MS, releaseSlot);
    try {
      const response = await request();
      this.#adjustLimit(requestType, this.clock.now() - startedAt);
      return response;
    } finally {
      cancel();
      releaseSlot();
    }
  }

  /**
   * Records an edit. The first edit after an idle period sets the limit to the minimum, which drains the server's
   * queue.
   */
  recordEdit(): void {
    if (!this.#hasRecentEdit) this.#limit = MIN_CONCURRENCY;
    this.#editedAt = this.clock.now();
  }

  /**
   * Calls `request` immediately and returns its result. If it takes longer than `SLOT_TIMEOUT_MS`, queued low-priority
   * requests are paused until it completes.
   */
  async runUrgent<T>(request: () => Promise<T>): Promise<T> {
    let isPausing = false;
    const cancel = this.clock.schedule(SLOT_TIMEOUT_MS, () => {
      isPausing = true;
      this.#pauseCount++;
    });
    try {
      return await request();
    } finally {
      cancel();
      if (isPausing) this.#pauseCount--;
      this.#admit();
    }
  }

  get #hasRecentEdit(): boolean {
    return this.clock.now() - this.#editedAt < EDIT_WINDOW_MS;
  }

  #adjustLimit(requestType: string, latencyMs: number): void {
    const minLatencyMs = Math.min(latencyMs, (this.#minLatencyMs.get(requestType) ?? Infinity) * MIN_LATENCY_GROWTH);
    this.#minLatencyMs.set(requestType, minLatencyMs);
    const step = latencyMs > 1.25 * minLatencyMs + LATENCY_TOLERANCE_MS[this.#hasRecentEdit ? "editing" : "idle"]
      ? -1
      : 1;
    this.#limit = Math.min(MAX_BACKLOG_IN_FLIGHT, Math.max(MIN_CONCURRENCY, this.#limit + step / REQUESTS_PER_STEP));
  }

  #admit(): void {
    for (const start of this.#waiting) {
      if (this.#pauseCount > 0 || this.#runningCount >= Math.floor(this.#limit)) return;
      this.#start(start);
    }
  }

  #start(start: () => void): void {
    if (!this.#waiting.delete(start)) return;
    this.#runningCount++;
    start();
  }
}
