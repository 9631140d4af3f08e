/** The return value of a reconcile. A plan only describes writes. The runtime sends them, and changes nothing else. */
import type { Readiness } from "../kube/conditions.ts";
import type { DesiredMeta, Kind, KubeObject, Manifest, ObjectRef } from "../kube/objects.ts";
import { describeFieldError, InvalidInput } from "../schema/invalid_input.ts";
import type { JsonRecord } from "../util/json.ts";

/** The runtime executes the fields in the order of their declaration. `Report` must match the watch spec's. */
export interface Plan<Report = never> {
  /**
   * `true` adds the watch spec's finalizer, and keeps it during finalization. `false` removes it once no child needs it.
   * The runtime adds it regardless for a child that cannot have an owner reference.
   */
  readonly finalizer?: boolean | undefined;
  /** A patch is sent only if it changes its object. A patch of the primary object shares the finalizer's request. */
  readonly patches?: readonly ObjectPatch[] | undefined;
  /** The desired objects. They are written concurrently unless `after` orders them. `undefined` entries are skipped. */
  readonly children?: readonly (Child | undefined)[] | undefined;
  /**
   * Changes outside the cluster, followed by the entries that `deleteObject` returns. Each of the two sequences runs in
   * order and stops at its first failure. A preview shows external changes without executing them.
   */
  readonly actions?: readonly (Action | ObjectDeletion)[] | undefined;
  /**
   * Called for each existing child that is not in `children`. Returns `true` if `child` is obsolete. No child of a kind
   * is pruned until all desired children of that kind are up to date.
   */
  readonly prune?: ((child: KubeObject) => PruneDecision) | undefined;
  /** Inputs to read uncached before a deletion or a creation. If one has changed, the reconcile runs again. */
  readonly preconditions?: readonly Precondition[] | undefined;
  /** The value that is passed to the watch spec's `getStatuses`, `getEvents`, `getEventSubject` and `getFailureReason`. */
  readonly report?: Report | undefined;
  /**
   * Called after the writes. Returns the readiness of the children; problems and failures take precedence over it.
   * It is called again, without a reconcile, when the value of a source's `statusPredicate` changes, so its closure
   * should retain little memory.
   */
  readonly progress?: (() => Progress | undefined | Promise<Progress | undefined>) | undefined;
  /** All active problems. Each causes one log line and one Warning Event, however long it stays active. */
  readonly problems?: readonly Problem[] | undefined;
  /** The delay in milliseconds after which the reconcile runs again even if no input changes. */
  readonly requeueAfter?: number | undefined;
}

export interface Progress extends Readiness {
  /** Status fields that change with the progress, such as a count of ready pods. `getStatuses` must include them. */
  readonly fields?: JsonRecord | undefined;
  /** These are reported like the plan's problems, but do not affect the readiness. */
  readonly warnings?: readonly EventMessage[] | undefined;
  /** The delay in milliseconds after which `progress` is called again, for inputs that are not watched. */
  readonly pollAfter?: number | undefined;
  /** Set it if the status depends on more than this progress, so that only a full reconcile can update it. */
  readonly needsReconcile?: boolean;
}

/** With `replacedBy`, the child is obsolete but is retained until each of those children exists and is up to date. */
export type PruneDecision = boolean | { readonly replacedBy: readonly Child[] };

export type Precondition =
  | { readonly guards: "deletions"; readonly kind: Kind; readonly ref: ObjectRef }
  | { readonly guards: "creations"; readonly object: KubeObject };

/**
 * Returns the precondition that nothing is deleted unless the cached state of `ref`, or its absence, is current.
 * The primary object is always such a precondition.
 */
export function guardDeletions(kind: Kind, ref: ObjectRef): Precondition {
  return { guards: "deletions", kind, ref };
}

/** Returns the precondition that no child is created unless the server still has this version of `object`. */
export function guardCreations(object: KubeObject): Precondition {
  return { guards: "creations", object };
}

export interface ObjectPatch {
  readonly object: KubeObject;
  /** A JSON merge patch. The server rejects it if `object` has changed since it was read. */
  readonly patch: JsonRecord;
}

export interface ChildOptions {
  /** The child is written only after these are up to date. They must precede it in `children`. */
  readonly after?: readonly (Child | undefined)[];
  /** The child has no owner, as when several objects share it. Its policy's `canAdopt` decides whether it is writable. */
  readonly isOwnerless?: boolean;
  /** A merge patch with initial values for `releasedFields`. It is applied only when the child is created. */
  readonly initial?: JsonRecord | undefined;
  /** It is consulted before each write that would change the child. */
  readonly rateLimiter?: WriteRateLimiter | undefined;
}

export interface WriteRateLimiter {
  /** Returns the milliseconds until the child with object key `key` may be written, or 0 if it may be written now. */
  getDelayMs(key: string): number;
  /** Called with the result of each write that `getDelayMs` allowed. */
  recordResult(key: string, succeeded: boolean): void;
}

export interface Child extends ChildOptions {
  readonly kind: Kind;
  readonly object: Manifest;
}

export type Desired<T extends KubeObject> =
  & { readonly metadata: DesiredMeta }
  & { readonly [K in Exclude<keyof T, keyof KubeObject | "status">]?: T[K] | undefined };

/** Returns an entry of `Plan.children`. The runtime adds the applied hash, and a controller reference where possible. */
export function child<T extends KubeObject>(
  kind: Kind<T>,
  desired: NoInfer<Desired<T>>,
  options: ChildOptions = {},
): Child {
  return { ...options, kind, object: { apiVersion: kind.apiVersion, kind: kind.kind, ...desired } };
}

