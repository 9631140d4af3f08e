/**
 * Caches one collection of the account. It is listed once for all owners and updated from the responses to writes.
 *
 * Guarantees: a list that ran concurrently with a write never overwrites that write's response. A failed list changes
 * nothing. After a write with an unknown outcome, its owner reads only from a list that started later.
 *
 * Assumes that a request without a response takes effect, if at all, within one further timeout.
 */
import { LRUCache } from "lru-cache";
import { isJsonEqual } from "../../../lib/util/mod.ts";
import { parseMarker } from "../marker.ts";
import { NgrokError, RequestFailure, SLOW_RETRY_MS } from "./errors.ts";
import type { Collection, Item } from "./resources.ts";

/**
 * Bounds the entries of deleted owners, which never resolve them. Entries have no TTL, because an owner that acted on
 * the cache after its entry expired could create a duplicate.
 */
const UNCERTAIN_WRITES_LIMIT = { maxSize: 100_000, sizeCalculation: (): number => 1 };

interface UncertainWrite {
  readonly since: number;
  /** The write may still take effect until this time, on the `performance.now()` clock. */
  readonly until: number;
}

export const formatIdKey = (id: string): string => `id ${id}`;
export const formatOwnerKey = (marker: string): string => `owner ${marker}`;

export class CollectionCache<T extends Item> {
  readonly #byId = new Map<string, T>();
  readonly #byKey = new Map<string, Set<T>>();
  readonly #uncertainWrites = new LRUCache<string, UncertainWrite>(UNCERTAIN_WRITES_LIMIT);
  #validFrom = 0;
  #listedAt = -Infinity;
  #pendingRefresh: Promise<void> | undefined;
  #idsWrittenDuringList: Set<string> | undefined;
  #listFailure: RequestFailure | undefined;

  constructor(
    private readonly collection: Collection<T>,
    private readonly listItems: () => Promise<T[]>,
    private readonly notifyChange: (key: string) => void,
  ) {}

  getAll(): T[] {
    return [...this.#byId.values()];
  }

  /** Returns the items indexed under `key`, sorted by id, which at ngrok is creation order. */
  find(key: string): T[] {
    return [...this.#byKey.get(key) ?? []].sort((a, b) => a.id < b.id ? -1 : 1);
  }

  /** Records `item` as the result of a write to `id`. `undefined` means that the item was deleted. */
  recordWrite(id: string, item: T | undefined): void {
    this.#idsWrittenDuringList?.add(id);
    this.#storeItem(id, item);
  }

  /** Forces a relist before the next use, because another process may have written since the last list. */
  invalidate(): void {
    this.#validFrom = performance.now();
    this.#listFailure = undefined;
  }

  /** Records that a write of `owner` has an unknown outcome and may take effect within `durationMs`. */
  recordUncertainWrite(owner: string, durationMs: number): void {
    const since = performance.now();
    this.#uncertainWrites.set(owner, {
      since,
      until: Math.max(since + durationMs, this.#uncertainWrites.get(owner)?.until ?? 0),
    });
  }

  /** Returns how many milliseconds a write of `owner` may still take effect, or `undefined` if none is uncertain. */
  getUncertaintyMs(owner: string): number | undefined {
    const uncertainWrite = this.#uncertainWrites.peek(owner);
    return uncertainWrite && Math.max(1, Math.ceil(uncertainWrite.until - performance.now()));
  }

  /** Resolves once the cache is recent enough for `owner` to act on. Throws a `RequestFailure`. */
  async ensureFresh(owner: string): Promise<void> {
    const uncertainWrite = this.#uncertainWrites.get(owner);
    const hasExpired = uncertainWrite !== undefined && uncertainWrite.until <= performance.now();
    const minListTime = hasExpired ? uncertainWrite.until : uncertainWrite?.since ?? 0;
    await this.ensureListedSince(Math.max(this.#validFrom, minListTime));
    if (hasExpired) this.#uncertainWrites.delete(owner);
  }

  async ensureListedSince(time: number): Promise<void> {
    while (this.#listedAt < time) {
      if (this.#listFailure?.remainingMs) throw this.#listFailure;
      await (this.#pendingRefresh ??= this.#refresh().finally(() => this.#pendingRefresh = undefined));
    }
  }

  async #refresh(): Promise<void> {
    const startedAt = performance.now();
    const writtenIds = this.#idsWrittenDuringList = new Set<string>();
    try {
      const listed = new Map((await this.listItems()).map((item) => [item.id, item]));
      for (const id of new Set([...this.#byId.keys(), ...listed.keys()]).difference(writtenIds)) {
        this.#storeItem(id, listed.get(id));
      }
      this.#listedAt = startedAt;
      this.#listFailure = undefined;
    } catch (error) {
      if (!(error instanceof NgrokError)) throw error;
      throw this.#listFailure = new RequestFailure(error, this.#listFailure, SLOW_RETRY_MS);
    } finally {
      this.#idsWrittenDuringList = undefined;
    }
  }

  #storeItem(id: string, item: T | undefined): void {
    const before = this.#byId.get(id);
    if (isJsonEqual(before, item)) return;
    const [oldKeys, newKeys] = [this.#getIndexKeys(before), this.#getIndexKeys(item)];
    for (const key of oldKeys) {
      const items = this.#byKey.get(key);
      if (before && items?.delete(before) && items.size === 0) this.#byKey.delete(key);
    }
    if (item) {
      this.#byId.set(id, item);
      for (const key of newKeys) this.#byKey.getOrInsert(key, new Set()).add(item);
    } else this.#byId.delete(id);
    for (const key of new Set([...oldKeys, ...newKeys])) this.notifyChange(key);
  }

  #getIndexKeys(item: T | undefined): string[] {
    if (!item) return [];
    const owner = parseMarker(item);
    return [formatIdKey(item.id), ...owner ? [formatOwnerKey(owner)] : [], ...this.collection.getIndexKeys(item)];
  }
}
