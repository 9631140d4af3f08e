/**
 * Publishes a TLSEdge as one cloud endpoint per hostport. Each request contains the whole traffic policy, so an
 * endpoint is never unprotected.
 */
import * as v from "valibot";
import { pending } from "../../../lib/mod.ts";
import { compareStrings, isJsonEqual } from "../../../lib/util/mod.ts";
import { type Endpoint, ENDPOINTS, getEndpointHostport, normalizeBody, parsePolicy } from "../api/resources.ts";
import { parseHost } from "../hosts.ts";
import type { TLSEdge } from "../kinds.ts";
import { findOwnedItems, hasOwnerMarker } from "../ownership.ts";
import type { Remote } from "../remote.ts";
import { DENY_ALL_RULE, requiresIpRestriction, type RouteConfiguration } from "./fail_closed.ts";
import { loadLegacyEdge } from "./legacy_edge.ts";
import type { Publisher, ResolvedDependencies } from "./publisher.ts";
import { type EdgeSpec, formatEndpointUrl } from "./spec.ts";
import { getAnnotatedUrl, serializeTrafficPolicy, translateToRules } from "./traffic_policy.ts";

const idsSchema = v.pipe(v.array(v.string()), v.nonEmpty());
const policySchema = v.object({ on_tcp_connect: v.array(v.unknown()) });
const defineUnconditionalRule = <C extends v.GenericSchema>(type: string, config: C) =>
  v.object({
    expressions: v.nullish(v.strictTuple([])),
    actions: v.tuple([v.object({ type: v.literal(type), config })]),
  });
const restrictionRuleSchema = defineUnconditionalRule(
  "restrict-ips",
  v.object({ enforce: v.nullish(v.literal(true)), ip_policies: idsSchema }),
);
const mutualTlsRuleSchema = defineUnconditionalRule(
  "terminate-tls",
  v.object({ mutual_tls_certificate_authorities: idsSchema }),
);

export function findOwnedEndpoints(remote: Remote): Endpoint[] {
  return findOwnedItems(remote, ENDPOINTS).filter(({ type }) => type === "cloud");
}

export function removeEndpoints(remote: Remote): void {
  for (const endpoint of findOwnedEndpoints(remote)) remote.remove(ENDPOINTS, endpoint.url, endpoint);
}

export async function createEndpointPublisher(remote: Remote<TLSEdge>): Promise<Publisher> {
  await remote.loadCollections(ENDPOINTS);
  const legacyEdge = await loadLegacyEdge(remote);
  return {
    deferral: legacyEdge.deferral,
    translateSpec(spec) {
      const { rules, events, problems } = translateToRules(remote.owner, spec);
      const getForwardingRule = (value: string): unknown => normalizeBody(parseRules(value).at(-1));
      const desired = getForwardingRule(serializeTrafficPolicy([], rules));
      const isForwardingUnchanged = findOwnedEndpoints(remote).some(({ traffic_policy }) =>
        isJsonEqual(getForwardingRule(traffic_policy), desired)
      );
      return {
        events: isForwardingUnchanged ? [] : events,
        problems,
        publish(dependencies) {
          const isComplete = publishEndpoints(
            remote,
            spec,
            serializeTrafficPolicy(dependencies.policyIds, rules),
            dependencies,
          );
          legacyEdge.reportOrPrune(isComplete);
        },
      };
    },
    listRoutes: () => findOwnedEndpoints(remote).map((endpoint) => getRouteConfiguration(remote, endpoint)),
    unpublish() {
      removeEndpoints(remote);
      legacyEdge.remove();
    },
    getStatus() {
      const live = sortBySpecOrder(remote.owner, findOwnedEndpoints(remote));
      // After a restore, `status.id` is the only way to find the endpoints that still have the previous marker.
      const first = live.find((endpoint) => !hasOwnerMarker(remote.owner, endpoint)) ?? live[0];
      const hostports = live.map(getEndpointHostport);
      return { id: first?.id, uri: first?.uri || undefined, hostports, ...legacyEdge.getStatus(first !== undefined) };
    },
  };
}

/** Returns `endpoints` in the order of `spec.hostports`, followed by those that are no longer in the spec. */
function sortBySpecOrder({ spec }: TLSEdge, endpoints: readonly Endpoint[]): Endpoint[] {
  const hosts = spec?.hostports?.map(parseHost) ?? [];
  const getRank = (endpoint: Endpoint): number => {
    const index = hosts.indexOf(parseHost(getEndpointHostport(endpoint)));
    return index < 0 ? hosts.length : index;
  };
  return endpoints.toSorted((a, b) => getRank(a) - getRank(b) || compareStrings(a.url, b.url));
}

/**
 * Plans the endpoint changes and returns whether every host will be live. Existing endpoints are updated first, so that
 * a rejected creation cannot block them.
 */
function publishEndpoints(
  remote: Remote<TLSEdge>,
  { hosts, descriptiveFields }: EdgeSpec,
  traffic_policy: string,
  { canAddHost }: ResolvedDependencies,
): boolean {
  const body = { ...descriptiveFields, bindings: ["public"], pooling_enabled: false, traffic_policy };
  const missingUrls = new Set(hosts.map(formatEndpointUrl));
  for (const endpoint of findOwnedEndpoints(remote)) {
    const { url } = endpoint;
    if (missingUrls.delete(url)) remote.update(ENDPOINTS, url, endpoint, () => body);
    else remote.remove(ENDPOINTS, url, endpoint);
  }
  for (const url of hosts.filter(canAddHost).map(formatEndpointUrl).filter((url) => missingUrls.has(url))) {
    // A restore drops the id of an edge that is still serving, so an edge is replaced only if the internal URL
    // annotation is set.
    const isBlocking = ({ type }: Endpoint): boolean =>
      type === "cloud" || (type === "edge" && !getAnnotatedUrl(remote.owner));
    const conflicting = remote.find(ENDPOINTS, url).find(isBlocking);
    if (conflicting) {
      remote.problems.push(
        pending("HostportTaken", `${url} is in use by endpoint ${conflicting.id}, which is not modified`),
      );
      continue;
    }
    remote.create(ENDPOINTS, url, () => ({ type: "cloud", url, ...body }));
    missingUrls.delete(url);
  }
  return missingUrls.size === 0;
}

function parseRules(value: string): unknown[] {
  const policy = parsePolicy(value);
  return v.is(policySchema, policy) ? policy.on_tcp_connect : [];
}

function getRouteConfiguration(remote: Remote<TLSEdge>, endpoint: Endpoint): RouteConfiguration {
  const rules = parseRules(endpoint.traffic_policy);
  const [first] = rules;
  const isRestricted = requiresIpRestriction(remote.owner) && v.is(restrictionRuleSchema, first);
  const denyAllBody = { traffic_policy: serializeTrafficPolicy([], [DENY_ALL_RULE]) };
  return {
    policyIds: isRestricted ? first.actions[0].config.ip_policies : [],
    mutualTls: rules.some((rule) => v.is(mutualTlsRuleSchema, rule)),
    rules: isRestricted ? rules.slice(1) : rules,
    denyAll: () => remote.update(ENDPOINTS, endpoint.url, endpoint, () => denyAllBody),
  };
}
