/** Generates a Job or a CronJob with its ServiceAccount and network rules for each SKIPJob, as Skiperator does. */
import { useHostOwnership } from "../../../lib/host_ownership/mod.ts";
import { findCurrentCondition, Service } from "../../../lib/kube/mod.ts";
import { type Context, defineWatch, type Plan, source } from "../../../lib/mod.ts";
import { checkConversionWebhook, crdSource } from "../api/conversion.ts";
import { detectCrdVariant, SKIPJob } from "../api/kinds.ts";
import { buildJobCrds } from "../api/skipjob.ts";
import { checkPriorityClasses } from "../inputs/checks.ts";
import { createGcpIdentitySource } from "../inputs/gcp.ts";
import { getOwnerSources } from "../inputs/owner.ts";
import { getPodSources } from "../inputs/pods.ts";
import type { JobModel } from "../resources/job/model.ts";
import { cronJobBuilder, jobBuilder } from "../resources/job/workloads.ts";
import { serviceEntryBuilder, telemetryBuilder } from "../resources/mesh/traffic.ts";
import { buildLabelsOfOwnerObject, buildOwnerPatch, FINALIZER, isIgnored } from "../resources/metadata.ts";
import { networkPolicyBuilder } from "../resources/network/policy.ts";
import { getPortInputs } from "../resources/network/service_ports.ts";
import { defineStage, planStages } from "../resources/planner.ts";
import { gcpConfigBuilder } from "../resources/pod/gcp.ts";
import { podMonitorBuilder } from "../resources/pod/monitors.ts";
import { serviceAccountBuilder } from "../resources/pod/service_account.ts";
import { PodInspector } from "../status/pod_inspector.ts";
import { PAUSED, type Report } from "../status/report.ts";
import { createPrimarySource, createReporting, getOwnedSources, sharedOptions, upstream } from "../watch.ts";
import { createProgress } from "./progress.ts";
import { readInputs, resolveModel } from "./resolve.ts";
import { buildPhaseConditions, buildReadyCondition } from "./runs.ts";

export { conversion } from "../api/conversion.ts";

export const checks = checkPriorityClasses;

/** Pods must not start without these. */
const POD_PREREQUISITES = [serviceAccountBuilder, gcpConfigBuilder, networkPolicyBuilder];
const UNORDERED = [serviceEntryBuilder, telemetryBuilder, podMonitorBuilder];
const WORKLOADS = [jobBuilder, cronJobBuilder];
const BUILDERS = [...POD_PREREQUISITES, ...UNORDERED, ...WORKLOADS];

type JobChildKind = (typeof BUILDERS)[number]["kind"];

const WRITE_ORDER = [
  defineStage<JobModel, JobChildKind>("prerequisites", POD_PREREQUISITES),
  defineStage<JobModel, JobChildKind>("unordered", UNORDERED),
  defineStage<JobModel, JobChildKind>("workloads", WORKLOADS, () => ["prerequisites"]),
];

export const watch = defineWatch({
  ...sharedOptions,
  ...createReporting(),
  name: "skipjob",
  summary: "A Job or CronJob with its account and network rules for each SKIPJob (replaces Skiperator's)",
  for: createPrimarySource(SKIPJob),
  owns: (settings) => getOwnedSources(BUILDERS, SKIPJob.kind, settings),
  reads: (settings) => [
    ...getOwnerSources(settings),
    createGcpIdentitySource(settings),
    crdSource,
    source(Service, { predicate: getPortInputs }),
    ...getPodSources(),
  ],
  service: (_, { log }) => ({ log, inspector: new PodInspector(log) }),
  // A SKIPJob serves no host, but must know who owns an external one.
  uses: { hosts: useHostOwnership([]) },
  // Skiperator adds this finalizer, although it cleans nothing up. Portico only removes it.
  finalizer: FINALIZER,
  upstream,
  install: { crds: buildJobCrds },
});

export async function reconcile(skipJob: SKIPJob, context: Context<typeof watch>): Promise<Plan<Report>> {
  const { cache, service: { inspector } } = context;
  const conversionProblem = checkConversionWebhook(cache);
  if (conversionProblem || isIgnored(skipJob)) {
    return { problems: conversionProblem && [conversionProblem], report: PAUSED };
  }
  const inputs = await readInputs(skipJob, context);
  const model = resolveModel(inputs, context);
  const { children, patches, prune } = planStages(WRITE_ORDER, model, cache);
  const { run, spec, profile, accessRules } = model;
  const phase = run.isDue ? "Running" : run.phase;
  return {
    finalizer: false,
    patches: [buildOwnerPatch(skipJob, buildLabelsOfOwnerObject(model), model.annotations), ...patches],
    children,
    prune,
    report: {
      reasons: profile.reasons,
      patchedChildren: run.live ? [run.live] : [],
      accessRules,
      leadingConditions: buildPhaseConditions(phase),
      ready: buildReadyCondition(phase),
      unlessWritten: { leadingConditions: buildPhaseConditions(run.phase) },
    },
    progress: createProgress(
      {
        ref: { namespace: model.namespace, name: model.name },
        phase,
        isScheduled: spec.cron !== undefined,
        reported: findCurrentCondition(skipJob, skipJob.status?.conditions, "Ready"),
        reportsPhase: detectCrdVariant(skipJob) === "portico",
      },
      inspector,
      cache,
    ),
    problems: model.problems,
  };
}
