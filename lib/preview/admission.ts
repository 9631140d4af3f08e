/**
 * Admits input documents as the API server would: it selects the kinds that a controller uses, applies defaults and
 * validates.
 */
import {
  applyDerivedDefaults,
  defineOpenObject,
  getBuiltInSchema,
  METADATA_SCHEMA,
} from "../fake_apiserver/built_in_schemas.ts";
import { getObjectId } from "../fake_apiserver/identity.ts";
import { createSchemaError, validateMetadata } from "../fake_apiserver/metadata_validation.ts";
import { isSimilar } from "../fake_apiserver/spelling.ts";
import { applySchema, type Schema, type SchemaError } from "../fake_apiserver/structural_schema.ts";
import { Secret } from "../kube/kinds.ts";
import { formatObjectRef, getApiGroup, isKind, type Kind, type Manifest } from "../kube/objects.ts";
import type { Binding } from "../runtime/binding.ts";
import { type Converter, getConverters, hasVersion } from "../runtime/conversion.ts";
import { isSafeToQuote } from "../schema/parse.ts";
import { isJsonEqual, isRecord, type JsonRecord } from "../util/json.ts";
import { MASK, quote } from "../util/strings.ts";
import type { Document } from "./files.ts";
import type { Finding } from "./findings.ts";
import { mayContainSecret } from "./masking.ts";

export interface Input {
  readonly kind: Kind;
  readonly object: Manifest;
  readonly origin: string;
}

export interface AdmissionResult {
  /** The valid objects, keyed by `getObjectId`. */
  readonly inputs: ReadonlyMap<string, Input>;
  readonly findings: readonly Finding[];
}

interface TypedRecord extends JsonRecord {
  readonly apiVersion: string;
  readonly kind: string;
}

interface CrdSpec {
  readonly group?: string;
  readonly names?: { readonly kind?: string };
  readonly versions?: readonly { readonly name?: string; readonly schema?: { readonly openAPIV3Schema?: Schema } }[];
}

const MAX_ERRORS = 20;

function isTyped(value: unknown): value is TypedRecord {
  return isRecord(value) && typeof value.apiVersion === "string" && typeof value.kind === "string";
}

/**
 * Returns the schema of `kind`: from the CRD that Portico supplies, else from the kind's declaration, else a built-in
 * one.
 */
async function getSchema(kind: Kind, bindings: readonly Binding[]): Promise<Schema> {
  const name = bindings.find(({ primary }) => primary.kind === kind)?.watch.name;
  const crds = await Promise.all(bindings.map(({ watch }) => watch.name === name ? watch.install?.crds?.() ?? [] : []));
  const supplied = crds.flat().map(({ spec }) => spec as CrdSpec)
    .find(({ group, names }) => group === getApiGroup(kind) && names?.kind === kind.kind)
    ?.versions?.[0]?.schema?.openAPIV3Schema;
  const base: Schema = supplied ?? kind.schema ?? getBuiltInSchema(kind) ?? defineOpenObject({});
  // The status is not validated, because a controller wrote it, possibly under another version of the CRD.
  const status = { default: supplied?.properties?.status?.default };
  const properties = { ...base.properties, ...supplied && { status }, metadata: METADATA_SCHEMA };
  return { ...base, properties, required: [...base.required ?? [], "metadata"] };
}

/** Returns the errors in the metadata and Secret data of `object`, whose field types must already be valid. */
function validateValues(kind: Kind, object: Manifest): SchemaError[] {
  const { data } = object;
  return [
    ...validateMetadata(kind, object),
    ...Object.entries(isKind(Secret, kind) && isRecord(data) ? data : {})
      .filter(([, encoded]) => !/^[A-Za-z0-9+/\r\n]*={0,2}[\r\n]*$/.test(String(encoded)))
      .map(([key]) => createSchemaError(`data.${key}`, "", "base64")),
  ];
}

/**
 * Returns `value` with each null label, annotation and core `data` value replaced by an empty string, as the server
 * stores it.
 */
function replaceNullStrings(value: TypedRecord): TypedRecord {
  const fillNulls = (parent: JsonRecord, ...fields: string[]): JsonRecord => ({
    ...parent,
    ...Object.fromEntries(fields.flatMap((field) => {
      const map = parent[field];
      return isRecord(map) ? [[field, Object.fromEntries(Object.entries(map).map(([k, v]) => [k, v ?? ""]))]] : [];
    })),
  });
  const metadata = isRecord(value.metadata) ? fillNulls(value.metadata, "labels", "annotations") : value.metadata;
  return { ...value.apiVersion === "v1" ? fillNulls(value, "data", "stringData") as TypedRecord : value, metadata };
}

/**
 * Formats the invalid value for an error message. Returns a mask or the type's name if the value may be a credential.
 */
function formatErrorValue(
  kind: Kind,
  { field, value, expectsCollection = false }: SchemaError,
): string {
  if (mayContainSecret(kind, field)) return MASK;
  if (isSafeToQuote(field, value, expectsCollection)) return quote(value);
  return Array.isArray(value) ? "a list" : isRecord(value) ? "a map" : typeof value === "string" ? "a string" : MASK;
}

/**
 * Applies `schema` and the default `namespace` to `value`. Returns the object and at most `MAX_ERRORS` error messages.
 */
