/** The return value of a watch spec's `getStatuses`. */
import { buildKStatus, type KStatus } from "../kube/conditions.ts";
import type { KubeObject } from "../kube/objects.ts";
import type { Outcome } from "./plan.ts";

export interface StatusUpdate {
  readonly object: KubeObject;
  /** Replaces the whole status of `object`. It is sent only if it differs from the stored one. */
  readonly status: object;
}

/**
 * Returns the standard status of `object`: `fields`, the fields of `outcome.progress`, and the kstatus conditions for
 * `outcome.readiness`. If `fields` is absent, the stored fields are retained.
 */
export function buildStandardStatus(
  object: KubeObject & { readonly status?: KStatus | undefined },
  outcome: Outcome,
  fields?: object,
): StatusUpdate {
  const conditions = buildKStatus(object, outcome.readiness);
  return { object, status: { ...fields ?? object.status, ...outcome.progress?.fields, ...conditions } };
}
