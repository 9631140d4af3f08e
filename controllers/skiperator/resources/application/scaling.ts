/** Builds the HorizontalPodAutoscaler and the PodDisruptionBudget. */
import type * as k8s from "@kubernetes/client-node";
import { type BuiltIn, Deployment } from "../../../../lib/kube/mod.ts";
import { getOwn } from "../../../../lib/util/mod.ts";
import { defineStatuslessKind } from "../../api/kinds.ts";
import { defineBuilder } from "../builder.ts";
import { buildAppSelector } from "../metadata.ts";
import { type ApplicationModel, hasPorticoDefaults, isStateful, type Workload } from "./model.ts";

const EVICTION_POLICY_SINCE = 27;

const HorizontalPodAutoscaler = defineStatuslessKind<BuiltIn<"HorizontalPodAutoscaler", k8s.V2HorizontalPodAutoscaler>>(
  "autoscaling/v2",
  "HorizontalPodAutoscaler",
  "horizontalpodautoscalers",
);
const PodDisruptionBudget = defineStatuslessKind<BuiltIn<"PodDisruptionBudget", k8s.V1PodDisruptionBudget>>(
  "policy/v1",
  "PodDisruptionBudget",
  "poddisruptionbudgets",
);

/**
 * Returns the measurable targets of `workload`, since one unmeasurable target prevents scaling in. If none is
 * measurable, all are returned, since an autoscaler without targets would follow CPU.
 */
function getAutoscalerTargets(
  workload: Workload,
): readonly (readonly [resource: string, percent: number])[] {
  const targets = workload.replicas.autoscaling?.targets ?? [];
  const measurable = targets.filter(([resource]) => hasRequest(workload, resource));
  return hasPorticoDefaults(workload) && measurable.length > 0 ? measurable : targets;
}

export const autoscalerBuilder = defineBuilder(HorizontalPodAutoscaler, {
  status: { key: "HorizontalPodAutoScaler", fields: ["spec.replicas"] },
  build(app: ApplicationModel) {
    const [stable] = app.workloads;
    const { name, replicas: { min, autoscaling } } = stable;
    return autoscaling && {
      spec: {
        scaleTargetRef: { apiVersion: Deployment.apiVersion, kind: Deployment.kind, name },
        minReplicas: min,
        maxReplicas: autoscaling.max,
        metrics: getAutoscalerTargets(stable).map(([name, averageUtilization]) => (
          { type: "Resource", resource: { name, target: { type: "Utilization", averageUtilization } } }
        )),
      },
    };
  },
});

export const disruptionBudgetBuilder = defineBuilder(PodDisruptionBudget, {
  status: { key: "PodDisruptionBudget" },
  build(app: ApplicationModel) {
    const { spec, workloads: [{ replicas: { min } }], profile, minorVersion } = app;
    const minReplicas = isStateful(app) ? 2 : profile.hasBudgetAtZeroReplicas ? 0 : 1;
    if (!spec.enablePDB || min < minReplicas) return undefined;
    return {
      spec: {
        selector: buildAppSelector(app.app),
        ...isStateful(app) ? { maxUnavailable: 1 } : { minAvailable: min > 1 ? "50%" : 0 },
        unhealthyPodEvictionPolicy: minorVersion >= EVICTION_POLICY_SINCE ? "AlwaysAllow" : undefined,
      },
    };
  },
});

/**
 * Returns whether every long-running container has a request for `resource`. The autoscaler cannot measure it
 * otherwise.
 */
export function hasRequest({ template: { spec }, defaults }: Workload, resource: string): boolean {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === "Always") ?? [];
  return defaults?.limitRangeResources?.includes(resource) ||
    [...spec?.containers ?? [], ...sidecars].every(({ resources }) =>
      (getOwn(resources?.requests, resource) ?? getOwn(resources?.limits, resource)) !== undefined
    );
}
