/** Reports configurations that are merged as requested but will not behave as their author expects. */
import { getControllerRef, type Ingress } from "../../lib/kube/mod.ts";
import { missing, type Problem, warning } from "../../lib/mod.ts";
import { getOwn, quote } from "../../lib/util/mod.ts";
import { reportUnknownKeys, WILDCARD_KEY } from "./config.ts";
import type { Cache, GroupState } from "./group.ts";
import { getOwners } from "./membership.ts";
import { type Bucket, countBucketSlots, type Placement } from "./placement.ts";
import type { MergedResult } from "./result.ts";
import { UNKNOWN_SOURCES } from "./member_records.ts";
import { getHosts, isSource, type Source } from "./source.ts";
import { isUnclaimed, resultsByMember } from "./takeover.ts";
import { isWildcardAmbiguous } from "./tls.ts";

const ISSUER_ANNOTATIONS = ["cert-manager.io/issuer", "cert-manager.io/cluster-issuer", "kubernetes.io/tls-acme"];

interface SourceClaim {
  readonly key: string;
  readonly value: string;
  readonly source: Source;
}

/**
 * Returns one warning with `reason` for each source that has a claim whose value differs from the first claim for the
 * same key. `formatMessage` receives both claims.
 */
function reportConflicts(
  claims: readonly SourceClaim[],
  reason: string,
  formatMessage: (claim: SourceClaim, first: SourceClaim) => string,
): Problem[] {
  const firstClaims = new Map<string, SourceClaim>();
  const problems = new Map<Source, Problem>();
  for (const claim of claims) {
    const first = firstClaims.get(claim.key);
    if (!first) firstClaims.set(claim.key, claim);
    else if (first.value !== claim.value && !problems.has(claim.source)) {
      problems.set(claim.source, warning(reason, formatMessage(claim, first), claim.source.ingress));
    }
  }
  return [...problems.values()];
}

function listResultClaims(buckets: readonly Bucket[], getKeys: (source: Source) => string[]): SourceClaim[] {
  return buckets.flatMap(({ name: value, sources }) =>
    sources.flatMap((source) => getKeys(source).map((key) => ({ key, value, source })))
  );
}

function reportDuplicates(buckets: readonly Bucket[]): Problem[] {
  return reportConflicts(
    listResultClaims(buckets, ({ name, isRetained }) => isRetained ? [] : [name]),
    "DuplicateResult",
    ({ value }, first) => `The Ingress is in both ${first.value} and ${value}. Each may be in DNS, so both are updated`,
  );
}

function reportSplitHosts(buckets: readonly Bucket[]): Problem[] {
  return reportConflicts(
    listResultClaims(buckets, getHosts),
    "HostSplit",
    ({ key, value }, first) =>
      `Host ${key} is served by both ${first.value} and ${value}, so DNS may reach only some of its paths`,
  );
}

function reportRetainedRoutes({ name, live, sources }: Bucket): Problem[] {
  const names = sources.filter(({ isRetained }) => isRetained).map(({ name }) =>
    name === UNKNOWN_SOURCES ? "unknown" : name
  );
  if (names.length === 0) return [];
  const message = `Ingress ${name} keeps the paths of sources that were orphaned or are not yet restored: ` +
    `${names.join(", ")}. Create them again, or remove their paths from it by hand`;
  return [warning("RoutesKept", message, live)];
}

function reportTlsProblems({ bucket, result }: MergedResult): Problem[] {
  const secrets = (result.spec?.tls ?? []).map(({ secretName }) => secretName);
  const used = new Set(secrets);
  const claims = bucket.sources.flatMap((source) =>
    source.tls.filter(({ secretName }) => used.has(secretName))
      .flatMap(({ hosts, secretName }) => (hosts ?? []).map((key) => ({ key, value: secretName ?? "", source })))
  );
  const repeatedMessage = `Ingress ${bucket.name} names a Secret in several TLS entries, which cert-manager rejects. ` +
    "They become one entry when a member's TLS next changes";
  return [
    ...used.size < secrets.length ? [warning("SecretRepeated", repeatedMessage, bucket.live)] : [],
    ...reportConflicts(
      claims,
      "SecretConflict",
      ({ key, value }, first) =>
        `Host ${key} has Secret ${quote(value)} here, but ${quote(first.value)} in Ingress ${first.source.name}`,
    ),
  ];
}

/**
 * Returns a warning for each source whose Secret is also in another result. cert-manager binds a Secret's Certificate
 * to one Ingress, so the hosts of the other get no certificate.
 */
