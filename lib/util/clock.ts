/** An injectable time source, so that tests can advance time. */
export interface Clock {
  /** Returns monotonic time in milliseconds. */
  now(): number;
  /** Calls `callback` once after `ms` milliseconds. Returns a function that cancels the timer. */
  schedule(ms: number, callback: () => void): () => void;
}

/** The maximum delay of `setTimeout`. A timer with a longer delay fires immediately. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  schedule(ms, callback) {
    const timer = setTimeout(callback, Math.min(ms, MAX_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Resolves after `ms` milliseconds on `clock`, or as soon as `signal` aborts. Never rejects. */
export function sleep(ms: number, signal?: AbortSignal, clock: Clock = systemClock): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = (): void => {
      cancel();
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const cancel = clock.schedule(ms, finish);
    signal?.addEventListener("abort", finish);
  });
}

/** Resolves when `signal` aborts, or immediately if it has already aborted. */
export function waitForAbort(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener("abort", () => resolve(), { once: true });
  });
}

/** Returns the exponential backoff after `failureCount` failures: `baseMs` for the first, capped at `maxMs`. */
export function getBackoffMs(failureCount: number, baseMs: number, maxMs: number): number {
  return Math.min(baseMs * 2 ** (failureCount - 1), maxMs);
}
