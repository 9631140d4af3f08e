/** Defines the host ownership rule for Ingresses, and applies the ownership decisions to a group's sources. */
import { getLoadBalancerAddresses } from "../../lib/diagnostics/mod.ts";
import {
  defineHostRule,
  type HostDecision,
  type HostOwnership,
  type HostRule,
  isAcmeSolver,
} from "../../lib/host_ownership/mod.ts";
import { getAppliedHash, Ingress } from "../../lib/kube/mod.ts";
import type { Problem } from "../../lib/mod.ts";
import { CONFIG, getAnnotation, isResult } from "./annotations.ts";
import type { Bucket } from "./placement.ts";
import { getHosts, getRoutes, type Source, splitTls } from "./source.ts";

const getHostNames = (ingress: Ingress): string[] =>
  isAcmeSolver(ingress) ? [] : [...new Set(getHosts(getRoutes(ingress)))];
const isGenerated = (ingress: Ingress): boolean => isResult(ingress) || getAppliedHash(ingress) !== undefined;

export const hostRules: readonly HostRule[] = [
  defineHostRule(Ingress, {
    getRequests(ingress) {
      // A source's address is copied from its result, so it does not prove that a host that was added later is routed.
      const isMerged = getAnnotation(ingress, CONFIG) !== undefined;
      if (isGenerated(ingress) || (!isMerged && getLoadBalancerAddresses(ingress).length === 0)) return [];
      return getHostNames(ingress).map((host) => ({ host, isRouted: !isMerged }));
    },
    getServedHosts: (ingress) => isGenerated(ingress) ? getHostNames(ingress) : [],
    getOwnerNamespace: ({ metadata }) => metadata.namespace,
  }),
];

/** Returns whether the namespace of `ingress` may serve `host`, and reserves the host if it is granted. */
function decideAndReserveHost(ingress: Ingress, host: string, hostOwnership: HostOwnership): HostDecision {
  const decision = hostOwnership.decide(ingress, host);
  hostOwnership.reserveHost(ingress, host, decision);
  return decision;
}

export interface HostFilterResult {
  readonly problems: readonly Problem[];
  /**
   * The sources with a rejected host. They get no address, because external-dns would create a record for that host.
   */
  readonly rejected: ReadonlySet<Ingress>;
  readonly buckets: readonly Bucket[];
  readonly candidates: readonly Source[];
}

/**
 * Reserves the hosts of the sources in `buckets` and `candidates`. Returns both without the rules and TLS entries of
 * the hosts that another namespace owns.
 */
export function reserveSourceHosts(
  buckets: readonly Bucket[],
  candidates: readonly Source[],
  hostOwnership: HostOwnership,
): HostFilterResult {
  const [problems, rejected] = [new Array<Problem>(), new Set<Ingress>()];
  // A decision applies to all objects of a namespace, so it is computed once for each host.
  const decisions = new Map<string, HostDecision>();
  function filterSource(source: Source): Source {
    const { ingress, isRetained, rules, tls } = source;
    const rejectedHosts = new Set<string | undefined>();
    for (const host of isRetained || isAcmeSolver(ingress) ? [] : new Set(getHosts(source))) {
      const { state, problem } = decisions.getOrInsertComputed(
        host,
        () => decideAndReserveHost(ingress, host, hostOwnership),
      );
      if (problem) problems.push({ ...problem, message: `spec.rules: ${problem.message}`, about: ingress });
      if (state === "refused") rejectedHosts.add(host);
    }
    if (rejectedHosts.size === 0) return source;
    rejected.add(ingress);
    return {
      ...source,
      rules: rules.filter(({ host }) => !rejectedHosts.has(host)),
      tls: splitTls(tls).filter(({ hosts }) => !hosts?.some((host) => rejectedHosts.has(host))),
    };
  }
  const isEmptied = ({ ingress, rules }: Source): boolean => rejected.has(ingress) && rules.length === 0;
  return {
    // The empty rule prevents a rejected edit from deleting the result and its load balancer.
    buckets: buckets.map((bucket) => ({
      ...bucket,
      sources: bucket.sources.map(filterSource).map((source) =>
        isEmptied(source) ? { ...source, rules: [{}] } : source
      ),
    })),
    candidates: candidates.map(filterSource).filter((source) => !isEmptied(source)),
    problems,
    rejected,
  };
}
