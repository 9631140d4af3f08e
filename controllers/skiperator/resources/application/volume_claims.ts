/**
 * Resolves the volume claim templates of a StatefulSet. They are immutable, so an existing StatefulSet keeps its
 * templates and their mounts.
 */
import type * as k8s from "@kubernetes/client-node";
import { StatefulSet, type Wire } from "../../../../lib/kube/mod.ts";
import { type Problem, warning } from "../../../../lib/mod.ts";
import { omitIfEmpty } from "../../../../lib/util/mod.ts";
import type { ClaimTemplate } from "../../api/stateful.ts";
import { isEquivalent } from "../pod/comparison.ts";
import { stringifyQuantities } from "../pod/container.ts";
import type { Mount } from "../pod/volumes.ts";
import { findLiveContainer } from "./live.ts";
import { isStateful, type ParsedApplication } from "./model.ts";

type StoredClaim = Wire<k8s.V1PersistentVolumeClaim>;

export interface Claims {
  readonly templates: readonly StoredClaim[];
  readonly mounts: readonly Mount[];
  readonly podManagementPolicy: string;
  readonly warnings: readonly Problem[];
}

function buildClaimTemplate({ name, labels, annotations, spec: { resources, ...spec } }: ClaimTemplate): StoredClaim {
  const sizes = resources &&
    { requests: stringifyQuantities(resources.requests), limits: stringifyQuantities(resources.limits) };
  return {
    metadata: { name, labels: omitIfEmpty(labels), annotations: omitIfEmpty(annotations) },
    spec: { ...spec, resources: sizes },
  };
}

export function resolveClaims(app: ParsedApplication): Claims {
  const { volumeClaimTemplates: specTemplates = [], podManagementPolicy = "OrderedReady" } =
    (isStateful(app) && app.spec.stateful) || {};
  const desired = {
    templates: specTemplates.map(buildClaimTemplate),
    mounts: specTemplates.map(({ name, mountPath, subPath }) => ({ name, mountPath, subPath: subPath || undefined })),
    podManagementPolicy,
    warnings: [],
  };
  const live = app.live?.kind === StatefulSet.kind ? app.live.spec : undefined;
  if (!live) return desired;
  const { volumeClaimTemplates: stored = [], podManagementPolicy: storedPolicy = podManagementPolicy } = live;
  const areClaimsSame = isEquivalent(desired.templates, stored);
  if (areClaimsSame && storedPolicy === podManagementPolicy) return desired;

  const field = areClaimsSame ? "podManagementPolicy" : "volumeClaimTemplates";
  const message = `spec.stateful.${field} cannot change on a StatefulSet that exists, so the change has no effect. ` +
    "Delete the StatefulSet with --cascade=orphan to have it recreated";
  const mounts = findLiveContainer(app, app.app)?.container.volumeMounts?.filter(({ name }) =>
    stored.some(({ metadata }) => metadata?.name === name)
  );
  return {
    ...areClaimsSame ? desired : { templates: stored, mounts: mounts ?? [] },
    podManagementPolicy: storedPolicy,
    warnings: [warning("ImmutableField", message)],
  };
}
