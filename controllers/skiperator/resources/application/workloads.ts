/** Builds an Application's Deployments or StatefulSets. */
import {
  Deployment,
  getPendingRollout,
  type Kind,
  type KubeObject,
  StatefulSet,
  type StringMap,
} from "../../../../lib/kube/mod.ts";
import { type ChildPolicy, type ObjectPatch, podAdditions, type SourceOptions } from "../../../../lib/mod.ts";
import type { JsonRecord } from "../../../../lib/util/mod.ts";
import { getSpecAndMetadata } from "../../api/kinds.ts";
import type { Settings } from "../../config/options.ts";
import { buildMetadata, defineBuilder, type DesiredObject } from "../builder.ts";
import { buildOwnerReferences } from "../metadata.ts";
import type { Owner } from "../owner.ts";
import { lacksGcpIdentity } from "../pod/gcp.ts";
import type { PodTemplate } from "../pod/template.ts";
import { type ApplicationModel, hasPorticoDefaults, isStateful, type LiveWorkload, type Workload } from "./model.ts";
import { resolveClaims } from "./volume_claims.ts";

type SpecWithoutTemplate<T extends LiveWorkload> = Omit<NonNullable<T["spec"]>, "template">;

const EXTERNAL_LINK_ANNOTATION = "link.argocd.argoproj.io/external-link";
const REVISION_HISTORY_LIMIT = 2;
const MIN_READY_SECONDS = 10;
const PROGRESS_DEADLINE_SECONDS = 600;

export const getHeadlessServiceName = ({ name }: Owner): string => `${name}-headless`;

/** Returns `ready/desired`. Until all pods are ready, the count is rounded down to fifths, which limits status writes. */
export function formatPodCount({ spec, status }: LiveWorkload): string {
  const desiredCount = spec?.replicas ?? 1;
  const readyCount = Math.min(status?.readyReplicas ?? 0, desiredCount);
  const roundedCount = readyCount === desiredCount ? readyCount : readyCount - readyCount % Math.ceil(desiredCount / 5);
  return `${roundedCount}/${desiredCount}`;
}

const WATCH_OPTIONS: SourceOptions<LiveWorkload> = {
  patched: true,
  // An edit of a fixed count is detected through the change of field managers.
  predicate: ({ spec, ...rest }) => getSpecAndMetadata({ ...rest, spec: { ...spec, replicas: spec?.replicas === 0 } }),
  statusPredicate: (live) => [getPendingRollout(live), formatPodCount(live), !live.status?.replicas],
};

function getPolicy(settings: Settings): ChildPolicy {
  return { releasedFields: [["spec", "replicas"]], sharedFields: podAdditions.getSharedFields(settings) };
}

/** Returns `undefined` if the autoscaler sets the count. The autoscaler ignores a workload that has zero replicas. */
function getReplicaCount({ replicas, live }: Workload): number | undefined {
  return !replicas.autoscaling || live?.spec?.replicas === 0 ? replicas.min : undefined;
}

function buildAnnotations({ hosts: [host] }: ApplicationModel, { annotations }: Workload): StringMap {
  return { ...host && { [EXTERNAL_LINK_ANNOTATION]: `https://${host.name}` }, ...annotations };
}

function buildDeploymentSpec({ spec, service }: ApplicationModel, workload: Workload): SpecWithoutTemplate<Deployment> {
  // Until the Service has cut over, no new pod counts as available, so Kubernetes keeps the old pods. The new pods
  // then receive all requests at once, so a full set is started.
  const keepsOldPods = service?.transition?.keepsOldPods;
  const rollingUpdate = keepsOldPods
    ? { maxUnavailable: 0, maxSurge: "100%" }
    : { maxUnavailable: hasPorticoDefaults(workload) ? 0 : "25%", maxSurge: "25%" };
  return {
    replicas: getReplicaCount(workload),
    selector: workload.selector,
    strategy: spec.strategy?.type === "Recreate" ? { type: "Recreate" } : { type: "RollingUpdate", rollingUpdate },
    minReadySeconds: keepsOldPods ? PROGRESS_DEADLINE_SECONDS - 1 : workload.defaults && MIN_READY_SECONDS,
    revisionHistoryLimit: REVISION_HISTORY_LIMIT,
    progressDeadlineSeconds: PROGRESS_DEADLINE_SECONDS,
  };
}

function getLiveStatefulSetSpec({ live }: Workload): StatefulSet["spec"] {
  return live?.kind === StatefulSet.kind ? live.spec : undefined;
}

