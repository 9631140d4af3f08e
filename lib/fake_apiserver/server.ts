/**
 * An in-memory implementation of `Api`. No write reaches a real server.
 *
 * It implements what reconciles depend on: UIDs, resource versions and conflicts, generations, field ownership,
 * finalizers and garbage collection. Reads of unknown objects, and dry runs, are delegated to a `BackingCluster`.
 */
import { applyPatch as applyJsonPatch } from "rfc6902";
import type { Cache } from "../cache/cache.ts";
import { StructuralSharing } from "../cache/sharing.ts";
import { defineIndex } from "../cache/store.ts";
import type { Api, Patch, Query } from "../kube/api.ts";
import { getTimestamp } from "../kube/conditions.ts";
import { ApiError } from "../kube/errors.ts";
import { Namespace } from "../kube/kinds.ts";
import { formatObjectRef, type Kind, type KubeObject, type Manifest, type ObjectRef } from "../kube/objects.ts";
import { createSyntheticUid } from "../kube/uids.ts";
import { applyMergePatch, isJsonEqual, isRecord, type JsonRecord } from "../util/json.ts";
import { quote } from "../util/strings.ts";
import { encodeStringData } from "./built_in_schemas.ts";
import { formatObjectId, getBody, getObjectId } from "./identity.ts";
import { validateCreation, validateMetadata, validatePodTemplate } from "./metadata_validation.ts";
import { overlayManifest } from "./overlay.ts";
import { applyServerDefaults } from "./server_defaults.ts";
import { applyServerSide, releaseChangedFields } from "./server_side_apply.ts";

export type StoredObject = KubeObject & JsonRecord;

export interface BackingCluster extends Pick<Api, "query"> {
  get(kind: Kind, ref: ObjectRef): Promise<KubeObject | undefined>;
  /**
   * Returns the object that the server would store if `live` were updated to `next`, or `undefined` if no dry run is
   * possible. Throws an `ApiError` if the server rejects the write.
   */
  dryRun(kind: Kind, live: StoredObject | undefined, next: StoredObject): Promise<KubeObject | undefined>;
}

/** A backing cluster that has no objects and supports neither queries nor dry runs. */
export const EMPTY_CLUSTER: BackingCluster = {
  get: () => Promise.resolve(undefined),
  query: () => Promise.resolve(undefined),
  dryRun: () => Promise.resolve(undefined),
};

export interface Entry {
  readonly kind: Kind;
  /** The object in the backing cluster. */
  readonly live: StoredObject | undefined;
  /** The object after the input files are applied and before any reconcile. */
  before: StoredObject | undefined;
  current: StoredObject | undefined;
  /** If the object is a desired child, the kind, namespace and name of the object whose plan contains it. */
  parentTitle: string | undefined;
}

/** Greater than any resource version of a real server. */
const FIRST_VERSION = 10n ** 20n;

