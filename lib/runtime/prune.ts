/** Deletes objects. A wrong deletion causes an outage, so its preconditions are first read uncached. */
import { type Child, type Plan, type PruneDecision, StaleCacheError, type Step, warning } from "../contract/plan.ts";
import { getAppliedHash, isCopy } from "../kube/annotations.ts";
import {
  formatObjectRef,
  getControllerRef,
  getGroupKind,
  getObjectKey,
  type KubeObject,
  type Manifest,
  parseObjectKey,
} from "../kube/objects.ts";
import { canReference } from "./apply.ts";
import type { Binding, BoundOwnedSource } from "./binding.ts";
import { isStepComplete, type ReconcileRecord } from "./reconcile_record.ts";
import type { Writer } from "./writer.ts";

interface ExistingChild {
  readonly source: BoundOwnedSource;
  readonly child: KubeObject;
}

function getObjectId(object: KubeObject | Manifest): string {
  return `${getGroupKind(object)} ${getObjectKey(object.metadata)}`;
}

/** Returns whether `decision` allows the deletion now. If a replacement is not up to date, `record` notes the deferral. */
function resolvePruneDecision(record: ReconcileRecord, decision: PruneDecision): boolean {
  if (typeof decision === "boolean") return decision;
  const isReplaced = decision.replacedBy.every((replacement) =>
    record.reader.get(replacement.kind, replacement.object.metadata) !== undefined &&
    record.steps.some((step) => step.origin === replacement && isStepComplete(step))
  );
  record.hasDeferredPrune ||= !isReplaced;
  return isReplaced;
}

export class Pruner {
  constructor(
    private readonly binding: Binding,
    private readonly writer: Writer,
    private readonly pruneLeftovers: boolean,
  ) {}

  /** Returns the children that cannot have an owner reference. A child that could, but has none, was orphaned on purpose. */
  listUnreferenced(record: ReconcileRecord): ExistingChild[] {
    return this.#listExisting(record)
      .filter(({ child }) => !getControllerRef(child) && !canReference(record.primary, child));
  }

  /**
   * Adds a warning for each child of an absent owner. None is deleted, because the owner may yet be restored, or may
   * have been deleted with `--cascade=orphan`.
   */
  reportOwnerless(record: ReconcileRecord): void {
    const { kind, store } = this.binding.primary;
    const owner = parseObjectKey(record.reconcileKey);
    if (!store.isInScope(owner)) return;
    for (const { child } of this.#listExisting(record)) {
      if (getControllerRef(child) || child.metadata.namespace === owner.namespace) continue;
      const message =
        `${formatObjectRef(child)} was made for ${kind.kind} ${record.reconcileKey}, which does not exist. ` +
        "It is kept. Delete it if that object will not come back";
      record.problems.push(warning("OwnerAbsent", message, child));
    }
  }

  /** Deletes the existing children that are not in `desired` and that `plan.prune` selects. */
  async pruneObsolete(record: ReconcileRecord, plan: Plan<unknown>, desired: readonly Child[]): Promise<void> {
    const { prune } = plan;
    if (!prune) return;
    const desiredIds = new Set(desired.map(({ object }) => getObjectId(object)));
    const incompleteKinds = new Set(
      record.steps.filter((step) => !isStepComplete(step)).flatMap(({ type }) => type ? getGroupKind(type) : []),
    );
    const obsolete = this.#listExisting(record).filter(({ source: { policy }, child }) => {
      if (desiredIds.has(getObjectId(child)) || incompleteKinds.has(getGroupKind(child))) return false;
      if (policy.isIgnored?.(child)) return false;
      // The garbage collector deletes the children of an earlier owner that had the same name.
      const controller = getControllerRef(child);
      if (controller && controller.uid !== record.primary?.metadata.uid) return false;
      if (!resolvePruneDecision(record, prune(child))) return false;
      if (getAppliedHash(child) !== undefined || policy.prunesWithoutAppliedHash || this.pruneLeftovers) return true;
      const message = `${formatObjectRef(child)} is no longer asked for, but Portico did not write it. ` +
        "Delete it, or run with --prune-leftovers";
      record.problems.push(warning("Leftover", message, record.primary ?? child));
      return false;
    });
    if (obsolete.length > 0 && await this.confirmDeletions(record, plan)) await this.deleteAll(record, obsolete);
  }

  /**
   * Reads the primary object and the plan's preconditions of deletions uncached. Resolves to whether no input of the
   * plan has changed. If one has, the reconcile runs again and may delete then.
   */
  async confirmDeletions(record: ReconcileRecord, { preconditions = [] }: Plan<unknown>): Promise<boolean> {
    const primary = record.primary ? [{ kind: this.binding.primary.kind, ref: record.primary.metadata }] : [];
    const inputs = preconditions.filter((precondition) => precondition.guards === "deletions");
    // These reads are tracked, so a refresh that changes one of the inputs sets `record.isInvalidated`.
    for (const { kind, ref } of inputs) record.reader.get(kind, ref);
    try {
      if (!record.isInvalidated) {
        await Promise.all([...primary, ...inputs].map((target) => this.writer.refresh(target, record.leader)));
      }
      if (record.isInvalidated) throw new StaleCacheError("An input of the plan has changed");
      return true;
    } catch (error) {
      record.recordFailure(error, "Cannot confirm a deletion");
      return false;
    }
  }

  async deleteAll(record: ReconcileRecord, obsolete: readonly ExistingChild[]): Promise<void> {
    await Promise.all(obsolete.map(({ child }) => this.#deleteObject(record, child)));
  }

  /** Runs the plan's `deleteObject` actions. It stops at the first failure, so a deletion can depend on an earlier one. */
  async deleteInOrder(record: ReconcileRecord, plan: Plan<unknown>): Promise<void> {
    const objects = plan.actions?.flatMap((action) => "run" in action ? [] : [action.object]) ?? [];
    if (objects.length === 0 || !await this.confirmDeletions(record, plan)) return;
    for (const object of objects) if (!isStepComplete(await this.#deleteObject(record, object))) return;
  }

  #deleteObject(record: ReconcileRecord, object: KubeObject): Promise<Step> {
    const kind = this.binding.getKind(object);
    const step = { verb: "delete", type: kind, kind: kind.kind, name: getObjectKey(object.metadata) };
    return record.runStep(step, async () => {
      await this.writer.delete(record.reconcileKey, kind, object, record.leader);
      return "deleted";
    });
  }

  #listExisting({ reconcileKey }: ReconcileRecord): ExistingChild[] {
    return this.binding.owned
      .flatMap((source) => source.store.find(source.byOwner, reconcileKey).map((child) => ({ source, child })))
      .filter(({ child }) => !child.metadata.deletionTimestamp && !isCopy(child));
  }
}
