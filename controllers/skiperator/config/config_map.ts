/** Reads Skiperator 2's ConfigMap `skiperator-config`, so that a migration to Portico needs no conversion to flags. */
import * as v from "valibot";
import { ConfigMap, formatObjectRef, isDnsSubdomain, isQualifiedName } from "../../../lib/kube/mod.ts";
import { Failure, type Log, type Reader, type Source, source } from "../../../lib/mod.ts";
import { checkedString, nonEmptyString, parseInput } from "../../../lib/schema/mod.ts";
import { getErrorMessage, getOwn, isRecord, parseYaml, quote } from "../../../lib/util/mod.ts";
import { isCidr } from "./flag_parsers.ts";
import type { Settings } from "./options.ts";

const CONFIG_NAME = "skiperator-config";
const CONFIG_KEY = "config.json";

const ranges = v.optional(v.array(checkedString(isCidr, "an address range")), []);
const configSchema = v.object({
  topologyKeys: v.optional(
    v.array(v.pipe(v.string(), v.trim(), checkedString((key) => !key || isQualifiedName(key), "a label's key"))),
  ),
  gcpWorkloadIdentityPool: v.optional(v.string()),
  gcpIdentityProvider: v.optional(v.string()),
  registrySecretRefs: v.optional(
    v.array(
      v.object({
        registry: nonEmptyString,
        secretName: checkedString(isDnsSubdomain, "a Secret's name"),
        secretKey: nonEmptyString,
      }),
    ),
    [],
  ),
  clusterCIDRExclusionEnabled: v.optional(v.boolean()),
  clusterCIDRMap: v.optional(v.object({
    clusters: v.optional(v.array(v.object({ controlPlaneCIDRs: ranges, workerNodeCIDRs: ranges })), []),
  })),
  enableLocallyBuiltImages: v.optional(v.boolean()),
});

/** Keys that configure Skiperator's process. They are ignored, because Portico has its own flags for that. */
const PROCESS_KEYS = [
  "leaderElection",
  "leaderElectionNamespace",
  "concurrentReconciles",
  "logLevel",
  "isDeployment",
  "enableProfiling",
  "enableWebhooks",
];

export type Config = v.InferOutput<typeof configSchema>;

export function getConfigSource({ configNamespace }: Settings): Source<typeof ConfigMap> {
  return source(ConfigMap, { additionalNamespaces: [configNamespace], name: CONFIG_NAME, optionalInDiff: true });
}

export function getExcludedRanges({ clusterCIDRExclusionEnabled, clusterCIDRMap }: Config): string[] {
  const clusters = clusterCIDRExclusionEnabled ? clusterCIDRMap?.clusters ?? [] : [];
  return clusters.flatMap(({ controlPlaneCIDRs, workerNodeCIDRs }) => [...controlPlaneCIDRs, ...workerNodeCIDRs]);
}

function parseConfig(configMap: ConfigMap, log: Log): Config {
  const objectRef = formatObjectRef(configMap);
  try {
    // JSON is valid YAML, and the YAML parser accepts a byte order mark and reports the position of an error.
    const document = parseYaml(getOwn(configMap.data, CONFIG_KEY) ?? "");
    if (!isRecord(document)) throw new Error("the value is not a JSON object");
    const unknownKeys = Object.keys(document).filter((key) =>
      !Object.hasOwn(configSchema.entries, key) && !PROCESS_KEYS.includes(key)
    );
    if (unknownKeys.length > 0) {
      log.warn(`${objectRef} has unknown keys, which are ignored: ${quote(unknownKeys)}`);
    }
    const config = parseInput(configSchema, document, CONFIG_KEY);
    if (config.clusterCIDRExclusionEnabled && getExcludedRanges(config).length === 0) {
      throw new Error("clusterCIDRExclusionEnabled needs a range in clusterCIDRMap");
    }
    return config;
  } catch (cause) {
    const message = `Cannot use key ${CONFIG_KEY} of ${objectRef}: ${getErrorMessage(cause)}`;
    throw new Failure("InvalidConfiguration", message, { cause, retry: "never" });
  }
}

const parsedConfigs = new WeakMap<ConfigMap, Config>();

/**
 * Returns the parsed `skiperator-config`, or `undefined` if it does not exist. Throws a `Failure` if it is invalid,
 * which ends the reconcile before any write.
 */
export async function readConfig(
  { configNamespace }: Settings,
  cache: Reader<typeof ConfigMap>,
  log: Log,
): Promise<Config | undefined> {
  const configMap = await cache.load(ConfigMap, { namespace: configNamespace, name: CONFIG_NAME });
  return configMap && parsedConfigs.getOrInsertComputed(configMap, () => parseConfig(configMap, log));
}
