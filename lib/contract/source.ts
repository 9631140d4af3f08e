/** Declares how a controller uses one kind. Its watches and RBAC permissions are derived from these declarations. */
import type { Kind, KubeObject, ObjectRef } from "../kube/objects.ts";

/**
 * Field names starting at the object's root, such as `["spec", "replicas"]`. A list item is identified by its `name`.
 * A trailing `*` matches the rest of a name.
 */
export type FieldPath = readonly string[];

/** Selects which objects of a kind are watched, which updates enqueue a reconcile, and which writes are permitted. */
export interface SourceOptions<T extends KubeObject = KubeObject> {
  /** A disabled kind is not watched, needs no permissions and reads as empty. @default true */
  readonly enabled?: boolean;
  /** If the cluster does not serve the kind, it reads as empty and does not block the controller. */
  readonly optional?: boolean;
  /** If the user of `diff` may not list the kind, it reads as empty and the preview continues. `run` is unaffected. */
  readonly optionalInDiff?: boolean;
  /** Watches only these namespaces, regardless of `--watch-namespace`. */
  readonly namespaces?: readonly string[];
  /** The `namespaces` need not exist. The read permission is then cluster-wide, because a Role requires its namespace. */
  readonly optionalNamespaces?: boolean;
  /** Watches these namespaces in addition to those of `--watch-namespace`. */
  readonly additionalNamespaces?: readonly string[];
  /** Watches all namespaces, regardless of `--watch-namespace`. */
  readonly clusterWide?: boolean;
  /** Watches only the object that has this name. */
  readonly name?: string;
  /** If `false`, nothing is cached and each `cache.load` sends a request. @default true */
  readonly watched?: boolean;
  /** The kind is not watched, and is read with `cache.query` instead of `cache.load`. */
  readonly queried?: boolean;
  /** An update enqueues a reconcile only if the returned value changes. @default every update does */
  predicate?(object: T): unknown;
  /** An update that changes this value, but not that of `predicate`, calls `Plan.progress` again without a reconcile. */
  statusPredicate?(object: T): unknown;
  /** Plans may patch objects of this kind. A finalizer does not require it. */
  readonly patched?: boolean;
  /** Plans may pass objects of this kind to `deleteObject`, although the kind is not owned. */
  readonly deleted?: boolean;
  /** `getStatuses` may return objects of this kind. */
  readonly statusWritten?: boolean;
}

/** Controls how the children of one kind are adopted, applied and pruned. */
export interface ChildPolicy<T extends KubeObject = KubeObject> {
  /** Returns the reconcile key (`namespace/name`) of the owner of `child`, which has no controller reference. */
  getOwnerKey?(child: T): string | undefined;
  /**
   * Returns whether the upstream controller created `live` for `owner`. `live` has a desired name and no owner.
   * @default no object is adopted
   */
  canAdopt?(live: T, owner: ObjectRef): boolean;
  /** Returns whether `live` must be neither changed nor pruned. */
  isIgnored?(live: T): boolean;
  /** Fields that other managers add below these paths are removed. */
  readonly exclusiveFields?: readonly FieldPath[];
  /** While a child does not set one of these fields, its value is retained, even if it is exclusive or was set before. */
  readonly releasedFields?: readonly FieldPath[];
  /** Other managers' values at these paths are retained, even if exclusive. Values that Portico stops setting are not. */
  readonly sharedFields?: readonly FieldPath[];
  /** Obsolete children are deleted even if they have no applied hash, as with `--prune-leftovers`. */
  readonly prunesWithoutAppliedHash?: boolean;
  /** Children are created if they are absent. They have no owner, and are never updated or deleted. */
  readonly createOnly?: boolean;
}

export interface Source<K extends Kind = Kind> extends SourceOptions {
  readonly kind: K;
}

export interface OwnedSource<K extends Kind = Kind> extends Source<K> {
  readonly policy: ChildPolicy;
}

/** An entry of `for` or `reads`, which cannot have a policy. A kind is equivalent to a source with no options. */
export type SourceLike = Kind | (Source & { readonly policy?: never });
/** An entry of `owns`. */
export type OwnedSourceLike = Kind | Source | OwnedSource;
export type KindOf<S> = S extends Source<infer K> ? K : S;

export function toSource(declared: OwnedSourceLike): Source {
  return "plural" in declared ? { kind: declared } : declared;
}

export function toOwnedSource(declared: OwnedSourceLike): OwnedSource {
  return { policy: {}, ...toSource(declared) };
}

/** Returns an entry for `for`, `reads` or `owns`. */
export function source<T extends KubeObject, K extends Kind<T>>(
  kind: K & Kind<T>,
  options: NoInfer<SourceOptions<T>>,
): Source<K> {
  return { ...options, kind };
}

/** Returns an entry for `owns` whose children follow `policy`. */
export function ownedSource<T extends KubeObject, K extends Kind<T>>(
  kind: K & Kind<T>,
  options: NoInfer<SourceOptions<T>>,
  policy: NoInfer<ChildPolicy<T>>,
): OwnedSource<K> {
  return { ...options, kind, policy };
}
