/** The table of routers, and the selection of a router. The flags and the spec select it; nothing is autodetected. */
import type { HostRule } from "../../../lib/host_ownership/mod.ts";
import type { Source } from "../../../lib/mod.ts";
import { getOwn, quote } from "../../../lib/util/mod.ts";
import { getConfiguredRouters, type Settings } from "../config/options.ts";
import type { ResourceDeclaration } from "../resources/builder.ts";
import { contourRouter } from "./contour.ts";
import { dnsEndpointBuilder } from "./dns_records.ts";
import { listenerSetRouter } from "./gateway_api/listener_sets.ts";
import { sharedGatewayRouter } from "./gateway_api/shared_gateway.ts";
import { ingressRouter } from "./ingress.ts";
import { istioRouter, istioStandardRouter } from "./istio/router.ts";
import type { HostSharing, Router } from "./router.ts";

/**
 * The routers for each value of `--routing`, in the order of its help. The routers of one entry serve at the same
 * address. The first is the active one, unless `routingProvider: Standard` selects the second.
 */
const ROUTERS = {
  "istio": [istioRouter, istioStandardRouter],
  "gateway": [sharedGatewayRouter],
  "listener-sets": [listenerSetRouter],
  "contour": [contourRouter],
  "ingress": [ingressRouter],
} as const;

/** The union of the kinds that any router generates or reads, and the kind of the DNS records. */
export type RouterKind =
  | (typeof ROUTERS)[keyof typeof ROUTERS][number]["builders"][number]["kind"]
  | typeof dnsEndpointBuilder.kind;

export type AnyRouter = Router<RouterKind>;
type RouterGroup = readonly [AnyRouter, ...AnyRouter[]];

const ROUTER_GROUPS: Readonly<Record<string, RouterGroup>> = ROUTERS;

/** The values of `--routing` and `--previous-routing`. */
export const ROUTER_NAMES: readonly string[] = Object.keys(ROUTERS);

export const ALL_ROUTERS: readonly AnyRouter[] = Object.values(ROUTER_GROUPS).flat();

/** The builders whose entries a status has if the reconcile throws before it selects a router. */
export const DEFAULT_ROUTING_BUILDERS: readonly ResourceDeclaration[] = istioRouter.builders;

export const routerHostRules: readonly HostRule[] = [
  ...new Set(ALL_ROUTERS.flatMap(({ hostRules = [] }) => hostRules)),
];

function getRouterGroup(name: string): RouterGroup {
  const group = getOwn(ROUTER_GROUPS, name);
  if (!group) throw new Error(`Cannot use router ${quote(name)}: it is not in the table of routers`);
  return group;
}

/** Returns the routers of `--routing`, followed by those of `--previous-routing`. */
export function listConfiguredRouters(settings: Settings): AnyRouter[] {
  return getConfiguredRouters(settings).flatMap(getRouterGroup);
}

/** Returns whether `provider`, the spec's `routingProvider`, selects Gateway API under Istio. */
export function isStandardRouting({ routing = "istio" }: Settings, provider: string): boolean {
  return routing === "istio" && provider === "Standard";
}

/** Returns the router for an object whose `routingProvider` is `provider`. */
export function getActiveRouter(settings: Settings, provider: string): AnyRouter {
  return isStandardRouting(settings, provider) ? istioStandardRouter : getRouterGroup(settings.routing ?? "istio")[0];
}

/** Returns whether both routers serve through the same gateway pods, so that no DNS record has to change. */
export function hasSameAddress(first: AnyRouter, second: AnyRouter): boolean {
  return Object.values(ROUTER_GROUPS).some((group) => group.includes(first) && group.includes(second));
}

/** Returns the builders of the configured routers and of the DNS records. */
export function getRoutingBuilders(settings: Settings): ResourceDeclaration<RouterKind>[] {
  return [...listConfiguredRouters(settings).flatMap(({ builders }) => builders), dnsEndpointBuilder];
}

/** Returns the sources that the configured routers read, apart from those of their builders. */
export function getRoutingSources(settings: Settings): Source<RouterKind>[] {
  return listConfiguredRouters(settings).flatMap((router) => router.getSources?.(settings) ?? []);
}

/** Returns one entry for each configured router that supports shared hosts. */
export function listHostSharing(settings: Settings): HostSharing<RouterKind>[] {
  return listConfiguredRouters(settings).flatMap(({ sharing }) => sharing ?? []);
}

/** Returns an error message if a configured router lacks a flag that it requires. */
export function validateRouterOptions(settings: Settings): string | undefined {
  for (const name of getConfiguredRouters(settings)) {
    const error = getRouterGroup(name).map((router) => router.validateOptions?.(settings)).find(Boolean);
    if (error) return `The router ${name} ${error}`;
  }
}
