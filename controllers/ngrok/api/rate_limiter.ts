import { type Clock, systemClock, TokenBucket } from "../../../lib/util/mod.ts";

/** ngrok limits concurrent requests but does not document the limit. */
const MAX_CONCURRENT_REQUESTS = 4;
/** Every nth request is a low-priority one, if any is queued, so that no tenant can starve them. */
const LOW_PRIORITY_INTERVAL = 4;

export interface Scheduling {
  /** The key for round-robin scheduling. List requests serve all namespaces and use the empty string. */
  readonly namespace: string;
  /** Set if the request revokes access, or if other reconciles wait for it. */
  readonly isHighPriority: boolean;
}

/** Queues requests by namespace and dequeues from the namespaces in round-robin order. */
class RoundRobinQueue {
  readonly #byNamespace = new Map<string, (() => void)[]>();

  get isEmpty(): boolean {
    return this.#byNamespace.size === 0;
  }

  enqueue(namespace: string, start: () => void): void {
    this.#byNamespace.getOrInsert(namespace, []).push(start);
  }

  remove(namespace: string, start: () => void): void {
    const remaining = this.#byNamespace.get(namespace)?.filter((other) => other !== start) ?? [];
    if (remaining.length > 0) this.#byNamespace.set(namespace, remaining);
    else this.#byNamespace.delete(namespace);
  }

  dequeue(): (() => void) | undefined {
    const [first] = this.#byNamespace;
    if (!first) return undefined;
    const [namespace, waiting] = first;
    this.#byNamespace.delete(namespace);
    if (waiting.length > 1) this.#byNamespace.set(namespace, waiting);
    return waiting.shift();
  }
}

/**
 * Limits the account to `requestsPerMinute` in any minute. High-priority requests start first, and namespaces are
 * served in round-robin order.
 */
export class RateLimiter {
  readonly #bucket: TokenBucket;
  readonly #highPriorityQueue = new RoundRobinQueue();
  readonly #lowPriorityQueue = new RoundRobinQueue();
  #pausedUntil = -Infinity;
  #inFlightCount = 0;
  #consecutiveHighPriorityCount = 0;
  #cancelTimer: (() => void) | undefined;

  /**
   * The burst is a fifth of `requestsPerMinute`, so that an edit never waits for the rest of a minute after a burst.
   */
  constructor(requestsPerMinute: number, private readonly clock: Clock = systemClock) {
    const burst = Math.floor(requestsPerMinute / 5);
    this.#bucket = new TokenBucket((requestsPerMinute - burst) / 60, burst, clock);
  }

  pause(ms: number): void {
    this.#pausedUntil = Math.max(this.#pausedUntil, this.clock.now() + ms);
  }

  async run<T>(
    signal: AbortSignal,
    { namespace, isHighPriority }: Scheduling,
    sendRequest: () => Promise<T>,
  ): Promise<T> {
    signal.throwIfAborted();
    const queue = isHighPriority ? this.#highPriorityQueue : this.#lowPriorityQueue;
    await new Promise<void>((resolve, reject) => {
      const start = (): void => {
        signal.removeEventListener("abort", onAbort);
        this.#inFlightCount++;
        resolve();
      };
      const onAbort = (): void => {
        queue.remove(namespace, start);
        reject(signal.reason);
        this.#dispatch();
      };
      signal.addEventListener("abort", onAbort, { once: true });
      queue.enqueue(namespace, start);
      this.#dispatch();
    });
    try {
      return await sendRequest();
    } finally {
      this.#inFlightCount--;
      this.#dispatch();
    }
  }

  /**
   * Starts queued requests. Each is selected only when it can start, so that a later high-priority one can overtake.
   */
  #dispatch(): void {
    this.#cancelTimer?.();
    while (
      this.#inFlightCount < MAX_CONCURRENT_REQUESTS &&
      !(this.#highPriorityQueue.isEmpty && this.#lowPriorityQueue.isEmpty)
    ) {
      const delayMs = Math.max(this.#bucket.delayMs, this.#pausedUntil - this.clock.now());
      if (delayMs > 0) {
        return void (this.#cancelTimer = this.clock.schedule(Math.ceil(delayMs), () => this.#dispatch()));
      }
      const isHighPriority = this.#lowPriorityQueue.isEmpty ||
        (!this.#highPriorityQueue.isEmpty && this.#consecutiveHighPriorityCount < LOW_PRIORITY_INTERVAL - 1);
      this.#consecutiveHighPriorityCount = isHighPriority && !this.#lowPriorityQueue.isEmpty
        ? this.#consecutiveHighPriorityCount + 1
        : 0;
      this.#bucket.reserve();
      (isHighPriority ? this.#highPriorityQueue : this.#lowPriorityQueue).dequeue()?.();
    }
  }
}
