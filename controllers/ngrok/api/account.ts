/** The service that the three controllers share: one client, one rate limiter and one cache per collection. */
import { LRUCache } from "lru-cache";
import type { KubeObject } from "../../../lib/kube/mod.ts";
import { type LeaderContext, type ServiceContext, StaleCacheError } from "../../../lib/mod.ts";
import { getErrorMessage, sha256, sleep } from "../../../lib/util/mod.ts";
import { OrphanReporter } from "../orphan_reporter.ts";
import type { NgrokKind } from "../kinds.ts";
import type { Settings } from "../options.ts";
import { type ApiRequest, Client } from "./client.ts";
import { NgrokError, RequestFailure } from "./errors.ts";
import { CollectionCache } from "./collection_cache.ts";
import {
  BACKENDS,
  type Collection,
  COLLECTIONS,
  EDGES,
  ENDPOINTS,
  type Item,
  POLICIES,
  RESERVATIONS,
} from "./resources.ts";

export interface WriteRequest<T extends Item> extends ApiRequest {
  readonly collection: Collection<T>;
  /** The item that the request updates or deletes. */
  readonly target?: T | undefined;
  /** Returns what remains of `target` after a DELETE of one of its modules. */
  readonly getRemainder?: (() => T | undefined) | undefined;
}

/** Entries have no TTL, because the next backoff is computed from a failure after its own delay has elapsed. */
const WRITE_HISTORY_LIMIT = { maxSize: 20_000, sizeCalculation: (): number => 1 };
/** Used for list requests until leadership is acquired, and in previews, which never acquire it. */
const NO_LEADER_CONTEXT: LeaderContext = { signal: new AbortController().signal, assertLeader: () => {} };

export const formatTopic = ({ path }: Collection, key: string): string => `${path} ${key}`;
const hashValues = (...parts: unknown[]): string => sha256(JSON.stringify(parts));

export class Account {
  readonly #client: Client;
  readonly #orphanReporter: OrphanReporter;
  readonly #caches = new Map(COLLECTIONS.map((collection) => [collection, this.#createCache(collection)]));
  /** The collections that a reconcile has loaded. They are relisted periodically. */
  readonly #loadedCollections = new Set<Collection>();
  readonly #writeFailures = new LRUCache<string, RequestFailure>(WRITE_HISTORY_LIMIT);
  readonly #lastPatchHashes = new LRUCache<string, string>(WRITE_HISTORY_LIMIT);
  #leaderContext = NO_LEADER_CONTEXT;

  constructor(private readonly settings: Settings, private readonly context: ServiceContext<NgrokKind>) {
    this.#client = new Client(settings, context);
    this.#orphanReporter = new OrphanReporter(context);
  }

