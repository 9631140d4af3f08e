/** Builds a result's rules. If two sources match the same request, the first in merge order receives it. */
import { getCoveringNames } from "../../lib/diagnostics/mod.ts";
import type { Ingress } from "../../lib/kube/mod.ts";
import { type Problem, warning } from "../../lib/mod.ts";
import { getOwn, isJsonEqual } from "../../lib/util/mod.ts";
import { computeDigest, UNKNOWN_SOURCES } from "./member_records.ts";
import { mergeRules, preserveChallenges, splitRules } from "./rules.ts";
import { getPaths, getRoutes, type Path, type Rule, type Source } from "./source.ts";
import { ALB_PREFIX, type Target } from "./target.ts";

/** One path of a source, or one host that has no paths. */
interface Route {
  readonly source: Source;
  readonly rule: Rule;
  readonly host: string;
  readonly path: Path | undefined;
}

const trimTrailingSlash = (path = ""): string => path.replace(/\/$/, "");
const formatRoute = ({ host, path }: Route): string => `${path?.pathType} path ${host || "*"}${path?.path ?? ""}`;

/** Returns a key that is equal for two paths if the target's ingress controller matches the same requests with both. */
function getMatchKey(host: string, { path = "", pathType }: Path, { controller }: Target): string {
  const isImplementationSpecific = pathType === "ImplementationSpecific";
  if (isImplementationSpecific && path === "/*" && (controller === "alb" || controller === "gce")) {
    return `Prefix ${host}`;
  }
  if (isImplementationSpecific && (controller === "nginx" || controller === "traefik")) {
    return `Prefix ${host}${path === "/" ? "" : path}`;
  }
  return `${pathType} ${host}${pathType === "Prefix" ? trimTrailingSlash(path) : path}`;
}

/**
 * Returns `routes` without those that duplicate the path of an earlier source, and appends a warning to `problems` for
 * each affected source. Ingress controllers differ in which duplicate they serve.
 */
function removeDuplicatePaths(
  routes: Route[],
  target: Target,
  live: Ingress | undefined,
  problems: Problem[],
): Route[] {
  const firstRoutes = new Map<string, Route>();
  const reported = new Set<Source>();
  let liveDigests: Set<string> | undefined;
  const isServed = ({ rule }: Route): boolean =>
    (liveDigests ??= new Set(splitRules(getRoutes(live).rules).map(computeDigest))).has(computeDigest(rule));
  return routes.filter((route) => {
    const { source, host, path } = route;
    // An ALB condition, such as a header match, distinguishes two equal paths.
    if (!path || getOwn(target.annotations, `${ALB_PREFIX}conditions.${path.backend.service?.name}`)) return true;
    const key = getMatchKey(host, path, target);
    const first = firstRoutes.getOrInsert(key, route);
    if (first.source === source) return true;
    // Equal priorities specify no precedence, so duplicates that are both in the live result are retained.
    const isRetained = isJsonEqual(first.path?.backend, path.backend) ||
      (first.source.priority === source.priority && isServed(first) && isServed(route));
    if (!reported.has(source)) {
      const message = `Ingress ${first.source.name} also claims ${formatRoute(route)}, and comes first` +
        (isRetained ? ". Both are in the result" : ", so this one is omitted from the result");
      problems.push(warning("PathConflict", message, source.ingress));
    }
    reported.add(source);
    return isRetained;
  });
}

/** Returns whether the path `wide` matches the requests that `narrow` matches. */
function isCovering(wide: Path | undefined, narrow: Path | undefined): boolean {
  if (!wide || !narrow) return false;
  const [pattern, path] = [wide.path || "/*", narrow.path ?? ""];
  if (wide.pathType === "Prefix") return `${path}/`.startsWith(`${trimTrailingSlash(pattern)}/`);
  return pattern.endsWith("*") ? path.startsWith(pattern.slice(0, -1)) : pattern === path;
}

/**
 * Maps each of `routes` that merging by host would move ahead of a route of higher priority to the route that it would
 * shadow.
 */
