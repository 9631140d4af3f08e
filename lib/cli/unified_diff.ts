/** Formats changes as a unified diff with a summary line. */
import { structuredPatch } from "diff";
import type { Change } from "../preview/changes.ts";
import { NAME_CONFLICT } from "../preview/findings.ts";
import { type JsonRecord, toCanonicalJson } from "../util/json.ts";
import { formatYaml } from "../util/yaml.ts";
import { applyStyle, type Style } from "./output.ts";

/**
 * Above this number of changed lines, computing a minimal diff is too slow, and the whole object is shown as replaced.
 */
const MAX_EDITS = 2000;
const LINE_STYLES: Readonly<Record<string, Style>> = { "+": "green", "-": "red", "@": "cyan" };

/** Returns `object` as YAML with sorted keys, so that key order is never reported as a difference. */
function formatSortedYaml(object: JsonRecord | undefined): string {
  return object ? formatYaml(JSON.parse(toCanonicalJson(object))) : "";
}

function formatHunks(before: string, after: string): string[] {
  const formatHeader = (...ranges: number[]): string => `@@ -${ranges.slice(0, 2)} +${ranges.slice(2)} @@`;
  const patch = before && after &&
    structuredPatch("", "", before, after, "", "", { context: 3, maxEditLength: MAX_EDITS });
  if (patch) {
    return patch.hunks.flatMap((
      hunk,
    ) => [formatHeader(hunk.oldStart, hunk.oldLines, hunk.newStart, hunk.newLines), ...hunk.lines]);
  }
  const prefixLines = (sign: string, yaml: string): string[] =>
    yaml.split("\n").slice(0, -1).map((line) => sign + line);
  const [removed, added] = [prefixLines("-", before), prefixLines("+", after)];
  return [
    formatHeader(Math.min(removed.length, 1), removed.length, Math.min(added.length, 1), added.length),
    ...removed,
    ...added,
  ];
}

export function formatChange({ verb, title, before, after, impacts }: Change): string {
  if (verb === "adopt") return `${applyStyle("dim", `adopt ${title}: only the applied hash is written`)}\n`;
  return [
    applyStyle("bold", `${verb} ${title}`) + impacts.map((impact) => applyStyle("yellow", `  ! ${impact}`)).join(""),
    applyStyle("dim", `--- ${verb === "create" ? "/dev/null" : "live"}`),
    applyStyle("dim", `+++ ${verb === "delete" ? "/dev/null" : "portico"}`),
    ...formatHunks(formatSortedYaml(before), formatSortedYaml(after)).map((line) =>
      applyStyle(LINE_STYLES[line.charAt(0)], line)
    ),
    "\n",
  ].join("\n");
}

export function formatSummary(changes: readonly Change[], conflicts: number): string {
  const conflictSummary = conflicts > 0 ? applyStyle("red", `  ! ${NAME_CONFLICT}: ${conflicts}`) : "";
  if (changes.length === 0) return `No changes${conflictSummary}\n`;
  const countChanges = (verb: Change["verb"]): number => changes.filter((change) => change.verb === verb).length;
  const verbs = ["create", "change", "delete", ...countChanges("adopt") > 0 ? ["adopt" as const] : []] as const;
  const impacts = [...Map.groupBy(changes.flatMap(({ impacts }) => impacts), (impact) => impact)]
    .map(([impact, all]) => applyStyle("yellow", `  ! ${impact}: ${all.length}`));
  return `${applyStyle("bold", verbs.map((verb) => `${countChanges(verb)} to ${verb}`).join(", "))}${
    impacts.join("")
  }${conflictSummary}\n`;
}
