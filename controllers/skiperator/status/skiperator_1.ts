/** The status under Skiperator 1's CRD: one entry for the Application, and one for each kind of child. */
import { buildKStatus, isKind } from "../../../lib/kube/mod.ts";
import type { Problem } from "../../../lib/mod.ts";
import { Application, type SkiperatorStatus, type StatusEntry } from "../api/kinds.ts";
import type { ResourceDeclaration } from "../resources/builder.ts";
import { isBlocking, summarizeOutcome, summarizeSteps, updateEntry } from "./entries.ts";
import type { StatusInput } from "./report.ts";

function isRelatedProblem({ kind, status }: ResourceDeclaration, problem: Problem): boolean {
  if (problem.kind) return isKind(kind, problem.kind);
  return status?.fields?.some((prefix) => problem.field?.startsWith(prefix)) ?? false;
}

function buildKindEntries(
  { object, outcome: { steps, problems }, report, defaultBuilders }: StatusInput,
): Record<string, StatusEntry> {
  const builders = report?.builders ?? defaultBuilders;
  const previous = object.status?.controllers ?? {};
  const buildersByKey = Map.groupBy(builders.filter(({ status }) => status), ({ status }) => status?.key ?? "");
  const blocking = problems.filter(isBlocking);
  const unassigned = blocking.filter((problem) =>
    problem.field && !builders.some((builder) => isRelatedProblem(builder, problem))
  );
  // No child is attempted after invalid input, or before the finalizer is stored.
  const hasAttemptedChildren = steps.some(({ origin }) => origin && "kind" in origin);
  return Object.fromEntries([...buildersByKey].flatMap(([key, sameKey]) => {
    const relatedSteps = steps.filter(({ type }) => sameKey.some(({ kind }) => kind === type));
    const relatedProblems = [
      ...blocking.filter((problem) => sameKey.some((builder) => isRelatedProblem(builder, problem))),
      ...sameKey.some(({ status }) => status?.isDefault) ? unassigned : [],
    ];
    if (relatedProblems.length === 0 && !hasAttemptedChildren) {
      return previous[key]?.status === "Synced" ? [[key, previous[key]]] : [];
    }
    return [[key, updateEntry(previous[key], summarizeSteps(relatedSteps, relatedProblems, "Up to date"))]];
  }));
}

/** Returns the fields that only an Application has. `includesProgress` is passed to `summarizeOutcome`. */
export function buildSkiperator1Fields(input: StatusInput, includesProgress: boolean): SkiperatorStatus {
  const { object, outcome } = input;
  if (object.kind !== Application.kind) return {};
  return {
    application: updateEntry(object.status?.application, summarizeOutcome(outcome, "Up to date", includesProgress)),
    controllers: buildKindEntries(input),
  };
}

/** The conditions are for the CRD of Portico 0.1. Skiperator's own CRD prunes them. */
export function buildSkiperator1Status(input: StatusInput): SkiperatorStatus {
  return { ...buildSkiperator1Fields(input, true), ...buildKStatus(input.object, input.outcome.readiness) };
}
