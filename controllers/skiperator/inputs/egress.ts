/** Resolves outbound rules to the pods and ports behind the Services that they name. */
import { getObjectKey, type Namespace, NetworkPolicy, normalizePort, Service } from "../../../lib/kube/mod.ts";
import { pending, type Problem, type Reader, warning } from "../../../lib/mod.ts";
import { compareStrings, type JsonRecord, omitIfEmpty, quote, toCanonicalJson } from "../../../lib/util/mod.ts";
import type { AccessRule } from "../api/access_policy.ts";
import { CLOUD_SQL } from "../resources/network/externals.ts";
import type { MergedExternal, NetworkInput } from "../resources/network/model.ts";
import {
  buildAddressPeer,
  buildDnsRule,
  buildPodPeer,
  buildRangePeer,
  buildTcpPort,
  type EgressRule,
  getRuleNamespaces,
  NAMESPACE_NAME,
  type Peer,
  type PolicyPort,
  PRIVATE_RANGES,
} from "../resources/network/peers.ts";
import { getPodPorts } from "../resources/network/service_ports.ts";
import { findNamespaces } from "./namespaces.ts";

export type EgressCache = Reader<typeof Namespace | typeof Service | typeof NetworkPolicy>;

/**
 * Set on an owner whose egress was unrestricted at its first reconcile, because its outbound rules named no existing
 * Service.
 */
const OPEN_EGRESS = "portico/egress-was-open";
/** The exceptions are the private ranges, shared address space, and the link-local range of metadata services. */
const PUBLIC_ADDRESSES: readonly Peer[] = [
  { ipBlock: { cidr: "0.0.0.0/0", except: [...PRIVATE_RANGES, "100.64.0.0/10", "169.254.0.0/16"] } },
  buildRangePeer("2000::/3"),
];

export interface Egress {
  /** `undefined` if egress is not restricted. An empty list allows nothing. */
  readonly rules: readonly EgressRule[] | undefined;
  readonly problems: readonly Problem[];
  /** A merge patch of the owner's annotations. */
  readonly annotations: JsonRecord;
}

/** Returns the pod ports behind `service`, which may differ from the Service's own ports. */
function getTargetPorts(service: Service): PolicyPort[] {
  return (service.spec?.ports ?? []).flatMap((servicePort) =>
    getPodPorts(service, servicePort).map((port) => ({ port, protocol: servicePort.protocol ?? "TCP" }))
  );
}

/** Returns the distinct `ports`: numbers in ascending order, followed by names in alphabetical order. */
function sortPorts(ports: readonly PolicyPort[]): PolicyPort[] {
  const getSortKey = ({ port }: PolicyPort): string =>
    typeof port === "number" ? String(port).padStart(5, "0") : `~${port ?? ""}`;
  const distinct = new Map(ports.map((port) => [toCanonicalJson(port), port]));
  return [...distinct.values()].sort((a, b) => compareStrings(getSortKey(a), getSortKey(b)));
}

