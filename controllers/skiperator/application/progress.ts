/**
 * Reports whether an Application serves. The runtime retains the progress function between reconciles, so it must
 * reference little data.
 */
import {
  type CoreEvent,
  type Deployment,
  getPendingRollout,
  type Kind,
  type ObjectRef,
  type Pod,
  type Readiness,
  type Secret,
  type StatefulSet,
} from "../../../lib/kube/mod.ts";
import type { Progress, Reader } from "../../../lib/mod.ts";
import type { PodReader } from "../inputs/pods.ts";
import type { LiveWorkload } from "../resources/application/model.ts";
import { formatPodCount } from "../resources/application/workloads.ts";
import { type Dependency, findUnreadyDependency, reportUnwritten } from "../resources/planner.ts";
import { SYNCED } from "../resources/readiness.ts";
import { checkTlsSecrets } from "../routers/mod.ts";
import type { PodInspector } from "../status/pod_inspector.ts";

export interface ProgressInputs<K extends Kind> {
  readonly kind: typeof Deployment | typeof StatefulSet;
  readonly ref: ObjectRef;
  readonly dependencies: readonly Dependency<K>[];
  readonly secrets: readonly ObjectRef[];
  /** What the reconcile found to be waiting for, apart from the status of a child. */
  readonly waiting: Readiness | undefined;
  /** Under Skiperator's CRDs, `Ready` means written, and a pod's failure is only an Event. */
  readonly reportsServing: boolean;
}

type ProgressKind = typeof Deployment | typeof StatefulSet | typeof Pod | typeof CoreEvent | typeof Secret;

const SCALED_TO_ZERO: Readiness = { state: "ready", reason: "ScaledToZero", message: "No pod runs, as the spec asks" };

async function checkRollout(
  live: LiveWorkload,
  inspector: PodInspector,
  cache: PodReader,
): Promise<Progress | undefined> {
  const rollout = getPendingRollout(live);
  const { replicas, observedGeneration, conditions } = live.status ?? {};
  const isRejected = conditions?.some(({ type, status }) => type === "ReplicaFailure" && status === "True");
  if (!rollout || !replicas || isRejected) return rollout;
  // Until the workload's controller has seen this generation, the newest pods are those of an earlier one.
  if (observedGeneration !== live.metadata.generation) return { ...rollout, pollAfter: 1000 };
  return await inspector.explain(rollout, live, live.spec?.selector.matchLabels, cache);
}

export function createProgress<K extends Kind>(
  { kind, ref, dependencies, secrets, waiting, reportsServing }: ProgressInputs<K>,
  inspector: PodInspector,
  cache: Reader<NoInfer<K> | ProgressKind>,
): () => Promise<Progress> {
  return async () => {
    const live = cache.get(kind, ref);
    const rollout: Progress | undefined = live
      ? await checkRollout(live, inspector, cache)
      : reportUnwritten(kind, ref);
    if (!reportsServing) return { ...rollout, ...waiting ?? SYNCED, needsReconcile: true };
    const readiness = rollout ?? findUnreadyDependency(dependencies, cache) ?? waiting ??
      (live?.spec?.replicas === 0 ? SCALED_TO_ZERO : await checkTlsSecrets(secrets, cache));
    return { ...readiness, fields: { pods: live && formatPodCount(live) } };
  };
}
