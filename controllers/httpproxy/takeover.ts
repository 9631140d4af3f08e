/** Identifies and adopts the children that contour-plus wrote. */
import { type DNSEndpoint, type KubeObject, type ObjectRef, parseObjectKey } from "../../lib/kube/mod.ts";
import type { ChildPolicy } from "../../lib/mod.ts";
import { getAnnotation, OWNED_BY } from "./annotations.ts";
import type { ChildLocation, Placement } from "./placement.ts";

/** The upstream controller's field manager. Applying with the same name lets Portico remove the fields that it set. */
export const FIELD_MANAGER = "contour-plus";

export const CHALLENGE_PREFIX = "_acme-challenge.";
export const DELEGATION_SUFFIX = "-delegation";

/**
 * Returns whether `child` has a delegation record. Its name is ambiguous, since an HTTPProxy's can end in
 * `-delegation`.
 */
export function isDelegation(child: KubeObject): boolean {
  return (child as DNSEndpoint).spec?.endpoints?.[0]?.dnsName?.startsWith(CHALLENGE_PREFIX) ?? false;
}

function isManaged({ metadata }: KubeObject): boolean {
  return metadata.managers?.some(({ name, ownsSpec }) => name === FIELD_MANAGER && ownsSpec) ?? false;
}

/**
 * Returns whether `child` has a name that this controller generates for the HTTPProxy `namespace/name`. A copy of a
 * child has the same annotations but a different name and field manager. A child from before a change of
 * `--name-prefix` differs only in its name, and matches.
 */
export function hasChildName(child: KubeObject, { namespace, name }: ObjectRef, prefix = ""): boolean {
  const actual = child.metadata.name;
  return [name, name + DELEGATION_SUFFIX].some((nameSuffix) =>
    actual === prefix + nameSuffix || actual === `${prefix}${namespace}-${nameSuffix}` ||
    (actual.endsWith(nameSuffix) && isManaged(child))
  );
}

/**
 * Returns whether `child` may be pruned for `proxy`. A copy in another namespace can have the same name, so only the
 * field manager distinguishes it from a child at a previous location.
 */
export function isDeletable(child: KubeObject, proxy: KubeObject): boolean {
  return child.metadata.namespace === proxy.metadata.namespace || isManaged(child);
}

/**
 * Returns whether `live` is from a contour-plus release that set no `owned-by` annotation. Those releases used only the
 * unqualified name, in the HTTPProxy's namespace.
 */
function isFromEarlyRelease(live: KubeObject, { namespace, name }: ObjectRef, prefix: string): boolean {
  return isManaged(live) && getAnnotation(live, OWNED_BY) === undefined && live.metadata.namespace === namespace &&
    live.metadata.name === prefix + name + (isDelegation(live) ? DELEGATION_SUFFIX : "");
}

/**
 * Returns the ownership policy of a child kind. Any user can set `owned-by`, so it is trusted only in the owner's
 * namespace, in the `allowed` namespaces, or on an object that this controller's field manager wrote.
 */
export function createChildPolicy(allowed: readonly string[], prefix = ""): ChildPolicy {
  return {
    canAdopt: (live, owner) => isFromEarlyRelease(live, owner, prefix),
    getOwnerKey(child) {
      const key = getAnnotation(child, OWNED_BY);
      if (!key) return undefined;
      const [owner, { namespace = "" }] = [parseObjectKey(key), child.metadata];
      const isTrusted = owner.namespace === namespace || allowed.includes(namespace) || isManaged(child);
      return isTrusted && hasChildName(child, owner, prefix) ? key : undefined;
    },
  };
}

/**
 * Returns the locations of the children to write, usually one. If the requested namespace is not allowed, contour-plus
 * used the qualified name in the HTTPProxy's namespace. Such a child in `existing` is updated, and no second child is
 * created.
 */
export function getChildLocations(
  { requestedNamespace, isRejected, localLocation, qualifiedLocation }: Placement,
  existing: readonly KubeObject[],
  suffix = "",
): ChildLocation[] {
  const locations =
    (!requestedNamespace ? [localLocation] : isRejected ? [localLocation, qualifiedLocation] : [qualifiedLocation]).map(
      (location) => ({
        ...location,
        name: location.name + suffix,
      }),
    );
  if (!isRejected) return locations;
  const occupied = locations.filter(({ namespace, name }) =>
    existing.some(({ metadata }) => metadata.namespace === namespace && metadata.name === name)
  );
  return occupied.length > 0 ? occupied : locations.slice(0, 1);
}
