import assert from "../../../tests/support/assert.ts";
import { type Cluster, createRef, type Json } from "../../../tests/support/mod.ts";
import type { ExampleResult, Scenario } from "../scenario.ts";

export const scenario: Scenario = {
  controller: "httpproxy",
  title: "DNS records and a certificate for each Contour HTTPProxy",
  crds: ["contour", "external-dns", "cert-manager"],
  flags: ["--service-name=projectcontour/envoy", "--default-issuer-name=letsencrypt"],
  verifyResults: (cluster) =>
    Promise.all([
      verifyExample(cluster, "storefront", "letsencrypt"),
      verifyExample(cluster, "payments", "payments-ca"),
      verifyExample(cluster, "status"),
    ]),
  suggestions: [
    ["List the created objects", "kubectl -n shop get dnsendpoints,certificates"],
    ["Delete a record, and Portico recreates it", "kubectl -n shop delete dnsendpoint storefront"],
    [
      "Move the load balancer, and every record follows",
      `kubectl -n projectcontour patch service envoy --subresource=status -p '{"status":{"loadBalancer":{"ingress":[{"ip":"203.0.113.99"}]}}}'`,
    ],
  ],
};

async function verifyExample(cluster: Cluster, name: string, issuer?: string): Promise<ExampleResult> {
  const [source, record, certificate] = await Promise.all(
    ["HTTPProxy", "DNSEndpoint", "Certificate"].map((kind) => cluster.get(createRef(kind, "shop", name))),
  );
  const { fqdn, tls } = source.spec.virtualhost;
  assert.deepEqual(record?.spec.endpoints.map((entry: Json) => [entry.dnsName, entry.recordType, ...entry.targets]), [
    [fqdn, "A", "203.0.113.10"],
    [fqdn, "AAAA", "2001:db8::10"],
  ]);
  const addresses = record.spec.endpoints.flatMap((entry: Json) => entry.targets);
  const created: ExampleResult["created"] = [[record, `${fqdn} → ${addresses.join(", ")}`]];
  assert.equal(certificate?.spec.issuerRef.name, issuer);
  if (certificate) {
    assert.partialDeepStrictEqual(certificate.spec, { dnsNames: [fqdn], secretName: tls.secretName });
    created.push([certificate, `${fqdn} from ${issuer}, into Secret ${tls.secretName}`]);
  }
  return { source, created };
}
