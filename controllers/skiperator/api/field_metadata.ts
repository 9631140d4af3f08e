/**
 * Compatibility metadata on the fields of a spec schema, and the functions that are derived from it. The metadata is
 * not part of the CRD.
 *
 * A field without metadata has the safe behaviour, so a field that is added to a schema usually needs none:
 * - Its default value is omitted from fingerprints, so installing the CRD that has it changes no stored fingerprint.
 * - It counts as affecting pods.
 * - It does not count as a use of a new field, whether it is set or not.
 *
 * Fingerprints are stored on workloads. Adding or removing `withHashedDefault` or `excludeFromPods` on a released field
 * changes them, which can restart pods.
 */
import type * as v from "valibot";
import { withDefault } from "../../../lib/schema/mod.ts";
import { getOwn, isJsonEqual, isRecord, type JsonRecord } from "../../../lib/util/mod.ts";

interface FieldMetadata {
  /** `true` selects the default test, `isSet`. */
  readonly isNew?: true | ((value: unknown) => boolean);
  readonly isDefaultHashed?: true;
  readonly isExcludedFromPods?: true;
}

/** The properties of valibot's optional, object and array schemas that are traversed. `v.pipe` preserves them. */
interface SchemaNode extends v.GenericSchema {
  readonly wrapped?: SchemaNode;
  readonly default?: unknown;
  readonly entries?: Readonly<Record<string, SchemaNode>>;
  readonly item?: SchemaNode;
  readonly fieldMetadata?: FieldMetadata;
}

function getMetadata(field: SchemaNode | undefined): FieldMetadata {
  return field ? { ...getMetadata(field.wrapped), ...field.fieldMetadata } : {};
}

function addMetadata<Field extends v.GenericSchema>(field: Field, metadata: FieldMetadata): Field {
  return { ...field, fieldMetadata: { ...getMetadata(field), ...metadata } };
}

function unwrapOptional(field: SchemaNode): SchemaNode {
  return field.wrapped ? unwrapOptional(field.wrapped) : field;
}

/**
 * Returns `field`, marked as new: a spec that uses it cannot have been written for Skiperator 1. `isUsed` receives the
 * parsed value, which is `undefined` if the field is absent from its parent. By default, the field is used if its value
 * is not absent, `false`, empty or the default.
 */
export function markNew<Field extends v.GenericSchema>(
  field: Field,
  isUsed?: (value: v.InferOutput<Field>) => boolean,
): Field {
  return addMetadata(field, { isNew: isUsed ?? true });
}

/** Like `withDefault`, but the default value stays in fingerprints, because stored fingerprints include it. */
export function withHashedDefault<In, Out>(
  ...args: Parameters<typeof withDefault<In, Out>>
): ReturnType<typeof withDefault<In, Out>> {
  return addMetadata(withDefault<In, Out>(...args), { isDefaultHashed: true });
}

/** Returns the top-level `field`, marked as having no effect on the pod template. */
export function excludeFromPods<Field extends v.GenericSchema>(field: Field): Field {
  return addMetadata(field, { isExcludedFromPods: true });
}

/**
 * Returns whether `value` is the default of `field`. The defaults that the API server adds inside `value` are ignored.
 */
function isDefaultValue(field: SchemaNode, value: unknown): boolean {
  return isJsonEqual(omitNestedDefaults(field, value), omitNestedDefaults(field, field.default));
}

function omitNestedDefaults(field: SchemaNode, value: unknown): unknown {
  const { entries, item } = unwrapOptional(field);
  if (item && Array.isArray(value)) return value.map((element) => omitNestedDefaults(item, element));
  return entries && isRecord(value) ? omitUnhashedDefaults(field, value) : value;
}

/** Returns `object` without the fields, at any depth, that equal their default in `schema`, unless it is hashed. */
export function omitUnhashedDefaults(schema: SchemaNode, object: JsonRecord): JsonRecord {
  const { entries } = unwrapOptional(schema);
  return Object.fromEntries(
    Object.entries(object).flatMap(([key, value]) => {
      const field = getOwn(entries, key);
      if (!field) return [[key, value]];
      const isOmitted = field.default !== undefined && !getMetadata(field).isDefaultHashed &&
        isDefaultValue(field, value);
      return isOmitted ? [] : [[key, omitNestedDefaults(field, value)]];
    }),
  );
}

/** Returns whether `value` is not absent, `false`, empty or the default of `field`. */
function isSet(field: SchemaNode, value: unknown): boolean {
  const content = omitNestedDefaults(field, value) ?? false;
  const isEmpty = typeof content === "object" ? Object.keys(content).length === 0 : content === "" || content === false;
  return !isEmpty && !isDefaultValue(field, value);
}

/** Returns whether the parsed `value` uses a field of `schema`, at any depth, that is marked with `markNew`. */
export function usesFieldMarkedNew(schema: SchemaNode, value: unknown): boolean {
  const { isNew } = getMetadata(schema);
  if (isNew === true ? isSet(schema, value) : isNew?.(value)) return true;
  const { entries = {}, item } = unwrapOptional(schema);
  if (item && Array.isArray(value)) return value.some((element) => usesFieldMarkedNew(item, element));
  return isRecord(value) &&
    Object.entries(entries).some(([key, field]) => usesFieldMarkedNew(field, getOwn(value, key)));
}

/** Returns `object` without the top-level fields that `schema` marks with `excludeFromPods`. */
export function omitNonPodFields(schema: SchemaNode, object: JsonRecord): JsonRecord {
  const { entries } = unwrapOptional(schema);
  return Object.fromEntries(
    Object.entries(object).filter(([key]) => !getMetadata(getOwn(entries, key)).isExcludedFromPods),
  );
}
