/**
 * Sends every write of a reconcile to the cluster.
 *
 * Guarantees: the server rejects a write unless its object is still the version that was read, or is still absent; the
 * response is recorded in the cache immediately; and if the response was lost or showed that the cache is stale, the
 * object is read uncached before the next reconcile of that key.
 */
import { LRUCache } from "lru-cache";
import type { Cache } from "../cache/cache.ts";
import { Failure, type LeaderContext, StaleCacheError } from "../contract/plan.ts";
import type { Api, JsonPatchOperation } from "../kube/api.ts";
import { ApiError } from "../kube/errors.ts";
import { APPLIED_ANNOTATION } from "../kube/annotations.ts";
import {
  getGroupKind,
  getObjectKey,
  type Kind,
  type KubeObject,
  type Manifest,
  type ObjectRef,
} from "../kube/objects.ts";
import { type JsonRecord, sha256 } from "../util/json.ts";
import { TokenBucket } from "../util/token_bucket.ts";
import type { Binding } from "./binding.ts";
import { isConflict, isInvalidContent } from "./failures.ts";

interface Target {
  readonly kind: Kind;
  readonly ref: ObjectRef;
}

/** The results of earlier writes that had the same target and content. */
interface History {
  readonly repeats: TokenBucket;
  rejection?: { readonly error: unknown; readonly version: string | undefined; readonly until: number };
}

/** An apply with this resource version creates an absent object, and conflicts with any existing one. */
const ONLY_IF_ABSENT = "1";
/** Identical writes to one object above this rate indicate that another program reverts them. */
const REPEAT_BURST = 30;
const REPEATS_PER_SECOND = 0.5;
/**
 * The maximum time for which content that the server rejected as invalid is not resent. Its CRD may have changed by
 * then.
 */
const REJECTION_TTL_MS = 600_000;

export class Writer {
  readonly #uncertain = new Map<string, Target[]>();
  readonly #histories = new LRUCache<string, History>({ max: 2048 });

  constructor(private readonly binding: Binding, private readonly cache: Cache, private readonly api: Api) {}

  /** Reads the target uncached, records the result in the cache, and returns it. */
  async refresh({ kind, ref }: Target, leader: LeaderContext): Promise<KubeObject | undefined> {
    const store = this.binding.findSource(kind, ref)?.store;
    const cached = store?.get(getObjectKey(ref));
    const live = await this.api.get(kind, ref, { ...leader, isKindServed: store?.availability !== "absent" });
    if (live) this.cache.record(kind, live);
    else if (cached) this.cache.recordDeletion(kind, cached);
    return live;
  }

  async rereadUncertain(reconcileKey: string, leader: LeaderContext): Promise<void> {
    const targets = this.#uncertain.get(reconcileKey);
    if (!targets) return;
    await Promise.all(targets.map((target) => this.refresh(target, leader)));
    this.#uncertain.delete(reconcileKey);
  }

  apply(
    reconcileKey: string,
    kind: Kind,
    desired: Manifest,
    live: KubeObject | undefined,
    leader: LeaderContext,
  ): Promise<KubeObject> {
    const preconditions = {
      uid: live?.metadata.uid,
      resourceVersion: live?.metadata.resourceVersion ?? ONLY_IF_ABSENT,
    };
    const object = { ...desired, metadata: { ...desired.metadata, ...preconditions } };
    const send = (): Promise<KubeObject> => this.api.apply(kind, object, this.binding.fieldManager, leader);
    return this.#write(
      reconcileKey,
      { kind, ref: desired.metadata },
      live,
      desired.metadata.annotations?.[APPLIED_ANNOTATION],
      send,
    );
  }

  mergePatch(
    reconcileKey: string,
    kind: Kind,
    live: KubeObject,
    patch: JsonRecord,
    leader: LeaderContext,
  ): Promise<KubeObject> {
    const { resourceVersion } = live.metadata;
    const guarded = { ...patch, metadata: { ...patch.metadata as JsonRecord | undefined, resourceVersion } };
    return this.#write(
      reconcileKey,
      { kind, ref: live.metadata },
      live,
      patch,
      () => this.api.patch(kind, live.metadata, guarded, leader),
    );
  }

  jsonPatch(
    reconcileKey: string,
    kind: Kind,
    live: KubeObject,
    operations: readonly JsonPatchOperation[],
    leader: LeaderContext,
  ): Promise<KubeObject> {
    const guarded = [
      { op: "replace", path: "/metadata/resourceVersion", value: live.metadata.resourceVersion } as const,
      ...operations,
    ];
    const options = operations[0]?.path === "/status" ? { ...leader, subresource: "status" as const } : leader;
    return this.#write(
      reconcileKey,
      { kind, ref: live.metadata },
      live,
      operations,
      () => this.api.patch(kind, live.metadata, guarded, options),
    );
  }

  async delete(reconcileKey: string, kind: Kind, live: KubeObject, leader: LeaderContext): Promise<void> {
    const remains = await this.#write(
      reconcileKey,
      { kind, ref: live.metadata },
      live,
      "delete",
      () => this.api.delete(kind, live, leader),
    );
    if (!remains) this.cache.recordDeletion(kind, live);
  }

  async #write<T extends KubeObject | undefined>(
    reconcileKey: string,
    target: Target,
    live: KubeObject | undefined,
    content: unknown,
    send: () => Promise<T>,
  ): Promise<T> {
    const history = this.#getHistory(target, content);
    const { repeats, rejection } = history;
    const version = live?.metadata.resourceVersion;
    if (rejection && rejection.version === version && performance.now() < rejection.until) throw rejection.error;
    if (repeats.delayMs > 0) {
      const message = `Something else keeps undoing Portico's changes to ${target.kind.kind} ${
        getObjectKey(target.ref)
      }`;
      throw new Failure("Contested", message, { retry: repeats.delayMs });
    }
    try {
      const response = await send();
      repeats.reserve();
      if (response) this.#recordResponse(target.kind, response, live);
      return response;
    } catch (error) {
      const hasConflict = isConflict(error, live !== undefined);
      if (!hasConflict && isInvalidContent(error)) {
        history.rejection = { error, version, until: performance.now() + REJECTION_TTL_MS };
      }
      const isRejected = error instanceof ApiError && error.code < 500;
      if (hasConflict || !isRejected) {
        this.#uncertain.set(reconcileKey, [...this.#uncertain.get(reconcileKey) ?? [], target]);
      }
      throw hasConflict
        ? new StaleCacheError(`${target.kind.kind} ${getObjectKey(target.ref)} has changed`, { cause: error })
        : error;
    }
  }

  /** Removing the last finalizer deletes the object, although `response` still contains it. */
  #recordResponse(kind: Kind, response: KubeObject, live: KubeObject | undefined): void {
    if (live && response.metadata.deletionTimestamp && !response.metadata.finalizers?.length) {
      this.cache.recordDeletion(kind, live);
    } else this.cache.record(kind, response);
  }

  #getHistory({ kind, ref }: Target, content: unknown): History {
    const id = `${getGroupKind(kind)} ${getObjectKey(ref)} ${
      typeof content === "string" ? content : sha256(JSON.stringify(content))
    }`;
    const history = this.#histories.get(id) ?? { repeats: new TokenBucket(REPEATS_PER_SECOND, REPEAT_BURST) };
    this.#histories.set(id, history);
    return history;
  }
}
