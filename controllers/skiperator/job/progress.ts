/** Reports a SKIPJob's progress, with the cause if its pods fail. */
import {
  type CoreEvent,
  formatConditionCause,
  formatObjectRef,
  type ObjectRef,
  type Pod,
  type Readiness,
} from "../../../lib/kube/mod.ts";
import type { Progress, Reader } from "../../../lib/mod.ts";
import { CronJob, getPhase, Job, type Phase } from "../resources/job/model.ts";
import { isEquivalent } from "../resources/pod/comparison.ts";
import { SYNCED } from "../resources/readiness.ts";
import type { PodInspector } from "../status/pod_inspector.ts";
import { findNewestJob, PHASE_MESSAGES } from "./runs.ts";

type ProgressReader = Reader<typeof Job | typeof CronJob | typeof Pod | typeof CoreEvent>;

export interface ProgressInputs {
  readonly ref: ObjectRef;
  readonly phase: Phase;
  readonly isScheduled: boolean;
  /** The stored `Ready` condition, which keeps the cause of a failed run after its pods have been deleted. */
  readonly reported: Pick<Readiness, "reason" | "message"> | undefined;
  /** Under Skiperator's CRD, a pod's failure is only an Event. */
  readonly reportsPhase: boolean;
}

/** A CronJob is ready once it is written, since otherwise no deployment tool could wait for it. */
const SCHEDULED: Readiness = { state: "ready", reason: "Scheduled", message: "The CronJob is up to date" };

/** Returns the Job of the latest run, or `undefined` if a CronJob's latest run had an earlier pod template. */
function findLastRun({ ref, isScheduled }: ProgressInputs, cache: ProgressReader): Job | undefined {
  if (!isScheduled) return cache.get(Job, ref);
  const job = findNewestJob(ref, cache);
  const template = cache.get(CronJob, ref)?.spec?.jobTemplate.spec?.template;
  return isEquivalent(template?.spec, job?.spec?.template.spec) ? job : undefined;
}

async function checkRun(inputs: ProgressInputs, inspector: PodInspector, cache: ProgressReader): Promise<Progress> {
  const { phase, isScheduled, reported } = inputs;
  const state = phase === "Finished" ? "ready" : phase === "Failed" ? "stalled" : "reconciling";
  const readiness: Readiness = isScheduled
    ? SCHEDULED
    : { state, reason: `Job${phase}`, message: PHASE_MESSAGES[phase] };
  const job = findLastRun(inputs, cache);
  const { active = 0, ready = 0, conditions = [] } = job?.status ?? {};
  const hasFailed = job !== undefined && getPhase(job) === "Failed";
  if (!job || !(hasFailed || active > ready)) return readiness;

  const { warnings: [cause] = [], pollAfter } = await inspector.explain(
    readiness,
    job,
    job.spec?.selector?.matchLabels,
    cache,
    hasFailed,
  );
  if (!hasFailed) {
    return cause ? { state: "reconciling", ...cause, warnings: [cause], pollAfter } : { ...readiness, pollAfter };
  }
  const prefix = `${formatObjectRef(job)}: `;
  const jobCause = prefix + formatConditionCause(conditions.find(({ type }) => type === "Failed") ?? {});
  const message = cause?.message ?? (reported?.message.startsWith(prefix) ? reported.message : jobCause);
  const warnings = cause ? [cause] : pollAfter ? [] : [{ reason: "JobFailed", message }];
  return { state: "stalled", reason: "JobFailed", message, warnings, pollAfter };
}

export function createProgress(
  inputs: ProgressInputs,
  inspector: PodInspector,
  cache: ProgressReader,
): () => Promise<Progress> {
  return async () => ({
    ...await checkRun(inputs, inspector, cache),
    ...!inputs.reportsPhase && { ...SYNCED, needsReconcile: true },
  });
}
