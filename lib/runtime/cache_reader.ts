/** Implements `Reader` for one reconcile key, and tracks each read. */
import type { Index } from "../cache/store.ts";
import { trimMetadata } from "../cache/trim.ts";
import type { Cached, Reader } from "../contract/context.ts";
import type { Api, Query } from "../kube/api.ts";
import { getObjectKey, isKind, type Kind, type ObjectOf, type ObjectRef } from "../kube/objects.ts";
import type { Binding } from "./binding.ts";
import { tokens, type Triggers } from "./triggers.ts";

export class CacheReader implements Reader<Kind> {
  /** If `triggers` is absent, reads are not tracked. */
  constructor(
    private readonly binding: Binding,
    private readonly api: Api,
    private readonly reconcileKey: string = "",
    private readonly triggers?: Triggers,
  ) {}

  get<K extends Kind>(kind: K, ref: ObjectRef): Cached<K> | undefined {
    const store = this.binding.findSource(kind, ref)?.store;
    if (!store) return undefined;
    const key = getObjectKey(ref);
    const object = store.get(key);
    // A change to a key's own child enqueues it anyway. Not tracking those reads saves memory.
    const isOwnChild = object && this.binding.findOwnedSource(kind, ref)?.byOwner.keys(object)[0] === this.reconcileKey;
    if (!isOwnChild) this.triggers?.track(this.reconcileKey, tokens.forObject(store, key));
    return object as Cached<K> | undefined;
  }

  async load<K extends Kind>(kind: K, ref: ObjectRef): Promise<ObjectOf<K> | undefined> {
    const source = this.binding.findSource(kind, ref);
    if (!source) return undefined;
    const { store, watched = true } = source;
    const cached = watched ? this.get<Kind>(kind, ref) : undefined;
    if (watched && (!cached || !kind.onDemand)) return cached as ObjectOf<K> | undefined;
    const key = getObjectKey(ref);
    let body = store.bodies.get(key);
    if (!body) {
      const live = await this.api.get(kind, ref, { isKindServed: cached !== undefined });
      body = live && trimMetadata(kind, live);
      if (body && body.metadata.resourceVersion === store.get(key)?.metadata.resourceVersion) {
        store.bodies.set(key, body);
      }
    }
    return body as ObjectOf<K> | undefined;
  }

  async query<K extends Kind>(kind: K, query: Query): Promise<ObjectOf<K>[] | undefined> {
    return this.binding.findSource(kind) && await this.api.query(kind, query) as ObjectOf<K>[] | undefined;
  }

  list<K extends Kind>(kind: K, namespace?: string): Cached<K>[] {
    const store = this.binding.findSource(kind)?.store;
    if (!store) return [];
    if (namespace !== undefined) return this.find(store.byNamespace as Index<K>, namespace);
    this.triggers?.track(this.reconcileKey, tokens.forStore(store));
    return store.values() as Cached<K>[];
  }

  find<K extends Kind>(index: Index<K>, value: string): Cached<K>[] {
    const store = this.binding.findSource(index.kind)?.store;
    if (!store) return [];
    this.triggers?.track(this.reconcileKey, tokens.forIndexValue(store, index, value), index);
    return store.find(index, value) as Cached<K>[];
  }

  listOwned<K extends Kind>(kind: K): Cached<K>[] {
    this.binding.assertDeclared(kind);
    return this.binding.owned.filter((source) => isKind(source.kind, kind))
      .flatMap(({ store, byOwner }) => store.find(byOwner, this.reconcileKey)) as Cached<K>[];
  }

  isServed(kind: Kind): boolean {
    return this.binding.findSource(kind)?.store.availability === "ready";
  }

  isInScope(kind: Kind, ref: ObjectRef): boolean {
    return this.binding.findSource(kind, ref) !== undefined;
  }
}
