/** Detects the side effects of a change, such as a pod restart or a new load balancer. */
import { Certificate, Deployment, Ingress, NetworkPolicy, Service, StatefulSet } from "../kube/kinds.ts";
import { isKind, type Kind, type KubeObject } from "../kube/objects.ts";
import { isJsonEqual, type JsonRecord } from "../util/json.ts";

/** The description of a side effect, such as "restarts pods". */
export type Impact = string;

interface ObjectWithSpec extends KubeObject {
  readonly spec?: JsonRecord;
}

/** The fields of a Certificate's spec that cert-manager changes without a new issuance. */
const NON_REISSUING_FIELDS = ["secretTemplate", "revisionHistoryLimit", "renewBefore", "renewBeforePercentage"];
/** AWS replaces the load balancer if one of these annotations changes. */
const BALANCER_IDENTITY = ["scheme", "load-balancer-name", "group.name"].map((key) =>
  `alb.ingress.kubernetes.io/${key}`
);
/** Google Cloud and Azure select the load balancer's address by these annotations. */
const BALANCER_ADDRESS = [
  "kubernetes.io/ingress.global-static-ip-name",
  "kubernetes.io/ingress.regional-static-ip-name",
  "appgw.ingress.kubernetes.io/use-private-ip",
];
const ISSUER_ANNOTATIONS = ["cert-manager.io/issuer", "cert-manager.io/cluster-issuer", "kubernetes.io/tls-acme"];

const includeIf = (impact: Impact, applies: boolean | undefined): Impact[] => applies ? [impact] : [];
const isDifferent = <T>(before: T, after: T, select: (object: T) => unknown): boolean =>
  !isJsonEqual(select(before), select(after));
const pickAnnotations = (object: KubeObject, keys: readonly string[]): (string | undefined)[] =>
  keys.map((key) => object.metadata.annotations?.[key]);

function getWorkloadImpacts(before?: Deployment, after?: Deployment): Impact[] {
  if (!before) return [];
  if (!after || (after.spec?.replicas === 0 && before.spec?.replicas !== 0)) return ["stops pods"];
  return isDifferent(before, after, ({ spec }) => spec?.template) ? ["restarts pods"] : [];
}

function getCertificateImpacts(before?: Certificate, after?: Certificate): Impact[] {
  if (!before || !after) return [after ? "issues a certificate" : "stops renewing a certificate"];
  const pickIssuedFields = ({ spec }: Certificate): unknown =>
    Object.fromEntries(Object.entries(spec ?? {}).filter(([field]) => !NON_REISSUING_FIELDS.includes(field)));
  return isDifferent(before, after, pickIssuedFields) ? ["re-issues a certificate"] : [];
}

function getIngressImpacts(before?: Ingress, after?: Ingress): Impact[] {
  if (!before || !after) return [after ? "creates a load balancer" : "deletes a load balancer"];
  const getIdentity = (ingress: Ingress): unknown => [
    ingress.spec?.ingressClassName ?? pickAnnotations(ingress, ["kubernetes.io/ingress.class"])[0],
    pickAnnotations(ingress, BALANCER_IDENTITY),
  ];
  const hosts = new Set(after.spec?.rules?.map(({ host }) => host));
  const issuers = pickAnnotations(after, ISSUER_ANNOTATIONS);
  const secrets = new Map(before.spec?.tls?.map((entry) => [entry.secretName, entry.hosts]));
  const isReissued = ({ secretName, hosts }: { secretName?: string | undefined; hosts?: unknown }): boolean =>
    secrets.has(secretName) &&
    (!isJsonEqual(secrets.get(secretName), hosts) ||
      !isJsonEqual(issuers, pickAnnotations(before, ISSUER_ANNOTATIONS)));
  return [
    ...includeIf("replaces a load balancer", isDifferent(before, after, getIdentity)),
    ...includeIf(
      "changes a load balancer's address",
      isDifferent(before, after, (ingress) => pickAnnotations(ingress, BALANCER_ADDRESS)),
    ),
    ...includeIf("takes a host off its load balancer", before.spec?.rules?.some(({ host }) => !hosts.has(host))),
    ...includeIf("re-issues a certificate", issuers.some(Boolean) && after.spec?.tls?.some(isReissued)),
  ];
}

function getServiceImpacts(before?: Service, after?: Service): Impact[] {
  const [had, has] = [before, after].map((service) => service?.spec?.type === "LoadBalancer");
  const balancer = includeIf(has ? "creates a load balancer" : "deletes a load balancer", had !== has);
  if (!before || !after) return balancer;
  const listPorts = ({ spec }: Service): string[] =>
    (spec?.ports ?? []).flatMap(({ port, nodePort, protocol = "TCP" }) => [
      `${protocol} ${port}`,
      ...nodePort && spec?.type !== "ClusterIP" ? [`${protocol} node ${nodePort}`] : [],
    ]);
  const openPorts = new Set(listPorts(after));
  return [
    ...balancer,
    ...includeIf("selects other pods", isDifferent(before, after, ({ spec }) => spec?.selector)),
    ...includeIf("closes a port", listPorts(before).some((port) => !openPorts.has(port))),
  ];
}

function getNetworkPolicyImpacts(before?: ObjectWithSpec, after?: ObjectWithSpec): Impact[] {
  const hasPolicyType = (policy: ObjectWithSpec | undefined, type: string): boolean =>
    [policy?.spec?.policyTypes].flat().includes(type);
  const [had, has] = [hasPolicyType(before, "Egress"), hasPolicyType(after, "Egress")];
  const getEgress = (policy?: ObjectWithSpec): unknown => [policy?.spec?.podSelector, policy?.spec?.egress ?? []];
  return [
    ...includeIf(has ? "restricts egress" : "lifts an egress restriction", had !== has),
    ...includeIf("changes an egress restriction", had && has && isDifferent(before, after, getEgress)),
    ...includeIf("lifts an ingress restriction", hasPolicyType(before, "Ingress") && !hasPolicyType(after, "Ingress")),
  ];
}

/**
 * Returns the side effects of changing an object from `before` to `after`. `undefined` means that the object does not
 * exist.
 */
export function getImpacts(kind: Kind, before: KubeObject | undefined, after: KubeObject | undefined): Impact[] {
  if (isKind(Deployment, kind) || isKind(StatefulSet, kind)) {
    return getWorkloadImpacts(before as Deployment, after as Deployment);
  }
  if (isKind(Certificate, kind)) return getCertificateImpacts(before as Certificate, after as Certificate);
  if (isKind(Service, kind)) return getServiceImpacts(before as Service, after as Service);
  if (isKind(NetworkPolicy, kind)) return getNetworkPolicyImpacts(before, after);
  if (kind.getImpact) return [kind.getImpact(before, after) ?? []].flat();
  return isKind(Ingress, kind) ? getIngressImpacts(before as Ingress, after as Ingress) : [];
}
