/** The Certificates of hosts. */
import {
  appendHash,
  Certificate,
  findCurrentCondition,
  formatObjectRef,
  type KubeObject,
  type Readiness,
} from "../../../lib/kube/mod.ts";
import type { SourceOptions } from "../../../lib/mod.ts";
import { Routing } from "../api/kinds.ts";
import type { Settings } from "../config/options.ts";
import { defineBuilder, type DesiredMetadata, type ResourceBuilder, VENDOR_KIND } from "../resources/builder.ts";
import { MANAGED_BY } from "../resources/metadata.ts";
import { appendChecksum, hashHost, isPerHostName } from "../resources/names.ts";
import type { Owner } from "../resources/owner.ts";
import { createWaiting } from "../resources/readiness.ts";
import type { Host, RouteConfig } from "./route_config.ts";

export type NamedMetadata = DesiredMetadata & { readonly name: string };
type CertificateBuilder = ResourceBuilder<RouteConfig, typeof Certificate>;

/** Returns why `certificate` is not issued, or `undefined` if it is. */
function checkCertificateReadiness(certificate: Certificate): Readiness | undefined {
  const [ready, issuing] = ["Ready", "Issuing"].map((type) =>
    findCurrentCondition(certificate, certificate.status?.conditions, type)
  );
  if (ready?.status === "True") return undefined;
  // cert-manager reports a failed order in `Issuing`, while `Ready` says only that the Secret does not exist.
  const cause = (issuing?.status === "False" ? issuing : ready)?.message ?? "cert-manager has not reported on it";
  return createWaiting("CertificateNotReady", `${formatObjectRef(certificate)} is not issued: ${cause}`);
}

export interface CertificateBuilderOptions {
  /** Returns the name of the Certificate and Secret for `host`, and any metadata that differs from the owner's. */
  getMetadata(config: RouteConfig, host: string): NamedMetadata;
  isGenerated(live: Certificate, config: RouteConfig): boolean;
  watch(settings: Settings): SourceOptions;
  readonly isSharedByName?: boolean;
}

/** Returns a builder of one Certificate for each host that names no Secret. */
export function defineCertificateBuilder(
  { getMetadata, isGenerated, watch, isSharedByName = false }: CertificateBuilderOptions,
): CertificateBuilder {
  return defineBuilder(Certificate, {
    status: { key: "Certificate", fields: ["spec.ingresses"] },
    watch: (settings) => ({ ...watch(settings), statusPredicate: ({ status }: Certificate) => status }),
    isSharedByName,
    isGenerated,
    checkReadiness: checkCertificateReadiness,
    build: (config: RouteConfig) =>
      config.hosts.filter(({ secret }) => !secret).map((host) => {
        const metadata = getMetadata(config, host.name);
        const issuerRef = { kind: "ClusterIssuer", name: config.settings.clusterIssuer };
        return { host, metadata, spec: { issuerRef, dnsNames: [host.name], secretName: metadata.name } };
      }),
  });
}

/** Returns Skiperator's name for the Certificate of an owner's `host`. */
export function getCertificateName({ kind, metadata: { namespace, name } }: KubeObject, host: string): string {
  return kind === Routing.kind
    ? appendChecksum(`${namespace}-${name}-routing-ingress`)
    : `${namespace}-${name}-ingress-${hashHost(host)}`;
}

/** Returns whether the object has the name that `getCertificateName` returns for the owner and some host. */
export function hasCertificateName({ metadata: { name } }: KubeObject, { object, namespace }: Owner): boolean {
  return object.kind === Routing.kind
    ? name === getCertificateName(object, "")
    : isPerHostName(name, `${namespace}-${object.metadata.name}-ingress-`);
}

/** Returns a name that depends only on `host`, so that the owners in one namespace share its Certificate and record. */
export function getPerHostName(host: string): string {
  return appendHash(host.replaceAll(".", "-"), host, 63);
}

/** Returns whether `hosts` has one entry, and `live` has the name that `getPerHostName` returns for it. */
export function hasPerHostName(live: KubeObject, hosts: readonly string[] | undefined): boolean {
  return hosts?.length === 1 && live.metadata.name === getPerHostName(hosts[0] ?? "");
}

/** The builder for routers that read the Secret in the route's own namespace. */
export const perHostCertificateBuilder: CertificateBuilder = defineCertificateBuilder({
  getMetadata: (_, host) => ({ name: getPerHostName(host), labels: MANAGED_BY }),
  isGenerated: (live) => hasPerHostName(live, live.spec?.dnsNames),
  watch: () => VENDOR_KIND,
  isSharedByName: true,
});

/** Returns the name of a host's TLS Secret under `perHostCertificateBuilder`. */
export const getTlsSecretName = ({ name, secret }: Host): string => secret ?? getPerHostName(name);
