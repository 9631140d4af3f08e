/** Plans an HTTPProxy's Certificate and, if that is in another namespace, the delegation of its Secret. */
import { getCoveringNames } from "../../lib/diagnostics/mod.ts";
import {
  Certificate,
  formatObjectRef,
  getObjectKey,
  type HTTPProxy,
  isDnsSubdomain,
  type KubeObject,
  type ObjectRef,
} from "../../lib/kube/mod.ts";
import { child, invalid, type Problem, toProblems, warning } from "../../lib/mod.ts";
import { createFieldError } from "../../lib/schema/mod.ts";
import { quote } from "../../lib/util/mod.ts";
import { createAnnotationError, getAnnotation, ISSUER_NAMESPACE, TLS_ACME } from "./annotations.ts";
import { buildCertificateSpec } from "./certificate_spec.ts";
import type { IssuanceRateLimiter } from "./issuance_rate_limiter.ts";
import { resolveIssuer } from "./issuer.ts";
import { TLSCertificateDelegation } from "./kinds.ts";
import type { Settings } from "./options.ts";
import { collectPartialPlan, EMPTY_PLAN, type PartialPlan } from "./partial_plan.ts";
import {
  buildChildMetadata,
  type ChildLocation,
  hasMoved,
  type Placement,
  resolvePlacement,
  validateChildName,
} from "./placement.ts";
import { getChildLocations } from "./takeover.ts";

export interface TlsInputs {
  readonly proxy: HTTPProxy;
  readonly settings: Settings;
  /** Undefined if `spec.virtualhost.fqdn` is unset, is not a host name, or is owned by another namespace. */
  readonly host: string | undefined;
  readonly rateLimiter: IssuanceRateLimiter;
  /** The existing Certificates that `proxy` owns. */
  readonly certificates: readonly Certificate[];
  readonly delegations: readonly TLSCertificateDelegation[];
  /** Returns the Certificate at `location`, whatever its owner. One that awaits adoption is not in `certificates`. */
  getCertificate(location: ChildLocation): Certificate | undefined;
  /** Returns the object that writes `secret` or has reserved it, other than `proxy` and its `own` Certificates. */
  findSecretOwner(secret: ObjectRef, own: readonly Certificate[]): Certificate | HTTPProxy | undefined;
  /** Reserves `secret` for `proxy` if it has no owner. */
  reserveSecret(secret: ObjectRef): void;
}

const isAtLocation = (location: ChildLocation) => (object: KubeObject): boolean =>
  getObjectKey(object.metadata) === getObjectKey(location);
const getAcmeAnnotation = (proxy: HTTPProxy): string => getAnnotation(proxy, TLS_ACME) ?? "false";

/**
 * Returns `tls.secretName` without a namespace. Throws `InvalidInput` if it is invalid or if it is the `namespace/name`
 * of a Secret in another namespace, which a Certificate cannot write.
 */
function getLocalSecretName({ metadata, spec }: HTTPProxy): string {
  const provided = spec?.virtualhost?.tls?.secretName ?? "";
  const name = provided.startsWith(`${metadata.namespace}/`) ? provided.slice(provided.indexOf("/") + 1) : provided;
  if (isDnsSubdomain(name)) return name;
  const rule = `${
    name.includes("/") ? "is in another namespace" : "is not a Secret's name"
  }, so no Certificate is written`;
  throw createFieldError("spec.virtualhost.tls.secretName", provided, rule, "UnusableSecret");
}

/**
 * Returns the problems that result from `owner` also using `secret`. There are none if the HTTPProxy's Certificate does
 * not write the Secret yet and `owner` covers `host`, because no second Certificate is needed.
 */
function reportSecretConflict(
  owner: Certificate | HTTPProxy,
  secret: string,
  host: string,
  isWritingSecret: boolean,
): Problem[] {
  const cause = `spec.virtualhost.tls.secretName: ${quote(secret)} is ${isWritingSecret ? "also " : ""}written for ${
    formatObjectRef(owner)
  }`;
  if (isWritingSecret) return [warning("SecretConflict", `${cause}. Give each a Secret of its own`)];
  const names = owner.kind === "Certificate" ? owner.spec?.dnsNames : [owner.spec?.virtualhost?.fqdn];
  if (getCoveringNames(host).some((name) => names?.includes(name))) return [];
  return [invalid("SecretConflict", `${cause}, so no Certificate is written. Name another Secret`)];
}

