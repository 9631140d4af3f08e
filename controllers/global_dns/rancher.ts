/** Reads Rancher's objects. All results are empty in a cluster without Rancher. */
import { compareByCreationTime } from "../../lib/kube/mod.ts";
import { defineIndex } from "../../lib/mod.ts";
import { App, type Cache, Project, Setting, User } from "./kinds.ts";

export const CREATOR = "field.cattle.io/creatorId";
export const LOCAL_CLUSTER = "local";
export const INSTALL_UUID = "install-uuid";
export const CATALOG_ID = "system-externaldns-catalog-id";
export const SYSTEM_PROJECT = "authz.management.cattle.io/system-project";

const usersByPrincipal = defineIndex(User, (user: User) => user.principalIds?.filter(Boolean) ?? []);
const appsByName = defineIndex(App, ({ metadata }: App) => [metadata.name]);
const projectsBySystemLabel = defineIndex(
  Project,
  ({ metadata }: Project) => [metadata.labels?.[SYSTEM_PROJECT] ?? ""],
);

export function getSetting(cache: Cache, name: string): string | undefined {
  const setting = cache.get(Setting, { name });
  return [setting?.value, setting?.default].map((value) => String(value ?? "").trim()).find(Boolean);
}

export function findUsersByPrincipal(cache: Cache, principal: string): string[] {
  return cache.find(usersByPrincipal, principal).sort(compareByCreationTime).map(({ metadata }) => metadata.name);
}

export function findAppsByName(cache: Cache, name: string): App[] {
  return cache.find(appsByName, name).sort(compareByCreationTime);
}

/** Returns the names of the system projects, which are also their namespaces, oldest first. */
export function listSystemProjects(cache: Cache): string[] {
  return cache.find(projectsBySystemLabel, "true").sort(compareByCreationTime).map(({ metadata }) => metadata.name);
}
