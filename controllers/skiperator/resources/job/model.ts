/** The kinds that a SKIPJob generates, and the model that their builders receive. */
import type * as k8s from "@kubernetes/client-node";
import type { BuiltIn, Kind, StringMap, Wire } from "../../../../lib/kube/mod.ts";
import type { Problem } from "../../../../lib/mod.ts";
import { defineStatuslessKind } from "../../api/kinds.ts";
import type { JobSpec } from "../../api/skipjob.ts";
import type { NetworkInput, Traffic } from "../network/model.ts";
import type { GcpIdentity } from "../pod/model.ts";

export type Job = BuiltIn<"Job", k8s.V1Job>;
export const Job: Kind<Job> = { apiVersion: "batch/v1", kind: "Job", plural: "jobs" };

export type Phase = "Pending" | "Running" | "Finished" | "Failed";

export type CronJob = BuiltIn<"CronJob", k8s.V1CronJob>;
export const CronJob = defineStatuslessKind<CronJob>("batch/v1", "CronJob", "cronjobs");

/** The minimum time for which a finished Job is retained while its result is not yet recorded. */
export const MIN_TTL_SECONDS = 60;
export const DEFAULT_TTL_SECONDS = 604_800;

export function getPhase({ status }: Job): Phase {
  if (status?.conditions?.some(({ type, status }) => type === "Failed" && status === "True")) return "Failed";
  return status?.completionTime ? "Finished" : "Running";
}

export interface Run {
  readonly phase: Phase;
  /** The existing one-off Job of this SKIPJob. */
  readonly live: Job | undefined;
  /** The one-off Job must be created. */
  readonly isDue: boolean;
  /** The result of the run is already recorded on the SKIPJob. */
  readonly isRecorded: boolean;
  readonly annotations: StringMap;
  readonly problems: readonly Problem[];
}

export interface JobModel extends NetworkInput, Traffic {
  readonly spec: JobSpec;
  readonly gcp: GcpIdentity | undefined;
  readonly livePod: Wire<k8s.V1PodSpec> | undefined;
  readonly run: Run;
}
