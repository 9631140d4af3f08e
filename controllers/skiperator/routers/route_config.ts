/** The route configuration: what an Application or a Routing requires of a router, in terms that no router defines. */
import type { StringMap } from "../../../lib/kube/mod.ts";
import { missing, type Problem } from "../../../lib/mod.ts";
import type { FieldError } from "../../../lib/schema/mod.ts";
import { quote } from "../../../lib/util/mod.ts";
import type { HostEntry } from "../api/hosts.ts";
import { Routing } from "../api/kinds.ts";
import type { LabelFields } from "../api/pod.ts";
import type { Owner } from "../resources/owner.ts";

export interface Host extends HostEntry {
  readonly isInternal: boolean;
  /** Whether another namespace serves the host too. Its existing objects are updated, and none is created. */
  readonly isContested: boolean;
}

export interface Backend {
  /** The name of a Service in the owner's namespace. */
  readonly service: string;
  readonly port: number;
  /** Its share of the requests, relative to the route's other backends. A sole backend's is ignored. @default 1 */
  readonly weight?: number | undefined;
}

export interface Route {
  readonly name: string;
  /** The field of the spec that defines the route, for messages. */
  readonly field: string;
  readonly path: string;
  /** Whether `path` matches exactly, and not as a prefix. */
  readonly isExact?: boolean;
  /** A route without backends rejects its requests. */
  readonly backends: readonly Backend[];
  /** Whether the matched prefix is replaced by `/`. */
  readonly rewritesPrefix?: boolean;
}

export interface Retries {
  readonly attempts: number;
  readonly perTryTimeout: string | undefined;
  readonly codes: readonly (string | number)[];
}

export interface RouteConfig extends Owner {
  readonly spec: LabelFields;
  /** The field of the spec that has the hosts, for messages. */
  readonly hostField: string;
  readonly hosts: readonly Host[];
  readonly routes: readonly Route[];
  /**
   * They replace the mesh's policy on `/actuator`, under routers that can express them. The more specific come first.
   */
  readonly guardRoutes: readonly Route[];
  readonly redirectsToHttps: boolean;
  readonly retries?: Retries | undefined;
  /** Whether the host's listener and certificate are shared with Routings of other namespaces. */
  readonly isShared: boolean;
}

/**
 * Returns the backends of `route` as a router renders them, or `undefined` if it has none. A sole backend has no
 * weight. Each of several has one, since the routers differ in what an omitted weight means.
 */
export function getRenderedBackends({ backends }: Route): Backend[] | undefined {
  if (backends.length === 0) return undefined;
  return backends.map(({ service, port, weight = 1 }) => ({
    service,
    port,
    weight: backends.length > 1 ? weight : undefined,
  }));
}

/** Returns Skiperator's prefix for the names of the owner's routes. */
export function getRouteNamePrefix({ object, name }: Owner): string {
  return object.kind === Routing.kind ? `${name}-routing` : name;
}

/** Returns the class and the annotations that the flags set for the routes of internal or of public hosts. */
export function getRouteClass(
  { settings }: Owner,
  isInternal: boolean,
): { name: string | undefined; annotations: StringMap } {
  return {
    name: isInternal ? settings.internalRouteClass : settings.routeClass,
    annotations: Object.fromEntries(isInternal ? settings.internalRouteAnnotations : settings.routeAnnotations),
  };
}

/** Yields an error if the configuration has retries, for a router that does not support them. */
export function* rejectRetries({ retries }: RouteConfig): Generator<FieldError> {
  if (retries) yield { field: "spec.istioSettings.retries", rule: "needs Istio's own routing" };
}

/** Yields an error if the host is shared, for a router that does not support that. */
export function* rejectSharing({ isShared }: RouteConfig): Generator<FieldError> {
  if (isShared) yield { field: "spec.ownership", value: "Shared", rule: "needs a router of Gateway API" };
}

/** Returns `config` without the hosts for which `findProblem` returns a problem, and appends those to `problems`. */
export function filterHosts(
  config: RouteConfig,
  problems: Problem[],
  findProblem: (host: Host) => Problem | undefined,
): RouteConfig {
  const { hostField: field } = config;
  const hosts = config.hosts.filter((host) => {
    const problem = findProblem(host);
    if (problem) problems.push({ ...problem, message: `${field}: ${problem.message}`, field });
    return !problem;
  });
  return { ...config, hosts };
}

/** Removes and reports the internal hosts unless `flag` is set, since the public router must never serve one. */
export function filterInternalHosts(
  config: RouteConfig,
  problems: Problem[],
  flag: string,
  isFlagSet: boolean,
): RouteConfig {
  return filterHosts(
    config,
    problems,
    ({ name, isInternal }) =>
      isInternal && !isFlagSet
        ? missing("NoInternalRouter", `${quote(name)} is internal, so it is not published until ${flag} is set`)
        : undefined,
  );
}

/** Applies `filterInternalHosts` for a router that selects its internal proxies by class. */
export function filterHostsWithoutClass(config: RouteConfig, problems: Problem[]): RouteConfig {
  const isFlagSet = config.settings.internalRouteClass !== undefined;
  return filterInternalHosts(config, problems, "--internal-route-class", isFlagSet);
}
