/** The two routers of `--routing=istio`: Istio's own routing, and Gateway API for `routingProvider: Standard`. */
import { defineHostRule, type HostRule } from "../../../../lib/host_ownership/mod.ts";
import { Certificate, getObjectKey, parseObjectKey, Secret, Service } from "../../../../lib/kube/mod.ts";
import { invalid, type Problem, type Reader, source } from "../../../../lib/mod.ts";
import type { FieldError } from "../../../../lib/schema/mod.ts";
import { isJsonEqual, matchesPattern, quote } from "../../../../lib/util/mod.ts";
import { Application, Routing } from "../../api/kinds.ts";
import { belongsTo } from "../../compat/adoption.ts";
import { retainInternalHosts } from "../../compat/internal_hosts.ts";
import type { Settings } from "../../config/options.ts";
import { getOwnerKeyFromLabels, isManagedBySkiperator } from "../../resources/metadata.ts";
import { buildPodPeer, type Peer } from "../../resources/network/peers.ts";
import { getCertificateName } from "../certificates.ts";
import { createListenerSetRouter } from "../gateway_api/listener_sets.ts";
import { filterHosts, type Host, type RouteConfig } from "../route_config.ts";
import { defineRouter } from "../router.ts";
import { certificateBuilder, gatewayBuilder, virtualServiceBuilder } from "./builders.ts";
import { istioDiagnostics } from "./diagnostics.ts";
import {
  findGatewayAddresses,
  Gateway,
  getGatewayHosts,
  getGatewayLabels,
  getGatewayName,
  getVirtualServiceName,
  VirtualService,
} from "./kinds.ts";

const hostRules: readonly HostRule[] = [
  defineHostRule(Gateway, { getServedHosts: getGatewayHosts }),
  defineHostRule(Certificate, {
    getServedHosts: (live) => isManagedBySkiperator(live) ? live.spec?.dnsNames ?? [] : [],
    getOwnerNamespace: (live) =>
      parseObjectKey(getOwnerKeyFromLabels(live, Application.kind) ?? getOwnerKeyFromLabels(live, Routing.kind) ?? "")
        .namespace,
  }),
];

function* validateTlsSecrets({ hosts, hostField, settings }: RouteConfig): Generator<FieldError> {
  const { allowedTlsSecrets } = settings;
  if (allowedTlsSecrets.length === 0) return;
  for (const { secret } of hosts) {
    const isAllowed = !secret || allowedTlsSecrets.some((pattern) => matchesPattern(secret, pattern));
    if (!isAllowed) yield { field: hostField, value: secret, rule: "is not in --allowed-tls-secrets" };
  }
}

/** Returns the name of the owner's live Gateway for `host`, if that selects the internal gateway pods. */
function findInternalGateway(host: string, config: RouteConfig, cache: Reader<typeof Gateway>): string | undefined {
  const name = getGatewayName(config.object, host);
  const selector = cache.get(Gateway, { namespace: config.namespace, name })?.spec?.selector;
  return isJsonEqual(selector, config.settings.internalGatewayLabels) ? name : undefined;
}

/**
 * Returns a problem if the Certificate for `host` belongs to another owner. A name such as `a-b-c-ingress-…` can result
 * from several pairs of namespace and name, and no owner may serve with another's private key.
 */
function findCertificateConflict(
  host: Host,
  { object, settings }: RouteConfig,
  cache: Reader<typeof Certificate>,
): Problem | undefined {
  if (host.secret) return undefined;
  const ref = { namespace: settings.gatewayNamespace, name: getCertificateName(object, host.name) };
  const live = cache.get(Certificate, ref);
  const ownerKey = live && getOwnerKeyFromLabels(live, object.kind);
  if (!ownerKey || ownerKey === getObjectKey(object.metadata)) return undefined;
  return invalid("HostConflict", `${quote(host.name)} is taken by ${object.kind} ${ownerKey}`);
}

/** Returns the pods of the gateways that serve `hosts`. Both routers use the same gateway pods. */
function getGatewayPeers({ hosts, settings }: RouteConfig): Peer[][] {
  return [true, false].filter((isInternal) => hosts.some((host) => host.isInternal === isInternal))
    .map((isInternal) => [buildPodPeer(settings.gatewayNamespace, getGatewayLabels(settings, isInternal))]);
}

export const istioRouter = defineRouter({
  builders: [certificateBuilder, gatewayBuilder, virtualServiceBuilder],
  getSources: ({ gatewayNamespace, publishDns, previousRouting }: Settings) => [
    source(Secret, { watched: false, additionalNamespaces: [gatewayNamespace] }),
    // Only DNS records need the load balancers' addresses.
    source(Service, {
      enabled: Boolean(publishDns || previousRouting),
      namespaces: [gatewayNamespace],
      optionalInDiff: true,
    }),
  ],
  validate: validateTlsSecrets,
  readModel(config, cache, problems) {
    const hosts = retainInternalHosts(config, (host) => findInternalGateway(host, config, cache), problems);
    return filterHosts({ ...config, hosts }, problems, (host) => findCertificateConflict(host, config, cache));
  },
  isInUse: ({ object, namespace, hosts }, cache) =>
    [
      cache.get(VirtualService, { namespace, name: getVirtualServiceName(object) }),
      ...hosts.map(({ name }) => cache.get(Gateway, { namespace, name: getGatewayName(object, name) })),
    ].some((live) => live && belongsTo(live, object)),
  getAddresses: ({ isInternal }, { settings }, cache) =>
    findGatewayAddresses(cache.list(Service, settings.gatewayNamespace), getGatewayLabels(settings, isInternal)),
  getPeers: getGatewayPeers,
  getSecretNamespace: ({ gatewayNamespace }) => gatewayNamespace,
  hostRules,
  diagnostics: istioDiagnostics,
});

export const istioStandardRouter = createListenerSetRouter({
  nameSuffix: "",
  getParentRef: ({ gatewayNamespace: namespace, internalParentGateway, externalParentGateway }, isInternal) => (
    { namespace, name: isInternal ? internalParentGateway : externalParentGateway }
  ),
  getPeers: getGatewayPeers,
});
