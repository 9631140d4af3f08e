/** Holds an Application back while a running workload of its name cannot be adopted without failed requests. */
import { ADOPT_ANNOTATION, formatObjectRef, type KubeObject, type Service } from "../../../lib/kube/mod.ts";
import { Failure } from "../../../lib/mod.ts";
import { quote } from "../../../lib/util/mod.ts";
import type { Application } from "../api/kinds.ts";
import { belongsTo, isForeign } from "../compat/adoption.ts";
import type { LiveWorkload } from "../resources/application/model.ts";

function reject(reason: string, message: string): never {
  throw new Failure(reason, message, { retry: "never" });
}

/**
 * Throws a `Failure`, so that nothing is written. A workload and its Service are adopted together or not at all: one
 * without the other would select no pod, and the Application's route would compete with the one that serves.
 */
export function checkAdoption(
  application: Application,
  workload: LiveWorkload | undefined,
  service: Service | undefined,
): void {
  const { name } = application.metadata;
  const isOffered = (live: KubeObject): boolean => isForeign(live, application) && belongsTo(live, application);
  const existing = [workload, service].filter((live) => live !== undefined);
  const isRunning = workload !== undefined && existing.every((live) => isForeign(live, application));
  const withheld = existing.filter((live) => !isOffered(live));
  if (isRunning && withheld.length > 0) {
    reject(
      "NameConflict",
      `${withheld.map(formatObjectRef).join(" and ")} ${
        withheld.length > 1 ? "were" : "was"
      } made by someone else, so nothing is ` +
        `written. To hand over, annotate ${withheld.length > 1 ? "both" : "it"} ${ADOPT_ANNOTATION}=${name}`,
    );
  }
  const selectedApp = workload?.spec?.selector.matchLabels?.app ?? name;
  if (workload && isOffered(workload) && selectedApp !== name) {
    reject(
      "AdoptionRejected",
      `${formatObjectRef(workload)} selects the label app=${
        quote(selectedApp)
      }, which cannot change. Services and policies ` +
        `select app=${name}, so give the Application another name and a workload of its own`,
    );
  }
  const { type = "ClusterIP", clusterIP } = service?.spec ?? {};
  if (service && isOffered(service) && (type !== "ClusterIP" || clusterIP === "None")) {
    reject(
      "AdoptionRejected",
      `${formatObjectRef(service)} is ${
        clusterIP === "None" ? "headless" : `of type ${type}`
      }, and an Application's Service has a ` +
        "cluster IP alone, so its callers would lose it. Keep it under another name, or change its type first",
    );
  }
}
