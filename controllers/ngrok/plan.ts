/** Builds the plan for a reconcile, with the conditions and Events that the three kinds share. */
import { getObjectKey } from "../../lib/kube/mod.ts";
import {
  type Child,
  type EventMessage,
  type ObjectPatch,
  type Outcome,
  type Plan,
  type Progress,
} from "../../lib/mod.ts";
import { RequestFailure } from "./api/errors.ts";
import { buildMarkerPatches, getOwnerMarker, OWNER_ANNOTATION } from "./identity.ts";
import type { Owner } from "./kinds.ts";
import { type NgrokContext, Remote, type Verb } from "./remote.ts";

export interface ReconcileResult {
  readonly finalizer?: boolean | undefined;
  readonly children?: readonly Child[];
  readonly patches?: readonly ObjectPatch[];
  /** Why the object is not ready yet, if the wait is expected and is not a problem. */
  readonly waiting?: EventMessage | undefined;
  /** Events to emit together with the first change at ngrok. */
  readonly events?: readonly EventMessage[];
  readonly getStatusFields?: Report["getStatusFields"];
}

/** The runtime calls these functions after the actions, so they see the results of the requests to ngrok. */
export interface Report {
  /** Returns the status without conditions. If omitted, the stored fields are unchanged. */
  readonly getStatusFields: ((outcome: Outcome) => object) | undefined;
  getEvents(outcome: Outcome): EventMessage[];
}

export type NgrokPlan = Plan<Report>;

export const UNCERTAIN_WRITE_REASON: EventMessage = {
  reason: "Unsettled",
  message: "A request that received no response may still take effect",
};

const IN_PROGRESS_REASONS = { Create: "Creating", Update: "Updating", Delete: "Deleting" };

/**
 * Runs `planChanges` for `owner` and returns the resulting plan. During deletion, a result with `finalizer: true` keeps
 * the finalizer. If a list request fails during `planChanges`, the actions planned until then still run.
 */
export async function buildPlan<O extends Owner>(
  owner: O,
  context: NgrokContext,
  planChanges: (remote: Remote<O>) => Promise<ReconcileResult | void>,
): Promise<NgrokPlan> {
  const verb: Verb = owner.metadata.deletionTimestamp ? "Delete" : owner.status?.id ? "Update" : "Create";
  const remote = new Remote(owner, context, verb);
  let result: ReconcileResult;
  let retryMs: number | undefined;
  try {
    result = await planChanges(remote) ?? {};
  } catch (error) {
    if (!(error instanceof RequestFailure)) throw error;
    remote.problems.push(...context.execution.recoverFrom(remote.recordFailure(error)));
    retryMs = error.remainingMs + 1;
    result = { finalizer: verb === "Delete" || undefined };
  }
  const { uncertaintyMs } = remote;
  // A request without a response may still create an item, which would leak if the finalizer were removed.
  const mustKeepFinalizer = uncertaintyMs !== undefined && (verb === "Delete" || result.finalizer === false);
  const ownsItems = result.finalizer && verb !== "Delete";
  return {
    patches: [
      ...ownsItems ? buildMarkerPatches(owner, OWNER_ANNOTATION, getOwnerMarker(owner)) : [],
      ...result.patches ?? [],
    ],
    finalizer: mustKeepFinalizer || result.finalizer,
    children: result.children,
    actions: [...remote.actions],
    problems: remote.problems,
    progress: () => getProgress(remote, result),
    requeueAfter: retryMs ?? uncertaintyMs,
    report: { getStatusFields: result.getStatusFields, getEvents: (outcome) => buildEvents(remote, result, outcome) },
  };
}

/** Returns the Events that the ngrok operator emitted, but only if the reconcile changed something at ngrok. */
function buildEvents(
  { owner, verb, actions, hasFailed }: Remote,
  { events = [] }: ReconcileResult,
  outcome: Outcome,
): EventMessage[] {
  const completedSteps = outcome.steps.filter(({ result }) => result !== "failed" && result !== "waiting");
  const [firstAction] = actions;
  if (!firstAction || !completedSteps.some(({ origin }) => origin === firstAction)) return [];
  const reasons = outcome.succeeded && !hasFailed
    ? [IN_PROGRESS_REASONS[verb], `${verb}d`]
    : [IN_PROGRESS_REASONS[verb]];
  const subject = `v1alpha1.${owner.kind}: ${getObjectKey(owner.metadata)}`;
  return [...reasons.map((reason) => ({ reason, message: `${reason} ${subject}` })), ...events];
}

function getProgress(
  { verb }: Remote,
  { waiting = verb === "Delete" ? UNCERTAIN_WRITE_REASON : undefined }: ReconcileResult,
): Progress {
  return waiting
    ? { ...waiting, state: "reconciling" }
    : { state: "ready", reason: "Synced", message: "ngrok has what the spec asks for" };
}
