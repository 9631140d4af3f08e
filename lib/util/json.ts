import { hash } from "node:crypto";

export type JsonRecord = Readonly<Record<string, unknown>>;

export function isRecord(value: unknown): value is JsonRecord {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * Returns the own property `key` of `record`, so that a user-defined key such as `constructor` ignores the prototype.
 */
export function getOwn<T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

/**
 * Serializes `value` as JSON with sorted keys, so equal values produce equal strings. Stored hashes depend on this
 * format.
 */
export function toCanonicalJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(toCanonicalJson).join(",")}]`;
  if (!isRecord(value)) return JSON.stringify(value) ?? "null";
  let members = "";
  for (const key of Object.keys(value).sort()) {
    if (value[key] !== undefined) members += `${members && ","}${JSON.stringify(key)}:${toCanonicalJson(value[key])}`;
  }
  return `{${members}}`;
}

/** Returns the SHA-256 digest of `input` in hexadecimal. */
export function sha256(input: string): string {
  return hash("sha256", input);
}

/** Returns whether `a` and `b` are equal as JSON, ignoring key order and properties whose value is `undefined`. */
export function isJsonEqual(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) {
    return Array.isArray(b) && a.length === b.length && a.every((item, i) => isJsonEqual(item, b[i]));
  }
  if (!isRecord(a) || !isRecord(b)) return false;
  return Object.keys(a).every((key) => isJsonEqual(a[key], getOwn(b, key))) &&
    Object.keys(b).every((key) => b[key] === undefined || Object.hasOwn(a, key));
}

/** Returns `target` with the JSON merge patch (RFC 7386) `patch` applied. Does not mutate `target`. */
export function applyMergePatch(target: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return patch;
  const merged = new Map(isRecord(target) ? Object.entries(target) : []);
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) merged.delete(key);
    else if (value !== undefined) merged.set(key, applyMergePatch(merged.get(key), value));
  }
  return Object.fromEntries(merged);
}

/** Returns `value`, or `undefined` if it has no keys. Use it for fields that must be omitted instead of sent empty. */
export function omitIfEmpty<T extends object>(value: T | undefined): T | undefined {
  return value && Object.keys(value).length > 0 ? value : undefined;
}
