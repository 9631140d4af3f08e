/** The record of one reconcile: its steps, its problems, and when to requeue it. */
import pLimit from "p-limit";
import type { Group, Reader } from "../contract/context.ts";
import {
  type EventMessage,
  type Failure,
  type LeaderContext,
  type Outcome,
  type Problem,
  type Progress,
  StaleCacheError,
  type Step,
  toProblems,
} from "../contract/plan.ts";
import type { Readiness } from "../kube/conditions.ts";
import type { Kind, KubeObject } from "../kube/objects.ts";
import { isExpected, toFailure } from "./failures.ts";
import { deriveReadiness } from "./readiness.ts";

/** This limit prevents one large plan from occupying every connection. */
const MAX_CONCURRENT_WRITES = 16;

export interface StepDescription extends Omit<Step, "result" | "error"> {
  /** The verb of the error message, as in "Cannot apply". */
  readonly verb: string;
  /** The involved object of a failure's Event. @default the primary object */
  readonly about?: KubeObject | undefined;
}

export class ReconcileRecord implements Outcome {
  /** The primary object as last read or written. It is absent for a group. */
  primary: KubeObject | undefined;
  /** It is set instead of `primary` if the watch spec has `groupBy`. */
  group: Group<KubeObject> | undefined;
  /** The involved object of Events that name none. */
  subject: KubeObject | undefined;
  readonly steps: Step[] = [];
  readonly problems: Problem[] = [];
  readonly failures: Failure[] = [];
  /** The errors for which `isExpected` returns false. */
  readonly unexpectedErrors: unknown[] = [];
  events: readonly EventMessage[] = [];
  progress: Progress | undefined;
  /** Whether an obsolete child is retained because its replacement is not up to date. */
  hasDeferredPrune = false;
  /** Whether the cache was found to be stale, so that this record's conclusions may be wrong. */
  stale = false;
  /** Whether an input of the plan has changed, even by this reconcile's own writes. Another reconcile will follow. */
  isInvalidated = false;
  requeueAfter = Infinity;
  readonly #failureProblems = new Set<Problem>();
  readonly #limitWrites = pLimit(MAX_CONCURRENT_WRITES);

  constructor(
    readonly reconcileKey: string,
    readonly reader: Reader<Kind>,
    readonly leader: LeaderContext,
    public failureReason: string,
  ) {}

  get hasWritten(): boolean {
    return this.steps.some(({ result }) => result === "created" || result === "updated" || result === "deleted");
  }

  get succeeded(): boolean {
    return this.steps.every(isStepComplete);
  }

  get readiness(): Readiness {
    const { steps, failures } = this;
    // Steps fail in any order, so the index of their problems in the list must not affect the result.
    const problems = this.problems.filter((problem) => !this.#failureProblems.has(problem));
    return deriveReadiness({ problems, steps, failures, progress: this.progress });
  }

  scheduleRequeue(ms: number): void {
    this.requeueAfter = Math.min(this.requeueAfter, ms);
  }

  /** Runs `work` and records its result as a step. It never rejects, so one failure does not stop concurrent steps. */
  async runStep({ verb, about, ...step }: StepDescription, work: () => Promise<Step["result"]>): Promise<Step> {
    let completed: Step;
    try {
      completed = { ...step, result: await this.#limitWrites(work) };
    } catch (error) {
      const failure = this.recordFailure(error, `Cannot ${verb} ${step.kind} ${step.name}`, step.type, about);
      completed = failure
        ? { ...step, result: "failed", error: failure.message, reason: failure.reason, retry: failure.retry }
        : { ...step, result: "waiting" };
    }
    this.steps.push(completed);
    return completed;
  }

  /**
   * Records `error` as a failure whose message starts with `action`, and returns it. Returns `undefined` and sets
   * `stale` if the cache was stale or leadership has ended.
   */
  recordFailure(error: unknown, action: string, kind?: Kind, about?: KubeObject): Failure | undefined {
    if (error instanceof StaleCacheError || this.leader.signal.aborted) return void (this.stale = true);
    if (!isExpected(error)) this.unexpectedErrors.push(error);
    const failure = toFailure(error, this.failureReason, action, kind);
    if (typeof failure.retry === "number") this.scheduleRequeue(failure.retry);
    this.failures.push(failure);
    for (const problem of toProblems(failure, about)) {
      this.problems.push(problem);
      this.#failureProblems.add(problem);
    }
    return failure;
  }
}

export function isStepComplete({ result }: Step): boolean {
  return result !== "failed" && result !== "waiting";
}
