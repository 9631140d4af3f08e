/** Builds the DNS records that resolve a host name to Envoy's load balancer. */
import { getLoadBalancerAddresses } from "../../lib/diagnostics/mod.ts";
import { buildDnsRecords, type DNSRecord, type Service } from "../../lib/kube/mod.ts";
import { memoize } from "../../lib/util/mod.ts";

export const RECORD_TTL = 3600;

/** Returns the records of `service` without a DNS name. Memoized, because all HTTPProxies use the same Service. */
const getServiceRecords = memoize((service: Service) =>
  buildDnsRecords("", getLoadBalancerAddresses(service), RECORD_TTL)
);

/** Returns the records that resolve `dnsName` to `service`. A CNAME record is included only if `allowCname` is true. */
export function buildAddressRecords(dnsName: string, service: Service, allowCname: boolean): DNSRecord[] {
  return getServiceRecords(service)
    .filter(({ recordType }) => allowCname || recordType !== "CNAME").map((record) => ({ ...record, dnsName }));
}
