/**
 * The host claims of all HTTPRoutes, including foreign ones, and the path of a request through a listener to the pods.
 */
import {
  type ClusterReader,
  describeRequiredRecord,
  formatDescribeCommand,
  type HostClaim,
  type TraceNode,
  traceNode,
} from "../../../../lib/diagnostics/mod.ts";
import { defineHostRule, type HostRule, isAcmeSolver } from "../../../../lib/host_ownership/mod.ts";
import {
  findCurrentCondition,
  type ForeignCondition,
  formatConditionCause,
  formatObjectRef,
  type KubeObject,
  Service,
} from "../../../../lib/kube/mod.ts";
import { isManagedBySkiperator } from "../../resources/metadata.ts";
import {
  Gateway,
  getGatewayAddresses,
  HTTPRoute,
  isAccepted,
  type Listener,
  ListenerSet,
  matchesHostname,
  type ParentRef,
} from "./kinds.ts";

const isRedirect = ({ spec }: HTTPRoute): boolean =>
  spec?.rules?.every(({ filters }) => filters?.some(({ type }) => type === "RequestRedirect")) ?? false;

export const gatewayApiHostRules: readonly HostRule[] = [
  defineHostRule(HTTPRoute, {
    getRequests: (route) =>
      isManagedBySkiperator(route) || isAcmeSolver(route) || !isAccepted(route)
        ? []
        : route.spec?.hostnames?.map((host) => ({ host, isRouted: true })) ?? [],
    getServedHosts: (route) => isManagedBySkiperator(route) ? route.spec?.hostnames ?? [] : [],
  }),
];

interface ParentTrace {
  readonly node: TraceNode;
  readonly addresses: readonly string[];
  readonly tls?: HostClaim["tls"];
}

/**
 * Returns the trace node of `object`: broken if a condition of `types` is false, and ok if all are true in every list.
 * A condition that is absent, or describes an earlier generation, makes it unknown.
 */
function traceConditions(
  object: KubeObject,
  conditionLists: readonly (readonly ForeignCondition[] | undefined)[],
  types: readonly string[],
  children?: readonly TraceNode[],
): TraceNode {
  const current = conditionLists.flatMap((list) => types.map((type) => findCurrentCondition(object, list, type)));
  const failed = current.find((condition) => condition?.status === "False");
  const title = formatObjectRef(object);
  if (failed) {
    return traceNode.broken(
      title,
      `is not ${failed.type}: ${formatConditionCause(failed)}`,
      `See why: ${formatDescribeCommand(object)}`,
      children,
    );
  }
  return current.length > 0 && current.every((condition) => condition?.status === "True")
    ? traceNode.ok(title, `is ${types[0]?.toLowerCase()}`, children)
    : traceNode.unknown(title, "no Gateway controller has reported on its current generation", children);
}

/** Follows `parent` to its Gateway, through a ListenerSet if it names one, and finds the certificate for `host`. */
async function traceParent(
  reader: ClusterReader,
  route: HTTPRoute,
  parent: ParentRef,
  host: string,
): Promise<ParentTrace> {
  const ref = { namespace: parent.namespace ?? route.metadata.namespace, name: parent.name };
  const set = parent.kind === ListenerSet.kind ? await reader.get(ListenerSet, ref) : undefined;
  if (parent.kind === ListenerSet.kind && !set) {
    return {
      node: await reader.traceMissingObject(ListenerSet, ref, "Create it, or correct parentRefs"),
      addresses: [],
    };
  }
  const gatewayRef = set?.spec
    ? { namespace: set.spec.parentRef.namespace ?? ref.namespace, name: set.spec.parentRef.name }
    : ref;
  const gateway = await reader.get(Gateway, gatewayRef);
  if (!gateway) {
    return {
      node: await reader.traceMissingObject(Gateway, gatewayRef, "Create it, or correct parentRefs"),
      addresses: [],
    };
  }

  const listenerOwner = set ?? gateway;
  const listeners: readonly Listener[] = listenerOwner.spec?.listeners ?? [];
  const [certificate] = listeners.filter((listener) =>
    (parent.sectionName ?? listener.name) === listener.name && matchesHostname(listener, host)
  )
    .flatMap(({ tls }) => tls?.certificateRefs ?? []);
  const children = set && [traceConditions(set, [set.status?.conditions], ["Programmed", "Accepted"])];
  return {
    node: traceConditions(gateway, [gateway.status?.conditions], ["Programmed"], children),
    addresses: getGatewayAddresses(gateway),
    tls: certificate &&
      { namespace: certificate.namespace ?? listenerOwner.metadata.namespace, name: certificate.name },
  };
}

async function traceHttpRoute(
  reader: ClusterReader,
  route: HTTPRoute,
  parents: readonly ParentTrace[],
): Promise<TraceNode> {
  const backends = (route.spec?.rules ?? []).flatMap(({ backendRefs = [] }) => backendRefs)
    .filter(({ kind = Service.kind, weight }) => kind === Service.kind && weight !== 0);
  const services = await reader.traceServices(
    backends.map(({ name, namespace = route.metadata.namespace, port }) => ({ namespace, name, port })),
  );
  const gateways = [...new Map(parents.map(({ node }) => [JSON.stringify(node), node])).values()];
  const conditions = route.status?.parents.map((parent) => parent.conditions) ?? [];
  return traceConditions(route, conditions, ["Accepted", "ResolvedRefs"], [...gateways, ...services]);
}

/** Returns a claim for each host name of each HTTPRoute, except ACME solvers and generated redirects. */
export async function listHttpRouteClaims(reader: ClusterReader): Promise<HostClaim[]> {
  const claims: HostClaim[] = [];
  for (const route of await reader.list(HTTPRoute)) {
    // A route whose parent is a Service configures a mesh, and has no public host name.
    const refs = (route.spec?.parentRefs ?? []).filter(({ kind }) => kind !== Service.kind);
    if (refs.length === 0 || isAcmeSolver(route) || (isRedirect(route) && isManagedBySkiperator(route))) continue;
    for (const host of route.spec?.hostnames ?? []) {
      const parents = await Promise.all(refs.map((ref) => traceParent(reader, route, ref, host)));
      const addresses = [...new Set(parents.flatMap((parent) => parent.addresses))];
      claims.push({
        host,
        claimant: route,
        sharingKey: "paths",
        addresses,
        dns: traceNode.unknown("DNS", describeRequiredRecord(addresses)),
        tls: parents.find(({ tls }) => tls)?.tls,
        traceRoute: () => traceHttpRoute(reader, route, parents),
      });
    }
  }
  return claims;
}
