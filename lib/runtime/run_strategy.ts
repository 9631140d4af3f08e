/** The behaviour of `portico run`, which writes to a real cluster and to external services. */
import { toProblems } from "../contract/plan.ts";
import type { Strategy } from "./environment.ts";
import { GuardedFinalizer } from "./guarded_finalizer.ts";

export const RUN_STRATEGY: Strategy = {
  execution: {
    readExternal: (read) => read(),
    observeConvergence: (observe) => observe(),
    recoverFrom: (failure) => toProblems(failure),
    requireClusterData(error) {
      throw error;
    },
    selectPreviewProblems: () => [],
    selectOfflineProblems: () => [],
  },
  runAction: (action, leader) => action.run(leader),
  selectRateLimiter: (rateLimiter) => rateLimiter,
  createFinalizer: (binding, writer) => new GuardedFinalizer(binding, writer),
  toleratesForbidden: () => false,
};
