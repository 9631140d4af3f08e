/** Declares the kinds that each mode writes and reads, and the additional RBAC permissions that it needs. */
import { ConfigMap, Deployment, DNSEndpoint, Namespace, Secret, ServiceAccount } from "../../lib/kube/mod.ts";
import {
  type OwnedSource,
  ownedSource,
  type Permission,
  podAdditions,
  type Source,
  source,
  type SourceOptions,
} from "../../lib/mod.ts";
import { IDENTITY_NAME, KUBE_SYSTEM } from "./identity.ts";
import {
  App,
  ClusterRoleBinding,
  type GlobalDnsKind,
  MANAGEMENT_GROUP,
  Project,
  Provider,
  RBAC_GROUP,
  Role,
  RoleBinding,
  Setting,
  User,
} from "./kinds.ts";
import { getAccessRoleOwnerKey, getAppOwnerKey, getWorkloadOwnerKey } from "./names.ts";
import type { Settings } from "./options.ts";
import { CATALOG_ID, INSTALL_UUID, LOCAL_CLUSTER } from "./rancher.ts";
import { READER_ROLE } from "./workload.ts";

/** The system project's namespace is known only at run time, so `--watch-namespace` must not exclude it. */
const APP_WATCH_OPTIONS: SourceOptions = { clusterWide: true, optional: true };

export function listOwnedSources(
  { mode, namespace, sourceNamespace = namespace, keepPodEnv }: Settings,
): OwnedSource<GlobalDnsKind>[] {
  const namespaces = [namespace];
  const enabled = mode === "standalone";
  return [
    ownedSource(Role, { namespaces }, { getOwnerKey: getAccessRoleOwnerKey, prunesWithoutAppliedHash: true }),
    ownedSource(
      RoleBinding,
      { namespaces: [namespace, sourceNamespace] },
      {
        getOwnerKey: (binding) =>
          getWorkloadOwnerKey(binding) ??
            (binding.metadata.namespace === namespace ? getAccessRoleOwnerKey(binding) : undefined),
        exclusiveFields: [["subjects"]],
        prunesWithoutAppliedHash: true,
      },
    ),
    ownedSource(
      App,
      { ...APP_WATCH_OPTIONS, enabled: !enabled },
      { getOwnerKey: (app) => getAppOwnerKey(app, namespace), prunesWithoutAppliedHash: true },
    ),
    ownedSource(ConfigMap, { enabled, namespaces, name: IDENTITY_NAME }, { createOnly: true }),
    ownedSource(ServiceAccount, { enabled, namespaces }, { getOwnerKey: getWorkloadOwnerKey }),
    ownedSource(ClusterRoleBinding, { enabled }, { getOwnerKey: getWorkloadOwnerKey }),
    ownedSource(Secret, { enabled, namespaces }, { getOwnerKey: getWorkloadOwnerKey, exclusiveFields: [["data"]] }),
    ownedSource(
      Deployment,
      { enabled, namespaces },
      {
        getOwnerKey: getWorkloadOwnerKey,
        exclusiveFields: [["spec"]],
        sharedFields: podAdditions.getSharedFields({ keepPodAnnotations: ["*"], keepPodEnv }),
      },
    ),
  ];
}

export function listReadSources({ mode, namespace }: Settings): Source<GlobalDnsKind>[] {
  const namespaces = [namespace];
  const [catalog, standalone] = [{ enabled: mode === "catalog" }, { enabled: mode === "standalone" }];
  return [
    source(User, { optional: true, predicate: (user) => user.principalIds }),
    source(Project, {
      optional: true,
      namespaces: [LOCAL_CLUSTER],
      optionalNamespaces: true,
      predicate: ({ metadata }) => metadata.labels,
    }),
    source(Setting, { optional: true, name: INSTALL_UUID }),
    source(Setting, { ...catalog, optional: true, name: CATALOG_ID }),
    source(Secret, { ...catalog, namespaces }),
    source(Deployment, { ...catalog, namespaces }),
    source(App, { ...standalone, ...APP_WATCH_OPTIONS, predicate: () => true }),
    source(Namespace, { ...standalone, name: KUBE_SYSTEM, predicate: () => true }),
    // The controller only checks whether this kind is served, so it watches a name that no DNSEndpoint has.
    source(DNSEndpoint, { ...standalone, namespaces, name: IDENTITY_NAME, optional: true }),
  ];
}

export function listPermissions({ mode, namespace, sourceNamespace }: Settings): Permission[] {
  // Kubernetes allows granting the verb `*` only to a subject that has `*`, not a list of individual verbs.
  const owner = { apiGroup: MANAGEMENT_GROUP, resource: Provider.plural, verbs: ["*"], namespaces: [namespace] };
  const reader = {
    apiGroup: RBAC_GROUP,
    resource: "clusterroles",
    name: READER_ROLE.metadata.name,
    verbs: ["bind"],
    namespaces: sourceNamespace ? [sourceNamespace] : undefined,
  };
  return mode === "catalog" ? [owner] : [owner, reader];
}
