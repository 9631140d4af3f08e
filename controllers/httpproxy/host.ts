/** Parses an HTTPProxy's host name, and the names of the zones that its ACME challenge can be delegated to. */
import { type HTTPProxy, tryParseHostName } from "../../lib/kube/mod.ts";
import { type Problem, warning } from "../../lib/mod.ts";
import { quote } from "../../lib/util/mod.ts";

/**
 * Returns the normalized `fqdn` of `proxy`, or `undefined` if it is unset or is not a host name. The latter appends
 * only a warning to `problems`, because Contour also accepts values such as IP addresses.
 */
export function parseProxyHost(proxy: HTTPProxy, problems: Problem[]): string | undefined {
  const fqdn = proxy.spec?.virtualhost?.fqdn;
  const { name, error: fault } = fqdn ? tryParseHostName(fqdn, { wildcard: true }) : {};
  const message = `No record or Certificate is written: spec.virtualhost.fqdn ${quote(fqdn)} ${fault}`;
  if (fault) problems.push(warning("NotAHostName", message));
  return name;
}

/**
 * Parses `value` as a zone name. The zone contains no hosts, so a label may have an underscore, as in
 * `_acme.example.net`.
 */
export function parseZoneName(value: string): ReturnType<typeof tryParseHostName> {
  const zone = tryParseHostName(value.replaceAll("_", "x"));
  if (zone.error !== undefined || !value.includes("_")) return zone;
  const provided = value.trim().toLowerCase().split(".");
  return { name: zone.name.split(".").map((label, i) => provided[i]?.includes("_") ? provided[i] : label).join(".") };
}
