/**
 * Implements fail-closed behaviour. While a spec cannot be applied, a live endpoint or edge keeps its current
 * protections. If it entirely lacks a type of protection that the spec requires, it denies every connection.
 */
import { warning } from "../../../lib/mod.ts";
import { isRecord } from "../../../lib/util/mod.ts";
import type { TLSEdge } from "../kinds.ts";
import type { Remote } from "../remote.ts";

const DENY_ALL_RULE_NAME = "portico-closed";
const FILTER_ACTION_PATTERN = /"type":"\s*(deny|close-connection|restrict-ips)\s*"/i;

export const DENY_ALL_RULE = { name: DENY_ALL_RULE_NAME, actions: [{ type: "deny" }] };

/** The access control of one live endpoint or edge. */
export interface RouteConfiguration {
  readonly policyIds: readonly string[];
  readonly mutualTls: boolean;
  /** The traffic policy rules, excluding the rule that enforces `policyIds`. */
  readonly rules: readonly unknown[];
  /** Plans to replace the traffic policy with `DENY_ALL_RULE`. */
  denyAll(): void;
}

const hasFilterAction = (rules: unknown): boolean => FILTER_ACTION_PATTERN.test(JSON.stringify(rules ?? null));
const isDenyAll = ({ rules: [first] }: RouteConfiguration): boolean =>
  isRecord(first) && first.name === DENY_ALL_RULE_NAME && hasFilterAction(first);

/** Returns whether the spec lists an IP policy. It reads the unparsed spec, which may be invalid. */
export function requiresIpRestriction({ spec }: TLSEdge): boolean {
  return Boolean(spec?.ipRestriction?.policies?.length);
}

function isMissingProtection(edge: TLSEdge, live: RouteConfiguration): boolean {
  const { mutualTls, policy } = edge.spec ?? {};
  if (requiresIpRestriction(edge) && live.policyIds.length === 0) return true;
  if (mutualTls && !live.mutualTls) return true;
  return policy?.enabled !== false && hasFilterAction(policy) && !hasFilterAction(live.rules);
}

/** Plans to deny all on each of `routes` that lacks a required protection, and warns while any denies all. */
export function denyUnprotectedRoutes(remote: Remote<TLSEdge>, routes: readonly RouteConfiguration[]): void {
  const unprotected = routes.filter((route) => !isDenyAll(route) && isMissingProtection(remote.owner, route));
  for (const route of unprotected) route.denyAll();
  if (unprotected.length === 0 && !routes.some(isDenyAll)) return;
  const message = "All connections are denied until the protection that the spec requires can be applied";
  remote.problems.push(warning("Closed", message));
}
