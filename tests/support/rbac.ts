/** Grants RBAC permissions to a service account, and waits until the API server enforces them. */
import { createRef, type Json } from "./api.ts";
import type { Cluster } from "./cluster.ts";
import { waitUntil } from "./wait.ts";

export interface Account {
  namespace: string;
  /** The user name, in the format of the audit log and of `cluster.writeKubeconfig`. */
  user: string;
}

/** Manifests for an account with every permission. It is not in `system:masters`, so its requests are audited. */
export const ADMIN_RBAC_MANIFESTS: Json[] = [
  createRef("ServiceAccount", "portico-system", "portico"),
  {
    ...createRef("ClusterRole", "", "everything"),
    rules: [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }, { nonResourceURLs: ["*"], verbs: ["*"] }],
  },
  {
    ...createRef("ClusterRoleBinding", "", "everything"),
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "everything" },
    subjects: [{ kind: "ServiceAccount", namespace: "portico-system", name: "portico" }],
  },
];

/**
 * Applies the service account, roles and bindings in `manifests`, with the account renamed to `name`. Its roles and
 * bindings are renamed too, so that instances with different flags share no permissions.
 */
export async function grantPermissions(cluster: Cluster, name: string, manifests: Json[]): Promise<Account> {
  const objects = structuredClone(manifests).filter(({ kind }) =>
    /^(ServiceAccount|(Cluster)?Role(Binding)?)$/.test(kind)
  );
  const account = objects.find(({ kind }) => kind === "ServiceAccount").metadata;
  const isAccount = (subject: Json) => subject.kind === "ServiceAccount" && subject.name === account.name;
  const grants = objects.filter(({ subjects }) => subjects?.some(isAccount)).map((binding) => ({
    binding,
    role: objects.find(({ kind, metadata }) =>
      kind === binding.roleRef.kind && metadata.name === binding.roleRef.name &&
      (kind === "ClusterRole" || metadata.namespace === binding.metadata.namespace)
    ),
  }));
  for (const object of new Set(grants.flatMap(({ binding, role }) => role ? [binding, role] : [binding]))) {
    object.metadata.name += `-${name}`;
  }
  for (const { binding, role } of grants) {
    binding.subjects.find(isAccount).name = name;
    if (role) binding.roleRef.name = role.metadata.name;
  }
  account.name = name;

  for (const namespace of new Set(objects.map(({ metadata }) => metadata.namespace))) {
    if (namespace) await cluster.createNamespace(namespace);
  }
  await Promise.all(objects.map((object) => cluster.apply(object)));
  const user = `system:serviceaccount:${account.namespace}:${name}`;
  for (const { binding, role } of grants) {
    if (role?.rules?.length) await waitUntil(() => isAllowed(cluster, user, binding.metadata.namespace, role.rules[0]));
  }
  return { namespace: account.namespace, user };
}

async function isAllowed(cluster: Cluster, user: string, namespace: string | undefined, rule: Json): Promise<boolean> {
  const [resource, subresource] = rule.resources[0].split("/");
  const [group, verb, name] = [rule.apiGroups[0], rule.verbs[0], rule.resourceNames?.[0]];
  const spec = { user, resourceAttributes: { namespace, group, resource, subresource, verb, name } };
  return (await cluster.create({ kind: "SubjectAccessReview", metadata: {}, spec })).status.allowed;
}
