/** The objects of Istio's own routing: Gateways, a VirtualService, and Certificates in the gateways' namespace. */
import { Routing } from "../../api/kinds.ts";
import { defineBuilder, VENDOR_KIND } from "../../resources/builder.ts";
import { getMeshExports } from "../../resources/mesh/kinds.ts";
import { buildOwnerLabels } from "../../resources/metadata.ts";
import { isPerHostName } from "../../resources/names.ts";
import { defineCertificateBuilder, getCertificateName, hasCertificateName } from "../certificates.ts";
import { getRenderedBackends, type Route, type RouteConfig } from "../route_config.ts";
import {
  Gateway,
  getFullGatewayName,
  getGatewayHosts,
  getGatewayLabels,
  getGatewayName,
  getVirtualServiceName,
  VirtualService,
} from "./kinds.ts";

type HttpRoute = NonNullable<NonNullable<VirtualService["spec"]>["http"]>[number];

const RETRY_ON = ["connect-failure", "refused-stream", "unavailable", "cancelled"];

export const certificateBuilder = defineCertificateBuilder({
  getMetadata: ({ object, settings, profile }, host) => ({
    namespace: settings.gatewayNamespace,
    name: getCertificateName(object, host),
    labels: buildOwnerLabels(object),
    style: profile.hasStandardLabels ? undefined : "plain",
  }),
  isGenerated: (live, config) =>
    live.metadata.namespace === config.settings.gatewayNamespace && hasCertificateName(live, config),
  watch: ({ gatewayNamespace }) => ({ ...VENDOR_KIND, additionalNamespaces: [gatewayNamespace] }),
});

export const gatewayBuilder = defineBuilder(Gateway, {
  status: { key: "IngressGateway", fields: ["spec.ingresses"] },
  watch: () => VENDOR_KIND,
  isGenerated: (live, { object }: RouteConfig) =>
    isPerHostName(live.metadata.name, `${getVirtualServiceName(object)}-`) ||
    getGatewayHosts(live).some((host) =>
      [getGatewayName(object, host), getFullGatewayName(object, host)].includes(live.metadata.name)
    ),
  build: ({ object, hosts, settings }: RouteConfig) =>
    hosts.map((host) => ({
      host,
      metadata: { name: getGatewayName(object, host.name) },
      spec: {
        selector: getGatewayLabels(settings, host.isInternal),
        servers: [
          { hosts: [host.name], port: { number: 80, name: "http", protocol: "HTTP" } },
          {
            hosts: [host.name],
            port: { number: 443, name: "https", protocol: "HTTPS" },
            tls: { mode: "SIMPLE" as const, credentialName: host.secret ?? getCertificateName(object, host.name) },
          },
        ],
      },
    })),
  // Istio reports no status, so the object is ready once it exists.
  checkReadiness: () => undefined,
});

function buildRedirectRoute({ profile }: RouteConfig): HttpRoute {
  const withoutHeaders = profile.exemptsAcmeFromRedirect
    ? { ":path": { prefix: "/.well-known/acme-challenge/" } }
    : undefined;
  return {
    name: "redirect-to-https",
    match: [{ port: 80, withoutHeaders }],
    redirect: { scheme: "https", redirectCode: 308 },
  };
}

function buildHttpRoute(route: Route, { object, retries }: RouteConfig): HttpRoute {
  const { name, path, isExact, rewritesPrefix } = route;
  const uri = isExact ? { exact: path } : { prefix: path };
  const destinations = getRenderedBackends(route)?.map(({ service, port, weight }) => (
    { destination: { host: service, port: { number: port } }, weight }
  ));
  return {
    name,
    match: object.kind === Routing.kind ? [{ port: 443, uri }] : path === "/" ? undefined : [{ uri }],
    route: destinations,
    directResponse: destinations ? undefined : { status: 403 },
    rewrite: rewritesPrefix ? { uri: "/" } : undefined,
    retries: destinations && retries && {
      attempts: retries.attempts,
      perTryTimeout: retries.perTryTimeout,
      retryOn: [...RETRY_ON, ...retries.codes].join(),
    },
  };
}

export const virtualServiceBuilder = defineBuilder(VirtualService, {
  status: { key: "IngressVirtualService" },
  watch: () => VENDOR_KIND,
  getName: ({ object }: RouteConfig) => getVirtualServiceName(object),
  build(config: RouteConfig) {
    const { object, hosts, routes, guardRoutes, redirectsToHttps, settings } = config;
    if (hosts.length === 0 || routes.length === 0) return undefined;
    const http = [
      ...redirectsToHttps ? [buildRedirectRoute(config)] : [],
      ...[...guardRoutes, ...routes].map((route) => buildHttpRoute(route, config)),
    ];
    const gateways = hosts.map(({ name }) => getGatewayName(object, name));
    return { spec: { exportTo: getMeshExports(settings), hosts: hosts.map(({ name }) => name), gateways, http } };
  },
  checkReadiness: () => undefined,
});
