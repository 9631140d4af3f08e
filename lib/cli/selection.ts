/** Resolves the controllers that a command line selects, and their settings. */
import type { Controller, SelectedController } from "../contract/controller.ts";
import { type Option, option, type Options } from "../contract/options.ts";
import type { WatchSpec } from "../contract/watch.ts";
import { createEnumParser } from "../schema/parsers.ts";
import { UsageError } from "../util/usage_error.ts";
import type { Command, Invocation } from "./command.ts";
import { formatSettingName, type Inputs, readValues } from "./values.ts";

/** The modules that share one controller name, and the union of their options. */
export interface ControllerGroup extends Pick<SelectedController, "name" | "modules"> {
  readonly watch: WatchSpec;
  readonly declaredOptions: Options;
}

export function groupControllers(registry: readonly Controller[]): ControllerGroup[] {
  return [...Map.groupBy(registry, ({ watch }) => watch.name)].map(([name, modules]) => ({
    name,
    modules: modules as [Controller, ...Controller[]],
    watch: (modules[0] as Controller).watch,
    declaredOptions: Object.assign({}, ...modules.map(({ watch }) => watch.options)),
  }));
}

export function createControllersOption(
  command: Command,
  groups: readonly ControllerGroup[],
): Option<readonly string[]> {
  const names = groups.map(({ name }) => name);
  const excludedFromAll = groups.filter(({ modules }) => modules[0].inAll === "never").map(({ name }) => name);
  return option.list(createEnumParser([...names, "all"]), {
    help: `Any of ${names.join(", ")}, or all${
      excludedFromAll.length > 0 ? `, which excludes ${excludedFromAll.join(", ")}` : ""
    }`,
    ...command.controllers === "all" ? { default: "all" } : { required: true },
  });
}

function readControllerNames(command: Command, groups: readonly ControllerGroup[], inputs: Inputs): readonly string[] {
  if (command.controllers === "none") return [];
  const controllers = createControllersOption(command, groups);
  const names = readValues({ controllers }, inputs, []).values.controllers as readonly string[];
  if (names.length === 0) {
    throw new UsageError(`Specify the controllers, such as --controllers=${groups[0]?.name}. ${controllers.help}`);
  }
  return names;
}

/**
 * Returns the parsed options and the selected controllers for `command`. Throws a `UsageError` if a setting is invalid
 * or missing.
 */
export function resolveInvocation(
  command: Command,
  registry: readonly Controller[],
  inputs: Inputs,
  operands: readonly string[],
): Invocation<Options> {
  const groups = groupControllers(registry);
  const names = readControllerNames(command, groups, inputs);
  const selectedGroups = groups.filter(({ name, modules }) =>
    names.includes(name) || (names.includes("all") && modules[0].inAll !== "never")
  );
  const { values: options, providedSettings } = readValues(
    command.options,
    inputs,
    selectedGroups.flatMap(({ watch }) => watch.upstream?.envPrefix ?? []),
  );
  const { action, online } = command.getMissingSettingPolicy?.(options) ?? { action: "reject", online: true };
  const controllers: SelectedController[] = [];
  const skipped: string[] = [];
  for (const { name, modules, watch, declaredOptions } of selectedGroups) {
    const own = readValues(declaredOptions, inputs, [watch.upstream?.envPrefix ?? []].flat());
    const missingOption = Object.entries(declaredOptions).find(([key, { required }]) =>
      own.values[key] === undefined && (required === true || (required === "online" && online))
    );
    const missingMessage = missingOption &&
      `The ${name} controller needs ${formatSettingName(...missingOption)}: ${missingOption[1].help}`;
    if (missingMessage && (action === "reject" || (action === "skip" && names.includes(name)))) {
      throw new UsageError(missingMessage);
    }
    if (missingMessage && action === "skip") {
      skipped.push(missingMessage);
      continue;
    }
    const optionError = missingMessage
      ? undefined
      : modules.map((module) => module.watch.validateOptions?.(own.values)).find(Boolean);
    if (optionError) throw new UsageError(optionError);
    controllers.push({ name, modules, options: own.values, registry });
    providedSettings.push(
      ...own.providedSettings.filter(({ flag }) => !providedSettings.some((other) => other.flag === flag)),
    );
  }
  return { options, controllers, skipped, operands, providedSettings, registry };
}
