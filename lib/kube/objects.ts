/** Types and functions that apply to all Kubernetes objects, represented as plain JSON. */
import type { JsonRecord } from "../util/json.ts";

export type StringMap = Readonly<Record<string, string>>;

/**
 * `T` as deeply readonly wire JSON: client-node's `_from` and `_default` lose the underscore, and dates are strings.
 */
export type Wire<T> = T extends Date ? string
  : T extends readonly (infer Item)[] ? readonly Wire<Item>[]
  : T extends object ? {
      readonly [K in keyof T as K extends "_from" ? "from" : K extends "_default" ? "default" : K]:
        | Wire<T[K]>
        | Absent<T, K>;
    }
  : T;
type Absent<T, K extends keyof T> = undefined extends T[K] ? undefined : never;

export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  readonly controller?: boolean;
  readonly blockOwnerDeletion?: boolean;
}

export interface ManagedFieldsEntry {
  readonly manager?: string;
  readonly operation: string;
  readonly apiVersion?: string;
  readonly subresource?: string;
  readonly fieldsType?: string;
  readonly fieldsV1?: JsonRecord;
}

/** The cached form of one `managedFields` entry. */
export interface FieldManager {
  readonly name: string;
  readonly operation: string;
  readonly ownsSpec: boolean;
  /** The entry's field set as a JSON string. It is retained only for objects that have an applied hash. */
  readonly fields?: string;
}

export interface ObjectRef {
  readonly name: string;
  readonly namespace?: string | undefined;
}

export interface DesiredMeta extends ObjectRef {
  readonly labels?: StringMap | undefined;
  readonly annotations?: StringMap | undefined;
  readonly ownerReferences?: readonly OwnerReference[] | undefined;
}

export interface ObjectMeta extends DesiredMeta {
  readonly uid: string;
  readonly resourceVersion: string;
  readonly generation?: number | undefined;
  readonly creationTimestamp?: string | undefined;
  readonly deletionTimestamp?: string | undefined;
  readonly finalizers?: readonly string[] | undefined;
  /** Present only on an uncached object. The cache replaces it with `managers`. */
  readonly managedFields?: readonly ManagedFieldsEntry[] | undefined;
  readonly managers?: readonly FieldManager[] | undefined;
}

/** Set `Version` if another API group has a kind with the same name, so that the two types are not assignable. */
export interface KubeObject<Name extends string = string, Version extends string = string> {
  readonly apiVersion: Version;
  readonly kind: Name;
  readonly metadata: ObjectMeta;
}

/** The type fields of an object, a reference or a kind. */
export interface TypeMeta {
  readonly apiVersion: string;
  readonly kind: string;
}

/** An object in a request body. */
export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: DesiredMeta;
  readonly [field: string]: unknown;
}

export interface Kind<T extends KubeObject = KubeObject> {
  readonly apiVersion: T["apiVersion"];
  readonly kind: T["kind"];
  readonly plural: string;
  /** @default false */
  readonly clusterScoped?: boolean;
  /**
   * If set, only metadata is watched and `cache.load` fetches the full object. Use it for kinds whose objects are
   * numerous, large and mostly irrelevant.
   */
  readonly onDemand?: boolean;
  /**
   * Dot-separated paths of fields that contain credentials. Previews mask them, and errors never quote the server's
   * message.
   */
  readonly secretFields?: readonly string[];
  /** Returns the side effect of changing `before` to `after`, such as "restarts pods", which `diff` displays. */
  getImpact?(before: T | undefined, after: T | undefined): string | undefined;
  /**
   * For a vendor's kind, the OpenAPI schema of the fields that controllers read. Previews validate files against it.
   */
  readonly schema?: JsonRecord;
  /**
   * Returns `object` without the fields that no reconcile reads, before it is cached. Must keep every applied field.
   */
  transform?(object: T): T;
}

export type OnDemandKind<T extends KubeObject> = Kind<T> & { readonly onDemand: true };
export type ObjectOf<K> = K extends Kind<infer T> ? T : never;

/** Returns `namespace/name`, or only the name for a cluster-scoped object. */
export function getObjectKey({ namespace, name }: ObjectRef): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** Parses a `key` that `getObjectKey` returned. */
export function parseObjectKey(key: string): ObjectRef {
  const slash = key.indexOf("/");
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** Returns `Kind namespace/name` of `object`, for messages. */
export function formatObjectRef(object: { readonly kind: string; readonly metadata: ObjectRef }): string {
  return `${object.kind} ${getObjectKey(object.metadata)}`;
}

/** Returns `Kind.group`, such as `Gateway.networking.istio.io`. The name of a kind alone is ambiguous. */
export function getGroupKind(typeMeta: TypeMeta): string {
  return `${typeMeta.kind}.${getApiGroup(typeMeta)}`;
}

/** Returns the group of `apiVersion`, which is empty for the core group. */
export function getApiGroup({ apiVersion }: { readonly apiVersion: string }): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

/** Returns the resource name of `kind` as kubectl and RBAC messages use it, such as `certificates.cert-manager.io`. */
export function getResourceName(kind: Kind): string {
  return getApiGroup(kind) ? `${kind.plural}.${getApiGroup(kind)}` : kind.plural;
}

/** Returns whether `typeMeta` has the group and name of `kind`, in any version. */
export function isKind(kind: Kind, typeMeta: TypeMeta): boolean {
  return typeMeta.kind === kind.kind &&
    (typeMeta.apiVersion === kind.apiVersion || getApiGroup(typeMeta) === getApiGroup(kind));
}

export function getControllerRef(object: KubeObject): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((reference) => reference.controller);
}

/**
 * Returns whether resource version `a` is known to be later than `b`. Resource versions can exceed the precision of
 * `Number`, and non-numeric ones are never ordered.
 */
export function isLaterVersion(a: string, b: string): boolean {
  return (a.length === b.length ? a > b : a.length > b.length) && /^\d+$/.test(a + b);
}
