import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { Examples, Scope } from "../examples.ts";

function buildProvider({ namespace, tag }: Scope, name: string, spec: Json): Json {
  return {
    ...createRef("GlobalDnsProvider", namespace, `${name}-${tag}`),
    spec: { rootDomain: `${name}.${tag}.example.com`, ...spec },
  };
}

function buildCredential({ namespace, tag }: Scope, key: string): Json {
  const name = `key-${tag}`;
  return {
    kind: "Secret",
    metadata: { namespace, name, annotations: { "portico/dns-provider": `main-${tag}` } },
    stringData: { [name]: key },
  };
}

const buildRoute53Config = ({ namespace, tag }: Scope, overrides: Json = {}) => ({
  route53ProviderConfig: { accessKey: "KEYID", secretKey: `${namespace}:key-${tag}`, ...overrides },
});
const buildCloudflareConfig = (additionalOptions?: Json) => ({
  cloudflareProviderConfig: { apiKey: "token", apiEmail: "dns@example.com", additionalOptions },
});
const buildMembers = (...accessTypes: string[]) => ({
  members: accessTypes.map((accessType) => ({ groupPrincipalName: `${accessType}s`, accessType })),
});

export const examples: Examples = {
  controller: "global-dns",
  crds: ["external-dns"],
  getFlags: ({ namespace }) => [`--global-dns-namespace=${namespace}`],
  buildForeignObjects: ({ namespace }) => [
    { ...createRef("Secret", namespace, "external-dns-by-hand"), stringData: { key: "by hand" } },
    { ...createRef("Role", namespace, "by-hand-gp-a"), rules: [] },
  ],
  created: (scope) => [
    buildCredential(scope, "first"),
    buildProvider(scope, "main", { ...buildRoute53Config(scope), ...buildMembers("owner", "read-only") }),
  ],
  changed: (scope) => [
    buildCredential(scope, "second"),
    buildProvider(scope, "main", {
      ...buildRoute53Config(scope, { region: "eu-west-1" }),
      ...buildMembers("owner", "member"),
    }),
    buildProvider(scope, "side", buildCloudflareConfig()),
  ],
  counts: {
    created: {
      configmaps: 1,
      secrets: 1,
      serviceaccounts: 1,
      deployments: 1,
      clusterrolebindings: 1,
      roles: 2,
      rolebindings: 2,
    },
    changed: {
      configmaps: 1,
      secrets: 2,
      serviceaccounts: 2,
      deployments: 2,
      clusterrolebindings: 2,
      roles: 3,
      rolebindings: 3,
    },
  },
  valid: (scope) => [
    buildProvider(scope, "main", { ...buildCloudflareConfig(), ...buildMembers("member") }),
    buildProvider(scope, "side", { ...buildCloudflareConfig({ policy: "upsert-only" }), ...buildMembers("read-only") }),
    buildProvider(scope, "side", { alidnsProviderConfig: { accessKey: "KEYID", secretKey: "inline" } }),
    buildProvider(scope, "side", {}),
  ],
  invalid: (scope) => [
    buildProvider(scope, "main", { ...buildRoute53Config(scope), ...buildCloudflareConfig() }),
    buildProvider(scope, "main", buildRoute53Config(scope, { secretKey: `${scope.namespace}:absent` })),
    buildProvider(scope, "side", buildCloudflareConfig({ "image.name": "mine" })),
    buildProvider(scope, "side", { ...buildCloudflareConfig(), rootDomain: "not a domain" }),
  ],
  large: (scope, size) => [buildProvider(scope, "main", {
    ...buildCloudflareConfig(),
    members: Array.from({ length: 1000 }, (_, i) => ({ userName: `user-${i}`.padEnd(size / 10, "x") })),
  })],
  /** This ConfigMap stores the install id. */
  isRetained: ({ kind, metadata }) => kind === "ConfigMap" && metadata.name.startsWith("portico"),
  /** The hash is salted with the provider's uid. */
  normalize: ({ spec }) => delete spec?.template?.metadata.annotations["portico/config-hash"],
};
