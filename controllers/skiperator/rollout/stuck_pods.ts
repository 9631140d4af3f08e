/**
 * Replaces a StatefulSet's pod that is stuck on a superseded revision. Kubernetes updates no pod while one is unready,
 * so a corrected spec would never reach it. Only the pod is deleted: its claims stay.
 */
import {
  diagnosePod,
  getControllerRef,
  getPendingRollout,
  getRevisionLabel,
  isPodReady,
  type Pod,
  type StatefulSet,
} from "../../../lib/kube/mod.ts";
import { createDiagnosisOptions, listPods, type PodReader } from "../inputs/pods.ts";
import { isIgnored } from "../resources/metadata.ts";
import type { Rollout } from "./workload.ts";

const POLL_INTERVAL_MS = 5000;

export interface StuckPodPlan {
  readonly pod?: Pod | undefined;
  readonly requeueAfter?: number;
}

const getOrdinal = ({ metadata: { name } }: Pod): number => Number(name.slice(name.lastIndexOf("-") + 1));

/** A container that has exited once may be recovering, and so may one that runs but fails a probe. */
async function isStuck(pod: Pod, reader: PodReader): Promise<boolean> {
  const failure = isPodReady(pod) ? undefined : await diagnosePod(pod, createDiagnosisOptions(reader));
  if (!failure) return false;
  const containers = [...pod.status?.initContainerStatuses ?? [], ...pod.status?.containerStatuses ?? []];
  const isCrashLooping = containers.some(({ state, restartCount }) =>
    state?.waiting?.reason === "CrashLoopBackOff" || (restartCount > 0 && Boolean(state?.terminated?.exitCode))
  );
  return isCrashLooping || !["ContainerExited", "OOMKilled", "ProbeFailed"].includes(failure.reason);
}

async function findStuckPod({ metadata, spec, status }: StatefulSet, reader: PodReader): Promise<Pod | undefined> {
  const pods = (await listPods(reader, metadata.namespace ?? "", spec?.selector.matchLabels))
    .filter((pod) => getControllerRef(pod)?.uid === metadata.uid).sort((a, b) => getOrdinal(a) - getOrdinal(b));
  const isUpdated = (pod: Pod): boolean => getRevisionLabel(pod)?.[1] === status?.updateRevision;
  // One at a time: the pod before must be gone, recreated and ready.
  const isReplacing = pods.length !== status?.replicas ||
    pods.some((pod) => pod.metadata.deletionTimestamp || (isUpdated(pod) && !isPodReady(pod)));
  if (isReplacing) return undefined;
  // Without `rollingUpdate`, Kubernetes recreates any lower pod at the superseded revision.
  const firstOrdinal = spec?.updateStrategy?.rollingUpdate?.partition ?? (status.currentReplicas ?? 0) - 1;
  // Kubernetes creates a pod only after all lower ones are ready, so the lowest comes first.
  for (const pod of pods) {
    if (!isUpdated(pod) && getOrdinal(pod) >= firstOrdinal && await isStuck(pod, reader)) return pod;
  }
}

export async function planStuckPod(
  { workload: { live, isTemplateChanged }, pendingLookups }: Rollout,
  reader: PodReader,
): Promise<StuckPodPlan> {
  if (live?.kind !== "StatefulSet" || isIgnored(live) || !getPendingRollout(live)) return {};
  const { observedGeneration, updateRevision, replicas = 0, updatedReplicas = 0 } = live.status ?? {};
  if (observedGeneration !== live.metadata.generation) return { requeueAfter: POLL_INTERVAL_MS };
  if (!updateRevision || updatedReplicas >= replicas) return {};
  const isApplied = !isTemplateChanged && pendingLookups.length === 0;
  return { pod: isApplied ? await findStuckPod(live, reader) : undefined, requeueAfter: POLL_INTERVAL_MS };
}
