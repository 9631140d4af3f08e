/**
 * Resolves the cluster defaults for one object. Flags override `skiperator-config`, which overrides the mesh's
 * defaults.
 */
import type { StringMap } from "../../../lib/kube/mod.ts";
import { omitIfEmpty } from "../../../lib/util/mod.ts";
import type { Config } from "./config_map.ts";
import { type Settings, staticOptions as options } from "./options.ts";

export interface ClusterDefaults {
  readonly internalDomains: readonly string[];
  /** This value and the following strings, maps and lists are empty if the cluster has no such setting. */
  readonly imagePullSecret: string;
  readonly priorityClassPrefix: string;
  readonly tracingProvider: string;
  readonly scraperNamespace: string;
  readonly scraperLabels: StringMap;
  readonly monitorLabels: StringMap;
  readonly droppedMetrics: readonly string[];
  readonly privateRanges: readonly string[];
  /** `undefined` if neither a flag nor `skiperator-config` sets it, so that a workload can keep its current keys. */
  readonly topologyKeys: readonly string[] | undefined;
  readonly usesLocalImages: boolean;
}

export const DEFAULT_TOPOLOGY_KEYS = ["kubernetes.io/hostname"];

/** The pods that scrape metrics. */
export interface Scraper {
  readonly namespace: string;
  readonly labels: StringMap;
}

/**
 * Returns the cluster defaults for one object. If `usesIstio`, `defaultScraper` replaces the defaults of
 * `--scraper-namespace` and `--scraper-labels`.
 */
export function resolveClusterDefaults(
  settings: Settings,
  usesIstio: boolean,
  defaultScraper: Scraper | undefined,
  config?: Config,
): ClusterDefaults {
  const scraper = usesIstio ? defaultScraper : undefined;
  const configuredTopologyKeys = config && [...new Set(config.topologyKeys?.filter(Boolean) ?? DEFAULT_TOPOLOGY_KEYS)];
  return {
    internalDomains: settings.internalDomains ?? options.internalDomains.getDefault(usesIstio),
    imagePullSecret: settings.imagePullSecret ?? options.imagePullSecret.getDefault(usesIstio),
    priorityClassPrefix: settings.priorityClassPrefix ?? options.priorityClassPrefix.getDefault(usesIstio),
    tracingProvider: settings.tracingProvider ?? options.tracingProvider.getDefault(usesIstio),
    scraperNamespace: settings.scraperNamespace ?? scraper?.namespace ?? options.scraperNamespace.getDefault(usesIstio),
    scraperLabels: settings.scraperLabels ?? scraper?.labels ?? options.scraperLabels.getDefault(usesIstio),
    monitorLabels: settings.serviceMonitorLabels ?? options.serviceMonitorLabels.getDefault(usesIstio),
    droppedMetrics: settings.droppedMetrics ?? options.droppedMetrics.getDefault(usesIstio),
    privateRanges: settings.privateRanges ?? options.privateRanges.getDefault(usesIstio),
    topologyKeys: omitIfEmpty(settings.topologyKeys) ?? configuredTopologyKeys,
    usesLocalImages: settings.locallyBuiltImages ?? config?.enableLocallyBuiltImages ?? false,
  };
}
