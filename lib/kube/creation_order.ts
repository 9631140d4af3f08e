import { compareStrings } from "../util/strings.ts";
import type { KubeObject } from "./objects.ts";

/** Sorts after every timestamp, so an object that is not stored yet counts as the newest. */
const MISSING_TIMESTAMP = "~";

/**
 * Orders objects from oldest to newest. Timestamps have one-second resolution, so ties are common; they are ordered by
 * namespace, then by name.
 */
export function compareByCreationTime({ metadata: a }: KubeObject, { metadata: b }: KubeObject): number {
  return compareStrings(a.creationTimestamp ?? MISSING_TIMESTAMP, b.creationTimestamp ?? MISSING_TIMESTAMP) ||
    compareStrings(a.namespace ?? "", b.namespace ?? "") || compareStrings(a.name, b.name);
}
