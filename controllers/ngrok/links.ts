/** Traces the host names at ngrok from the status of Kubernetes objects, without sending requests to ngrok. */
import {
  type ClusterReader,
  formatEventsRemediation,
  type HostClaim,
  type TraceNode,
  traceNode,
  type TraceProvider,
} from "../../lib/diagnostics/mod.ts";
import { findCurrentCondition, formatObjectRef, normalizeHostName } from "../../lib/kube/mod.ts";
import { domainsByHost, parseHost } from "./hosts.ts";
import { Domain, IPPolicy, type Owner, TLSEdge } from "./kinds.ts";

/**
 * Returns the trace node of `owner`. The ngrok operator's CRDs store no conditions, so with them only `existsAtNgrok`
 * determines the state.
 */
function traceOwner(owner: Owner, existsAtNgrok: boolean, children?: readonly TraceNode[]): TraceNode {
  const { conditions } = owner.status ?? {};
  const ready = findCurrentCondition(owner, conditions, "Ready");
  if (existsAtNgrok && conditions?.length && !ready) {
    return traceNode.unknown(formatObjectRef(owner), "has no status for its present spec", children);
  }
  if (existsAtNgrok && ready?.status !== "False") {
    return traceNode.ok(formatObjectRef(owner), "exists at ngrok", children);
  }
  const detail = ready?.status === "False" ? ready.message : "is not at ngrok";
  return traceNode.broken(formatObjectRef(owner), detail, formatEventsRemediation(owner, "ngrok"), children);
}

async function tracePolicies(reader: ClusterReader, { metadata: { namespace }, spec }: TLSEdge): Promise<TraceNode[]> {
  const names = spec?.ipRestriction?.policies?.filter((entry) => !entry.startsWith("ipp_")) ?? [];
  return await Promise.all(names.map(async (name) => {
    const ref = { namespace, name: name.trim().toLowerCase() };
    const policy = await reader.get(IPPolicy, ref);
    return policy
      ? traceOwner(policy, Boolean(policy.status?.id))
      : reader.traceMissingObject(IPPolicy, ref, "Create it, or remove it from spec.ipRestriction.policies");
  }));
}

/** Returns the trace node of `edge`. If one of its policies is broken, that policy is reported as the cause. */
async function traceEdge(reader: ClusterReader, edge: TLSEdge, host: string): Promise<TraceNode> {
  const policies = await tracePolicies(reader, edge);
  const agent = traceNode.unknown("Agent", "ngrok forwards to an agent that you run, which cannot be seen from here");
  const edgeNode = traceOwner(edge, edge.status?.hostports?.some((hostport) => parseHost(hostport) === host) ?? false, [
    ...policies,
    agent,
  ]);
  return policies.some(({ state }) => state === "broken")
    ? { ...edgeNode, state: "unknown", advice: undefined }
    : edgeNode;
}

function traceDns(domain: Domain | undefined, host: string): Pick<HostClaim, "addresses" | "dns"> {
  // After an edit of `spec.domain`, the status still describes the previous reservation.
  const isReserved = domain?.status?.id !== undefined && normalizeHostName(domain.status.domain ?? host) === host;
  const target = isReserved ? domain.status?.cnameTarget : undefined;
  const reservation = domain && traceOwner(domain, isReserved);
  if (target) {
    return {
      addresses: [target],
      dns: traceNode.unknown("DNS", `needs a CNAME to ${target}`, reservation && [reservation]),
    };
  }
  return { addresses: [], dns: reservation ?? traceNode.unknown("DNS", "no Domain reserves this name") };
}

async function findEdgeDomain(reader: ClusterReader, edge: TLSEdge, host: string): Promise<Domain | undefined> {
  return (await reader.find(domainsByHost, host, edge.metadata.namespace))[0];
}

export const links: TraceProvider = {
  async listClaims(reader) {
    const [edges, domains] = await Promise.all([reader.list(TLSEdge), reader.list(Domain)]);
    const claims: HostClaim[] = [];
    for (const edge of edges) {
      const location = edge.spec?.tlsTermination?.terminateAt?.trim().toLowerCase() || "edge";
      for (const host of edge.spec?.hostports?.map(parseHost) ?? []) {
        const tls = location === "edge" ? "ends at ngrok" : `ends at the ${location}`;
        const traceRoute = (): Promise<TraceNode> => traceEdge(reader, edge, host);
        claims.push({
          host,
          claimant: edge,
          ...traceDns(await findEdgeDomain(reader, edge, host), host),
          tls,
          traceRoute,
        });
      }
    }
    // A Domain is listed as a separate claim only if no TLSEdge has its host.
    const servedHosts = new Set(claims.map(({ host }) => host));
    for (const domain of domains) {
      const host = normalizeHostName(domain.spec?.domain ?? "");
      const traceRoute = (): Promise<TraceNode> =>
        Promise.resolve(traceNode.unknown("Route", "no TLSEdge has this host"));
      if (host && !servedHosts.has(host)) {
        claims.push({ host, claimant: domain, sharingKey: "reservation", ...traceDns(domain, host), traceRoute });
      }
    }
    return claims;
  },
};
