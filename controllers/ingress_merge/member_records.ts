/**
 * Records in a result's annotations which routes belong to which source. Owner references are insufficient: an
 * orphaning deletion removes them, and a restore from a backup removes them or changes every uid.
 */
import type { Ingress } from "../../lib/kube/mod.ts";
import { isRecord, memoize, sha256, toCanonicalJson } from "../../lib/util/mod.ts";
import { getAnnotation, MEMBERS, RETAINED_SOURCES } from "./annotations.ts";
import { splitRules } from "./rules.ts";
import { parsePriority, type Routes, type Source, splitTls } from "./source.ts";

/** The record name that represents all deleted sources of a result that had no member records. */
export const UNKNOWN_SOURCES = "*";

export interface MemberRecord {
  readonly priority: bigint;
  readonly digests: ReadonlySet<string>;
  /** Whether the source is deleted and its routes are retained. */
  readonly isRetained: boolean;
}

export const computeDigest = (route: object): string => sha256(toCanonicalJson(route)).slice(0, 8);

/**
 * Returns a digest for each path of `rules`. Memoized, because `rules` is the same object in every reconcile until the
 * source is edited.
 */
const computeRuleDigests = memoize((rules: Routes["rules"]) => splitRules(rules).map(computeDigest));

export const getRuleDigests = ({ rules }: Routes): string[] => computeRuleDigests(rules);

export function getRouteDigests(routes: Routes): string[] {
  const others = [...splitTls(routes.tls), ...routes.defaultBackend ? [routes.defaultBackend] : []];
  return [...getRuleDigests(routes), ...others.map(computeDigest)];
}

/**
 * Returns the member records of `result` by source name. The map is empty if the annotation is missing or malformed.
 */
export function parseMemberRecords(result: Ingress): Map<string, MemberRecord> {
  const retained = new Set(getAnnotation(result, RETAINED_SOURCES)?.split(","));
  try {
    const record: unknown = JSON.parse(getAnnotation(result, MEMBERS) ?? "{}");
    return new Map(
      Object.entries(isRecord(record) ? record : {}).map(([name, rawValue]) => {
        const [priority, ...digests] = String(rawValue).split(" ");
        return [name, {
          priority: parsePriority(priority) ?? 0n,
          digests: new Set(digests),
          isRetained: retained.has(name),
        }];
      }),
    );
  } catch {
    return new Map();
  }
}

/**
 * The maximum length of the members annotation, half of the API server's limit of 256 KiB for all annotations. Above
 * it, only retained sources are recorded, and the others are matched by their routes.
 */
const MAX_RECORD_LENGTH = 128 * 1024;

export function buildMemberAnnotations(sources: readonly Source[]): Record<string, string> {
  const serializeRecords = (listed: readonly Source[]): string =>
    toCanonicalJson(
      Object.fromEntries(
        listed.map((source) => [source.name, [source.priority, ...getRouteDigests(source)].join(" ")]),
      ),
    );
  const retained = sources.filter(({ isRetained }) => isRetained);
  const serialized = serializeRecords(sources);
  return {
    [MEMBERS]: serialized.length <= MAX_RECORD_LENGTH ? serialized : serializeRecords(retained),
    ...retained.length > 0 && { [RETAINED_SOURCES]: retained.map(({ name }) => name).join() },
  };
}
