/** Traces the host name of a root HTTPProxy through its includes to Services. */
import {
  type ClusterReader,
  formatDescribeCommand,
  formatEventsRemediation,
  getLoadBalancerAddresses,
  type HostClaim,
  type TraceNode,
  traceNode,
  type TraceProvider,
} from "../../lib/diagnostics/mod.ts";
import {
  findCurrentCondition,
  formatObjectRef,
  getObjectKey,
  HTTPProxy,
  parseObjectKey,
  Service,
} from "../../lib/kube/mod.ts";
import { quote } from "../../lib/util/mod.ts";
import type { Settings } from "./options.ts";
import { getIngressClasses, isExcluded } from "./selection.ts";

type Backend = { readonly name: string; readonly port: number; readonly weight?: number | undefined };

/** Returns the class that Contour uses for `proxy`. It reads `ingressClassName` only if no annotation sets a class. */
const getEffectiveClass = (proxy: HTTPProxy): string => getIngressClasses(proxy)[0] ?? "";
const isReported = ({ status }: HTTPProxy): boolean =>
  ["valid", "invalid", "orphaned"].includes(status?.currentStatus ?? "");

/**
 * Returns the trace node of a `proxy` that has no status. The node is broken if only HTTPProxies of other classes have
 * a status, because Contour is then running but does not serve this class.
 */
async function traceUnreportedProxy(
  reader: ClusterReader,
  proxy: HTTPProxy,
  children: readonly TraceNode[],
): Promise<TraceNode> {
  const served = new Set((await reader.list(HTTPProxy)).filter(isReported).map(getEffectiveClass));
  if (served.size === 0 || served.has(getEffectiveClass(proxy))) {
    return traceNode.unknown(formatObjectRef(proxy), "Contour has not reported on it as it is now", children);
  }
  const name = getEffectiveClass(proxy) ? `class ${quote(getEffectiveClass(proxy))}` : "no class";
  const remediation = "Correct the class, or start a Contour for it: kubectl get httpproxies -A";
  return traceNode.broken(
    formatObjectRef(proxy),
    `has ${name}, and no Contour has reported on any such HTTPProxy`,
    remediation,
    children,
  );
}

async function traceProxyStatus(
  reader: ClusterReader,
  proxy: HTTPProxy,
  children: readonly TraceNode[],
): Promise<TraceNode> {
  const { currentStatus, description, conditions = [] } = proxy.status ?? {};
  const isCurrent = conditions.length > 0
    ? findCurrentCondition(proxy, conditions, "Valid")
    : proxy.metadata.generation === 1;
  if (!isReported(proxy)) return await traceUnreportedProxy(reader, proxy, children);
  const title = formatObjectRef(proxy);
  if (!isCurrent) return traceNode.unknown(title, "Contour has not reported on it as it is now", children);
  if (currentStatus === "valid") return traceNode.ok(title, "Contour serves it", children);
  const errors = conditions.flatMap(({ errors = [] }) => errors.map(({ message }) => message)).join("; ");
  const remediation = `Correct it: ${formatDescribeCommand(proxy)}`;
  return traceNode.broken(title, `Contour calls it ${currentStatus}: ${errors || description}`, remediation, children);
}

/** Returns the `services` that receive requests. If any has a weight, those without a weight receive none. */
function filterWeightedServices(services: readonly Backend[] = []): readonly Backend[] {
  return services.some(({ weight }) => weight) ? services.filter(({ weight }) => weight) : services;
}

/**
 * Returns the trace of `proxy` and its includes. `visited` has the keys of the HTTPProxies that are already traced, so
 * that a repeated or cyclic include appears once.
 */
async function traceProxy(reader: ClusterReader, proxy: HTTPProxy, visited: Set<string>): Promise<TraceNode> {
  const { namespace } = proxy.metadata;
  const { routes = [], includes = [], tcpproxy } = proxy.spec ?? {};
  visited.add(getObjectKey(proxy.metadata));
  const services = [...routes, tcpproxy].flatMap((route) => filterWeightedServices(route?.services));
  const children = await reader.traceServices(services.map(({ name, port }) => ({ namespace, name, port })));
  // Contour still accepts the misspelled field `tcpproxy.includes`.
  for (const include of [...includes, ...[tcpproxy?.include ?? tcpproxy?.includes ?? []].flat()]) {
    const ref = { namespace: include.namespace || namespace, name: include.name };
    if (visited.has(getObjectKey(ref))) continue;
    const included = await reader.get(HTTPProxy, ref);
    children.push(
      await (included
        ? traceProxy(reader, included, visited)
        : reader.traceMissingObject(HTTPProxy, ref, "Create it, or remove the include")),
    );
  }
  return routes.length + includes.length > 0 || tcpproxy
    ? traceProxyStatus(reader, proxy, children)
    : traceNode.broken(formatObjectRef(proxy), "has no routes", "Add a route, an include or a tcpproxy");
}

function getTlsSource({ metadata: { namespace }, spec }: HTTPProxy): HostClaim["tls"] {
  const { secretName, passthrough } = spec?.virtualhost?.tls ?? {};
  return secretName ? { namespace, ...parseObjectKey(secretName) } : passthrough ? "passed to the pods" : undefined;
}

function traceMissingRecord(proxy: HTTPProxy, { crds }: Partial<Settings>): TraceNode {
  return isExcluded(proxy) || crds?.includes("DNSEndpoint") === false
    ? traceNode.unknown("DNS", "Portico is asked to write no record for it")
    : traceNode.broken("DNS", "no DNSEndpoint has this name", formatEventsRemediation(proxy, "httpproxy"));
}

export const links: TraceProvider<Settings> = {
  describesRoutes: true,
  async listClaims(reader, settings) {
    const envoy = settings.serviceName && await reader.get(Service, settings.serviceName);
    return (await reader.list(HTTPProxy)).flatMap((proxy): HostClaim[] => {
      const host = proxy.spec?.virtualhost?.fqdn;
      if (!host) return [];
      const reported = getLoadBalancerAddresses(proxy);
      return [{
        host,
        claimant: proxy,
        routerClass: getEffectiveClass(proxy),
        addresses: reported.length > 0 ? reported : getLoadBalancerAddresses(envoy),
        dns: traceMissingRecord(proxy, settings),
        tls: getTlsSource(proxy),
        traceRoute: () => traceProxy(reader, proxy, new Set()),
      }];
    });
  },
};
