/** Traces a host's DNS records from the objects in the cluster, without querying a name server. */
import ipaddr from "ipaddr.js";
import { defineIndex } from "../../cache/store.ts";
import { type ClusterReader, type HostClaim, type TraceNode, traceNode } from "../../contract/tracing.ts";
import { normalizeHostName } from "../../kube/host_names.ts";
import { DNSEndpoint, type DNSRecord } from "../../kube/kinds.ts";
import { formatObjectRef } from "../../kube/objects.ts";
import { getAddressRecords } from "../../host_ownership/rules.ts";

const byName = defineIndex(
  DNSEndpoint,
  (endpoint) => getAddressRecords(endpoint).map(({ dnsName }) => normalizeHostName(dnsName)),
);
const normalizeAddress = (address: string): string =>
  ipaddr.isValid(address) ? String(ipaddr.process(address)) : normalizeHostName(address);

export interface EndpointRecords {
  readonly endpoint: DNSEndpoint;
  readonly records: readonly DNSRecord[];
  readonly targets: readonly string[];
}

export async function findDnsRecords(reader: ClusterReader, host: string): Promise<EndpointRecords[]> {
  return (await reader.find(byName, host)).map((endpoint) => {
    const records = getAddressRecords(endpoint).filter(({ dnsName }) => normalizeHostName(dnsName) === host);
    return { endpoint, records, targets: records.flatMap(({ targets }) => targets ?? []) };
  });
}

/**
 * Returns the node for the records of one DNSEndpoint. It is broken only if its IP addresses differ from those of
 * `claim`, because a CNAME may resolve to the correct address through another name.
 */
export function traceDnsRecords({ endpoint, records, targets }: EndpointRecords, claim: HostClaim): TraceNode {
  const detail = records.map(({ recordType, targets }) => `${recordType} ${targets?.join(", ")}`).join("; ");
  const expected = claim.addresses.map(normalizeAddress);
  const isComparable = expected.length > 0 && [...expected, ...targets].every((address) => ipaddr.isValid(address));
  if (!isComparable || targets.some((target) => expected.includes(normalizeAddress(target)))) {
    return endpoint.status?.observedGeneration === endpoint.metadata.generation
      ? traceNode.ok(formatObjectRef(endpoint), detail)
      : traceNode.unknown(formatObjectRef(endpoint), `${detail}, which no external-dns has read yet`);
  }
  return traceNode.broken(
    formatObjectRef(endpoint),
    `${detail}, but ${formatObjectRef(claim.claimant)} is served at ${claim.addresses.join(", ")}`,
    "Correct or delete the record. If Portico writes it, `portico diff` shows what is pending",
  );
}
