/**
 * Caches the objects of one kind in one scope.
 *
 * Guarantees: a read reflects every write for which Portico has received a response, however far the watch lags; only a
 * relist returns an object to an older version; a relist is committed completely before any listener is called; and an
 * object that was deleted and recreated is reported as those two changes.
 * Assumes that numeric resource versions of one kind increase between lists.
 */
import { getObjectKey, isLaterVersion, type Kind, type KubeObject, type ObjectRef } from "../kube/objects.ts";
import { isJsonEqual } from "../util/json.ts";
import { MultiMap } from "../util/multi_map.ts";
import { trimObject } from "./trim.ts";

export interface Scope {
  /** It is absent for all namespaces. */
  readonly namespaces?: readonly string[] | undefined;
  readonly name?: string | undefined;
}

/** `absent` means that the server does not serve the kind. */
export type Availability = "syncing" | "ready" | "absent" | "forbidden";

const RANKS: Readonly<Record<Availability, number>> = { ready: 0, absent: 1, syncing: 2, forbidden: 3 };

export interface Index<K extends Kind = Kind> {
  readonly id: number;
  readonly kind: K;
  keys(object: KubeObject): readonly string[];
}

export interface StoreListener {
  onChange?(before: KubeObject | undefined, after: KubeObject | undefined): void;
  onAvailabilityChange?(): void;
  /** Called when a stale partition is current again. */
  onRefresh?(): void;
}

/** The state of one watch. Its key is a namespace, or `""` for the whole scope. */
interface Partition {
  /** `lost` means that listing is forbidden, and that any objects read earlier are still cached. */
  availability: Availability | "lost";
  /** It is set while the partition is `lost` and has never been read. */
  neverRead?: boolean;
  /** The resource version that the watch has reached. */
  position: string;
}

/** An object that was cached from a write's response, before its watch event has arrived. */
interface PendingWrite {
  readonly at: number;
  /** The latest known version. Watch events that precede it are ignored. */
  readonly version: string;
  readonly deletedUid?: string;
}

function isAheadOfList(pendingWrite: PendingWrite, listed: KubeObject | undefined, listVersion: string): boolean {
  return isLaterVersion(pendingWrite.version, listVersion) ||
    (listed !== undefined && listed.metadata.uid === pendingWrite.deletedUid);
}

/**
 * Returns whether `listed` contradicts what the watch reported up to `position`, which only a restore of etcd can
 * cause.
 */
function isRewritten(before: KubeObject | undefined, listed: KubeObject | undefined, position: string): boolean {
  if (!listed) return false;
  const { resourceVersion } = listed.metadata;
  return isLaterVersion(position, resourceVersion) || before?.metadata.resourceVersion === resourceVersion;
}

let lastId = 0;

/**
 * Returns an index, which each store builds on first use. `keys` must have no side effects. If it throws for an object,
 * only that object is omitted.
 */
export function defineIndex<T extends KubeObject, K extends Kind<T>>(
  kind: K & Kind<T>,
  keys: (object: T) => readonly string[],
): Index<K> {
  return {
    id: ++lastId,
    kind,
    keys(object) {
      try {
        return keys(object as T);
      } catch {
        return [];
      }
    },
  };
}

export class Store<T extends KubeObject = KubeObject> {
  readonly id: number = ++lastId;
  readonly byNamespace: Index;
  /** The fetched bodies of a kind of which only metadata is watched. A body is dropped when its object changes. */
  readonly bodies: Map<string, T> = new Map();
  readonly #objects = new Map<string, T>();
  readonly #partitions = new Map<string, Partition>();
  readonly #pendingWrites = new Map<string, PendingWrite>();
  readonly #indexes = new Map<Index, MultiMap>();
  readonly #listeners = new Set<StoreListener>();
  readonly #stale = new Set<string>();
  #writeCount = 0;

  constructor(readonly kind: Kind<T>, readonly scope: Scope = {}) {
    this.byNamespace = defineIndex<KubeObject, Kind>(kind, (object) => [object.metadata.namespace ?? ""]);
    for (const name of scope.namespaces ?? [""]) this.#partitions.set(name, { availability: "syncing", position: "" });
  }

