/**
 * Skiperator 1 classified a host as internal if an internal domain occurred anywhere in its name. Portico requires the
 * domain to be a suffix, but a takeover must not publish a host that the internal gateway serves. The rule applies
 * under every compatibility profile, so that a change of generation does not publish the host either.
 */
import { type Problem, warning } from "../../../lib/mod.ts";
import { quote } from "../../../lib/util/mod.ts";
import type { Owner } from "../resources/owner.ts";

interface ClassifiedHost {
  readonly name: string;
  readonly isInternal: boolean;
}

/** The router's hook. Returns the name of the live Gateway that serves `host` internally, if there is one. */
export type InternalGatewayFinder = (host: string) => string | undefined;

/**
 * Returns `hosts` with `isInternal` set for those that must remain internal, and appends a warning for each of them.
 */
export function retainInternalHosts<Host extends ClassifiedHost>(
  { hosts, hostField, cluster }: Owner & { readonly hosts: readonly Host[]; readonly hostField: string },
  findInternalGateway: InternalGatewayFinder,
  problems: Problem[],
): Host[] {
  return hosts.map((host) => {
    if (host.isInternal || !cluster.internalDomains.some((domain) => host.name.includes(`.${domain}`))) return host;
    const gatewayName = findInternalGateway(host.name);
    if (!gatewayName) return host;
    const message =
      `${hostField}: ${quote(host.name)} does not end in an internal domain, but stays on the internal gateway. ` +
      `Add its domain to --internal-domains, or delete Gateway ${gatewayName} to publish it`;
    problems.push(warning("GatewayKept", message));
    return { ...host, isInternal: true };
  });
}
