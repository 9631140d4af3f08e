/**
 * Records which owner has been allowed to use a key whose objects are not in the cache yet, so that two concurrent
 * reconciles cannot both take it. Reservations take effect synchronously, never expire and are lost on restart. When the
 * limit is reached, the least recently used one is evicted.
 */
import { LRUCache } from "lru-cache";

const DEFAULT_MAX_ENTRIES = 4096;

export class Reservations<Owner extends string | number | boolean = string> {
  readonly #owners: LRUCache<string, Owner>;

  constructor(maxEntries: number = DEFAULT_MAX_ENTRIES) {
    this.#owners = new LRUCache({ maxSize: maxEntries, sizeCalculation: () => 1 });
  }

  /** Returns the owner for which `key` is reserved, or `undefined`. It changes nothing, not even the eviction order. */
  getOwner(key: string): Owner | undefined {
    return this.#owners.peek(key);
  }

  /** Reserves `key` for `owner`, replacing any earlier reservation. */
  reserve(key: string, owner: Owner): void {
    this.#owners.set(key, owner);
  }

  /** Removes the reservation of `key`. Call it once the cache contains the objects for which `key` was reserved. */
  release(key: string): void {
    this.#owners.delete(key);
  }
}
