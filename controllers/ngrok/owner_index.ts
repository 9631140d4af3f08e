/** Finds the Kubernetes objects that a marker or an ngrok id refers to. */
import { defineIndex, type Reader } from "../../lib/mod.ts";
import { listAcceptedMarkers } from "./identity.ts";
import { Domain, IPPolicy, type NgrokKind, type Owner, TLSEdge } from "./kinds.ts";

export function getStatusIds(owner: Owner): string[] {
  const ids = [owner.status?.id, owner.kind === "TLSEdge" ? owner.status?.backend?.id : undefined];
  return ids.flatMap((id) => id || []);
}

/** Returns an index of `kind` by marker and by the ids in the status. */
const defineOwnerIndex = (kind: NgrokKind) =>
  defineIndex<Owner, NgrokKind>(kind, (owner) => [...listAcceptedMarkers(owner), ...getStatusIds(owner)]);
const INDEXES = {
  TLSEdge: defineOwnerIndex(TLSEdge),
  Domain: defineOwnerIndex(Domain),
  IPPolicy: defineOwnerIndex(IPPolicy),
};

/** Returns the objects of `kind` that have `key` as a marker or as an id in their status. */
export function findOwnerCandidates(cache: Reader<NgrokKind>, kind: Owner["kind"], key: string): Owner[] {
  return cache.find(INDEXES[kind], key);
}
