/** The conditions that Skiperator 2 reports about routing. */
import type { ConditionState, Readiness } from "../../../lib/kube/mod.ts";
import type { Problem } from "../../../lib/mod.ts";
import { isInProgress, type Migration } from "./migration.ts";
import { PATH_CONFLICT } from "./router.ts";

export interface ConditionInputs {
  readonly migration: Migration;
  readonly waiting: Readiness | undefined;
  /** The problems that the active router reported. */
  readonly problems: readonly Problem[];
  /** Whether the spec selects `routingProvider: Standard` under Istio. */
  readonly isStandard: boolean;
  readonly isShared: boolean;
}

/** Returns `unready` with Skiperator's reason for `routingProvider: Standard`. */
export function getStandardReadiness({ state }: Migration, unready: Readiness | undefined): Readiness | undefined {
  return unready && { ...unready, reason: state === "stalled" ? "MigrationStalled" : "StandardRoutingNotReady" };
}

function buildLegacyCondition(migration: Migration): ConditionState {
  const type = "LegacyRoutingActive";
  return isInProgress(migration)
    ? { type, status: "True", reason: "LegacyRoutingActive", message: "Istio's own routing serves the hosts" }
    : { type, status: "False", reason: "LegacyRoutingInactive", message: "Istio's own routing is not in use" };
}

function buildStandardCondition(waiting: Readiness | undefined): ConditionState {
  const type = "StandardRoutingReady";
  return waiting
    ? { type, status: "False", reason: waiting.reason, message: waiting.message }
    : { type, status: "True", reason: "StandardRoutingReady", message: "Gateway API serves the hosts" };
}

const SHARED_CONDITION: ConditionState = {
  type: "SharedRoutingResources",
  status: "True",
  reason: "SharedRoutingResourcesActive",
  message: "The host is shared",
};

function buildPathConflictCondition({ message }: Problem): ConditionState {
  return { type: PATH_CONFLICT, status: "True", reason: "OverlappingPathPrefix", message };
}

export function buildRoutingConditions(inputs: ConditionInputs): ConditionState[] {
  const pathConflict = inputs.problems.find(({ reason }) => reason === PATH_CONFLICT);
  return [
    ...inputs.isStandard ? [buildLegacyCondition(inputs.migration), buildStandardCondition(inputs.waiting)] : [],
    ...inputs.isShared ? [SHARED_CONDITION] : [],
    ...pathConflict ? [buildPathConflictCondition(pathConflict)] : [],
  ];
}
