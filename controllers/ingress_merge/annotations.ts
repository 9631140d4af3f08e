/** The annotations of sources and results. They are stored in objects, so their keys must not change. */
import type { Ingress, KubeObject } from "../../lib/kube/mod.ts";
import { getOwn } from "../../lib/util/mod.ts";

export const CLASS = "kubernetes.io/ingress.class";
export const CONFIG = "merge.ingress.kubernetes.io/config";
export const PRIORITY = "merge.ingress.kubernetes.io/priority";
export const RESULT = "merge.ingress.kubernetes.io/result";
export const FROM_CONFIG = "merge.ingress.kubernetes.io/from-config";

/** Set on a result. The value is the `--ingress-class` that it was built for. */
export const SOURCE_CLASS = "portico/source-class";
/** Set on a result. The value has the routes of its suspended members. */
export const SUSPENDED_ROUTES = "portico/suspended-routes";
/** Set on a result. The value lists the ACME solver Services whose paths were merged from a source. */
export const MERGED_SOLVERS = "portico/merged-solvers";
/** Set on a result. The value maps each source's name to its priority and the digests of its routes. */
export const MEMBERS = "portico/members";
/** Set on a result. The value lists the deleted sources whose routes are retained. */
export const RETAINED_SOURCES = "portico/kept-sources";

export function getAnnotation(object: KubeObject | undefined, key: string): string | undefined {
  return getOwn(object?.metadata.annotations, key);
}

export function isResult(ingress: Ingress): boolean {
  return getAnnotation(ingress, RESULT) === "true";
}

export function hasAnyAnnotation(object: KubeObject, keys: readonly string[]): boolean {
  return keys.some((key) => getAnnotation(object, key) !== undefined);
}
