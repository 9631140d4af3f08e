/** The annotations that this controller reads and writes. */
import type { KubeObject } from "../../lib/kube/mod.ts";
import { createFieldError, type InvalidInput } from "../../lib/schema/mod.ts";
import { quote } from "../../lib/util/mod.ts";

export const EXCLUDE_ANNOTATION = "contour-plus.cybozu.com/exclude";
/** The annotations that set the ingress class, in Contour's order of precedence. */
export const CLASS_ANNOTATIONS = ["projectcontour.io/ingress.class", "kubernetes.io/ingress.class"];
export const TLS_ACME = "kubernetes.io/tls-acme";
export const ISSUER = "cert-manager.io/issuer";
export const CLUSTER_ISSUER = "cert-manager.io/cluster-issuer";
export const ISSUER_KIND = "cert-manager.io/issuer-kind";
export const ISSUER_GROUP = "cert-manager.io/issuer-group";
export const REVISION_HISTORY_LIMIT = "cert-manager.io/revision-history-limit";
export const KEY_ALGORITHM = "cert-manager.io/private-key-algorithm";
export const KEY_SIZE = "cert-manager.io/private-key-size";
export const DELEGATED_DOMAIN = "contour-plus.cybozu.com/delegated-domain";
export const DNS_NAMESPACE = "contour-plus.cybozu.com/dns-namespace";
export const ISSUER_NAMESPACE = "contour-plus.cybozu.com/issuer-namespace";

/** Set on every child. The value is the `namespace/name` of its HTTPProxy. */
export const OWNED_BY = "contour-plus.cybozu.com/owned-by";

// The next two annotations let a later reconcile distinguish a changed HTTPProxy annotation, which may delete a child,
// from a changed flag, which must not.

/** Set on a child that is in the HTTPProxy's namespace because the requested namespace, the value, is not allowed. */
export const REJECTED_NAMESPACE = "portico/refused-namespace";
/** Set on a delegation record whose zone, the value, was requested by the HTTPProxy's annotation. */
export const REQUESTED_ZONE = "portico/delegated-domain";

// The next two annotations preserve the spec of an adopted child. If a user removes one from the child, Portico updates
// the spec.

/**
 * Set on a Certificate. The value is the issuer kind and group that its HTTPProxy specified while they had no effect.
 */
export const IGNORED_ISSUER = "portico/ignored-issuer";
/** Set on a delegation record that contour-plus wrote, which has no provider-specific property. */
export const PLAIN_RECORD = "portico/plain-record";

/** Returns the error for annotation `key` with an invalid `value`. `expected` describes the valid values. */
export function createAnnotationError(key: string, value: string, expected: string): InvalidInput {
  const rule = `has the value ${quote(value)}, which is not ${expected}`;
  return createFieldError(`Annotation ${key}`, undefined, rule, "InvalidAnnotation");
}

export function getAnnotation(object: KubeObject, key: string): string | undefined {
  return object.metadata.annotations?.[key];
}
