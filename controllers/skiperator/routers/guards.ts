/** Guard routes reject public requests for `/actuator`, for a workload that no mesh policy protects. */
import { PROTECTED_PREFIX } from "../resources/mesh/authorization.ts";
import type { Route } from "./route_config.ts";

export interface PathExceptions {
  readonly allowsAll: boolean;
  readonly allowList: readonly string[];
}

/**
 * Returns the guard routes for `route`, the more specific first. Call it only if no mesh enforces the policy. If
 * `route` rewrites its prefix, the paths of `allowList` cannot be distinguished, so the whole protected prefix is
 * rejected.
 */
export function buildGuardRoutes(route: Route, { allowsAll, allowList }: PathExceptions): Route[] {
  if (allowsAll) return [];
  const { field, backends, path, rewritesPrefix } = route;
  const rejection = { name: "protected-paths", field, backends: [] };
  if (rewritesPrefix && path !== "/") return [{ ...rejection, path: path.replace(/\/+$/, "") + PROTECTED_PREFIX }];
  // Any other prefix matches a protected path only if the spec names that path explicitly.
  if (path !== "/") return [];
  const allowed = allowList.filter((entry) => entry.startsWith(PROTECTED_PREFIX)).map((entry): Route => (
    { name: `${route.name}-allowed`, field, backends, path: entry.replace(/\*$/, ""), isExact: !entry.endsWith("*") }
  ));
  const isPrefixAllowed = allowed.some(({ path, isExact }) => path === PROTECTED_PREFIX && !isExact);
  return isPrefixAllowed ? [] : [...allowed, { ...rejection, path: PROTECTED_PREFIX }];
}
