import { createRef, type Json } from "../../../tests/support/mod.ts";
import { computeDigest, FakeRegistry } from "../../../tests/support/registry.ts";
import type { Examples, Scope } from "../examples.ts";
import { deriveRouterExamples, dropTimestamps, isWorkloadDriftCorrected } from "../skiperator.ts";

function buildApplication({ namespace, tag }: Scope, name: string, spec: Json = {}): Json {
  return {
    ...createRef("Application", namespace, `${name}-${tag}`),
    spec: { image: "registry.example.com/app:1", port: 8080, ...spec },
  };
}

const buildIngresses = ({ tag }: Scope, ...names: string[]) => ({
  ingresses: names.map((name) => `${name}.${tag}.example.net`),
});
const buildOutboundPolicy = (host: string) => ({ accessPolicy: { outbound: { external: [{ host }] } } });
const gcp = { gcp: { auth: { serviceAccount: "app@project.iam.gserviceaccount.com" } } };

/**
 * No fault is injected here, because an image whose lookup has failed correctly stays unpinned until the spec changes.
 */
const registry = new FakeRegistry().unref();
for (const image of ["app:1", "app:2"]) registry.tags.set(image, computeDigest(image));

const COMMON_COUNTS = {
  serviceaccounts: 1,
  deployments: 1,
  services: 1,
  poddisruptionbudgets: 1,
  networkpolicies: 1,
  certificates: 1,
  gateways: 1,
  virtualservices: 1,
  peerauthentications: 1,
  authorizationpolicies: 1,
  telemetries: 1,
};

const istioExamples: Examples = {
  controller: "application",
  // Skiperator 1 sets no identifying metadata on its VirtualService, which is recognised only by its route.
  isAdoptable: ({ kind }) => kind === "VirtualService",
  crds: ["istio", "istio-extra", "cert-manager", "prometheus-operator"],
  getFlags: (
    { otherNamespace },
  ) => [
    `--gateway-namespace=${otherNamespace}`,
    `--gcp-identity-config=${otherNamespace}/gcp`,
    `--registry-mirror=registry.example.com=${registry.url}`,
  ],
  buildForeignObjects: ({ namespace, otherNamespace }) => [
    {
      ...createRef("ConfigMap", otherNamespace, "gcp"),
      data: { workloadIdentityPool: "pool", identityProvider: "provider" },
    },
    { ...createRef("NetworkPolicy", namespace, "by-hand"), spec: { podSelector: { matchLabels: { app: "store-a" } } } },
    {
      ...createRef("Certificate", otherNamespace, `${namespace}-store-a-ingress-by-hand`),
      spec: { dnsNames: ["store.a.example.net"], secretName: "by-hand", issuerRef: { name: "own" } },
    },
  ],
  created: (scope) => [
    buildApplication(scope, "store", {
      ...buildIngresses(scope, "store"),
      ...buildOutboundPolicy("pay.example.com"),
      ...gcp,
      replicas: 3,
    }),
  ],
  changed: (scope) => [
    buildApplication(scope, "store", {
      ...buildIngresses(scope, "shop"),
      image: "registry.example.com/app:2",
      replicas: { min: 3, max: 5 },
      env: [{ name: "MODE", value: "new" }],
    }),
  ],
  counts: {
    created: { ...COMMON_COUNTS, configmaps: 1, serviceentries: 1 },
    changed: { ...COMMON_COUNTS, horizontalpodautoscalers: 1 },
  },
  valid: (scope) => [
    buildApplication(scope, "store", { replicas: 1, enablePDB: false, strategy: { type: "Recreate" } }),
    buildApplication(scope, "store", {
      ...buildIngresses(scope, "store", "shop"),
      ...gcp,
      redirectToHTTPS: false,
      prometheus: { port: "main" },
      additionalPorts: [{ name: "admin", port: 9000, protocol: "TCP" }],
      resources: { requests: { cpu: "1000m" } },
    }),
    buildApplication(scope, "store", {
      ...buildOutboundPolicy("mail.example.com"),
      authorizationSettings: { allowAll: true },
    }),
    buildApplication(scope, "worker", {
      accessPolicy: { inbound: { rules: [{ application: `store-${scope.tag}` }] } },
    }),
    buildApplication(scope, "worker", {
      ...buildIngresses(scope, "worker"),
      replicas: 2,
      readiness: { path: "/", port: "main" },
    }),
  ],
  invalid: (scope) => [
    buildApplication(scope, "store", { ingresses: ["not a host"] }),
    buildApplication(scope, "store", { replicas: { min: "five" } }),
    buildApplication(scope, "worker", { additionalPorts: [{ name: "again", port: 8080, protocol: "TCP" }] }),
    buildApplication(scope, "worker", { accessPolicy: { outbound: { external: [{ host: "a.svc.cluster.local" }] } } }),
  ],
  large: (scope, size) => [
    buildApplication(scope, "store", {
      env: Array.from({ length: size }, (_, i) => ({ name: `V${i}`, value: "value" })),
    }),
  ],
  isDriftCorrected: isWorkloadDriftCorrected,
  normalize({ kind, metadata, spec, status }, state) {
    dropTimestamps({ status });
    // Portico sets only the initial `replicas` of an autoscaled Deployment, so the value depends on earlier specs.
    const isAutoscaled = state.has(`horizontalpodautoscalers ${metadata.namespace}/${metadata.name}`);
    if (kind === "Deployment" && isAutoscaled) delete spec.replicas;
    if (kind === "Application" && typeof spec.replicas !== "number") delete status?.pods;
  },
};

export const examples: Examples[] = [
  istioExamples,
  deriveRouterExamples(istioExamples, "ingress", { ingresses: 1, certificates: 1 }, []),
  deriveRouterExamples(istioExamples, "contour", { httpproxies: 1, certificates: 1 }, ["contour"]),
  deriveRouterExamples(istioExamples, "gateway", { httproutes: 2 }, ["gateway-api"]),
];
