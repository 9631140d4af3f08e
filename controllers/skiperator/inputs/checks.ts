/** The check of `portico doctor` for the PriorityClasses without which admission rejects the pods. */
import { type ClusterReader, type Diagnosis, diagnosis } from "../../../lib/diagnostics/mod.ts";
import type { Kind, KubeObject } from "../../../lib/kube/mod.ts";
import { DEFAULT_PROFILE } from "../compat/profiles.ts";
import { resolveClusterDefaults } from "../config/cluster_defaults.ts";
import { mayUseIstio, type Settings } from "../config/options.ts";

const PriorityClass: Kind<KubeObject<"PriorityClass">> = {
  apiVersion: "scheduling.k8s.io/v1",
  kind: "PriorityClass",
  plural: "priorityclasses",
  clusterScoped: true,
};

export async function* checkPriorityClasses(reader: ClusterReader, settings: Settings): AsyncGenerator<Diagnosis> {
  const { priorityClassPrefix } = resolveClusterDefaults(settings, mayUseIstio(settings), DEFAULT_PROFILE.scraper);
  for (const priority of priorityClassPrefix ? ["medium", "low", "high"] : []) {
    const ref = { name: priorityClassPrefix + priority };
    if (await reader.get(PriorityClass, ref)) continue;
    const remediation = "Create it, or give --priority-class-prefix= to use none";
    // Only the default priority is certain to be used.
    const level = priority === "medium" ? "blocking" : "warning";
    yield* diagnosis.fromTraceNode(await reader.traceMissingObject(PriorityClass, ref, remediation)).map((
      result,
    ) => ({ ...result, level } as const));
  }
}
