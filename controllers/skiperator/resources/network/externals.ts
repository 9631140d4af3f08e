/** Merges the `external` entries of an access policy by host, since a ServiceEntry is named after its host. */
import { isIP } from "node:net";
import { normalizeHostName, tryParseHostName } from "../../../../lib/kube/mod.ts";
import { invalid, type Problem } from "../../../../lib/mod.ts";
import { describeFieldError, type FieldError, throwIfInvalid } from "../../../../lib/schema/mod.ts";
import { quote } from "../../../../lib/util/mod.ts";
import type { ExternalRule } from "../../api/access_policy.ts";
import type { ExternalPort, MergedExternal, NetworkInput } from "./model.ts";

export const EXTERNAL_FIELD = "spec.accessPolicy.outbound.external";
const DEFAULT_PORTS: ExternalPort[] = [{ name: "https", port: 443, protocol: "HTTPS" }];
const getPorts = ({ ports }: ExternalRule): ExternalPort[] => ports?.length ? ports : DEFAULT_PORTS;

/** Returns `ports` with unique numbers and unique names, as Istio requires. */
function mergePorts(ports: readonly ExternalPort[]): ExternalPort[] {
  const byNumber = new Map<number, ExternalPort>();
  const names = new Set<string>();
  for (const port of ports) {
    if (byNumber.has(port.port)) continue;
    const name = names.has(port.name) ? `${port.name}-${port.port}` : port.name;
    names.add(name);
    byNumber.set(port.port, { ...port, name });
  }
  return [...byNumber.values()];
}

function* findEntryErrors({ host, ip }: ExternalRule, field: string, needsIp: boolean): Generator<FieldError> {
  const isAddress = isIP(host) > 0 && (!needsIp || host === ip);
  // The host is written verbatim, so it must already be in its normalized form.
  const isName = tryParseHostName(host, { wildcard: true }).name === host.toLowerCase().replace(/\.$/, "");
  if (!isAddress && !isName) {
    yield { field: `${field}.host`, value: host, rule: "is neither a DNS name nor the same as ip" };
  }
  if (ip && isIP(ip) === 0) yield { field: `${field}.ip`, value: ip, rule: "is not an IP address" };
}

function* findHostErrors(
  host: string,
  duplicates: readonly ExternalRule[],
  clusterDomain: string,
): Generator<FieldError> {
  const error = (rule: string): FieldError => ({ field: EXTERNAL_FIELD, value: host, rule });
  const addresses = [...new Set(duplicates.flatMap(({ ip }) => ip || []))];
  if (`.${normalizeHostName(host)}`.endsWith(`.${clusterDomain}`)) {
    yield error("lies inside the cluster. Use outbound.rules for it");
  }
  if (addresses.length > 1) yield error(`has more than one ip: ${quote(addresses)}`);
  for (const [port, uses] of Map.groupBy(duplicates.flatMap(getPorts), ({ port }) => port)) {
    const protocols = new Set(uses.map(({ protocol }) => protocol));
    if (protocols.size > 1) yield error(`has port ${port} as ${[...protocols].join(" and ")}`);
  }
}

export interface Externals {
  readonly entries: readonly MergedExternal[];
  /** The problems of the entries that were omitted or merged. */
  readonly problems: readonly Problem[];
}

/** Returns the merged entries. Throws `InvalidInput` for an error that the compatibility profile does not tolerate. */
export function parseExternals({ spec, settings, profile, mesh }: NetworkInput): Externals {
  const { reportsInvalidAccessRules: judgesAccessRules, reasons } = profile;
  const errors: FieldError[] = [];
  const collectErrors = (newErrors: Iterable<FieldError>): boolean => errors.length === errors.push(...newErrors);
  const validEntries = (spec.accessPolicy?.outbound?.external ?? [])
    .filter((entry, index) => collectErrors(findEntryErrors(entry, `${EXTERNAL_FIELD}[${index}]`, judgesAccessRules)));
  const byHost = [...Map.groupBy(validEntries, ({ host }) => judgesAccessRules ? host.toLowerCase() : host).values()];
  const entries = byHost.flatMap((duplicates): MergedExternal[] => {
    const host = duplicates[0]?.host ?? "";
    if (!collectErrors(findHostErrors(host, duplicates, settings.clusterDomain))) return [];
    if (judgesAccessRules && duplicates.length > 1) {
      errors.push({ field: EXTERNAL_FIELD, value: host, rule: "is listed more than once" });
    }
    const ip = duplicates.find(({ ip }) => ip)?.ip ?? (isIP(host) > 0 ? host : undefined);
    return [{
      host,
      ip,
      ports: mergePorts(duplicates.flatMap(getPorts)),
      hasExplicitPorts: duplicates.some(({ ports }) => ports?.length),
    }];
  });
  // Only a mesh needs the address, to distinguish TCP connections to different hosts.
  const unaddressed = entries.flatMap(({ host, ip, ports }) =>
    ports.filter(({ protocol }) => protocol === "TCP" && !ip && mesh.enforcesPolicies)
      .map(({ port }) => ({ field: EXTERNAL_FIELD, value: host, rule: `needs an ip for its TCP port ${port}` }))
  );
  throwIfInvalid(
    [...judgesAccessRules ? [] : errors, ...unaddressed].map((error) => ({
      ...error,
      reason: reasons.invalidExternal,
    })),
  );
  const problems = errors.map((error) => ({
    ...invalid(reasons.missingTarget, describeFieldError(error)),
    field: error.field,
  }));
  return { entries, problems };
}

/** The port on which the Cloud SQL proxy connects to its instance. */
export const CLOUD_SQL = { name: "cloudsqlproxy", port: 3307, protocol: "TCP" } as const;
