/** Traces the host names of Ingresses. A source is traced through its result, and any other Ingress directly. */
import {
  type ClusterReader,
  formatEventsRemediation,
  getCoveringNames,
  getLoadBalancerAddresses,
  type HostClaim,
  type TraceNode,
  traceNode,
  type TraceProvider,
  validateIngressClass,
} from "../../lib/diagnostics/mod.ts";
import { isAcmeSolver } from "../../lib/host_ownership/mod.ts";
import { ConfigMap, formatObjectRef, getObjectKey, Ingress } from "../../lib/kube/mod.ts";
import { defineIndex } from "../../lib/mod.ts";
import { memoize } from "../../lib/util/mod.ts";
import { CLASS, CONFIG, getAnnotation, isResult } from "./annotations.ts";
import { options, type Settings } from "./options.ts";
import { getHosts, getPaths, getRoutes, isSource, type Path } from "./source.ts";
import { getSourceReferences } from "./takeover.ts";

/**
 * Indexes results by the uids of their sources. Unlike `resultsByMember`, it includes results that are not adopted yet.
 */
const byMember = defineIndex(
  Ingress,
  (ingress: Ingress) => isResult(ingress) ? getSourceReferences(ingress).map(({ uid }) => uid) : [],
);

/** Returns the Secret names of `serving` by host. Memoized, because it is called for each host of each member. */
const getSecretsByHost = memoize((serving: Ingress) =>
  new Map(getRoutes(serving).tls.flatMap(({ hosts, secretName }) => (hosts ?? [""]).map((name) => [name, secretName])))
);

function getTlsSource(serving: Ingress, host: string): HostClaim["tls"] {
  const secrets = getSecretsByHost(serving);
  const covered = [...getCoveringNames(host), ""].find((name) => secrets.has(name));
  if (covered === undefined) return undefined;
  const name = secrets.get(covered);
  return name ? { namespace: serving.metadata.namespace, name } : "the load balancer's own";
}

function getHostPaths(ingress: Ingress, host: string): Path[] {
  return getRoutes(ingress).rules.filter((rule) => rule.host === host).flatMap(getPaths);
}

function traceBackends(reader: ClusterReader, ingress: Ingress, host: string): Promise<TraceNode[]> {
  const backends = getHostPaths(ingress, host).map(({ backend }) => backend);
  const used = backends.length > 0 ? backends : [ingress.spec?.defaultBackend ?? []].flat();
  const distinct = new Map(used.map((backend) => [JSON.stringify(backend), backend]));
  return Promise.all(
    [...distinct.values()].map(({ service, resource }) =>
      service?.port?.name === "use-annotation"
        ? traceNode.unknown(`Action ${service.name}`, "is executed by the load balancer")
        : service
        ? reader.traceService(
          { namespace: ingress.metadata.namespace, name: service.name },
          service.port?.name ?? service.port?.number,
        )
        : traceNode.unknown(`${resource?.kind} ${resource?.name}`, "is not a Service")
    ),
  );
}

const getIngressClass = (ingress: Ingress): string | undefined =>
  ingress.spec?.ingressClassName ?? getAnnotation(ingress, CLASS);

/**
 * Returns the trace node for the load balancer of `serving`. Some ingress controllers publish no address, so a missing
 * address is an error only if the ingress class is invalid too.
 */
async function traceLoadBalancer(
  reader: ClusterReader,
  serving: Ingress,
  children: readonly TraceNode[],
): Promise<TraceNode> {
  const addresses = getLoadBalancerAddresses(serving);
  if (addresses.length > 0) {
    return traceNode.ok(formatObjectRef(serving), `load balancer ${addresses.join(", ")}`, children);
  }
  const [summary, error] = [
    "has no load balancer address",
    await validateIngressClass(reader, getIngressClass(serving)),
  ];
  return error
    ? traceNode.broken(
      formatObjectRef(serving),
      `${summary}, and ${error}`,
      "Name a class that exists: kubectl get ingressclasses",
      children,
    )
    : traceNode.unknown(formatObjectRef(serving), summary, children);
}

async function traceSource(
  reader: ClusterReader,
  source: Ingress,
  result: Ingress | undefined,
  host: string,
): Promise<TraceNode> {
  const [title, backends] = [formatObjectRef(source), await traceBackends(reader, source, host)];
  if (result) {
    const served = new Set(getHostPaths(result, host).map((path) => JSON.stringify(path)));
    const missingPath = getHostPaths(source, host).find((path) => !served.has(JSON.stringify(path)));
    const children = [await traceLoadBalancer(reader, result, backends)];
    return missingPath
      ? traceNode.broken(
        title,
        `its path ${missingPath.path ?? "/"} is not in the result`,
        formatEventsRemediation(source, "ingress-merge"),
        children,
      )
      : traceNode.ok(title, "merged", children);
  }
  const ref = { namespace: source.metadata.namespace, name: getAnnotation(source, CONFIG) ?? "" };
  if (!ref.name) return traceNode.broken(title, "names no ConfigMap", `Set annotation ${CONFIG}`, backends);
  const config = await reader.get(ConfigMap, ref) ? undefined : await reader.traceMissingObject(ConfigMap, ref, "");
  return config?.state === "broken"
    ? traceNode.broken(
      title,
      `its ${config.title} does not exist`,
      `Create it, or correct annotation ${CONFIG}`,
      backends,
    )
    : traceNode.broken(title, "is in no result", formatEventsRemediation(source, "ingress-merge"), backends);
}

async function listHostClaims(reader: ClusterReader, ingress: Ingress, sourceClass: string): Promise<HostClaim[]> {
  const { namespace, uid } = ingress.metadata;
  const [result] = await reader.find(byMember, uid, namespace);
  const isMerged = result !== undefined || isSource(ingress, sourceClass);
  const serving = result ?? ingress;
  const addresses = getLoadBalancerAddresses(serving);
  const balancer = result
    ? getObjectKey(result.metadata)
    : isMerged
    ? `${namespace} ${getAnnotation(ingress, CONFIG)}`
    : `${namespace}:${getIngressClass(ingress)}`;
  return [...new Set(getHosts(getRoutes(ingress)))].map((host) => ({
    host,
    claimant: ingress,
    routerClass: getIngressClass(serving),
    sharingKey: addresses.toSorted().join() || balancer,
    addresses,
    dns: traceNode.unknown("DNS", `comes from the Ingress's address${addresses.length > 0 ? "" : ", once it has one"}`),
    isPublished: true,
    tls: getTlsSource(serving, host),
    traceRoute: async () =>
      isMerged
        ? traceSource(reader, ingress, result, host)
        : traceLoadBalancer(reader, ingress, await traceBackends(reader, ingress, host)),
  }));
}

export const links: TraceProvider<Settings> = {
  describesRoutes: true,
  async listClaims(reader, { ingressClass = options.ingressClass.default ?? "" }) {
    const claims: HostClaim[][] = [];
    for (const ingress of await reader.list(Ingress)) {
      if (isResult(ingress) || isAcmeSolver(ingress)) continue;
      claims.push(await listHostClaims(reader, ingress, ingressClass));
    }
    return claims.flat();
  },
};
