/** Holds one store per kind and scope, which all controllers share. */
import { getResourceName, type Kind, type KubeObject } from "../kube/objects.ts";
import { type Scope, Store } from "./store.ts";

export class Cache {
  readonly #stores = new Map<string, Store>();
  readonly #byKindName = new Map<string, Store[]>();

  get stores(): Store[] {
    return [...this.#stores.values()];
  }

  getStore<T extends KubeObject>(kind: Kind<T>, scope: Scope): Store<T> {
    const candidate = this.createUnwatchedStore(kind, scope);
    const id = JSON.stringify([getResourceName(kind), kind.apiVersion, kind.onDemand, candidate.scope]);
    if (!this.#stores.has(id)) {
      this.#stores.set(id, candidate);
      this.#byKindName.getOrInsert(kind.kind, []).push(candidate);
    }
    return this.#stores.get(id) as unknown as Store<T>;
  }

  /** Returns a store that only describes `scope`, and is never filled. */
  createUnwatchedStore<T extends KubeObject>(kind: Kind<T>, scope: Scope): Store<T> {
    const namespaces = scope.namespaces && !kind.clusterScoped ? [...new Set(scope.namespaces)].sort() : undefined;
    return new Store(kind, { namespaces, name: scope.name });
  }

  /** Records `object`, which is from an API response, in every store of `kind`. */
  record(kind: Kind, object: KubeObject): void {
    for (const store of this.#getStoresByKind(kind)) store.record(object);
  }

  recordDeletion(kind: Kind, object: KubeObject): void {
    for (const store of this.#getStoresByKind(kind)) store.recordDeletion(object);
  }

  #getStoresByKind({ apiVersion, kind }: Kind): Store[] {
    return this.#byKindName.get(kind)?.filter((store) => store.kind.apiVersion === apiVersion) ?? [];
  }
}
