import assert from "../../../tests/support/assert.ts";
import { type Cluster, createRef, type Json } from "../../../tests/support/mod.ts";
import { FakeRegistry } from "../../../tests/support/registry.ts";
import type { ExampleResult, Scenario } from "../scenario.ts";

const NAMESPACE = "bookshop";

export const scenario: Scenario = {
  controller: "application",
  title:
    "A hardened Deployment, with routing, certificates and policies, for each Application (the registry is a fake)",
  crds: ["cert-manager", "external-dns", "prometheus-operator"],
  flags: ["--routing=ingress", "--route-class=traefik"],
  prepare(_cluster, cleanup) {
    const registry = cleanup.use(new FakeRegistry());
    for (const image of ["bookshop/storefront:2.4.1", "bookshop/catalogue:1.9.0"]) registry.push(image);
    return Promise.resolve({ flags: [`--registry-mirror=registry.example.com=${registry.url}`] });
  },
  verifyResults: async (cluster) => [await verifyStorefront(cluster), await verifyCatalogue(cluster)],
  suggestions: [
    [
      "List the created objects",
      `kubectl -n ${NAMESPACE} get applications.skiperator.kartverket.no,deployments,hpa,ingresses`,
    ],
    [
      "Read what a field means",
      "kubectl explain --api-version=skiperator.kartverket.no/v1alpha1 applications.spec.accessPolicy",
    ],
    [
      "Scale a Deployment by hand, and Portico reverts it",
      `kubectl -n ${NAMESPACE} scale deployment catalogue --replicas=7`,
    ],
  ],
};

async function verifyWorkload(cluster: Cluster, name: string): Promise<ExampleResult> {
  const [source, deployment, service] = await Promise.all(
    ["Application", "Deployment", "Service"].map((kind) => cluster.get(createRef(kind, NAMESPACE, name))),
  );
  assert.equal(source.status?.application.status, "Synced");
  const [{ image, securityContext }] = deployment.spec.template.spec.containers;
  assert(image.startsWith(`${source.spec.image}@sha256:`) && securityContext.readOnlyRootFilesystem);
  return {
    source,
    created: [
      [deployment, `pinned to ${image.split("@")[1].slice(0, 19)}, read-only, as user ${securityContext.runAsUser}`],
      [service, `port ${service.spec.ports[0].port}`],
    ],
  };
}

const formatPeers = (list: Json[]) => list.map(({ podSelector }) => podSelector.matchLabels.app).join(", ");

async function verifyStorefront(cluster: Cluster): Promise<ExampleResult> {
  const { source, created } = await verifyWorkload(cluster, "storefront");
  const [autoscaler, policy] = await Promise.all(
    ["HorizontalPodAutoscaler", "NetworkPolicy"].map((kind) => cluster.get(createRef(kind, NAMESPACE, "storefront"))),
  );
  const ingress = await cluster.get(createRef("Ingress", NAMESPACE, "storefront-ingress"));
  const certificate = await cluster.get(createRef("Certificate", NAMESPACE, ingress.spec.tls[0].secretName));
  assert.deepEqual(certificate.spec.dnsNames, source.spec.ingresses);
  assert.equal(formatPeers(policy.spec.egress[0].to), "catalogue");
  created.push(
    [autoscaler, `${autoscaler.spec.minReplicas} to ${autoscaler.spec.maxReplicas} pods`],
    [ingress, `${ingress.spec.rules[0].host} on class ${ingress.spec.ingressClassName}`],
    [certificate, `${certificate.spec.dnsNames} from ${certificate.spec.issuerRef.name}`],
    [policy, `may call ${formatPeers(policy.spec.egress[0].to)}`],
  );
  return { source, created };
}

async function verifyCatalogue(cluster: Cluster): Promise<ExampleResult> {
  const { source, created } = await verifyWorkload(cluster, "catalogue");
  const policy = await cluster.get(createRef("NetworkPolicy", NAMESPACE, "catalogue"));
  assert.equal(formatPeers(policy.spec.ingress[0].from), "storefront");
  return { source, created: [...created, [policy, `admits only ${formatPeers(policy.spec.ingress[0].from)}`]] };
}
