/** The inputs that are available to a reconcile and to a controller's service. */
import type { Index } from "../cache/store.ts";
import type { Query } from "../kube/api.ts";
import type { Kind, KubeObject, ObjectOf, ObjectRef } from "../kube/objects.ts";
import type { Log } from "../telemetry/log.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import type { Execution } from "./execution.ts";
import type { LeaderContext } from "./plan.ts";

/** The cached form of an object. For an on-demand kind, only the metadata is cached. */
export type Cached<K extends Kind> = K extends { readonly onDemand: true } ? KubeObject<K["kind"]> : ObjectOf<K>;

/**
 * Reads the kinds that the watch spec declares. Every read is tracked, including misses, and a change to its result
 * enqueues the reconcile again. An object outside the kind's scope reads as absent. Reading an undeclared kind throws.
 */
export interface Reader<Declared extends Kind> {
  /** Never set. It makes the compiler reject a reader where one with more kinds is expected. */
  readonly declared?: (kind: Declared) => void;
  get<K extends Declared>(kind: K, ref: ObjectRef): Cached<K> | undefined;
  /** Like `get`, but also fetches the body if `kind` is on demand or is not watched. */
  load<K extends Declared>(kind: K, ref: ObjectRef): Promise<ObjectOf<K> | undefined>;
  /** Lists a `queried` kind on the server. The read is not tracked. Resolves to `undefined` if it is forbidden. */
  query<K extends Declared>(kind: K, query: Query): Promise<ObjectOf<K>[] | undefined>;
  /**
   * Returns the objects in unspecified order, as `find` and `listOwned` do. A change to any of them enqueues the
   * reconcile, so prefer `find`.
   */
  list<K extends Declared>(kind: K, namespace?: string): Cached<K>[];
  find<K extends Declared>(index: Index<K>, value: string): Cached<K>[];
  /** Returns the existing children of the current reconcile key. */
  listOwned<K extends Declared>(kind: K): Cached<K>[];
  /** Returns whether `kind` is enabled and the cluster serves it. */
  isServed(kind: Declared): boolean;
  /** Returns whether `ref` is within the watched scope of `kind`. */
  isInScope(kind: Declared, ref: ObjectRef): boolean;
}

/** The subject of a reconcile if the watch spec has `groupBy`. */
export interface Group<T> {
  readonly namespace: string;
  readonly name: string;
  readonly members: readonly T[];
}

/** The settings of the process that a controller may need. */
export interface RuntimeConfig {
  /** It is `undefined` if all namespaces are watched. */
  readonly watchNamespaces: readonly string[] | undefined;
  readonly pruneLeftovers: boolean;
  /** The minor version of Kubernetes, such as 34 for 1.34. */
  readonly minorVersion: number;
}

export interface ReconcileContext<Declared extends Kind, Values, S> {
  readonly cache: Reader<Declared>;
  readonly options: Values;
  readonly service: S;
  readonly config: RuntimeConfig;
  readonly execution: Execution;
  /** Enqueues this reconcile again when the service calls `notifyChange(topic)`. */
  track(topic: string): void;
  /** Awaits `promise` without occupying a worker. */
  runDetached<T>(promise: Promise<T>): Promise<T>;
}

/** The second argument of a watch spec's `service`. */
export interface ServiceContext<Declared extends Kind = never> {
  readonly config: RuntimeConfig;
  readonly execution: Execution;
  readonly log: Log;
  readonly metrics: Metrics;
  /** Reads through this reader are not tracked. It is intended for gauges. */
  readonly cache: Reader<Declared>;
  /** Enqueues the reconciles that tracked `topic`. */
  notifyChange(topic: string): void;
  /**
   * Calls `listener` with every version of every object of `kind` that enters the cache, from the initial list on and
   * also on a standby. The call precedes the reconcile that the version enqueues. `listener` must not throw.
   */
  observe<K extends Declared>(kind: K, listener: (object: Cached<K>) => void): void;
}

/** State that outlives a reconcile, such as the client of an external API. */
export interface ControllerService {
  /** Called when the Lease is acquired, before any reconcile. Tasks that it starts must end when `leader.signal` aborts. */
  startLeading?(leader: LeaderContext): void;
}
