/** `portico hosts`: lists every host name and the objects that claim it. */
import { option } from "../contract/options.ts";
import type { HostRow } from "../diagnostics/hosts/hosts.ts";
import { escapeUnprintable, formatCount } from "../util/strings.ts";
import { defineCommand } from "./command.ts";
import { applyStyle, print, printError, printJson } from "./output.ts";
import { clusterOptions, runtimeOptions } from "./settings.ts";

export const diagnosticOptions = {
  output: option.choice(["text", "json"], { default: "text", help: "The output format" }),
  watchNamespace: { ...runtimeOptions.watchNamespace, help: "Look for claims in these namespaces only" },
  ...clusterOptions,
};

/** Limits the padding, so that one long cell does not widen every row. */
const MAX_COLUMN_WIDTH = 60;

function formatTable(rows: readonly HostRow[]): string {
  const heading = ["HOST", "CLAIMED BY", "ADDRESS", "CERTIFICATE"];
  const cells = rows.map(({ host, claimedBy, addresses, certificate }) =>
    [host, claimedBy, addresses.join() || "-", certificate ?? "-"].map(escapeUnprintable)
  );
  const widths = heading.map(({ length }, i) =>
    Math.min(cells.reduce((width, row) => Math.max(width, row[i]?.length ?? 0), length), MAX_COLUMN_WIDTH)
  );
  const formatRow = (row: readonly string[]): string => row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join("  ");
  return [
    applyStyle("bold", formatRow(heading).trimEnd()),
    ...cells.map((row, i) =>
      rows[i]?.conflict ? applyStyle("red", `${formatRow(row)}  CONFLICT`) : formatRow(row).trimEnd()
    ),
    "\n",
  ].join("\n");
}

export function warnAboutForbidden(unlisted: readonly string[]): void {
  if (unlisted.length === 0) return;
  const remediation = "If your permissions are for some namespaces, name them with --watch-namespace";
  printError(`warning: You may not list ${unlisted.join(", ")}, so something may be missing. ${remediation}`);
}

export const hosts = defineCommand({
  name: "hosts",
  summary: "List every host name, the objects that claim it, and conflicts",
  options: diagnosticOptions,
  shortFlags: { output: "o", watchNamespace: "n" },
  controllers: "all",
  getMissingSettingPolicy: () => ({ action: "ignore", online: false }),
  failureCode: 2,
  async run({ options, controllers, registry }) {
    const { rows, unlisted } = await (await import("../diagnostics/hosts/hosts.ts")).listHosts({
      ...options,
      controllers,
      registry,
    });
    warnAboutForbidden(unlisted);
    const countHosts = (hostRows: readonly HostRow[]): number => new Set(hostRows.map(({ host }) => host)).size;
    const summary = `${formatCount(countHosts(rows), "host")}, ${
      countHosts(rows.filter(({ conflict }) => conflict))
    } in conflict\n`;
    if (options.output === "json") printJson({ hosts: rows });
    else print(rows.length > 0 ? formatTable(rows) + summary : summary);
    return 0;
  },
});
