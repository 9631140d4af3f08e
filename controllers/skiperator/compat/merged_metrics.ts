/** Skiperator 1 took an empty `istio.io/rev` for a sidecar. The metrics port that it then added stays until the pods change. */
import { getAppliedHash, type StringMap } from "../../../lib/kube/mod.ts";
import { MERGED_METRICS } from "../api/pod.ts";
import { findLiveContainer, getSpecFingerprint, getWorkloadAnnotation } from "../resources/application/live.ts";
import type { ParsedApplication } from "../resources/application/model.ts";
import { REVISION_LABEL } from "../resources/mesh/mesh.ts";
import type { Owner } from "../resources/owner.ts";

/** The value is the fingerprint of the spec for which the port was kept. */
const METRICS_KEPT_ANNOTATION = "portico/istio-metrics-kept-for";

const hasBlankRevision = ({ namespaceLabels }: Owner): boolean => namespaceLabels?.[REVISION_LABEL] === "";

/** Returns whether the workload has the port, and the spec is unchanged since that was decided. */
export function keepsMergedMetrics(app: ParsedApplication): boolean {
  if (!hasBlankRevision(app) || !app.live || !app.spec.prometheus) return false;
  if (getAppliedHash(app.live)) return getWorkloadAnnotation(app, METRICS_KEPT_ANNOTATION) === getSpecFingerprint(app);
  const isMetricsPort = ({ name }: { readonly name?: string | undefined }): boolean => name === MERGED_METRICS.name;
  return (findLiveContainer(app, app.app)?.container.ports ?? []).some(isMetricsPort) &&
    !app.spec.additionalPorts?.some(isMetricsPort);
}

/** Returns whether the workload has the port, whatever the spec is now. */
export function hasKeptMetrics(app: ParsedApplication): boolean {
  return hasBlankRevision(app) && getWorkloadAnnotation(app, METRICS_KEPT_ANNOTATION) !== undefined;
}

export function buildKeptMetricsAnnotation(app: ParsedApplication): StringMap {
  return { [METRICS_KEPT_ANNOTATION]: getSpecFingerprint(app) };
}
