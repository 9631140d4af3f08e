/**
 * Records objects that were deleted without being finalized, so that their children and external resources are still
 * cleaned up.
 *
 * The API server reads finalizers only when a deletion begins. One that is added before the deletion ends is accepted
 * and then ignored (kubernetes/kubernetes#77988). Only that race is handled: nothing is cleaned up for an object that
 * is lost in a restore, or whose finalizer a user removes.
 */
import { LRUCache } from "lru-cache";
import type { Store } from "../cache/store.ts";
import { getTimestamp } from "../kube/conditions.ts";
import { getObjectKey, type KubeObject } from "../kube/objects.ts";

/** The server's request timeout, plus the same duration for the watch event to arrive. */
const RACE_WINDOW_MS = 120_000;

export class MissedFinalizations {
  /** Maps a uid to the time at which its finalizer was sent. */
  readonly #finalizerSentAt = new LRUCache<string, number>({ maxSize: 100_000, sizeCalculation: () => 1 });
  readonly #byReconcileKey = new Map<string, readonly KubeObject[]>();

  constructor(private readonly store: Store, private readonly hasFinalizer: (object: KubeObject) => boolean) {}

  /** Call this before the finalizer is sent. */
  recordFinalizerWrite({ metadata }: KubeObject): void {
    this.#finalizerSentAt.set(metadata.uid, performance.now());
  }

  /** Returns the unsubscribe function. */
  subscribe(): () => void {
    return this.store.subscribe({
      onChange: (before, after) => {
        if (!before || after || before.metadata.deletionTimestamp || !this.hasFinalizer(before)) return;
        if (performance.now() - (this.#finalizerSentAt.get(before.metadata.uid) ?? -Infinity) > RACE_WINDOW_MS) return;
        const reconcileKey = getObjectKey(before.metadata);
        const deleted = { ...before, metadata: { ...before.metadata, deletionTimestamp: getTimestamp() } };
        this.#byReconcileKey.set(reconcileKey, [...this.list(reconcileKey), deleted]);
      },
    });
  }

  /** Returns the last cached version of each object that awaits finalization, with a `deletionTimestamp` added. */
  list(reconcileKey: string): readonly KubeObject[] {
    return this.#byReconcileKey.get(reconcileKey) ?? [];
  }

  remove(deleted: KubeObject): void {
    const reconcileKey = getObjectKey(deleted.metadata);
    const rest = this.list(reconcileKey).filter((other) => other !== deleted);
    if (rest.length > 0) this.#byReconcileKey.set(reconcileKey, rest);
    else this.#byReconcileKey.delete(reconcileKey);
  }
}
