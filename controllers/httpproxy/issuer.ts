/** Resolves the issuer of an HTTPProxy's Certificate. If `issuerRef` changes, cert-manager reissues from another CA. */
import {
  type Certificate,
  type CertificateSpec,
  formatObjectRef,
  type HTTPProxy,
  isDnsSubdomain,
  OWNER_ANNOTATION,
  type StringMap,
} from "../../lib/kube/mod.ts";
import { missing, type Problem, warning } from "../../lib/mod.ts";
import { createFieldError } from "../../lib/schema/mod.ts";
import { quote } from "../../lib/util/mod.ts";
import {
  CLUSTER_ISSUER,
  createAnnotationError,
  getAnnotation,
  IGNORED_ISSUER,
  ISSUER,
  ISSUER_GROUP,
  ISSUER_KIND,
} from "./annotations.ts";
import { ISSUER_KINDS, type Settings } from "./options.ts";

type IssuerRef = CertificateSpec["issuerRef"];

export interface ResolvedIssuer {
  readonly issuerRef: IssuerRef;
  /** Annotations to set in the Certificate's metadata. */
  readonly annotations?: StringMap;
}

const BUILT_IN_GROUP = "cert-manager.io";

/** Returns `kind.group` with cert-manager's defaults applied, for example `ClusterIssuer.cert-manager.io`. */
const formatIssuerType = ({ kind, group }: IssuerRef): string => `${kind || "Issuer"}.${group || BUILT_IN_GROUP}`;

/**
 * Returns the issuer of `proxy` as contour-plus resolves it, ignoring `issuer-kind` and `issuer-group`. Returns
 * `undefined` if there is none.
 */
function getNamedIssuer(proxy: HTTPProxy, settings: Settings, problems: Problem[]): IssuerRef | undefined {
  for (const [key, kind] of [[CLUSTER_ISSUER, "ClusterIssuer"], [ISSUER, "Issuer"]] as const) {
    const name = getAnnotation(proxy, key);
    if (name === undefined) continue;
    // An empty annotation disables the default issuer for this HTTPProxy.
    if (name === "") return undefined;
    if (!isDnsSubdomain(name)) throw createAnnotationError(key, name, "an issuer's name");
    return { name, kind };
  }
  const { defaultIssuerName: name, defaultIssuerKind: kind } = settings;
  if (name) return { name, kind };
  problems.push(
    missing("NoIssuer", `No Certificate is written: set ${CLUSTER_ISSUER}, ${ISSUER} or --default-issuer-name`),
  );
}

function validateIssuerType(proxy: HTTPProxy, { kind = "", group }: IssuerRef): void {
  if (getAnnotation(proxy, CLUSTER_ISSUER) !== undefined) {
    const rule = `cannot be combined with ${ISSUER_KIND} or ${ISSUER_GROUP}. Name the issuer in ${ISSUER}`;
    throw createFieldError(`Annotation ${CLUSTER_ISSUER}`, undefined, rule, "InvalidAnnotation");
  }
  if (!group && !ISSUER_KINDS.some((builtIn) => builtIn === kind)) {
    throw createAnnotationError(
      ISSUER_KIND,
      kind,
      `Issuer or ClusterIssuer. An external issuer needs ${ISSUER_GROUP} too`,
    );
  }
  if (group && !isDnsSubdomain(group)) throw createAnnotationError(ISSUER_GROUP, group, "an API group");
  if (!/^[a-z][-a-z0-9]*$/i.test(kind)) throw createAnnotationError(ISSUER_KIND, kind, "the name of a kind");
}

/**
 * Returns whether `existing` was written with the `named` issuer while the kind and group in `requested` had no effect,
 * and these are unchanged since. Only the releases that read them set the owner annotation on a child.
 */
function hasLegacyIssuer(existing: Certificate, named: IssuerRef, requested: IssuerRef): boolean {
  const live = existing.spec?.issuerRef;
  if (live?.name !== named.name || formatIssuerType(live) !== formatIssuerType(named)) return false;
  const ignored = getAnnotation(existing, IGNORED_ISSUER);
  return ignored === undefined
    ? getAnnotation(existing, OWNER_ANNOTATION) === undefined
    : ignored === formatIssuerType(requested);
}

/**
 * Returns the issuer of `proxy`, or `undefined` if it has none. Appends warnings to `problems`, and throws
 * `InvalidInput` if an annotation is invalid.
 */
export function resolveIssuer(
  proxy: HTTPProxy,
  settings: Settings,
  existing: Certificate | undefined,
  problems: Problem[],
): ResolvedIssuer | undefined {
  const named = getNamedIssuer(proxy, settings, problems);
  if (!named) return undefined;
  const [kind, group] = [ISSUER_KIND, ISSUER_GROUP].map((key) => getAnnotation(proxy, key)?.trim() || undefined);
  const requested = { name: named.name, kind: kind ?? named.kind, group: group === BUILT_IN_GROUP ? undefined : group };
  if (formatIssuerType(requested) === formatIssuerType(named)) return { issuerRef: named };
  if (existing && hasLegacyIssuer(existing, named, requested)) {
    const message = `${formatObjectRef(existing)} keeps ${named.kind} ${named.name}, so that it is not issued again. ` +
      `To use the kind ${
        quote(formatIssuerType(requested))
      }, remove the annotation ${IGNORED_ISSUER} from that Certificate`;
    problems.push(warning("IssuerKept", message));
    return { issuerRef: named, annotations: { [IGNORED_ISSUER]: formatIssuerType(requested) } };
  }
  validateIssuerType(proxy, requested);
  return { issuerRef: requested };
}
