/** Resolves a group's membership: the members that remain in their results, and the candidates that may join one. */
import { ConfigMap, getControllerRef, Ingress, isSuspended } from "../../lib/kube/mod.ts";
import { invalid, missing, type Problem, warning } from "../../lib/mod.ts";
import { quote } from "../../lib/util/mod.ts";
import { CONFIG, FROM_CONFIG, getAnnotation, hasAnyAnnotation } from "./annotations.ts";
import type { DanglingReferences } from "./dangling_references.ts";
import type { Cache, GroupState } from "./group.ts";
import type { IgnoreHistory } from "./ignore_history.ts";
import { getCapacity } from "./names.ts";
import type { Settings } from "./options.ts";
import {
  getRetainedSources,
  isDetached,
  isOrphaning,
  matchByRoutes,
  type OrphanedSources,
  readMemberRecords,
} from "./orphans.ts";
import type { Bucket } from "./placement.ts";
import { compareMergeOrder, isSource, readSource, type Source } from "./source.ts";
import { restoreSuspendedRoutes } from "./suspension.ts";
import { getSourceReferences, mayServeOtherClass, resultsByMember } from "./takeover.ts";

interface Membership {
  readonly buckets: readonly Bucket[];
  readonly candidates: readonly Source[];
  readonly problems: readonly Problem[];
}

/** The state that outlives a reconcile. It is only in memory. */
export interface MembershipHistory {
  readonly ignored: IgnoreHistory;
  readonly dangling: DanglingReferences;
  readonly orphaned: OrphanedSources;
}

interface MembershipContext {
  readonly cache: Cache;
  readonly options: Settings;
  readonly service: MembershipHistory;
}

/** Returns the flag that prevents `source` from joining a result, or `undefined` if none does. */
function getExcludingFlag(source: Ingress, { ingressSelector, ingressWatchIgnore }: Settings): string | undefined {
  if (ingressSelector?.(source.metadata.labels) === false) return "--ingress-selector";
  return hasAnyAnnotation(source, ingressWatchIgnore) ? "--ingress-watch-ignore" : undefined;
}

function canJoin({ ingress, error }: Source, settings: Settings): boolean {
  return !error && !getExcludingFlag(ingress, settings) && !isSuspended(ingress) && !ingress.metadata.deletionTimestamp;
}

/**
 * Returns the existing Ingresses that the owner references of `result` identify. `known` is searched by name before
 * `cache`.
 */
export function getOwners(result: Ingress, cache: Cache, known?: ReadonlyMap<string, Ingress>): Ingress[] {
  const { namespace } = result.metadata;
  const owners = getSourceReferences(result).flatMap(({ name, uid }) => {
    const owner = known?.get(name) ?? cache.get(Ingress, { namespace, name });
    return owner?.metadata.uid === uid ? [owner] : [];
  });
  return [...new Set(owners)];
}

/**
 * Returns whether the bucket's result must not be written, because it is suspended or has another controller as its
 * owner.
 */
export function isReadOnly({ live }: Pick<Bucket, "live">): boolean {
  return live !== undefined && (isSuspended(live) || getControllerRef(live) !== undefined);
}

/**
 * Returns whether `owner` remains in its result in `group`. A member that names another group leaves only after a
 * result of that group includes it, so a mistyped name removes no route.
 */
function shouldRemain(owner: Ingress, group: string, { cache, options, service }: MembershipContext): boolean {
  if (isSuspended(owner)) return true;
  if (!isSource(owner, options.ingressClass) || service.ignored.hasGainedAnnotation(owner)) return false;
  const named = getAnnotation(owner, CONFIG);
  return named === group ||
    !cache.find(resultsByMember, owner.metadata.uid).some((result) => getAnnotation(result, FROM_CONFIG) === named);
}

function reportMember(
  { ingress, isRetained }: Source,
  result: string,
  group: GroupState,
  context: MembershipContext,
): Problem[] {
  if (isRetained) return [];
  const named = getAnnotation(ingress, CONFIG);
  const isConfigMissing = named !== group.name &&
    !context.cache.get(ConfigMap, { namespace: group.namespace, name: named ?? "" });
  const flag = getExcludingFlag(ingress, context.options);
  const cause = isConfigMissing
    ? `annotation ${CONFIG} is ${quote(named)}, which is not the name of a ConfigMap`
    : flag && `${flag} excludes it`;
  if (!cause || isSuspended(ingress)) return [];
  return [
    warning(
      "MemberKept",
      `The Ingress remains in ${result} so that its routes are retained, although ${cause}`,
      ingress,
    ),
  ];
}

