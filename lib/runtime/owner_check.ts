/**
 * Prevents the children of a deleted owner from being recreated or, if they were orphaned, adopted again.
 *
 * Watches are not ordered relative to each other, so the garbage collector's changes can arrive before the deletion
 * that caused them. After a reconcile key has lost a child, nothing is created for it until its owners have been read
 * uncached. A first creation needs no read.
 */
import {
  formatObjectRef,
  getControllerRef,
  getObjectKey,
  isKind,
  type KubeObject,
  type Manifest,
} from "../kube/objects.ts";
import type { Binding } from "./binding.ts";
import { StaleCacheError } from "../contract/plan.ts";
import type { ReconcileRecord } from "./reconcile_record.ts";
import type { Writer } from "./writer.ts";

/** The uncached reads since a child was last deleted, by the uid of the owner. */
type Lookups = Map<string, Promise<void>>;

export class OwnerCheck {
  readonly #byReconcileKey = new Map<string, Lookups>();

  constructor(private readonly binding: Binding, private readonly writer: Writer) {}

  /** Returns the unsubscribe function. */
  subscribe(): () => void {
    const unsubscribers = this.binding.owned.map(({ store, byOwner }) =>
      store.subscribe({
        onChange: (before, after) => {
          const isLost = before && (!after || (getControllerRef(before) && !getControllerRef(after)));
          for (const reconcileKey of isLost ? byOwner.keys(before) : []) {
            this.#byReconcileKey.set(reconcileKey, new Map());
          }
        },
      })
    );
    return () => unsubscribers.forEach((unsubscribe) => unsubscribe());
  }

  /**
   * Throws `StaleCacheError` if an owner of the child that is about to be created or adopted is deleted or terminating.
   */
  async confirmOwners(
    { reconcileKey, primary, leader }: ReconcileRecord,
    { metadata: { namespace, ownerReferences = [] } }: Manifest,
    isAdoption: boolean,
  ): Promise<void> {
    // If an orphaning deletion preceded the list of children, its children look like children that await adoption.
    if (isAdoption && !this.#byReconcileKey.has(reconcileKey)) this.#byReconcileKey.set(reconcileKey, new Map());
    const lookups = this.#byReconcileKey.get(reconcileKey);
    if (!lookups) return;
    const { kind } = this.binding.primary;
    const owners = ownerReferences.filter((owner) => isKind(kind, owner)).map((owner) => ({ ...owner, namespace }));
    const results = (primary ? [primary.metadata] : owners).map((ref) => {
      const lookup = lookups.get(ref.uid) ?? this.writer.refresh({ kind, ref }, leader).then((live) => {
        if (live?.metadata.uid === ref.uid && !live.metadata.deletionTimestamp) return;
        throw new StaleCacheError(`${kind.kind} ${getObjectKey(ref)} has been deleted`);
      });
      lookups.set(ref.uid, lookup);
      return lookup;
    });
    await Promise.all(results);
  }

  /** Throws `StaleCacheError` unless the server still has this version of `input`. */
  async confirmCurrent({ leader }: ReconcileRecord, input: KubeObject): Promise<void> {
    const live = await this.writer.refresh({ kind: this.binding.getKind(input), ref: input.metadata }, leader);
    if (live?.metadata.resourceVersion !== input.metadata.resourceVersion) {
      throw new StaleCacheError(`${formatObjectRef(input)} has changed`);
    }
  }

  /**
   * Call this when a reconcile begins, and the returned function when it ends. Owners are checked until one reconcile
   * succeeds completely.
   */
  beginReconcile(record: ReconcileRecord): () => void {
    const lookups = this.#byReconcileKey.get(record.reconcileKey);
    lookups?.clear();
    return () => {
      const isConverged = record.succeeded && !record.stale && record.failures.length === 0;
      if (isConverged && this.#byReconcileKey.get(record.reconcileKey) === lookups) {
        this.#byReconcileKey.delete(record.reconcileKey);
      }
    };
  }
}