function validateObject(
  kind: Kind,
  schema: Schema,
  value: TypedRecord,
  namespace: string,
): { object: Manifest; messages: string[] } {
  const errors: SchemaError[] = [];
  const typed = applySchema(schema, replaceNullStrings(value), errors) as Manifest;
  const metadata = {
    ...isRecord(typed.metadata) && typed.metadata,
    name: String(typed.metadata?.name ?? "(no name)"),
    namespace: kind.clusterScoped ? undefined : String(typed.metadata?.namespace || namespace),
  };
  const object = { ...typed, apiVersion: kind.apiVersion, metadata };
  const messages = (errors.length > 0 ? errors : validateValues(kind, object)).slice(0, MAX_ERRORS)
    .map((error) => `${error.field} ${error.describe(formatErrorValue(kind, error))}`);
  return { object, messages };
}

/** Returns `value` converted to the storage version of its kind, or unchanged if no converter applies. */
function convertToStoredVersion(value: TypedRecord, converters: readonly Converter[]): TypedRecord {
  const converter = converters.find((candidate) =>
    isKind(candidate.kind, value) && hasVersion(candidate, value.apiVersion)
  );
  const stored = converter?.kind.apiVersion ?? value.apiVersion;
  return converter && stored !== value.apiVersion ? converter.convert(value as Manifest, stored) : value;
}

/**
 * Returns a finding if the type of `value` is not one of `kinds` but is probably intended to be, such as a misspelt
 * kind. Returns `undefined` for a known type and for an unrelated one.
 */
function diagnoseUnknownType(
  value: TypedRecord,
  bindings: readonly Binding[],
  kinds: readonly Kind[],
): Omit<Finding, "origin"> | undefined {
  const primaries = bindings.map(({ primary }) => primary.kind);
  // Istio serves each of its kinds in several versions, so only a primary kind's version is checked.
  const same = kinds.find((kind) => isKind(kind, value));
  if (same && (same.apiVersion === value.apiVersion || !primaries.includes(same))) return undefined;

  const formatType = ({ apiVersion, kind }: TypedRecord | Kind): string => `${quote(kind)} of ${quote(apiVersion)}`;
  const group = getApiGroup(value).trim();
  const sameNameKind = primaries.find(({ kind }) => kind.toLowerCase() === value.kind.trim().toLowerCase());
  // Another project may define a kind of the same name, as Argo CD does, but its API group contains a dot.
  const intendedKind = same ??
    kinds.find((kind) => isSimilar(value.kind, kind.kind) && isSimilar(group, getApiGroup(kind))) ??
    (group.includes(".") ? undefined : sameNameKind);
  if (intendedKind) {
    return {
      level: "invalid",
      message: `kind and apiVersion are ${formatType(value)}, but must be ${formatType(intendedKind)}`,
    };
  }
  if (sameNameKind) {
    return { level: "note", message: `${formatType(value)} is ignored, because it is not ${formatType(sameNameKind)}` };
  }
  if (bindings.some(({ watch, primary }) => watch.install?.crds && getApiGroup(primary.kind) === group)) {
    return { level: "note", message: `${formatType(value)} is ignored, because no controller reconciles that kind` };
  }
}

/**
 * Validates `documents` against the kinds of `bindings`, and returns the valid objects and the findings. `namespace` is
 * the default for objects without one. A later object replaces an earlier one of the same name, as with `kubectl
 * apply`.
 */
export async function admitDocuments(
  documents: readonly Document[],
  bindings: readonly Binding[],
  namespace: string,
): Promise<AdmissionResult> {
  const kinds = [
    ...bindings.map(({ primary }) => primary.kind),
    ...bindings.flatMap(({ sources }) => sources.map(({ kind }) => kind)),
  ];
  const schemas = new Map<Kind, Schema>();
  const inputs = new Map<string, Input>();
  const findings: Finding[] = [];
  const converters = getConverters(bindings.map(({ controller }) => controller));
  for (const { value: parsed, origin, fromDirectory } of documents) {
    const value = isTyped(parsed) ? convertToStoredVersion(parsed, converters) : parsed;
    if (!isTyped(value)) {
      const isStray = fromDirectory && !(isRecord(value) && ("kind" in value || "metadata" in value));
      const message = isStray
        ? "Ignored, because it is not a manifest"
        : "A manifest must be a map with apiVersion and kind";
      findings.push({ level: isStray ? "note" : "invalid", origin, message });
      continue;
    }
    const typeFinding = diagnoseUnknownType(value, bindings, kinds);
    const kind = typeFinding ? undefined : kinds.find((candidate) => isKind(candidate, value));
    if (typeFinding) findings.push({ ...typeFinding, origin });
    if (!kind) continue;

    const schema = schemas.get(kind) ?? await getSchema(kind, bindings);
    schemas.set(kind, schema);
    const { object, messages } = validateObject(kind, schema, value, namespace);
    const about = formatObjectRef(object);
    for (const message of messages) findings.push({ level: "invalid", origin, about, message });
    if (messages.length > 0) continue;
    const input = { kind, origin, object: applyDerivedDefaults(object) };
    const duplicate = inputs.get(getObjectId(object));
    if (duplicate && !isJsonEqual(duplicate.object, input.object)) {
      findings.push({
        level: "warning",
        origin,
        about,
        message: `It replaces the object of the same name at ${duplicate.origin}`,
      });
    }
    inputs.set(getObjectId(object), input);
  }
  return { inputs, findings };
}
