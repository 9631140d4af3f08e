/**
 * Preserves the routes of a suspended member while the rest of its result is updated. Merged rules do not identify
 * their source, so the result records those routes in an annotation during the suspension.
 */
import { type Ingress, isSuspended } from "../../lib/kube/mod.ts";
import { getOwn, isRecord, type JsonRecord, toCanonicalJson } from "../../lib/util/mod.ts";
import { getAnnotation, SUSPENDED_ROUTES } from "./annotations.ts";
import { getMergedRoutes } from "./merged_routes.ts";
import { mergeRules, splitRules } from "./rules.ts";
import { findMalformedField, parsePriority, type Routes, type Source, splitTls } from "./source.ts";

function parseSuspendedRoutes(result: Ingress): JsonRecord {
  try {
    const record: unknown = JSON.parse(getAnnotation(result, SUSPENDED_ROUTES) ?? "{}");
    return isRecord(record) ? record : {};
  } catch {
    return {};
  }
}

function restoreSuspendedSource(source: Source, record: JsonRecord): Source | undefined {
  const entry = getOwn(record, source.ingress.metadata.uid);
  if (!isRecord(entry) || findMalformedField(entry)) return undefined;
  const { rules = [], tls = [], defaultBackend } = entry as Partial<Routes>;
  return { ...source, rules, tls, defaultBackend, priority: parsePriority(String(entry.priority)) ?? 0n };
}

/**
 * Returns a function that selects a member's items from `live`: those that it still requests, and those that none of
 * `members` requests, because the update that suspended it may also have changed its routes. Only the first call
 * returns the unrequested items.
 */
function createItemSelector<T>(
  live: readonly T[],
  members: readonly Source[],
  getItems: (routes: Routes) => T[],
): (member: Source) => T[] {
  const requested = new Set(members.flatMap(getItems).map(toCanonicalJson));
  const indexes = new Map(live.map((item, index) => [toCanonicalJson(item), index]));
  const unrequested = [...indexes].filter(([id]) => !requested.has(id)).map(([, index]) => index);
  return (member) =>
    [...getItems(member).flatMap((item) => indexes.get(toCanonicalJson(item)) ?? []), ...unrequested.splice(0)]
      .sort((a, b) => a - b).map((index) => live[index] as T);
}

/**
 * Returns `members`, with the routes of each suspended member replaced by those that it had in `result` when it was
 * suspended.
 */
export function restoreSuspendedRoutes(members: readonly Source[], result: Ingress): readonly Source[] {
  if (!members.some(({ ingress }) => isSuspended(ingress))) return members;
  const record = parseSuspendedRoutes(result);
  const known = members.flatMap((member) => [member, restoreSuspendedSource(member, record) ?? member]);
  const live = getMergedRoutes(result);
  const selectRules = createItemSelector(live.rules, known, ({ rules }) => splitRules(rules));
  const selectTls = createItemSelector(live.tls, known, ({ tls }) => splitTls(tls));
  return members.map((member) => {
    if (member.isRetained || !isSuspended(member.ingress)) return member;
    return restoreSuspendedSource(member, record) ??
      { ...member, rules: mergeRules(selectRules(member)), tls: selectTls(member) };
  });
}

/** Returns the value of the suspended-routes annotation, or `undefined` if none of `sources` is suspended. */
export function serializeSuspendedRoutes(sources: readonly Source[]): string | undefined {
  const suspended = sources.filter(({ ingress }) => isSuspended(ingress));
  if (suspended.length === 0) return undefined;
  const entries = suspended.map(({ ingress, rules, tls, defaultBackend, priority }) => {
    return [ingress.metadata.uid, { rules, tls, defaultBackend, priority: String(priority) }];
  });
  return toCanonicalJson(Object.fromEntries(entries));
}
