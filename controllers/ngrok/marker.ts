/**
 * Reads and writes the owner marker: two additional keys in the metadata of an item at ngrok, which store the owner's
 * name and initial uid. In memory a marker is the string `namespace/name/uid`. Release 0.1 wrote only the uid.
 */
import { isRecord, type JsonRecord } from "../../lib/util/mod.ts";

const UID_KEY = "portico-owner";
const NAME_KEY = "portico-name";

/** The marker of a reservation that must never be released. */
export const RETAINED = "retained";

/** Returns the `namespace/name` in `marker`, or an empty string if it has none. */
export const getMarkerOwnerKey = (marker: string): string => marker.slice(0, Math.max(0, marker.lastIndexOf("/")));

function parseJsonRecord(metadata: string): JsonRecord | undefined {
  try {
    const value: unknown = JSON.parse(metadata);
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Returns `metadata` with `marker` added. The keys are appended to the user's string, because parsing and serializing
 * it would round large numbers.
 */
export function addMarker(metadata: string, marker: string): string {
  const keys = { [UID_KEY]: marker.slice(marker.lastIndexOf("/") + 1), [NAME_KEY]: getMarkerOwnerKey(marker) };
  const record = metadata === "" ? {} : parseJsonRecord(metadata);
  if (!record) return JSON.stringify({ value: metadata, ...keys });
  const serializedKeys = JSON.stringify(keys);
  // The last of two duplicate keys takes precedence, so a user cannot specify another owner.
  return Object.keys(record).length === 0
    ? serializedKeys
    : `${metadata.trimEnd().slice(0, -1)},${serializedKeys.slice(1)}`;
}

/** Returns the marker in an item's `metadata`, or `undefined` if it has none. */
export function parseMarker({ metadata }: { readonly metadata: string }): string | undefined {
  const record = metadata.includes(UID_KEY) ? parseJsonRecord(metadata) : undefined;
  const [uid, name] = [record?.[UID_KEY], record?.[NAME_KEY]];
  if (typeof uid !== "string") return undefined;
  return typeof name === "string" && name ? `${name}/${uid}` : uid;
}