  startLeading(leaderContext: LeaderContext): void {
    this.#leaderContext = leaderContext;
    for (const cache of this.#caches.values()) cache.invalidate();
    void this.#resyncPeriodically(leaderContext.signal);
  }

  /** Returns the cache of `collection`, which is empty until the collection is first listed. */
  getCache<T extends Item>(collection: Collection<T>): CollectionCache<T> {
    return this.#caches.get(collection) as CollectionCache<T>;
  }

  /** Lists `collection` unless its cache is recent enough for the owner `ownerUid`. Throws a `RequestFailure`. */
  loadCollection(collection: Collection, ownerUid: string): Promise<void> {
    this.#loadedCollections.add(collection);
    return this.getCache(collection).ensureFresh(ownerUid);
  }

  /**
   * Returns whether `item` is the response to the last PATCH with this `body`. If so, any remaining difference comes
   * from ngrok's normalization, and repeating the request would have no effect.
   */
  isResultOfPatch(item: Item, body: unknown): boolean {
    return this.#lastPatchHashes.peek(item.id) === hashValues(item, body);
  }

  /**
   * Sends `write` and records its result in the cache. Returns the resulting item, or `undefined` after a DELETE.
   * Throws a `RequestFailure`, without sending anything if the retry delay of a previous failure has not elapsed.
   */
  async write<T extends Item>(
    { metadata }: KubeObject,
    write: WriteRequest<T>,
    leaderContext: LeaderContext,
  ): Promise<T | undefined> {
    const { collection, method, path, body, target } = write;
    const cache = this.getCache(collection);
    const key = hashValues(metadata.uid, metadata.generation, method, path, body);
    const previousFailure = this.#writeFailures.get(key);
    if (previousFailure?.remainingMs) throw previousFailure;
    if (method === "POST" && collection.allowsDuplicates && cache.getUncertaintyMs(metadata.uid)) {
      const error = new NgrokError(
        `A previous request for this ${collection.displayName} received no response, and may still succeed`,
      );
      throw new RequestFailure(error);
    }
    let item: T | undefined;
    try {
      item = await this.#client.write(collection, write, leaderContext);
    } catch (error) {
      if (!(error instanceof NgrokError)) throw error;
      const isAlreadyDeleted = target && error.isNotFound;
      if (!isAlreadyDeleted) {
        const uncertaintyMs = this.#getUncertaintyMs(error, method, previousFailure);
        if (uncertaintyMs !== undefined) cache.recordUncertainWrite(metadata.uid, uncertaintyMs);
        const failure = new RequestFailure(error, previousFailure);
        this.#writeFailures.set(key, failure);
        throw failure;
      }
    }
    this.#writeFailures.delete(key);
    if (item) cache.recordWrite(item.id, item);
    else if (target) cache.recordWrite(target.id, write.getRemainder?.());
    if (target && !item) this.#lastPatchHashes.delete(target.id);
    if (method !== "PATCH") return item;
    if (!item) throw new StaleCacheError(`The ${collection.displayName} no longer exists`);
    this.#lastPatchHashes.set(item.id, hashValues(item, body));
    return item;
  }

  #createCache(collection: Collection): CollectionCache<Item> {
    const listItems = async (): Promise<Item[]> =>
      await this.context.execution.readExternal(() => this.#client.list(collection, this.#leaderContext), []);
    return new CollectionCache(collection, listItems, (key) => this.context.notifyChange(formatTopic(collection, key)));
  }

  /** Returns how many milliseconds a failed write may still take effect, or `undefined` if the cache is still valid. */
  #getUncertaintyMs(
    error: NgrokError,
    method: ApiRequest["method"],
    previousFailure: RequestFailure | undefined,
  ): number | undefined {
    // A repeated rejection does not cause another relist, because the first one already refreshed the cache.
    if (error.isRejected) {
      return error.indicatesStaleCache && !previousFailure?.cause.indicatesStaleCache ? 0 : undefined;
    }
    return error.details.isNgrokResponse || method === "DELETE" ? 0 : this.settings.ngrokTimeout;
  }

  async #resyncPeriodically(signal: AbortSignal): Promise<void> {
    while (true) {
      await sleep(this.settings.ngrokResync, signal);
      // Orphans must be found even in a collection that no reconcile has needed.
      const publicCollections: Collection[] = this.settings.ngrokApi === "edges" ? [EDGES, BACKENDS] : [ENDPOINTS];
      for (const collection of new Set([...this.#loadedCollections, RESERVATIONS, POLICIES, ...publicCollections])) {
        if (signal.aborted) break;
        const cache = this.getCache(collection);
        const reportOrphans = (): void => this.#orphanReporter.reportOrphans(collection, cache.getAll());
        await cache.ensureListedSince(performance.now()).then(reportOrphans, (error) => {
          if (signal.aborted || (error instanceof RequestFailure && error.cause.isEdgesRetired)) return;
          this.context.log.warn(
            `Cannot list ${collection.path}, so drift at ngrok is not detected: ${getErrorMessage(error)}`,
          );
        });
      }
      if (signal.aborted) return;
    }
  }
}
