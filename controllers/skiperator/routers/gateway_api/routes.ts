/** The HTTPRoutes that the routers of Gateway API generate. */
import { compareByCreationTime, formatObjectRef } from "../../../../lib/kube/mod.ts";
import { defineIndex, invalid, type Problem, type Reader, type SourceOptions, warning } from "../../../../lib/mod.ts";
import type { FieldError } from "../../../../lib/schema/mod.ts";
import { quote, toCanonicalJson } from "../../../../lib/util/mod.ts";
import { Routing } from "../../api/kinds.ts";
import { belongsTo } from "../../compat/adoption.ts";
import type { Settings } from "../../config/options.ts";
import { defineBuilder, type DesiredObject, type ResourceBuilder } from "../../resources/builder.ts";
import { isManagedBySkiperator } from "../../resources/metadata.ts";
import { createWaiting } from "../../resources/readiness.ts";
import { getRenderedBackends, rejectRetries, type Route, type RouteConfig } from "../route_config.ts";
import { PATH_CONFLICT } from "../router.ts";
import { describeRouteError, HTTPRoute, isAccepted } from "./kinds.ts";

export type RouteRule = NonNullable<NonNullable<HTTPRoute["spec"]>["rules"]>[number];

const MAX_RULES = 16;
const MAX_HOSTS = 16;
const PATH_PATTERN = /^(?:[-\w/.~!$&'()*+,;=:@]|%[0-9a-f]{2})+$/i;

/** Returns the rules that redirect every request to HTTPS with `statusCode`. */
export function buildRedirectRules(statusCode: 301 | 308): RouteRule[] {
  return [{
    matches: [{ path: { type: "PathPrefix", value: "/" } }],
    filters: [{ type: "RequestRedirect", requestRedirect: { scheme: "https", statusCode } }],
  }];
}

/** Returns one rule for `routes`, which differ only in their paths. A rule without backends responds with an error. */
function buildRule(routes: readonly Route[], name: string): RouteRule {
  const [first] = routes;
  return {
    name,
    matches: routes.map(({ path, isExact }) => ({ path: { type: isExact ? "Exact" : "PathPrefix", value: path } })),
    filters: first?.rewritesPrefix
      ? [{ type: "URLRewrite", urlRewrite: { path: { type: "ReplacePrefixMatch", replacePrefixMatch: "/" } } }]
      : undefined,
    backendRefs: first &&
      getRenderedBackends(first)?.map(({ service, port, weight }) => ({ name: service, port, weight })),
  };
}

/**
 * Returns the rules of the routes and guard routes. A repeated name gets the rule's index, since names must be unique.
 */
export function buildRules({ routes, guardRoutes }: RouteConfig): RouteRule[] {
  const groups = [
    ...routes.map((route) => [route]),
    ...Map.groupBy(guardRoutes, ({ name, backends }) => toCanonicalJson([name, backends])).values(),
  ];
  const names = groups.map((group) => group[0]?.name ?? "");
  return groups.map((group, index) => {
    const name = names[index] ?? "";
    return buildRule(group, names.indexOf(name) === index ? name : `${name}-${index}`);
  });
}

/** Yields an error for each part of `config` that an HTTPRoute cannot express. */
export function* validateHttpRoutes(config: RouteConfig): Generator<FieldError> {
  const { hosts, hostField, routes, guardRoutes } = config;
  yield* rejectRetries(config);
  if (hosts.length > MAX_HOSTS) {
    yield { field: hostField, rule: `has more than the ${MAX_HOSTS} hosts that an HTTPRoute accepts` };
  }
  if (buildRules(config).length > MAX_RULES) {
    yield { field: "spec.routes", rule: `needs more than the ${MAX_RULES} rules that an HTTPRoute accepts` };
  }
  for (const { field, path } of [...routes, ...guardRoutes]) {
    if (!PATH_PATTERN.test(path) || /\/\/|\/\.\.?(\/|$)|%2f/i.test(path)) {
      yield { field, value: path, rule: "is not a path that an HTTPRoute accepts" };
    }
  }
}

export interface RouteBuilderOptions<Model> {
  /** Returns every name that a route of the owner can have. */
  getNames(config: RouteConfig): readonly string[];
  /** Called only for a model that has hosts. Routes without rules are dropped from the result. */
  build(model: Model): readonly DesiredObject<HTTPRoute>[];
  watch(settings: Settings): SourceOptions;
}

export function defineRouteBuilder<Model extends RouteConfig>(
  { getNames, build, watch }: RouteBuilderOptions<Model>,
): ResourceBuilder<Model, typeof HTTPRoute> {
  return defineBuilder(HTTPRoute, {
    watch: (settings) => ({ ...watch(settings), statusPredicate: describeRouteError }),
    isGenerated: ({ metadata }, model: Model) => getNames(model).includes(metadata.name),
    build: (model: Model) => model.hosts.length > 0 ? build(model).filter(({ spec }) => spec?.rules?.length) : [],
    checkReadiness(route) {
      const error = describeRouteError(route);
      return error ? createWaiting("RouteNotAccepted", `${formatObjectRef(route)} ${error}`) : undefined;
    },
  });
}

/** Returns whether the owner has a live HTTPRoute with one of `names`. */
export function hasRoute(
  names: readonly string[],
  { object, namespace }: RouteConfig,
  cache: Reader<typeof HTTPRoute>,
): boolean {
  return names.map((name) => cache.get(HTTPRoute, { namespace, name })).some((live) => live && belongsTo(live, object));
}

const routesByHost = defineIndex(HTTPRoute, (route) => isManagedBySkiperator(route) ? route.spec?.hostnames ?? [] : []);

/** Returns the paths that the route forwards to a backend. */
function getForwardedPaths({ spec }: HTTPRoute): string[] {
  return (spec?.rules ?? []).filter(({ backendRefs }) => backendRefs?.length)
    .flatMap(({ matches = [{}] }) => matches.map(({ path }) => path?.value ?? "/"));
}

/** Compares two prefixes by path element: `/api` overlaps `/api/v1` and `/`, but not `/apiv2`. */
function hasPathOverlap(firstPrefix: string, secondPrefix: string): boolean {
  const [first = "", second = ""] = [firstPrefix, secondPrefix].map((prefix) => prefix.replace(/\/*$/, "/"));
  return first.startsWith(second) || second.startsWith(first);
}

/**
 * Returns `config` without the new routes of a Routing that overlap another owner's path, and appends an error for each
 * to `problems`. An overlapping route that it already serves is retained, with a warning.
 */
export function filterOverlappingRoutes(
  config: RouteConfig,
  cache: Reader<typeof HTTPRoute>,
  problems: Problem[],
): RouteConfig {
  const { object, namespace, hosts } = config;
  if (object.kind !== Routing.kind) return config;
  const accepted = hosts.flatMap(({ name }) => cache.find(routesByHost, name)).filter(isAccepted)
    .sort(compareByCreationTime);
  const isOwned = (route: HTTPRoute): boolean => route.metadata.namespace === namespace && belongsTo(route, object);
  const servedPaths = accepted.filter(isOwned).flatMap(getForwardedPaths);
  const routes = config.routes.filter(({ field, path }) => {
    const conflicting = accepted.find((route) =>
      !isOwned(route) && getForwardedPaths(route).some((prefix) => hasPathOverlap(prefix, path))
    );
    if (!conflicting) return true;
    const isServed = servedPaths.includes(path);
    const message = `${field}: ${quote(path)} overlaps a path of ${formatObjectRef(conflicting)}`;
    problems.push(isServed ? warning(PATH_CONFLICT, message) : invalid("GatewayAPIConflict", message));
    return isServed;
  });
  const guardRoutes = config.guardRoutes.filter((guard) => routes.some(({ field }) => field === guard.field));
  return { ...config, routes, guardRoutes };
}
