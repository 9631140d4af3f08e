/** Resolves the outbound rules and external hosts of a workload against the rest of the cluster. */
import type { HostOwnership } from "../../../lib/host_ownership/mod.ts";
import { normalizeHostName } from "../../../lib/kube/mod.ts";
import type { Problem } from "../../../lib/mod.ts";
import type { JsonRecord } from "../../../lib/util/mod.ts";
import type { Externals } from "../resources/network/externals.ts";
import type { AccessRuleState, MergedExternal, NetworkInput, Traffic } from "../resources/network/model.ts";
import type { Owner } from "../resources/owner.ts";
import { type EgressCache, resolveEgress } from "./egress.ts";

export interface Outbound {
  readonly traffic: Pick<Traffic, "externals" | "egress" | "foreignHosts">;
  readonly problems: readonly Problem[];
  /** A merge patch of the owner's annotations. */
  readonly annotations: JsonRecord;
  readonly accessRules: AccessRuleState;
}

/** Returns the hosts whose `ip` the gateways must not learn, since they belong to another tenant. */
function findForeignHosts(
  { namespace }: Owner,
  externals: readonly MergedExternal[],
  hosts: HostOwnership,
): Set<string> {
  const isForeignHost = (host: string): boolean =>
    hosts.listRequesters(normalizeHostName(host)).some(({ metadata }) => metadata.namespace !== namespace);
  return new Set(externals.filter(({ host, ip }) => ip && isForeignHost(host)).map(({ host }) => host));
}

/** `isInherited` says that the owner's pods existed before Portico first reconciled it. */
export function resolveOutbound(
  owner: NetworkInput,
  externals: Externals,
  isInherited: boolean,
  { cache, hosts }: { readonly cache: EgressCache; readonly hosts: HostOwnership },
): Outbound {
  const { rules, problems, annotations } = resolveEgress(owner, externals.entries, isInherited, cache);
  const isUnresolved = problems.some(({ level }) => level !== "warning");
  return {
    traffic: {
      externals: externals.entries,
      egress: rules,
      foreignHosts: findForeignHosts(owner, externals.entries, hosts),
    },
    problems: [...problems, ...externals.problems],
    annotations,
    accessRules: isUnresolved ? "internal" : externals.problems.length > 0 ? "external" : "valid",
  };
}
