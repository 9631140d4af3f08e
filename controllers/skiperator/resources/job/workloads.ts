/** Builds a SKIPJob's Job or CronJob. */
import type * as k8s from "@kubernetes/client-node";
import type { Wire } from "../../../../lib/kube/mod.ts";
import { getSpecAndMetadata } from "../../api/kinds.ts";
import { buildMetadata, defineBuilder, type DesiredMetadata } from "../builder.ts";
import { buildMeshAnnotation } from "../mesh/membership.ts";
import { buildOwnerReferences, isIgnored } from "../metadata.ts";
import { lacksGcpIdentity } from "../pod/gcp.ts";
import { buildDescriptiveLabels, getScrapeMode } from "../pod/model.ts";
import { buildPodTemplate, buildScrapeAnnotations, getTopologyKeys } from "../pod/template.ts";
import { CronJob, DEFAULT_TTL_SECONDS, getPhase, Job, type JobModel, MIN_TTL_SECONDS } from "./model.ts";

const buildJobMetadata = (model: JobModel): DesiredMetadata => ({
  defaultLabels: buildDescriptiveLabels(model),
  labels: { app: model.app },
  annotations: buildMeshAnnotation(model),
});

/** Returns the fields of a Job's spec that can be updated after its creation. */
function buildMutableFields({ spec: { job, cron }, run }: JobModel): Omit<Wire<k8s.V1JobSpec>, "template"> {
  const ttl = job?.ttlSecondsAfterFinished ?? DEFAULT_TTL_SECONDS;
  return {
    activeDeadlineSeconds: job?.activeDeadlineSeconds,
    backoffLimit: job?.backoffLimit ?? 6,
    suspend: job?.suspend ?? false,
    ttlSecondsAfterFinished: cron || run.isRecorded ? ttl : Math.max(ttl, MIN_TTL_SECONDS),
  };
}

function buildJobSpec(model: JobModel): Wire<k8s.V1JobSpec> {
  const { spec, livePod } = model;
  const template = buildPodTemplate(model, {
    annotations: { ...getScrapeMode(model) && buildScrapeAnnotations(model), ...spec.podSettings?.annotations },
    restartPolicy: spec.restartPolicy,
    bindsLowPorts: false,
    topologyKeys: getTopologyKeys(livePod),
  });
  return { ...buildMutableFields(model), parallelism: 1, completions: 1, completionMode: "NonIndexed", template };
}

/** Most of a Job is immutable, so it is applied once and patched afterwards. */
export const jobBuilder = defineBuilder(Job, {
  watch: () => ({
    patched: true,
    predicate: (live) => [getSpecAndMetadata(live), getPhase(live)],
    statusPredicate: ({ status }) => [status?.active, status?.ready, status?.failed],
  }),
  build: (model: JobModel) =>
    model.run.isDue && !lacksGcpIdentity(model)
      ? { metadata: buildJobMetadata(model), spec: buildJobSpec(model) }
      : undefined,
  policy: () => ({ exclusiveFields: [] }),
  buildPatches(model) {
    const { run: { live }, object } = model;
    if (!live || isIgnored(live)) return [];
    const { labels, annotations } = buildMetadata(model, Job, buildJobMetadata(model));
    const { activeDeadlineSeconds = null, ...settings } = buildMutableFields(model);
    const metadata = { labels, annotations, ownerReferences: buildOwnerReferences(object, live) };
    return [{ object: live, patch: { metadata, spec: { ...settings, activeDeadlineSeconds } } }];
  },
  prune: () => false,
});

export const cronJobBuilder = defineBuilder(CronJob, {
  build(model: JobModel) {
    const { cron } = model.spec;
    if (!cron || lacksGcpIdentity(model)) return undefined;
    const { labels } = buildMetadata(model, Job, buildJobMetadata(model));
    return {
      metadata: buildJobMetadata(model),
      spec: {
        schedule: cron.schedule,
        timeZone: cron.timeZone || undefined,
        startingDeadlineSeconds: cron.startingDeadlineSeconds,
        suspend: cron.suspend ?? false,
        concurrencyPolicy: cron.allowConcurrency,
        successfulJobsHistoryLimit: 3,
        failedJobsHistoryLimit: 1,
        jobTemplate: { metadata: { labels }, spec: buildJobSpec(model) },
      },
    };
  },
  prune: () => false,
});
