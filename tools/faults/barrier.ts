import type { Harness } from "./harness.ts";

/** Synchronises the trials of one case. A trial that has ended, with or without an error, is no longer awaited. */
export class Barrier {
  #waiting: Harness[] = [];
  #release = Promise.withResolvers<unknown>();
  #action: ((harnesses: readonly Harness[]) => Promise<unknown>) | undefined;
  #queueTail: Promise<unknown> = Promise.resolve();

  constructor(private size: number) {}

  async runOnceForAll(harness: Harness, action: (harnesses: readonly Harness[]) => Promise<unknown>): Promise<void> {
    const { promise } = this.#release;
    this.#waiting.push(harness);
    this.#action = action;
    this.#releaseIfComplete();
    await promise;
  }

  runExclusively(action: () => Promise<void>): Promise<void> {
    const result = this.#queueTail.then(action);
    this.#queueTail = result.catch(() => {});
    return result;
  }

  leave(): void {
    this.size--;
    this.#releaseIfComplete();
  }

  #releaseIfComplete(): void {
    if (this.#waiting.length === 0 || this.#waiting.length < this.size) return;
    this.#release.resolve(this.#action!(this.#waiting));
    [this.#waiting, this.#release] = [[], Promise.withResolvers()];
  }
}
