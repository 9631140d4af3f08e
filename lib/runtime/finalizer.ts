/**
 * Adds and removes a controller's finalizer on its primary objects. This class assumes that no deletion runs
 * concurrently, which holds in a preview. `GuardedFinalizer` adds the checks that a real cluster requires.
 */
import type { ObjectPatch } from "../contract/plan.ts";
import { getObjectKey, type KubeObject } from "../kube/objects.ts";
import { getOrphanCheckState } from "../kube/orphaning.ts";
import type { JsonRecord } from "../util/json.ts";
import type { Binding } from "./binding.ts";
import type { RunDetached } from "./queue.ts";
import type { ReconcileRecord } from "./reconcile_record.ts";
import type { Writer } from "./writer.ts";

export class Finalizer {
  readonly #name: string;

  constructor(protected readonly binding: Binding, protected readonly writer: Writer) {
    this.#name = binding.watch.finalizer ?? "";
  }

  isPresentOn(object: KubeObject | undefined): boolean {
    return object?.metadata.finalizers?.includes(this.#name) ?? false;
  }

  /** Returns whether `object` is being deleted with `--cascade=orphan`, so that its children must be retained. */
  isOrphaning(object: KubeObject): boolean {
    return getOrphanCheckState(object) === "orphaning";
  }

  /** Adds the finalizer to `primary`. `planPatch` is the plan's patch of `primary`, which shares the request. */
  async add(record: ReconcileRecord, primary: KubeObject, planPatch: ObjectPatch | undefined): Promise<void> {
    const finalizers = [...primary.metadata.finalizers ?? [], this.#name];
    const metadata = { ...planPatch?.patch.metadata as JsonRecord | undefined, finalizers };
    await this.runPatchStep(record, primary, { ...planPatch?.patch, metadata }, true, planPatch);
  }

  async remove(record: ReconcileRecord, primary: KubeObject): Promise<void> {
    const finalizers = primary.metadata.finalizers?.filter((name) => name !== this.#name);
    await this.runPatchStep(record, primary, { metadata: { finalizers } }, false);
  }

  /** Stores the orphan check if the primary object has the finalizer without it. This class stores none. */
  addMissingOrphanCheck(_record: ReconcileRecord, _primary: KubeObject): Promise<void> {
    return Promise.resolve();
  }

  /** Returns whether `confirm` must succeed before anything is created that only the finalizer would clean up. */
  isUnconfirmed(_primary: KubeObject): boolean {
    return false;
  }

  /** Resolves to whether the primary object still exists after any deletion that could have missed the finalizer. */
  confirm(_record: ReconcileRecord, _primary: KubeObject, _runDetached: RunDetached): Promise<boolean> {
    return Promise.resolve(true);
  }

  /** Sends `patch` as a step of `record`. `hasFinalizer` is whether `primary` has the finalizer afterwards. */
  protected async runPatchStep(
    record: ReconcileRecord,
    primary: KubeObject,
    patch: JsonRecord,
    hasFinalizer: boolean,
    origin?: ObjectPatch,
  ): Promise<void> {
    const { kind } = this.binding.primary;
    const step = { verb: "patch", type: kind, kind: kind.kind, name: getObjectKey(primary.metadata), origin };
    await record.runStep(step, async () => {
      record.primary = await this.sendPatch(record, primary, patch, hasFinalizer);
      return "updated";
    });
  }

  protected sendPatch(
    { reconcileKey, leader }: ReconcileRecord,
    primary: KubeObject,
    patch: JsonRecord,
    _hasFinalizer: boolean,
  ): Promise<KubeObject> {
    return this.writer.mergePatch(reconcileKey, this.binding.primary.kind, primary, patch, leader);
  }
}
