/** Fake implementations of cert-manager and external-dns. */
import { type Cluster, createRef, type Json } from "../mod.ts";
import { startPollingLoop } from "./loop.ts";

export interface Issuer extends AsyncDisposable {
  /** The root certificate that a client must trust, in PEM format. */
  readonly root: string;
}

export interface Dns extends AsyncDisposable {
  resolve(host: string): Promise<string[]>;
}

export function buildCondition(
  object: Json,
  type: string,
  status = "True",
  message = "The object is up to date",
): Json {
  const observedGeneration = object.metadata.generation;
  return { type, status, reason: type, message, observedGeneration, lastTransitionTime: "2026-01-01T00:00:00Z" };
}

export async function putTlsSecret(cluster: Cluster, namespace: string, name: string, hosts: string[]): Promise<void> {
  const { cert, key } = await cluster.authority.issueServerCertificate(hosts);
  const stringData = { "tls.crt": cert, "tls.key": key };
  await cluster.apply({ ...createRef("Secret", namespace, name), type: "kubernetes.io/tls", stringData });
}

export async function issueCertificate(cluster: Cluster, certificate: Json): Promise<void> {
  const { metadata, spec } = certificate;
  await putTlsSecret(cluster, metadata.namespace, spec.secretName, spec.dnsNames);
  await cluster.putStatus(certificate, { conditions: [buildCondition(certificate, "Ready")] });
}

export function startFakeIssuer(cluster: Cluster, namespace = ""): Issuer {
  const loop = startPollingLoop(async () => {
    for (const certificate of await cluster.list("Certificate", namespace)) {
      if (!certificate.status) await issueCertificate(cluster, certificate);
    }
  });
  return { ...loop, root: cluster.authority.cert };
}

export function startFakeDns(cluster: Cluster, namespace = ""): Dns {
  let zone: Json[] = [];
  const loop = startPollingLoop(async () => {
    const endpoints = await cluster.list("DNSEndpoint", namespace);
    zone = endpoints.flatMap(({ spec }) => spec.endpoints);
    for (const endpoint of endpoints) {
      const observedGeneration = endpoint.metadata.generation;
      if (endpoint.status?.observedGeneration !== observedGeneration) {
        await cluster.putStatus(endpoint, { observedGeneration });
      }
    }
  });
  const resolve = (host: string) => zone.filter(({ dnsName }) => dnsName === host).flatMap(({ targets }) => targets);
  return { ...loop, resolve: (host) => Promise.resolve(resolve(host)) };
}
