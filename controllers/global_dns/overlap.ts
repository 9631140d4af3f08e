/**
 * Prevents two providers from publishing the same names. A provider keeps the scope of its existing Deployment; if
 * several providers request a new scope, the oldest gets it. Lookups are by domain, so a change enqueues only the
 * providers of parent domains and subdomains.
 */
import { compareByCreationTime, Deployment, getObjectKey, isSuspended, parseObjectKey } from "../../lib/kube/mod.ts";
import { defineIndex } from "../../lib/mod.ts";
import { memoize } from "../../lib/util/mod.ts";
import { buildAccountFlags, parseAccount } from "./account.ts";
import { formatArguments, getContainerArguments, getFlagValues } from "./flags.ts";
import { type Cache, Provider } from "./kinds.ts";
import { getWorkloadName, getWorkloadOwnerKey } from "./names.ts";
import { supportsZoneIdFilter } from "./vendors.ts";

/** The DNS names that one external-dns instance may write. */
export interface DnsScope {
  /** The vendor and the zone type. */
  readonly zoneClass: string;
  /** An empty string selects all domains. */
  readonly domain: string;
  readonly excluded: readonly string[];
  /** An empty list selects all zones. */
  readonly zoneIds: readonly string[];
}

export function parseDnsScope(args: readonly string[]): DnsScope {
  const [provider = ""] = getFlagValues(args, "provider");
  return {
    zoneClass: [provider, ...getFlagValues(args, "aws-zone-type")].join(" "),
    domain: getFlagValues(args, "domain-filter")[0] ?? "",
    excluded: getFlagValues(args, "exclude-domains"),
    zoneIds: supportsZoneIdFilter(provider) ? getFlagValues(args, "zone-id-filter") : [],
  };
}

const isWithinDomain = (name: string, domain: string): boolean => domain === "" || `.${name}`.endsWith(`.${domain}`);

function containsDomain(outer: DnsScope, { domain }: DnsScope): boolean {
  return isWithinDomain(domain, outer.domain) && !outer.excluded.some((excluded) => isWithinDomain(domain, excluded));
}

/** Returns whether two scopes can select the same zone. external-dns matches a zone id filter as a suffix. */
function hasCommonZone({ zoneIds: a }: DnsScope, { zoneIds: b }: DnsScope): boolean {
  return a.length === 0 || b.length === 0 ||
    a.some((first) => b.some((other) => first.endsWith(other) || other.endsWith(first)));
}

export function hasOverlap(a: DnsScope | undefined, b: DnsScope | undefined): boolean {
  return a !== undefined && b !== undefined && a.zoneClass === b.zoneClass &&
    (containsDomain(a, b) || containsDomain(b, a)) &&
    hasCommonZone(a, b);
}

function listParentDomains(domain: string): string[] {
  const labels = domain ? domain.split(".") : [];
  return labels.map((_, i) => labels.slice(i + 1).join("."));
}

/** Returns the keys under which a scope is indexed. */
export function getIndexKeys({ zoneClass, domain }: DnsScope): string[] {
  return [`${zoneClass} at ${domain}`, ...listParentDomains(domain).map((parent) => `${zoneClass} below ${parent}`)];
}

/** Returns the keys to look up in order to find every scope that overlaps the provided one. */
export function getLookupKeys({ zoneClass, domain }: DnsScope): string[] {
  return [
    `${zoneClass} below ${domain}`,
    ...[domain, ...listParentDomains(domain)].map((name) => `${zoneClass} at ${name}`),
  ];
}

/** Returns the scope that the provider's spec requests. Throws for an invalid spec, which is then not indexed. */
const getDesiredScope = memoize((provider: Provider) => {
  const account = provider.metadata.deletionTimestamp || isSuspended(provider) ? undefined : parseAccount(provider);
  return account && parseDnsScope(formatArguments(buildAccountFlags(account)));
});
const getDeploymentScope = memoize((deployment: Deployment) =>
  getWorkloadOwnerKey(deployment) ? parseDnsScope(getContainerArguments(deployment)) : undefined
);

const prefixWithNamespace = (namespace: string | undefined, keys: string[]): string[] =>
  keys.map((key) => `${namespace} ${key}`);
const providersByScope = defineIndex(Provider, (provider: Provider) => {
  const desiredScope = getDesiredScope(provider);
  return desiredScope ? prefixWithNamespace(provider.metadata.namespace, getIndexKeys(desiredScope)) : [];
});
const deploymentsByScope = defineIndex(Deployment, (deployment: Deployment) => {
  const scope = getDeploymentScope(deployment);
  return scope ? getIndexKeys(scope) : [];
});

function getLiveScope({ metadata }: Provider, cache: Cache): DnsScope | undefined {
  const deployment = cache.get(Deployment, { namespace: metadata.namespace, name: getWorkloadName(metadata) });
  return deployment && getDeploymentScope(deployment);
}

/** Returns the names of the other providers whose Deployments overlap `desiredScope`. */
function findActiveConflicts(provider: Provider, desiredScope: DnsScope, cache: Cache): string[] {
  const liveScope = getLiveScope(provider, cache);
  return getLookupKeys(desiredScope).flatMap((key) => cache.find(deploymentsByScope, key)).flatMap((deployment) => {
    const owner = getWorkloadOwnerKey(deployment) ?? "";
    const otherScope = getDeploymentScope(deployment);
    if (owner === getObjectKey(provider.metadata) || !hasOverlap(desiredScope, otherScope)) return [];
    // If both Deployments already overlap, the older provider takes precedence.
    const other = hasOverlap(liveScope, otherScope) ? cache.get(Provider, parseObjectKey(owner)) : undefined;
    return other && compareByCreationTime(provider, other) < 0 ? [] : [parseObjectKey(owner).name];
  });
}

/** Returns the name of an overlapping provider that takes precedence over `provider`, or `undefined`. */
export function findConflictingProvider(provider: Provider, cache: Cache): string | undefined {
  const desiredScope = getDesiredScope(provider);
  if (!desiredScope) return undefined;
  const [activeConflict] = findActiveConflicts(provider, desiredScope, cache).sort();
  if (activeConflict) return activeConflict;
  const liveScope = getLiveScope(provider, cache);
  const keys = prefixWithNamespace(provider.metadata.namespace, getLookupKeys(desiredScope));
  const olderProviders = keys.flatMap((key) => cache.find(providersByScope, key)).filter((other) =>
    compareByCreationTime(other, provider) < 0
  );
  return olderProviders.sort(compareByCreationTime).find((older) => {
    const otherScope = getDesiredScope(older);
    // An older provider whose own scope is rejected does not block this one.
    return otherScope && hasOverlap(desiredScope, otherScope) && !hasOverlap(liveScope, otherScope) &&
      findActiveConflicts(older, otherScope, cache).length === 0;
  })?.metadata.name;
}
