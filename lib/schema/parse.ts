/** Validates user input against a valibot schema, and reports the path of each invalid field. */
import * as v from "valibot";
import { isRecord } from "../util/json.ts";
import { createFieldError, type FieldError, InvalidInput } from "./invalid_input.ts";

const MAX_DEPTH = 32;

function exceedsDepth(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth < 0 || Object.values(value).some((item) => exceedsDepth(item, depth - 1));
}

/**
 * Returns `value` without `null` properties. The API server drops them, so in a file they also mean that the field is
 * unset.
 */
function removeNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(removeNulls);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([, item]) => item !== null);
  return Object.fromEntries(entries.map(([key, item]) => [key, removeNulls(item)]));
}

/**
 * Returns whether an error message may quote the invalid `value` of `field`. A map or a list may contain credentials,
 * and so may a string where `expectsCollection` is set, as in `env: [PASSWORD=x]`. Environment variable values and
 * command arguments often contain secrets.
 */
export function isSafeToQuote(field: string, value: unknown, expectsCollection: boolean): boolean {
  if (typeof value === "object" && value !== null) return false;
  return !(expectsCollection && typeof value === "string") &&
    !/\.(env\[\d+\]\.value|(command|args)\[\d+\])$/.test(field);
}

function toFieldError({ path, expected, input, message }: v.BaseIssue<unknown>, root: string): FieldError {
  const field = root + (path ?? []).map(({ key }) => typeof key === "number" ? `[${key}]` : `.${key}`).join("");
  if (expected === "never") return { field, rule: "is not a known field", isUnknown: true };
  if (input === undefined) return { field, rule: "is required" };
  const expectsCollection = expected === "Array" || expected === "Object";
  if (isSafeToQuote(field, input, expectsCollection)) return { field, value: input, rule: message };
  const needsQuotes = expected === "string" && typeof input !== "object";
  return { field, rule: needsQuotes ? "is not a string. Put it in quotes" : message };
}

/** Returns the message for a schema or check that defines none. valibot's default message would quote the value. */
function getDefaultMessage({ kind, type, expected }: v.BaseIssue<unknown>): string {
  if (type === "picklist") return `is not one of ${expected}`;
  if (kind === "schema") return `is not of type ${expected?.toLowerCase()}`;
  return `fails the check ${[type, expected].join(" ").trim()}`;
}

/**
 * Returns `value` parsed with `schema`, or throws `InvalidInput`. A missing `value` is parsed as an empty map. `field`
 * is the path of `value` in its object.
 */
export function parseInput<T>(schema: v.GenericSchema<unknown, T>, value: unknown, field = "spec"): T {
  if (exceedsDepth(value, MAX_DEPTH)) throw createFieldError(field, undefined, `nests deeper than ${MAX_DEPTH} levels`);
  const result = v.safeParse(schema, removeNulls(value ?? {}), { message: getDefaultMessage, abortPipeEarly: true });
  if (result.success) return result.output;
  const [first, ...others] = result.issues;
  throw new InvalidInput(toFieldError(first, field), others.map((issue) => toFieldError(issue, field)));
}
