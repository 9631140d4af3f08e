/** Sends the writes of a plan in a safe order. Statuses and Events are the `Reconciler`'s responsibility. */
import type { Action, Child, ObjectPatch, Plan } from "../contract/plan.ts";
import { getObjectKey } from "../kube/objects.ts";
import { applyMergePatch, isJsonEqual } from "../util/json.ts";
import { Applier, canReference } from "./apply.ts";
import type { Binding } from "./binding.ts";
import type { Strategy } from "./environment.ts";
import type { Finalizer } from "./finalizer.ts";
import type { MissedFinalizations } from "./missed_finalizations.ts";
import type { OwnerCheck } from "./owner_check.ts";
import type { Pruner } from "./prune.ts";
import type { RunDetached } from "./queue.ts";
import { isStepComplete, type ReconcileRecord } from "./reconcile_record.ts";
import type { Writer } from "./writer.ts";

export interface PlanExecutorOptions {
  readonly binding: Binding;
  readonly strategy: Strategy;
  readonly writer: Writer;
  readonly finalizer: Finalizer;
  readonly missedFinalizations: MissedFinalizations;
  readonly ownerCheck: OwnerCheck;
  readonly pruner: Pruner;
}

const ACTION_RESULTS = { create: "created", update: "updated", delete: "deleted" } as const;

function getExternalActions({ actions = [] }: Plan<unknown>): Action[] {
  return actions.filter((action) => "run" in action);
}

export class PlanExecutor {
  readonly #applier: Applier;

  constructor(private readonly options: PlanExecutorOptions) {
    this.#applier = new Applier(options.binding, options.writer, options.ownerCheck, options.strategy);
  }

  /** Executes a plan that `reconcile` returned. Throws `StaleCacheError` if a precondition of a creation fails. */
  async execute(record: ReconcileRecord, plan: Plan<unknown>, runDetached: RunDetached): Promise<void> {
    const { finalizer, pruner } = this.options;
    const children = (plan.children ?? []).filter((child) => child !== undefined);
    await this.#confirmCreations(record, plan, children);
    const needsFinalizer = plan.finalizer === true || children.some((child) => this.#requiresFinalizer(record, child));
    await this.#patchAll(record, plan.patches ?? [], needsFinalizer);
    // Nothing that only the finalizer would clean up may be created until the finalizer is stored.
    const canWrite = !needsFinalizer || finalizer.isPresentOn(record.primary);
    const actions = getExternalActions(plan);
    if (canWrite && await this.#applyChildren(record, children, actions.length > 0, runDetached)) {
      if (!actions.some(({ verb }) => verb === "delete") || await pruner.confirmDeletions(record, plan)) {
        await this.#runActions(record, actions);
      }
      await pruner.deleteInOrder(record, plan);
      await pruner.pruneObsolete(record, plan, children);
    }
    if (plan.finalizer === false && !needsFinalizer) await this.releaseFinalizer(record);
  }

  /** Executes a plan that `finalize` returned. If `writesCluster` is false, only its external actions run. */
  async cleanUp(record: ReconcileRecord, plan: Plan<unknown>, writesCluster: boolean): Promise<void> {
    const { pruner } = this.options;
    await this.#runActions(record, getExternalActions(plan));
    if (!writesCluster) return;
    await this.#patchAll(record, plan.patches?.filter(({ object }) => object !== record.primary) ?? [], false);
    await pruner.deleteInOrder(record, plan);
    await pruner.deleteAll(record, pruner.listUnreferenced(record));
  }

  /** Removes the finalizer if every step has succeeded and no remaining child depends on it. */
  async releaseFinalizer(record: ReconcileRecord): Promise<void> {
    const { finalizer, pruner } = this.options;
    const { primary } = record;
    const isComplete = record.succeeded && !record.stale && pruner.listUnreferenced(record).length === 0;
    if (primary && finalizer.isPresentOn(primary) && isComplete) await finalizer.remove(record, primary);
  }

  async #confirmCreations(record: ReconcileRecord, plan: Plan<unknown>, children: readonly Child[]): Promise<void> {
    const inputs = plan.preconditions?.filter((precondition) => precondition.guards === "creations") ?? [];
    if (inputs.length === 0 || children.every(({ kind, object }) => record.reader.get(kind, object.metadata))) return;
    await Promise.all(inputs.map(({ object }) => this.options.ownerCheck.confirmCurrent(record, object)));
  }

