/** `portico doctor`: checks whether `run` would work in the cluster with the same flags. */
import type { Finding } from "../diagnostics/doctor/doctor.ts";
import { getLeasePermissions } from "../install/permissions.ts";
import { formatCount } from "../util/strings.ts";
import { defineCommand } from "./command.ts";
import { diagnosticOptions, warnAboutForbidden } from "./hosts.ts";
import { getLeaseName, isElectionEnabled } from "./leases.ts";
import { applyStyle, print, printJson } from "./output.ts";
import { clusterOptions, processOptions, runtimeOptions } from "./settings.ts";

function formatFinding({ level, controllers, message, fix }: Finding): string {
  const symbol = level === "blocking" ? applyStyle("red", "✗") : applyStyle("yellow", "!");
  return `${symbol} ${applyStyle("bold", controllers.join(", "))}: ${applyStyle(undefined, message)}\n  ${
    applyStyle("dim", fix)
  }\n`;
}

export const doctor = defineCommand({
  name: "doctor",
  summary: "Check whether run would work here, and write nothing. Exits 1 if something blocks it",
  options: { output: diagnosticOptions.output, ...clusterOptions, ...runtimeOptions, ...processOptions },
  shortFlags: { output: "o" },
  controllers: "named",
  getMissingSettingPolicy: () => ({ action: "reject", online: false }),
  failureCode: 2,
  async run(invocation) {
    const { options, controllers } = invocation;
    const { findings, unlisted } = await (await import("../diagnostics/doctor/doctor.ts")).diagnoseCluster({
      ...options,
      controllers,
      getLeasePermissions: (controller, defaultNamespace) =>
        isElectionEnabled(invocation)
          ? getLeasePermissions({
            name: getLeaseName(controller, invocation),
            namespace: options.leaderElectionNamespace ?? defaultNamespace,
          })
          : [],
    });
    warnAboutForbidden(unlisted);
    const blockingCount = findings.filter(({ level }) => level === "blocking").length;
    const summary = `${blockingCount} blocking, ${formatCount(findings.length - blockingCount, "warning")}\n`;
    if (options.output === "json") printJson({ findings });
    else {
      print(findings.length > 0 ? `${findings.map(formatFinding).join("")}\n${summary}` : "No problems found\n");
    }
    return Number(blockingCount > 0);
  },
});
