/** Determines whether a workload has rolled out, with the rules of `kubectl rollout status`. */
import type { ForeignCondition, Readiness } from "./conditions.ts";
import type { Deployment, StatefulSet } from "./kinds.ts";
import { formatObjectRef } from "./objects.ts";

/**
 * Returns the state of the incomplete rollout of `workload`, with the reason and message of its failure condition if it
 * has one. Returns `undefined` if the rollout is complete.
 */
export function getPendingRollout(workload: Deployment | StatefulSet): Readiness | undefined {
  const objectRef = formatObjectRef(workload);
  const createProgress = (message: string): Readiness => ({ state: "reconciling", reason: "RollingOut", message });
  const { observedGeneration = 0, replicas = 0, updatedReplicas = 0, availableReplicas = 0 } = workload.status ?? {};
  if (observedGeneration < (workload.metadata.generation ?? 1)) return createProgress(`${objectRef} is rolling out`);
  const desiredReplicas = workload.spec?.replicas ?? 1;
  const partition = workload.kind === "StatefulSet" ? workload.spec?.updateStrategy?.rollingUpdate?.partition ?? 0 : 0;
  if (
    updatedReplicas >= desiredReplicas - partition && replicas <= desiredReplicas &&
    availableReplicas >= desiredReplicas
  ) return undefined;

  const conditions: readonly ForeignCondition[] = workload.status?.conditions ?? [];
  const findCondition = (conditionType: string, conditionStatus: string): ForeignCondition | undefined =>
    conditions.find(({ type, status }) => type === conditionType && status === conditionStatus);
  const [stalledCondition, replicaFailure] = [
    findCondition("Progressing", "False"),
    findCondition("ReplicaFailure", "True"),
  ];
  const cause = replicaFailure ?? stalledCondition;
  if (!cause) return createProgress(`${objectRef} is rolling out`);
  return {
    state: stalledCondition ? "stalled" : "reconciling",
    reason: cause.reason ?? "RollingOut",
    message: `${objectRef} is stuck: ${cause.message}`,
  };
}