  get partitions(): string[] {
    return [...this.#partitions.keys()];
  }

  /** The worst availability among the partitions. Partitions that are `lost` count only if all of them are. */
  get availability(): Availability {
    let worst: Availability | undefined;
    for (const { availability } of this.#partitions.values()) {
      if (availability !== "lost" && (!worst || RANKS[availability] > RANKS[worst])) worst = availability;
    }
    return worst ?? "forbidden";
  }

  /** Whether a watch was interrupted, so that the cached objects may predate a restore. */
  get stale(): boolean {
    return this.#stale.size > 0;
  }

  /** Returns whether reading `partition` is forbidden. Other partitions may still be readable. */
  isForbidden(partition: string): boolean {
    return this.#partitions.get(partition)?.availability === "lost";
  }

  /** Returns the resource version and object count of `partition`, or `undefined` unless the partition is ready. */
  getWatchProgress(partition: string): { resourceVersion: number; objectCount: number } | undefined {
    const state = this.#partitions.get(partition);
    if (state?.availability !== "ready") return undefined;
    const objectCount = partition ? this.find(this.byNamespace, partition).length : this.#objects.size;
    return { resourceVersion: Number(state.position) || 0, objectCount };
  }

  wasNeverRead(partition: string): boolean {
    return this.#partitions.get(partition)?.neverRead ?? false;
  }

  /**
   * Returns whether `ref` is in scope. A namespace that was never readable is not, so that its objects are not assumed
   * to be absent.
   */
  isInScope(ref: ObjectRef): boolean {
    const partition = this.#getPartition(ref);
    return partition !== undefined && !partition.neverRead && (this.scope.name ?? ref.name) === ref.name;
  }

  get(key: string): T | undefined {
    return this.#objects.get(key);
  }

  keys(): string[] {
    return [...this.#objects.keys()];
  }

  values(): T[] {
    return [...this.#objects.values()];
  }

  find(index: Index, value: string): T[] {
    return this.#getIndexEntries(index).get(value).map((key) => this.#objects.get(key) as T);
  }

  getIndexValues(index: Index): string[] {
    return this.#getIndexEntries(index).keys();
  }

  /** Returns the unsubscribe function. */
  subscribe(listener: StoreListener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  setAvailability(partition: string, availability: Availability | "lost"): void {
    const state = this.#partitions.get(partition);
    if (!state) return;
    const [before, wasLost] = [this.availability, this.isForbidden(partition)];
    const wasRead = !["syncing", "forbidden"].includes(state.availability) && !state.neverRead;
    const isLost = availability === "lost" || (availability === "forbidden" && wasRead);
    state.availability = isLost ? "lost" : availability;
    state.neverRead = isLost && !wasRead;
    if (this.availability === before && isLost === wasLost) return;
    for (const listener of this.#listeners) listener.onAvailabilityChange?.();
  }

  setStale(partition: string, stale: boolean): void {
    if (stale) this.#stale.add(partition);
    else if (this.#stale.delete(partition)) this.#listeners.forEach((listener) => listener.onRefresh?.());
  }

  /**
   * Call this before sending a list request. The returned function commits the trimmed objects. If the list shows that
   * etcd was restored, `onRestore` is called before any listener.
   */
  beginList(
    partition: string,
    onRestore?: () => void,
  ): (objects: readonly KubeObject[], resourceVersion: string) => void {
    const startedAt = this.#writeCount;
    return (objects, position) => {
      const reached = this.#partitions.get(partition)?.position ?? "";
      let restored = position !== "" && isLaterVersion(reached, position);
      const listed = new Map(objects.map((object) => [getObjectKey(object.metadata), object as T]));
      const isInPartition = (key: string): boolean => partition === "" || key.startsWith(`${partition}/`);
      const changes: [T | undefined, T | undefined][] = [];
      for (const key of new Set([...this.#objects.keys(), ...this.#pendingWrites.keys(), ...listed.keys()])) {
        const [before, after, pendingWrite] = [this.#objects.get(key), listed.get(key), this.#pendingWrites.get(key)];
        if (
          !isInPartition(key) ||
          (pendingWrite && pendingWrite.at > startedAt && isAheadOfList(pendingWrite, after, position))
        ) continue;
        this.#pendingWrites.delete(key);
        this.bodies.delete(key);
        // After a restore, the same resource version can have different content.
        if (before?.metadata.resourceVersion === after?.metadata.resourceVersion && isJsonEqual(before, after)) {
          continue;
        }
        restored ||= isRewritten(before, after, reached);
        this.#set(key, before, after);
        changes.push([before, after]);
      }
      this.advance(partition, position);
      if (restored) onRestore?.();
      for (const [before, after] of changes) this.#notifyListeners(before, after);
    };
  }

  advance(partition: string, position: string): void {
    const state = this.#partitions.get(partition);
    if (state) state.position = position;
  }

  /** Applies a watch event. */
  observe(raw: T, deleted: boolean): void {
    const { resourceVersion, uid } = raw.metadata;
    const key = getObjectKey(raw.metadata);
    const [before, pendingWrite] = [this.#objects.get(key), this.#pendingWrites.get(key)];
    const partition = this.#getPartition(raw.metadata);
    if (partition) partition.position = resourceVersion;
    if (pendingWrite?.deletedUid === uid && !deleted) return;
    if (pendingWrite && isLaterVersion(pendingWrite.version, resourceVersion)) return;
    this.#pendingWrites.delete(key);
    if (deleted) this.#change(key, before, undefined);
    else if (before?.metadata.resourceVersion !== resourceVersion) {
      this.#change(key, before, trimObject(this.kind, raw));
    }
  }

  /** Applies an object from an API response, unless the watch has already reached its version. */
  record(raw: T): void {
    const { resourceVersion, uid } = raw.metadata;
    const key = getObjectKey(raw.metadata);
    const [before, pendingWrite] = [this.#objects.get(key), this.#pendingWrites.get(key)];
    const isNewerThan = (known = ""): boolean => known !== resourceVersion && !isLaterVersion(known, resourceVersion);
    if (!this.isInScope(raw.metadata) || pendingWrite?.deletedUid === uid || !isNewerThan(pendingWrite?.version)) {
      return;
    }
    if (!isNewerThan(this.#getPartition(raw.metadata)?.position) || !isNewerThan(before?.metadata.resourceVersion)) {
      return;
    }
    this.#pendingWrites.set(key, { at: ++this.#writeCount, version: resourceVersion });
    this.#change(key, before, trimObject(this.kind, raw));
  }

  /** Applies an API response which shows that the object is deleted. */
  recordDeletion({ metadata }: KubeObject): void {
    const key = getObjectKey(metadata);
    const before = this.#objects.get(key);
    if (before?.metadata.uid !== metadata.uid) return;
    this.#pendingWrites.set(key, {
      at: ++this.#writeCount,
      version: before.metadata.resourceVersion,
      deletedUid: metadata.uid,
    });
    this.#change(key, before, undefined);
  }

  #getPartition({ namespace }: ObjectRef): Partition | undefined {
    return this.#partitions.get(this.scope.namespaces ? namespace ?? "" : "");
  }

  #getIndexEntries(index: Index): MultiMap {
    let entries = this.#indexes.get(index);
    if (entries) return entries;
    this.#indexes.set(index, entries = new MultiMap());
    for (const [key, object] of this.#objects) for (const value of index.keys(object)) entries.add(value, key);
    return entries;
  }

  #change(key: string, before: T | undefined, after: T | undefined): void {
    if (!before && !after) return;
    this.#set(key, before, after);
    this.#notifyListeners(before, after);
  }

  #set(key: string, before: T | undefined, after: T | undefined): void {
    if (after) this.#objects.set(key, after);
    else this.#objects.delete(key);
    this.bodies.delete(key);
    for (const [index, entries] of this.#indexes) {
      for (const value of before ? index.keys(before) : []) entries.delete(value, key);
      for (const value of after ? index.keys(after) : []) entries.add(value, key);
    }
  }

  #notifyListeners(before: T | undefined, after: T | undefined): void {
    if (before && after && before.metadata.uid !== after.metadata.uid) {
      this.#notifyListeners(before, undefined);
      this.#notifyListeners(undefined, after);
    } else for (const listener of this.#listeners) listener.onChange?.(before, after);
  }
}
