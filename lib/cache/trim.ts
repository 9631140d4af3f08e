/** Reduces an object to the fields that the cache stores. */
import { getAppliedHash } from "../kube/annotations.ts";
import {
  type FieldManager,
  getControllerRef,
  type Kind,
  type KubeObject,
  type ManagedFieldsEntry,
  type ObjectMeta,
  type StringMap,
} from "../kube/objects.ts";
import { ORPHAN_MANAGER } from "../kube/orphaning.ts";
import { StructuralSharing } from "./sharing.ts";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/**
 * Placeholders for the values in which most children's field sets differ, so that the cache stores one string for all.
 */
const [CONTROLLER_UID, OWN_NAME] = ["\0", "\x01"];

const sharing = new StructuralSharing();

/** A container is often named after its Deployment, and a field set quotes that name twice. */
const toListKey = ({ metadata }: KubeObject): string => `\\"${metadata.name}\\"`;

function summariseManagedFields(object: KubeObject, entries: readonly ManagedFieldsEntry[]): readonly FieldManager[] {
  const withFields = getAppliedHash(object) !== undefined;
  const uid = getControllerRef(object)?.uid ?? CONTROLLER_UID;
  const ownName = toListKey(object);
  return entries.filter((entry) => entry.subresource !== "status").map((entry): FieldManager => {
    const { manager: name = "", operation, fieldsV1 = {} } = entry;
    const summary = { name, operation, ownsSpec: "f:spec" in fieldsV1 };
    return withFields || name === ORPHAN_MANAGER
      ? { ...summary, fields: JSON.stringify(fieldsV1).replace(uid, CONTROLLER_UID).replaceAll(ownName, OWN_NAME) }
      : summary;
  });
}

/** Returns the field set of one manager of the cached `object`. It is empty unless `object` has an applied hash. */
export function getManagerFields(object: KubeObject, { fields = "{}" }: FieldManager): unknown {
  const withUid = fields.replace(CONTROLLER_UID, () => getControllerRef(object)?.uid ?? "");
  return JSON.parse(withUid.replaceAll(OWN_NAME, () => toListKey(object)));
}

function omitLastApplied(annotations: StringMap | undefined): StringMap | undefined {
  if (annotations?.[LAST_APPLIED] === undefined) return annotations;
  const { [LAST_APPLIED]: _, ...rest } = annotations;
  // An empty map is retained, because a JSON patch depends on whether the map exists.
  return rest;
}

/** Returns `object` with its body unchanged and its `managedFields` replaced by a summary. */
export function trimMetadata<T extends KubeObject>(kind: Kind<T>, object: T): T {
  const raw = object.metadata;
  const metadata: ObjectMeta = {
    name: raw.name,
    namespace: raw.namespace,
    uid: raw.uid,
    resourceVersion: raw.resourceVersion,
    generation: raw.generation,
    creationTimestamp: raw.creationTimestamp,
    deletionTimestamp: raw.deletionTimestamp,
    labels: raw.labels,
    annotations: omitLastApplied(raw.annotations),
    ownerReferences: raw.ownerReferences,
    finalizers: raw.finalizers,
    managers: raw.managedFields ? summariseManagedFields(object, raw.managedFields) : raw.managers,
  };
  return { ...object, apiVersion: kind.apiVersion, kind: kind.kind, metadata };
}

export function trimObject<T extends KubeObject>(kind: Kind<T>, object: T): T {
  const trimmed = trimMetadata(kind, object);
  const { apiVersion, metadata } = trimmed;
  const kept = kind.onDemand ? { apiVersion, kind: kind.kind, metadata } as T : kind.transform?.(trimmed) ?? trimmed;
  return sharing.share(kind, kept);
}
