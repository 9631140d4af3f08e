/** The identity and the body of an object in the fake API server. */
import { getApiGroup, getObjectKey, type ObjectRef, type TypeMeta } from "../kube/objects.ts";
import { type JsonRecord } from "../util/json.ts";

/** Returns the ID of the object `ref` of the type `typed`. The ID is the same for every API version of a kind. */
export function formatObjectId(typed: TypeMeta, ref: ObjectRef): string {
  return `${typed.kind} ${getObjectKey(ref)} ${getApiGroup(typed)}`;
}

export function getObjectId(object: TypeMeta & { readonly metadata: ObjectRef }): string {
  return formatObjectId(object, object.metadata);
}

/** Returns all fields of `object` except `apiVersion`, `kind`, `metadata` and `status`. */
export function getBody(object: object): JsonRecord {
  const { apiVersion: _version, kind: _kind, metadata: _metadata, status: _status, ...body } = object as JsonRecord;
  return body;
}
