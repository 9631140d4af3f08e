/** The router for Gateway API that attaches HTTPRoutes to a shared Gateway, whose listeners have the certificates. */
import { getObjectKey } from "../../../../lib/kube/mod.ts";
import { missing, type Problem, type Reader } from "../../../../lib/mod.ts";
import type { FieldError } from "../../../../lib/schema/mod.ts";
import { quote } from "../../../../lib/util/mod.ts";
import type { NamespacedRef } from "../../config/flag_parsers.ts";
import type { Settings } from "../../config/options.ts";
import { type DesiredObject, VENDOR_KIND } from "../../resources/builder.ts";
import { MANAGED_BY } from "../../resources/metadata.ts";
import { getRouteClass, getRouteNamePrefix, type RouteConfig } from "../route_config.ts";
import { defineRouter } from "../router.ts";
import { checkGateways, checkListeners, suggestGatewayFlags } from "./checks.ts";
import { Gateway, GATEWAY_GROUP, type HTTPRoute, type Listener, matchesHostname, type ParentRef } from "./kinds.ts";
import { createGatewaySource, createParentFunctions, filterHostsWithoutParent, getGatewayRef } from "./parents.ts";
import {
  buildRedirectRules,
  buildRules,
  defineRouteBuilder,
  filterOverlappingRoutes,
  hasRoute,
  type RouteRule,
  validateHttpRoutes,
} from "./routes.ts";
import { gatewayApiHostRules, listHttpRouteClaims } from "./trace.ts";

/**
 * A Gateway, and the owner's hosts that it serves. Each has its own routes, since a route has every host on every
 * parent.
 */
interface Parent {
  readonly ref: NamespacedRef;
  readonly isInternal: boolean;
  readonly exists: boolean;
  readonly listeners: readonly Listener[];
  readonly hostnames: readonly string[];
}

interface SharedGatewayModel extends RouteConfig {
  readonly parents: readonly Parent[];
}

/** The listeners that are assumed if the Gateway is absent, as it may be from the input of a preview. */
const DEFAULT_LISTENERS: readonly Listener[] = [
  { name: "http", port: 80, protocol: "HTTP" },
  { name: "https", port: 443, protocol: "HTTPS" },
];

/** Every implementation supports 301. Traefik 3.7 accepts a route with 308, and then responds with 404. */
const REDIRECT_RULES = buildRedirectRules(301);

function getRouteName(config: RouteConfig, isInternal: boolean): string {
  return `${getRouteNamePrefix(config)}-${isInternal ? "internal" : "gateway"}`;
}

function listRouteNames(config: RouteConfig): string[] {
  return [false, true].map((isInternal) => getRouteName(config, isInternal))
    .flatMap((name) => [name, `${name}-redirect`]);
}

/** Returns the public and then the internal Gateway, each only if `config` has a host for it. */
function readParents({ hosts, settings }: RouteConfig, cache: Reader<typeof Gateway>): Parent[] {
  return [false, true].flatMap((isInternal) => {
    const ref = getGatewayRef(settings, isInternal);
    const hostnames = hosts.filter((host) => host.isInternal === isInternal).map(({ name }) => name);
    if (!ref || hostnames.length === 0) return [];
    const live = cache.get(Gateway, ref);
    const listeners = live?.spec?.listeners ?? DEFAULT_LISTENERS;
    return [{ ref, isInternal, exists: live !== undefined, listeners, hostnames }];
  });
}

/** Returns why `parent` has no listener for `host`, or `undefined` if it has one. */
function describeMissingListener(parent: Parent, host: string, redirectsToHttps: boolean): string | undefined {
  const title = `Gateway ${getObjectKey(parent.ref)}`;
  if (!parent.exists) return `${title} does not exist`;
  const protocols = redirectsToHttps ? ["HTTPS"] : ["HTTPS", "HTTP"];
  const hasListener = parent.listeners.some((listener) =>
    protocols.includes(listener.protocol) && matchesHostname(listener, host)
  );
  return hasListener ? undefined : `${title} has no ${protocols.join(" or ")} listener for ${quote(host)}`;
}

function readModel(
  config: RouteConfig,
  cache: Reader<typeof Gateway | typeof HTTPRoute>,
  problems: Problem[],
): SharedGatewayModel | undefined {
  const routable = filterHostsWithoutParent(getGatewayRef, config, problems);
  const parents = readParents(routable, cache);
  const messages = new Set(routable.hosts.flatMap(({ name, isInternal }) => {
    const parent = parents.find((candidate) => candidate.isInternal === isInternal);
    return (parent && describeMissingListener(parent, name, config.redirectsToHttps)) ?? [];
  }));
  problems.push(...[...messages].map((message) => missing("NoListener", message)));
  // A listener that is missing temporarily must not cause the deletion of live routes.
  if (messages.size > 0 && hasRoute(listRouteNames(config), config, cache)) return undefined;
  return { ...filterOverlappingRoutes(routable, cache, problems), parents };
}

/** Returns a reference to each listener of the parent that has `protocol` and accepts one of the hosts. */
function buildParentRefs({ ref, listeners, hostnames }: Parent, protocol: string): ParentRef[] {
  return listeners
    .filter((listener) => listener.protocol === protocol && hostnames.some((host) => matchesHostname(listener, host)))
    .map(({ name: sectionName }) => ({ group: GATEWAY_GROUP, kind: Gateway.kind, ...ref, sectionName }));
}

function buildRoutes(config: RouteConfig, parent: Parent): DesiredObject<HTTPRoute>[] {
  const { isInternal, hostnames } = parent;
  const { annotations } = getRouteClass(config, isInternal);
  const buildRoute = (name: string, parentRefs: ParentRef[], rules: RouteRule[]): DesiredObject<HTTPRoute>[] =>
    parentRefs.length > 0
      ? [{ metadata: { name, labels: MANAGED_BY, annotations }, spec: { hostnames, parentRefs, rules } }]
      : [];
  const name = getRouteName(config, isInternal);
  const [httpsRefs, httpRefs] = [buildParentRefs(parent, "HTTPS"), buildParentRefs(parent, "HTTP")];
  return config.redirectsToHttps
    ? [...buildRoute(name, httpsRefs, buildRules(config)), ...buildRoute(`${name}-redirect`, httpRefs, REDIRECT_RULES)]
    : buildRoute(name, [...httpsRefs, ...httpRefs], buildRules(config));
}

const routeBuilder = defineRouteBuilder({
  getNames: listRouteNames,
  watch: () => VENDOR_KIND,
  build: (model: SharedGatewayModel) => model.parents.flatMap((parent) => buildRoutes(model, parent)),
});

function* validate(config: RouteConfig): Generator<FieldError> {
  yield* validateHttpRoutes(config);
  const value = config.hosts.find(({ secret }) => secret)?.secret;
  if (value) {
    yield { field: config.hostField, value, rule: "cannot be used, since a shared listener has its own certificate" };
  }
}

export const sharedGatewayRouter = defineRouter({
  ...createParentFunctions(getGatewayRef),
  builders: [routeBuilder],
  getSources: (settings: Settings) => [createGatewaySource(getGatewayRef, settings)],
  validate,
  readModel,
  isInUse: (config, cache) => hasRoute(listRouteNames(config), config, cache),
  hostRules: gatewayApiHostRules,
  diagnostics: {
    product: "Gateway API",
    async *check(reader, settings) {
      yield* checkGateways(reader, settings);
      yield* checkListeners(reader, settings);
    },
    suggestFlags: suggestGatewayFlags,
    listClaims: listHttpRouteClaims,
  },
});
