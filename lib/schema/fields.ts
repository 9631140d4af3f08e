/**
 * Schema constructors. A kind's schema defines its type, defaults, validation and CRD.
 *
 * The constraints of `checkedString`, `integer` and `list` are custom checks, which are omitted from the CRD. An object
 * that an earlier CRD admitted can therefore still be stored, and the controller reports its errors. valibot's built-in
 * actions and `withRules` are included in the CRD.
 */
import * as v from "valibot";
import { isRecord, type JsonRecord } from "../util/json.ts";

export type Schema<In, Out = In> = v.GenericSchema<In, Out>;

export const MAX_INT32 = 2 ** 31 - 1;
export const NOT_A_MAP = "is not a map";
const MAX_ITEMS = 1000;

export function withDescription<In, Out>(schema: Schema<In, Out>, description: string): Schema<In, Out> {
  return v.pipe(schema, v.description(description));
}

export function optional<In, Out>(
  schema: Schema<In, Out>,
  description: string,
): v.OptionalSchema<Schema<In, Out>, undefined> {
  return v.optional(withDescription(schema, description));
}

export function withDefault<In, Out>(
  schema: Schema<In, Out>,
  defaultValue: NoInfer<In>,
  description: string,
): v.OptionalSchema<Schema<In, Out>, In & NonNullable<unknown>> {
  return v.optional(withDescription(schema, description), defaultValue as In & NonNullable<unknown>);
}

/** Returns a schema for strings that satisfy `predicate`. The error message is "is not" followed by `expectation`. */
export function checkedString(predicate: (value: string) => boolean, expectation: string): Schema<string> {
  return v.pipe(v.string(), v.check(predicate, `is not ${expectation}`));
}

export const nonEmptyString: Schema<string> = v.pipe(v.string(), v.check((value) => value !== "", "must not be empty"));

export function integer(min: number, max = MAX_INT32): Schema<number> {
  const message = `is not an integer from ${min} to ${max}`;
  return v.pipe(v.number(message), v.integer(message), v.check((value) => value >= min && value <= max, message));
}

/** Like `integer`, but the CRD also enforces `minimum` and `maximum`. */
export function boundedInteger(minimum: number, maximum = MAX_INT32): Schema<number> {
  return v.pipe(integer(minimum, maximum), v.metadata({ minimum, maximum }));
}

export function list<In, Out>(item: Schema<In, Out>): Schema<In[], Out[]> {
  return v.pipe(v.array(item), v.check((items) => items.length <= MAX_ITEMS, `has more than ${MAX_ITEMS} items`));
}

/**
 * Like `list`, but the CRD also enforces `limit`, which the API server needs to estimate the cost of a CEL rule on the
 * items.
 */
export function boundedList<In, Out>(item: Schema<In, Out>, limit: number): Schema<In[], Out[]> {
  return v.pipe(v.array(item), v.maxLength(limit, `has more than ${limit} items`));
}

export interface ValidationRule<T> {
  /** Completes a sentence whose subject is the field. */
  readonly message: string;
  /** The CEL expression that the API server evaluates. */
  readonly cel: string;
  /**
   * Evaluates the rule on `value`, for files and for objects stored under another CRD. A rule that uses `oldSelf` omits
   * it.
   */
  isSatisfied?(value: T): boolean;
}

/** Returns `schema` with `rules` added, both as checks and as CEL rules that the API server enforces at admission. */
export function withRules<In, Out>(
  schema: Schema<In, Out>,
  ...rules: readonly ValidationRule<NoInfer<Out>>[]
): Schema<In, Out> {
  const findViolatedRule = (value: Out): ValidationRule<Out> | undefined =>
    rules.find((rule) => rule.isSatisfied?.(value) === false);
  return v.pipe(
    schema,
    v.check((value) => !findViolatedRule(value), ({ input }) => findViolatedRule(input)?.message ?? ""),
    v.metadata({ "x-kubernetes-validations": rules.map(({ cel, message }) => ({ rule: cel, message })) }),
  );
}

/**
 * Returns a schema for a value that valibot cannot describe. `crd` is its OpenAPI schema. `validate` returns an error
 * message, or `undefined` for a valid value. `expectedType` becomes the `expected` field of an issue; with "Object",
 * `parseInput` never quotes a string value.
 */
export function customField<T>(
  crd: JsonRecord,
  validate: (value: unknown) => string | undefined,
  expectedType: "Object" | "unknown" = "unknown",
): Schema<T> {
  const custom = v.custom<T>((value) => !validate(value), ({ input }) => validate(input) ?? "");
  const schema: Schema<T> = { ...custom, expects: expectedType };
  return v.pipe(schema, v.metadata({ crd }));
}

/**
 * Returns a schema for a map with user-defined keys. Unlike `v.record`, it preserves keys such as `constructor`.
 * `values` is the OpenAPI schema of the values, which are unrestricted if it is omitted. `validate` returns the error
 * message for an invalid entry.
 */
export function mapField<T>(
  values?: JsonRecord,
  validate: (key: string, value: unknown) => string | undefined = () => undefined,
): Schema<Readonly<Record<string, T>>> {
  const shape = values ? { additionalProperties: values } : { "x-kubernetes-preserve-unknown-fields": true };
  const validateMap = (map: unknown): string | undefined =>
    isRecord(map) ? Object.entries(map).map(([key, item]) => validate(key, item)).find(Boolean) : NOT_A_MAP;
  return customField({ type: "object", ...shape }, validateMap, "Object");
}
