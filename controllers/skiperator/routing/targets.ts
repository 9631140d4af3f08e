/** Resolves the routes of a Routing against their target Applications. */
import * as v from "valibot";
import { formatObjectRef, Service } from "../../../lib/kube/mod.ts";
import { collectProblems, invalid, pending, type Problem, type Reader } from "../../../lib/mod.ts";
import { parseInput, portNumber } from "../../../lib/schema/mod.ts";
import { Application } from "../api/kinds.ts";
import type { RoutingSpec } from "../api/routing.ts";
import { belongsTo } from "../compat/adoption.ts";
import { usesIstio } from "../resources/mesh/membership.ts";
import { getMesh } from "../resources/mesh/mesh.ts";
import { FINALIZER } from "../resources/metadata.ts";
import { findMainPort, readPodPorts } from "../resources/network/service_ports.ts";
import type { Owner } from "../resources/owner.ts";
import { buildGuardRoutes, type Route } from "../routers/mod.ts";

const tokenClientSchema = v.optional(
  v.object({ requestAuthentication: v.optional(v.object({ enabled: v.boolean() })) }),
);

/** The part of an Application's spec that a Routing depends on. An error elsewhere in that spec removes no route. */
const targetSchema = v.object({
  port: portNumber,
  servicePort: v.optional(portNumber),
  extraContainers: v.optional(v.array(v.object({ ingressPort: v.optional(v.number()) })), []),
  authorizationSettings: v.optional(
    v.object({ allowAll: v.optional(v.boolean()), allowList: v.optional(v.array(v.string())) }),
  ),
  idporten: tokenClientSchema,
  maskinporten: tokenClientSchema,
});

type TargetSpec = v.InferOutput<typeof targetSchema>;

export interface Target {
  readonly application: Application;
  /** The Application's own Service, if that exists. */
  readonly service: Service | undefined;
}

export interface ResolvedRoutes {
  readonly routes: readonly Route[];
  readonly guardRoutes: readonly Route[];
  /** By the name of an Application, the ports of its pods that receive requests. */
  readonly podPorts: ReadonlyMap<string, ReadonlySet<number>>;
}

/** Returns the targets of `spec.routes` that exist, by name. */
export function readTargets(
  { namespace }: Owner,
  spec: RoutingSpec,
  cache: Reader<typeof Application | typeof Service>,
): Map<string, Target> {
  const targets = new Map<string, Target>();
  for (const { targetApp: name } of spec.routes) {
    const application = cache.get(Application, { namespace, name });
    if (!application) continue;
    const service = cache.get(Service, { namespace, name });
    targets.set(name, { application, service: service && belongsTo(service, application) ? service : undefined });
  }
  return targets;
}

/** Returns the Service's port for a route's `requestedPort`, and the ports of the pods to which that forwards. */
function resolvePorts(
  requestedPort: number | undefined,
  spec: TargetSpec,
  service: Service | undefined,
): { servicePort: number; podPorts: readonly number[] } {
  // While the target's port changes, only its live Service has the port that reaches both the old and the new pods.
  const mainPort = findMainPort(service)?.port ?? spec.servicePort ?? spec.port;
  const servicePort = !requestedPort || requestedPort === spec.port ? mainPort : requestedPort;
  if (servicePort !== mainPort) return { servicePort, podPorts: [servicePort] };
  const ingressPort = spec.extraContainers.find((container) => container.ingressPort)?.ingressPort;
  return { servicePort, podPorts: readPodPorts(service) ?? [ingressPort ?? spec.port] };
}

function requiresTokens({ idporten, maskinporten }: TargetSpec): boolean {
  return [idporten, maskinporten].some((client) => client?.requestAuthentication?.enabled);
}

/** Returns the routes of `spec` whose target is usable, and appends a problem to `problems` for each other route. */
export function resolveRoutes(
  { namespace, namespaceLabels, settings }: Owner,
  spec: RoutingSpec,
  targets: ReadonlyMap<string, Target>,
  problems: Problem[],
): ResolvedRoutes {
  const routes: Route[] = [];
  const guardRoutes: Route[] = [];
  const podPorts = new Map<string, Set<number>>();
  for (const [index, { targetApp: name, pathPrefix, rewriteUri, port }] of spec.routes.entries()) {
    const field = `spec.routes[${index}]`;
    const { application, service } = targets.get(name) ?? {};
    const targetSpec = application && collectProblems([], () => parseInput(targetSchema, application.spec));
    if (!application || !targetSpec) {
      const cause = application ? "has no usable port" : "does not exist";
      problems.push({ ...pending("DefaultSpecFailure", `${field}: Application ${namespace}/${name} ${cause}`), field });
      continue;
    }
    const wasServed = application.metadata.finalizers?.includes(FINALIZER) ?? false;
    const mesh = getMesh(namespaceLabels, usesIstio(application, settings, wasServed));
    if (!mesh.enforcesPolicies && requiresTokens(targetSpec)) {
      const message = `${field}: ${formatObjectRef(application)} needs a mesh to check tokens, so it is not published`;
      problems.push({ ...invalid("MeshRequired", message), field });
      continue;
    }
    const ports = resolvePorts(port, targetSpec, service);
    const backends = [{ service: name, port: ports.servicePort }];
    const route: Route = { name, field, path: pathPrefix, rewritesPrefix: rewriteUri, backends };
    const { allowAll: allowsAll = false, allowList = [] } = targetSpec.authorizationSettings ?? {};
    routes.push(route);
    if (!mesh.enforcesPolicies) guardRoutes.push(...buildGuardRoutes(route, { allowsAll, allowList }));
    for (const podPort of ports.podPorts) podPorts.getOrInsert(name, new Set()).add(podPort);
  }
  return { routes, guardRoutes, podPorts };
}
