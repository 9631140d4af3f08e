/** What a reconcile tells the status writers, beyond the outcome of its writes. */
import type { ConditionState, KubeObject } from "../../../lib/kube/mod.ts";
import type { EventMessage, Outcome } from "../../../lib/mod.ts";
import type { SkiperatorObject, SkiperatorStatus } from "../api/kinds.ts";
import type { ResourceDeclaration } from "../resources/builder.ts";
import type { AccessRuleState } from "../resources/network/model.ts";
import type { CompatibilityProfile } from "../resources/profile.ts";

export interface StatusReport {
  readonly reasons: CompatibilityProfile["reasons"];
  /** The builders whose entries `status.controllers` has. Only an Application has that field. */
  readonly builders?: readonly ResourceDeclaration[];
  /** The children that are updated by patches. They have no step in the outcome while they are up to date. */
  readonly patchedChildren?: readonly KubeObject[];
  /** `undefined` for a kind that has no access rules. */
  readonly accessRules?: AccessRuleState;
  /** The conditions that precede and follow those of the access rules. */
  readonly leadingConditions?: readonly ConditionState[];
  readonly trailingConditions?: readonly ConditionState[];
  /** Overrides the `Ready` condition that Skiperator 2's CRD gets once all children are written. */
  readonly ready?: Omit<ConditionState, "type"> | undefined;
  /** Overrides fields of this report if a write failed or was postponed. */
  readonly unlessWritten?: Pick<StatusReport, "leadingConditions"> | undefined;
  readonly fields?: Pick<SkiperatorStatus, "applicationKind" | "migrationStartedAt" | "url">;
  /** Returns the Normal Events to record in addition to the one for a completed reconcile. */
  listEvents?(outcome: Outcome): readonly EventMessage[];
}

/** The report of a reconcile that must leave the status unchanged. */
export const PAUSED = "paused";

export type Report = StatusReport | typeof PAUSED;

/** The argument of every status writer. */
export interface StatusInput {
  readonly object: SkiperatorObject;
  readonly outcome: Outcome;
  /** `undefined` if the reconcile threw, or if only the progress of the children has changed. */
  readonly report: StatusReport | undefined;
  /** Replaces `report.builders` if there is no report. */
  readonly defaultBuilders: readonly ResourceDeclaration[];
}
