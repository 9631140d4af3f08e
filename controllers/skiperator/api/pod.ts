/** The pod-level fields that Applications and SKIPJobs share. */
import { isIP } from "node:net";
import * as v from "valibot";
import { isDnsLabel, isLabelValue, isQualifiedName, type StringMap } from "../../../lib/kube/mod.ts";
import {
  annotations,
  boundedInteger,
  boundedList,
  checkedString,
  integer,
  integerOrString,
  labels,
  list,
  optional,
  type Schema,
  withDefault,
  withDescription,
  withRules,
} from "../../../lib/schema/mod.ts";
import { containerSchema, processEntries } from "./container.ts";
import { markNew, withHashedDefault } from "./field_metadata.ts";

/** The port on which Istio's sidecar serves its own metrics, merged with the container's. */
export const MERGED_METRICS = { name: "istio-metrics", port: 15020, protocol: "TCP" } as const;

const MAX_CONTAINERS = 10;
const RESERVED_CONTAINER_NAMES = ["cloudsql-proxy", "istio-proxy", "istio-validation", "istio-init"];

export const containerName = withRules(
  v.pipe(
    checkedString(isDnsLabel, "a container's name"),
    v.minLength(3, "is shorter than 3 characters"),
    v.maxLength(63),
  ),
  {
    message: "is a reserved container name",
    cel: `!(self in ${JSON.stringify(RESERVED_CONTAINER_NAMES)})`,
    isSatisfied: (name) => !RESERVED_CONTAINER_NAMES.includes(name),
  },
);

export function createContainerListSchema<In, Out extends { name: string }>(
  item: Schema<In, Out>,
): Schema<In[], Out[]> {
  return withRules(boundedList(item, MAX_CONTAINERS), {
    message: "must have unique names",
    cel: "self.all(one, self.exists_one(other, other.name == one.name))",
    isSatisfied: (containers) => new Set(containers.map(({ name }) => name)).size === containers.length,
  });
}

const gcp = v.strictObject({
  auth: optional(
    v.strictObject({ serviceAccount: withDescription(v.string(), "The Google service account's e-mail address") }),
    "The identity to impersonate, through workload identity federation",
  ),
  cloudSqlProxy: markNew(optional(
    v.strictObject({
      connectionName: withDescription(
        v.pipe(v.string(), v.regex(/^[^:]+:[^:]+:[^:]+$/, "is not project:region:instance")),
        "The instance",
      ),
      serviceAccount: withDescription(v.string(), "The Google service account that may connect"),
      ip: withDescription(checkedString((ip) => isIP(ip) > 0, "an IP address"), "The instance's address"),
      version: optional(checkedString((tag) => /^(\w[\w.-]*)?$/.test(tag), "an image's tag"), "The proxy's version"),
      publicIP: withHashedDefault(v.boolean(), false, "Connect to the public address"),
    }),
    "A proxy to a Cloud SQL instance, on port 5432 of the pod",
  )),
});

const toleration = v.strictObject({
  key: withDescription(
    checkedString(isQualifiedName, "a taint's key"),
    "The taint's key, which --allowed-tolerations must list",
  ),
  operator: optional(v.picklist(["Equal", "Exists"]), "How the value is compared"),
  value: optional(v.string(), "The taint's value"),
  effect: optional(v.picklist(["NoSchedule", "PreferNoSchedule", "NoExecute"]), "The taint's effect"),
  tolerationSeconds: optional(boundedInteger(0), "How long a NoExecute taint is tolerated"),
});

export const podEntries = {
  ...containerSchema.entries,
  priority: withHashedDefault(v.picklist(["low", "medium", "high"]), "medium", "Selects the pods' PriorityClass"),
  gcp: optional(gcp, "Access to Google Cloud"),
  podSettings: optional(
    v.strictObject({
      annotations: optional(annotations, "Annotations for the pods"),
      terminationGracePeriodSeconds: withHashedDefault(integer(0), 30, "The termination grace period, in seconds"),
      disablePodSpreadTopologyConstraints: markNew(
        withDefault(v.boolean(), false, "Allow all pods to be scheduled on one node"),
      ),
    }),
    "Additional pod settings",
  ),
  initContainers: markNew(optional(
    createContainerListSchema(
      v.strictObject({ name: withDescription(containerName, "The container's name"), ...processEntries }),
    ),
    "Containers that run to completion, in order, before the others start",
  )),
  serviceAccountAnnotations: markNew(
    optional(annotations, "Annotations for the ServiceAccount, such as a cloud identity's"),
  ),
  securityContext: markNew(optional(
    v.strictObject({
      runAsUser: optional(boundedInteger(1), "The user id, which cannot be 0"),
      runAsGroup: optional(boundedInteger(1), "The group id; the user id by default"),
    }),
    "The user and group of the containers",
  )),
  nodeSelector: markNew(optional(labels, "Labels that a node must have")),
  tolerations: markNew(optional(list(toleration), "Taints that the pods tolerate")),
};

const SCRAPE_INTERVAL_PATTERN = /^([1-9]\d*m|(15|[2-9][05]|[1-9]\d+[05])s)?$/;
const DEFAULT_TRACING = [{ randomSamplingPercentage: 10 }];
export const DEFAULT_ISTIO_SETTINGS = { telemetry: { tracing: DEFAULT_TRACING } };

export const telemetry = withHashedDefault(
  v.strictObject({
    tracing: withHashedDefault(
      list(
        v.strictObject({
          randomSamplingPercentage: withHashedDefault(
            boundedInteger(0, 100),
            10,
            "The percentage of requests to trace",
          ),
        }),
      ),
      DEFAULT_TRACING,
      "How requests are traced",
    ),
  }),
  DEFAULT_ISTIO_SETTINGS.telemetry,
  "The mesh's telemetry settings",
);

/** The fields that are outside `spec.container` in a `v1alpha1` SKIPJob. */
export const descriptiveEntries = {
  labels: optional(labels, "Labels for this object and for every object that is generated from it"),
  team: markNew(optional(
    checkedString(isLabelValue, "a label's value"),
    "The label team of the pods; the Namespace's by default",
  )),
  prometheus: optional(
    v.strictObject({
      port: withDescription(integerOrString, "The number or name of the port that serves metrics"),
      path: withHashedDefault(v.string(), "/metrics", "The HTTP path of the metrics"),
      allowAllMetrics: markNew(withDefault(v.boolean(), false, "Also keep the metrics that --dropped-metrics lists")),
      scrapeInterval: markNew(withDefault(
        checkedString(
          (interval) => SCRAPE_INTERVAL_PATTERN.test(interval.replace(/^0+(?=\d)/, "")),
          "whole minutes, or a multiple of 5 seconds from 15s",
        ),
        "60s",
        "The scrape interval",
      )),
    }),
    "Enables scraping of the pods by Prometheus",
  ),
};

const podSchema = v.strictObject({ ...podEntries, ...descriptiveEntries });

/** The spec fields that add labels to generated objects. */
export interface LabelFields {
  readonly labels?: StringMap | undefined;
  readonly resourceLabels?: Readonly<Record<string, StringMap>> | undefined;
}

export type PodSpec = v.InferOutput<typeof podSchema> & LabelFields & {
  readonly istioSettings: { readonly telemetry: v.InferOutput<typeof telemetry> };
};
