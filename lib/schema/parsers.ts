/** Parsers for flags, annotations and ConfigMap values. Each throws an error that explains why its input is invalid. */
import { tryParseHostName } from "../kube/host_names.ts";
import { isDnsLabel, isDnsSubdomain, isQualifiedName } from "../kube/names.ts";
import { quote } from "../util/strings.ts";

const UNIT_MS: Readonly<Record<string, number>> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 36e5 };

/** Parses `input` as a Go duration, such as `1h30m`, and returns milliseconds. */
export function parseDuration(input: string): number {
  const parts = [...input.matchAll(/(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/gy)];
  if (input !== "0" && (!input || parts.map(([part]) => part).join("") !== input)) {
    throw new Error(`${quote(input)} is not a duration such as 5s, 10m or 1h30m`);
  }
  return parts.reduce((total, [, amount, unit = ""]) => total + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}

export function parseBoolean(input: string): boolean {
  if (/^(true|t|1|yes|on)$/i.test(input)) return true;
  if (/^(false|f|0|no|off)$/i.test(input)) return false;
  throw new Error(`${quote(input)} is neither true nor false`);
}

/** Returns a parser that matches its input against `choices`, case-insensitively. */
export function createEnumParser<const T extends string>(choices: readonly T[]): (input: string) => T {
  return (input) => {
    const choice = choices.find((candidate) => candidate.toLowerCase() === input.toLowerCase());
    if (choice === undefined) throw new Error(`${quote(input)} is not one of ${choices.join(", ")}`);
    return choice;
  };
}

/**
 * Returns a parser that accepts input which satisfies `predicate`. Its error message ends in "is not" and
 * `expectation`.
 */
export function createStringParser(
  predicate: (input: string) => boolean,
  expectation: string,
): (input: string) => string {
  return (input) => {
    if (!predicate(input)) throw new Error(`${quote(input)} is not ${expectation}`);
    return input;
  };
}

export const parseNamespaceName = createStringParser(isDnsLabel, "a namespace's name");

/** Parses `input` as a host name in a flag. Removes a leading dot, which users often write before a domain suffix. */
export function parseHostName(input: string): string {
  const { name, error } = tryParseHostName(input.trim().replace(/^\./, ""), { wildcard: true });
  if (name === undefined) throw new Error(`${quote(input)} ${error}`);
  return name;
}

export const parseObjectName = createStringParser(isDnsSubdomain, "an object's name");
export const parseAnnotationKey = createStringParser(
  (input) => isQualifiedName(input.toLowerCase()),
  "an annotation's key",
);
export const parseLabelKey = createStringParser(isQualifiedName, "a label's key");
export const parseImageName = createStringParser((input) => /^\w[\w.:/@-]*$/.test(input), "an image's name");

/** Splits `input` of the form `key=value` at the first `=`. The value is empty if there is no `=`. */
export function splitAssignment(input: string): [key: string, value: string] {
  const index = input.indexOf("=");
  return index < 0 ? [input, ""] : [input.slice(0, index).trim(), input.slice(index + 1).trim()];
}