/** A change to a resource outside the cluster. */
export interface Action {
  readonly verb: "create" | "update" | "delete";
  /** The type of the resource, such as `endpoint`. */
  readonly kind: string;
  /** Identifies the resource, as the URL of an endpoint does. */
  readonly name: string;
  /** The resource before and after the change, for previews. Neither value may contain a credential. */
  readonly before?: JsonRecord | undefined;
  readonly after?: JsonRecord | undefined;
  /** Must call `leader.assertLeader()` immediately before each request. Throws a `Failure` to select how to retry. */
  run(leader: LeaderContext): Promise<void>;
}

export interface ObjectDeletion {
  readonly verb: "delete";
  readonly object: KubeObject;
}

/** Returns the action that deletes `object`, which has no owner, unless it has changed since it was read. */
export function deleteObject(object: KubeObject): ObjectDeletion {
  return { verb: "delete", object };
}

/** One period of leadership. */
export interface LeaderContext {
  /** Aborts when the Lease is lost or the process stops. */
  readonly signal: AbortSignal;
  /** Throws if this process may no longer write. */
  assertLeader(): void;
}

/** The result of one write or action. */
export interface Step {
  readonly kind: string;
  /** Distinguishes kinds that have the same name by their API group. It is absent for an external action. */
  readonly type?: Kind | undefined;
  /** `namespace/name`, or the name of an external action. */
  readonly name: string;
  readonly result: "created" | "updated" | "deleted" | "unchanged" | "waiting" | "failed";
  readonly error?: string;
  /** The reason of the Event of a failed step. */
  readonly reason?: string;
  /** The retry policy of a failed step. Only `never` requires the user to act. */
  readonly retry?: Retry;
  /** The entry of the plan that requested the step. It is absent for the deletion of a Kubernetes object. */
  readonly origin?: Child | Action | ObjectPatch | undefined;
}

export interface Outcome {
  readonly steps: readonly Step[];
  /** Whether no step has failed or is waiting. */
  readonly succeeded: boolean;
  /** The problems of the plan and of failed steps. */
  readonly problems: readonly Problem[];
  /** Derived from the steps, the problems and `progress`. It is the `progress` object itself if that decides it. */
  readonly readiness: Readiness;
  readonly progress: Progress | undefined;
}

export interface EventMessage {
  /** A stable name in CamelCase, on which users select and alert. */
  readonly reason: string;
  readonly message: string;
  /** The involved object of the Event. @default the primary object */
  readonly about?: KubeObject | undefined;
}

export interface Problem extends EventMessage {
  /**
   * `invalid`: the user must correct a value. `missing`: the user must supply an input. Both make the object `Stalled`.
   * `pending`: an input is expected to appear, and the object is `Reconciling`. `warning`: readiness is not affected.
   * `note`: information that only a preview shows.
   */
  readonly level: "invalid" | "missing" | "pending" | "warning" | "note";
  /** Appended to the Event and the log line. The status omits it, because it may differ per attempt, like a request ID. */
  readonly detail?: string | undefined;
  /** The path of the invalid field, such as `spec.env[0].name`. */
  readonly field?: string | undefined;
  /** The kind that is unavailable, if `reason` is `KindMissing` or `KindForbidden`. */
  readonly kind?: Kind | undefined;
}

type ProblemFactory = (reason: string, message: string, about?: KubeObject) => Problem;

function createProblemFactory(level: Problem["level"]): ProblemFactory {
  return (reason, message, about) => ({ level, reason, message, about });
}

export const invalid: ProblemFactory = createProblemFactory("invalid");
export const missing: ProblemFactory = createProblemFactory("missing");
export const pending: ProblemFactory = createProblemFactory("pending");
export const warning: ProblemFactory = createProblemFactory("warning");

/** Converts `error` to problems if it is an `InvalidInput` or a `Failure`, and rethrows it otherwise. */
export function toProblems(error: unknown, about?: KubeObject): Problem[] {
  if (error instanceof Failure) {
    return [{ ...createProblemFactory(error.level)(error.reason, error.message, about), detail: error.detail }];
  }
  if (!(error instanceof InvalidInput)) throw error;
  return error.errors.map((fieldError) => ({
    ...invalid(fieldError.reason ?? "InvalidSpec", describeFieldError(fieldError), about),
    field: fieldError.field,
  }));
}

/** Returns the result of `read`. If `read` throws, appends `toProblems(error)` to `problems` and returns `undefined`. */
export function collectProblems<T>(problems: Problem[], read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    problems.push(...toProblems(error));
  }
}

/** The cache lags behind the cluster. The reconcile is retried, with no Event and no write of the primary's status. */
export class StaleCacheError extends Error {
  override readonly name = "StaleCacheError";
}

/** `backoff` doubles the delay with each failure, `never` waits for a change, and a number is a delay in milliseconds. */
export type Retry = "backoff" | "never" | number;

interface FailureOptions extends ErrorOptions {
  /** @default "backoff" */
  readonly retry?: Retry;
  /** @default `invalid` if `retry` is `never`, and otherwise `warning` */
  readonly level?: Problem["level"];
  readonly detail?: string | undefined;
}

/** An expected error of a reconcile or an action. It is reported as a problem. */
export class Failure extends Error {
  override readonly name = "Failure";
  readonly retry: Retry;
  readonly level: Problem["level"];
  readonly detail: string | undefined;

  constructor(readonly reason: string, message: string, options: FailureOptions = {}) {
    super(message, options);
    this.retry = options.retry ?? "backoff";
    this.detail = options.detail;
    this.level = options.level ?? (this.retry === "never" ? "invalid" : "warning");
  }
}
