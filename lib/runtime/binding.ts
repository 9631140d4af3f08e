/** A watch spec evaluated for specific option values, with a store for each enabled source. */
import type { Cache } from "../cache/cache.ts";
import { defineIndex, type Index, type Store } from "../cache/store.ts";
import type { AnyOptionValues, Controller, SelectedController } from "../contract/controller.ts";
import { getContributions, type SharedService, type SharedSource } from "../contract/shared_service.ts";
import { type OwnedSource, type Source, toOwnedSource, toSource } from "../contract/source.ts";
import type { WatchSpec } from "../contract/watch.ts";
import {
  getObjectKey,
  isKind,
  type Kind,
  type KubeObject,
  type ObjectRef,
  parseObjectKey,
  type TypeMeta,
} from "../kube/objects.ts";
import { getOwnerKey } from "./ownership.ts";

export interface BoundSource extends Source {
  /** It stays empty if the source is not watched. */
  readonly store: Store;
  /** The part of the watch spec that declares the source: `for`, `owns`, `reads` or `uses`. */
  readonly role: "primary" | "owned" | "read" | "shared";
}

export interface BoundOwnedSource extends BoundSource, OwnedSource {
  /** Indexes each child by the reconcile key of its owner. */
  readonly byOwner: Index;
}

/** One entry of the watch spec's `uses`. */
export interface BoundSharedUse {
  readonly key: string;
  readonly service: SharedService;
  /** The contributions of all modules in the registry. */
  readonly contributions: readonly unknown[];
  readonly sources: readonly (BoundSource & SharedSource)[];
}

export class Binding {
  readonly watch: WatchSpec;
  readonly options: AnyOptionValues;
  readonly primary: BoundSource;
  readonly owned: readonly BoundOwnedSource[];
  readonly sharedUses: readonly BoundSharedUse[];
  /** The sources that a reconcile can read through `context.cache`. */
  readonly readable: readonly BoundSource[];
  /** All enabled sources, including those of shared services. */
  readonly sources: readonly BoundSource[];
  /** Indexes each primary object by the reconcile keys of its groups. */
  readonly byGroup: Index | undefined;
  readonly fieldManager: string;
  /** Includes the kinds of disabled sources. */
  readonly #declaredKinds: readonly Kind[];

