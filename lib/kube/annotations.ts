/** Annotations that all controllers share. Stored objects carry them, so their names and formats must not change. */
import { getControllerRef, getObjectKey, type KubeObject, type ObjectRef, parseObjectKey } from "./objects.ts";

/** Set on every object that Portico applies. The value is a hash of the applied content. */
export const APPLIED_ANNOTATION = "portico/applied";
/**
 * Set on a child. The value is `Kind/namespace/name` of its owner, and survives a restore that drops the owner
 * reference.
 */
export const OWNER_ANNOTATION = "portico/owner";
/**
 * Set on a child. The value is the `namespace/name` under which Portico wrote it, which identifies a copy under another
 * name.
 */
export const ORIGIN_ANNOTATION = "portico/origin";
/** Set by a user on an existing object. The value is the name of the owner that may adopt it. */
export const ADOPT_ANNOTATION = "portico/adopt";
export const SUSPEND_ANNOTATION = "portico/suspend";

type Owner = { readonly kind: string; readonly metadata: ObjectRef };

export function getAppliedHash(object: KubeObject): string | undefined {
  return object.metadata.annotations?.[APPLIED_ANNOTATION];
}

export function isSuspended(object: KubeObject): boolean {
  return object.metadata.annotations?.[SUSPEND_ANNOTATION]?.trim().toLowerCase() === "true";
}

/** Returns the value of `OWNER_ANNOTATION` for the children of the provided owner. */
export function formatOwnerAnnotation({ kind, metadata }: Owner): string {
  return `${kind}/${getObjectKey(metadata)}`;
}

/**
 * Returns the object's `OWNER_ANNOTATION`. If the child was written in its owner's namespace and is now in another,
 * both were restored there, so the result names the new namespace.
 */
export function getOwnerAnnotation({ metadata: { annotations, namespace } }: KubeObject): string | undefined {
  const ownerAnnotation = annotations?.[OWNER_ANNOTATION];
  const { namespace: originNamespace } = parseObjectKey(annotations?.[ORIGIN_ANNOTATION] ?? "");
  return originNamespace && originNamespace !== namespace
    ? ownerAnnotation?.replace(`/${originNamespace}/`, `/${namespace}/`)
    : ownerAnnotation;
}

/** Returns whether `child` was copied to another name, or to another namespace without its owner. */
export function isCopy(child: KubeObject): boolean {
  const { annotations, name, namespace } = child.metadata;
  const origin = parseObjectKey(annotations?.[ORIGIN_ANNOTATION] ?? getObjectKey(child.metadata));
  const movedWithOwner = getOwnerAnnotation(child) !== annotations?.[OWNER_ANNOTATION];
  return origin.name !== name || (origin.namespace !== namespace && !movedWithOwner);
}

/** Returns whether the `ADOPT_ANNOTATION` of `live` names `owner`, by name or by `namespace/name`. */
export function hasAdoptAnnotation(live: KubeObject, owner: ObjectRef): boolean {
  const adopter = live.metadata.annotations?.[ADOPT_ANNOTATION]?.trim().toLowerCase();
  return adopter === owner.name || adopter === getObjectKey(owner);
}

/**
 * Returns whether `live`, which has the name of a desired child of `owner`, is or may become that child under the rules
 * that all controllers share. A source's child policy can extend these rules.
 */
export function isAdoptable(live: KubeObject, owner: Owner): boolean {
  const controller = getControllerRef(live);
  if (controller) return controller.kind === owner.kind && controller.name === owner.metadata.name;
  if (hasAdoptAnnotation(live, owner.metadata)) return true;
  const ownerAnnotation = getOwnerAnnotation(live);
  // Children that release 0.1 wrote have only the applied hash.
  return ownerAnnotation === undefined
    ? getAppliedHash(live) !== undefined
    : ownerAnnotation === formatOwnerAnnotation(owner);
}
