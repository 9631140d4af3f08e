/** The implementations that `diff` and `render` inject into the runtime in place of those of `run`. */
import type { Execution } from "../contract/execution.ts";
import type { Strategy } from "../runtime/environment.ts";
import { Finalizer } from "../runtime/finalizer.ts";

/** Reads the cluster and external services, and assumes that other controllers have already converged. */
const DIFF_EXECUTION: Execution = {
  readExternal: (read) => read(),
  observeConvergence: (_observe, convergedResult) => convergedResult,
  recoverFrom(failure) {
    throw failure;
  },
  requireClusterData(error) {
    throw error;
  },
  selectPreviewProblems: (problems) => problems,
  selectOfflineProblems: () => [],
};

/** Sends no request, and does not require data that only a cluster has. */
const RENDER_EXECUTION: Execution = {
  ...DIFF_EXECUTION,
  readExternal: (_read, offlineResult) => offlineResult,
  requireClusterData() {},
  selectOfflineProblems: (problems) => problems,
};

/**
 * Executes no external action and applies no rate limit. A user may have fewer RBAC permissions than Portico, so a
 * forbidden kind is tolerated if only a shared service reads it or if its source is `optionalInDiff`.
 */
export const DIFF_STRATEGY: Strategy = {
  execution: DIFF_EXECUTION,
  runAction: () => Promise.resolve(),
  selectRateLimiter: () => undefined,
  createFinalizer: (binding, writer) => new Finalizer(binding, writer),
  toleratesForbidden: ({ role, optionalInDiff = false }) => role === "shared" || optionalInDiff,
};

/** The strategy of `diff`, with an execution that sends no request. */
export const RENDER_STRATEGY: Strategy = { ...DIFF_STRATEGY, execution: RENDER_EXECUTION };
