/** The results of digest lookups. All times are values of `performance.now()`. */
import type { Problem } from "../../../lib/mod.ts";

export interface LookupFailure {
  readonly message: string;
  /** The error may end without a user's action. */
  readonly isTransient: boolean;
  /** The registry is reachable, and its status code asks for a retry. */
  readonly isBusy: boolean;
  /** The response for the tag is 404, while the running image of the same repository is readable. */
  readonly isTagMissing: boolean;
  readonly retryAt: number;
  /** A write of the workload may wait for the digest until this time. */
  readonly deadline: number;
}

export interface DigestResult {
  readonly digest?: string;
  readonly failure?: LookupFailure;
}

/** A lookup that has failed and will be retried. */
export interface PendingLookup {
  readonly problem: Problem;
  readonly isTransient: boolean;
  readonly retryInMs: number;
  /** A write of the workload waits for this lookup. */
  readonly delaysRollout: boolean;
}
