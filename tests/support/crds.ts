/**
 * Loads other projects' CRDs from `../shared/crds` if that directory exists, and otherwise uses stubs without a schema.
 */
import { existsSync } from "node:fs";
import type { Json } from "./api.ts";
import { readManifests } from "./manifests.ts";
import { getProjectPath } from "./project.ts";

type Trait = "cluster-scoped" | "no status";
type StubCrdSpec = [group: string, versions: string, kind: string, plural: string, ...traits: Trait[]];

/** The first version of each CRD is the storage version. */
const STUB_CRDS = {
  "contour": [
    ["projectcontour.io", "v1", "HTTPProxy", "httpproxies"],
    ["projectcontour.io", "v1", "TLSCertificateDelegation", "tlscertificatedelegations"],
  ],
  "external-dns": [["externaldns.k8s.io", "v1alpha1", "DNSEndpoint", "dnsendpoints"]],
  "cert-manager": [["cert-manager.io", "v1", "Certificate", "certificates"]],
  "cert-manager-extra": [
    ["cert-manager.io", "v1", "CertificateRequest", "certificaterequests"],
    ["cert-manager.io", "v1", "ClusterIssuer", "clusterissuers", "cluster-scoped"],
    ["cert-manager.io", "v1", "Issuer", "issuers"],
    ["acme.cert-manager.io", "v1", "Challenge", "challenges"],
    ["acme.cert-manager.io", "v1", "Order", "orders"],
  ],
  "contour-extra": [
    ["projectcontour.io", "v1alpha1", "ContourConfiguration", "contourconfigurations"],
    ["projectcontour.io", "v1alpha1", "ExtensionService", "extensionservices"],
  ],
  "istio": [
    ["networking.istio.io", "v1 v1beta1 v1alpha3", "Gateway", "gateways"],
    ["networking.istio.io", "v1 v1beta1 v1alpha3", "ServiceEntry", "serviceentries"],
    ["networking.istio.io", "v1 v1beta1 v1alpha3", "VirtualService", "virtualservices"],
    ["security.istio.io", "v1 v1beta1", "AuthorizationPolicy", "authorizationpolicies"],
    ["security.istio.io", "v1 v1beta1", "PeerAuthentication", "peerauthentications"],
  ],
  "istio-extra": [
    ["networking.istio.io", "v1 v1beta1 v1alpha3", "Sidecar", "sidecars"],
    ["security.istio.io", "v1 v1beta1", "RequestAuthentication", "requestauthentications"],
    ["telemetry.istio.io", "v1 v1alpha1", "Telemetry", "telemetries"],
  ],
  "gateway-api": [
    ["gateway.networking.k8s.io", "v1", "Gateway", "gateways"],
    ["gateway.networking.k8s.io", "v1", "HTTPRoute", "httproutes"],
    ["gateway.networking.k8s.io", "v1", "ListenerSet", "listenersets"],
  ],
  "gateway-api-extra": [
    ["gateway.networking.k8s.io", "v1", "BackendTLSPolicy", "backendtlspolicies"],
    ["gateway.networking.k8s.io", "v1", "GatewayClass", "gatewayclasses", "cluster-scoped"],
    ["gateway.networking.k8s.io", "v1", "GRPCRoute", "grpcroutes"],
    ["gateway.networking.k8s.io", "v1 v1beta1", "ReferenceGrant", "referencegrants", "no status"],
    ["gateway.networking.k8s.io", "v1", "TLSRoute", "tlsroutes"],
  ],
  "nais": [
    ["nais.io", "v1", "IDPortenClient", "idportenclients"],
    ["nais.io", "v1", "MaskinportenClient", "maskinportenclients"],
  ],
  "prometheus-operator": [["monitoring.coreos.com", "v1", "ServiceMonitor", "servicemonitors"]],
  "prometheus-operator-extra": [["monitoring.coreos.com", "v1", "PodMonitor", "podmonitors"]],
  "rancher": [
    ["management.cattle.io", "v3", "Project", "projects", "no status"],
    ["management.cattle.io", "v3", "User", "users", "cluster-scoped", "no status"],
    ["management.cattle.io", "v3", "Setting", "settings", "cluster-scoped", "no status"],
    ["project.cattle.io", "v3", "App", "apps", "no status"],
  ],
  /** Rancher's own CRD for this kind had no schema either. */
  "rancher-global-dns": [["management.cattle.io", "v3", "GlobalDnsProvider", "globaldnsproviders", "no status"]],
  "ngrok": [
    ["ingress.k8s.ngrok.com", "v1alpha1", "Domain", "domains"],
    ["ingress.k8s.ngrok.com", "v1alpha1", "IPPolicy", "ippolicies"],
    ["ingress.k8s.ngrok.com", "v1alpha1", "TLSEdge", "tlsedges"],
  ],
  "skiperator": [["skiperator.kartverket.no", "v1alpha1", "Application", "applications"]],
  "skiperator-2": [
    ["skiperator.kartverket.no", "v1alpha1", "Application", "applications"],
    ["skiperator.kartverket.no", "v1alpha1", "Routing", "routings"],
    ["skiperator.kartverket.no", "v1beta1", "SKIPJob", "skipjobs"],
  ],
} satisfies Record<string, StubCrdSpec[]>;

export type Vendor = keyof typeof STUB_CRDS;

export const listStubCrds = (): Json[] => [
  ...new Map(Object.values(STUB_CRDS).flat().map(buildStubCrd).map((crd) => [crd.metadata.name, crd])).values(),
];

/** Returns the absolute path of `path` under `../shared`, or `undefined` if it does not exist. */
export function findSharedPath(path: string): string | undefined {
  return [getProjectPath(`../shared/${path}`)].find(existsSync);
}

export function loadCrds(vendor: Vendor): Json[] {
  const directory = !Deno.env.get("TEST_STAND_IN_CRDS") && findSharedPath(`crds/${vendor}`);
  const real = directory ? readManifests(directory) : [];
  return STUB_CRDS[vendor].map(buildStubCrd).map((crd) =>
    real.find((r) => r.metadata.name === crd.metadata.name) ?? crd
  );
}

function buildStubCrd([group, versions, kind, plural, ...traits]: StubCrdSpec): Json {
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    // The API server requires this annotation in groups under k8s.io, such as external-dns's.
    metadata: { name: `${plural}.${group}`, annotations: { "api-approved.kubernetes.io": "unapproved, a stub" } },
    spec: {
      group,
      names: { kind, plural },
      scope: traits.includes("cluster-scoped") ? "Cluster" : "Namespaced",
      versions: versions.split(" ").map((name, index) => ({
        name,
        served: true,
        storage: index === 0,
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
        subresources: traits.includes("no status") ? {} : { status: {} },
      })),
    },
  };
}
