/** Identifies the results that Portico or either upstream controller wrote. */
import { getAppliedHash, getObjectKey, Ingress, type OwnerReference } from "../../lib/kube/mod.ts";
import { type ChildPolicy, defineIndex } from "../../lib/mod.ts";
import { CONFIG, FROM_CONFIG, getAnnotation, isResult, SOURCE_CLASS } from "./annotations.ts";
import { isSource } from "./source.ts";

/**
 * Returns whether `ingress` is a result that does not record its ConfigMap. jakubkulhan/ingress-merge wrote such
 * results, and only their name identifies their group.
 */
export function isUnclaimed(ingress: Ingress): boolean {
  return isResult(ingress) && !getAnnotation(ingress, FROM_CONFIG);
}

export function hasSourceClass(result: Ingress, sourceClass: string): boolean {
  return (getAnnotation(result, SOURCE_CLASS) ?? sourceClass) === sourceClass;
}

/**
 * Returns the owner references of `result` to sources, which excludes a self-reference. The API version is ignored,
 * because old results have `extensions/v1beta1`.
 */
export function getSourceReferences(result: Ingress): OwnerReference[] {
  return result.metadata.ownerReferences?.filter(({ kind, name }) =>
    kind === Ingress.kind && name !== result.metadata.name
  ) ?? [];
}

function getGroupKey(ingress: Ingress): string | undefined {
  const name = isResult(ingress) && getAnnotation(ingress, FROM_CONFIG);
  return name ? getObjectKey({ namespace: ingress.metadata.namespace, name }) : undefined;
}

export const resultsByGroup = defineIndex(Ingress, (ingress: Ingress) => [getGroupKey(ingress) ?? []].flat());

export const resultsByMember = defineIndex(
  Ingress,
  (ingress: Ingress) =>
    getGroupKey(ingress) && !ingress.metadata.deletionTimestamp
      ? getSourceReferences(ingress).map(({ uid }) => uid)
      : [],
);

/**
 * Returns whether `result` may belong to a running upstream controller with a class other than `sourceClass`. The
 * upstream controllers do not record their class, so it is inferred from `owners`.
 */
export function mayServeOtherClass(result: Ingress, owners: readonly Ingress[], sourceClass: string): boolean {
  return getAppliedHash(result) === undefined && owners.length > 0 &&
    owners.every((owner) => getAnnotation(owner, CONFIG) !== undefined && !isSource(owner, sourceClass));
}

/**
 * Returns the ownership policy for the results of `sourceClass`. Labels, annotations and the class are not exclusive
 * fields, because on an adopted result another manager may have set them.
 */
export function createChildPolicy(sourceClass: string): ChildPolicy<Ingress> {
  return {
    getOwnerKey: (ingress) => hasSourceClass(ingress, sourceClass) ? getGroupKey(ingress) : undefined,
    canAdopt: isUnclaimed,
    exclusiveFields: [["metadata", "ownerReferences"], ["spec", "rules"], ["spec", "tls"], ["spec", "defaultBackend"]],
  };
}
