/** Derives the readiness of an object from the problems, steps and progress of its reconcile. */
import type { EventMessage, Failure, Problem, Step } from "../contract/plan.ts";
import type { Readiness } from "../kube/conditions.ts";
import { compareStrings } from "../util/strings.ts";

export interface ReadinessInputs {
  /** The problems that `failures` caused are excluded. */
  readonly problems: readonly Problem[];
  readonly steps: readonly Step[];
  /** It includes failures outside any step, such as an exception in `reconcile`. */
  readonly failures: readonly Failure[];
  /** The result of the plan's `progress`. */
  readonly progress: Readiness | undefined;
}

const SYNCED: Readiness = { state: "ready", reason: "Synced", message: "Up to date" };

function toReadiness(state: Readiness["state"], event: EventMessage | undefined): Readiness | undefined {
  return event && { state, reason: event.reason, message: event.message };
}

/** Returns the readiness. A state that requires the user to act takes precedence over a transient one. */
export function deriveReadiness({ problems, steps, failures, progress }: ReadinessInputs): Readiness {
  const findProblem = (...levels: Problem["level"][]): Problem | undefined =>
    problems.find(({ level }) => levels.includes(level));
  // Steps finish in any order, and a status that depended on that order would be rewritten repeatedly.
  const failed = failures.toSorted((a, b) => compareStrings(a.message, b.message));
  const [unwritten] = steps.filter(({ result }) => result === "waiting").map(({ kind, name }) => `${kind} ${name}`)
    .sort();
  return toReadiness("stalled", findProblem("invalid", "missing") ?? failed.find(({ retry }) => retry === "never")) ??
    toReadiness("reconciling", failed[0] ?? findProblem("pending")) ??
    (unwritten && (progress ?? SYNCED).state === "ready"
      ? { state: "reconciling", reason: "Progressing", message: `${unwritten} waits to be written` }
      : progress ?? SYNCED);
}
