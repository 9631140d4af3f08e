/** Builds the pod template of a Deployment, StatefulSet, Job or CronJob. */
import type * as k8s from "@kubernetes/client-node";
import type { StringMap, Wire } from "../../../../lib/kube/mod.ts";
import { omitIfEmpty } from "../../../../lib/util/mod.ts";
import { FILE_MODE, type Port } from "../../api/container.ts";
import { DEFAULT_TOPOLOGY_KEYS } from "../../config/cluster_defaults.ts";
import { buildLabels } from "../metadata.ts";
import { buildCloudSqlProxy, buildContainer, type Container, getUser } from "./container.ts";
import { buildGcpVolume, GCP_MOUNT } from "./gcp.ts";
import {
  buildDescriptiveLabels,
  type ExtraContainer,
  getMainContainerPorts,
  getMetricsPortNumber,
  type PodInput,
  type PodModel,
} from "./model.ts";
import { getMainVariables } from "./variables.ts";
import { type Mount, VolumeSet } from "./volumes.ts";

export type PodTemplate = Wire<k8s.V1PodTemplateSpec>;

/** The values that depend on the kind of workload. */
export interface PodOptions {
  readonly labels?: StringMap;
  readonly annotations: StringMap;
  readonly restartPolicy: string;
  readonly pullPolicy?: string;
  /** The ports to append to the main container's own. */
  readonly sidecarPorts?: readonly Port[];
  readonly bindsLowPorts: boolean;
  /** The Secrets that the main container receives both as environment variables and as files. */
  readonly credentials?: readonly { readonly secret: string; readonly mountPath: string }[];
  readonly claimMounts?: readonly Mount[];
  readonly topologyKeys?: readonly string[] | undefined;
}

const FIRST_UNPRIVILEGED_PORT = 1024;

/** Returns the name of each container and the image that the spec gives it, with the main container first. */
export function listImages(owner: PodInput): { readonly name: string; readonly image: string }[] {
  const { app, spec, extraContainers } = owner;
  return [
    { name: app, image: spec.image },
    ...[buildCloudSqlProxy(owner) ?? []].flat(),
    ...extraContainers,
    ...spec.initContainers ?? [],
  ];
}

/** Returns the annotations from which a sidecar, or a Prometheus with annotation-based discovery, finds the metrics. */
export function buildScrapeAnnotations(owner: PodInput): StringMap {
  const { prometheus } = owner.spec;
  const port = String(getMetricsPortNumber(owner) ?? prometheus?.port);
  return prometheus ? { "prometheus.io/path": prometheus.path, "prometheus.io/port": port } : {};
}

function buildSpreadConstraints(workload: PodModel, options: PodOptions): Wire<k8s.V1TopologySpreadConstraint>[] {
  const { profile, spec, cluster, name } = workload;
  if (!profile.spreadsPods || spec.podSettings?.disablePodSpreadTopologyConstraints) return [];
  return (cluster.topologyKeys ?? options.topologyKeys ?? DEFAULT_TOPOLOGY_KEYS).map((topologyKey) => ({
    maxSkew: 1,
    topologyKey,
    whenUnsatisfiable: "ScheduleAnyway",
    labelSelector: { matchExpressions: [{ key: "app", operator: "In", values: [name] }] },
    matchLabelKeys: ["pod-template-hash"],
  }));
}

