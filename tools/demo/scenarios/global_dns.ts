import assert from "../../../tests/support/assert.ts";
import { type Cluster, createRef } from "../../../tests/support/mod.ts";
import type { ExampleResult, Scenario } from "../scenario.ts";

const NAMESPACE = "cattle-global-data";

export const scenario: Scenario = {
  controller: "global-dns",
  title: "An external-dns for each DNS account (this cluster has no nodes, so no pod starts and no vendor is called)",
  crds: ["external-dns"],
  verifyResults: (cluster) =>
    Promise.all([
      verifyExample(cluster, "route53", "aws", "sync"),
      verifyExample(cluster, "cloudflare", "cloudflare", "upsert-only"),
      verifyExample(cluster, "alidns", "alibabacloud", "sync"),
    ]),
  suggestions: [
    ["See each provider's policy and owner id", `kubectl -n ${NAMESPACE} get globaldnsproviders -o wide`],
    [
      "Change a credential, and its Deployment rolls once",
      `kubectl -n ${NAMESPACE} patch secret route53-key -p '{"stringData":{"route53-key":"another"}}'`,
    ],
    [
      "Try to choose the image: it is rejected, and the Deployment is unchanged",
      `kubectl -n ${NAMESPACE} patch globaldnsprovider route53 --type=merge -p '{"spec":{"route53ProviderConfig":{"additionalOptions":{"image.name":"mine"}}}}'`,
    ],
  ],
};

async function verifyExample(cluster: Cluster, name: string, vendor: string, policy: string): Promise<ExampleResult> {
  const [source, deployment, secret, owners, system] = await Promise.all([
    cluster.get(createRef("GlobalDnsProvider", NAMESPACE, name)),
    cluster.get(createRef("Deployment", NAMESPACE, `external-dns-${name}`)),
    cluster.get(createRef("Secret", NAMESPACE, `external-dns-${name}`)),
    cluster.get(createRef("RoleBinding", NAMESPACE, `${name}-gp-a`)),
    cluster.get(createRef("Namespace", "", "kube-system")),
  ]);
  const ownerId = `${system.metadata.uid}_${name}`;
  const { rootDomain } = source.spec;
  assert.partialDeepStrictEqual(deployment?.spec.template.spec.containers[0].args, [
    "--source=ingress",
    "--source=crd",
    `--txt-owner-id=${ownerId}`,
    `--policy=${policy}`,
    `--domain-filter=${rootDomain}`,
    `--provider=${vendor}`,
  ]);
  assert.partialDeepStrictEqual(source.status, { ownerId, policy });
  const names = owners.subjects?.map(({ name }: { name: string }) => name).join(", ");
  return {
    source,
    created: [
      [deployment, `${rootDomain} at ${vendor}, ${policy}`],
      [secret, Object.keys(secret.data).join(", ")],
      [owners, `owners: ${names ?? "none"}`],
    ],
  };
}
