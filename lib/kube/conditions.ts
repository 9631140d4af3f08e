/** Status conditions in the form that `kubectl wait`, Flux and Argo CD read (kstatus). */
import { truncate } from "../util/strings.ts";
import type { KubeObject } from "./objects.ts";

export interface Condition {
  readonly type: string;
  readonly status: "True" | "False" | "Unknown";
  readonly reason: string;
  readonly message: string;
  readonly lastTransitionTime: string;
  readonly observedGeneration?: number | undefined;
}

export interface KStatus {
  readonly observedGeneration?: number | undefined;
  readonly conditions?: readonly Condition[] | undefined;
}

export interface Readiness {
  /** `reconciling` resolves without intervention. `stalled` requires an action by the user. */
  readonly state: "ready" | "reconciling" | "stalled";
  readonly reason: string;
  readonly message: string;
}

/** Formats `now` (milliseconds since the epoch) as a Kubernetes timestamp: RFC 3339 with one-second resolution. */
export function getTimestamp(now: number = Date.now()): string {
  return `${new Date(now).toISOString().slice(0, 19)}Z`;
}

export type ConditionState = Pick<Condition, "type" | "status" | "reason" | "message">;
type WithConditions = KubeObject & { readonly status?: KStatus | undefined };

/**
 * Returns `states` as conditions for the current generation of `object`. A condition keeps its stored
 * `lastTransitionTime` unless its status changes.
 */
export function buildConditions(object: WithConditions, states: readonly ConditionState[]): Condition[] {
  // If the CRD has no schema, `conditions` can have any type.
  const stored: readonly Condition[] = Array.isArray(object.status?.conditions) ? object.status.conditions : [];
  return states.map(({ type, status, reason, message }) => {
    const previous = stored.find((other) => other?.type === type && other.status === status);
    const lastTransitionTime = previous?.lastTransitionTime ?? getTimestamp();
    const observedGeneration = object.metadata.generation;
    return { type, status, reason, message: truncate(message, 4096), lastTransitionTime, observedGeneration };
  });
}

/**
 * Returns the kstatus fields of `object`. The conditions are `Ready`, then `Reconciling` or `Stalled` if `state` is not
 * `ready`, then `extraConditions`.
 */
export function buildKStatus(
  object: WithConditions,
  { state, reason, message }: Readiness,
  extraConditions: readonly ConditionState[] = [],
): KStatus {
  const states: ConditionState[] = state === "ready" ? [{ type: "Ready", status: "True", reason, message }] : [
    { type: "Ready", status: "False", reason, message },
    { type: state === "stalled" ? "Stalled" : "Reconciling", status: "True", reason, message },
  ];
  return {
    observedGeneration: object.metadata.generation,
    conditions: buildConditions(object, [...states, ...extraConditions]),
  };
}

/** A condition that another controller writes. */
export interface ForeignCondition {
  readonly type: string;
  readonly status: string;
  readonly reason?: string | undefined;
  readonly message?: string | undefined;
  readonly observedGeneration?: number | undefined;
}

/** Returns `reason: message`, omitting an empty part. Some controllers, such as Traefik, set only the reason. */
export function formatConditionCause({ reason, message }: Pick<ForeignCondition, "reason" | "message">): string {
  return [reason, message].filter(Boolean).join(": ");
}

/**
 * Returns the condition in `conditions` that has `type`, or `undefined` if it is missing or describes another
 * generation of the object.
 */
export function findCurrentCondition<C extends ForeignCondition>(
  { metadata: { generation } }: KubeObject,
  conditions: readonly C[] | undefined,
  type: string,
): C | undefined {
  return conditions?.find((condition) =>
    condition.type === type && (condition.observedGeneration ?? generation) === generation
  );
}
