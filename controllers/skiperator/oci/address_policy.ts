/**
 * Restricts the addresses that a digest lookup may connect to. A tenant controls the registry's host, and the registry
 * controls its redirects and its token server.
 */
import { lookup } from "node:dns/promises";
import ipaddr from "ipaddr.js";

export type Resolver = (host: string) => Promise<string[]>;

export const resolveWithSystemDns: Resolver = async (host) =>
  (await lookup(host, { all: true })).map(({ address }) => address);

const FORBIDDEN_RANGES = ["loopback", "linkLocal", "unspecified", "multicast", "broadcast"];
/** The metadata services of AWS, Google Cloud and Alibaba Cloud that are not link-local. */
const METADATA_ADDRESSES = ["fd00:ec2::254", "fd20:ce::254", "100.100.100.200"];

export function isForbiddenAddress(input: string): boolean {
  const address = ipaddr.process(input);
  const isTranslated = ["rfc6052", "rfc6145"].includes(address.range());
  if (isTranslated) return isForbiddenAddress(address.toByteArray().slice(-4).join("."));
  return FORBIDDEN_RANGES.includes(address.range()) || METADATA_ADDRESSES.includes(address.toString());
}

export class ForbiddenDestinationError extends Error {
  override readonly name = "Refusal";
}

/**
 * Returns the addresses of `host`, or throws `ForbiddenDestinationError` if any is forbidden. The caller must connect
 * to exactly these addresses, because a second DNS query could return others.
 */
export async function resolvePermittedAddresses(host: string, resolve: Resolver): Promise<string[]> {
  const addresses = ipaddr.isValid(host) ? [host] : await resolve(host);
  const forbidden = addresses.find(isForbiddenAddress);
  if (forbidden) {
    throw new ForbiddenDestinationError(
      `${host} resolves to ${forbidden}, which is allowed only for a --registry-mirror`,
    );
  }
  return addresses;
}
