/** Derives the minimal RBAC permissions of a controller from its watch spec. */
import { Cache } from "../cache/cache.ts";
import type { SelectedController } from "../contract/controller.ts";
import type { Permission } from "../contract/watch.ts";
import { CoreEvent, Lease } from "../kube/kinds.ts";
import { getApiGroup, type ObjectRef } from "../kube/objects.ts";
import { Binding, type BoundSource } from "../runtime/binding.ts";

/**
 * Includes `get`, because any watched object may be read uncached before a deletion. It exposes nothing that `list`
 * does not.
 */
const READ_VERBS = ["get", "list", "watch"];

function createPermission(
  { kind, store: { scope } }: BoundSource,
  verbs: readonly string[],
  subresource = "",
): Permission {
  return {
    apiGroup: getApiGroup(kind),
    resource: kind.plural + subresource,
    verbs,
    name: scope.name,
    namespaces: scope.namespaces,
  };
}

/**
 * Returns the permission to read `source`. It is cluster-wide if one of its namespaces is used only by `sources` that
 * set `optionalNamespaces`, because a Role requires its namespace to exist.
 */
function getReadPermission(source: BoundSource, sources: readonly BoundSource[]): Permission {
  const scoped = createPermission(source, source.watched !== false ? READ_VERBS : source.queried ? ["list"] : ["get"]);
  const isRequired = (namespace: string): boolean =>
    sources.some(({ optionalNamespaces, store }) => !optionalNamespaces && store.scope.namespaces?.includes(namespace));
  return (source.namespaces ?? []).every(isRequired) ? scoped : { ...scoped, namespaces: undefined };
}

function getBindingPermissions({ watch, options, primary, owned, sources }: Binding): Permission[] {
  const patched = sources.filter((source) => source.patched || (source === primary && watch.finalizer));
  const references = !watch.groupBy && owned.some(({ policy }) => !policy.createOnly);
  return [
    ...sources.map((source) => getReadPermission(source, sources)),
    // After a conflict, the object is read again.
    ...sources.filter(({ deleted }) => deleted).map((source) => createPermission(source, ["get", "delete"])),
    ...patched.map((source) => createPermission(source, ["patch"])),
    ...sources.filter(({ statusWritten }) => statusWritten).map((source) =>
      createPermission(source, ["patch"], "/status")
    ),
    // A server-side apply is a `patch` request, and also requires `create` if the object does not exist.
    ...owned.map((source) =>
      createPermission(source, source.policy.createOnly ? ["create", "patch"] : ["create", "patch", "delete"])
    ),
    // The OwnerReferencesPermissionEnforcement admission plugin requires this for `blockOwnerDeletion`.
    ...references ? [createPermission(primary, ["update"], "/finalizers")] : [],
    // If a child's owner does not exist, the Event is recorded on the child, in the child's namespace.
    ...[primary, ...owned.filter(({ policy }) => policy.getOwnerKey)].map(({ kind, store: { scope } }) => ({
      apiGroup: getApiGroup(CoreEvent),
      resource: CoreEvent.plural,
      verbs: ["create", "patch"],
      namespaces: kind.clusterScoped && kind !== primary.kind ? primary.store.scope.namespaces : scope.namespaces,
    })),
    ...watch.install?.permissions?.(options) ?? [],
  ];
}

export function getControllerPermissions(
  selected: SelectedController,
  watchNamespaces: readonly string[] | undefined,
): Permission[] {
  return selected.modules.flatMap((module) =>
    getBindingPermissions(new Binding(module, selected, new Cache(), watchNamespaces))
  );
}

/**
 * Returns the permissions for leader election on the named Lease. RBAC cannot restrict `create` to a name. The other
 * Leases are watched to detect leaders whose namespaces overlap.
 */
export function getLeasePermissions({ name, namespace = "" }: ObjectRef): Permission[] {
  const leases = { apiGroup: getApiGroup(Lease), resource: Lease.plural, namespaces: [namespace] };
  return [{ ...leases, verbs: ["create", "list", "watch"] }, { ...leases, name, verbs: ["get", "patch"] }];
}
