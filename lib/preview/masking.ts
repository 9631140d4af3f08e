/** Prepares an object for display: removes server-managed metadata and the status, and masks credentials. */
import { getBody } from "../fake_apiserver/identity.ts";
import { APPLIED_ANNOTATION } from "../kube/annotations.ts";
import type { Kind, KubeObject } from "../kube/objects.ts";
import { isSyntheticUid } from "../kube/uids.ts";
import { getOwn, isJsonEqual, isRecord, type JsonRecord, omitIfEmpty } from "../util/json.ts";
import { MASK } from "../util/strings.ts";

const CHANGED_MASK = "(masked, changed)";
const HIDDEN_ANNOTATIONS = [APPLIED_ANNOTATION, "kubectl.kubernetes.io/last-applied-configuration"];
/**
 * Matches an annotation value that may be a copy of the whole object, as JSON or encoded. Other tools store such
 * copies.
 */
const OBJECT_COPY_PATTERN = /^\s*\{|^.{100}/s;

/** Returns whether the dotted `path` is one of the kind's `secretFields`, or an ancestor or descendant of one. */
export function mayContainSecret({ secretFields = [] }: Kind, path: string): boolean {
  const isWithin = (inner: string, outer: string): boolean =>
    inner.startsWith(outer) && /^($|[.[])/.test(inner.slice(outer.length));
  return secretFields.some((field) => isWithin(path, field) || isWithin(field, path));
}

function maskSecrets(kind: Kind, value: unknown, previous: unknown, path: string): unknown {
  if (isRecord(value)) {
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [
        key,
        maskSecrets(kind, item, isRecord(previous) ? getOwn(previous, key) : undefined, path ? `${path}.${key}` : key),
      ]),
    );
  }
  const isCopy = path.startsWith("metadata.annotations.") && OBJECT_COPY_PATTERN.test(String(value));
  if (value === undefined || !(isCopy || mayContainSecret(kind, path))) return value;
  return previous === undefined || isJsonEqual(previous, value) ? MASK : CHANGED_MASK;
}

/**
 * Returns `object` in its display form. If `previous` is provided, each mask states whether the value differs from that
 * version. An owner reference with a synthetic UID is omitted, because the garbage collector would delete an object
 * that was applied with it.
 */
export function toDisplayObject(kind: Kind, object: KubeObject, previous?: KubeObject): JsonRecord {
  const { name, namespace, labels, annotations = {}, ownerReferences, finalizers } = object.metadata;
  const metadata = {
    name,
    namespace,
    labels: omitIfEmpty(labels),
    annotations: omitIfEmpty(
      Object.fromEntries(Object.entries(annotations).filter(([key]) => !HIDDEN_ANNOTATIONS.includes(key))),
    ),
    ownerReferences: omitIfEmpty(ownerReferences?.filter(({ uid }) => !isSyntheticUid(uid ?? ""))),
    finalizers: omitIfEmpty(finalizers),
  };
  const displayed = { apiVersion: object.apiVersion, kind: object.kind, metadata, ...getBody(object) };
  return kind.secretFields ? maskSecrets(kind, displayed, previous, "") as JsonRecord : displayed;
}
