/** Creates DNS records and a Certificate for each Contour HTTPProxy. Compatible with Cybozu's contour-plus. */
import { getLoadBalancerAddresses } from "../../lib/diagnostics/mod.ts";
import { useHostOwnership } from "../../lib/host_ownership/mod.ts";
import {
  Certificate,
  DNSEndpoint,
  formatObjectRef,
  getObjectKey,
  HTTPProxy,
  type KubeObject,
  Service,
} from "../../lib/kube/mod.ts";
import {
  type Child,
  type Context,
  defineWatch,
  ownedSource,
  type Plan,
  type Problem,
  source,
  toProblems,
  warning,
} from "../../lib/mod.ts";
import {
  createAnnotationError,
  DNS_NAMESPACE,
  EXCLUDE_ANNOTATION,
  getAnnotation,
  ISSUER_NAMESPACE,
} from "./annotations.ts";
import { planDns } from "./dns.ts";
import { parseProxyHost } from "./host.ts";
import { hostRules } from "./host_rules.ts";
import { reportAmbiguousClass, reportIgnoredAnnotations } from "./ignored.ts";
import { IssuanceRateLimiter } from "./issuance_rate_limiter.ts";
import { TLSCertificateDelegation } from "./kinds.ts";
import { options, validateOptions } from "./options.ts";
import { SecretReservations } from "./secret_reservations.ts";
import { getIngressClasses, hasSelectedClass } from "./selection.ts";
import { createChildPolicy, FIELD_MANAGER, hasChildName, isDeletable } from "./takeover.ts";
import { planTls } from "./tls.ts";

export const watch = defineWatch({
  name: "httpproxy",
  summary: "DNSEndpoints and Certificates for Contour HTTPProxies (replaces contour-plus)",
  options,
  validateOptions,
  for: source(HTTPProxy, { patched: true }),
  owns({ crds, namePrefix, allowedDnsNamespaces, allowedIssuerNamespaces }) {
    const dnsOptions = {
      enabled: crds.includes("DNSEndpoint"),
      optional: true,
      additionalNamespaces: allowedDnsNamespaces,
    };
    const tlsOptions = {
      enabled: crds.includes("Certificate"),
      optional: true,
      additionalNamespaces: allowedIssuerNamespaces,
    };
    const tlsPolicy = createChildPolicy(allowedIssuerNamespaces, namePrefix);
    return [
      ownedSource(DNSEndpoint, dnsOptions, createChildPolicy(allowedDnsNamespaces, namePrefix)),
      ownedSource(Certificate, tlsOptions, tlsPolicy),
      ownedSource(TLSCertificateDelegation, tlsOptions, tlsPolicy),
    ];
  },
  reads: ({ crds, serviceName }) => [
    source(Service, {
      enabled: crds.includes("DNSEndpoint"),
      namespaces: [serviceName.namespace],
      name: serviceName.name,
      predicate: getLoadBalancerAddresses,
    }),
  ],
  service: (settings, { metrics }) => ({
    rateLimiter: new IssuanceRateLimiter(settings, metrics),
    secrets: new SecretReservations(),
  }),
  uses: { hosts: useHostOwnership(hostRules) },
  finalizer: "contour-plus.cybozu.com/finalizer",
  upstream: { envPrefix: "CP_", fieldManager: FIELD_MANAGER, lease: "contour-plus-leader", images: ["contour-plus"] },
});

export function reconcile(proxy: HTTPProxy, context: Context<typeof watch>): Plan {
  const { cache, options: settings, service: { rateLimiter, secrets }, hosts } = context;
  const isOwnChild = (child: KubeObject): boolean => hasChildName(child, proxy.metadata, settings.namePrefix);
  const endpoints = cache.listOwned(DNSEndpoint).filter(isOwnChild);
  const certificates = cache.listOwned(Certificate).filter(isOwnChild);
  const delegations = cache.listOwned(TLSCertificateDelegation).filter(isOwnChild);
  const exclude = getAnnotation(proxy, EXCLUDE_ANNOTATION) ?? "false";
  if (exclude === "true") return { problems: reportLeftovers([...endpoints, ...certificates, ...delegations]) };
  if (!hasSelectedClass(proxy, settings)) {
    return { problems: reportAmbiguousClass(getIngressClasses(proxy), settings.ingressClassName) };
  }

  const problems = exclude === "false"
    ? []
    : toProblems(createAnnotationError(EXCLUDE_ANNOTATION, exclude, '"true" or "false"'));
  const requestedHost = parseProxyHost(proxy, problems);
  const decision = requestedHost ? hosts.decide(proxy, requestedHost) : undefined;
  if (requestedHost && decision) hosts.reserveHost(proxy, requestedHost, decision);
  if (decision?.problem) {
    problems.push({ ...decision.problem, message: `spec.virtualhost.fqdn: ${decision.problem.message}` });
  }
  const host = decision?.state === "refused" ? undefined : requestedHost;
  const canWrite = ({ kind, object }: Child): boolean =>
    decision?.state !== "contested" ||
    [...endpoints, ...certificates, ...delegations].some((live) =>
      live.kind === kind.kind && getObjectKey(live.metadata) === getObjectKey(object.metadata)
    );
  const partialPlans = [
    ...settings.crds.includes("DNSEndpoint")
      ? planDns({
        proxy,
        settings,
        host,
        envoy: cache.get(Service, settings.serviceName),
        existing: endpoints,
        getEndpoint: (location) => cache.get(DNSEndpoint, location),
        hosts,
      })
      : [],
    ...settings.crds.includes("Certificate")
      ? planTls({
        proxy,
        settings,
        host,
        rateLimiter,
        certificates,
        delegations,
        getCertificate: (location) => cache.get(Certificate, location),
        findSecretOwner: (secret, own) => secrets.findSecretOwner(secret, proxy, own, cache),
        reserveSecret: (secret) => secrets.reserveSecret(secret, proxy, cache),
      })
      : [],
  ];
  const obsolete = new Set(
    partialPlans.flatMap((partialPlan) => partialPlan.obsolete).filter((child) => isDeletable(child, proxy)),
  );
  problems.push(
    ...partialPlans.flatMap((partialPlan) => partialPlan.problems),
    ...reportIgnoredAnnotations(proxy, settings),
  );
  return {
    finalizer: getAnnotation(proxy, DNS_NAMESPACE) || getAnnotation(proxy, ISSUER_NAMESPACE) ? undefined : false,
    patches: partialPlans.flatMap((partialPlan) => partialPlan.patch ?? []),
    children: partialPlans.flatMap((partialPlan) => partialPlan.children).filter(canWrite),
    // An invalid exclude annotation disables pruning, because the user may intend to manage the children manually.
    prune: obsolete.size > 0 && exclude === "false" ? (child) => obsolete.has(child) : undefined,
    problems,
  };
}

/**
 * Returns a warning that lists the `children` of an excluded HTTPProxy. They are not deleted, because users exclude an
 * HTTPProxy to manage its children manually.
 */
function reportLeftovers(children: readonly KubeObject[]): Problem[] {
  if (children.length === 0) return [];
  return [
    warning(
      "Leftover",
      `The HTTPProxy is excluded, so these are no longer updated: ${children.map(formatObjectRef).sort().join(", ")}`,
    ),
  ];
}

export { checks } from "./checks.ts";
export { links } from "./trace.ts";