function reportSplitSecrets(merged: readonly MergedResult[]): Problem[] {
  const claims = merged.flatMap(({ bucket, result: { metadata, spec } }) => {
    if (!ISSUER_ANNOTATIONS.some((key) => getOwn(metadata.annotations, key))) return [];
    const used = new Set(spec?.tls?.map(({ secretName }) => secretName));
    return listResultClaims(
      [bucket],
      ({ tls }) => tls.flatMap(({ secretName: name }) => name && used.has(name) ? name : []),
    );
  });
  return reportConflicts(
    claims,
    "SecretSplit",
    ({ key, value }, first) =>
      `Secret ${key} is named in both ${first.value} and ${value}, and cert-manager issues it for only one of them`,
  );
}

function reportOverCapacity(bucket: Bucket): Problem[] {
  const { name, live, capacity, sources } = bucket;
  const slots = countBucketSlots(bucket);
  if (slots <= capacity) return [];
  const message = `Ingress ${name} uses ${slots} slots, above the maximum of ${capacity}. No source is split or moved`;
  return [warning("OverCapacity", message, sources.length === 1 ? sources[0]?.ingress : live)];
}

function reportUnusedBackends({ bucket, result }: MergedResult): Problem[] {
  const message = "spec.defaultBackend is not merged. Set the ConfigMap's key backend, or use-source-backend";
  return bucket.sources.filter(({ defaultBackend }) => defaultBackend && defaultBackend !== result.spec?.defaultBackend)
    .map(({ ingress }) => warning("BackendIgnored", message, ingress));
}

function reportResultProblems({ name, live }: Bucket, sourceClass: string): Problem[] {
  const owner = live && getControllerRef(live);
  if (owner) {
    return [
      warning("NameConflict", `Ingress ${name} belongs to ${owner.kind} ${owner.name}, so it is not modified`, live),
    ];
  }
  const message =
    `Ingress ${name} has the class of sources, ${quote(sourceClass)}, perhaps as the cluster's default. ` +
    "Set the ConfigMap's key ingressClassName";
  return live?.spec?.ingressClassName === sourceClass ? [warning("ClassNotServed", message, live)] : [];
}

export function reportGroupProblems(
  { config, configMap }: GroupState,
  { buckets, unplaced }: Placement,
  merged: readonly MergedResult[],
  sourceClass: string,
): Problem[] {
  const ambiguousMessage = `Key ${WILDCARD_KEY} is ${quote(config?.wildcard)}, not exactly "true" or "false". ` +
    "Until it is, no existing result turns wildcard TLS on or off";
  return [
    ...config && isWildcardAmbiguous(config) ? [warning("InvalidConfig", ambiguousMessage, configMap)] : [],
    ...config && configMap ? reportUnknownKeys(configMap) : [],
    ...unplaced.map(({ ingress }) =>
      warning("NoRules", "The Ingress has no spec.rules, so it waits until a result has room for it", ingress)
    ),
    ...reportDuplicates(buckets),
    ...reportSplitHosts(buckets),
    ...buckets.flatMap(reportOverCapacity),
    ...buckets.flatMap(reportRetainedRoutes),
    ...merged.flatMap(({ problems }) => problems),
    ...buckets.flatMap((bucket) => reportResultProblems(bucket, sourceClass)),
    ...merged.flatMap(reportUnusedBackends),
    ...merged.flatMap(reportTlsProblems),
    ...reportSplitSecrets(merged),
  ];
}

/** Returns a problem for each result of a group whose ConfigMap does not exist. */
export function reportOrphans({ name, configMap, results }: GroupState): Problem[] {
  if (configMap) return [];
  return results.filter((result) => !isUnclaimed(result)).map((result) =>
    missing("ConfigMissing", `There is no ConfigMap ${quote(name)}, so its results are frozen`, result)
  );
}

/**
 * Returns a warning for each of the `unclaimed` results that no source depends on. They are never deleted, because they
 * do not record their group.
 */
export function reportAbandoned(unclaimed: readonly Ingress[], cache: Cache, sourceClass: string): Problem[] {
  const isDependent = (owner: Ingress): boolean =>
    isSource(owner, sourceClass) && cache.find(resultsByMember, owner.metadata.uid).length === 0;
  return unclaimed.filter((result) => !getOwners(result, cache).some(isDependent)).map((result) => {
    const message =
      `Ingress ${result.metadata.name} is an older result whose sources are deleted or in other results. ` +
      "It is not updated: delete it once no DNS record points at it";
    return warning("Leftover", message, result);
  });
}
