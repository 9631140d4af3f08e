/** The DNSEndpoint of each host. */
import type { HostOwnership } from "../../../lib/host_ownership/mod.ts";
import { buildDnsRecords, DNSEndpoint, type KubeObject } from "../../../lib/kube/mod.ts";
import type { Reader } from "../../../lib/mod.ts";
import { isJsonEqual } from "../../../lib/util/mod.ts";
import { getSpecAndMetadata } from "../api/kinds.ts";
import type { Settings } from "../config/options.ts";
import { defineBuilder, VENDOR_KIND } from "../resources/builder.ts";
import { MANAGED_BY } from "../resources/metadata.ts";
import type { Owner } from "../resources/owner.ts";
import { getPerHostName, hasPerHostName } from "./certificates.ts";
import type { RecordObservation } from "./migration.ts";
import type { Host } from "./route_config.ts";

/** Stores the result of `getRecordMovedAt` during a migration. */
const MOVED_AT_ANNOTATION = "portico/moved-at";

export interface DesiredRecord {
  readonly host: Host;
  /** If it is empty, as it is until a router reports an address, the live record is left unchanged. */
  readonly addresses: readonly string[];
  readonly movedAt: string | undefined;
}

export interface DnsModel extends Owner {
  /** The hosts that some router serves. Their records are not pruned, even if `records` has no entry for them. */
  readonly hosts: readonly Host[];
  readonly records: readonly DesiredRecord[];
}

function isPublishingEnabled({ publishDns, routing = "istio" }: Settings): boolean {
  return publishDns ?? routing !== "istio";
}

export const dnsEndpointBuilder = defineBuilder(DNSEndpoint, {
  isEnabled: isPublishingEnabled,
  watch: () => ({
    ...VENDOR_KIND,
    optionalInDiff: true,
    predicate: (live) => [getSpecAndMetadata(live), live.metadata.annotations?.[MOVED_AT_ANNOTATION] ?? live.status],
  }),
  isSharedByName: true,
  isGenerated: (live) => hasPerHostName(live, [...new Set(live.spec?.endpoints?.map(({ dnsName = "" }) => dnsName))]),
  build: ({ records, settings }: DnsModel) =>
    records.filter(({ addresses }) => addresses.length > 0).map(({ host, addresses, movedAt }) => ({
      host,
      metadata: {
        name: getPerHostName(host.name),
        labels: MANAGED_BY,
        annotations: movedAt ? { [MOVED_AT_ANNOTATION]: movedAt } : undefined,
      },
      spec: { endpoints: buildDnsRecords(host.name, addresses, settings.dnsTtl) },
    })),
  prune: ({ metadata }, { hosts }) => !hosts.some(({ name }) => getPerHostName(name) === metadata.name),
});

/** Compares the live record of `host` with `activeAddresses`. Returns `undefined` if Portico publishes no records. */
export function readRecord(
  { namespace, settings }: Owner,
  host: Host,
  activeAddresses: readonly string[],
  cache: Reader<typeof DNSEndpoint>,
): RecordObservation | undefined {
  if (!isPublishingEnabled(settings) || !cache.isServed(DNSEndpoint)) return undefined;
  const live = cache.get(DNSEndpoint, { namespace, name: getPerHostName(host.name) });
  return {
    exists: live !== undefined,
    hasActiveAddresses: live !== undefined && live.status?.observedGeneration === live.metadata.generation &&
      isJsonEqual(live.spec?.endpoints, buildDnsRecords(host.name, activeAddresses, settings.dnsTtl)),
    movedAt: live?.metadata.annotations?.[MOVED_AT_ANNOTATION],
  };
}

/** Returns whether `owner` may write the record of `host`. If the record is new and has no conflict, it is reserved. */
export function claimRecord(
  owner: KubeObject,
  host: Host,
  record: RecordObservation,
  ownership: HostOwnership,
): boolean {
  if (record.exists) return true;
  const conflict = ownership.findRecordConflict(owner, host.name);
  ownership.reserveRecord(owner, host.name);
  return !conflict;
}
