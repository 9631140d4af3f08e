/**
 * Determines the marker that a Kubernetes object writes to its items at ngrok.
 *
 * A restore changes the uid and drops the status, so the object records its marker in an annotation. The uid in the
 * marker distinguishes it from an object of the same name in another cluster, and the name makes the annotation invalid
 * if it is copied to another object.
 */
import { getObjectKey, isSyntheticUid, type KubeObject } from "../../lib/kube/mod.ts";
import type { ObjectPatch } from "../../lib/mod.ts";
import { getMarkerOwnerKey } from "./marker.ts";

export const OWNER_ANNOTATION = "portico/ngrok-owner";

const createMarker = ({ metadata }: KubeObject): string => `${getObjectKey(metadata)}/${metadata.uid}`;

/** Returns whether `marker` names this object and ends in a well-formed uid. */
export function isValidMarker({ metadata }: KubeObject, marker: string): boolean {
  return getMarkerOwnerKey(marker) === getObjectKey(metadata) && /\/[\w-]{1,64}$/.test(marker);
}

/** Returns the marker in the annotation of `owner`, or `undefined` if it is absent or invalid. */
export function getRecordedMarker(owner: KubeObject): string | undefined {
  const marker = String(owner.metadata.annotations?.[OWNER_ANNOTATION] ?? "").trim();
  return isValidMarker(owner, marker) ? marker : undefined;
}

/** Returns the marker to write for `owner`. */
export const getOwnerMarker = (owner: KubeObject): string => getRecordedMarker(owner) ?? createMarker(owner);

/** Returns the markers that prove ownership by `owner`. The last is the format that release 0.1 wrote. */
export function listAcceptedMarkers(owner: KubeObject): string[] {
  return [...new Set([getOwnerMarker(owner), createMarker(owner), owner.metadata.uid])];
}

/** Returns whether `owner` has inherited the marker of a previous object of the same name. */
export const isRestored = (owner: KubeObject): boolean => getOwnerMarker(owner) !== createMarker(owner);

/** Returns a patch that sets `annotation` to `marker`, or none if `object` has only a synthetic uid. */
export function buildMarkerPatches(object: KubeObject, annotation: string, marker: string): ObjectPatch[] {
  return isSyntheticUid(object.metadata.uid)
    ? []
    : [{ object, patch: { metadata: { annotations: { [annotation]: marker } } } }];
}
