/**
 * The host rules for DNS records and certificates, which apply to every controller, and the functions that evaluate any
 * rule.
 */
import { defineIndex, type Index } from "../cache/store.ts";
import { defineHostRule, type HostRule } from "./types.ts";
import { option, type OptionValues } from "../contract/options.ts";
import { normalizeHostName } from "../kube/host_names.ts";
import { Certificate, DNSEndpoint, type DNSRecord } from "../kube/kinds.ts";
import { getAppliedHash, getOwnerAnnotation } from "../kube/annotations.ts";
import { getControllerRef, type Kind, type KubeObject } from "../kube/objects.ts";
import { parseHostName } from "../schema/parsers.ts";
import { memoize } from "../util/memoize.ts";
import type { HostFacts, ObjectHostRequest, ServingChild } from "./decision.ts";

export const hostOptions = {
  sharedHosts: option.list(parseHostName, {
    help: "Hosts that several namespaces may serve together. *.example.com stands for every name below it",
  }),
};

export function getSharedHosts(options: object): readonly string[] {
  return (options as Partial<OptionValues<typeof hostOptions>>).sharedHosts ?? [];
}

export function getAddressRecords({ spec }: DNSEndpoint): DNSRecord[] {
  return spec?.endpoints?.filter(({ recordType }) => ["A", "AAAA", "CNAME"].includes(recordType)) ?? [];
}

export const RECORD_RULE: HostRule = defineHostRule(DNSEndpoint, {
  getServedHosts: (endpoint) => getAddressRecords(endpoint).map(({ dnsName }) => dnsName),
});

export const COMMON_RULES: readonly HostRule[] = [
  RECORD_RULE,
  defineHostRule(Certificate, { getServedHosts: ({ spec }) => spec?.dnsNames ?? [] }),
];

/** Returns whether Portico or another controller generated `object`, so that it serves hosts on behalf of its owner. */
export function isGenerated(object: KubeObject): boolean {
  return getAppliedHash(object) !== undefined || getControllerRef(object) !== undefined;
}

function getHosts(rule: HostRule, object: KubeObject): string[] {
  return [...rule.getRequests?.(object).map(({ host }) => host) ?? [], ...rule.getServedHosts?.(object) ?? []].map(
    normalizeHostName,
  );
}

/** Returns the index of the objects of `rule` by the hosts that they request or serve. */
export const getHostIndex: (rule: HostRule) => Index = memoize((rule) =>
  defineIndex<KubeObject, Kind>(rule.kind, (object) => getHosts(rule, object))
);

/**
 * Returns the requests and serving children for `host`. `objectsByRule` has the objects that each rule's index returns
 * for it.
 */
export function collectHostFacts(
  host: string,
  objectsByRule: readonly (readonly [HostRule, readonly KubeObject[]])[],
): HostFacts {
  const requests: ObjectHostRequest[] = [];
  const children: ServingChild[] = [];
  for (const [rule, objects] of objectsByRule) {
    for (const object of objects) {
      const request = rule.getRequests?.(object).find((candidate) => normalizeHostName(candidate.host) === host);
      if (request) requests.push({ ...request, object });
      if (!rule.getServedHosts?.(object).map(normalizeHostName).includes(host)) continue;
      const annotatedNamespace = getOwnerAnnotation(object)?.split("/")[1];
      const namespace = rule.getOwnerNamespace?.(object) ?? annotatedNamespace ??
        (isGenerated(object) ? object.metadata.namespace : "");
      if (namespace) children.push({ object, namespace });
    }
  }
  return { host, requests, children };
}

/**
 * Returns whether the object is a temporary route for an ACME challenge of cert-manager, which does not request its
 * host.
 */
export function isAcmeSolver({ metadata }: KubeObject): boolean {
  return metadata.labels?.["acme.cert-manager.io/http01-solver"] === "true";
}
