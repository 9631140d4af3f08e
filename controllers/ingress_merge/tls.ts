/** Builds a result's TLS entries. */
import { isJsonEqual, omitIfEmpty } from "../../lib/util/mod.ts";
import type { Config } from "./config.ts";
import type { Bucket } from "./placement.ts";
import { getHosts, getRoutes, type Source, type TlsEntry } from "./source.ts";

export const WILDCARD_SUFFIX = "-wildcard-tls";

function hasWildcardEntry({ name, live }: Bucket): boolean {
  return getRoutes(live).tls.some(({ secretName }) => secretName === name + WILDCARD_SUFFIX);
}

/**
 * Returns whether `wildcard` is neither exactly `true` nor a spelling of `false`. The upstream controller treated such
 * a value as false, so it must not enable or disable wildcard TLS on a live result.
 */
export function isWildcardAmbiguous({ wildcard = "false" }: Config): boolean {
  return wildcard !== "true" && wildcard.trim().toLowerCase() !== "false";
}

/**
 * Returns the certificate name that covers `host`, if any. No CA issues `*.com`, so a host with two labels is returned
 * unchanged.
 */
function getWildcardHosts(host: string): string[] {
  const [, ...domain] = host.split(".");
  return domain.length === 0 ? [] : [domain.length === 1 ? host : `*.${domain.join(".")}`];
}

/**
 * Returns one TLS entry for each Secret of `sources`, because cert-manager rejects an Ingress that repeats a Secret. If
 * an entry without hosts is merged with one that has hosts, it contributes the hosts of its source's rules.
 */
function mergeBySecret(sources: readonly Source[]): TlsEntry[] {
  const entries = sources.flatMap((source) => source.tls.map((entry) => ({ ...entry, source })));
  return Array.from(
    Map.groupBy(entries, ({ secretName }) => secretName || undefined),
    ([secretName, secretEntries]) => {
      if (!secretEntries.some(({ hosts }) => hosts?.length)) return { secretName };
      const hostless = new Set(secretEntries.filter(({ hosts }) => !hosts?.length).map(({ source }) => source));
      return {
        secretName,
        hosts: [...new Set([...secretEntries.flatMap(({ hosts }) => hosts ?? []), ...[...hostless].flatMap(getHosts)])],
      };
    },
  );
}

function usesWildcard(bucket: Bucket, config: Config): boolean {
  return bucket.live && isWildcardAmbiguous(config) ? hasWildcardEntry(bucket) : config.wildcard?.trim() === "true";
}

/**
 * Returns the TLS entries of the bucket's sources. Live entries that the upstream controller did not merge are
 * preserved until they change, so that a takeover issues no certificate.
 */
function buildSourceEntries({ live, sources }: Bucket): readonly TlsEntry[] {
  const { tls: present } = getRoutes(live);
  return isJsonEqual(sources.flatMap(({ tls }) => tls), present) ? present : mergeBySecret(sources);
}

function buildWildcardEntries(bucket: Bucket, { wildcardIgnores, keepsIgnoredTls }: Config): TlsEntry[] {
  const secretName = bucket.name + WILDCARD_SUFFIX;
  const listed = new Set(getRoutes(bucket.live).tls.find((entry) => entry.secretName === secretName)?.hosts);
  // The labels of a deleted source are unknown, so the live result determines whether it was ignored.
  const isIgnored = (source: Source): boolean =>
    source.isRetained && wildcardIgnores
      ? source.tls.length > 0 || !getHosts(source).flatMap(getWildcardHosts).every((host) => listed.has(host))
      : wildcardIgnores?.(source.ingress.metadata.labels) ?? false;
  const ignoredEntries = keepsIgnoredTls ? mergeBySecret(bucket.sources.filter(isIgnored)) : [];
  const others = ignoredEntries.filter((entry) => entry.secretName !== secretName);
  const hosts = new Set([
    ...bucket.sources.filter((source) => !isIgnored(source)).flatMap(getHosts).flatMap(getWildcardHosts),
    ...ignoredEntries.find((entry) => entry.secretName === secretName)?.hosts ?? [],
  ]);
  // An existing entry without hosts is retained, because it may be the default certificate.
  if (hosts.size === 0 && !hasWildcardEntry(bucket)) return others;
  return [{ hosts: omitIfEmpty([...hosts].sort()), secretName }, ...others];
}

export function buildTlsEntries(bucket: Bucket, config: Config): readonly TlsEntry[] {
  return usesWildcard(bucket, config) ? buildWildcardEntries(bucket, config) : buildSourceEntries(bucket);
}
