/**
 * Detects whether an object is being deleted with `--cascade=orphan`, even if Portico was not running when the deletion
 * started.
 *
 * The API server adds the finalizer `orphan` for such a deletion, and the garbage collector removes it almost
 * immediately. To detect this later, Portico lists that finalizer in a `managedFields` entry in advance. The server
 * removes a deleted value from every entry, so the entry loses `orphan` exactly when that finalizer has been added and
 * removed.
 */
import type { JsonPatchOperation } from "./api.ts";
import type { KubeObject } from "./objects.ts";

export const ORPHAN_MANAGER = "portico-orphan-check";
const ORPHAN = 'v:"orphan"';
/** The second finalizer is never set. It keeps the entry non-empty, because the server drops empty entries. */
const FIELDS = { "f:metadata": { "f:finalizers": { [ORPHAN]: {}, 'v:"portico/never-set"': {} } } };

/**
 * Returns the state of the object's entry. It is `absent` if Portico has not stored the entry or `managedFields` was
 * cleared.
 */
export function getOrphanCheckState({ metadata }: KubeObject): "absent" | "present" | "orphaning" {
  if (metadata.finalizers?.includes("orphan")) return "orphaning";
  const fields = metadata.managers?.find(({ name }) => name === ORPHAN_MANAGER)?.fields;
  if (fields === undefined) return "absent";
  return fields.includes(JSON.stringify(ORPHAN)) ? "present" : "orphaning";
}

/**
 * Returns the operation that sets the entry, or removes it if `isEnabled` is false. The server keeps the last entry of
 * each manager, and drops it if it is empty.
 */
export function buildOrphanCheckPatch({ apiVersion, metadata }: KubeObject, isEnabled: boolean): JsonPatchOperation {
  const fieldsV1 = isEnabled ? FIELDS : {};
  const entry = { manager: ORPHAN_MANAGER, operation: "Apply", apiVersion, fieldsType: "FieldsV1", fieldsV1 };
  return metadata.managers || metadata.managedFields
    ? { op: "add", path: "/metadata/managedFields/-", value: entry }
    : { op: "add", path: "/metadata/managedFields", value: [entry] };
}
