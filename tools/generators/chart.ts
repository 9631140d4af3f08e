/** `deno task helm`: generates the chart files that are derived from the watch specs and the commands' options. */
import { registry } from "../../controllers/registry.ts";
import { groupControllers } from "../../lib/cli/selection.ts";
import { processOptions, runtimeOptions } from "../../lib/cli/settings.ts";
import { formatSettingName, getChoices, getFlagName } from "../../lib/cli/values.ts";
import type { Options } from "../../lib/contract/options.ts";
import { getLeasePermissions } from "../../lib/install/permissions.ts";
import type { Option } from "../../lib/mod.ts";
import { CONVERSION_PATH } from "../../lib/runtime/conversion.ts";
import { isRecord } from "../../lib/util/mod.ts";
import { getProjectPath, readManifests } from "../../tests/support/mod.ts";
import { buildBlocks } from "./permissions.ts";

const groups = groupControllers(registry);
/** The flags that the chart sets itself, to match its ports and its volume. */
const SET_BY_CHART = /^(metrics-addr|health-probe-bind-address|webhook-.*)$/;

const listFlags = (options: Options): [string, Option][] =>
  Object.entries(options).filter(([, { secret }]) => !secret).map((
    [key, option],
  ) => [getFlagName(key, option), option]);
const flags = new Map(
  [{ ...runtimeOptions, ...processOptions }, ...groups.map(({ declaredOptions }) => declaredOptions)].flatMap(
    listFlags,
  ),
);

function buildDeclarations(): object {
  const controllers = groups.map((group) => {
    const { name, modules, watch, declaredOptions } = group;
    return [name, {
      lease: watch.upstream?.lease ?? `portico-${name}`,
      converts: modules.some(({ conversion }) => conversion),
      required: listFlags(declaredOptions).filter(([, { required }]) => required).map(([flag]) => flag),
      secrets: Object.entries(declaredOptions).filter(([, { secret }]) => secret).map((entry) =>
        formatSettingName(...entry)
      ),
      blocks: buildBlocks(group, registry),
    }];
  });
  const lease = getLeasePermissions({ name: "<lease>", namespace: "<leader-election-namespace>" })
    .map(({ namespaces, name = "", ...rest }) => ({ ...rest, name, namespace: namespaces?.[0] }));
  const used = JSON.stringify(controllers);
  const defaults = [...flags].filter(([flag, option]) => option.default && used.includes(`<${flag}`));
  const names = [...flags].filter(([flag, option]) =>
    used.includes(`"${flag}":`) && !option.isSwitch && !getChoices(option)
  ).map(([flag]) => flag);
  return {
    controllers: Object.fromEntries(controllers),
    lease,
    names,
    defaults: Object.fromEntries(defaults.map(([flag, option]) => [flag, option.default])),
  };
}

function buildFlagSchema(option: Option): object {
  const description = option.default ? `${option.help} (default: ${option.default})` : option.help;
  if (option.isSwitch) return { description, type: "boolean" };
  const choices = getChoices(option);
  const isList = Array.isArray(option.parse([], "flag")) || option.placeholder === "list";
  if (choices && !isList) return { description, enum: choices };
  return {
    description,
    type: ["string", "number", ...isList ? ["array"] : []],
    ...isList && { items: { type: "string" } },
  };
}

/**
 * Infers a JSON Schema from the default `value` at `path`. A non-empty map rejects unknown keys, except `resources` and
 * `nodeSelector`.
 */
function inferValueSchema(value: unknown, path = ""): object {
  if (Array.isArray(value)) return { type: "array" };
  if (!isRecord(value)) return { type: typeof value === "number" ? "integer" : typeof value };
  const isOpen = Object.keys(value).length === 0 || /^\.(resources|nodeSelector)$/.test(path);
  const properties = Object.fromEntries(
    Object.entries(value).map(([key, child]) => [key, inferValueSchema(child, `${path}.${key}`)]),
  );
  return isOpen ? { type: "object" } : { type: "object", properties, additionalProperties: false };
}

function buildValuesSchema(): object {
  const [values] = readManifests(getProjectPath("deploy/chart/values.yaml"));
  const { properties, ...rest } = inferValueSchema(values) as { properties: object };
  const settable = [...flags].filter(([flag]) => !SET_BY_CHART.test(flag)).map((
    [flag, option],
  ) => [flag, buildFlagSchema(option)]);
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    ...rest,
    properties: {
      ...properties,
      global: { type: "object" },
      controllers: { type: "array", uniqueItems: true, items: { enum: groups.map(({ name }) => name) } },
      flags: { type: "object", properties: Object.fromEntries(settable), additionalProperties: false },
    },
  };
}

/** Returns the content of each generated file, keyed by its path in the chart. */
export async function generateChartFiles(): Promise<Map<string, string>> {
  const files = new Map([
    [
      "files/declarations.json",
      `${JSON.stringify(buildDeclarations(), null, 1).replaceAll(/\n {6,}| (?=\]|\})|\n {5}(?=[\]}])/g, "")}\n`,
    ],
    ["files/alerts.yaml", Deno.readTextFileSync(getProjectPath("deploy/monitoring/alerts.yaml"))],
    ["values.schema.json", `${JSON.stringify(buildValuesSchema(), null, 2)}\n`],
  ]);
  const webhook = {
    service: { namespace: "<namespace>", name: "<webhook>", path: CONVERSION_PATH },
    certificate: "<namespace>/<webhook>",
  };
  for (const { name, modules } of groups) {
    for (const isConverting of modules.some(({ conversion }) => conversion) ? [false, true] : [false]) {
      const crds = await Promise.all(
        modules.map(({ watch }) => watch.install?.crds?.(isConverting ? webhook : undefined) ?? []),
      );
      const items = crds.flat();
      if (items.length > 0) {
        files.set(`files/crds/${name}${isConverting ? "-converting" : ""}.json`, `${JSON.stringify({ items })}\n`);
      }
    }
  }
  return files;
}

if (import.meta.main) {
  for (const [path, content] of await generateChartFiles()) {
    Deno.writeTextFileSync(getProjectPath(`deploy/chart/${path}`), content);
  }
}
