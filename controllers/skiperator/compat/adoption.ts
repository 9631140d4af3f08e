/**
 * Recognises the objects that Skiperator created for an owner, after a restore from backup has dropped their owner
 * references.
 */
import {
  ConfigMap,
  getAppliedHash,
  getControllerRef,
  getObjectKey,
  getOwnerAnnotation,
  isAdoptable,
  type KubeObject,
  type ObjectRef,
  ServiceAccount,
  type StringMap,
} from "../../../lib/kube/mod.ts";
import { Application } from "../api/kinds.ts";
import {
  CONTROLLER_LABEL,
  getOwnerKeyFromLabels,
  isManagedBySkiperator,
  JOB_NAME_LABEL,
  NO_PRUNE,
} from "../resources/metadata.ts";
import { isPerHostName } from "../resources/names.ts";

interface SelectorFields {
  readonly spec?: {
    readonly selector?: { readonly app?: unknown; readonly matchLabels?: StringMap };
    readonly podSelector?: { readonly matchLabels?: StringMap };
    readonly scaleTargetRef?: { readonly name?: string };
    readonly type?: string;
    readonly http?: readonly {
      readonly name?: string;
      readonly route?: readonly { readonly destination?: { readonly host?: string } }[];
    }[];
  };
}

/**
 * Skiperator 1 set no labels. Its objects have an annotation that other tools set too, and a field that refers to the
 * Application `name`.
 */
function wasCreatedBySkiperator1(live: KubeObject & SelectorFields, name: string): boolean {
  const { selector, podSelector, scaleTargetRef, type = "ClusterIP", http } = live.spec ?? {};
  // The VirtualService was the only object without that annotation.
  if (http) {
    return http.some((rule) => rule.name === "default-app-route" && rule.route?.[0]?.destination?.host === name);
  }
  const isAnnotated = Object.entries(NO_PRUNE).every(([key, value]) => live.metadata.annotations?.[key] === value);
  if (!isAnnotated || type !== "ClusterIP") return false;
  const isNamedAfterHost = isPerHostName(live.metadata.name, `${name}-ingress-`) ||
    isPerHostName(live.metadata.name, `${name}-egress-`);
  if (isNamedAfterHost || live.kind === ServiceAccount.kind || live.kind === ConfigMap.kind) return true;
  return (selector?.app ?? (selector ?? podSelector)?.matchLabels?.app ?? scaleTargetRef?.name) === name;
}

export function wasCreatedBySkiperator(live: KubeObject, kind: string, owner: ObjectRef): boolean {
  const labels = live.metadata.labels ?? {};
  if (labels[CONTROLLER_LABEL] === undefined) {
    return kind === Application.kind && wasCreatedBySkiperator1(live, owner.name);
  }
  const name = getOwnerKeyFromLabels(live, kind) ?? getObjectKey({ ...owner, name: labels[JOB_NAME_LABEL] ?? "" });
  return isManagedBySkiperator(live) && labels[CONTROLLER_LABEL] === kind.toLowerCase() && name === getObjectKey(owner);
}

/** Returns whether `live` is a child of `owner`, or will be adopted as one. */
export function belongsTo(live: KubeObject, owner: KubeObject): boolean {
  const isUnowned = !getControllerRef(live) && getOwnerAnnotation(live) === undefined;
  return isAdoptable(live, owner) || (isUnowned && wasCreatedBySkiperator(live, owner.kind, owner.metadata));
}

/**
 * Returns whether neither Portico nor Skiperator has written `live`. Such an object may still be annotated for
 * adoption.
 */
export function isForeign(live: KubeObject, owner: KubeObject): boolean {
  return !getAppliedHash(live) && !getControllerRef(live) && !wasCreatedBySkiperator(live, owner.kind, owner.metadata);
}
