/**
 * Retains the routes of sources that were deleted with the orphan policy or are not yet restored from a backup, and
 * reassigns the routes when those sources are recreated.
 *
 * Limit: if one of several sources of a result is deleted while Portico is stopped, the garbage collector produces the
 * same objects for every deletion policy. Portico treats that as a cascading deletion.
 */
import { getLoadBalancerAddresses } from "../../lib/diagnostics/mod.ts";
import { getAppliedHash, getObjectKey, Ingress, type ObjectRef } from "../../lib/kube/mod.ts";
import { Reservations } from "../../lib/util/mod.ts";
import {
  computeDigest,
  getRouteDigests,
  getRuleDigests,
  type MemberRecord,
  parseMemberRecords,
  UNKNOWN_SOURCES,
} from "./member_records.ts";
import { getMergedRoutes } from "./merged_routes.ts";
import { getRouteKey, splitRules } from "./rules.ts";
import { getRoutes, type Source } from "./source.ts";
import { getSourceReferences } from "./takeover.ts";

const MAX_ENTRIES = 100_000;

/** Returns whether the Ingress is being deleted with `--cascade=orphan`. */
export function isOrphaning({ metadata }: Ingress): boolean {
  return metadata.deletionTimestamp !== undefined && (metadata.finalizers?.includes("orphan") ?? false);
}

/** Reserves the routes of each orphaned source until an Ingress with the same name is created. */
export class OrphanedSources {
  /** Has the `namespace/name` of each Ingress whose last observed deletion used the orphan policy. */
  readonly #reservations = new Reservations<boolean>(MAX_ENTRIES);

  /**
   * Must be called with every version of every Ingress, because the `orphan` finalizer can be added and removed between
   * two reconciles.
   */
  recordVersion(ingress: Ingress): void {
    const key = getObjectKey(ingress.metadata);
    if (isOrphaning(ingress)) this.#reservations.reserve(key, true);
    else if (!ingress.metadata.deletionTimestamp) this.#reservations.release(key);
  }

  isOrphaned(source: ObjectRef): boolean {
    return this.#reservations.getOwner(getObjectKey(source)) !== undefined;
  }
}

/**
 * Returns whether all source references of `result` were removed or invalidated, by an orphaning deletion or a restore.
 * `owners` has the references that still resolve, and `named` has the group's sources by name.
 */
export function isDetached(result: Ingress, owners: readonly Ingress[], named: ReadonlyMap<string, Source>): boolean {
  if (owners.length > 0) return false;
  const { ownerReferences = [], managers = [] } = result.metadata;
  if (!ownerReferences.some(({ kind }) => kind === Ingress.kind)) return true;
  const isCopy = getAppliedHash(result) !== undefined && !managers.some(({ name }) => name === "portico");
  return isCopy ||
    (getLoadBalancerAddresses(result).length === 0 && getSourceReferences(result).some(({ name }) => named.has(name)));
}

/**
 * Returns the member records of `result`, with `isRetained` set for orphaned sources, or for all if `detached` is true.
 * If the result has no records, its routes are recorded under `UNKNOWN_SOURCES`.
 */
export function readMemberRecords(
  result: Ingress,
  detached: boolean,
  orphaned: OrphanedSources,
): Map<string, MemberRecord> {
  const memberRecords = parseMemberRecords(result);
  const wasOrphaned = (name: string): boolean => orphaned.isOrphaned({ namespace: result.metadata.namespace, name });
  for (const [name, entry] of memberRecords) {
    if (detached || wasOrphaned(name)) memberRecords.set(name, { ...entry, isRetained: true });
  }
  const isUnrecorded = [...memberRecords.keys()].every((name) => name === UNKNOWN_SOURCES);
  if (isUnrecorded && (detached || getSourceReferences(result).some(({ name }) => wasOrphaned(name)))) {
    memberRecords.set(UNKNOWN_SOURCES, {
      priority: 0n,
      digests: new Set(getRouteDigests(getRoutes(result))),
      isRetained: true,
    });
  }
  return memberRecords;
}

/**
 * Maps each of `sources` to the index in `recordsByResult` of the result whose `UNKNOWN_SOURCES` record has most of its
 * routes. A source without a match is omitted.
 */
export function matchByRoutes(
  sources: readonly Source[],
  recordsByResult: readonly ReadonlyMap<string, MemberRecord>[],
): Map<Source, number> {
  const resultIndexes = new Map<string, number[]>();
  for (const [index, memberRecords] of recordsByResult.entries()) {
    for (const digest of memberRecords.get(UNKNOWN_SOURCES)?.digests ?? []) {
      resultIndexes.getOrInsert(digest, []).push(index);
    }
  }
  if (resultIndexes.size === 0) return new Map();
  return new Map(sources.flatMap((source) => {
    const matchesByIndex = Map.groupBy(
      getRuleDigests(source).flatMap((digest) => resultIndexes.get(digest) ?? []),
      (index) => index,
    );
    const [best] = [...matchesByIndex].sort(([a, matchesA], [b, matchesB]) =>
      matchesB.length - matchesA.length || a - b
    );
    return best ? [[source, best[0]] as const] : [];
  }));
}

/**
 * Returns a `Source` for each deleted source whose routes `result` retains. A route that one of `members` requests is
 * attributed to that member instead.
 */
export function getRetainedSources(
  result: Ingress,
  memberRecords: ReadonlyMap<string, MemberRecord>,
  members: readonly Source[],
  owners: readonly Ingress[],
): Source[] {
  const present = new Set([...members.map(({ name }) => name), ...owners.map(({ metadata }) => metadata.name)]);
  const absent = [...memberRecords].filter(([name, { isRetained }]) => isRetained && !present.has(name));
  if (absent.length === 0) return [];
  const live = getMergedRoutes(result);
  const requested = new Set(members.flatMap(getRouteDigests));
  const claimed = new Set(members.flatMap(({ rules }) => splitRules(rules)).map(getRouteKey));
  const liveRules = live.rules
    .map((rule) => ({ rule, digest: computeDigest(rule) })).filter(({ digest }) => !requested.has(digest));
  const liveTls = live.tls
    .map((entry) => ({ entry, entryDigests: [entry, { secretName: entry.secretName }].map(computeDigest) }));
  return absent.flatMap(([name, { priority, digests }]) => {
    const rules = liveRules.filter(({ digest }) => digests.has(digest)).map(({ rule }) => rule)
      .filter((rule) => name !== UNKNOWN_SOURCES || !claimed.has(getRouteKey(rule)));
    const tls = liveTls.filter(({ entryDigests }) => entryDigests.some((digest) => digests.has(digest)))
      .map(({ entry }) => entry);
    const hadBackend = name !== UNKNOWN_SOURCES && live.defaultBackend &&
      digests.has(computeDigest(live.defaultBackend));
    const defaultBackend = hadBackend ? live.defaultBackend : undefined;
    if (rules.length === 0 && !defaultBackend) return [];
    return [{ ingress: result, name, priority, rules, tls, defaultBackend, isRetained: true }];
  });
}
