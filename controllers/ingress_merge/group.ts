/**
 * Reads a group's ConfigMap and results, and determines whether the group is frozen, which means that no result is
 * written.
 */
import {
  compareByCreationTime,
  ConfigMap,
  getObjectKey,
  Ingress,
  isDnsSubdomain,
  isSuspended,
} from "../../lib/kube/mod.ts";
import { invalid, type Problem, type Reader, warning } from "../../lib/mod.ts";
import { quote } from "../../lib/util/mod.ts";
import { hasAnyAnnotation } from "./annotations.ts";
import { type Config, getRequestedName, readConfig } from "./config.ts";
import { MAX_NAME_LENGTH } from "./names.ts";
import type { Settings } from "./options.ts";
import { hasSourceClass, isUnclaimed, resultsByGroup } from "./takeover.ts";

export type Cache = Reader<typeof Ingress | typeof ConfigMap>;

export interface GroupState {
  readonly namespace: string;
  readonly name: string;
  readonly configMap: ConfigMap | undefined;
  /** Undefined while the group is frozen. */
  readonly config?: Config | undefined;
  /** The group's results, oldest first. Terminating results are excluded and are not modified. */
  readonly results: readonly Ingress[];
  /** The requested name of the first result. Undefined if the group already has a result. */
  readonly firstName?: string | undefined;
  readonly problems: readonly Problem[];
}

const isNotTerminating = ({ metadata }: Ingress): boolean => !metadata.deletionTimestamp;

/**
 * Returns a problem if `name` is invalid or the Ingress `existing` already has it. There is no fallback name, because a
 * result is never renamed and its load balancer would be permanent.
 */
function validateResultName(name: string, existing: Ingress | undefined, configMap: ConfigMap): Problem | undefined {
  const messagePrefix = `Key name of ConfigMap ${configMap.metadata.name} is ${quote(name)}`;
  if (!isDnsSubdomain(name) || name.length > MAX_NAME_LENGTH) {
    const rule = `an object's name of ${MAX_NAME_LENGTH} characters at most`;
    return invalid("InvalidConfig", `${messagePrefix}, not ${rule}`, configMap);
  }
  if (!existing) return undefined;
  return isNotTerminating(existing)
    ? invalid(
      "NameConflict",
      `${messagePrefix}, but that Ingress is not a result of this group, so it is not modified`,
      configMap,
    )
    : warning("NameConflict", `${messagePrefix}. The group waits until that Ingress has been deleted`, configMap);
}

export async function readGroup(
  namespace: string,
  name: string,
  cache: Cache,
  settings: Settings,
): Promise<GroupState> {
  const configMap = await cache.load(ConfigMap, { namespace, name });
  const requested = getRequestedName(configMap);
  const claimed = cache.find(resultsByGroup, getObjectKey({ namespace, name }))
    .filter((result) => isNotTerminating(result) && hasSourceClass(result, settings.ingressClass)).sort(
      compareByCreationTime,
    );
  const existing = cache.get(Ingress, { namespace, name: requested ?? name });
  const results = claimed.length === 0 && existing && isUnclaimed(existing) && isNotTerminating(existing)
    ? [existing]
    : claimed;
  const frozen = { namespace, name, configMap, results, problems: [] };
  if (!configMap || isSuspended(configMap)) return frozen;
  if (results.length === 0 && hasAnyAnnotation(configMap, settings.configmapWatchIgnore)) return frozen;
  if (settings.configmapSelector?.(configMap.metadata.labels) === false) {
    const message = `ConfigMap ${name} does not match --configmap-selector, so its results are frozen`;
    return { ...frozen, problems: results.length > 0 ? [warning("NotSelected", message, configMap)] : [] };
  }

  const { config, problems } = readConfig(configMap, settings.ingressClass);
  const firstName = results.length === 0 ? requested : undefined;
  const error = firstName && validateResultName(firstName, existing, configMap);
  if (error) problems.push(error);
  if (problems.length > 0) return { ...frozen, problems };

  if (requested && !firstName && !results.some(({ metadata }) => metadata.name === requested)) {
    const message = `Key name of ConfigMap ${name} is ${quote(requested)}, but its results are not renamed, ` +
      "since that would change their addresses";
    problems.push(warning("NameIgnored", message, configMap));
  }
  return { ...frozen, config, firstName, problems };
}
