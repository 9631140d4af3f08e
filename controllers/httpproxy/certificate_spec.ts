/**
 * Builds a Certificate's spec from an HTTPProxy's annotations. Every change to a spec causes an issuance, so the values
 * are validated first.
 */
import type { Certificate, CertificateSpec, HTTPProxy } from "../../lib/kube/mod.ts";
import { type Problem, toProblems } from "../../lib/mod.ts";
import { getOwn } from "../../lib/util/mod.ts";
import {
  createAnnotationError,
  getAnnotation,
  KEY_ALGORITHM,
  KEY_SIZE,
  REVISION_HISTORY_LIMIT,
} from "./annotations.ts";
import { MAX_REVISIONS, type Settings } from "./options.ts";
import { getPropagatedMetadata } from "./placement.ts";

export interface SpecInputs {
  readonly fqdn: string;
  readonly secretName: string;
  readonly issuerRef: CertificateSpec["issuerRef"];
  readonly existing: Certificate | undefined;
}

type Algorithm = NonNullable<CertificateSpec["privateKey"]>["algorithm"];

const USAGES = ["digital signature", "key encipherment", "server auth"] as const;
const CLIENT_AUTH = "client auth";
const MAX_COMMON_NAME_BYTES = 64;

/** The key sizes that cert-manager accepts for each algorithm. */
const KEY_SIZES: Readonly<Record<string, { isValidSize(size: number): boolean; readonly sizes: string }>> = {
  RSA: { isValidSize: (size) => size >= 2048 && size <= 8192, sizes: "2048 to 8192" },
  ECDSA: { isValidSize: (size) => [256, 384, 521].includes(size), sizes: "256, 384 or 521" },
  Ed25519: { isValidSize: (size) => size < 2 ** 31, sizes: "no size" },
};

/**
 * Returns whether annotation `key` is allowed in `secretTemplate`. cert-manager rejects a Certificate that has any of
 * its own annotations there, except `allow-direct-injection`.
 */
function isAllowedOnSecret(key: string): boolean {
  return !key.startsWith("cert-manager.io/") || key === "cert-manager.io/allow-direct-injection";
}

function buildSecretTemplate(proxy: HTTPProxy, settings: Settings): CertificateSpec["secretTemplate"] {
  const propagatedAnnotations = settings.propagatedAnnotations.filter(isAllowedOnSecret);
  const template = getPropagatedMetadata(proxy, { ...settings, propagatedAnnotations });
  return template.annotations || template.labels ? template : undefined;
}

function getRevisionHistoryLimit(proxy: HTTPProxy, settings: Settings): number | undefined {
  const rawValue = getAnnotation(proxy, REVISION_HISTORY_LIMIT);
  if (rawValue === undefined) return settings.csrRevisionLimit || undefined;
  const value = /^\d+$/.test(rawValue) ? Number(rawValue) : 0;
  if (value >= 1 && value <= MAX_REVISIONS) return value;
  throw createAnnotationError(REVISION_HISTORY_LIMIT, rawValue, `an integer from 1 to ${MAX_REVISIONS}`);
}

/**
 * Returns the `privateKey` that the annotations of `proxy` request, or throws `InvalidInput`. If the size is not
 * numeric and `isNew` is true, it appends the error to `problems` and uses the default size, as contour-plus does.
 */
function buildPrivateKey(proxy: HTTPProxy, isNew: boolean, problems: Problem[]): CertificateSpec["privateKey"] {
  const algorithmName = getAnnotation(proxy, KEY_ALGORITHM);
  if (algorithmName === undefined) return undefined;
  // A Helm chart with an unset value renders an empty annotation, which selects cert-manager's default.
  const [algorithm, rawValue] = [algorithmName as Algorithm || undefined, getAnnotation(proxy, KEY_SIZE) || "0"];
  const effective = algorithm ?? "RSA";
  const rule = getOwn(KEY_SIZES, effective);
  if (!rule) throw createAnnotationError(KEY_ALGORITHM, algorithmName, "RSA, ECDSA or Ed25519");
  const size = /^\d+$/.test(rawValue) ? Number(rawValue) : undefined;
  if (size === 0 || (size && rule.isValidSize(size))) return { algorithm, size: size || undefined };
  const error = createAnnotationError(KEY_SIZE, rawValue, `a size for ${effective} (${rule.sizes})`);
  if (size !== undefined || !isNew) throw error;
  problems.push(...toProblems(error));
  return { algorithm };
}

/**
 * Returns the Certificate spec for `proxy`. Appends non-fatal errors to `problems`, and throws `InvalidInput` for
 * others.
 */
export function buildCertificateSpec(
  proxy: HTTPProxy,
  settings: Settings,
  { fqdn, secretName, issuerRef, existing }: SpecInputs,
  problems: Problem[],
): CertificateSpec {
  const { clientAuth } = settings;
  const authenticatesClients = clientAuth === "always" ||
    (clientAuth === "keep" && existing?.spec?.usages?.includes(CLIENT_AUTH));
  return {
    commonName: new TextEncoder().encode(fqdn).length <= MAX_COMMON_NAME_BYTES ? fqdn : undefined,
    dnsNames: [fqdn],
    secretName,
    issuerRef,
    usages: authenticatesClients ? [...USAGES, CLIENT_AUTH] : USAGES,
    revisionHistoryLimit: getRevisionHistoryLimit(proxy, settings),
    privateKey: buildPrivateKey(proxy, !existing, problems),
    secretTemplate: buildSecretTemplate(proxy, settings),
  };
}
