/**
 * Decides from Portico's metrics whether it has received every change so far, and has finished the resulting work.
 *
 * A watch is current if it has reached the resource version of every object that the API server lists, and caches no
 * other object. An object that was created and deleted since the watch's last event leaves no trace in that list.
 */
import type { Api, Json } from "./api.ts";
import assert from "./assert.ts";
import { listSamples, type MetricSamples, sumSamples } from "./metrics.ts";

const METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const WATCH_VERSION_METRIC = "portico_watch_resource_version";
const WATCH_OBJECTS_METRIC = "portico_watch_objects";
/** `workqueue_unfinished_work_seconds` includes reconciles that have released their worker during a slow request. */
const PENDING_WORK_METRICS = [
  "workqueue_depth",
  "workqueue_unfinished_work_seconds",
  "controller_runtime_active_workers",
  "portico_pending_events",
];

/** Throws if `samples` show a queued or running reconcile, or an Event that has not been sent. */
export function assertNoPendingWork(samples: MetricSamples): void {
  assert(listSamples(samples, "workqueue_depth").length > 0, "Portico exposes no work queue");
  const pending = PENDING_WORK_METRICS.flatMap((name) => listSamples(samples, name)).filter(({ value }) => value > 0);
  assert(pending.length === 0, `Portico has pending work: ${pending.map(({ series }) => series).join(", ")}`);
}

/** Returns `false` for the metrics of a release that does not report the progress of its watches. */
export function hasWatchMetrics(samples: MetricSamples): boolean {
  return listSamples(samples, WATCH_VERSION_METRIC).length > 0;
}

/** Returns whether a delayed reconcile, such as a retry, is due within `horizonMs`. */
export function isRequeueDue(samples: MetricSamples, horizonMs: number): boolean {
  return listSamples(samples, "portico_next_requeue_seconds").some(({ value }) => value * 1000 < horizonMs);
}

/** Resolves to the resource version of each object in the scope of the watch that has `labels`. */
async function listResourceVersions(api: Api, labels: Record<string, string>): Promise<number[]> {
  const { api_version: apiVersion, resource, watched_namespace: namespace, watched_name: name } = labels;
  const root = apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`;
  const path = [root, namespace && `namespaces/${namespace}`, resource].filter(Boolean).join("/");
  const query = new URLSearchParams(name ? { fieldSelector: `metadata.name=${name}` } : {});
  const { items } = await api.request("GET", `${path}?${query}`, undefined, { accept: METADATA_LIST });
  return (items ?? []).map(({ metadata }: Json) => Number(metadata.resourceVersion));
}

/**
 * Throws unless every watch is current and no work is pending. Resolves to the samples that show it.
 *
 * `getMetrics` is called before and after the lists from `api`. A watch event enqueues its reconciles synchronously, so
 * the second scrape cannot show a current watch without also showing the work that it caused.
 */
export async function assertDrained(api: Api, getMetrics: () => Promise<MetricSamples>): Promise<MetricSamples> {
  const initialSamples = await getMetrics();
  assertNoPendingWork(initialSamples);
  const watches = listSamples(initialSamples, WATCH_VERSION_METRIC);
  const lists = await Promise.all(watches.map(({ labels }) => listResourceVersions(api, labels)));
  const samples = await getMetrics();
  assertNoPendingWork(samples);
  assert(listSamples(samples, WATCH_VERSION_METRIC).length === watches.length, "A watch has started or ended");
  for (const [index, { series, labels }] of watches.entries()) {
    const versions = lists[index]!;
    const reachedVersion = sumSamples(samples, WATCH_VERSION_METRIC, labels);
    const objectCount = sumSamples(samples, WATCH_OBJECTS_METRIC, labels);
    assert(
      objectCount === versions.length && versions.every((version) => version <= reachedVersion),
      `${series} is at version ${reachedVersion} with ${objectCount} objects, but the API server has ` +
        `${versions.length} objects, up to version ${Math.max(0, ...versions)}`,
    );
  }
  return samples;
}
