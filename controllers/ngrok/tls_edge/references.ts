/** Resolves the dependencies of a TLSEdge: the reservations of its hosts and the rules of its IP policies. */
import { getObjectKey } from "../../../lib/kube/mod.ts";
import { collectProblems, type EventMessage, pending, type Problem } from "../../../lib/mod.ts";
import { quote } from "../../../lib/util/mod.ts";
import { isPolicyId, POLICIES, RESERVATIONS, RULES } from "../api/resources.ts";
import { getPolicySpec, planRuleChanges } from "../ip_policy/rules.ts";
import { IPPolicy } from "../kinds.ts";
import { findOwnedItems } from "../ownership.ts";
import { formatPlaceholderId, type Remote } from "../remote.ts";
import type { RouteConfiguration } from "./fail_closed.ts";

/** Loads the collections that `planDomains` and `resolveIpRestriction` read. Throws a `RequestFailure`. */
export function loadReferencedCollections(remote: Remote, ipPolicies: readonly string[]): Promise<void> {
  return ipPolicies.length > 0
    ? remote.loadCollections(RESERVATIONS, POLICIES, RULES)
    : remote.loadCollections(RESERVATIONS);
}

export interface IpRestriction {
  /** `undefined` if the live routes must keep their current restriction. */
  readonly policyIds: readonly string[] | undefined;
  /** One problem for each IPPolicy that is missing, invalid or being deleted. */
  readonly problems: readonly Problem[];
  readonly waiting: EventMessage | undefined;
}

interface ResolvedPolicy {
  readonly id: string | undefined;
  readonly isEnforced: boolean;
  readonly problem?: Problem;
}

/**
 * Resolves `entries`, which are IPPolicy names or ngrok ids. A policy whose rules are changing is used only if all
 * `liveRoutes` already use it.
 */
export function resolveIpRestriction(
  remote: Remote,
  entries: readonly string[],
  liveRoutes: readonly RouteConfiguration[],
): IpRestriction {
  const resolvedPolicies = entries.map((entry) => resolvePolicy(remote, entry));
  const isInUse = (id: string): boolean =>
    liveRoutes.length > 0 && liveRoutes.every(({ policyIds }) => policyIds.includes(id));
  const ids = resolvedPolicies.flatMap(({ id, isEnforced }) => id && (isEnforced || isInUse(id)) ? id : []);
  const pendingEntries = entries.filter((_, index) => !resolvedPolicies[index]?.isEnforced);
  return {
    policyIds: ids.length === entries.length ? [...new Set(ids)].sort() : undefined,
    problems: resolvedPolicies.flatMap(({ problem }) => problem ?? []),
    waiting: pendingEntries.length === 0
      ? undefined
      : { reason: "IPPolicyNotReady", message: `Waiting for the rules of IPPolicy ${pendingEntries.join(", ")}` },
  };
}

/**
 * Returns the ngrok id of `entry` and whether its rules match its spec. It reads from ngrok, because a status may be
 * stale and the ngrok operator's status never showed whether the rules existed.
 */
function resolvePolicy(remote: Remote, entry: string): ResolvedPolicy {
  if (isPolicyId(entry)) return { id: remote.get(POLICIES, entry)?.id ?? entry, isEnforced: true };
  const ref = { namespace: remote.owner.metadata.namespace, name: entry.toLowerCase() };
  const policy = remote.context.cache.get(IPPolicy, ref);
  const spec = policy && collectProblems([], () => getPolicySpec(policy));
  const id = policy && findOwnedItems(remote, POLICIES, { owner: policy }).at(-1)?.id;
  if (!spec || policy?.metadata.deletionTimestamp) {
    const state = !policy ? "does not exist in this namespace" : spec ? "is being deleted" : "is invalid";
    const problem = pending("IPPolicyNotReady", `spec.ipRestriction.policies: IPPolicy ${quote(entry)} ${state}`);
    return { id, isEnforced: false, problem };
  }
  return remote.context.execution.observeConvergence(
    () => ({ id, isEnforced: id !== undefined && planRuleChanges(spec.rules, remote.find(RULES, id)).length === 0 }),
    { id: id ?? formatPlaceholderId(POLICIES, getObjectKey(ref)), isEnforced: true },
  );
}
