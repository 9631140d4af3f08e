/** The first stage of a reconcile: reads the configuration, the live children and the registry credentials. */
import { type ConfigMap, getSecretValue, type Namespace, NetworkPolicy, Secret } from "../../../lib/kube/mod.ts";
import { Failure, type Log, type Problem, type Reader, toProblems } from "../../../lib/mod.ts";
import { compareStrings, omitIfEmpty, quote } from "../../../lib/util/mod.ts";
import { DEFAULT_PROFILE } from "../compat/profiles.ts";
import { type ClusterDefaults, resolveClusterDefaults } from "../config/cluster_defaults.ts";
import { type Config, readConfig } from "../config/config_map.ts";
import type { RegistrySecret } from "../config/flag_parsers.ts";
import { mayUseIstio, type Settings } from "../config/options.ts";
import { DEFAULT_DENY_NAME } from "./default_deny.ts";
import type { RegistryCredential } from "./pull_secret.ts";

export interface NamespaceInputs {
  readonly namespace: Namespace;
  readonly settings: Settings;
  readonly config: Config | undefined;
  readonly cluster: ClusterDefaults;
  readonly livePolicy: NetworkPolicy | undefined;
  readonly livePullSecret: Secret | undefined;
  /** `undefined` if the cluster has no pull secret, or if `credentialProblems` is not empty. */
  readonly credentials: readonly RegistryCredential[] | undefined;
  readonly credentialProblems: readonly Problem[];
}

export function getClusterDefaults(settings: Settings, config?: Config): ClusterDefaults {
  return resolveClusterDefaults(settings, mayUseIstio(settings), DEFAULT_PROFILE.scraper, config);
}

/**
 * Returns the credential of each of `references`, sorted by registry. Throws a `Failure` if one is missing, because an
 * incomplete pull secret would stop pods from starting. The error message contains no part of a credential.
 */
function readCredentials(
  references: readonly RegistrySecret[],
  namespace: string,
  cache: Reader<typeof Secret>,
): Promise<RegistryCredential[]> {
  const sorted = references.toSorted((a, b) => compareStrings(a.registry, b.registry));
  return Promise.all(sorted.map(async ({ registry, secretName: name, secretKey }) => {
    const secret = await cache.load(Secret, { namespace, name });
    const auth = secret && getSecretValue(secret, secretKey)?.replace(/\r?\n$/, "");
    if (auth !== undefined) return { registry, auth };
    const detail = secret ? `has no key ${quote(secretKey)}` : "does not exist";
    throw new Failure("CredentialsUnavailable", `Secret ${namespace}/${name} ${detail}`, {
      retry: "never",
      level: "missing",
    });
  }));
}

/** Returns the inputs for `namespace`. Throws a `Failure` if `skiperator-config` is invalid. */
export async function readInputs(
  namespace: Namespace,
  settings: Settings,
  cache: Reader<typeof ConfigMap | typeof NetworkPolicy | typeof Secret>,
  log: Log,
): Promise<NamespaceInputs> {
  const { name } = namespace.metadata;
  const config = await readConfig(settings, cache, log);
  const cluster = getClusterDefaults(settings, config);
  const livePolicy = cache.get(NetworkPolicy, { namespace: name, name: DEFAULT_DENY_NAME });
  const inputs = { namespace, settings, config, cluster, livePolicy, credentials: undefined, credentialProblems: [] };
  if (!cluster.imagePullSecret) return { ...inputs, livePullSecret: undefined };

  const livePullSecret = cache.get(Secret, { namespace: name, name: cluster.imagePullSecret });
  const references = omitIfEmpty(settings.registrySecrets) ?? config?.registrySecretRefs ?? [];
  try {
    const credentials = await readCredentials(references, settings.configNamespace, cache);
    return { ...inputs, livePullSecret, credentials };
  } catch (error) {
    return { ...inputs, livePullSecret, credentialProblems: toProblems(error) };
  }
}
