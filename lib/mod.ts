/**
 * The API for controller authors. Start with `defineWatch` and `Plan`.
 * Helpers are exported by the `mod.ts` of `kube/`, `schema/`, `host_ownership/`, `diagnostics/` and `util/`.
 */
export { defineIndex } from "./cache/store.ts";
export type { Group, Reader, ReconcileContext, ServiceContext } from "./contract/context.ts";
export { type Context, type Controller, controller } from "./contract/controller.ts";
export type { Execution } from "./contract/execution.ts";
export { type Option, option, type OptionValues } from "./contract/options.ts";
export {
  type Action,
  type Child,
  child,
  collectProblems,
  deleteObject,
  type Desired,
  type EventMessage,
  Failure,
  guardCreations,
  guardDeletions,
  invalid,
  type LeaderContext,
  missing,
  type ObjectPatch,
  type Outcome,
  pending,
  type Plan,
  type Problem,
  type Progress,
  type PruneDecision,
  StaleCacheError,
  type Step,
  toProblems,
  warning,
  type WriteRateLimiter,
} from "./contract/plan.ts";
export { podAdditions } from "./contract/pod_additions.ts";
export {
  type ChildPolicy,
  type OwnedSource,
  ownedSource,
  type Source,
  source,
  type SourceOptions,
} from "./contract/source.ts";
export { buildStandardStatus, type StatusUpdate } from "./contract/status.ts";
export { defineWatch, type Permission } from "./contract/watch.ts";
export { wasEdited } from "./runtime/drift.ts";
export type { Log } from "./telemetry/log.ts";
