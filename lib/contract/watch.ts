/** The watch spec declares a controller. Its flags, watches and RBAC permissions are derived from it. */
import type { Kind, KubeObject, Manifest, ObjectOf } from "../kube/objects.ts";
import type { WebhookAddress } from "../schema/crd.ts";
import type { ControllerService, Group, ServiceContext } from "./context.ts";
import type { Options, OptionValues } from "./options.ts";
import type { EventMessage, Outcome } from "./plan.ts";
import type { SharedServiceUses } from "./shared_service.ts";
import type { KindOf, OwnedSourceLike, SourceLike } from "./source.ts";
import type { StatusUpdate } from "./status.ts";

/** An RBAC permission that no source implies. */
export interface Permission {
  readonly apiGroup: string;
  readonly resource: string;
  readonly verbs: readonly string[];
  readonly name?: string | undefined;
  /** It is absent for a cluster-wide permission. */
  readonly namespaces?: readonly string[] | undefined;
}

/** The names that the upstream controller used. Portico uses the same ones, so that a migration changes none. */
export interface UpstreamNames {
  /** The upstream controller read each flag from an environment variable with this prefix. */
  readonly envPrefix?: string;
  /** Upstream flags that are accepted and ignored, such as `--region <value>`. */
  readonly ignoredFlags?: readonly string[];
  /** @default "portico" */
  readonly fieldManager?: string;
  /** @default `portico-<name>` */
  readonly lease?: string;
  /** The Lease that the upstream program used for several controllers. Nothing is reconciled while it holds that Lease. */
  readonly sharedLease?: string;
  /** The last path segments of the upstream image names, by which `doctor` detects a running upstream controller. */
  readonly images?: readonly string[];
  /** The `controller` label of metrics. @default name */
  readonly metricsName?: string;
  /** The `source.component` of Events. @default `<name>-controller` */
  readonly eventSource?: string;
}

/** The manifests that `portico manifests` prints for a controller, in addition to those derived from its sources. */
export interface Installation<Values> {
  /** Returns the CRDs that Portico supplies. A status field that the installed CRD prunes is not written repeatedly. */
  crds?(webhook?: WebhookAddress): Promise<readonly Manifest[]>;
  permissions?(options: Values): readonly Permission[];
  objects?(options: Values): readonly Manifest[];
}

/** The kinds of the sources `S`. A kind whose type is only `Kind` is excluded, because it would allow every read. */
export type DeclaredKinds<S> = Exact<Extract<KindOf<S>, Kind>>;
type Exact<K extends Kind> = K extends Kind ? string extends K["kind"] ? never : K : never;

/** The first argument of `reconcile`: an object of the primary kind or, with `groupBy`, a group of them. */
export type Subject<Primary extends SourceLike, Groups> = [Groups] extends [never] ? ObjectOf<KindOf<Primary>>
  : Group<ObjectOf<KindOf<Primary>>>;

export interface WatchSpec<
  O extends Options = Options,
  Primary extends SourceLike = SourceLike,
  Owned extends OwnedSourceLike = OwnedSourceLike,
  Read extends SourceLike = SourceLike,
  S extends object = object,
  Groups extends readonly string[] = readonly string[],
  Report = unknown,
  Uses extends SharedServiceUses = SharedServiceUses,
> {
  /** The value for `--controllers`. Modules with the same name share one Lease, one set of options and one service. */
  readonly name: string;
  /** One line of help. */
  readonly summary: string;
  /** Controllers that declare the same option share its flag. */
  readonly options: O;
  /** Returns an error message if the combination of `options` is invalid. */
  validateOptions?(options: OptionValues<O>): string | undefined;

  /** The primary kind. Each of its objects is reconciled separately, unless `groupBy` is provided. */
  readonly for: Primary;
  /**
   * Returns the names of the groups in its namespace to which `object` belongs. `reconcile` then receives a `Group`.
   * It is an index function, so it must have no side effects.
   */
  groupBy?(object: ObjectOf<KindOf<Primary>>, options: OptionValues<O>): Groups;
  /** Returns the kinds of the children, which are also readable. Set `enabled: false` on those that `options` exclude. */
  owns?(options: OptionValues<O>): readonly Owned[];
  reads?(options: OptionValues<O>): readonly Read[];
  /** Creates the state that outlives a reconcile. It is called once per process. */
  service?(options: OptionValues<O>, context: ServiceContext<DeclaredKinds<Primary | Owned | Read>>): S;
  /** The shared services that the controller uses. Each key becomes a field of the reconcile context. */
  readonly uses?: Uses;
  readonly finalizer?: string;

  /**
   * Returns the statuses to write, of `subject` or of other objects. It is called on every exit of a reconcile.
   * `report` is absent if the reconcile threw, or if only the progress was updated. The primary object's entry is skipped
   * after a stale read or the removal of the finalizer of a deleted object, because `outcome` then does not describe it.
   */
  getStatuses?(
    subject: Subject<Primary, Groups>,
    outcome: Outcome,
    report: Report | undefined,
  ): readonly StatusUpdate[];
  /** Returns the Normal Events. It is called only if the reconcile wrote something, so a converged object has none. */
  getEvents?(report: Report, outcome: Outcome): readonly EventMessage[];
  /** Returns the involved object of Events that name none, such as a failed write's. A group has no primary object. */
  getEventSubject?(report: Report): KubeObject | undefined;
  /** Returns the reason of the Event for a failure. `report` is absent if there is no plan. @default "WriteFailed" */
  getFailureReason?(report: Report | undefined): string;

  readonly upstream?: UpstreamNames;
  readonly install?: Installation<OptionValues<O>>;
}

/** Returns `spec` with its type parameters inferred. `Report` is inferred from an annotated `report` parameter. */
export function defineWatch<
  O extends Options,
  Primary extends SourceLike,
  Owned extends OwnedSourceLike = never,
  Read extends SourceLike = never,
  S extends object = ControllerService,
  Groups extends readonly string[] = never,
  Report = never,
  Uses extends SharedServiceUses = Record<never, never>,
>(
  spec: WatchSpec<O, Primary, Owned, Read, S, Groups, Report, Uses>,
): WatchSpec<O, Primary, Owned, Read, S, Groups, Report, Uses> {
  return spec;
}
