/** `portico diff`: prints the changes that `run` would make to the live cluster. */
import { NAME_CONFLICT } from "../preview/findings.ts";
import { defineCommand } from "./command.ts";
import { printFindings } from "./findings.ts";
import { print } from "./output.ts";
import { createPreviewRequest, previewOptions } from "./render.ts";
import { clusterOptions, getRuntimeConfig } from "./settings.ts";

export const diff = defineCommand({
  name: "diff",
  summary: "Show what run would change in the cluster. Exits 0 for nothing, 1 for changes, 2 for failure",
  operands: "[path...]",
  options: { ...previewOptions, ...clusterOptions },
  shortFlags: { filename: "f", namespace: "n" },
  controllers: "all",
  getMissingSettingPolicy: () => ({ action: "skip", online: true }),
  failureCode: 2,
  async run(invocation) {
    const { options } = invocation;
    const { formatChange, formatSummary } = await import("./unified_diff.ts");
    const { changes, findings } = await (await import("../preview/diff.ts")).diffCluster({
      ...createPreviewRequest(invocation),
      cluster: options,
      config: getRuntimeConfig(options),
      namespace: options.namespace,
    });
    for (const change of changes) print(formatChange(change));
    printFindings(findings);
    // An invalid object without an origin is already in the cluster. `run` would report it too, so `diff` has not
    // failed.
    const failed = findings.some(({ level, origin }) => level === "failed" || (level === "invalid" && origin));
    const conflicts = findings.filter(({ reason }) => reason === NAME_CONFLICT).length;
    if (!failed || changes.length > 0 || conflicts > 0) print(formatSummary(changes, conflicts));
    return failed ? 2 : Number(changes.length > 0);
  },
});
