/**
 * A finalizer for a real cluster. It stores the orphan check (see `kube/orphaning.ts`) and confirms each new finalizer.
 *
 * The API server reads finalizers only when a deletion begins, and ignores one that is added before the deletion ends
 * (kubernetes/kubernetes#77988). A new finalizer is therefore confirmed only if the object exists `DELETION_MS` later.
 */
import { LRUCache } from "lru-cache";
import { type ObjectPatch, StaleCacheError } from "../contract/plan.ts";
import { toJsonPatch } from "../kube/json_patch.ts";
import { formatObjectRef, type KubeObject } from "../kube/objects.ts";
import { buildOrphanCheckPatch, getOrphanCheckState } from "../kube/orphaning.ts";
import { sleep } from "../util/clock.ts";
import type { JsonRecord } from "../util/json.ts";
import { Finalizer } from "./finalizer.ts";
import type { RunDetached } from "./queue.ts";
import type { ReconcileRecord } from "./reconcile_record.ts";

/** A deletion takes a few milliseconds, plus tens of milliseconds for each admission webhook. */
const DELETION_MS = 250;
const MAX_TRACKED_OBJECTS = 100_000;

export class GuardedFinalizer extends Finalizer {
  /** Maps a uid to the time at which its unconfirmed finalizer was stored, or to `Infinity` until the response. */
  readonly #unconfirmed = new LRUCache<string, number>({ maxSize: MAX_TRACKED_OBJECTS, sizeCalculation: () => 1 });
  /** The uids of objects from which admission strips the orphan check. */
  readonly #uncheckable = new LRUCache<string, true>({ maxSize: MAX_TRACKED_OBJECTS, sizeCalculation: () => 1 });

  override async add(record: ReconcileRecord, primary: KubeObject, planPatch: ObjectPatch | undefined): Promise<void> {
    const { uid } = primary.metadata;
    this.#unconfirmed.set(uid, Infinity);
    await super.add(record, primary, planPatch);
    if (this.isPresentOn(record.primary)) this.#unconfirmed.set(uid, performance.now());
  }

  /** An upstream controller, a restore or release 0.1 may have stored the finalizer without the orphan check. */
  override async addMissingOrphanCheck(record: ReconcileRecord, primary: KubeObject): Promise<void> {
    const { uid, finalizers } = primary.metadata;
    const lacksCheck = this.isPresentOn(primary) && getOrphanCheckState(primary) !== "present" &&
      !finalizers?.includes("orphan");
    if (!lacksCheck || this.#uncheckable.get(uid)) return;
    await this.runPatchStep(record, primary, {}, true);
    const stored = this.binding.primary.store.get(record.reconcileKey);
    if (record.hasWritten && stored && getOrphanCheckState(stored) !== "present") this.#uncheckable.set(uid, true);
  }

  override isUnconfirmed(primary: KubeObject): boolean {
    return this.#unconfirmed.has(primary.metadata.uid);
  }

  override async confirm(record: ReconcileRecord, primary: KubeObject, runDetached: RunDetached): Promise<boolean> {
    const { uid } = primary.metadata;
    const delayMs = Math.min((this.#unconfirmed.get(uid) ?? 0) - performance.now(), 0) + DELETION_MS;
    try {
      if (delayMs > 0) await runDetached(sleep(delayMs, record.leader.signal));
      const live = await this.writer.refresh({ kind: this.binding.primary.kind, ref: primary.metadata }, record.leader);
      if (live?.metadata.uid !== uid || live.metadata.generation !== primary.metadata.generation) {
        throw new StaleCacheError(`${formatObjectRef(primary)} has changed`);
      }
      this.#unconfirmed.delete(uid);
      return true;
    } catch (error) {
      record.recordFailure(error, "Cannot confirm the finalizer");
      return false;
    }
  }

  protected override sendPatch(
    record: ReconcileRecord,
    primary: KubeObject,
    patch: JsonRecord,
    hasFinalizer: boolean,
  ): Promise<KubeObject> {
    // The orphan check of a terminating object is left unchanged, and is deleted with the object.
    if (primary.metadata.deletionTimestamp) return super.sendPatch(record, primary, patch, hasFinalizer);
    const operations = [...toJsonPatch(primary, patch), buildOrphanCheckPatch(primary, hasFinalizer)];
    return this.writer.jsonPatch(record.reconcileKey, this.binding.primary.kind, primary, operations, record.leader);
  }
}
