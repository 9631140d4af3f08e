import { type Cluster, createRef, type Json } from "../../support/mod.ts";

export const CRDS = ["contour", "external-dns", "cert-manager"] as const;
/** The flags of every test. The hosts are shared, because each test uses the same ones in a different namespace. */
export const BASE_FLAGS = [
  "--controllers=httpproxy",
  "--service-name=ingress/envoy",
  "--default-issuer-name=letsencrypt",
  "--shared-hosts=*.example.com",
];
export const ENVOY = createRef("Service", "ingress", "envoy");
export const ACME = { "kubernetes.io/tls-acme": "true" };
export const USAGES = ["digital signature", "key encipherment", "server auth"];
export const getContourPlusKey = (name: string) => `contour-plus.cybozu.com/${name}`;

export function buildProxy(namespace: string, name: string, annotations: Json = ACME, virtualhost: Json = {}): Json {
  return {
    apiVersion: "projectcontour.io/v1",
    kind: "HTTPProxy",
    metadata: { namespace, name, annotations },
    spec: virtualhost
      ? { virtualhost: { fqdn: "web.example.com", tls: { secretName: `${name.slice(0, 200)}-tls` }, ...virtualhost } }
      : {},
  };
}

export async function setEnvoy(cluster: Cluster, ingress: Json[] = [{ ip: "192.0.2.1" }]): Promise<void> {
  await cluster.createNamespace("ingress");
  await cluster.apply({ ...ENVOY, spec: { type: "LoadBalancer", ports: [{ port: 443 }] } });
  await cluster.putStatus(ENVOY, { loadBalancer: { ingress } });
}

export const annotate = (cluster: Cluster, object: Json, annotations: Json) =>
  cluster.patch(object, { metadata: { annotations } });

export const buildRecord = (recordType: string, targets: string[], dnsName = "web.example.com") => (
  { dnsName, recordType, targets, recordTTL: 3600 }
);

export const buildChallengeRecord = (host = "web.example.com", zone = "acme.example.net") =>
  buildRecord("CNAME", [`_acme-challenge.${host}.${zone}`], `_acme-challenge.${host}`);
export const UNPROXIED = {
  providerSpecific: [{ name: "external-dns.alpha.kubernetes.io/cloudflare-proxied", value: "false" }],
};

export const buildCertificateSpec = (overrides: Json = {}) => ({
  commonName: "web.example.com",
  dnsNames: ["web.example.com"],
  secretName: "web-tls",
  issuerRef: { name: "letsencrypt", kind: "ClusterIssuer" },
  usages: USAGES,
  ...overrides,
});

/**
 * Applies `child` as contour-plus does: with its field manager, and with a reference to `owner` only in the same
 * namespace.
 */
export function applyAsUpstream(
  cluster: Cluster,
  owner: Json,
  child: Json,
  spec: Json,
  annotations?: Json,
): Promise<Json> {
  const { apiVersion, kind, metadata: { name, uid, namespace } } = owner;
  const ownerReferences = child.metadata.namespace === namespace
    ? [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }]
    : undefined;
  return cluster.apply(
    { ...child, metadata: { ...child.metadata, annotations, ownerReferences }, spec },
    "contour-plus",
  );
}
