/**
 * Whether a Routing serves. The progress function is retained between reconciles, so it captures only what it needs.
 */
import {
  Deployment,
  getObjectKey,
  type Kind,
  type ObjectRef,
  type Readiness,
  type Secret,
  StatefulSet,
} from "../../../lib/kube/mod.ts";
import { type Progress, type Reader, source, type SourceOptions } from "../../../lib/mod.ts";
import { type Dependency, findUnreadyDependency } from "../resources/planner.ts";
import { createWaiting } from "../resources/readiness.ts";
import { checkTlsSecrets } from "../routers/mod.ts";

type WorkloadKind = typeof Deployment | typeof StatefulSet;

export interface ProgressInputs<K extends Kind> {
  /** Under Skiperator's CRD, `Ready` means that the objects are written, so only `waiting` is reported. */
  readonly reportsServing: boolean;
  readonly dependencies: readonly Dependency<K>[];
  /** The Applications to which the routes forward. */
  readonly targets: readonly ObjectRef[];
  readonly secrets: readonly ObjectRef[];
  /** What the reconcile found to be unready. */
  readonly waiting: Readiness | undefined;
}

const hasReadyPod = (workload: Deployment | StatefulSet | undefined): boolean =>
  Boolean(workload?.status?.readyReplicas);

/** A change to a workload updates the progress, and never triggers a reconcile. */
const WORKLOAD_OPTIONS: SourceOptions<Deployment | StatefulSet> = {
  optionalInDiff: true,
  predicate: () => undefined,
  statusPredicate: hasReadyPod,
};
export const WORKLOAD_SOURCES = [source(Deployment, WORKLOAD_OPTIONS), source(StatefulSet, WORKLOAD_OPTIONS)] as const;

/** Returns a readiness that names the first of `targets` without a ready pod, or `undefined` if each has one. */
function checkTargets(targets: readonly ObjectRef[], cache: Reader<WorkloadKind>): Readiness | undefined {
  const unready = targets.find((ref) =>
    [Deployment, StatefulSet].every((kind) => cache.isServed(kind) && !hasReadyPod(cache.get(kind, ref)))
  );
  return unready && createWaiting("TargetNotReady", `Application ${getObjectKey(unready)} has no ready pod`);
}

/** Returns the plan's `progress`, or `undefined` if there is nothing to report. */
export function createProgress<K extends Kind>(
  { reportsServing, dependencies, targets, secrets, waiting }: ProgressInputs<K>,
  cache: Reader<NoInfer<K> | WorkloadKind | typeof Secret>,
): (() => Progress | Promise<Progress>) | undefined {
  if (!reportsServing) return waiting && (() => waiting);
  return async () =>
    findUnreadyDependency(dependencies, cache) ?? waiting ?? checkTargets(targets, cache) ??
      await checkTlsSecrets(secrets, cache);
}
