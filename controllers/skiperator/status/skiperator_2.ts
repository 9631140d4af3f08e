/** The status under Skiperator 2's CRDs: a summary, one entry for each child, and Skiperator's conditions. */
import { buildConditions, type ConditionState, parseObjectKey } from "../../../lib/kube/mod.ts";
import type { Outcome, Step } from "../../../lib/mod.ts";
import { getOwn } from "../../../lib/util/mod.ts";
import { type SkiperatorObject, type SkiperatorStatus, SKIPJob, type StatusEntry } from "../api/kinds.ts";
import { DEFAULT_PROFILE } from "../compat/profiles.ts";
import type { AccessRuleState } from "../resources/network/model.ts";
import { type EntryState, isBlocking, summarizeOutcome, summarizeSteps, updateEntry } from "./entries.ts";
import type { StatusInput, StatusReport } from "./report.ts";

const { missingTarget: ACCESS_RULE_REASON, failedWrite: FAILED_WRITE_REASON } = DEFAULT_PROFILE.reasons;
/** By Portico's reason, the reason that Skiperator gives in `Ready`. */
const READY_REASONS = { [ACCESS_RULE_REASON]: "InvalidConfig", [FAILED_WRITE_REASON]: "ProcessorFailure" };
const SYNCED_MESSAGE = "All subresources synced";
const RULE_CONDITIONS = {
  internal: {
    type: "InternalRulesValid",
    message: "Internal rules are invalid: an outbound rule names no Service, and gives no ports",
  },
  external: {
    type: "ExternalRulesValid",
    // Skiperator's end-to-end tests require this exact message.
    message:
      "External rules are invalid – hostname may be empty or duplicate, or the hostname may not be a valid DNS name",
  },
};

function buildChildEntries(
  { kind: ownerKind, status }: SkiperatorObject,
  { steps }: Outcome,
  report: StatusReport,
): Record<string, StatusEntry> {
  const unchanged = (report.patchedChildren ?? []).map(({ kind, metadata }): Step => ({
    kind,
    name: metadata.name,
    result: "unchanged",
  }));
  const childSteps = [...unchanged, ...steps].filter(({ kind, result }) => kind !== ownerKind && result !== "deleted");
  const stepsByKey = Map.groupBy(childSteps, ({ kind, name }) => `${kind}[${parseObjectKey(name).name}]`);
  return Object.fromEntries([...stepsByKey].map(([key, sameKey]) => {
    const state = summarizeSteps(sameKey, [], `${sameKey[0]?.kind} has finished synchronizing`);
    return [key, updateEntry(status?.subresources?.[key], state)];
  }));
}

function buildRuleConditions(accessRules: AccessRuleState | undefined): ConditionState[] {
  const reason = "ApplicationReconciled";
  if (accessRules === undefined) return [];
  if (accessRules !== "valid") return [{ ...RULE_CONDITIONS[accessRules], status: "False", reason }];
  return Object.values(RULE_CONDITIONS).map(({ type }) => ({
    type,
    status: "True",
    reason,
    message: "The rules are valid",
  }));
}

/** Returns all conditions but `Ready`, in the order that Skiperator's end-to-end tests require. */
export function buildExtraConditions(
  { accessRules, leadingConditions = [], trailingConditions = [] }: StatusReport,
): ConditionState[] {
  return [...leadingConditions, ...buildRuleConditions(accessRules), ...trailingConditions];
}

function buildSummary({ object, outcome }: StatusInput, includesProgress: boolean): EntryState {
  // In Skiperator, invalid access rules do not affect a SKIPJob's summary.
  const problems = outcome.problems.filter(({ reason }) =>
    object.kind !== SKIPJob.kind || reason !== ACCESS_RULE_REASON
  );
  const ignoresReadiness = problems.length < outcome.problems.length && outcome.readiness.reason === ACCESS_RULE_REASON;
  return ignoresReadiness
    ? summarizeSteps(outcome.steps, problems.filter(isBlocking), SYNCED_MESSAGE)
    : summarizeOutcome(outcome, SYNCED_MESSAGE, includesProgress);
}

/** Without a report, all fields but the summary keep their values. `includesProgress` is passed to `summarizeOutcome`. */
export function buildSkiperator2Fields(input: StatusInput, includesProgress: boolean): SkiperatorStatus {
  const { object, outcome, report } = input;
  const { summary, subresources = {}, accessPolicies = "Pending", applicationKind, migrationStartedAt } =
    object.status ?? {};
  const accessRules = report?.accessRules;
  return {
    summary: updateEntry(summary, buildSummary(input, includesProgress)),
    subresources: report ? buildChildEntries(object, outcome, report) : subresources,
    accessPolicies: accessRules ? accessRules === "valid" ? "Ready" : "InvalidConfig" : accessPolicies,
    applicationKind: report?.fields?.applicationKind ?? applicationKind,
    migrationStartedAt: report ? report.fields?.migrationStartedAt : migrationStartedAt,
  };
}

export function buildSkiperator2Status(input: StatusInput): SkiperatorStatus {
  const { object, outcome: { readiness: { state, reason, message } }, report } = input;
  const ready: ConditionState = state === "ready"
    ? { type: "Ready", status: "True", reason: "Reconciled", message, ...report?.ready }
    : { type: "Ready", status: "False", reason: getOwn(READY_REASONS, reason) ?? reason, message };
  const conditions = buildConditions(object, [ready, ...report ? buildExtraConditions(report) : []]);
  return { ...buildSkiperator2Fields(input, true), conditions };
}
