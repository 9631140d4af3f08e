/**
 * Traces a host's certificate from cert-manager's status if it exists, and otherwise from the content of the Secret.
 */
import { Buffer } from "node:buffer";
import { X509Certificate } from "node:crypto";
import { defineIndex } from "../../cache/store.ts";
import { type ClusterReader, getCoveringNames, type TraceNode, traceNode } from "../../contract/tracing.ts";
import { findCurrentCondition } from "../../kube/conditions.ts";
import { Certificate, Secret } from "../../kube/kinds.ts";
import { formatObjectRef, type ObjectRef } from "../../kube/objects.ts";
import { findIssuanceFailure } from "../issuance.ts";

const bySecret = defineIndex(Certificate, ({ spec }) => spec?.secretName ? [spec.secretName] : []);
const formatDate = (time: string): string => new Date(time).toISOString().slice(0, 10);

interface CertificateStatus {
  readonly reason: "NameMismatch" | "NotIssued" | "NotReady" | "Expired" | "Ready";
  readonly node: TraceNode;
  /** A short description for the table of `hosts`. */
  readonly summary: string;
}

export interface ManagedCertificate extends CertificateStatus {
  readonly certificate: Certificate;
}

function getCertificateStatus(certificate: Certificate, host: string): CertificateStatus {
  const { metadata: { namespace, name }, spec, status } = certificate;
  const createFailure = (
    reason: CertificateStatus["reason"],
    summary: string,
    detail: string,
    remediation: string,
  ): CertificateStatus => (
    { reason, summary, node: traceNode.broken(formatObjectRef(certificate), detail, remediation) }
  );
  const describeRemediation = `See why: kubectl -n ${namespace} describe certificate ${name}`;
  const names = spec?.dnsNames ?? [spec?.commonName ?? ""];
  if (!names.some((dnsName) => getCoveringNames(host).includes(dnsName.toLowerCase()))) {
    return createFailure(
      "NameMismatch",
      "wrong name",
      `is for ${names.join(", ")}`,
      `Give ${host} a Secret of its own, or add it to this certificate`,
    );
  }
  const [ready, issuing] = ["Ready", "Issuing"].map((type) =>
    findCurrentCondition(certificate, status?.conditions, type)
  );
  if (!ready) {
    return {
      reason: "NotIssued",
      summary: "not issued",
      node: traceNode.unknown(formatObjectRef(certificate), "has no status for its current generation"),
    };
  }
  if (ready.status !== "True") {
    // After a failure, `Ready` still reports that the Secret does not exist, and `Issuing` has the cause.
    const { message = "no reason reported" } = issuing?.status === "False" ? issuing : ready;
    return createFailure("NotReady", "not ready", `is not ready: ${message}`, describeRemediation);
  }
  const notAfter = status?.notAfter && Date.parse(status.notAfter) ? status.notAfter : undefined;
  if (notAfter && Date.parse(notAfter) < Date.now()) {
    return createFailure("Expired", "expired", `expired on ${formatDate(notAfter)}`, describeRemediation);
  }
  const summary = notAfter ? `ready until ${formatDate(notAfter)}` : "ready";
  return { reason: "Ready", summary, node: traceNode.ok(formatObjectRef(certificate), summary) };
}

/**
 * Resolves to the Certificate that writes `secret`, with its status for `host`, or to `undefined` if there is none.
 * Prefers a ready Certificate if there are several.
 */
export async function findManagedCertificate(
  reader: ClusterReader,
  secret: ObjectRef,
  host: string,
): Promise<ManagedCertificate | undefined> {
  const candidates = (await reader.find(bySecret, secret.name, secret.namespace)).map((certificate) => ({
    ...getCertificateStatus(certificate, host),
    certificate,
  }));
  return candidates.find(({ reason }) => reason === "Ready") ?? candidates[0];
}

/** Traces the certificate for `host` in the Secret `ref`, including the cause of a failed issuance. */
export async function traceCertificate(reader: ClusterReader, ref: ObjectRef, host: string): Promise<TraceNode> {
  const managed = await findManagedCertificate(reader, ref, host);
  if (!managed) return await traceSecret(reader, ref, host);
  const { certificate, reason, node: certificateNode } = managed;
  if (reason === "Ready" || reason === "NameMismatch") return certificateNode;
  const cause = await findIssuanceFailure(reader, certificate);
  if (cause) return traceNode.unknown(certificateNode.title, certificateNode.detail, [cause]);
  if (reason !== "NotIssued") return certificateNode;
  const secret = await traceSecret(reader, ref, host);
  return secret.state === "broken"
    ? traceNode.broken(
      certificateNode.title,
      "has no status yet",
      "Check that cert-manager is running: kubectl get pods -A -l app=cert-manager",
    )
    : { ...certificateNode, children: [secret] };
}

async function traceSecret(reader: ClusterReader, ref: ObjectRef, host: string): Promise<TraceNode> {
  const secret = await reader.get(Secret, ref);
  if (!secret) {
    return reader.traceMissingObject(
      Secret,
      ref,
      "No Certificate writes it. Create a Certificate, or create the Secret",
    );
  }
  const title = formatObjectRef(secret);
  const remediation = `Put a valid certificate for ${host} in its tls.crt`;
  let certificate: X509Certificate;
  try {
    certificate = new X509Certificate(Buffer.from(secret.data?.["tls.crt"] ?? "", "base64"));
  } catch {
    return traceNode.broken(title, "holds no certificate", remediation);
  }
  const names = certificate.subjectAltName?.toLowerCase().split(", ") ?? [];
  if (!getCoveringNames(host).some((name) => names.includes(`dns:${name}`))) {
    return traceNode.broken(title, "contains a certificate for other names", remediation);
  }
  return Date.parse(certificate.validTo) < Date.now()
    ? traceNode.broken(title, `expired on ${formatDate(certificate.validTo)}`, remediation)
    : traceNode.ok(title, `valid until ${formatDate(certificate.validTo)}`);
}
