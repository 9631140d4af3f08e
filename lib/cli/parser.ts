/** The only module that imports commander. It collects flags as strings, which `values.ts` parses. */
import { Command as Program, CommanderError, Option as Flag } from "commander";
import type { Controller } from "../contract/controller.ts";
import type { Option, Options } from "../contract/options.ts";
import { UsageError } from "../util/usage_error.ts";
import type { Command } from "./command.ts";
import { type ControllerGroup, createControllersOption, groupControllers } from "./selection.ts";
import { IGNORED_FLAGS, processOptions } from "./settings.ts";
import { formatSettingName, getFlagName } from "./values.ts";

export interface ParsedArguments {
  readonly command: Command;
  readonly flags: ReadonlyMap<string, readonly string[]>;
  readonly operands: readonly string[];
}

const SUMMARY = "Takes Kubernetes workloads to public host names, with DNS and TLS.";
const FOOTER =
  "\nEvery flag also reads PORTICO_<NAME>, such as PORTICO_LOG_LEVEL. Add --controllers=NAME for one controller's flags.";

function describeOption({ help, required, default: value, isSwitch }: Option): string {
  if (required) return `${help} (required)`;
  return value && !(isSwitch && value === "false") ? `${help} (default: ${value})` : help;
}

function addOptions(
  program: Program,
  options: Options,
  heading: string | undefined,
  flags: Map<string, string[]>,
  shortFlags: Command["shortFlags"] = {},
): void {
  for (const [key, option] of Object.entries(options)) {
    const flag = getFlagName(key, option);
    if (option.secret && heading) {
      program.addHelpText("after", `\n${formatSettingName(key, option)}: ${describeOption(option)}`);
    }
    if (option.secret) continue;
    for (const spelling of [flag, ...option.aliases ?? []]) {
      const shortFlag = spelling === flag && shortFlags[key] ? `-${shortFlags[key]}, ` : "";
      const placeholder = option.isSwitch ? "[boolean]" : `<${option.placeholder}>`;
      const declaredOptions = new Flag(`${shortFlag}--${spelling} ${placeholder}`, describeOption(option)).hideHelp(
        !heading || spelling !== flag,
      );
      program.addOption(declaredOptions.helpGroup(heading ?? ""));
      program.on(
        `option:${spelling}`,
        (value: string | null) => flags.set(flag, [...flags.get(flag) ?? [], value ?? "true"]),
      );
    }
  }
}

function addControllers(
  program: Program,
  groups: readonly ControllerGroup[],
  shown: readonly string[],
  flags: Map<string, string[]>,
): void {
  const isShown = ({ name }: ControllerGroup): boolean =>
    shown.includes(name) || !groups.some((other) => shown.includes(other.name));
  // The help lists an option that several controllers share under the first of them that is displayed.
  const added = new Set<Option>();
  for (const controller of groups.toSorted((a, b) => Number(isShown(b)) - Number(isShown(a)))) {
    const { name, watch, declaredOptions } = controller;
    const unlisted = Object.entries(declaredOptions).filter(([, option]) => !added.has(option) && added.add(option));
    if (unlisted.length === 0 && isShown(controller)) {
      program.addHelpText("after", `\n${name}: ${watch.summary}. It shares the flags above.`);
    }
    addOptions(
      program,
      Object.fromEntries(unlisted),
      isShown(controller) ? `${name}: ${watch.summary}` : undefined,
      flags,
    );
  }
  // Every command accepts the flags of `run`, so that a Deployment's arguments can be passed to it unchanged.
  const unused = Object.entries(processOptions)
    .filter((entry) => !program.options.some(({ long }) => long === `--${getFlagName(...entry)}`));
  addOptions(program, Object.fromEntries(unused), undefined, flags);
  for (
    const notation of new Set([
      ...IGNORED_FLAGS,
      ...groups.flatMap(({ watch }) => watch.upstream?.ignoredFlags ?? []),
    ])
  ) {
    const flag = new Flag(notation).hideHelp();
    if (!program.options.some(({ long }) => long === flag.long)) program.addOption(flag);
  }
}

/**
 * Returns `args` with `=true` appended to each boolean flag that is not followed by `true` or `false`, so that it does
 * not consume the next argument.
 */
