/** Indexes the host names of TLSEdges and Domains, and declares their host ownership rules. */
import { defineHostRule, type HostOwnership, type HostRule } from "../../lib/host_ownership/mod.ts";
import { normalizeHostName } from "../../lib/kube/mod.ts";
import { defineIndex, type Problem } from "../../lib/mod.ts";
import { Domain, type Owner, TLSEdge } from "./kinds.ts";

export const parseHost = (hostport: string): string => normalizeHostName(hostport.trim().replace(/:\d+$/, ""));

const parseHosts = (hostports: readonly string[] | undefined): string[] => [...new Set(hostports?.map(parseHost))];

/** Indexes the TLSEdges of all namespaces by the hosts in their spec. */
export const edgesByHost = defineIndex(TLSEdge, ({ spec }: TLSEdge) => parseHosts(spec?.hostports));

/** Indexes the Domains of all namespaces by the host in their spec or status. */
export const domainsByHost = defineIndex(Domain, ({ spec, status }: Domain) => {
  const hosts = [spec?.domain, status?.domain].flatMap((host) => host ? normalizeHostName(host) : []);
  return [...new Set(hosts)];
});

export const hostRules: readonly HostRule[] = [
  defineHostRule(TLSEdge, {
    getRequests: ({ spec }) => parseHosts(spec?.hostports).map((host) => ({ host })),
    getServedHosts: ({ status }) => parseHosts(status?.hostports),
    getOwnerNamespace: ({ metadata }) => metadata.namespace,
  }),
  defineHostRule(Domain, {
    getRequests: ({ spec }) => spec?.domain ? [{ host: spec.domain }] : [],
    getServedHosts: ({ status }) => status?.domain ? [status.domain] : [],
    getOwnerNamespace: ({ metadata }) => metadata.namespace,
  }),
];

/**
 * Reserves `host` for the namespace of `owner` if it is available, and returns the problem if an object of another
 * controller owns it. Conflicts between ngrok kinds are ignored here: the reservation at ngrok decides those, because it
 * survives a restore that resets creation timestamps.
 */
export function claimHost(owner: Owner, host: string, hostOwnership: HostOwnership): Problem | undefined {
  const decision = hostOwnership.decide(owner, host);
  hostOwnership.reserveHost(owner, host, decision);
  const { state, problem, conflictingObject } = decision;
  return state === "refused" && conflictingObject?.apiVersion !== owner.apiVersion ? problem : undefined;
}
