/** Converts permissions into roles and role bindings, without redundant rules. */
import type { Permission } from "../contract/watch.ts";
import type { Manifest } from "../kube/objects.ts";
import { getInstallationLabels, type Identity } from "./identity.ts";

/** One verb on one resource. An empty `name` or `namespace` matches all. */
interface Grant {
  readonly apiGroup: string;
  readonly resource: string;
  readonly verb: string;
  readonly name: string;
  readonly namespace: string;
}

const RBAC_GROUP = "rbac.authorization.k8s.io";

function impliesGrant(wide: Grant, narrow: Grant): boolean {
  return wide.apiGroup === narrow.apiGroup && wide.resource === narrow.resource &&
    ["*", narrow.verb].includes(wide.verb) && ["", narrow.name].includes(wide.name) &&
    ["", narrow.namespace].includes(wide.namespace);
}

/** Returns the grants of `permissions` grouped by namespace, without those that another grant implies. */
function groupGrants(permissions: readonly Permission[]): [string, Grant[]][] {
  const all = permissions.flatMap(({ apiGroup, resource, verbs, name = "", namespaces = [""] }) =>
    namespaces.flatMap((namespace) => verbs.map((verb): Grant => ({ apiGroup, resource, verb, name, namespace })))
  );
  const byNamespace = Map.groupBy(all, ({ namespace }) => namespace);
  return [...byNamespace.keys()].sort().map((namespace) => {
    const inherited = namespace ? byNamespace.get("") ?? [] : [];
    let kept: Grant[] = [];
    for (const grant of byNamespace.get(namespace) ?? []) {
      if ([...inherited, ...kept].some((other) => impliesGrant(other, grant))) continue;
      kept = [...kept.filter((other) => !impliesGrant(grant, other)), grant];
    }
    return [namespace, kept];
  });
}

function buildRules(grants: readonly Grant[]): object[] {
  const byTarget = Map.groupBy(grants, ({ apiGroup, resource, name }) => JSON.stringify([apiGroup, resource, name]));
  return [...byTarget.values()].map((targetGrants) => {
    const { apiGroup, resource, name } = targetGrants[0] as Grant;
    const verbs = targetGrants.map(({ verb }) => verb);
    return { apiGroups: [apiGroup], resources: [resource], ...name && { resourceNames: [name] }, verbs };
  });
}

/**
 * Returns a ClusterRole for the cluster-wide `permissions` and a Role for each namespace, each bound to the
 * ServiceAccount of `identity`.
 */
export function buildRoles(permissions: readonly Permission[], identity: Identity): Manifest[] {
  // The name includes the namespace, because equally named installations in two namespaces may both have a Role in a
  // third.
  const name = `${identity.namespace}:${identity.name}`;
  const subjects = [{ kind: "ServiceAccount", name: identity.name, namespace: identity.namespace }];
  return groupGrants(permissions).filter(([, grants]) => grants.length > 0).flatMap(([namespace, grants]) => {
    const kind = namespace ? "Role" : "ClusterRole";
    const metadata = { name, ...namespace && { namespace }, labels: getInstallationLabels(identity) };
    const role = { apiVersion: `${RBAC_GROUP}/v1`, kind, metadata };
    return [
      { ...role, rules: buildRules(grants) },
      { ...role, kind: `${kind}Binding`, roleRef: { apiGroup: RBAC_GROUP, kind, name }, subjects },
    ];
  });
}