function addSwitchValues(args: readonly string[], program: Program): string[] {
  const switches = new Set(
    program.commands.flatMap(({ options }) => options.filter(({ optional }) => optional).map(({ long }) => long)),
  );
  return args.map((arg, i) => switches.has(arg) && !/^(true|false)$/i.test(args[i + 1] ?? "") ? `${arg}=true` : arg);
}

/**
 * Rewrites kubectl's argument styles for commander: splits `-o=json`, and moves the command before leading flags.
 * Throws a `UsageError` if a flag that requires a value is followed by another flag.
 */
function normalizeArguments(args: readonly string[], program: Program): string[] {
  const options = program.commands.flatMap(({ options }) => options);
  const takesValue = (word = ""): boolean =>
    options.some(({ required, long, short }) => required && (word === long || word === short));
  const flagWithoutValue = args.find((arg, i) => takesValue(arg) && args[i + 1]?.startsWith("--"));
  if (flagWithoutValue) {
    throw new UsageError(
      `Cannot read the command line: ${flagWithoutValue} needs a value. Write ${flagWithoutValue}= for an empty one`,
    );
  }
  const words = args.flatMap((arg) => /^-[a-z]=/.test(arg) ? [arg.slice(0, 2), arg.slice(3)] : arg);
  const commandIndex = words.findIndex((word, i) =>
    !takesValue(words[i - 1]) && program.commands.some((command) => command.name() === word)
  );
  return commandIndex > 0 && words[0]?.startsWith("-")
    ? [words[commandIndex] ?? "", ...words.toSpliced(commandIndex, 1)]
    : words;
}

/** Returns commander's message without the value of an unknown flag or argument, which may be a credential. */
function formatParseError({ code, message }: CommanderError): string {
  if (code === "commander.help") return "unknown command";
  return message.replace(/^error: /, "")
    .replace(/^(unknown (?:option|command) '(?:--[\w-]*|-.|[\w-]*)).*'/s, "$1'")
    .replace(/^(too many arguments.*? got \d+).*/s, "$1")
    .replaceAll("\n", " ");
}

/**
 * Parses `args`, with the first of `commands` as the default command. Returns `undefined` if help was requested, after
 * passing it to `print`.
 */
export function parseArguments(
  args: readonly string[],
  commands: readonly Command[],
  registry: readonly Controller[],
  print: (text: string) => void,
): ParsedArguments | undefined {
  const groups = groupControllers(registry);
  const shown = (/--controllers[= ](\S+)/.exec(args.join(" "))?.[1] ?? "").split(",");
  const flags = new Map<string, string[]>();
  let parsed: ParsedArguments | undefined;
  const root = new Program("portico").description(SUMMARY).exitOverride().helpCommand(
    "help [command]",
    "Show a command's flags",
  )
    .configureOutput({ writeOut: print, writeErr: () => {} });
  const width = Math.max(...groups.map(({ name }) => name.length));
  root.addHelpText(
    "after",
    `\nControllers:\n${groups.map(({ name, watch }) => `  ${name.padEnd(width)}  ${watch.summary}`).join("\n")}`,
  );
  root.addHelpText("after", `\nStart with: portico run --controllers=${groups[0]?.name} --help`);
  for (const command of commands) {
    const program = root.command(`${command.name} ${command.operands ?? ""}`.trim()).description(command.summary);
    // Declaring every flag for every command would add a tenth to a short run.
    if (command !== commands[0] && !args.includes(command.name) && command.controllers !== "none") continue;
    if (command.controllers !== "none") {
      addOptions(program, { controllers: createControllersOption(command, groups) }, "Options:", flags);
    }
    addOptions(program, command.options, "Options:", flags, command.shortFlags);
    if (command.controllers !== "none") addControllers(program.addHelpText("after", FOOTER), groups, shown, flags);
    program.action(() => void (parsed = { command, flags, operands: program.args }));
  }
  const [first = "--help", ...rest] = normalizeArguments(args, root);
  const implied = first.startsWith("-") && !(args.length <= 1 && /^(-h|--help)$/.test(first));
  const words = first === "--version"
    ? ["version"]
    : implied
    ? [commands[0]?.name ?? "", first, ...rest]
    : [first, ...rest];
  try {
    root.parse(addSwitchValues(words, root), { from: "user" });
    return parsed;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return undefined;
    throw new UsageError(`Cannot read the command line: ${formatParseError(error)}. See portico --help`);
  }
}
