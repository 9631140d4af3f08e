/** Determines the owner of an object, and whether an existing object that has a desired name may be written. */
import { Failure } from "../contract/plan.ts";
import type { ChildPolicy } from "../contract/source.ts";
import {
  ADOPT_ANNOTATION,
  formatOwnerAnnotation,
  getOwnerAnnotation,
  hasAdoptAnnotation,
  isAdoptable,
} from "../kube/annotations.ts";
import {
  formatObjectRef,
  getControllerRef,
  getObjectKey,
  isKind,
  type Kind,
  type KubeObject,
  parseObjectKey,
} from "../kube/objects.ts";

/**
 * Returns the reconcile key of the owner of `child`. A controller reference takes precedence over the owner annotation.
 * Anyone can write an annotation, so one that names another namespace is trusted only if `policy` confirms it.
 * `primary` is the primary kind, and is absent if the controller reconciles groups.
 */
export function getOwnerKey(child: KubeObject, policy: ChildPolicy, primary: Kind | undefined): string | undefined {
  if (policy.createOnly) return undefined;
  const { namespace } = child.metadata;
  const reference = getControllerRef(child);
  if (reference) {
    if (!primary || !isKind(primary, reference)) return undefined;
    return primary.clusterScoped ? reference.name : getObjectKey({ namespace, name: reference.name });
  }
  const ownerAnnotation = getOwnerAnnotation(child);
  if (ownerAnnotation === undefined || !primary) return policy.getOwnerKey?.(child);
  if (!ownerAnnotation.startsWith(`${primary.kind}/`)) return undefined;
  const key = ownerAnnotation.slice(primary.kind.length + 1);
  return primary.clusterScoped || parseObjectKey(key).namespace === namespace || policy.getOwnerKey?.(child) === key
    ? key
    : undefined;
}

interface Claimant {
  readonly reconcileKey: string;
  /** It is absent for a group. */
  readonly primary: KubeObject | undefined;
}

function canAdopt(
  live: KubeObject,
  policy: ChildPolicy,
  { reconcileKey, primary }: Claimant,
  ownerKey: string | undefined,
): boolean {
  if (getControllerRef(live)) return false;
  if (hasAdoptAnnotation(live, parseObjectKey(reconcileKey))) return true;
  if (ownerKey !== undefined) return false;
  if (primary && isAdoptable(live, primary)) return true;
  return getOwnerAnnotation(live) === undefined && (policy.canAdopt?.(live, parseObjectKey(reconcileKey)) ?? false);
}

/**
 * Throws a `NameConflict` failure unless `claimant` owns `live` or may adopt it. `ownerKey` is the result of
 * `getOwnerKey`.
 */
export function assertOwnership(
  live: KubeObject,
  policy: ChildPolicy,
  claimant: Claimant,
  ownerKey: string | undefined,
): void {
  if (ownerKey === claimant.reconcileKey || canAdopt(live, policy, claimant, ownerKey)) return;
  const controller = getControllerRef(live);
  const ownerAnnotation = getOwnerAnnotation(live);
  const otherOwner = ownerAnnotation !== (claimant.primary && formatOwnerAnnotation(claimant.primary))
    ? ownerAnnotation ?? ownerKey
    : ownerKey;
  const ownerDescription = controller
    ? `belongs to ${controller.kind} ${controller.name}`
    : otherOwner
    ? `belongs to ${otherOwner}`
    : "was made by someone else";
  const remediation = controller
    ? ""
    : `. To hand it over, annotate it ${ADOPT_ANNOTATION}=${parseObjectKey(claimant.reconcileKey).name}`;
  throw new Failure("NameConflict", `${formatObjectRef(live)} ${ownerDescription}, so it is left alone${remediation}`, {
    retry: "never",
  });
}
