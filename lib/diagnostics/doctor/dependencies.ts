/** Checks for the programs that Portico depends on, and for upstream controllers that must not run at the same time. */
import type * as k8s from "@kubernetes/client-node";
import { type Diagnosis, diagnosis } from "../../contract/checks.ts";
import type { ClusterReader } from "../../contract/tracing.ts";
import type { WatchSpec } from "../../contract/watch.ts";
import { Deployment, DNSEndpoint, Lease } from "../../kube/kinds.ts";
import { formatObjectRef, type Wire } from "../../kube/objects.ts";
import { isPorticoLease } from "../../runtime/peers.ts";

const getImageName = (image = ""): string => /([^/:@]+)(:[^/]*)?(@.*)?$/.exec(image)?.[1] ?? "";

async function findRunningContainers(
  reader: ClusterReader,
  imageNames: readonly string[],
): Promise<[Deployment, Wire<k8s.V1Container>][]> {
  return (await reader.list(Deployment)).flatMap((deployment) =>
    (deployment.spec?.replicas === 0 ? [] : deployment.spec?.template.spec?.containers ?? [])
      .filter(({ image }) => imageNames.includes(getImageName(image))).map((container) => [deployment, container])
  ) as [Deployment, Wire<k8s.V1Container>][];
}

function isHeldByUpstream(lease: Lease): boolean {
  const { spec } = lease;
  const expiresAt = Date.parse(spec?.renewTime ?? "") + (spec?.leaseDurationSeconds ?? 0) * 1000;
  return Boolean(spec?.holderIdentity) && expiresAt > Date.now() && !isPorticoLease(lease);
}

export async function* diagnoseUpstreamController(
  reader: ClusterReader,
  { upstream = {} }: WatchSpec,
): AsyncGenerator<Diagnosis> {
  for (const [deployment] of await findRunningContainers(reader, upstream.images ?? [])) {
    const { namespace, name } = deployment.metadata;
    yield diagnosis.blocking(
      `The upstream controller still runs as ${
        formatObjectRef(deployment)
      }, and the two would overwrite each other's changes`,
      `Follow the switching page, which starts with: kubectl -n ${namespace} scale deployment ${name} --replicas=0`,
    );
  }
  for (const lease of await reader.list(Lease)) {
    if (![upstream.lease, upstream.sharedLease].includes(lease.metadata.name) || !isHeldByUpstream(lease)) continue;
    yield diagnosis.blocking(
      `The upstream controller still holds ${formatObjectRef(lease)}, as ${lease.spec?.holderIdentity}`,
      "Stop it first, as the switching page says",
    );
  }
}

/**
 * Yields a warning if no external-dns reads DNSEndpoints. It is not blocking, because external-dns may run outside the
 * cluster.
 */
export async function* diagnoseExternalDns(reader: ClusterReader): AsyncGenerator<Diagnosis> {
  if (await reader.getAvailability(DNSEndpoint, undefined) === "absent") return;
  const instances = await findRunningContainers(reader, ["external-dns"]);
  const hasCrdSource = ({ command = [], args = [], env = [] }: Wire<k8s.V1Container>): boolean =>
    /--source[= ]crd\b/.test([...command, ...args].join(" ")) ||
    env.some(({ name, value }) => name === "EXTERNAL_DNS_SOURCE" && /\bcrd\b/.test(value ?? ""));
  if (instances.some(([, container]) => hasCrdSource(container))) return;
  const [first] = instances;
  if (first) {
    yield diagnosis.warning(
      `${formatObjectRef(first[0])} does not read DNSEndpoints`,
      "Add --source=crd to that external-dns",
    );
  } else if (!(await reader.list(DNSEndpoint)).some(({ status }) => status?.observedGeneration)) {
    yield diagnosis.warning(
      "No external-dns was found that reads DNSEndpoints, so no record would reach DNS",
      "Install external-dns with --source=crd, or create a GlobalDnsProvider",
    );
  }
}
