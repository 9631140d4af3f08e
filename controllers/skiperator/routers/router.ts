/** The interface of a router: it reads the cache into a model, from which its pure builders generate the objects. */
import type { ClusterReader, Diagnosis, HostClaim } from "../../../lib/diagnostics/mod.ts";
import type { HostRule } from "../../../lib/host_ownership/mod.ts";
import type { Kind, KubeObject, Readiness, StringMap } from "../../../lib/kube/mod.ts";
import type { Child, Problem, Reader, Source } from "../../../lib/mod.ts";
import type { FieldError } from "../../../lib/schema/mod.ts";
import type { Settings } from "../config/options.ts";
import type { ResourceBuilder, ResourceDeclaration } from "../resources/builder.ts";
import { CONTROLLER_LABEL, LABEL_PREFIX, MANAGED_BY, SHARED_CONTROLLER } from "../resources/metadata.ts";
import { hashHost } from "../resources/names.ts";
import type { Peer } from "../resources/network/peers.ts";
import { planResources, type ResourcePlan } from "../resources/planner.ts";
import type { Host, RouteConfig } from "./route_config.ts";

/** The reason of a router's warning about overlapping paths, and the type of the condition that repeats it. */
export const PATH_CONFLICT = "RoutePathConflict";

/** How a router lets Routings of several namespaces share a host. */
export interface HostSharing<K extends Kind> {
  /** Returns the namespace of the shared objects. */
  getNamespace(settings: Settings): string;
  /** Returns the live objects that all shared Routings of `host` have in common, in the order of deletion. */
  listObjects(host: string, settings: Settings, cache: Reader<K>): KubeObject[];
}

export type HostTrace = Pick<HostClaim, "addresses" | "tls" | "traceRoute">;

/** What a router contributes to `portico doctor`, `hosts` and `trace`. */
export interface RouterDiagnostics {
  /** The name of what must be installed, such as `Istio`. */
  readonly product: string;
  /** Checks the router's other prerequisites, once the cluster serves its kinds. */
  check(reader: ClusterReader, settings: Settings): AsyncIterable<Diagnosis>;
  /** Returns each combination of flags with which the router could be used in this cluster. */
  suggestFlags?(reader: ClusterReader): Promise<string[]>;
  /** Traces `host` through the objects generated for `owner`, if no trace provider lists those as claims. */
  traceHost?(
    reader: ClusterReader,
    owner: KubeObject,
    host: string,
    settings: Partial<Settings>,
  ): Promise<HostTrace | undefined>;
  /** Lists the claims of its route objects. Routers with the same function contribute them once. */
  listClaims?(reader: ClusterReader): Promise<HostClaim[]>;
}

/** The members that a router has exactly as its definition does. They read only the kinds `K`. */
interface RouterFunctions<K extends Kind> {
  /** Returns the end of a sentence about the router, such as `needs --gateway`, if it cannot run with `settings`. */
  validateOptions?(settings: Settings): string | undefined;
  /** Yields an error for each part of `config` that the router cannot express. */
  validate(config: RouteConfig): Iterable<FieldError>;
  /** Returns whether it has live routes for the owner. */
  isInUse(config: RouteConfig, cache: Reader<K>): boolean;
  /** Returns the addresses for the DNS record of `host`. The list is empty until the router reports one. */
  getAddresses(host: Host, config: RouteConfig, cache: Reader<K>): string[];
  /** Called once its objects are ready. Returns what else is not, including the Secrets of `host+secret`. */
  checkReadiness?(config: RouteConfig, cache: Reader<K>): Promise<Readiness | undefined>;
  /** Returns the sources of its requests. @default the peers that the `--router-*` flags describe */
  getPeers?(config: RouteConfig): Peer[][];
  /** Returns the namespace in which it reads the Secret of `host+secret`. @default the owner's namespace */
  getSecretNamespace?(settings: Settings): string;
  /** Absent if it does not support shared hosts. */
  readonly sharing?: HostSharing<K>;
  /** The rules by which its objects claim hosts. Routers with the same rule contribute it once. */
  readonly hostRules?: readonly HostRule[];
  readonly diagnostics: RouterDiagnostics;
}

type DeclaredKind<Builder extends ResourceDeclaration, Read extends Source> = Builder["kind"] | Read["kind"];

/** The input of `defineRouter`. `Builder` and `Read` are the unions of the types of its builders and of its sources. */
interface RouterDefinition<Model extends RouteConfig, Builder extends ResourceBuilder<Model>, Read extends Source>
  extends RouterFunctions<NoInfer<DeclaredKind<Builder, Read>>> {
  /** In the order in which their objects become ready. */
  readonly builders: readonly Builder[];
  /**
   * Returns the sources of the kinds that it reads but does not generate. Annotate `settings`, so that `Read` is
   * inferred.
   */
  getSources?(settings: Settings): readonly Read[];
  /**
   * Returns the input of `builders`: `config` without the hosts and routes that cannot be served now, and with whatever
   * else they need from `cache`. Appends the causes to `problems`. Returns `undefined` to leave the objects unchanged.
   */
  readModel(
    config: RouteConfig,
    cache: Reader<NoInfer<DeclaredKind<Builder, Read>>>,
    problems: Problem[],
  ): Model | undefined;
}

/** A router's model, bound to its builders so that routers with different types of model fit in one list. */
export interface BoundModel<K extends Kind> {
  readonly config: RouteConfig;
  /** Runs the builders on the model, as `planResources` does. */
  plan(cache: Reader<K>, after?: readonly Child[]): ResourcePlan<K>;
}

/** A router that generates or reads the kinds `K`. */
export interface Router<K extends Kind> extends RouterFunctions<K> {
  readonly builders: readonly ResourceDeclaration<K>[];
  getSources?(settings: Settings): readonly Source<K>[];
  /** Returns the result of the definition's `readModel`. */
  readModel(config: RouteConfig, cache: Reader<K>, problems: Problem[]): BoundModel<K> | undefined;
}

/** Infers a router's kinds from its builders and sources, so that a read of any other kind does not compile. */
export function defineRouter<
  Model extends RouteConfig,
  Builder extends ResourceBuilder<Model>,
  Read extends Source = Source<Builder["kind"]>,
>(definition: RouterDefinition<Model, Builder, Read>): Router<DeclaredKind<Builder, Read>> {
  const builders: readonly ResourceBuilder<Model, Builder["kind"]>[] = definition.builders;
  return {
    ...definition,
    readModel(config, cache, problems) {
      const model = definition.readModel(config, cache, problems);
      return model &&
        { config: model, plan: (reader, after) => planResources(builders, model, reader, after) };
    },
  };
}

/** Returns the labels of an object that the shared Routings of `host` have in common. */
export function getSharedLabels(host: string): StringMap {
  return { ...MANAGED_BY, [CONTROLLER_LABEL]: SHARED_CONTROLLER, [`${LABEL_PREFIX}hostname`]: hashHost(host) };
}
