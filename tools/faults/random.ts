import { createHash } from "node:crypto";

/** A deterministic random number generator with a string seed, so that a single case can be reproduced. */
export class Random {
  #drawCount = 0;

  constructor(private readonly seed: string) {}

  nextInt(limit: number): number {
    return createHash("sha256").update(`${this.seed} ${this.#drawCount++}`).digest().readUInt32BE() % limit;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.nextInt(items.length)]!;
  }

  shuffle<T>(items: readonly T[]): T[] {
    const rest = [...items];
    return items.flatMap(() => rest.splice(this.nextInt(rest.length), 1));
  }
}
