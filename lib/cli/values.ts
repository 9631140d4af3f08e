/**
 * Resolves each option's value, in order of precedence: its flag, `PORTICO_<NAME>`, the upstream controller's variable,
 * the default.
 */
import type { AnyOptionValues } from "../contract/controller.ts";
import type { Option, Options } from "../contract/options.ts";
import { getErrorMessage } from "../util/strings.ts";
import { UsageError } from "../util/usage_error.ts";
import type { ProvidedSetting } from "./command.ts";

export interface Inputs {
  /** The values of every occurrence of each flag, keyed by its primary name. */
  readonly flags: ReadonlyMap<string, readonly string[]>;
  getEnv(name: string): string | undefined;
}

export function getFlagName(key: string, option: Option): string {
  return option.flag ?? key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

export function listVariableNames(key: string, option: Option, prefixes: readonly string[] = []): string[] {
  const name = getFlagName(key, option).toUpperCase().replaceAll("-", "_");
  return [`PORTICO_${name}`, ...prefixes.map((prefix) => prefix + name), ...option.env ?? []];
}

/** Returns the option's name for messages: its flag, or its environment variable if it is secret. */
export function formatSettingName(key: string, option: Option): string {
  return option.secret ? listVariableNames(key, option).at(-1) ?? key : `--${getFlagName(key, option)}`;
}

function findSetting(key: string, option: Option, inputs: Inputs, prefixes: readonly string[]): ProvidedSetting {
  const flag = getFlagName(key, option);
  const values = inputs.flags.get(flag);
  if (values) return { flag, values };
  const variable = listVariableNames(key, option, prefixes).find((name) => inputs.getEnv(name)?.trim());
  return { flag, variable, values: variable ? [inputs.getEnv(variable) ?? ""] : [] };
}

/**
 * Parses `options` from `inputs`, and returns the values and the settings that the user provided. `prefixes` are the
 * upstream controllers' variable prefixes. Throws a `UsageError` if a value is invalid.
 */
export function readValues(
  options: Options,
  inputs: Inputs,
  prefixes: readonly string[],
): { values: AnyOptionValues; providedSettings: ProvidedSetting[] } {
  const providedSettings: ProvidedSetting[] = [];
  const entries = Object.entries(options).map(([key, option]) => {
    const found = findSetting(key, option, inputs, prefixes);
    if (found.values.length > 0 && !option.secret) providedSettings.push(found);
    try {
      return [key, option.parse(found.values, found.variable ? "variable" : "flag")];
    } catch (error) {
      const reason = option.secret ? "its value is malformed" : getErrorMessage(error);
      throw new UsageError(`Cannot use ${found.variable ?? `--${found.flag}`}: ${reason}`);
    }
  });
  return { values: Object.fromEntries(entries), providedSettings };
}

/** Returns the allowed values of an option, or `undefined` if its placeholder does not list them. */
export function getChoices({ placeholder }: Option): string[] | undefined {
  return placeholder?.includes("|") ? placeholder.split("|") : undefined;
}
