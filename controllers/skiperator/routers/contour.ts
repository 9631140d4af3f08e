/** The router for Contour: one HTTPProxy for each host. */
import {
  type ClusterReader,
  type Diagnosis,
  diagnosis,
  getLoadBalancerAddresses,
} from "../../../lib/diagnostics/mod.ts";
import {
  compareByCreationTime,
  findCurrentCondition,
  formatObjectRef,
  getObjectKey,
  HTTPProxy,
  type KubeObject,
  normalizeHostName,
  type ObjectRef,
  type Readiness,
} from "../../../lib/kube/mod.ts";
import { defineIndex, invalid, type Problem, type Reader } from "../../../lib/mod.ts";
import { quote } from "../../../lib/util/mod.ts";
import { getSpecAndMetadata } from "../api/kinds.ts";
import type { Settings } from "../config/options.ts";
import { defineBuilder, type DesiredObject, VENDOR_KIND } from "../resources/builder.ts";
import { hashHost, isPerHostName } from "../resources/names.ts";
import { createWaiting } from "../resources/readiness.ts";
import { getTlsSecretName, perHostCertificateBuilder } from "./certificates.ts";
import {
  filterHosts,
  filterHostsWithoutClass,
  getRenderedBackends,
  getRouteClass,
  getRouteNamePrefix,
  type Host,
  rejectRetries,
  rejectSharing,
  type Route,
  type RouteConfig,
} from "./route_config.ts";
import { defineRouter } from "./router.ts";

type ProxyRoute = NonNullable<NonNullable<HTTPProxy["spec"]>["routes"]>[number];

/** Prevents contour-plus, and Portico's httpproxy controller, from creating a second record and Certificate. */
const EXCLUDE_ANNOTATION = { "contour-plus.cybozu.com/exclude": "true" };

const proxiesByHost = defineIndex(
  HTTPProxy,
  ({ spec }) => spec?.virtualhost ? [normalizeHostName(spec.virtualhost.fqdn)] : [],
);

const getProxyNamePrefix = (config: RouteConfig): string => `${getRouteNamePrefix(config)}-ingress-`;

function getProxyRef(config: RouteConfig, host: Host): ObjectRef {
  return { namespace: config.namespace, name: getProxyNamePrefix(config) + hashHost(host.name) };
}

function hasProxyName({ metadata }: KubeObject, config: RouteConfig): boolean {
  return isPerHostName(metadata.name, getProxyNamePrefix(config));
}

function buildProxyRoute(route: Route, redirectsToHttps: boolean): ProxyRoute {
  const { path, isExact, rewritesPrefix } = route;
  const services = getRenderedBackends(route)?.map(({ service, port, weight }) => ({ name: service, port, weight }));
  return {
    conditions: [isExact ? { exact: path } : { prefix: path }],
    permitInsecure: !redirectsToHttps || undefined,
    services,
    directResponsePolicy: services ? undefined : { statusCode: 403 },
    pathRewritePolicy: rewritesPrefix && path !== "/" ? { replacePrefix: [{ replacement: "/" }] } : undefined,
  };
}

function buildProxy(config: RouteConfig, host: Host): DesiredObject<HTTPProxy> {
  const { name: ingressClassName, annotations } = getRouteClass(config, host.isInternal);
  return {
    host,
    metadata: { name: getProxyRef(config, host).name, annotations: { ...annotations, ...EXCLUDE_ANNOTATION } },
    spec: {
      ingressClassName,
      virtualhost: { fqdn: host.name, tls: { secretName: getTlsSecretName(host) } },
      routes: [...config.guardRoutes, ...config.routes].map((route) => buildProxyRoute(route, config.redirectsToHttps)),
    },
  };
}

/** Returns why Contour does not serve `proxy`, or `undefined` if it does. */
function checkProxyReadiness(proxy: HTTPProxy): Readiness | undefined {
  const valid = findCurrentCondition(proxy, proxy.status?.conditions, "Valid");
  if (valid?.status === "True") return undefined;
  const cause = valid?.errors?.map(({ message }) => message).join("; ") || valid?.message;
  return createWaiting(
    "RouteNotAccepted",
    `${formatObjectRef(proxy)} ${cause ? `is not valid: ${cause}` : "has not been accepted by Contour yet"}`,
  );
}

const proxyBuilder = defineBuilder(HTTPProxy, {
  status: { key: "HTTPProxy", fields: ["spec.ingresses"] },
  watch: () => ({
    ...VENDOR_KIND,
    predicate: (proxy) => [getSpecAndMetadata(proxy), getLoadBalancerAddresses(proxy)],
    statusPredicate: checkProxyReadiness,
  }),
  isGenerated: hasProxyName,
  build: (config: RouteConfig) => config.routes.length > 0 ? config.hosts.map((host) => buildProxy(config, host)) : [],
  checkReadiness: checkProxyReadiness,
});

/**
 * Returns a problem if the oldest HTTPProxy of `host` in its class is another's. Contour would serve neither of two.
 */
function findProxyConflict(host: Host, config: RouteConfig, cache: Reader<typeof HTTPProxy>): Problem | undefined {
  const className = getRouteClass(config, host.isInternal).name;
  const [oldest] = cache.find(proxiesByHost, host.name).filter(({ spec }) => spec?.ingressClassName === className)
    .sort(compareByCreationTime);
  if (!oldest || getObjectKey(oldest.metadata) === getObjectKey(getProxyRef(config, host))) return undefined;
  return invalid(
    "HostConflict",
    `${quote(host.name)} has ${formatObjectRef(oldest)} already, and Contour accepts one for each host. ` +
      "Put the paths in one Routing",
  );
}

async function* checkContour(reader: ClusterReader, { routeClass }: Settings): AsyncGenerator<Diagnosis> {
  const reported = (await reader.list(HTTPProxy)).filter(({ status }) => status?.conditions?.length);
  const reportedInClass = reported.filter(({ spec }) => spec?.ingressClassName === routeClass);
  if (reported.length === 0 || reportedInClass.some((proxy) => getLoadBalancerAddresses(proxy).length > 0)) return;
  yield reportedInClass.length > 0
    ? diagnosis.warning(
      "Contour reports no address for its HTTPProxies, so no DNS record can be written",
      "Check Envoy's Service",
    )
    : diagnosis.warning("Contour has reported only on HTTPProxies of other classes", "Set --route-class to its class");
}

export const contourRouter = defineRouter({
  builders: [perHostCertificateBuilder, proxyBuilder],
  validate: (config) => [...rejectRetries(config), ...rejectSharing(config)],
  readModel: (config, cache, problems) =>
    filterHosts(filterHostsWithoutClass(config, problems), problems, (host) => findProxyConflict(host, config, cache)),
  isInUse: (config, cache) => cache.listOwned(HTTPProxy).some((live) => hasProxyName(live, config)),
  getAddresses: (host, config, cache) => getLoadBalancerAddresses(cache.get(HTTPProxy, getProxyRef(config, host))),
  diagnostics: {
    product: "Contour",
    check: checkContour,
    suggestFlags: async (reader) =>
      await reader.getAvailability(HTTPProxy, "default") === "absent" ? [] : ["--routing=contour"],
  },
});
