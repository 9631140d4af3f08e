/** Traces the providers whose external-dns publishes a host name. Providers claim no host names themselves. */
import {
  type ClusterReader,
  formatEventsRemediation,
  type TraceNode,
  traceNode,
  type TraceProvider,
} from "../../lib/diagnostics/mod.ts";
import { Deployment, formatObjectRef } from "../../lib/kube/mod.ts";
import { isRecord } from "../../lib/util/mod.ts";
import { getContainerArguments } from "./flags.ts";
import { Provider } from "./kinds.ts";
import { getWorkloadName } from "./names.ts";
import type { Settings } from "./options.ts";
import { hasOverlap, parseDnsScope } from "./overlap.ts";
import { normalizeDomain } from "./schema.ts";

/**
 * Returns whether `host` is in the provider's DNS scope. The scope comes from the arguments of `deployment`, or from
 * `spec.rootDomain` if there is no Deployment.
 */
function isHostPublished(provider: Provider, deployment: Deployment | undefined, host: string): boolean {
  const rootDomain = isRecord(provider.spec) ? String(provider.spec.rootDomain ?? "") : "";
  const domain = normalizeDomain(rootDomain.trim());
  const scope = deployment ? parseDnsScope(getContainerArguments(deployment)) : { ...parseDnsScope([]), domain };
  return scope.domain.length <= host.length && hasOverlap(scope, { ...scope, domain: host });
}

async function traceProvider(reader: ClusterReader, provider: Provider, host: string): Promise<TraceNode[]> {
  const { namespace } = provider.metadata;
  const name = getWorkloadName(provider.metadata);
  const deployment = await reader.get(Deployment, { namespace, name });
  if (!isHostPublished(provider, deployment, host)) return [];
  const subject = formatObjectRef(provider);
  if (deployment?.status?.availableReplicas) return [traceNode.ok(subject, "its external-dns is running")];
  if (deployment) {
    const remediation = `See why: kubectl -n ${namespace} describe deployment ${name}`;
    return [traceNode.broken(subject, "its external-dns is not running", remediation)];
  }
  const ready = provider.status?.conditions?.find(({ type }) => type === "Ready");
  if (ready?.status === "False") {
    return [traceNode.broken(subject, ready.message, formatEventsRemediation(provider, "global-dns"))];
  }
  return [traceNode.unknown(subject, "has no external-dns that can be seen from here")];
}

export const links: TraceProvider<Settings> = {
  async tracePublishers(host, reader, { namespace }) {
    const providers = await reader.list(Provider, namespace);
    return (await Promise.all(providers.map((provider) => traceProvider(reader, provider, host)))).flat();
  },
};
