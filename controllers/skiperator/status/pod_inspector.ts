/**
 * Polls the pods of a workload that is not ready, for the cause.
 *
 * Pods are never watched or cached, so memory does not follow their number. A rate limit bounds the load on the API
 * server when many workloads fail at once.
 */
import { LRUCache } from "lru-cache";
import {
  diagnosePods,
  formatObjectRef,
  type KubeObject,
  type PodFailure,
  type Readiness,
  type StringMap,
} from "../../../lib/kube/mod.ts";
import type { Log, Progress } from "../../../lib/mod.ts";
import { getErrorMessage, TokenBucket } from "../../../lib/util/mod.ts";
import { createDiagnosisOptions, listPods, type PodReader } from "../inputs/pods.ts";

const POLL_INTERVAL_MS = 2000;
/** Once a cause is known, or the workload has been unready for `FAST_POLL_DURATION_MS`. */
const SLOW_POLL_INTERVAL_MS = 10_000;
const FAST_POLL_DURATION_MS = 60_000;
const LISTS_PER_SECOND = 50;
const MAX_WORKLOADS = 20_000;

interface Inspection {
  readonly startedAt: number;
  dueAt: number;
  /** `dueAt` is a turn that the rate limiter has granted. */
  isReserved: boolean;
  failure: PodFailure | undefined;
  /** The pods have been read since the workload ended. */
  isFinal?: boolean;
}

export class PodInspector {
  /** By the workload's uid and generation. */
  readonly #inspections = new LRUCache<string, Inspection>({ maxSize: MAX_WORKLOADS, sizeCalculation: () => 1 });
  readonly #rateLimiter = new TokenBucket(LISTS_PER_SECOND, LISTS_PER_SECOND);

  constructor(private readonly log: Log) {}

  /**
   * Returns `readiness`, with the reason and the message of the pods' failure if they have one. Never rejects.
   * With `hasEnded`, the pods are read one last time, and `pollAfter` is absent once that is done.
   */
  async explain(
    readiness: Readiness,
    workload: KubeObject,
    labels: StringMap | undefined,
    reader: PodReader,
    hasEnded = false,
  ): Promise<Progress> {
    const { uid, generation } = workload.metadata;
    const key = `${uid} ${generation}`;
    const now = performance.now();
    const inspection = this.#inspections.get(key) ??
      { startedAt: now, dueAt: now, isReserved: false, failure: undefined };
    this.#inspections.set(key, inspection);
    if (!inspection.isFinal && !inspection.isReserved && (hasEnded || now >= inspection.dueAt)) {
      inspection.dueAt = now + this.#rateLimiter.reserve();
      inspection.isReserved = true;
    }
    if (inspection.isReserved && now >= inspection.dueAt) {
      await this.#inspect(inspection, workload, labels, reader);
      inspection.isFinal = hasEnded;
    }
    const { failure, dueAt, isFinal } = inspection;
    const pollAfter = isFinal ? undefined : Math.max(1, Math.ceil(dueAt - performance.now()));
    if (!failure) return { ...readiness, pollAfter };
    const cause = { reason: failure.reason, message: `${formatObjectRef(workload)}: ${failure.message}` };
    return { ...readiness, ...cause, warnings: [cause], pollAfter };
  }

  async #inspect(
    inspection: Inspection,
    workload: KubeObject,
    labels: StringMap | undefined,
    reader: PodReader,
  ): Promise<void> {
    try {
      const pods = await listPods(reader, workload.metadata.namespace ?? "", labels);
      const failure = await diagnosePods(pods, createDiagnosisOptions(reader));
      // The errors of two pulls can differ in an address or a request id.
      const isSamePull = failure?.reason === "ImagePullFailed" && inspection.failure?.reason === failure.reason;
      // A Job that fails may delete its pods.
      if (!isSamePull && pods.some(({ metadata }) => !metadata.deletionTimestamp)) inspection.failure = failure;
    } catch (error) {
      this.log.warn(`Cannot read the pods of ${formatObjectRef(workload)}: ${getErrorMessage(error)}`);
    }
    const now = performance.now();
    const isSlow = inspection.failure !== undefined || now - inspection.startedAt > FAST_POLL_DURATION_MS;
    inspection.dueAt = now + (isSlow ? SLOW_POLL_INTERVAL_MS : POLL_INTERVAL_MS);
    inspection.isReserved = false;
  }
}
