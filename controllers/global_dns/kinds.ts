/** Declares the Rancher and RBAC kinds, with only the fields that this controller reads. */
import type * as k8s from "@kubernetes/client-node";
import type {
  BuiltIn,
  ConfigMap,
  Deployment,
  DNSEndpoint,
  Kind,
  KStatus,
  KubeObject,
  Namespace,
  Secret,
  ServiceAccount,
  Wire,
} from "../../lib/kube/mod.ts";
import type { Reader } from "../../lib/mod.ts";
import { isJsonEqual } from "../../lib/util/mod.ts";
import { VENDORS } from "./vendors.ts";

export const MANAGEMENT_GROUP = "management.cattle.io";
export const RBAC_GROUP = "rbac.authorization.k8s.io";
const management = { apiVersion: `${MANAGEMENT_GROUP}/v3` };
const rbac = { apiVersion: `${RBAC_GROUP}/v1` };

export interface Provider extends KubeObject<"GlobalDnsProvider"> {
  /** Rancher's CRD has no schema, so this can be any JSON value. */
  readonly spec?: unknown;
  readonly status?: KStatus;
}
export const Provider: Kind<Provider> = {
  ...management,
  kind: "GlobalDnsProvider",
  plural: "globaldnsproviders",
  secretFields: VENDORS.map(({ block, secretField }) => `spec.${block}.${secretField}`),
};

export type Project = KubeObject<"Project">;
export const Project: Kind<Project> = {
  ...management,
  kind: "Project",
  plural: "projects",
  transform: ({ apiVersion, kind, metadata }) => ({ apiVersion, kind, metadata }),
};

export type Setting = KubeObject<"Setting"> & Wire<{ value?: unknown; default?: unknown }>;
export const Setting: Kind<Setting> = { ...management, kind: "Setting", plural: "settings", clusterScoped: true };

export type User = KubeObject<"User"> & Wire<{ principalIds?: string[] }>;
export const User: Kind<User> = {
  ...management,
  kind: "User",
  plural: "users",
  clusterScoped: true,
  transform: ({ apiVersion, kind, metadata, principalIds }) => ({ apiVersion, kind, metadata, principalIds }),
};

export interface App extends KubeObject<"App"> {
  readonly spec?:
    | Wire<{ projectName?: string; targetNamespace?: string; externalId?: string; answers?: Record<string, string> }>
    | undefined;
}
export const App: Kind<App> = {
  apiVersion: "project.cattle.io/v3",
  kind: "App",
  plural: "apps",
  secretFields: ["spec.answers"],
  getImpact: (before, after) => before && after && !isJsonEqual(before.spec, after.spec) ? "restarts pods" : undefined,
  transform: ({ apiVersion, kind, metadata, spec }) => ({ apiVersion, kind, metadata, spec }),
};

export type Role = BuiltIn<"Role", k8s.V1Role>;
export const Role: Kind<Role> = { ...rbac, kind: "Role", plural: "roles" };

export type RoleBinding = BuiltIn<"RoleBinding", k8s.V1RoleBinding>;
export const RoleBinding: Kind<RoleBinding> = { ...rbac, kind: "RoleBinding", plural: "rolebindings" };

export type ClusterRoleBinding = BuiltIn<"ClusterRoleBinding", k8s.V1ClusterRoleBinding>;
export const ClusterRoleBinding: Kind<ClusterRoleBinding> = {
  ...rbac,
  kind: "ClusterRoleBinding",
  plural: "clusterrolebindings",
  clusterScoped: true,
};

export type GlobalDnsKind =
  | typeof App
  | typeof ClusterRoleBinding
  | typeof ConfigMap
  | typeof Deployment
  | typeof DNSEndpoint
  | typeof Namespace
  | typeof Project
  | typeof Provider
  | typeof Role
  | typeof RoleBinding
  | typeof Secret
  | typeof ServiceAccount
  | typeof Setting
  | typeof User;

/** A reader that is restricted, at compile time, to the kinds of this controller. */
export type Cache = Reader<GlobalDnsKind>;
