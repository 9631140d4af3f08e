/** Gauges that describe the state of the watches. */
import type { Store } from "../cache/store.ts";
import type { Metrics, Sample } from "../telemetry/metrics.ts";

const WATCH_GAUGES = [
  ["portico_watch_resource_version", "The resource version that a watch has reached", "resourceVersion"],
  ["portico_watch_objects", "Objects that a watch has cached", "objectCount"],
] as const;
const WATCH_LABELS = ["api_version", "resource", "watched_namespace", "watched_name", "metadata_only"];

export function registerWatchMetrics(
  metrics: Metrics,
  stores: readonly Store[],
  watchNamespaces: readonly string[],
): void {
  const isReadable = (namespace: string): boolean => !stores.some((store) => store.isForbidden(namespace));
  metrics.registerGauge(
    "portico_namespace_readable",
    "1 while a namespace of --watch-namespace can be read",
    ["watched_namespace"],
    () => watchNamespaces.map((namespace) => [{ watched_namespace: namespace }, Number(isReadable(namespace))]),
  );
  for (const [name, help, field] of WATCH_GAUGES) {
    const getSamples = (): Sample[] => listWatches(stores).map(({ labels, progress }) => [labels, progress[field]]);
    metrics.registerGauge(name, help, WATCH_LABELS, getSamples);
  }
}

interface WatchState {
  readonly labels: Readonly<Record<string, string>>;
  readonly progress: NonNullable<ReturnType<Store["getWatchProgress"]>>;
}

/** Returns one watch for each set of labels. If two stores watch the same objects, it is the one that lags. */
function listWatches(stores: readonly Store[]): WatchState[] {
  const watches = stores.flatMap((store) =>
    store.partitions.flatMap((partition): WatchState[] => {
      const progress = store.getWatchProgress(partition);
      const labels = {
        api_version: store.kind.apiVersion,
        resource: store.kind.plural,
        watched_namespace: partition,
        watched_name: store.scope.name ?? "",
        metadata_only: String(Boolean(store.kind.onDemand)),
      };
      return progress ? [{ labels, progress }] : [];
    })
  );
  const newestFirst = watches.toSorted((a, b) => b.progress.resourceVersion - a.progress.resourceVersion);
  return [...new Map(newestFirst.map((watch) => [JSON.stringify(watch.labels), watch])).values()];
}
