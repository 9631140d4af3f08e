/** Parses an IPPolicy's rules and determines the order in which to change them. */
import ipaddr from "ipaddr.js";
import { createFieldError, parseInput } from "../../../lib/schema/mod.ts";
import type { Rule } from "../api/resources.ts";
import { type IPPolicy, ipPolicySpec } from "../kinds.ts";
import {
  assertMaxLength,
  buildDescriptiveFields,
  type DescriptiveFields,
  rejectUnknownFields,
  stringifyMetadata,
} from "../spec.ts";
import { memoize } from "../../../lib/util/mod.ts";

const MAX_RULES = 2000;

export interface DesiredRule extends DescriptiveFields {
  readonly cidr: string;
  readonly action: "allow" | "deny";
}

export interface PolicySpec {
  readonly descriptiveFields: DescriptiveFields;
  readonly rules: readonly DesiredRule[];
}

export type RuleChange =
  | { readonly verb: "create"; readonly desired: DesiredRule }
  | { readonly verb: "delete"; readonly live: Rule };

/**
 * Returns the canonical form of the CIDR `value`, or `undefined` if it is invalid. Octal and short IPv4 forms are
 * invalid, because ngrok rejects them although ipaddr.js accepts them.
 */
function normalizeCidr(value: string): string | undefined {
  const cidr = value.trim();
  if (!ipaddr.IPv4.isValidCIDRFourPartDecimal(cidr) && (!ipaddr.IPv6.isValidCIDR(cidr) || cidr.includes("%"))) return;
  const [address, bits] = ipaddr.parseCIDR(cidr);
  return `${address}/${bits}`;
}

/** Returns the canonical CIDR of `rule`. It is memoized, because every TLSEdge reads the rules of its policies. */
export const getNormalizedCidr: (rule: Rule) => string = memoize(({ cidr }) => normalizeCidr(cidr) ?? cidr);
/** Returns the parsed spec of `policy`, memoized per object version. Throws `InvalidInput`. */
export const getPolicySpec: (policy: IPPolicy) => PolicySpec = memoize(parseSpec);

function parseCidr(field: string, value: string | undefined): string {
  if (value === undefined) throw createFieldError(field, undefined, "is required");
  const cidr = normalizeCidr(value);
  if (!cidr) throw createFieldError(field, value, "is not a range such as 203.0.113.0/24 or 203.0.113.7/32");
  const network = (cidr.includes(":") ? ipaddr.IPv6 : ipaddr.IPv4).networkAddressFromCIDR(cidr);
  if (!cidr.startsWith(`${network}/`)) {
    throw createFieldError(field, value, `has host bits set; its range starts at ${network}`);
  }
  return cidr;
}

export function parseSpec(policy: IPPolicy): PolicySpec {
  rejectUnknownFields(policy);
  const { rules = [], ...descriptiveFields } = parseInput(ipPolicySpec, stringifyMetadata(policy.spec));
  assertMaxLength(MAX_RULES, "spec.rules", rules);
  const byRange = new Map<string, DesiredRule>();
  for (const [index, rule] of rules.entries()) {
    const field = `spec.rules[${index}]`;
    const cidr = parseCidr(`${field}.cidr`, rule.cidr);
    if (!rule.action) throw createFieldError(`${field}.action`, undefined, "is required: allow or deny");
    if (byRange.get(cidr)?.action !== "deny") {
      byRange.set(cidr, { cidr, action: rule.action, ...buildDescriptiveFields(field, rule) });
    }
  }
  return { descriptiveFields: buildDescriptiveFields("spec", descriptiveFields, policy), rules: [...byRange.values()] };
}

/**
 * Returns the address family followed by the prefix bits of `cidr`. Two ranges overlap if one result is a prefix of the
 * other.
 */
function getPrefixBits(cidr: string): string {
  if (!ipaddr.isValidCIDR(cidr)) return cidr;
  const [address, length] = ipaddr.parseCIDR(cidr);
  const bits = address.toByteArray().map((byte) => byte.toString(2).padStart(8, "0")).join("");
  return address.kind() + bits.slice(0, length);
}

/** Splits `rules` into those that overlap a rule in `others` and those that do not. */
function partitionByOverlap<R extends { readonly cidr: string }>(
  rules: readonly R[],
  others: readonly { readonly cidr: string }[],
): { overlapping?: readonly R[]; apart?: readonly R[] } {
  if (rules.length === 0 || others.length === 0) return { apart: rules };
  const prefixes = others.map(({ cidr }) => getPrefixBits(cidr));
  return Object.groupBy(rules, ({ cidr }) => {
    const prefix = getPrefixBits(cidr);
    return prefixes.some((other) => prefix.startsWith(other) || other.startsWith(prefix)) ? "overlapping" : "apart";
  });
}

/**
 * Returns the ordered changes from `live` to `desired`. Deny rules are created before allow rules and deleted after
 * them, so that no intermediate state allows an address that both rule sets deny. A range has at most one rule, and its
 * action cannot be patched. An obsolete allow rule is deleted first, unless a new one overlaps it and must be created
 * first to avoid interrupting its clients.
 */
export function planRuleChanges(desired: readonly DesiredRule[], live: readonly Rule[]): RuleChange[] {
  const liveByRange = new Map(live.map((rule) => [getNormalizedCidr(rule), rule]));
  const retainedRules = new Set(desired.map(({ cidr }) => liveByRange.get(cidr)));
  const getAddedRules = (action: string): DesiredRule[] =>
    desired.filter((rule) => rule.action === action && !liveByRange.has(rule.cidr));
  const toCreations = (rules: readonly DesiredRule[] = []): RuleChange[] =>
    rules.map((desired) => ({ verb: "create", desired }));
  const toDeletions = (rules: readonly Rule[] = []): RuleChange[] => rules.map((live) => ({ verb: "delete", live }));
  const planActionChanges = (action: string): RuleChange[] =>
    desired.flatMap((rule): RuleChange[] => {
      const old = liveByRange.get(rule.cidr);
      if (rule.action !== action || !old || old.action === action) return [];
      return [{ verb: "delete", live: old }, { verb: "create", desired: rule }];
    });
  const getObsoleteRules = (isDeny: boolean): Rule[] =>
    live.filter((rule) => !retainedRules.has(rule) && (rule.action === "deny") === isDeny);
  const revoked = partitionByOverlap(getObsoleteRules(false), getAddedRules("allow"));
  const granted = partitionByOverlap(getAddedRules("allow"), getObsoleteRules(false));
  return [
    toDeletions(revoked.apart),
    toCreations(getAddedRules("deny")),
    planActionChanges("deny"),
    toCreations(granted.overlapping),
    toDeletions(revoked.overlapping),
    planActionChanges("allow"),
    toCreations(granted.apart),
    toDeletions(getObsoleteRules(true)),
  ].flat();
}