  constructor(
    readonly controller: Controller,
    { options, registry }: Pick<SelectedController, "options" | "registry">,
    cache: Cache,
    watchNamespaces: readonly string[] | undefined,
    private readonly toleratesForbidden: (source: BoundSource) => boolean = () => false,
  ) {
    const watch = this.watch = controller.watch;
    this.options = options;
    const bindSource = <S extends Source>(source: S, role: BoundSource["role"]): S & BoundSource => {
      const { kind, name, additionalNamespaces = [] } = source;
      const namespaces = source.namespaces ?? (watchNamespaces && [...watchNamespaces, ...additionalNamespaces]);
      const scope = { namespaces: source.clusterWide ? undefined : namespaces, name };
      const store = source.watched === false ? cache.createUnwatchedStore(kind, scope) : cache.getStore(kind, scope);
      return { ...source, role, store };
    };
    const isEnabled = ({ enabled }: Source): boolean => enabled !== false;
    const owns = (watch.owns?.(options) ?? []).map(toOwnedSource);
    const reads = (watch.reads?.(options) ?? []).map(toSource);
    const { groupBy } = watch;

    this.primary = bindSource(toSource(watch.for), "primary");
    this.byGroup = groupBy && defineIndex<KubeObject, Kind>(
      this.primary.kind,
      (object) => groupBy(object, options).map((name) => getObjectKey({ namespace: object.metadata.namespace, name })),
    );
    this.owned = owns.filter(isEnabled)
      .map((source) => ({ ...bindSource(source, "owned"), byOwner: this.#createOwnerIndex(source) }));
    this.sharedUses = Object.entries(watch.uses ?? {}).map(([key, { service }]) => {
      const contributions = getContributions(service, registry);
      const sources = service.getSources(contributions).map((source) => bindSource(source, "shared"));
      return { key, service, contributions, sources };
    });
    this.readable = [this.primary, ...this.owned, ...reads.filter(isEnabled).map((read) => bindSource(read, "read"))];
    this.sources = [...this.readable, ...this.sharedUses.flatMap(({ sources }) => sources)];
    this.#declaredKinds = [this.primary, ...owns, ...reads].map(({ kind }) => kind);
    this.fieldManager = watch.upstream?.fieldManager ?? "portico";
  }

  /** Whether every required kind is readable, including in each namespace on which all reconcile keys depend. */
  get isReady(): boolean {
    return this.sources.every((source) => {
      const { store, optional, watched, namespaces, additionalNamespaces } = source;
      if (watched === false || this.#isForbiddenAndTolerated(source)) return true;
      if ((namespaces ?? additionalNamespaces)?.some((namespace) => store.isForbidden(namespace))) return false;
      return store.availability === "ready" || (optional && store.availability === "absent");
    });
  }

  /**
   * Returns whether a source is forbidden in the namespace of `reconcileKey`, as after the deletion of that namespace.
   * This blocks only the reconciles in that namespace.
   */
  isForbiddenIn(reconcileKey: string): boolean {
    const { namespace = "" } = parseObjectKey(reconcileKey);
    return this.sources.some((source) => source.store.isForbidden(namespace) && !this.#isForbiddenAndTolerated(source));
  }

  /** Returns whether the kind of `type` reads as empty, at least in part, because listing it is forbidden. */
  isForbidden(type: TypeMeta): boolean {
    return this.readable.some((source) => isKind(source.kind, type) && this.#isForbiddenAndTolerated(source));
  }

  /** Returns the first enabled source of `type` whose scope includes `ref`, if provided. Throws if it is undeclared. */
  findSource(type: TypeMeta, ref?: ObjectRef): BoundSource | undefined {
    const source = this.readable.find(({ kind, store }) => isKind(kind, type) && (!ref || store.isInScope(ref)));
    if (!source) this.assertDeclared(type);
    return source;
  }

  /** Throws if `type` is undeclared. It must never read as absent, because a plan could then prune a desired child. */
  assertDeclared(type: TypeMeta): void {
    if (this.#declaredKinds.some((kind) => isKind(kind, type))) return;
    throw new Error(`Cannot use ${type.kind} of ${type.apiVersion}: the watch spec does not declare that kind`);
  }

  getKind(object: KubeObject): Kind {
    const kind = this.findSource(object)?.kind;
    if (!kind) throw new Error(`Cannot write a ${object.kind}: that kind is not enabled`);
    return kind;
  }

  findOwnedSource(type: TypeMeta, ref: ObjectRef): BoundOwnedSource | undefined {
    return this.owned.find(({ kind, store }) => isKind(kind, type) && store.isInScope(ref));
  }

  listReconcileKeys(): string[] {
    const { store: primaries } = this.primary;
    // Children can outlive the members of a group, and a child with no owner reference can outlive its owner.
    const ownerKeys = this.owned.filter(({ policy }) => policy.getOwnerKey)
      .flatMap(({ store, byOwner }) => store.getIndexValues(byOwner));
    return [...new Set([...this.byGroup ? primaries.getIndexValues(this.byGroup) : primaries.keys(), ...ownerKeys])];
  }

  /** A forbidden partition is tolerated only if it was never read, because cached objects could otherwise be stale. */
  #isForbiddenAndTolerated(source: BoundSource): boolean {
    if (!this.toleratesForbidden(source)) return false;
    const { store } = source;
    const forbidden = store.partitions.filter((partition) => store.isForbidden(partition));
    return forbidden.length > 0 && store.availability !== "syncing" &&
      forbidden.every((partition) => store.wasNeverRead(partition));
  }

  #createOwnerIndex({ kind, policy }: OwnedSource): Index {
    const primaryKind = this.byGroup ? undefined : this.primary.kind;
    return defineIndex<KubeObject, Kind>(kind, (child) => {
      const ownerKey = getOwnerKey(child, policy, primaryKind);
      return ownerKey ? [ownerKey] : [];
    });
  }
}
