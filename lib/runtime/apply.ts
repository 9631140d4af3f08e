/** Applies desired children: checks ownership, skips no-op writes, takes over fields, and sends the apply. */
import { LRUCache } from "lru-cache";
import { type Child, Failure, missing, StaleCacheError, type Step } from "../contract/plan.ts";
import type { JsonPatchOperation } from "../kube/api.ts";
import { RBAC_REMEDIATION } from "../kube/errors.ts";
import {
  APPLIED_ANNOTATION,
  formatOwnerAnnotation,
  getAppliedHash,
  ORIGIN_ANNOTATION,
  OWNER_ANNOTATION,
} from "../kube/annotations.ts";
import {
  formatObjectRef,
  getControllerRef,
  getObjectKey,
  getResourceName,
  type KubeObject,
  type Manifest,
} from "../kube/objects.ts";
import { applyMergePatch, sha256, toCanonicalJson } from "../util/json.ts";
import type { Binding, BoundOwnedSource } from "./binding.ts";
import { type ApplyRequest, isUpToDate, mayNeedReassigning, reassignFields } from "./drift.ts";
import type { Strategy } from "./environment.ts";
import type { OwnerCheck } from "./owner_check.ts";
import { assertOwnership } from "./ownership.ts";
import { isStepComplete, type ReconcileRecord } from "./reconcile_record.ts";
import type { Writer } from "./writer.ts";

/**
 * Returns whether the child can have an owner reference to `primary`, which must be cluster-scoped or in its namespace.
 */
export function canReference(
  primary: KubeObject | undefined,
  { metadata }: Pick<Manifest, "metadata">,
): primary is KubeObject {
  return primary !== undefined && (primary.metadata.namespace ?? metadata.namespace) === metadata.namespace;
}

