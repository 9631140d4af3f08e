/** Applies a structural schema as the API server does: drops nulls, sets defaults and rejects invalid values. */
import { getOwn, isJsonEqual, isRecord } from "../util/json.ts";
import { quote } from "../util/strings.ts";
import { isSimilar } from "./spelling.ts";

export interface Schema {
  readonly type?: string;
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly additionalProperties?: Schema | boolean;
  readonly items?: Schema;
  readonly required?: readonly string[];
  readonly enum?: readonly unknown[];
  readonly default?: unknown;
  readonly nullable?: boolean;
  readonly minimum?: number;
  readonly maximum?: number;
  readonly minLength?: number;
  readonly maxLength?: number;
  readonly minItems?: number;
  readonly maxItems?: number;
  /** Replaces a CRD's `pattern`. `name` describes a matching value in error messages. */
  readonly form?: { readonly pattern: RegExp; readonly name: string };
  readonly "x-kubernetes-int-or-string"?: boolean;
  readonly "x-kubernetes-preserve-unknown-fields"?: boolean;
}

export interface SchemaError {
  /** The path of the field, such as `spec.ports[0].port`. */
  readonly field: string;
  /** Returns the message that follows the field's path. `formattedValue` is the quoted value, or a mask. */
  describe(formattedValue: string): string;
  readonly value?: unknown;
  readonly expectsCollection?: boolean;
}

const TYPES: Readonly<Record<string, readonly [name: string, fits: (value: unknown) => boolean]>> = {
  string: ["a string", (value) => typeof value === "string"],
  integer: ["an integer", Number.isInteger],
  number: ["a number", (value) => typeof value === "number"],
  boolean: ["true or false", (value) => typeof value === "boolean"],
  array: ["a list", Array.isArray],
  object: ["a map", isRecord],
};

/**
 * Returns the description of the first constraint of `schema` that `value` violates, or `undefined` if there is none.
 */
function getViolatedConstraint(schema: Schema, value: unknown): string | undefined {
  const [name, matchesType] = getOwn(TYPES, schema.type ?? "") ?? [];
  if (matchesType && !matchesType(value)) {
    return schema.type === "string" && typeof value !== "object" ? "a string, in quotes" : name;
  }
  if (schema["x-kubernetes-int-or-string"] && typeof value !== "string" && !Number.isInteger(value)) {
    return "an integer or a string";
  }
  if (schema.enum && !schema.enum.some((choice) => isJsonEqual(choice, value))) {
    return `one of ${schema.enum.map(quote).join(", ")}`;
  }
  if (schema.form && !schema.form.pattern.test(String(value))) return schema.form.name;
  const [size, minimum, maximum, unit] = typeof value === "string"
    ? [value.length, schema.minLength, schema.maxLength, " characters long"]
    : Array.isArray(value)
    ? [value.length, schema.minItems, schema.maxItems, " items long"]
    : [Number(typeof value === "number" ? value : NaN), schema.minimum, schema.maximum, ""];
  if (minimum !== undefined && size < minimum) return `at least ${minimum}${unit}`;
  if (maximum !== undefined && size > maximum) return `at most ${maximum}${unit}`;
}

/**
 * Returns `value` as the server would store it, and appends each violation of `schema` to `errors`. `field` is the path
 * of `value`. A CRD's patterns and CEL rules are not checked.
 */
export function applySchema(schema: Schema, value: unknown, errors: SchemaError[], field = ""): unknown {
  const constraint = value === null && schema.nullable ? undefined : getViolatedConstraint(schema, value);
  if (constraint) {
    const expectsCollection = schema.type === "array" || schema.type === "object";
    errors.push({
      field,
      value,
      expectsCollection,
      describe: (formattedValue) => `is ${formattedValue}, but must be ${constraint}`,
    });
    return value;
  }
  const { items, properties, additionalProperties, required = [] } = schema;
  if (Array.isArray(value) && items) return value.map((item, i) => applySchema(items, item, errors, `${field}[${i}]`));
  if (!isRecord(value) || !(properties || isRecord(additionalProperties))) return value;

  const getChildPath = (key: string): string => field ? `${field}.${key}` : key;
  const getChildSchema = (key: string): Schema | undefined =>
    getOwn(properties, key) ?? (typeof additionalProperties === "object" ? additionalProperties : undefined);
  const entries = new Map(
    Object.entries(value).filter(([key, item]) => item !== null || getChildSchema(key)?.nullable),
  );
  for (const [key, { default: fallback }] of Object.entries(properties ?? {})) {
    if (fallback !== undefined && !entries.has(key)) entries.set(key, fallback);
  }
  for (const key of required) {
    if (!entries.has(key)) errors.push({ field: getChildPath(key), describe: () => "is required" });
  }
  for (const [key, item] of entries) {
    const childSchema = getChildSchema(key);
    const suggestion = !childSchema &&
      Object.keys(properties ?? {}).find((name) =>
        name.toLowerCase() === key.toLowerCase() || (!Object.hasOwn(value, name) && isSimilar(key, name))
      );
    if (childSchema) entries.set(key, applySchema(childSchema, item, errors, getChildPath(key)));
    else if (suggestion) {
      errors.push({ field: getChildPath(key), describe: () => `is not a known field. Write ${suggestion}` });
    } else if (!schema["x-kubernetes-preserve-unknown-fields"] && !additionalProperties) {
      errors.push({ field: getChildPath(key), describe: () => "is not a known field" });
    }
  }
  return Object.fromEntries(entries);
}
