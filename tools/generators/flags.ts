/** `deno task docs`: writes the flag reference from the commands and the watch specs. */
import { registry } from "../../controllers/registry.ts";
import { COMMANDS } from "../../lib/cli/mod.ts";
import { type ControllerGroup, groupControllers } from "../../lib/cli/selection.ts";
import { IGNORED_FLAGS } from "../../lib/cli/settings.ts";
import { formatSettingName, getFlagName } from "../../lib/cli/values.ts";
import type { Option } from "../../lib/mod.ts";
import { getProjectPath } from "../../tests/support/mod.ts";

export const FLAGS_PAGE = getProjectPath("docs/flags.md");

const formatCode = (text: string) => `\`${text}\``;
const formatCodeList = (items: readonly string[]) => items.map(formatCode).join(", ");
const formatLongNames = (flags: readonly string[]) => formatCodeList(flags.map((flag) => flag.match(/--[\w-]+/)![0]));

function formatTable(options: [string, Option][]): string {
  const rows = options.map(([key, option]) => {
    const name = option.secret || option.isSwitch
      ? formatSettingName(key, option)
      : `--${getFlagName(key, option)}=<${option.placeholder}>`;
    const others = [...option.aliases?.map((alias) => `--${alias}`) ?? [], ...option.secret ? [] : option.env ?? []];
    const help = option.help.replaceAll("<", "&lt;") + (others.length > 0 ? `. Also ${formatCodeList(others)}` : "");
    const cells = [
      formatCode(name),
      option.required ? "required" : option.default ? formatCode(option.default) : "",
      help,
    ];
    return `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  });
  return ["| Setting | Default | Meaning |", "| --- | --- | --- |", ...rows].join("\n");
}

/** Returns one section for each set of commands that accept the same options. */
function formatCommandSections(): string[] {
  const entries = new Map(
    COMMANDS.flatMap(({ options }) => Object.entries(options)).map(([key, option]) => [option, key]),
  );
  const listCommandNames = ([option]: [Option, string]) =>
    COMMANDS.filter(({ options }) => Object.values(options).includes(option)).map(({ name }) => name);
  return [...Map.groupBy(entries, (entry) => formatCodeList(listCommandNames(entry)))]
    .map(([names, shared]) => `## For ${names}\n\n${formatTable(shared.map(([option, key]) => [key, option]))}`);
}

function formatControllerSections(): string[] {
  const groups = groupControllers(registry);
  const entries = [
    ...new Map(
      groups.flatMap(({ declaredOptions }) => Object.entries(declaredOptions)).map(([key, option]) => [option, key]),
    ),
  ];
  const listDeclaringGroups = ([option]: [Option, string]) =>
    groups.filter(({ declaredOptions }) => Object.values(declaredOptions).includes(option));
  return [...Map.groupBy(entries, (entry) => formatCodeList(listDeclaringGroups(entry).map(({ name }) => name)))].map(
    ([names, shared]) => {
      const [{ watch }, ...others] = listDeclaringGroups(shared[0]!) as [ControllerGroup, ...ControllerGroup[]];
      const upstream = others.length === 0 ? watch.upstream : undefined;
      return [
        `## The ${names} controller${others.length > 0 ? "s" : ""}`,
        formatTable(shared.map(([option, key]) => [key, option])),
        upstream?.envPrefix && `Each is also read from ${formatCode(`${upstream.envPrefix}<NAME>`)}.`,
        upstream?.ignoredFlags?.length && `Accepted and ignored: ${formatLongNames(upstream.ignoredFlags)}.`,
      ].filter(Boolean).join("\n\n");
    },
  );
}

export function formatFlagsPage(): string {
  return [
    "<!-- deno-fmt-ignore-file -->\n<!-- Written by `deno task docs`. -->\n# Commands and flags",
    [
      "| Command | Description |",
      "| --- | --- |",
      ...COMMANDS.map(({ name, operands, summary }) =>
        `| ${formatCode([name, operands].filter(Boolean).join(" "))} | ${summary} |`
      ),
    ].join("\n"),
    `\`--controllers\` takes any of ${formatCodeList(groupControllers(registry).map(({ name }) => name))}, or \`all\`.
A flag overrides the variable \`PORTICO_<NAME>\` (\`PORTICO_LOG_LEVEL\` for \`--log-level\`), which overrides the upstream controller's variable.
An empty variable counts as unset. Lists take commas or white space, and may be repeated. A boolean flag takes no value, or
\`=false\`. Durations look like \`5s\` or \`1h30m\`. A usage error exits 2.`,
    ...formatCommandSections(),
    `Accepted and ignored, because the upstream controllers' manifests pass them: ${formatLongNames(IGNORED_FLAGS)}.`,
    ...formatControllerSections(),
  ].join("\n\n") + "\n";
}

if (import.meta.main) Deno.writeTextFileSync(FLAGS_PAGE, formatFlagsPage());
