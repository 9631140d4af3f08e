/** Finds why cert-manager has not issued a Certificate, from the status of its issuer, request, order or challenge. */
import { type ClusterReader, formatDescribeCommand, type TraceNode, traceNode } from "../contract/tracing.ts";
import { compareByCreationTime } from "../kube/creation_order.ts";
import { findCurrentCondition, type ForeignCondition } from "../kube/conditions.ts";
import type { Certificate } from "../kube/kinds.ts";
import { formatObjectRef, getControllerRef, type Kind, type KubeObject } from "../kube/objects.ts";

interface IssuanceResource extends KubeObject {
  readonly status?: {
    readonly conditions?: readonly ForeignCondition[];
    readonly state?: string;
    readonly reason?: string;
  };
}

export interface IssuerRef {
  readonly name: string;
  readonly kind?: string | undefined;
  readonly group?: string | undefined;
}

const GROUP = "cert-manager.io";
const Issuer: Kind<IssuanceResource> = { apiVersion: `${GROUP}/v1`, kind: "Issuer", plural: "issuers" };
const ClusterIssuer: Kind<IssuanceResource> = {
  ...Issuer,
  kind: "ClusterIssuer",
  plural: "clusterissuers",
  clusterScoped: true,
};
const CertificateRequest: Kind<IssuanceResource> = {
  ...Issuer,
  kind: "CertificateRequest",
  plural: "certificaterequests",
};
const Order: Kind<IssuanceResource> = { apiVersion: `acme.${GROUP}/v1`, kind: "Order", plural: "orders" };
const Challenge: Kind<IssuanceResource> = { ...Order, kind: "Challenge", plural: "challenges" };

const createBrokenNode = (resource: IssuanceResource, cause: string): TraceNode =>
  traceNode.broken(formatObjectRef(resource), cause, `See why: ${formatDescribeCommand(resource)}`);

/**
 * Traces the issuer of a Certificate in `namespace`. An external issuer, which has another API group, is reported as
 * unknown.
 */
export async function traceIssuer(
  reader: ClusterReader,
  { name, kind, group }: IssuerRef,
  namespace?: string,
): Promise<TraceNode> {
  if (group && group !== GROUP) return traceNode.unknown(`${kind} ${name}`, `belongs to ${group}`);
  const [type, ref] = kind === ClusterIssuer.kind ? [ClusterIssuer, { name }] : [Issuer, { namespace, name }];
  // If only the Certificate CRD is installed, the Certificate's own node reports the problem.
  if (await reader.getAvailability(type, ref.namespace) === "absent") {
    return traceNode.unknown(`${type.kind} ${name}`, "is not served");
  }
  const issuer = await reader.get(type, ref);
  if (!issuer) {
    return reader.traceMissingObject(type, ref, `Create it, or name one that exists: kubectl get ${type.plural}`);
  }
  const ready = findCurrentCondition(issuer, issuer.status?.conditions, "Ready");
  if (!ready) return traceNode.unknown(formatObjectRef(issuer), "cert-manager has not reported on it");
  return ready.status === "True"
    ? traceNode.ok(formatObjectRef(issuer), "is ready")
    : createBrokenNode(issuer, `is not ready: ${ready.message}`);
}

/** Resolves to the objects of `kind` that `owner` controls, from newest to oldest. */
async function listOwnedResources(
  reader: ClusterReader,
  kind: Kind<IssuanceResource>,
  owner: KubeObject | undefined,
): Promise<IssuanceResource[]> {
  const all = owner ? await reader.list(kind, owner.metadata.namespace) : [];
  return all.filter((resource) => getControllerRef(resource)?.uid === owner?.metadata.uid).sort(compareByCreationTime)
    .reverse();
}

/**
 * Resolves to the node for the issuance step closest to the root cause, or to `undefined` if no step of `certificate`
 * reports a failure.
 */
export async function findIssuanceFailure(
  reader: ClusterReader,
  certificate: Certificate,
): Promise<TraceNode | undefined> {
  const { spec, metadata: { namespace } } = certificate;
  const issuer = spec && await traceIssuer(reader, spec.issuerRef, namespace);
  if (issuer?.state === "broken") return issuer;
  const [request] = await listOwnedResources(reader, CertificateRequest, certificate);
  const [order] = await listOwnedResources(reader, Order, request);
  const incomplete = [...await listOwnedResources(reader, Challenge, order), order]
    .find((resource) => resource?.status?.reason && resource.status.state !== "valid");
  if (incomplete) {
    return createBrokenNode(incomplete, `is ${incomplete.status?.state || "pending"}: ${incomplete.status?.reason}`);
  }
  const ready = request?.status?.conditions?.find(({ type, status }) => type === "Ready" && status === "False");
  return request && ready && createBrokenNode(request, `is not ready: ${ready.message}`);
}
