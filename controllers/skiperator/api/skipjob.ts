/** The schemas, parser and CRD of a SKIPJob, in both API versions. */
import * as v from "valibot";
import type { Manifest } from "../../../lib/kube/mod.ts";
import {
  integer,
  nonEmptyString,
  optional,
  parseInput,
  type WebhookAddress,
  withDefault,
  withDescription,
  withRules,
} from "../../../lib/schema/mod.ts";
import { buildSkiperatorCrd, COLUMNS } from "./crd.ts";
import { SKIPJob } from "./kinds.ts";
import { accessPolicy } from "./access_policy.ts";
import { DEFAULT_ISTIO_SETTINGS, descriptiveEntries, podEntries, telemetry } from "./pod.ts";
import { validateWithReasons } from "./validation.ts";

/** The fields that are under `spec.container` in `v1alpha1`. */
const containerEntries = {
  ...podEntries,
  accessPolicy,
  restartPolicy: withDefault(
    v.picklist(["OnFailure", "Never"]),
    "Never",
    "Whether a failed container is restarted in its pod",
  ),
};

export const CONTAINER_FIELDS: readonly string[] = Object.keys(containerEntries);

const otherEntries = {
  ...descriptiveEntries,
  istioSettings: withDefault(v.strictObject({ telemetry }), DEFAULT_ISTIO_SETTINGS, "Istio settings"),
  job: optional(
    v.strictObject({
      activeDeadlineSeconds: optional(integer(0, Number.MAX_SAFE_INTEGER), "The timeout of a run, in seconds"),
      backoffLimit: optional(integer(0), "How many times a failed pod is replaced; 6 by default"),
      suspend: optional(v.boolean(), "Start no pod"),
      ttlSecondsAfterFinished: optional(integer(0), "Seconds until a finished Job is deleted; a week by default"),
    }),
    "Settings of each run",
  ),
  cron: optional(
    v.strictObject({
      schedule: withDescription(nonEmptyString, "When to run, such as 0 2 * * *"),
      timeZone: optional(v.string(), "The schedule's time zone"),
      startingDeadlineSeconds: optional(
        integer(0, Number.MAX_SAFE_INTEGER),
        "The maximum delay of a run's start, in seconds",
      ),
      suspend: optional(v.boolean(), "Start no run"),
      allowConcurrency: withDefault(
        v.picklist(["Allow", "Forbid", "Replace"]),
        "Allow",
        "The concurrency policy while an earlier run is active",
      ),
    }),
    "Runs the job on a schedule instead of once. This field cannot be added or removed",
  ),
};

const CRON_RULE = {
  message: "can neither gain nor lose cron. Delete the SKIPJob, and create it again",
  cel: "has(self.cron) == has(oldSelf.cron)",
};
const IMMUTABLE_CONTAINER_MESSAGE =
  "cannot change the container of a job that runs once. Delete the SKIPJob, and create it again";
const buildUnchangedFieldRule = (field: string): string =>
  `has(self.${field}) == has(oldSelf.${field}) && (!has(self.${field}) || self.${field} == oldSelf.${field})`;

const fields = v.strictObject({ ...containerEntries, ...otherEntries });
const specSchema = withRules(fields, CRON_RULE, {
  message: IMMUTABLE_CONTAINER_MESSAGE,
  cel: `has(self.cron) || (${CONTAINER_FIELDS.map(buildUnchangedFieldRule).join(" && ")})`,
});
const v1alpha1SpecSchema = withRules(
  v.strictObject({
    container: withDescription(v.strictObject(containerEntries), "The container and its pod"),
    ...otherEntries,
  }),
  CRON_RULE,
  { message: IMMUTABLE_CONTAINER_MESSAGE, cel: "has(self.cron) || self.container == oldSelf.container" },
);

export type JobSpec = v.InferOutput<typeof fields>;

export const runJobValidation = <T>(validate: () => T): T => validateWithReasons(validate, () => "InvalidSKIPJob");

/** Returns the validated spec of `skipJob`. Throws `InvalidInput`. */
export function parseJobSpec(skipJob: SKIPJob): JobSpec {
  return runJobValidation(() => parseInput(specSchema, skipJob.spec));
}

/** Returns the SKIPJob CRD. It serves `v1alpha1` only if `webhook`, the conversion webhook's address, is provided. */
export async function buildJobCrds(webhook?: WebhookAddress): Promise<Manifest[]> {
  const { url: _url, routing: _routing, ...columns } = COLUMNS;
  return [
    await buildSkiperatorCrd(SKIPJob, {
      description: "A container that runs to completion, once or on a schedule",
      spec: withDescription(specSchema, "The container and its schedule"),
      columns: Object.values(columns),
      deprecatedVersions: webhook &&
        { webhook, specs: { v1alpha1: withDescription(v1alpha1SpecSchema, "The container and its schedule") } },
    }),
  ];
}