function buildContainers(
  workload: PodModel,
  options: PodOptions,
): Pick<Wire<k8s.V1PodSpec>, "containers" | "initContainers" | "volumes"> {
  const { app, spec, gcp, profile, extraContainers } = workload;
  const { pullPolicy = "Always", credentials = [], sidecarPorts = [], claimMounts = [] } = options;
  const volumes = new VolumeSet(profile, gcp ? [GCP_MOUNT.name] : []);
  const mounts = [
    ...volumes.addMounts(spec.filesFrom),
    ...gcp ? [GCP_MOUNT] : [],
    ...credentials.map(({ secret, mountPath }) => ({ name: secret, mountPath, readOnly: true })),
    ...claimMounts,
  ];
  if (gcp) volumes.add(buildGcpVolume(workload, gcp));
  for (const { secret } of credentials) {
    volumes.add({ name: secret, secret: { secretName: secret, defaultMode: FILE_MODE } });
  }

  const envFrom = [...spec.envFrom ?? [], ...credentials.map(({ secret }) => ({ secret }))];
  const main = buildContainer(
    workload,
    { ...spec, env: getMainVariables(spec), envFrom },
    {
      name: app,
      image: spec.image,
      pullPolicy,
      ports: [...getMainContainerPorts(workload), ...sidecarPorts],
      mounts,
      bindsLowPorts: options.bindsLowPorts,
    },
  );
  const buildExtraContainer = (extra: ExtraContainer): Container => {
    const { name, image, additionalPorts: ports = [], filesFrom } = extra;
    const bindsLowPorts = ports.some(({ port }) => port < FIRST_UNPRIVILEGED_PORT);
    const mounts = volumes.addMounts(filesFrom);
    return buildContainer(workload, extra, {
      name,
      image,
      pullPolicy,
      ports,
      mounts,
      bindsLowPorts,
    });
  };
  const extras = extraContainers.map((extra) => ({ isInit: extra.type === "init", built: buildExtraContainer(extra) }));
  const proxy = buildCloudSqlProxy(workload);
  const sidecars = extras.filter(({ isInit }) => isInit).map(({ built }) => ({ ...built, restartPolicy: "Always" }));
  return {
    containers: [
      main,
      ...proxy ? [proxy] : [],
      ...extras.filter(({ isInit }) => !isInit).map(({ built }) => built),
    ],
    // A migration may need a sidecar, so the sidecars start first.
    initContainers: omitIfEmpty([...sidecars, ...(spec.initContainers ?? []).map(buildExtraContainer)]),
    volumes: volumes.all,
  };
}

/** Returns the pod's labels. The spec cannot override `app`, since Services and policies select by it. */
export function buildPodLabels(workload: PodInput): StringMap {
  return { ...buildDescriptiveLabels(workload), ...buildLabels(workload, "Pod"), app: workload.app };
}

export function buildPodTemplate(workload: PodModel, options: PodOptions): PodTemplate {
  const { app, spec, cluster } = workload;
  const { runAsGroup } = getUser(workload);
  return {
    metadata: {
      labels: { ...buildPodLabels(workload), ...options.labels },
      annotations: omitIfEmpty(options.annotations),
    },
    spec: {
      ...buildContainers(workload, options),
      serviceAccountName: app,
      serviceAccount: app,
      priorityClassName: cluster.priorityClassPrefix ? cluster.priorityClassPrefix + spec.priority : undefined,
      imagePullSecrets: cluster.imagePullSecret ? [{ name: cluster.imagePullSecret }] : undefined,
      terminationGracePeriodSeconds: spec.podSettings?.terminationGracePeriodSeconds ?? 30,
      restartPolicy: options.restartPolicy,
      dnsPolicy: "ClusterFirst",
      schedulerName: "default-scheduler",
      securityContext: {
        fsGroup: runAsGroup,
        supplementalGroups: [runAsGroup],
        seccompProfile: { type: "RuntimeDefault" },
      },
      topologySpreadConstraints: omitIfEmpty(buildSpreadConstraints(workload, options)),
      nodeSelector: omitIfEmpty(spec.nodeSelector),
      tolerations: omitIfEmpty(spec.tolerations),
    },
  };
}

/** Returns `template` with the images in `images`, which is keyed by container name. */
export function setImages(template: PodTemplate, images: ReadonlyMap<string, string | undefined>): PodTemplate {
  const { containers = [], initContainers } = template.spec ?? {};
  const setImage = (container: Container): Container => ({
    ...container,
    image: images.get(container.name) ?? container.image,
  });
  return {
    ...template,
    spec: { ...template.spec, containers: containers.map(setImage), initContainers: initContainers?.map(setImage) },
  };
}

/** Returns the topology keys of `pod`. A workload keeps them if the cluster's configuration names none. */
export function getTopologyKeys(pod: Wire<k8s.V1PodSpec> | undefined): string[] | undefined {
  return omitIfEmpty(pod?.topologySpreadConstraints?.map(({ topologyKey }) => topologyKey));
}
