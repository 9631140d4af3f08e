/** Reports the annotations and classes of an HTTPProxy that have no effect. */
import type { HTTPProxy } from "../../lib/kube/mod.ts";
import { type Problem, warning } from "../../lib/mod.ts";
import { quote } from "../../lib/util/mod.ts";
import * as keys from "./annotations.ts";
import type { Settings } from "./options.ts";

const { getAnnotation } = keys;
const CONTOUR_PLUS_KEYS = [keys.EXCLUDE_ANNOTATION, keys.DELEGATED_DOMAIN, keys.DNS_NAMESPACE, keys.ISSUER_NAMESPACE];
const CERTIFICATE_KEYS = [
  keys.ISSUER,
  keys.CLUSTER_ISSUER,
  keys.ISSUER_KIND,
  keys.ISSUER_GROUP,
  keys.REVISION_HISTORY_LIMIT,
  keys.KEY_ALGORITHM,
  keys.KEY_SIZE,
];

/** Returns why annotation `key` of `proxy` has no effect, or `undefined` if there is nothing to report. */
function getIgnoreCause(proxy: HTTPProxy, key: string, { crds }: Settings): string | undefined {
  if (key.startsWith("contour-plus.cybozu.com/") && !CONTOUR_PLUS_KEYS.includes(key)) return "Portico does not know it";
  if (!crds.includes("Certificate") || !/^(acme\.)?cert-manager\.io\//.test(key)) return undefined;
  const acme = getAnnotation(proxy, keys.TLS_ACME);
  if (acme === undefined && (key === keys.ISSUER || key === keys.CLUSTER_ISSUER)) {
    return `a Certificate also needs ${keys.TLS_ACME}: "true"`;
  }
  if (acme !== "true") return undefined;
  if (!CERTIFICATE_KEYS.includes(key)) return "Portico does not apply it to the Certificate";
  if (key === keys.KEY_SIZE && getAnnotation(proxy, keys.KEY_ALGORITHM) === undefined) {
    return `it needs ${keys.KEY_ALGORITHM}`;
  }
  if (key === keys.ISSUER && getAnnotation(proxy, keys.CLUSTER_ISSUER) !== undefined) {
    return `${keys.CLUSTER_ISSUER} is set too`;
  }
}

export function reportIgnoredAnnotations(proxy: HTTPProxy, settings: Settings): Problem[] {
  if (!proxy.spec?.virtualhost) return [];
  return Object.entries(proxy.metadata.annotations ?? {}).flatMap(([key, value]) => {
    const cause = value && !settings.propagatedAnnotations.includes(key) && getIgnoreCause(proxy, key, settings);
    return cause ? warning("IgnoredAnnotation", `Annotation ${key} has no effect: ${cause}`) : [];
  });
}

/**
 * Returns a warning if the first of `classes` is in `selectedClasses`. `classes` is in Contour's order of precedence,
 * so Contour serves such an HTTPProxy although this controller skips it.
 */
export function reportAmbiguousClass(classes: readonly string[], selectedClasses: readonly string[]): Problem[] {
  if (!selectedClasses.includes(classes[0] ?? "")) return [];
  return [
    warning(
      "AmbiguousClass",
      `Nothing is written: spec.ingressClassName and the class annotations state ${
        quote(classes)
      }, and not all are in --ingress-class-name`,
    ),
  ];
}