function findPriorityInversions(routes: readonly Route[], { controller }: Target): Map<Route, Route> {
  const byHost = Map.groupBy(routes, ({ host }) => host);
  const positions = new Map([...byHost.keys()].map((host, index) => [host, index]));
  const inversions = new Map<Route, Route>();
  for (const route of routes) {
    const { host, path, source: { priority } } = route;
    if (priority === routes[0]?.source.priority) continue;
    const later = [...getCoveringNames(host), ""].filter((wider) =>
      (positions.get(wider) ?? -1) > (positions.get(host) ?? 0)
    );
    // Within one rule, the ALB controller sorts Prefix paths before ImplementationSpecific paths.
    const isSortedFirst = controller === "alb" && path?.pathType === "Prefix";
    const conflictingRoutes = [
      ...later.flatMap((wider) => byHost.get(wider) ?? []),
      ...isSortedFirst ? byHost.get(host)?.filter(({ path }) => path?.pathType === "ImplementationSpecific") ?? [] : [],
    ];
    const shadowed = conflictingRoutes.find((conflictingRoute) =>
      conflictingRoute.source.priority > priority && isCovering(path, conflictingRoute.path)
    );
    if (shadowed) inversions.set(route, shadowed);
  }
  return inversions;
}

/**
 * Returns `routes` in the order of the rules of `live`. It applies until all unknown sources are recreated, because
 * their priorities are not recorded.
 */
function sortByLiveOrder(routes: readonly Route[], live: Ingress | undefined): Route[] {
  const positions = new Map(splitRules(getRoutes(live).rules).map((rule, index) => [computeDigest(rule), index]));
  return routes.map((route) => ({
    route,
    position: positions.get(computeDigest(route.rule)) ?? Number.MAX_SAFE_INTEGER,
  }))
    .sort((a, b) => a.position - b.position).map(({ route }) => route);
}

/**
 * Returns the rules of the result for `sources`, which must be in merge order, and the warnings about their precedence.
 */
export function buildRules(
  sources: readonly Source[],
  target: Target,
  live: Ingress | undefined,
): { rules: Rule[]; problems: Problem[] } {
  const problems: Problem[] = [];
  const requested = sources.flatMap((source) =>
    splitRules(source.rules).map((rule) => ({ source, rule, host: rule.host ?? "", path: getPaths(rule)[0] }))
  );
  const routes = removeDuplicatePaths(requested, target, live, problems);
  const mergeRoutes = (subset: readonly Route[]): Rule[] => mergeRules(subset.map(({ rule }) => rule));
  if (sources.some(({ name }) => name === UNKNOWN_SOURCES)) {
    return { rules: mergeRoutes(sortByLiveOrder(routes, live)), problems };
  }

  const mergedRules = mergeRoutes(routes);
  const inversions = findPriorityInversions(routes, target);
  if (inversions.size === 0) return { rules: mergedRules, problems };
  // Only an ALB uses the first matching rule, and some other controllers reject a repeated host. Live rules that are
  // already in the merged order are not split until they change.
  const canSplit = target.controller === "alb" &&
    !isJsonEqual(preserveChallenges(mergedRules, live), getRoutes(live).rules);
  const leading = routes.filter((route) => !inversions.has(route));
  const isShadowedIfMoved = ({ host, path }: Route): boolean =>
    leading.some((other) => other.host === host && isCovering(other.path, path));
  const trailing = new Set([...inversions.keys()].filter((route) => canSplit && !isShadowedIfMoved(route)));
  for (const [route, shadowed] of inversions) {
    if (trailing.has(route)) continue;
    const message =
      `Its ${formatRoute(shadowed)} is shadowed by ${formatRoute(route)} of Ingress ${route.source.name}, ` +
      "although that has a lower priority. Give both the same host and pathType";
    problems.push(warning("PriorityOverridden", message, shadowed.source.ingress));
  }
  return {
    rules: [...mergeRoutes(routes.filter((route) => !trailing.has(route))), ...mergeRoutes([...trailing])],
    problems,
  };
}
