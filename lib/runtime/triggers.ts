/** Maps a change of an object to the reconcile keys to enqueue: its own, its owner's, and those that last read it. */
import type { Index, Store } from "../cache/store.ts";
import type { SharedService } from "../contract/shared_service.ts";
import { getObjectKey, isKind, type KubeObject } from "../kube/objects.ts";
import { isJsonEqual } from "../util/json.ts";
import { MultiMap } from "../util/multi_map.ts";
import type { Binding, BoundSource } from "./binding.ts";

/** Each function returns the token that identifies one tracked read. */
export const tokens = {
  forObject: (store: Store, key: string): string => `${store.id}/${key}`,
  forIndexValue: (store: Store, index: Index, value: string): string => `${store.id}#${index.id}/${value}`,
  forStore: (store: Store): string => `${store.id}*`,
  forSharedTopic: (service: SharedService, topic: string): string => `~${service.name}/${topic}`,
  forTopic: (topic: string): string => `@${topic}`,
};

/** `isProgressOnly` means that only the value of a `statusPredicate` has changed. */
type Enqueue = (reconcileKeys: readonly string[], isProgressOnly?: boolean) => void;

export class Triggers {
  readonly #readersByToken = new MultiMap();
  readonly #tokensByReader = new MultiMap();
  readonly #usedIndexes = new Set<Index>();

  constructor(private readonly binding: Binding) {}

  /** Records that `reconcileKey` has read `token`. `index` must be provided for the token of an index value. */
  track(reconcileKey: string, token: string, index?: Index): void {
    if (index) this.#usedIndexes.add(index);
    if (this.#tokensByReader.add(reconcileKey, token)) this.#readersByToken.add(token, reconcileKey);
  }

  clearReads(reconcileKey: string): void {
    for (const token of this.#tokensByReader.take(reconcileKey)) this.#readersByToken.delete(token, reconcileKey);
  }

  getReaders(token: string): string[] {
    return this.#readersByToken.get(token);
  }

  /** Calls `enqueue` for each change. A change of availability affects every key. Returns the unsubscribe function. */
  subscribe(enqueue: Enqueue): () => void {
    const { binding } = this;
    const subscribeTo = (source: BoundSource, getAffectedKeys: (object: KubeObject) => string[]): () => void =>
      source.store.subscribe({
        onChange(before, after) {
          const isRelevant = hasChanged(source.predicate, before, after);
          if (!isRelevant && !(source.statusPredicate && hasChanged(source.statusPredicate, before, after))) return;
          const reconcileKeys = [before, after].flatMap((object) => object ? getAffectedKeys(object) : []);
          enqueue([...new Set(reconcileKeys)], !isRelevant);
        },
        onAvailabilityChange: () => enqueue(binding.listReconcileKeys()),
      });
    const unsubscribers = [
      ...binding.readable.map((source) => subscribeTo(source, (object) => this.#getAffectedKeys(source, object))),
      ...binding.sharedUses.flatMap(({ service, sources }) =>
        sources.map((source) =>
          subscribeTo(
            source,
            (object) =>
              source.getTopics(object).flatMap((topic) => this.getReaders(tokens.forSharedTopic(service, topic))),
          )
        )
      ),
    ];
    return () => unsubscribers.forEach((unsubscribe) => unsubscribe());
  }

  #getAffectedKeys(source: BoundSource, object: KubeObject): string[] {
    const { primary, owned, byGroup } = this.binding;
    const { store } = source;
    const key = getObjectKey(object.metadata);
    const indexTokens = [...this.#usedIndexes].filter((index) => isKind(store.kind, index.kind))
      .flatMap((index) => index.keys(object).map((value) => tokens.forIndexValue(store, index, value)));
    return [
      ...this.getReaders(tokens.forStore(store)),
      ...source === primary ? byGroup?.keys(object) ?? [key] : [],
      ...owned.find((candidate) => candidate === source)?.byOwner.keys(object) ?? [],
      ...[tokens.forObject(store, key), ...indexTokens].flatMap((token) => this.getReaders(token)),
    ];
  }
}

/** Returns whether the value of `predicate` differs. A creation, a deletion or an exception counts as a change. */
function hasChanged(
  predicate: BoundSource["predicate"],
  before: KubeObject | undefined,
  after: KubeObject | undefined,
): boolean {
  try {
    return !predicate || !before || !after || !isJsonEqual(predicate(before), predicate(after));
  } catch {
    return true;
  }
}
