/** From the host entries of a spec, each `host` or `host+secret`, to the hosts that its namespace may serve. */
import type { HostOwnership } from "../../../lib/host_ownership/mod.ts";
import { type KubeObject, normalizeHostName } from "../../../lib/kube/mod.ts";
import type { Problem } from "../../../lib/mod.ts";
import { createFieldError } from "../../../lib/schema/mod.ts";
import { type HostEntry, parseHostEntry } from "../api/hosts.ts";
import type { Owner } from "../resources/owner.ts";
import { isStandardRouting } from "./registry.ts";
import type { Host } from "./route_config.ts";

/**
 * Parses `entries`, the list at `field`. A repeated host keeps its first index and takes the later entry's Secret.
 * Throws `InvalidInput`.
 */
export function parseHostEntries(
  entries: readonly string[],
  field: string,
  owner: Pick<Owner, "name" | "profile">,
): HostEntry[] {
  const entriesByName = new Map<string, HostEntry>();
  for (const [index, rawEntry] of entries.entries()) {
    const entry = parseHostEntry(rawEntry, `${field}[${index}]`, owner.profile.acceptsUpperCaseHosts, owner.name);
    if (entriesByName.get(entry.name)?.secret) {
      throw createFieldError(`${field}[${index}]`, rawEntry, "repeats a host that has a Secret");
    }
    entriesByName.set(entry.name, entry);
  }
  return [...entriesByName.values()];
}

/** Returns the normalized host names of `entries`, an unvalidated entry or list of entries. */
export function extractHostNames(entries: unknown): string[] {
  return [entries].flat().flatMap((entry) =>
    typeof entry === "string" ? normalizeHostName(entry.split("+")[0] ?? "") : []
  );
}

export interface ClaimedHosts {
  readonly hosts: Host[];
  /** By host name, the other objects of the namespace that request the host. */
  readonly sameNamespaceClaimants: ReadonlyMap<string, readonly KubeObject[]>;
}

/**
 * Reserves and returns the hosts of `entries` that `owner` may serve, and appends a problem at `field` for each
 * conflict.
 */
export function claimHosts(
  owner: Owner,
  entries: readonly HostEntry[],
  field: string,
  ownership: HostOwnership,
  problems: Problem[],
): ClaimedHosts {
  const sameNamespaceClaimants = new Map<string, readonly KubeObject[]>();
  const hosts = entries.flatMap((entry): Host[] => {
    const decision = ownership.decide(owner.object, entry.name);
    ownership.reserveHost(owner.object, entry.name, decision);
    const { state, problem, sameNamespaceRequesters } = decision;
    if (problem) problems.push({ ...problem, message: `${field}: ${problem.message}`, field });
    if (state === "refused") return [];
    sameNamespaceClaimants.set(entry.name, sameNamespaceRequesters);
    const isInternal = owner.cluster.internalDomains.some((domain) => entry.name.endsWith(`.${domain}`));
    return [{ ...entry, isInternal, isContested: state === "contested" }];
  });
  return { hosts, sameNamespaceClaimants };
}

/**
 * Throws `InvalidInput` if `provider` selects Istio's Gateway API, which serves only namespaces in the mesh, outside
 * it.
 */
export function requireMeshForStandard({ settings, mesh, namespace, namespaceLabels }: Owner, provider: string): void {
  if (!isStandardRouting(settings, provider) || !mesh.excludesNamespace || !namespaceLabels) return;
  const rule = `needs namespace ${namespace} to be in the mesh. Label it istio.io/rev or istio.io/dataplane-mode`;
  throw createFieldError("spec.routingProvider", provider, rule, "NamespaceNotInMesh");
}
