/** Reads the cluster's settings for Google workload identity federation. */
import { ConfigMap, getObjectKey } from "../../../lib/kube/mod.ts";
import { missing, type Problem, type Reader, type Source, source } from "../../../lib/mod.ts";
import type { Config } from "../config/config_map.ts";
import type { Settings } from "../config/options.ts";
import type { GcpIdentity, PodInput } from "../resources/pod/model.ts";

export function createGcpIdentitySource(
  { gcpIdentityConfig: { namespace, name } }: Settings,
): Source<typeof ConfigMap> {
  return source(ConfigMap, { additionalNamespaces: [namespace], name });
}

/**
 * Resolves to the identity settings if the spec has `gcp.auth`. If they are missing, it appends to `problems` and
 * resolves to `undefined`.
 */
export async function readGcpIdentity(
  { spec, settings, config }: PodInput & { readonly config: Config | undefined },
  cache: Reader<typeof ConfigMap>,
  problems: Problem[],
): Promise<GcpIdentity | undefined> {
  if (!spec.gcp?.auth) return undefined;
  const configuredPool = settings.gcpWorkloadIdentityPool ?? config?.gcpWorkloadIdentityPool;
  const legacyData = configuredPool ? undefined : (await cache.load(ConfigMap, settings.gcpIdentityConfig))?.data;
  const pool = configuredPool || legacyData?.workloadIdentityPool;
  const provider = settings.gcpIdentityProvider ??
    (configuredPool ? config?.gcpIdentityProvider : legacyData?.identityProvider);
  if (pool?.trim() && provider?.trim()) return { pool, provider };
  const message = "spec.gcp needs --gcp-workload-identity-pool and --gcp-identity-provider, or " +
    `ConfigMap ${getObjectKey(settings.gcpIdentityConfig)} with workloadIdentityPool and identityProvider`;
  problems.push({ ...missing("Missing", message), field: "spec.gcp" });
}
