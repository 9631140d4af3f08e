/**
 * Reads a SKIPJob's Jobs and the phase of the newest, and records the result so that a finished Job does not run again.
 */
import {
  compareByCreationTime,
  type Condition,
  type ConditionState,
  getControllerRef,
  getObjectKey,
  type ObjectRef,
  type StringMap,
} from "../../../lib/kube/mod.ts";
import { defineIndex, invalid, type Reader } from "../../../lib/mod.ts";
import type { SKIPJob } from "../api/kinds.ts";
import type { JobSpec } from "../api/skipjob.ts";
import { belongsTo } from "../compat/adoption.ts";
import { DEFAULT_TTL_SECONDS, getPhase, Job, MIN_TTL_SECONDS, type Phase, type Run } from "../resources/job/model.ts";
import { isManagedBySkiperator, JOB_NAME_LABEL } from "../resources/metadata.ts";
import { isEquivalent } from "../resources/pod/comparison.ts";

/**
 * The value is the SKIPJob's name and the final phase of its run. A restore drops the status, and a copy has a
 * different name.
 */
const RESULT_ANNOTATION = "portico/job-result";
const FINAL_PHASES = ["Finished", "Failed"] as const;

const jobsBySkipJob = defineIndex(Job, (job) => {
  const name = isManagedBySkiperator(job) && job.metadata.labels?.[JOB_NAME_LABEL];
  return name ? [`${job.metadata.namespace}/${name}`] : [];
});

const hasEnded = (phase: Phase): boolean => phase === "Finished" || phase === "Failed";

function getRecordedResult({ metadata: { name, annotations } }: SKIPJob): Phase | undefined {
  return FINAL_PHASES.find((finalPhase) => annotations?.[RESULT_ANNOTATION] === `${name} ${finalPhase}`);
}

function findTrueCondition({ status }: SKIPJob, type: string): Condition | undefined {
  return status?.conditions?.find((condition) => condition.type === type && condition.status === "True");
}

/**
 * Returns whether `job` belongs to this run. A Job of an earlier SKIPJob of the same name counts only if it is still
 * running the same command.
 */
function isCurrentRun(job: Job, skipJob: SKIPJob, { image, command, args }: JobSpec): boolean {
  const uid = getControllerRef(job)?.uid;
  if (uid === undefined || uid === skipJob.metadata.uid || getRecordedResult(skipJob)) return true;
  const [main] = job.spec?.template.spec?.containers ?? [];
  return !hasEnded(getPhase(job)) &&
    isEquivalent({ image, command, args }, { image: main?.image, command: main?.command, args: main?.args });
}

function readOneOffRun(skipJob: SKIPJob, spec: JobSpec, cache: Reader<typeof Job>): Run {
  const existing = cache.get(Job, skipJob.metadata);
  const isOwnJob = existing !== undefined && belongsTo(existing, skipJob);
  const live = isOwnJob && isCurrentRun(existing, skipJob, spec) ? existing : undefined;
  const recorded = getRecordedResult(skipJob);
  const ended = recorded ?? FINAL_PHASES.find((finalPhase) => findTrueCondition(skipJob, finalPhase));
  const phase = live ? getPhase(live) : ended ?? "Pending";
  const annotations: StringMap = hasEnded(phase) ? { [RESULT_ANNOTATION]: `${skipJob.metadata.name} ${phase}` } : {};
  const run = {
    phase,
    live,
    isRecorded: recorded !== undefined,
    annotations,
    problems: [],
    isDue: !ended && !isOwnJob,
  };

  // While Portico was not running, the Job may have finished and been deleted after its time to live.
  const ttl = Math.max(spec.job?.ttlSecondsAfterFinished ?? DEFAULT_TTL_SECONDS, MIN_TTL_SECONDS);
  const runningSince = Date.parse(findTrueCondition(skipJob, "Running")?.lastTransitionTime ?? "");
  if (!run.isDue || existing || !(Date.now() - runningSince > ttl * 1000)) return run;
  const message =
    "The Job was deleted and may have completed, so it is not started again. To run it, recreate the SKIPJob";
  return { ...run, phase: "Running", isDue: false, problems: [invalid("JobLost", message)] };
}

export function findNewestJob(skipJob: ObjectRef, cache: Reader<typeof Job>): Job | undefined {
  return cache.find(jobsBySkipJob, getObjectKey(skipJob)).sort(compareByCreationTime).at(-1);
}

export function readRun(skipJob: SKIPJob, spec: JobSpec, cache: Reader<typeof Job>): Run {
  if (!spec.cron) return readOneOffRun(skipJob, spec, cache);
  const newest = findNewestJob(skipJob.metadata, cache);
  return {
    phase: newest ? getPhase(newest) : "Pending",
    live: undefined,
    isDue: false,
    isRecorded: false,
    annotations: {},
    problems: [],
  };
}

export const PHASE_MESSAGES: Readonly<Record<Phase, string>> = {
  Pending: "No Job has started",
  Running: "The Job is running",
  Finished: "The Job has finished",
  Failed: "The Job has failed",
};

export function buildPhaseConditions(phase: Phase): ConditionState[] {
  return (["Failed", "Running", "Finished"] as const).map((type) => (
    { type, status: type === phase ? "True" : "False", reason: `Job${type}`, message: PHASE_MESSAGES[phase] }
  ));
}

/** Returns the `Ready` condition for `phase` under Skiperator's CRD. */
export function buildReadyCondition(phase: Phase): Omit<ConditionState, "type"> {
  const status = phase === "Finished" ? "True" : phase === "Failed" ? "False" : "Unknown";
  return { status, reason: `Job${phase}`, message: PHASE_MESSAGES[phase] };
}
