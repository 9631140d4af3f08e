/**
 * Converts SKIPJobs. `v1alpha1` has the container's fields under `spec.container`, and `v1beta1` directly in `spec`.
 */
import { CustomResourceDefinition, getResourceName } from "../../../lib/kube/mod.ts";
import { type Controller, missing, type Problem, type Reader, source } from "../../../lib/mod.ts";
import { isRecord, type JsonRecord } from "../../../lib/util/mod.ts";
import { SKIPJob } from "./kinds.ts";
import { CONTAINER_FIELDS } from "./skipjob.ts";

function convertSpec(spec: JsonRecord, isTargetV1alpha1: boolean): JsonRecord {
  if (!isTargetV1alpha1) {
    const { container, ...rest } = spec;
    return { ...rest, ...isRecord(container) && container };
  }
  const { inside = [], outside = [] } = Object.groupBy(
    Object.entries(spec),
    ([field]) => CONTAINER_FIELDS.includes(field) ? "inside" : "outside",
  );
  return { ...Object.fromEntries(outside), container: Object.fromEntries(inside) };
}

export const conversion: NonNullable<Controller["conversion"]> = {
  olderVersions: ["v1alpha1"],
  convert(object, apiVersion) {
    const { spec } = object;
    return {
      ...object,
      apiVersion,
      spec: isRecord(spec) ? convertSpec(spec, apiVersion !== SKIPJob.apiVersion) : spec,
    };
  },
};

export const crdSource = source(CustomResourceDefinition, { name: getResourceName(SKIPJob), optionalInDiff: true });

/**
 * Returns a problem if SKIPJobs may be stored as `v1alpha1` and the CRD has no conversion webhook. Such an object is
 * read without its container fields, and a write would persist that loss.
 */
export function checkConversionWebhook(cache: Reader<typeof CustomResourceDefinition>): Problem | undefined {
  const { spec, status } = cache.get(CustomResourceDefinition, { name: getResourceName(SKIPJob) }) ?? {};
  const storedVersion = conversion.olderVersions.find((version) => status?.storedVersions?.includes(version));
  if (!storedVersion || spec?.conversion?.strategy === "Webhook") return undefined;
  const message =
    `SKIPJobs may be stored as ${storedVersion}, but their CRD has no conversion webhook, so nothing is written`;
  return missing(
    "ConversionRequired",
    `${message}. Apply the CRD that \`portico manifests --crds-only --webhook-cert-dir=DIR\` prints`,
  );
}
