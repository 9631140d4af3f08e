/** Builds the DNS records that point a host name at a load balancer. */
import ipaddr from "ipaddr.js";
import type { DNSRecord } from "./kinds.ts";

/**
 * Returns A and AAAA records for the IP addresses in `addresses`. If there are none, returns one CNAME record for the
 * first host name in sort order.
 */
export function buildDnsRecords(dnsName: string, addresses: readonly string[], recordTTL: number): DNSRecord[] {
  const ips = addresses.flatMap((address) => ipaddr.isValid(address) ? ipaddr.process(address) : []);
  const filterByFamily = (kind: string): string[] => ips.filter((ip) => ip.kind() === kind).map(String);
  const targets = {
    A: filterByFamily("ipv4"),
    AAAA: filterByFamily("ipv6"),
    CNAME: ips.length > 0 ? [] : addresses.toSorted().slice(0, 1),
  };
  return Object.entries(targets).filter(([, values]) => values.length > 0)
    .map(([recordType, targets]) => ({ dnsName, recordType, targets, recordTTL }));
}
