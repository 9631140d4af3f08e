/** Merges a manifest into the live object of the same name. */
import type { KubeObject, ManagedFieldsEntry, Manifest, StringMap } from "../kube/objects.ts";
import type { FieldSet } from "../runtime/field_sets.ts";
import { type JsonRecord, omitIfEmpty } from "../util/json.ts";
import { getBody } from "./identity.ts";

function hasContentFields({ fieldsV1 = {} }: ManagedFieldsEntry): boolean {
  return Object.keys(fieldsV1).some((step) => step !== "f:metadata" && step !== "f:status");
}

/**
 * Returns `live` with the body of `file`. The labels and annotations owned by the managers of the old body are replaced
 * too. Those of other managers are kept, as with `kubectl apply`, and so are the identity, finalizers, owner references
 * and status.
 */
export function overlayManifest(live: KubeObject & JsonRecord, file: Manifest): KubeObject & JsonRecord {
  const authors = (live.metadata.managedFields ?? []).filter(hasContentFields);
  const mergeMap = (field: "labels" | "annotations"): StringMap | undefined => {
    const isAuthored = (key: string): boolean =>
      authors.some(({ fieldsV1 }) => (fieldsV1 as FieldSet)["f:metadata"]?.[`f:${field}`]?.[`f:${key}`]);
    const added = Object.entries(live.metadata[field] ?? {}).filter(([key]) => !isAuthored(key));
    return omitIfEmpty({ ...Object.fromEntries(added), ...file.metadata[field] });
  };
  const metadata = { ...live.metadata, labels: mergeMap("labels"), annotations: mergeMap("annotations") };
  return { apiVersion: live.apiVersion, kind: live.kind, metadata, ...getBody(file), status: live.status };
}