/** Returns `object` with a controller reference to `owner`, and with the applied hash, which covers that reference. */
function addOwnerReferenceAndHash(object: Manifest, owner: KubeObject | undefined): Manifest {
  let { metadata } = object;
  if (canReference(owner, object)) {
    const { apiVersion, kind, metadata: { name, uid } } = owner;
    const reference = { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
    metadata = { ...metadata, ownerReferences: [reference, ...metadata.ownerReferences ?? []] };
  }
  const appliedHash = sha256(toCanonicalJson({ ...object, metadata })).slice(0, 32);
  return {
    ...object,
    metadata: { ...metadata, annotations: { ...metadata.annotations, [APPLIED_ANNOTATION]: appliedHash } },
  };
}

/** The applied hash excludes these annotations, so a child that release 0.1 wrote without them is up to date. */
function addOwnerAnnotations(object: Manifest, owner: KubeObject | undefined): Manifest {
  if (!owner) return object;
  const annotations = {
    ...object.metadata.annotations,
    [OWNER_ANNOTATION]: formatOwnerAnnotation(owner),
    [ORIGIN_ANNOTATION]: getObjectKey(object.metadata),
  };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

const hashFieldOwnership = (live: KubeObject): string =>
  sha256(JSON.stringify([getAppliedHash(live), live.metadata.managers]));

export class Applier {
  /**
   * Maps a uid to the hash of its field ownership, if the object appeared outdated but an apply changed nothing.
   * Another apply would have no effect either.
   */
  readonly #noOpApplies = new LRUCache<string, string>({ maxSize: 100_000, sizeCalculation: () => 1 });

  constructor(
    private readonly binding: Binding,
    private readonly writer: Writer,
    private readonly ownerCheck: OwnerCheck,
    private readonly strategy: Strategy,
  ) {}

  /**
   * Applies `children` concurrently, subject to `after`. It may be called again for the same `record` with deferred
   * children.
   */
  async applyAll(record: ReconcileRecord, children: readonly Child[]): Promise<void> {
    const steps = new Map<Step["origin"], Step | Promise<Step>>(record.steps.map((step) => [step.origin, step]));
    for (const child of children) {
      const prerequisites = (child.after ?? []).flatMap((other) => (other && steps.get(other)) ?? []);
      const step = {
        verb: "apply",
        type: child.kind,
        kind: child.kind.kind,
        name: getObjectKey(child.object.metadata),
        origin: child,
      };
      steps.set(
        child,
        Promise.all(prerequisites).then((results) =>
          record.runStep(
            step,
            () => results.every(isStepComplete) ? this.#apply(record, child) : Promise.resolve("waiting"),
          )
        ),
      );
    }
    await Promise.all(steps.values());
  }

  async #apply(
    record: ReconcileRecord,
    { kind, object, isOwnerless, initial, rateLimiter: declaredRateLimiter }: Child,
  ): Promise<Step["result"]> {
    const source = this.binding.findOwnedSource(kind, object.metadata);
    if (!source && this.binding.isForbidden(kind)) {
      record.problems.push({
        ...missing("KindForbidden", `Portico may not list ${getResourceName(kind)}. ${RBAC_REMEDIATION}`),
        kind,
      });
      return "waiting";
    }
    if (!source) {
      throw new Failure("OutOfScope", `${formatObjectRef(object)} lies outside what Portico watches`, {
        retry: "never",
      });
    }
    if (source.store.availability === "absent") {
      record.problems.push({
        ...missing("KindMissing", `The cluster does not serve ${getResourceName(kind)}. Install its CRD`),
        kind,
      });
      return "waiting";
    }
    const { policy } = source;
    const live = record.reader.get(kind, object.metadata);
    if (live && (policy.createOnly || policy.isIgnored?.(live))) return "unchanged";
    const claimant = isOwnerless ? { reconcileKey: record.reconcileKey, primary: undefined } : record;
    if (live) assertOwnership(live, policy, claimant, source.byOwner.keys(live)[0]);
    if (live?.metadata.deletionTimestamp) return "waiting";

    const owner = policy.createOnly || isOwnerless ? undefined : record.primary;
    const hashed = addOwnerReferenceAndHash(object, owner);
    const desired = addOwnerAnnotations(
      initial && !live ? applyMergePatch(hashed, initial) as Manifest : hashed,
      owner,
    );
    const request: ApplyRequest = { desired, manager: this.binding.fieldManager, policy };
    const hasOwnerAnnotation = live?.metadata.annotations?.[OWNER_ANNOTATION] !== undefined;
    if (live && this.#isConverged(live, hasOwnerAnnotation ? request : { ...request, desired: hashed })) {
      return "unchanged";
    }
    if (!live || !getControllerRef(live)) {
      const isAdoption = live !== undefined && canReference(owner, object);
      await this.ownerCheck.confirmOwners(record, desired, isAdoption);
    }
    const key = getObjectKey(object.metadata);
    const rateLimiter = this.strategy.selectRateLimiter(declaredRateLimiter);
    const delayMs = rateLimiter?.getDelayMs(key) ?? 0;
    if (delayMs > 0) {
      record.scheduleRequeue(delayMs);
      return "waiting";
    }
    let succeeded = false;
    try {
      await this.#write(record, source, live, request);
      succeeded = true;
    } finally {
      rateLimiter?.recordResult(key, succeeded);
    }
    return live ? "updated" : "created";
  }

  #isConverged(live: KubeObject, request: ApplyRequest): boolean {
    if (isUpToDate(live, request)) return true;
    return getAppliedHash(live) === request.desired.metadata.annotations?.[APPLIED_ANNOTATION] &&
      this.#noOpApplies.get(live.metadata.uid) === hashFieldOwnership(live);
  }

  async #write(
    record: ReconcileRecord,
    source: BoundOwnedSource,
    cached: KubeObject | undefined,
    request: ApplyRequest,
  ): Promise<void> {
    const { kind } = source;
    const live = cached && await this.#prepareApply(record, source, cached, request);
    const { metadata } = await this.writer.apply(record.reconcileKey, kind, request.desired, live, record.leader);
    if (cached && metadata.resourceVersion === cached.metadata.resourceVersion) {
      this.#noOpApplies.set(metadata.uid, hashFieldOwnership(cached));
    }
  }

  /**
   * Patches what an apply cannot change: another manager's fields and an outdated controller reference. Returns the
   * resulting object.
   */
  async #prepareApply(
    record: ReconcileRecord,
    { kind }: BoundOwnedSource,
    cached: KubeObject,
    request: ApplyRequest,
  ): Promise<KubeObject> {
    const ownerUid = record.primary?.metadata.uid;
    const staleOwnerIndex =
      cached.metadata.ownerReferences?.findIndex(({ controller, uid }) => controller && uid !== ownerUid) ?? -1;
    const operations: JsonPatchOperation[] = [];
    if (staleOwnerIndex >= 0) {
      operations.push({ op: "replace", path: `/metadata/ownerReferences/${staleOwnerIndex}/uid`, value: ownerUid });
    }
    if (mayNeedReassigning(cached, request)) {
      const live = await this.writer.refresh({ kind, ref: cached.metadata }, record.leader);
      if (live?.metadata.resourceVersion !== cached.metadata.resourceVersion) {
        throw new StaleCacheError(`${formatObjectRef(cached)} has changed`);
      }
      const value = reassignFields(live.metadata.managedFields ?? [], request);
      if (value) operations.push({ op: "replace", path: "/metadata/managedFields", value });
    }
    return operations.length > 0
      ? this.writer.jsonPatch(record.reconcileKey, kind, cached, operations, record.leader)
      : cached;
  }
}
