/** The behaviour of a controller that depends on the command. `run`, `diff` and `render` each inject an implementation. */
import type { Failure, Problem } from "./plan.ts";

export interface Execution {
  /** Returns the result of `read`, which calls an external service. An offline command returns `offlineResult`. */
  readExternal<T, U>(read: () => T, offlineResult: U): T | U;
  /**
   * Returns the result of `observe`, which depends on a lagging cache or on work that another controller has yet to do.
   * A preview shows the converged state, so it returns `convergedResult` without calling `observe`.
   */
  observeConvergence<T, U>(observe: () => T, convergedResult: U): T | U;
  /** Returns the problems for `failure`, which the controller will retry itself. A preview cannot retry, and throws it. */
  recoverFrom(failure: Failure): Problem[];
  /** Throws `error`, which reports that data from the cluster is missing. An offline command has none, and returns. */
  requireClusterData(error: Error): void;
  /** Returns `problems` in a preview, and an empty array otherwise. */
  selectPreviewProblems(problems: readonly Problem[]): readonly Problem[];
  /** Returns `problems` in an offline preview, and an empty array otherwise. */
  selectOfflineProblems(problems: readonly Problem[]): readonly Problem[];
}
