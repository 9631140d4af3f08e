/** Plans the two DNSEndpoints of an HTTPProxy: the address records, and the delegation record of its ACME challenge. */
import type { HostOwnership } from "../../lib/host_ownership/mod.ts";
import {
  DNSEndpoint,
  type DNSRecord,
  formatObjectRef,
  getAppliedHash,
  getObjectKey,
  type HTTPProxy,
  normalizeHostName,
  type Service,
  type StringMap,
} from "../../lib/kube/mod.ts";
import { child, invalid, missing, type Problem, warning } from "../../lib/mod.ts";
import { isJsonEqual, quote } from "../../lib/util/mod.ts";
import { buildAddressRecords, RECORD_TTL } from "./addresses.ts";
import { DELEGATED_DOMAIN, DNS_NAMESPACE, getAnnotation, PLAIN_RECORD, REQUESTED_ZONE } from "./annotations.ts";
import { parseZoneName } from "./host.ts";
import type { Settings } from "./options.ts";
import { collectPartialPlan, EMPTY_PLAN, type PartialPlan } from "./partial_plan.ts";
import {
  buildChildMetadata,
  type ChildLocation,
  hasMoved,
  type Placement,
  resolvePlacement,
  validateChildName,
} from "./placement.ts";
import { CHALLENGE_PREFIX, DELEGATION_SUFFIX, getChildLocations, isDelegation } from "./takeover.ts";

const MAX_NAME_LENGTH = 253;

export interface DnsInputs {
  readonly proxy: HTTPProxy;
  readonly settings: Settings;
  /** Undefined if `spec.virtualhost.fqdn` is unset, is not a host name, or is owned by another namespace. */
  readonly host: string | undefined;
  readonly envoy: Service | undefined;
  /** The existing DNSEndpoints that `proxy` owns. */
  readonly existing: readonly DNSEndpoint[];
  /** Returns the DNSEndpoint at `location`, whatever its owner. One that awaits adoption is not in `existing`. */
  getEndpoint(location: ChildLocation): DNSEndpoint | undefined;
  readonly hosts: HostOwnership;
}

/**
 * The inputs for either the address records or the delegation record. `existing` has only the children of that type.
 */
interface EndpointInputs extends DnsInputs {
  readonly placement: Placement;
}

interface EndpointContent {
  readonly endpoints: readonly DNSRecord[];
  readonly annotations?: StringMap | undefined;
}

function buildEndpointPlan(
  { proxy, settings, placement, existing }: EndpointInputs,
  suffix: string,
  getContent: (location: ChildLocation) => EndpointContent,
): PartialPlan {
  const locations = getChildLocations(placement, existing, suffix);
  return collectPartialPlan(() => ({
    children: locations.map((location) => {
      validateChildName(DNSEndpoint.kind, location.name);
      const { endpoints, annotations } = getContent(location);
      const metadata = buildChildMetadata(proxy, settings, placement, location, annotations);
      return child(DNSEndpoint, { metadata, spec: { endpoints } });
    }),
    obsolete: existing.filter((endpoint) => hasMoved(endpoint, placement, suffix)),
  }));
}

/**
 * Reserves the first address record of `fqdn` for the HTTPProxy. Returns the plan to use instead of writing `records`
 * if another object publishes `fqdn`, and otherwise `undefined`. external-dns would choose arbitrarily between two
 * DNSEndpoints with different addresses for one name.
 */
function reserveAddressRecord(
  inputs: EndpointInputs,
  fqdn: string,
  records: readonly DNSRecord[],
): PartialPlan | undefined {
  const { proxy, hosts, placement, existing, getEndpoint } = inputs;
  const present = [...existing, ...getChildLocations(placement, existing).map(getEndpoint)];
  if (
    present.some((endpoint) => endpoint?.spec?.endpoints?.some(({ dnsName }) => normalizeHostName(dnsName) === fqdn))
  ) {
    return undefined;
  }
  const conflictingObject = hosts.findRecordConflict(proxy, fqdn, records);
  hosts.reserveRecord(proxy, fqdn);
  if (conflictingObject?.kind !== DNSEndpoint.kind) return conflictingObject && EMPTY_PLAN;
  const message = `No address record is written: ${formatObjectRef(conflictingObject)} has another for ${fqdn}`;
  return { ...EMPTY_PLAN, problems: [warning("RecordConflict", message)] };
}

/**
 * Plans the address records of `fqdn`. If Envoy's Service has no address, existing records are retained, because
 * deleting them would make the name unresolvable.
 */
function planAddressRecords(inputs: EndpointInputs, fqdn: string): PartialPlan {
  const { envoy, settings: { serviceName, cnameForHostname } } = inputs;
  const endpoints = envoy ? buildAddressRecords(fqdn, envoy, cnameForHostname) : [];
  if (endpoints[0]?.targets[0] === fqdn) {
    const message =
      `No address record is written: ${fqdn} is the load balancer's own name, and a CNAME to itself would hide it`;
    return { ...EMPTY_PLAN, problems: [warning("NoAddress", message)] };
  }
  if (endpoints.length > 0) {
    return reserveAddressRecord(inputs, fqdn, endpoints) ?? buildEndpointPlan(inputs, "", () => ({ endpoints }));
  }
  const cause = envoy ? `has no load balancer ${cnameForHostname ? "address" : "IP"}` : "does not exist";
  return {
    ...EMPTY_PLAN,
    problems: [
      missing("NoAddress", `Envoy's Service ${getObjectKey(serviceName)} ${cause}, so no address record is written`),
    ],
  };
}