function resolveRule(
  owner: NetworkInput,
  rule: AccessRule,
  field: string,
  cache: EgressCache,
  problems: Problem[],
): EgressRule[] {
  const {
    app,
    namespace: ownNamespace,
    profile: { selectsEgressByApp, reportsInvalidAccessRules: judgesAccessRules, reasons },
  } = owner;
  const report = (level: typeof warning, message: string): void =>
    void problems.push({ ...level(reasons.missingTarget, message), field });
  const namespaces = getRuleNamespaces(rule, ownNamespace);
  const buildAppRules = (ports: readonly PolicyPort[]): EgressRule[] => [
    { to: [buildPodPeer(namespaces, { app: rule.application })], ports: omitIfEmpty(sortPorts(ports)) },
  ];
  if (rule.ports?.length) {
    return buildAppRules(
      rule.ports.map(({ port, protocol = "TCP", endPort }) => ({ port: normalizePort(port), protocol, endPort })),
    );
  }

  const level = judgesAccessRules ? pending : warning;
  if (typeof namespaces === "string" && !cache.isInScope(Service, { namespace: namespaces, name: rule.application })) {
    report(level, `${field}: ${quote(namespaces)} is outside --watch-namespace, so rules for it are not updated`);
    // An unwatched Service may still exist, so the rules that the policy has for its namespace are kept.
    return (cache.get(NetworkPolicy, { namespace: ownNamespace, name: app })?.spec?.egress ?? [])
      .filter(({ to }) => to?.every((peer) => peer.namespaceSelector?.matchLabels?.[NAMESPACE_NAME] === namespaces));
  }
  const names = findNamespaces(namespaces, cache);
  const targets = names.flatMap((namespace) => cache.get(Service, { namespace, name: rule.application }) ?? []);
  const absence = `${field}: there is no Service ${quote(rule.application)} in`;
  if (names.length === 0 && judgesAccessRules) {
    // Skiperator's end-to-end tests require this exact message.
    report(
      level,
      `failed to set ports for outbound rules: expected namespace, but found none for application ${rule.application}`,
    );
  } else if (targets.length === 0) report(level, `${absence} namespace ${quote(namespaces)}`);
  else if (targets.length < names.length && judgesAccessRules) {
    report(warning, `${absence} some namespaces with ${quote(namespaces)}`);
  }
  if (selectsEgressByApp) return targets.length > 0 ? buildAppRules(targets.flatMap(getTargetPorts)) : [];

  return targets.flatMap((target) => {
    const pods = omitIfEmpty(target.spec?.selector);
    // A rule without the selector would allow every pod of the namespace.
    if (!pods) report(warning, `${field}: Service ${getObjectKey(target.metadata)} has no selector`);
    return pods
      ? [{ to: [buildPodPeer(target.metadata.namespace ?? "", pods)], ports: omitIfEmpty(getTargetPorts(target)) }]
      : [];
  });
}

/**
 * Returns the egress rules for `externals`. A NetworkPolicy cannot match a host name, so an entry without `ip` allows
 * all public addresses.
 */
function buildExternalRules({ mesh, profile }: NetworkInput, externals: readonly MergedExternal[]): EgressRule[] {
  return externals.flatMap(({ ip, ports, hasExplicitPorts: statesPorts }) => {
    if (mesh.enforcesPolicies && !(profile.selectsEgressByApp && ip && statesPorts)) return [];
    return [{ to: ip ? [buildAddressPeer(ip)] : PUBLIC_ADDRESSES, ports: ports.map(({ port }) => buildTcpPort(port)) }];
  });
}

/**
 * Returns the egress rules of `owner`. Outbound rules restrict egress even if none of their targets exists. The
 * exception is a workload that was taken over (`isInherited`) in that state with unrestricted egress, which is
 * restricted once a target exists.
 */
export function resolveEgress(
  owner: NetworkInput,
  externals: readonly MergedExternal[],
  isInherited: boolean,
  cache: EgressCache,
): Egress {
  const { app, namespace, spec, mesh, object, settings } = owner;
  const problems: Problem[] = [];
  const specRules = spec.accessPolicy?.outbound?.rules ?? [];
  const proxy = spec.gcp?.cloudSqlProxy;
  const rules = [
    ...proxy ? [{ to: [buildAddressPeer(proxy.ip)], ports: [buildTcpPort(CLOUD_SQL.port)] }] : [],
    ...new Set(
      specRules.flatMap((rule, i) =>
        resolveRule(owner, rule, `spec.accessPolicy.outbound.rules[${i}]`, cache, problems)
      ),
    ),
    ...buildExternalRules(owner, externals),
  ];
  const isRecorded = object.metadata.annotations?.[OPEN_EGRESS] !== undefined;
  const isRestrictedNow = (): boolean =>
    cache.get(NetworkPolicy, { namespace, name: app })?.spec?.policyTypes?.includes("Egress") ?? false;
  const staysOpen = rules.length === 0 && specRules.length > 0 && (isRecorded || isInherited) && !isRestrictedNow();
  const annotations = staysOpen === isRecorded ? {} : { [OPEN_EGRESS]: staysOpen ? "true" : null };
  if (staysOpen || rules.length + specRules.length === 0) return { rules: undefined, problems, annotations };
  if (mesh.enforcesPolicies) return { rules, problems, annotations };
  // The Cloud SQL proxy and workload identity also call Google's APIs.
  const toGoogle = spec.gcp ? [{ to: PUBLIC_ADDRESSES, ports: [buildTcpPort(443)] }] : [];
  const distinct = new Map(
    [...rules, ...toGoogle, buildDnsRule(settings)].map((rule) => [toCanonicalJson(rule), rule]),
  );
  return { rules: [...distinct.values()], problems, annotations };
}
