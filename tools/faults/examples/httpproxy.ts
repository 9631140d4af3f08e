import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { Examples, Scope } from "../examples.ts";

const PREFIX = "contour-plus.cybozu.com";
const ACME = { "kubernetes.io/tls-acme": "true" };

function buildProxy({ namespace, tag }: Scope, name: string, annotations: Json, virtualhost: Json = {}): Json {
  return {
    kind: "HTTPProxy",
    metadata: { namespace, name: `${name}-${tag}`, annotations },
    spec: {
      virtualhost: { fqdn: `${name}.${tag}.example.com`, tls: { secretName: `${name}-${tag}-tls` }, ...virtualhost },
    },
  };
}

const buildNamespaceAnnotations = ({ otherNamespace }: Scope) => ({
  [`${PREFIX}/dns-namespace`]: otherNamespace,
  [`${PREFIX}/issuer-namespace`]: otherNamespace,
});
const delegated = { [`${PREFIX}/delegated-domain`]: "acme.example.net" };

export const examples: Examples = {
  controller: "httpproxy",
  crds: ["contour", "external-dns", "cert-manager"],
  getFlags: ({ otherNamespace }) => [
    `--service-name=${otherNamespace}/envoy`,
    "--default-issuer-name=letsencrypt",
    `--allowed-dns-namespaces=${otherNamespace}`,
    `--allowed-issuer-namespaces=${otherNamespace}`,
    "--allow-custom-delegations",
    "--allowed-delegated-domains=acme.example.net",
  ],
  buildForeignObjects: ({ namespace, otherNamespace }) => [
    {
      ...createRef("Service", otherNamespace, "envoy"),
      spec: { type: "LoadBalancer", allocateLoadBalancerNodePorts: false, ports: [{ port: 443 }] },
      status: { loadBalancer: { ingress: [{ ip: "203.0.113.10" }] } },
    },
    ...[namespace, otherNamespace].map((targetNamespace) => ({
      ...createRef("DNSEndpoint", targetNamespace, "by-hand"),
      spec: { endpoints: [{ dnsName: "web.a.example.com", recordType: "TXT", targets: ["by hand"] }] },
    })),
  ],
  created: (scope) => [
    buildProxy(scope, "web", { ...ACME, ...delegated }),
    buildProxy(scope, "far", { ...ACME, ...buildNamespaceAnnotations(scope) }),
    buildProxy(scope, "old", { [`${PREFIX}/dns-namespace`]: scope.otherNamespace }),
  ],
  changed: (scope) => [
    buildProxy(
      scope,
      "web",
      { ...ACME, [`${PREFIX}/dns-namespace`]: scope.otherNamespace },
      { fqdn: `www.${scope.tag}.example.com` },
    ),
    buildProxy(scope, "far", { ...ACME, ...delegated }),
  ],
  counts: {
    created: { dnsendpoints: 4, certificates: 2, tlscertificatedelegations: 1 },
    changed: { dnsendpoints: 3, certificates: 2 },
  },
  valid: (scope) => [
    buildProxy(scope, "web", {}),
    buildProxy(scope, "web", { ...ACME, ...buildNamespaceAnnotations(scope), ...delegated }),
    buildProxy(scope, "far", {
      ...ACME,
      "cert-manager.io/issuer": "own",
      "cert-manager.io/private-key-algorithm": "ECDSA",
    }),
    buildProxy(scope, "far", ACME, { tls: undefined }),
    { ...buildProxy(scope, "old", ACME), spec: {} },
  ],
  invalid: (scope) => [
    buildProxy(scope, "web", { "kubernetes.io/tls-acme": "perhaps" }),
    buildProxy(scope, "web", { ...ACME, [`${PREFIX}/delegated-domain`]: "elsewhere.example" }),
    buildProxy(scope, "far", { ...ACME, [`${PREFIX}/issuer-namespace`]: "kube-system" }),
    buildProxy(scope, "far", { ...ACME, "cert-manager.io/revision-history-limit": "many" }),
    buildProxy(scope, "old", { ...ACME, [`${PREFIX}/dns-namespace`]: "kube-system" }, { tls: { secretName: "a/b" } }),
  ],
  large(scope, size) {
    const { spec, ...rest } = buildProxy(scope, "web", ACME);
    const buildRoute = (i: number) => ({
      conditions: [{ prefix: `/${i}` }],
      services: [{ name: `web-${i}`, port: 80 }],
    });
    return [{ ...rest, spec: { ...spec, routes: Array.from({ length: size }, (_, i) => buildRoute(i)) } }];
  },
};
