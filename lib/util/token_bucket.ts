import { type Clock, systemClock } from "./clock.ts";

/** A rate limiter that holds at most `burst` tokens and refills `perSecond` tokens per second. */
export class TokenBucket {
  #fullAt = -Infinity;
  readonly #intervalMs: number;

  constructor(perSecond: number, private readonly burst: number, private readonly clock: Clock = systemClock) {
    this.#intervalMs = 1000 / perSecond;
  }

  /** The number of milliseconds until a token is available. */
  get delayMs(): number {
    return Math.max(0, this.#fullAt - (this.burst - 1) * this.#intervalMs - this.clock.now());
  }

  /** Reserves the next token. Returns the number of milliseconds until that token is available. */
  reserve(): number {
    const delayMs = this.delayMs;
    this.#fullAt = Math.max(this.#fullAt, this.clock.now()) + this.#intervalMs;
    return delayMs;
  }
}
