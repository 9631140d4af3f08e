/**
 * Classifies failed ngrok requests. ngrok documents few HTTP statuses, so its error codes determine the retry policy.
 */
import { getBackoffMs } from "../../../lib/util/mod.ts";

/**
 * `pause` suspends all requests to the account, `wait` uses exponential backoff, `slow` retries after `SLOW_RETRY_MS`,
 * and `invalid` does not retry.
 */
export type RetryPolicy = "pause" | "wait" | "slow" | "invalid";

const INITIAL_BACKOFF_MS = 500;
export const SLOW_RETRY_MS = 180_000;

const RATE_LIMIT_CODES = [225, 226, 432, 7071];
const EDGES_RETIRED_CODES = [7008, 7196];
const HOSTPORT_CONFLICT_CODES = [7122, 7132, 18009, 18016, 18017];
/** The item already exists or the update changes nothing, which means that the cache is stale. */
const ALREADY_APPLIED_CODES = [413, 1408, 422, 1400, 1401, 18004];
const DEPENDENCY_PENDING_CODES = [7117, 18006, 446, 511, 512];
const INVALID_RULE_CODES = [1406, 1409, 1413, 1422];
const INVALID_EDGE_CODES = [224, 7025, 7062, 7104, 7116, 18001, 18023];
/** 18002 is excluded: it wraps any policy error, including a reference to an item that may be created later. */
const INVALID_POLICY_CODES = [2200, 2201, 2202, 2203, 2204, 2205, 2206, 2207, 2230, 2235, 2236];

export interface ErrorDetails {
  readonly status?: number | undefined;
  /** The numeric part of the error code, such as 7117 for `ERR_NGROK_7117`. */
  readonly code?: number | undefined;
  /** Whether the response came from ngrok and not from a proxy, which proves that the request has completed. */
  readonly isNgrokResponse?: boolean;
  readonly retryAfterMs?: number | undefined;
  /** The id by which ngrok's support identifies the request. */
  readonly operationId?: string;
}

export class NgrokError extends Error {
  override readonly name = "NgrokError";

  constructor(message: string, readonly details: ErrorDetails = {}) {
    super(message);
    if (this.isEdgesRetired) this.message += ". ngrok has retired edges: run with --ngrok-api=endpoints";
  }

  /**
   * Unclassified rejections, such as an invalid key, a quota or an unknown id, are `slow`, because they may be fixed
   * outside the cluster.
   */
  get retryPolicy(): RetryPolicy {
    if (this.details.status === 429 || this.#hasCodeIn(RATE_LIMIT_CODES)) return "pause";
    if (this.#hasCodeIn(INVALID_RULE_CODES, INVALID_EDGE_CODES, INVALID_POLICY_CODES)) return "invalid";
    return this.isRejected && this.details.isNgrokResponse &&
        !this.#hasCodeIn(HOSTPORT_CONFLICT_CODES, ALREADY_APPLIED_CODES, DEPENDENCY_PENDING_CODES)
      ? "slow"
      : "wait";
  }

  /** Whether the request is known to have changed nothing. */
  get isRejected(): boolean {
    const { status = 0 } = this.details;
    return status >= 400 && status < 500 && status !== 408;
  }

  /** Whether ngrok reported that the item does not exist. A 404 from a proxy does not count. */
  get isNotFound(): boolean {
    return this.details.status === 404 && this.retryPolicy === "slow";
  }

  get isEdgesRetired(): boolean {
    return this.#hasCodeIn(EDGES_RETIRED_CODES);
  }

  get isHostportConflict(): boolean {
    return this.#hasCodeIn(HOSTPORT_CONFLICT_CODES);
  }

  /** Whether the account may contain an item that the cache lacks. */
  get indicatesStaleCache(): boolean {
    return this.#hasCodeIn(HOSTPORT_CONFLICT_CODES, ALREADY_APPLIED_CODES);
  }

  /** Returns the milliseconds to wait before retrying a request that has failed `failureCount` times. */
  getRetryDelayMs(failureCount: number): number {
    const pause = this.details.retryAfterMs ?? 60_000;
    return {
      pause,
      wait: getBackoffMs(failureCount, INITIAL_BACKOFF_MS, SLOW_RETRY_MS),
      slow: SLOW_RETRY_MS,
      invalid: Infinity,
    }[this.retryPolicy];
  }

  #hasCodeIn(...codeLists: readonly (readonly number[])[]): boolean {
    return codeLists.some((codes) => codes.includes(this.details.code ?? 0));
  }
}

/** A failed request. It is not resent before `retryAt`, however often its owner is reconciled. */
export class RequestFailure extends Error {
  override readonly name = "CallFailure";
  readonly failureCount: number;
  readonly retryAt: number;
  /** The operation id of the first request that failed with this message, so that repeats produce the same Event. */
  readonly operationId: string | undefined;

  constructor(override readonly cause: NgrokError, previousFailure?: RequestFailure, maxDelayMs = Infinity) {
    super(cause.message);
    this.failureCount = (previousFailure?.failureCount ?? 0) + 1;
    this.operationId = previousFailure?.message === cause.message
      ? previousFailure.operationId
      : cause.details.operationId;
    this.retryAt = performance.now() + Math.min(cause.getRetryDelayMs(this.failureCount), maxDelayMs);
  }

  get remainingMs(): number {
    return Math.max(0, Math.ceil(this.retryAt - performance.now()));
  }
}
