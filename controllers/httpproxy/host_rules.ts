/** The host ownership rules for HTTPProxies and for their children, which can be in other namespaces. */
import { defineHostRule, type HostRule } from "../../lib/host_ownership/mod.ts";
import {
  Certificate,
  DNSEndpoint,
  getAppliedHash,
  HTTPProxy,
  type KubeObject,
  parseObjectKey,
} from "../../lib/kube/mod.ts";
import { getAnnotation, OWNED_BY } from "./annotations.ts";

const getHosts = ({ spec }: HTTPProxy): string[] => spec?.virtualhost?.fqdn ? [spec.virtualhost.fqdn] : [];
const isOwned = (child: KubeObject): boolean => getAnnotation(child, OWNED_BY) !== undefined;
const getOwnerNamespace = (child: KubeObject): string | undefined =>
  parseObjectKey(getAnnotation(child, OWNED_BY) ?? "").namespace;

export const hostRules: readonly HostRule[] = [
  defineHostRule(HTTPProxy, {
    getRequests: (proxy) =>
      getAppliedHash(proxy)
        ? []
        : getHosts(proxy).map((host) => ({ host, isRouted: proxy.status?.currentStatus === "valid" })),
    getServedHosts: (proxy) => getAppliedHash(proxy) ? getHosts(proxy) : [],
  }),
  defineHostRule(DNSEndpoint, {
    getServedHosts: (endpoint) =>
      isOwned(endpoint) && !getAppliedHash(endpoint)
        ? endpoint.spec?.endpoints?.map(({ dnsName }) => dnsName) ?? []
        : [],
    getOwnerNamespace,
  }),
  defineHostRule(Certificate, {
    getServedHosts: (certificate) =>
      isOwned(certificate) && !getAppliedHash(certificate) ? certificate.spec?.dnsNames ?? [] : [],
    getOwnerNamespace,
  }),
];