  /**
   * Applies `children`. If the finalizer is new, those that require it are deferred until it is confirmed, as the
   * external actions are. Resolves to `false` if that confirmation fails.
   */
  async #applyChildren(
    record: ReconcileRecord,
    children: readonly Child[],
    hasActions: boolean,
    runDetached: RunDetached,
  ): Promise<boolean> {
    const { finalizer } = this.options;
    const { primary } = record;
    const isUnconfirmed = primary !== undefined && finalizer.isUnconfirmed(primary);
    const deferred = new Set<Child | undefined>();
    for (const child of isUnconfirmed ? children : []) {
      const followsDeferred = child.after?.some((other) => deferred.has(other));
      if (followsDeferred || this.#requiresFinalizer(record, child)) deferred.add(child);
    }
    await this.#applier.applyAll(record, children.filter((child) => !deferred.has(child)));
    if (!isUnconfirmed || (deferred.size === 0 && !hasActions)) return true;
    if (!await finalizer.confirm(record, primary, runDetached)) return false;
    await this.#applier.applyAll(record, children.filter((child) => deferred.has(child)));
    return true;
  }

  /** Returns whether the child cannot have an owner reference, so that the garbage collector would not delete it. */
  #requiresFinalizer({ primary }: ReconcileRecord, { kind, object }: Child): boolean {
    const { binding } = this.options;
    if (binding.watch.finalizer === undefined || canReference(primary, object)) return false;
    return !binding.findOwnedSource(kind, object.metadata)?.policy.createOnly;
  }

  async #patchAll(record: ReconcileRecord, patches: readonly ObjectPatch[], needsFinalizer: boolean): Promise<void> {
    const { finalizer, missedFinalizations } = this.options;
    const { primary } = record;
    const primaryPatch = patches.find(({ object }) => object === primary);
    const writes = patches.filter((patch) => patch !== primaryPatch).map((patch) => this.#patchObject(record, patch));
    if (primary && needsFinalizer && !finalizer.isPresentOn(primary)) {
      missedFinalizations.recordFinalizerWrite(primary);
      writes.push(finalizer.add(record, primary, primaryPatch));
    } else if (primaryPatch) writes.push(this.#patchObject(record, primaryPatch));
    await Promise.all(writes);
  }

  async #patchObject(record: ReconcileRecord, origin: ObjectPatch): Promise<void> {
    const { binding, writer } = this.options;
    const { object, patch } = origin;
    if (isJsonEqual(object, applyMergePatch(object, patch))) return;
    const kind = binding.getKind(object);
    const step = { verb: "patch", type: kind, kind: kind.kind, name: getObjectKey(object.metadata), origin };
    await record.runStep(step, async () => {
      const patched = await writer.mergePatch(record.reconcileKey, kind, object, patch, record.leader);
      if (object === record.primary) record.primary = patched;
      return "updated";
    });
  }

  /** Runs `actions` in order, and stops at the first one that does not complete. */
  async #runActions(record: ReconcileRecord, actions: readonly Action[]): Promise<void> {
    for (const action of actions) {
      const { verb, kind, name } = action;
      const step = await record.runStep({ verb, kind, name, origin: action }, async () => {
        record.leader.assertLeader();
        await this.options.strategy.runAction(action, record.leader);
        return ACTION_RESULTS[verb];
      });
      if (!isStepComplete(step)) return;
    }
  }
}
