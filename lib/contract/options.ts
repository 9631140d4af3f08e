/** Declares options. The flag, environment variables, help and type of an option are derived from its declaration. */
import { createEnumParser, createStringParser, parseBoolean, parseDuration } from "../schema/parsers.ts";
import { quote } from "../util/strings.ts";

export interface OptionSettings {
  readonly help: string;
  /** The default value, in the syntax of the flag. */
  readonly default?: string;
  /** With `"online"`, the option is required only by commands that call external services. */
  readonly required?: true | "online";
  /** The placeholder for the value in help. */
  readonly placeholder?: string;
  /** @default the option's key, with hyphens */
  readonly flag?: string;
  /** Alternative names of the flag, which help omits. */
  readonly aliases?: readonly string[];
  /** Environment variables that are read if `PORTICO_<NAME>` is not set. */
  readonly env?: readonly string[];
  /** A secret option is never printed, and has no flag because other processes can read arguments. */
  readonly secret?: boolean;
}

export interface Option<T = unknown> extends OptionSettings {
  /** Whether the flag may be used without a value. */
  readonly isSwitch?: boolean;
  /**
   * Parses `inputs`, which has every occurrence in order and is empty if the option is unset. Throws if a value is
   * invalid.
   */
  parse(inputs: readonly string[], from: "flag" | "variable"): T;
}

export type Options = Readonly<Record<string, Option>>;
export type OptionValues<O extends Options> = { readonly [K in keyof O]: O[K] extends Option<infer T> ? T : never };

type Maybe<T, S> = S extends { default: string } | { required: true } ? T : T | undefined;
interface Range {
  readonly min?: number;
  readonly max?: number;
}

function createNumberParser(
  pattern: RegExp,
  description: string,
  { min = -Infinity, max = Number.MAX_SAFE_INTEGER }: Range,
): (input: string) => number {
  return (input) => {
    const value = Number(createStringParser((digits) => pattern.test(digits), description)(input));
    if (value < min || value > max) {
      throw new Error(`${quote(input)} is ${value < min ? `below ${min}` : `above ${max}`}`);
    }
    return value;
  };
}

/** Returns an option that uses its last occurrence. An empty value unsets an option that has no default. */
function createScalarOption<T, const S extends OptionSettings>(
  parseValue: (input: string) => T,
  settings: S,
): Option<Maybe<T, S>> {
  return {
    placeholder: "value",
    ...settings,
    parse(inputs) {
      const input = inputs.at(-1)?.trim() ?? settings.default;
      return (input || settings.default !== undefined ? parseValue(input ?? "") : undefined) as Maybe<T, S>;
    },
  };
}

export const option = {
  /** An option with a custom parser. */
  custom: createScalarOption,
  string: <const S extends OptionSettings>(settings: S): Option<Maybe<string, S>> =>
    createScalarOption(String, settings),
  choice: <const T extends string, const S extends OptionSettings>(
    choices: readonly T[],
    settings: S,
  ): Option<Maybe<T, S>> =>
    createScalarOption<T, S>(createEnumParser(choices), { placeholder: choices.join("|"), ...settings }),
  integer: <const S extends OptionSettings & Range>(settings: S): Option<Maybe<number, S>> =>
    createScalarOption<number, S>(createNumberParser(/^[-+]?\d+$/, "an integer", settings), {
      placeholder: "n",
      ...settings,
    }),
  number: <const S extends OptionSettings & Range>(settings: S): Option<Maybe<number, S>> =>
    createScalarOption<number, S>(createNumberParser(/^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i, "a number", settings), {
      placeholder: "n",
      ...settings,
    }),
  /** A duration, which is parsed to milliseconds. */
  duration: <const S extends OptionSettings>(settings: S): Option<Maybe<number, S>> =>
    createScalarOption<number, S>(parseDuration, { placeholder: "duration", ...settings }),
  /** A switch, which is false unless `default` is set. */
  boolean: (settings: OptionSettings): Option<boolean> => ({
    ...createScalarOption(parseBoolean, { default: "false", ...settings }),
    isSwitch: true,
  }),
  /** A repeatable option. Items are split on commas and whitespace unless `split` is false. Duplicates are removed. */
  list: <T>(
    parseValue: (item: string) => T,
    settings: OptionSettings & { readonly split?: false },
  ): Option<readonly T[]> => ({
    placeholder: "list",
    ...settings,
    parse(inputs, from) {
      const provided = inputs.length > 0 ? inputs : [settings.default ?? ""];
      const isUnsplit = settings.split === false && from === "flag";
      const items = provided.flatMap((input) => isUnsplit ? [input.trim()] : input.split(/[\s,]+/));
      return [...new Set(items.filter(Boolean).map((item) => parseValue(item)))];
    },
  }),
};
