/** The first two stages of a Routing's reconcile: reading its inputs, and resolving them into one model. */
import type { HostOwnership } from "../../../lib/host_ownership/mod.ts";
import { type Namespace, NetworkPolicy, type Service } from "../../../lib/kube/mod.ts";
import type { Problem, Reader } from "../../../lib/mod.ts";
import type { Application, Routing } from "../api/kinds.ts";
import { parseRoutingSpec, type RoutingSpec } from "../api/routing.ts";
import { type OwnerContext, readOwner } from "../inputs/owner.ts";
import { usesIstioWithChildren } from "../resources/mesh/membership.ts";
import type { Owner } from "../resources/owner.ts";
import {
  claimHosts,
  requireMeshForStandard,
  resolveRouting,
  type RouteConfig,
  type RoutingModel,
} from "../routers/mod.ts";
import { type Membership, type MembershipKind, readMemberships } from "./membership.ts";
import { readTargets, type ResolvedRoutes, resolveRoutes, type Target } from "./targets.ts";

const HOST_FIELD = "spec.hostname";

export interface ModelContext extends OwnerContext {
  readonly cache: Reader<
    MembershipKind | typeof Namespace | typeof NetworkPolicy | typeof Application | typeof Service
  >;
  readonly hosts: HostOwnership;
}

export interface Inputs {
  readonly owner: Owner & { readonly object: Routing };
  readonly spec: RoutingSpec;
  readonly targets: ReadonlyMap<string, Target>;
  /** Milliseconds since the epoch. */
  readonly now: number;
}

/** The only input of the Routing's builders. */
export interface Model extends Owner, Pick<ResolvedRoutes, "podPorts"> {
  readonly object: Routing;
  readonly routing: RoutingModel;
  readonly memberships: readonly Membership[];
  readonly problems: readonly Problem[];
}

/** Validates `routing`, and reads its namespace, its targets and the clock. Throws `InvalidInput`. */
export async function readInputs(routing: Routing, context: ModelContext): Promise<Inputs> {
  const { cache, options: settings } = context;
  const spec = parseRoutingSpec(routing);
  const isMeshed = usesIstioWithChildren(routing, cache.listOwned(NetworkPolicy), settings);
  const owner = await readOwner(routing, context, { isMeshed });
  requireMeshForStandard(owner, spec.routingProvider);
  return { owner: { ...owner, object: routing }, spec, targets: readTargets(owner, spec, cache), now: Date.now() };
}

/** Claims the host, and resolves the routes, the routers and the sharing of the host. Throws `InvalidInput`. */
export async function resolveModel(
  { owner, spec, targets, now }: Inputs,
  { cache, hosts: ownership }: ModelContext,
): Promise<Model> {
  const problems: Problem[] = [];
  const { hosts } = claimHosts(owner, [spec.entry], HOST_FIELD, ownership, problems);
  const { routes, guardRoutes, podPorts } = resolveRoutes(owner, spec, targets, problems);
  const config: RouteConfig = {
    ...owner,
    spec: {},
    hostField: HOST_FIELD,
    hosts,
    routes,
    guardRoutes,
    redirectsToHttps: spec.redirectToHTTPS,
    isShared: spec.ownership === "Shared",
  };
  const routing = await resolveRouting(config, spec.routingProvider, { cache, hosts: ownership, now });
  const memberships = await readMemberships(owner.object, routing.sharedNamespaces, owner.settings, cache);
  return { ...owner, podPorts, routing, memberships, problems: [...problems, ...routing.problems] };
}