function reportSource({ ingress, error }: Source, { name, configMap }: GroupState): Problem[] {
  const problems = error ? [error] : [];
  if (!name) problems.push(invalid("ConfigNotNamed", `Annotation ${CONFIG} must name a ConfigMap`, ingress));
  else if (!configMap) {
    problems.push(
      missing("ConfigMissing", `Annotation ${CONFIG} is ${quote(name)}, but there is no such ConfigMap`, ingress),
    );
  }
  return problems;
}

/**
 * Returns the buckets, candidates and problems of `group`. `named` has the sources whose annotation names the group.
 */
export function resolveMembership(
  group: GroupState,
  named: readonly Ingress[],
  context: MembershipContext,
): Membership {
  const { cache, options, service } = context;
  const byName = new Map(named.map((ingress) => [ingress.metadata.name, ingress]));
  const sources = new Map(named.map((ingress) => [ingress, readSource(ingress)]));

  const activeSources = new Map(
    [...sources.values()].filter(({ ingress }) => !ingress.metadata.deletionTimestamp)
      .map((source) => [source.name, source]),
  );

  const results = group.results.map((live) => {
    const referenced = getOwners(live, cache, byName);
    const detached = isDetached(live, referenced, activeSources);
    const memberRecords = readMemberRecords(live, detached, service.orphaned);
    const names = [...memberRecords.keys(), ...getSourceReferences(live).map(({ name }) => name)];
    // A restored or recreated source has a new uid, so it is matched to its result by name.
    const recreatedSources = names.flatMap((name) => activeSources.get(name)?.ingress ?? []);
    const owners = [...new Set([...referenced, ...recreatedSources])].filter((owner) => !isOrphaning(owner));
    return {
      live,
      memberRecords,
      owners,
      dangling: detached ? [] : service.dangling.getRetained(live, referenced),
    };
  });
  const assigned = new Set(results.flatMap(({ owners }) => owners));
  const unassigned = [...activeSources.values()].filter(({ ingress }) => !assigned.has(ingress));
  for (
    const [{ ingress }, index] of matchByRoutes(unassigned, results.map(({ memberRecords }) => memberRecords))
  ) {
    results[index]?.owners.push(ingress);
  }

  const buckets = results.map(({ live, memberRecords, owners, dangling }): Bucket => {
    const { name } = live.metadata;
    const remaining = owners.filter((owner) => shouldRemain(owner, group.name, context));
    const members = remaining.map((owner) => sources.get(owner) ?? readSource(owner)).sort(compareMergeOrder);
    const retained = getRetainedSources(live, memberRecords, members, owners);
    return {
      name,
      live,
      capacity: getCapacity(name, group.name, options.ingressMaxSlots),
      sources: restoreSuspendedRoutes([...members, ...retained], live).toSorted(compareMergeOrder),
      dangling,
      isClosed: isReadOnly({ live }) || mayServeOtherClass(live, owners, options.ingressClass),
    };
  });
  const members = new Set(buckets.flatMap(({ sources }) => sources.map(({ ingress }) => ingress)));
  const relevantSources = [...sources.values()].sort(compareMergeOrder)
    .filter(({ ingress }) => !isSuspended(ingress) && (members.has(ingress) || !getExcludingFlag(ingress, options)));
  const candidates = relevantSources.filter((source) => !members.has(source.ingress) && canJoin(source, options));
  const problems = [
    ...relevantSources.flatMap((source) => reportSource(source, group)),
    ...buckets.flatMap(({ name, sources }) => sources.flatMap((source) => reportMember(source, name, group, context))),
  ];
  return { buckets, candidates, problems };
}

/** Stores in `history` what later reconciles need to know about a result of `resolveMembership`. */
export function recordMembership({ buckets, candidates }: Membership, history: MembershipHistory): void {
  const members = buckets.flatMap(({ sources }) => sources);
  for (const { ingress } of [...members, ...candidates]) history.ignored.recordSource(ingress);
  history.dangling.reserveReferences(buckets.flatMap(({ dangling = [] }) => dangling));
}
