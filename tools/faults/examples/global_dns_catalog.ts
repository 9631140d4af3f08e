import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { Examples, Scope } from "../examples.ts";
import { examples as standalone } from "./global_dns.ts";

/**
 * Returns `scope` with a distinct tag, because an App in any namespace blocks a standalone provider of the same name.
 */
const toCatalogScope = (scope: Scope): Scope => ({ ...scope, tag: `${scope.tag}-catalog` });

const hasPolicyOption = ({ spec }: Json) => spec.cloudflareProviderConfig?.additionalOptions?.policy;

export const examples: Examples = {
  controller: "global-dns",
  mode: "catalog",
  crds: ["rancher"],
  getFlags: (scope) => [...standalone.getFlags!(scope), "--global-dns-mode=catalog", "--global-dns-install-id=uuid"],
  buildForeignObjects: (scope) => [
    ...standalone.buildForeignObjects!(scope),
    {
      kind: "Project",
      metadata: {
        namespace: "local",
        name: scope.otherNamespace,
        labels: { "authz.management.cattle.io/system-project": "true" },
      },
      spec: { clusterName: "local", displayName: "System" },
    },
    { ...createRef("User", "", `${scope.namespace}-system`), principalIds: ["system://local"] },
    {
      ...createRef("App", scope.otherNamespace, "systemapp-by-hand"),
      spec: { answers: { txtOwnerId: "uuid_by-hand" } },
    },
  ],
  created: (scope) => standalone.created(toCatalogScope(scope)),
  changed: (scope) => standalone.changed(toCatalogScope(scope)),
  valid: (scope) => standalone.valid(toCatalogScope(scope)).filter((provider) => !hasPolicyOption(provider)),
  invalid: (scope) => [
    ...standalone.invalid(toCatalogScope(scope)),
    ...standalone.valid(toCatalogScope(scope)).filter(hasPolicyOption),
  ],
  large: (scope, size) => standalone.large!(toCatalogScope(scope), size),
  counts: { created: { apps: 1, roles: 2, rolebindings: 2 }, changed: { apps: 2, roles: 3, rolebindings: 3 } },
  /** Rancher also writes an App, so only `answers` is corrected, except for the owner id, which is set once. */
  isDriftCorrected: ({ kind }, path) => kind !== "App" || /^\/spec\/answers\/(?!txtOwnerId)/.test(path),
  /** An App with the provider's owner id is treated as the one that Rancher created for that provider. */
  isAdoptable: ({ kind }) => kind === "App",
};
