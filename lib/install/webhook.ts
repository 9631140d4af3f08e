/** Builds the Service and the certificate through which the API server reaches the conversion webhook. */
import { Certificate, Service } from "../kube/kinds.ts";
import { appendHash, isDnsLabel } from "../kube/names.ts";
import { getObjectKey, type Manifest } from "../kube/objects.ts";
import { CONVERSION_PATH } from "../runtime/conversion.ts";
import type { WebhookAddress } from "../schema/crd.ts";
import { getInstallationLabels, type Identity } from "./identity.ts";

export function getWebhookName({ name }: Identity): string {
  const plain = `${name}-webhook`;
  return isDnsLabel(plain) ? plain : appendHash(plain, name, 63);
}

export function getWebhookAddress(identity: Identity): WebhookAddress {
  const ref = { namespace: identity.namespace, name: getWebhookName(identity) };
  return { service: { ...ref, path: CONVERSION_PATH }, certificate: getObjectKey(ref) };
}

export function buildWebhookObjects(identity: Identity): Manifest[] {
  const [name, labels] = [getWebhookName(identity), getInstallationLabels(identity)];
  const metadata = { name, namespace: identity.namespace, labels };
  // A pod is not ready until it has listed the objects, and the API server cannot list them without the webhook.
  const service = { publishNotReadyAddresses: true, selector: labels, ports: [{ port: 443, targetPort: "webhook" }] };
  const certificate = {
    secretName: name,
    dnsNames: [`${name}.${identity.namespace}.svc`],
    issuerRef: { kind: "Issuer", name },
    // The certificate is self-signed, so conversion fails briefly at each renewal.
    duration: "87600h",
  };
  return [
    { apiVersion: Service.apiVersion, kind: Service.kind, metadata, spec: service },
    { apiVersion: Certificate.apiVersion, kind: "Issuer", metadata, spec: { selfSigned: {} } },
    { apiVersion: Certificate.apiVersion, kind: Certificate.kind, metadata, spec: certificate },
  ];
}