const byOwnerUid = defineIndex<KubeObject, Kind>(
  Namespace,
  ({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid) ?? [],
);

/** Returns a copy of `object` with a JSON merge patch or a JSON Patch applied. Throws a 422 error if an operation fails. */
function applyPatch(object: StoredObject, patch: Patch): StoredObject {
  if (isRecord(patch)) return applyMergePatch(object, patch) as StoredObject;
  const patched = structuredClone(object);
  const error = applyJsonPatch(patched, [...patch]).find(Boolean);
  if (error) throw new ApiError(422, error.message);
  return patched;
}

export class FakeApiServer implements Api {
  /** Every object that was read or written, keyed by `getObjectId`. */
  readonly entries = new Map<string, Entry>();
  readonly #deletedUids = new Set<string>();
  readonly #sharing = new StructuralSharing();
  readonly #startedAt = getTimestamp();
  #version = FIRST_VERSION;

  constructor(
    private readonly cache: Cache,
    private readonly minorVersion: number,
    private readonly backingCluster: BackingCluster = EMPTY_CLUSTER,
  ) {}

  /** Returns the entry for `ref`. If there is none, creates it with `object` as the backing cluster's version. */
  trackObject(kind: Kind, object: KubeObject | undefined, ref: ObjectRef): Entry {
    const id = formatObjectId(kind, ref);
    const live = object as StoredObject | undefined;
    const entry = this.entries.get(id) ?? { kind, live, before: live, current: live, parentTitle: undefined };
    this.entries.set(id, entry);
    return entry;
  }

  /** Stores `object` from an input file, as if it had been applied before the controllers started. */
  async applyInput(kind: Kind, object: Manifest): Promise<void> {
    const entry = await this.#loadEntry(kind, object.metadata);
    const { live } = entry;
    const next = live ? overlayManifest(live, object) : this.#addCreationMetadata(object);
    const stored = await this.#admitWrite(entry, next, true);
    entry.before = this.#storeObject(entry, live ? this.#updateManagedFields(live, stored) : stored);
    this.cache.record(kind, entry.before);
  }

  async get<T extends KubeObject>(kind: Kind<T>, ref: ObjectRef): Promise<T | undefined> {
    return (await this.#loadEntry(kind, ref)).current as T | undefined;
  }

  /** No pods run in memory, so this returns the backing cluster's result without the objects that were deleted here. */
  async query<T extends KubeObject>(kind: Kind<T>, query: Query): Promise<T[] | undefined> {
    const objects = await this.backingCluster.query(kind, query);
    return objects?.filter(({ metadata }) => !this.#deletedUids.has(metadata.uid));
  }

  async apply(kind: Kind, object: Manifest, manager: string): Promise<KubeObject> {
    const { name, namespace, uid, resourceVersion, ...metadata } = (object as StoredObject).metadata;
    const entry = uid
      ? await this.#loadEntry(kind, object.metadata)
      : this.trackObject(kind, undefined, object.metadata);
    const { current } = entry;
    if (current || uid) this.#assertUnchanged(entry, resourceVersion, object.metadata);
    const applier = { manager, operation: "Apply", apiVersion: kind.apiVersion, fieldsType: "FieldsV1" };
    // `kubectl get` omits `managedFields`, so the applier is assumed to own the whole body of a child from an input
    // file.
    const managers = current?.metadata.managedFields ??
      (current && !entry.live ? applyServerSide(undefined, [], getBody(current), applier).managedFields : []);
    const { content, managedFields } = applyServerSide(
      current,
      managers,
      { metadata, ...getBody(encodeStringData(object)) },
      applier,
    );
    const next: JsonRecord = {
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      ...content,
      metadata: { name, namespace, ...content.metadata as JsonRecord, managedFields },
    };
    return this.#storeObject(
      entry,
      await this.#admitWrite(entry, current ? next as StoredObject : this.#addCreationMetadata(next as Manifest)),
    );
  }

  async patch<T extends KubeObject>(
    kind: Kind<T>,
    ref: ObjectRef,
    patch: Patch,
    options?: { readonly subresource?: "status" },
  ): Promise<T> {
    const entry = await this.#loadEntry(kind, ref);
    const next = entry.current && applyPatch(entry.current, patch);
    const current = this.#assertUnchanged(entry, next?.metadata.resourceVersion, ref);
    const changed = options?.subresource
      ? { ...current, status: next?.status }
      : this.#updateManagedFields(current, await this.#admitWrite(entry, next ?? current));
    const stored = this.#storeObject(entry, changed);
    if (stored.metadata.deletionTimestamp && !stored.metadata.finalizers?.length) {
      await this.#removeObject(entry, stored);
    }
    return stored as KubeObject as T;
  }

  async delete(kind: Kind, { metadata }: KubeObject): Promise<KubeObject | undefined> {
    const entry = await this.#loadEntry(kind, metadata);
    if (!entry.current) return undefined;
    const current = this.#assertUnchanged(entry, metadata.resourceVersion, metadata);
    if (!current.metadata.finalizers?.length) return void await this.#removeObject(entry, current);
    return this.#storeObject(entry, {
      ...current,
      metadata: { ...current.metadata, deletionTimestamp: this.#startedAt },
    });
  }

  getStatusSchema(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  async #loadEntry(kind: Kind, ref: ObjectRef): Promise<Entry> {
    return this.entries.get(formatObjectId(kind, ref)) ??
      this.trackObject(kind, await this.backingCluster.get(kind, ref), ref);
  }

  #assertUnchanged({ kind, current }: Entry, resourceVersion: string | undefined, metadata: ObjectRef): StoredObject {
    if (current && current.metadata.resourceVersion === resourceVersion) return current;
    throw new ApiError(
      current ? 409 : 404,
      `${formatObjectRef({ kind: kind.kind, metadata })} was modified or deleted`,
    );
  }

  #addCreationMetadata(object: Manifest): StoredObject {
    const { uid, creationTimestamp, generation } = (object as StoredObject).metadata;
    const metadata = {
      ...object.metadata,
      uid: uid || createSyntheticUid(getObjectId(object)),
      creationTimestamp: creationTimestamp ?? this.#startedAt,
      generation: generation ?? 1,
      resourceVersion: "",
    };
    return { ...object, metadata };
  }

  /**
   * Validates and defaults `next`, through a dry run if possible, and returns the object to store. A new child is
   * returned unchanged, so that it is displayed without the server's defaults. `isInput` states that `next` is from an
   * input file.
   */
  async #admitWrite({ kind, live, current }: Entry, next: StoredObject, isInput = false): Promise<StoredObject> {
    const response = await this.backingCluster.dryRun(kind, live, next);
    if (!response && !isInput) this.#checkMetadata(kind, next, !current);
    if (!live && !(isInput && response) && !current) return next;
    const admitted = live || isInput ? response : undefined;
    const { apiVersion, metadata } = next;
    // The status of a new object is the default of the installed CRD.
    const { status } = live || !admitted ? next : admitted as StoredObject;
    const body = admitted ? getBody(admitted) : applyServerDefaults(kind, getBody(next), getBody(current ?? {}));
    const { labels, annotations } = (admitted ?? next).metadata;
    return { apiVersion, kind: kind.kind, metadata: { ...metadata, labels, annotations }, ...body, status };
  }

  /** Throws the 422 error that the API server would return for invalid metadata. */
  #checkMetadata(kind: Kind, object: StoredObject, isNew: boolean): void {
    const errors = [
      ...validateMetadata(kind, object),
      ...validatePodTemplate(kind, object),
      ...isNew ? validateCreation(kind, object, this.minorVersion) : [],
    ];
    const messages = errors.map(({ field, value, describe }) => `${field} ${describe(quote(value))}`);
    if (messages.length > 0) throw new ApiError(422, messages.join("; "), errors.map(({ field }) => field));
  }

  #updateManagedFields(before: StoredObject, after: StoredObject): StoredObject {
    const managedFields = after.metadata.managedFields &&
      releaseChangedFields(after.metadata.managedFields, before, after);
    return { ...after, metadata: { ...after.metadata, managedFields } };
  }

  /** Stores `next` with a new resource version, and returns it. A write that changes nothing keeps the version. */
  #storeObject(entry: Entry, next: StoredObject): StoredObject {
    const { current } = entry;
    if (current && isJsonEqual(current, next)) return current;
    const generation = (next.metadata.generation ?? 0) +
      (current && !isJsonEqual(getBody(current), getBody(next)) ? 1 : 0);
    const resourceVersion = String(++this.#version);
    const stored = { ...next, metadata: { ...next.metadata, generation, resourceVersion } };
    return entry.current = this.#sharing.share(entry.kind, stored);
  }

  /**
   * Deletes the object of `entry` and, like the garbage collector, each cached dependent whose owners are all deleted.
   */
  async #removeObject(entry: Entry, { metadata: { uid } }: StoredObject): Promise<void> {
    entry.current = undefined;
    this.#deletedUids.add(uid);
    for (const store of this.cache.stores) {
      for (const dependent of store.find(byOwnerUid, uid)) {
        if (!dependent.metadata.ownerReferences?.every((owner) => this.#deletedUids.has(owner.uid))) continue;
        const current = await this.get(store.kind, dependent.metadata);
        const terminating = current && await this.delete(store.kind, current);
        if (terminating) this.cache.record(store.kind, terminating);
        else this.cache.recordDeletion(store.kind, dependent);
      }
    }
  }
}