/**
 * Returns whether the zone of `endpoint` was requested by annotation. An endpoint without an applied hash does not
 * record that, so any zone in `allowedDelegatedDomains` counts as requested.
 */
function isZoneFromAnnotation(endpoint: DNSEndpoint, { allowedDelegatedDomains }: Settings): boolean {
  if (getAppliedHash(endpoint)) return getAnnotation(endpoint, REQUESTED_ZONE) !== undefined;
  const [record] = endpoint.spec?.endpoints ?? [];
  return allowedDelegatedDomains.some((zone) => record?.targets?.[0] === `${record?.dnsName}.${zone}`);
}

function createZoneProblem(zone: string, { allowCustomDelegations }: Settings): Problem {
  const cause = allowCustomDelegations ? "is not in --allowed-delegated-domains" : "needs --allow-custom-delegations";
  return invalid("ZoneNotAllowed", `Annotation ${DELEGATED_DOMAIN} is ignored: ${quote(zone)} ${cause}`);
}

/**
 * Returns `record` with Cloudflare's proxy disabled, unless `live` is an adopted endpoint that already equals `record`.
 * Cloudflare resolves a proxied CNAME to its own addresses, so the CA could not read the challenge.
 */
function buildDelegationContent(record: DNSRecord, live: DNSEndpoint | undefined, settings: Settings): EndpointContent {
  const isAdopted = live && (!getAppliedHash(live) || getAnnotation(live, PLAIN_RECORD) !== undefined);
  if (isAdopted && isJsonEqual(live.spec?.endpoints, [record])) {
    return { endpoints: [record], annotations: { [PLAIN_RECORD]: "true" } };
  }
  const providerSpecific = [{ name: `${settings.externalDnsAnnotationPrefix}cloudflare-proxied`, value: "false" }];
  return { endpoints: [{ ...record, providerSpecific }] };
}

function planDelegationRecord(inputs: EndpointInputs, fqdn: string): PartialPlan {
  const { proxy, settings, existing } = inputs;
  const annotationValue = getAnnotation(proxy, DELEGATED_DOMAIN) ?? "";
  const requestedZone = annotationValue && (parseZoneName(annotationValue).name ?? annotationValue);
  const isAllowed = settings.allowCustomDelegations && settings.allowedDelegatedDomains.includes(requestedZone);
  const zone = isAllowed ? requestedZone : settings.defaultDelegatedDomain;
  const problems = requestedZone && !isAllowed && requestedZone !== zone
    ? [createZoneProblem(requestedZone, settings)]
    : [];
  if (!zone) {
    return {
      children: [],
      problems,
      obsolete: requestedZone ? [] : existing.filter((endpoint) => isZoneFromAnnotation(endpoint, settings)),
    };
  }

  const dnsName = CHALLENGE_PREFIX + fqdn.replace(/^\*\./, "");
  const target = `${dnsName}.${zone}`;
  if (target.length > MAX_NAME_LENGTH) {
    const message =
      `No delegation record is written: spec.virtualhost.fqdn and the zone give a target of ${target.length} characters, and the maximum is ${MAX_NAME_LENGTH}`;
    return { ...EMPTY_PLAN, problems: [...problems, invalid("InvalidName", message)] };
  }
  const record = { dnsName, recordType: "CNAME", targets: [target], recordTTL: RECORD_TTL };
  const partialPlan = buildEndpointPlan(inputs, DELEGATION_SUFFIX, (location) => {
    const { endpoints, annotations } = buildDelegationContent(record, inputs.getEndpoint(location), settings);
    return { endpoints, annotations: { ...annotations, ...isAllowed && { [REQUESTED_ZONE]: zone } } };
  });
  return { ...partialPlan, problems: [...problems, ...partialPlan.problems] };
}

export function planDns(inputs: DnsInputs): PartialPlan[] {
  const { proxy, settings, host, existing } = inputs;
  if (!proxy.spec?.virtualhost?.fqdn) return [{ ...EMPTY_PLAN, obsolete: existing }];
  if (!host) return [];
  const placement = resolvePlacement(proxy, settings, {
    key: DNS_NAMESPACE,
    flag: "--allowed-dns-namespaces",
    allowed: settings.allowedDnsNamespaces,
  });
  return [
    { ...EMPTY_PLAN, problems: placement.problems },
    planAddressRecords(
      { ...inputs, placement, existing: existing.filter((endpoint) => !isDelegation(endpoint)) },
      host,
    ),
    planDelegationRecord({ ...inputs, placement, existing: existing.filter(isDelegation) }, host),
  ];
}