function buildStatefulSetSpec(app: ApplicationModel, workload: Workload): SpecWithoutTemplate<StatefulSet> {
  const {
    // Without a partition, Kubernetes may recreate a deleted pod at the superseded revision.
    partition = workload.defaults && 0,
    pvcRetentionWhenDeleted: whenDeleted = "Retain",
    pvcRetentionWhenScaled: whenScaled = "Retain",
  } = app.spec.stateful ?? {};
  const liveSpec = getLiveStatefulSetSpec(workload);
  return {
    replicas: getReplicaCount(workload),
    selector: workload.selector,
    serviceName: liveSpec?.serviceName ?? getHeadlessServiceName(app),
    updateStrategy: { type: "RollingUpdate", rollingUpdate: partition === undefined ? undefined : { partition } },
    minReadySeconds: workload.defaults && MIN_READY_SECONDS,
    persistentVolumeClaimRetentionPolicy: { whenDeleted, whenScaled },
    revisionHistoryLimit: liveSpec?.revisionHistoryLimit ?? REVISION_HISTORY_LIMIT,
  };
}

/** Returns the workloads to apply, each with the result of `buildSpec` and its template. Pods that would lack their credentials are not updated. */
function buildWorkloads<Spec extends object>(
  app: ApplicationModel,
  buildSpec: (workload: Workload) => Spec,
): (DesiredObject<KubeObject> & { spec: Spec & { template: PodTemplate } })[] {
  return app.workloads.filter(({ isDeferred }) => !isDeferred && !lacksGcpIdentity(app)).map((workload) => ({
    metadata: { name: workload.name, annotations: buildAnnotations(app, workload) },
    delayMs: workload.delayMs,
    initial: { spec: { replicas: workload.replicas.min } },
    spec: { ...buildSpec(workload), template: workload.template },
  }));
}

/** Returns the patches that update each deferred workload of `kind`, apart from its pod template. */
function buildDeferredPatches(
  app: ApplicationModel,
  { kind }: Kind,
  buildSpec: (workload: Workload) => JsonRecord,
): ObjectPatch[] {
  return app.workloads.flatMap((workload) => {
    const { live, isDeferred } = workload;
    if (live?.kind !== kind || !isDeferred) return [];
    const { labels, annotations } = buildMetadata(app, live, { annotations: buildAnnotations(app, workload) });
    const metadata = {
      labels,
      annotations: { [EXTERNAL_LINK_ANNOTATION]: null, ...annotations },
      ownerReferences: buildOwnerReferences(app.object, live),
    };
    return [{ object: live, patch: { metadata, spec: buildSpec(workload) } }];
  });
}

export const deploymentBuilder = defineBuilder(Deployment, {
  status: { key: "Deployment", fields: ["spec.gcp"], isDefault: true },
  watch: () => WATCH_OPTIONS,
  policy: getPolicy,
  build: (app: ApplicationModel) =>
    isStateful(app) ? [] : buildWorkloads(app, (workload) => buildDeploymentSpec(app, workload)),
  buildPatches: (app) => buildDeferredPatches(app, Deployment, (workload) => {
    const spec = buildDeploymentSpec(app, workload);
    return { ...spec, strategy: { rollingUpdate: null, ...spec.strategy } };
  }),
  prune: () => false,
});

export const statefulSetBuilder = defineBuilder(StatefulSet, {
  watch: () => ({ ...WATCH_OPTIONS, optionalInDiff: true }),
  policy: getPolicy,
  build(app: ApplicationModel) {
    if (!isStateful(app)) return [];
    const { templates: volumeClaimTemplates, podManagementPolicy } = resolveClaims(app);
    return buildWorkloads(app, (workload) => ({
      ...buildStatefulSetSpec(app, workload),
      podManagementPolicy,
      volumeClaimTemplates,
    }));
  },
  buildPatches: (app) => buildDeferredPatches(app, StatefulSet, (workload) => {
    const spec = buildStatefulSetSpec(app, workload);
    const isPartitioned = getLiveStatefulSetSpec(workload)?.updateStrategy?.rollingUpdate?.partition;
    const rollingUpdate = spec.updateStrategy?.rollingUpdate ?? (isPartitioned ? { partition: 0 } : undefined);
    return { ...spec, updateStrategy: { ...spec.updateStrategy, rollingUpdate } };
  }),
  prune: () => false,
});
