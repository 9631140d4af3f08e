/**
 * Converts the schemas of Portico's CRDs into one JSON Schema that rejects the fields that the API server would prune.
 */
import type { Controller } from "../contract/controller.ts";
import { isRecord, type JsonRecord } from "../util/json.ts";
import { getWebhookAddress } from "./webhook.ts";

export interface KindVersion {
  readonly apiVersion: string;
  readonly kind: string;
  readonly schema: JsonRecord;
}

interface CrdSpec {
  readonly group: string;
  readonly names: { readonly kind: string };
  readonly versions: readonly { readonly name: string; readonly schema: { readonly openAPIV3Schema: JsonRecord } }[];
}

/** A CRD includes its older versions only if it is built with a webhook address. */
const PLACEHOLDER_WEBHOOK = getWebhookAddress({ name: "portico", namespace: "default" });

export async function listKindVersions(modules: readonly Controller[]): Promise<KindVersion[]> {
  const crds = (await Promise.all(modules.map(({ watch }) => watch.install?.crds?.(PLACEHOLDER_WEBHOOK) ?? []))).flat();
  return crds.flatMap(({ spec }) => {
    const { group, names: { kind }, versions } = spec as CrdSpec;
    return versions.map(({ name, schema }) => ({
      apiVersion: `${group}/${name}`,
      kind,
      schema: schema.openAPIV3Schema,
    }));
  });
}

function toStrictSchema(schema: unknown): unknown {
  if (!isRecord(schema)) return schema;
  const { properties, items, additionalProperties, type } = schema;
  const isClosed = isRecord(properties) && !schema["x-kubernetes-preserve-unknown-fields"];
  const types = schema["x-kubernetes-int-or-string"] ? ["integer", "string"] : type && [type];
  return {
    ...Object.fromEntries(
      Object.entries(schema).filter(([key]) => !key.startsWith("x-kubernetes-") && key !== "format"),
    ),
    // The API server treats null as an omitted field.
    type: Array.isArray(types) ? [...types, "null"] : undefined,
    properties: isRecord(properties)
      ? Object.fromEntries(Object.entries(properties).map(([name, field]) => [name, toStrictSchema(field)]))
      : undefined,
    items: toStrictSchema(items),
    additionalProperties: isClosed ? false : toStrictSchema(additionalProperties),
  };
}

/**
 * Returns a JSON Schema for `versions`. It accepts objects of any other kind, so that it can validate multi-document
 * files.
 */
export function buildJsonSchema(versions: readonly KindVersion[]): JsonRecord {
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    allOf: versions.map(({ apiVersion, kind, schema }) => ({
      if: {
        required: ["apiVersion", "kind"],
        properties: { apiVersion: { const: apiVersion }, kind: { const: kind } },
      },
      then: toStrictSchema(schema),
    })),
  };
}
