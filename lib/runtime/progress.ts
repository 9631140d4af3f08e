/** Retains the parts of a plan that are needed to update the status when only the status of a child has changed. */
import type { Plan } from "../contract/plan.ts";
import type { ReconcileRecord } from "./reconcile_record.ts";

export type ProgressPlan = Pick<Plan, "progress" | "problems">;

export class ProgressCache {
  readonly #plans = new Map<string, ProgressPlan>();
  /** The reconcile keys whose next run may update only the progress. */
  readonly #dueKeys = new Set<string>();

  /** `hasStatusPredicate` is whether any source has a `statusPredicate`. If none has, nothing is retained. */
  constructor(private readonly hasStatusPredicate: boolean) {}

  /** Retains the plan only if `record` left no work pending, because pending work requires a full reconcile. */
  save(record: ReconcileRecord, { progress, problems }: ProgressPlan): void {
    const isComplete = record.succeeded && record.failures.length === 0 && record.requeueAfter === Infinity &&
      !record.progress?.needsReconcile && !record.stale && !record.isInvalidated && !record.hasDeferredPrune;
    if (!this.hasStatusPredicate || !progress || !isComplete) return;
    this.#plans.set(record.reconcileKey, { progress, problems });
    if (record.progress?.pollAfter !== undefined) this.#dueKeys.add(record.reconcileKey);
  }

  /** `isProgressOnly` means that only the value of a `statusPredicate` has changed. Other changes discard the plan. */
  recordEnqueue(reconcileKey: string, isProgressOnly: boolean): void {
    if (!isProgressOnly) this.#plans.delete(reconcileKey);
    else if (this.#plans.has(reconcileKey)) this.#dueKeys.add(reconcileKey);
  }

  /** Removes and returns the plan of `reconcileKey`. Returns `undefined` if the key requires a full reconcile. */
  take(reconcileKey: string): ProgressPlan | undefined {
    const plan = this.#dueKeys.delete(reconcileKey) ? this.#plans.get(reconcileKey) : undefined;
    this.#plans.delete(reconcileKey);
    return plan;
  }
}
