/** The dependencies of a reconciler that each command (`run`, `diff`, `render`) injects. */
import type { Cache } from "../cache/cache.ts";
import type { RuntimeConfig } from "../contract/context.ts";
import type { Execution } from "../contract/execution.ts";
import type { Action, LeaderContext, WriteRateLimiter } from "../contract/plan.ts";
import type { Api } from "../kube/api.ts";
import type { Binding, BoundSource } from "./binding.ts";
import type { Finalizer } from "./finalizer.ts";
import type { SharedServices } from "./shared_services.ts";
import type { Writer } from "./writer.ts";

/** The behaviour that differs between commands. */
export interface Strategy {
  /** The part that is exposed to controllers. */
  readonly execution: Execution;
  /** Executes `action`. A preview resolves without calling it. */
  runAction(action: Action, leader: LeaderContext): Promise<void>;
  /** Returns the rate limiter to use for a child that declares `rateLimiter`, or `undefined` for no limit. */
  selectRateLimiter(rateLimiter: WriteRateLimiter | undefined): WriteRateLimiter | undefined;
  createFinalizer(binding: Binding, writer: Writer): Finalizer;
  /** Returns whether `source` reads as empty, instead of blocking its controller, if listing it is forbidden. */
  toleratesForbidden(source: BoundSource): boolean;
}

export interface Environment {
  readonly cache: Cache;
  readonly api: Api;
  readonly config: RuntimeConfig;
  readonly strategy: Strategy;
  readonly sharedServices: SharedServices;
}
