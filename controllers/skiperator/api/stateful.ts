/** The field `stateful`, which makes an Application a StatefulSet. */
import * as v from "valibot";
import { isDnsLabel } from "../../../lib/kube/mod.ts";
import {
  annotations,
  boundedInteger,
  checkedString,
  labels,
  list,
  nonEmptyString,
  optional,
  storageQuantities,
  withDescription,
} from "../../../lib/schema/mod.ts";
import { markNew, withHashedDefault } from "./field_metadata.ts";

const dataSourceEntries = {
  apiGroup: optional(v.string(), "The source's API group"),
  kind: withDescription(v.string(), "The source's kind"),
  name: withDescription(v.string(), "The source's name"),
};

const selector = v.strictObject({
  matchLabels: optional(labels, "Labels that the volume must have"),
  matchExpressions: optional(
    list(v.strictObject({
      key: withDescription(v.string(), "A label's key"),
      operator: withDescription(v.string(), "In, NotIn, Exists or DoesNotExist"),
      values: optional(list(v.string()), "The values for In and NotIn"),
    })),
    "Additional requirements on the volume's labels",
  ),
});

const claimSpec = v.strictObject({
  accessModes: optional(list(v.string()), "Such as ReadWriteOnce"),
  resources: optional(
    v.strictObject({
      requests: optional(storageQuantities, "The minimum size, under the key storage"),
      limits: optional(storageQuantities, "The maximum size"),
    }),
    "The volume's size",
  ),
  storageClassName: optional(v.string(), "The StorageClass; the cluster's default by default"),
  volumeAttributesClassName: optional(v.string(), "The VolumeAttributesClass"),
  volumeMode: optional(v.string(), "Filesystem or Block"),
  volumeName: optional(v.string(), "A PersistentVolume to bind"),
  selector: optional(selector, "Which PersistentVolumes may be bound"),
  dataSource: optional(v.strictObject(dataSourceEntries), "The source of the volume's initial data"),
  dataSourceRef: optional(
    v.strictObject({ ...dataSourceEntries, namespace: optional(v.string(), "The source's namespace") }),
    "Like dataSource, for a source of any kind",
  ),
});

const claimTemplate = v.strictObject({
  name: withDescription(checkedString(isDnsLabel, "a volume's name"), "The claim's name"),
  mountPath: withDescription(nonEmptyString, "The mount path in the main container"),
  subPath: optional(v.string(), "Mount only this directory of the volume"),
  labels: optional(labels, "Labels for the claims"),
  annotations: optional(annotations, "Annotations for the claims"),
  spec: withDescription(claimSpec, "The spec of the PersistentVolumeClaim"),
});

const retentionPolicy = v.picklist(["Retain", "Delete"]);

export const stateful = optional(
  v.strictObject({
    enabled: markNew(withHashedDefault(v.boolean(), false, "Run as a StatefulSet. This field is immutable")),
    volumeClaimTemplates: optional(list(claimTemplate), "The volume claims of each pod. They are immutable"),
    podManagementPolicy: optional(v.picklist(["OrderedReady", "Parallel"]), "How pods start; OrderedReady by default"),
    partition: optional(boundedInteger(0), "Only pods from this ordinal on are updated"),
    pvcRetentionWhenDeleted: optional(
      retentionPolicy,
      "The retention policy of the claims when the Application is deleted; Retain by default",
    ),
    pvcRetentionWhenScaled: optional(
      retentionPolicy,
      "The retention policy of a pod's claims after a scale-down; Retain by default",
    ),
  }),
  "Runs the pods with stable names and per-pod volumes",
);

export type ClaimTemplate = v.InferOutput<typeof claimTemplate>;