function planCertificate(inputs: TlsInputs, placement: Placement, location: ChildLocation, host: string): PartialPlan {
  const { proxy, settings, rateLimiter, certificates } = inputs;
  return collectPartialPlan((problems) => {
    validateChildName(Certificate.kind, location.name);
    const secretName = location.isQualified ? location.name : getLocalSecretName(proxy);
    const existing = inputs.getCertificate(location);
    const issuer = resolveIssuer(proxy, settings, existing, problems);
    if (!issuer) return undefined;
    const secret = { namespace: location.namespace, name: secretName };
    const owner = inputs.findSecretOwner(secret, existing ? [...certificates, existing] : certificates);
    inputs.reserveSecret(secret);
    if (owner) {
      const isWritingSecret = existing?.spec?.secretName === secretName;
      problems.push(...reportSecretConflict(owner, secretName, host, isWritingSecret));
      if (!isWritingSecret) return undefined;
    }
    // Older Contour CRDs allowed upper case. The existing spelling is preserved, because a change causes a reissuance.
    const fqdn = existing?.spec?.dnsNames?.find((name) => name === proxy.spec?.virtualhost?.fqdn) ?? host;
    const spec = buildCertificateSpec(
      proxy,
      settings,
      { fqdn, secretName, issuerRef: issuer.issuerRef, existing },
      problems,
    );
    const metadata = buildChildMetadata(proxy, settings, placement, location, issuer.annotations);
    return {
      children: [
        child(Certificate, { metadata, spec }, { rateLimiter: rateLimiter.selectLimiter(spec, existing?.spec) }),
      ],
      obsolete: certificates.filter((certificate) => hasMoved(certificate, placement)),
    };
  });
}

function planCertificates(inputs: TlsInputs, placement: Placement): PartialPlan[] {
  const { proxy, host, certificates } = inputs;
  const { fqdn, tls } = proxy.spec?.virtualhost ?? {};
  const acme = getAcmeAnnotation(proxy);
  if (fqdn && acme !== "true" && acme !== "false") {
    return [{ ...EMPTY_PLAN, problems: toProblems(createAnnotationError(TLS_ACME, acme, '"true" or "false"')) }];
  }
  if (!fqdn || acme === "false") return [{ ...EMPTY_PLAN, obsolete: certificates }];

  const locations = getChildLocations(placement, certificates).filter(({ isQualified }) =>
    isQualified || tls?.secretName
  );
  // If the requested namespace is rejected, only the Certificate at the local location is known to depend on `tls`.
  const withoutSecret = placement.isRejected
    ? certificates.filter(isAtLocation(placement.localLocation))
    : certificates;
  if (locations.length === 0) {
    const message =
      `No Certificate is written: ${TLS_ACME} requests one, but spec.virtualhost.tls.secretName is not set`;
    return [{
      ...EMPTY_PLAN,
      problems: [...placement.problems, warning("NoSecretName", message)],
      obsolete: withoutSecret,
    }];
  }
  return [
    { ...EMPTY_PLAN, problems: placement.problems },
    ...host ? locations.map((location) => planCertificate(inputs, placement, location, host)) : [],
  ];
}

/**
 * Returns a warning if the `provided` Secret name is replaced by `desired`, because reapplying the HTTPProxy's manifest
 * would conflict with the patch or revert it.
 */
function reportSecretNameRewrite(provided: string | undefined, desired: string): Problem[] {
  if (!provided || provided === desired) return [];
  const message = `spec.virtualhost.tls.secretName is changed from ${quote(provided)} to ${quote(desired)}. ` +
    `Write ${desired} in the HTTPProxy's manifest, so that applying it again changes nothing`;
  return [warning("SecretNameRewritten", message)];
}

/**
 * Plans the TLSCertificateDelegation once the Certificate exists, and the patch of `tls.secretName` once the delegation
 * exists. The HTTPProxy therefore never references a Secret that is not written or not delegated.
 */
function planSecretDelegation(
  { proxy, settings, certificates, delegations }: TlsInputs,
  placement: Placement,
  isIssuing: boolean,
): PartialPlan {
  const { requestedNamespace, isRejected, qualifiedLocation } = placement;
  const { virtualhost } = proxy.spec ?? {};
  const tls = virtualhost?.tls;
  const obsolete = delegations.filter(({ metadata }) =>
    tls?.secretName !== getObjectKey(metadata) &&
    (!virtualhost ||
      (!isRejected && (metadata.namespace !== requestedNamespace || getAcmeAnnotation(proxy) === "false")))
  );
  if (!requestedNamespace || isRejected || !isIssuing || !certificates.some(isAtLocation(qualifiedLocation))) {
    return { ...EMPTY_PLAN, obsolete };
  }

  const spec = {
    delegations: [{ secretName: qualifiedLocation.name, targetNamespaces: [proxy.metadata.namespace ?? ""] }],
  };
  const canPatchSecretName = delegations.some(isAtLocation(qualifiedLocation)) && !tls?.passthrough;
  return {
    children: [
      child(TLSCertificateDelegation, {
        metadata: buildChildMetadata(proxy, settings, placement, qualifiedLocation),
        spec,
      }),
    ],
    problems: canPatchSecretName ? reportSecretNameRewrite(tls?.secretName, getObjectKey(qualifiedLocation)) : [],
    obsolete,
    patch: canPatchSecretName
      ? { object: proxy, patch: { spec: { virtualhost: { tls: { secretName: getObjectKey(qualifiedLocation) } } } } }
      : undefined,
  };
}

export function planTls(inputs: TlsInputs): PartialPlan[] {
  const { proxy, settings } = inputs;
  const placement = resolvePlacement(proxy, settings, {
    key: ISSUER_NAMESPACE,
    flag: "--allowed-issuer-namespaces",
    allowed: settings.allowedIssuerNamespaces,
  });
  const partialPlans = planCertificates(inputs, placement);
  return [
    ...partialPlans,
    planSecretDelegation(inputs, placement, partialPlans.some(({ children }) => children.length > 0)),
  ];
}
