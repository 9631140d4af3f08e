/** Validation that the three kinds share. The CRDs validate very little, and input files are not validated at all. */
import { tryParseHostName } from "../../lib/kube/mod.ts";
import { createFieldError } from "../../lib/schema/mod.ts";
import { isRecord } from "../../lib/util/mod.ts";
import { getOwnerMarker } from "./identity.ts";
import type { Owner } from "./kinds.ts";
import { addMarker } from "./marker.ts";
import { findUnknownField } from "./unknown_fields.ts";

const MAX_DESCRIPTION_BYTES = 255;
const MAX_METADATA_BYTES = 4096;

export function rejectUnknownFields(owner: Owner): void {
  const field = findUnknownField(owner);
  if (field) throw createFieldError(field, undefined, "is not a known field");
}

/**
 * Returns `spec` with each `metadata` map serialized as JSON. The newer operator's CRDs accept a map, but ngrok stores
 * a string.
 */
export function stringifyMetadata(spec: unknown): unknown {
  if (!isRecord(spec)) return spec;
  return {
    ...spec,
    ...isRecord(spec.metadata) && { metadata: JSON.stringify(spec.metadata) },
    ...Array.isArray(spec.rules) && { rules: spec.rules.map(stringifyMetadata) },
  };
}

export interface DescriptiveFields {
  readonly description: string;
  readonly metadata: string;
}

/**
 * Returns the description and metadata to send, with the marker of `owner` if provided. Throws `InvalidInput` for
 * `field` if either is too long.
 */
export function buildDescriptiveFields(
  field: string,
  { description, metadata }: DescriptiveFields,
  owner?: Owner,
): DescriptiveFields {
  const markedMetadata = owner ? addMarker(metadata, getOwnerMarker(owner)) : metadata;
  const countBytes = (value: string): number => new TextEncoder().encode(value).length;
  if (countBytes(description) > MAX_DESCRIPTION_BYTES) {
    throw createFieldError(`${field}.description`, description, `is longer than ${MAX_DESCRIPTION_BYTES} bytes`);
  }
  if (countBytes(markedMetadata) > MAX_METADATA_BYTES) {
    const violation = `is longer than ${MAX_METADATA_BYTES} bytes${owner ? " with the owner marker" : ""}`;
    throw createFieldError(`${field}.metadata`, metadata, violation);
  }
  return { description, metadata: markedMetadata };
}

export function assertMaxLength(limit: number, field: string, items: readonly unknown[]): void {
  if (items.length > limit) {
    throw createFieldError(field, undefined, `has ${items.length} entries; the limit is ${limit}`);
  }
}

/**
 * Returns the normalized host if `value` is a DNS name with several labels, optionally a wildcard, or else `undefined`.
 */
export function parseReservableHost(value: string): string | undefined {
  const { name } = tryParseHostName(value, { wildcard: true });
  return name?.replace(/^\*\./, "").includes(".") ? name : undefined;
}
