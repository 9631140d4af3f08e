/** What a reconcile of an Application reports in its status and its Events. */
import { Deployment, Pod, type Readiness, StatefulSet } from "../../../lib/kube/mod.ts";
import type { EventMessage, Outcome } from "../../../lib/mod.ts";
import { type ApplicationModel, isStateful } from "../resources/application/model.ts";
import { getEnabledBuilders } from "../resources/builder.ts";
import { createWaiting } from "../resources/readiness.ts";
import type { StatusReport } from "../status/report.ts";
import type { ResolvedApplication } from "./resolve.ts";
import { BUILDERS } from "./write_order.ts";

export function getWorkloadKind(app: ApplicationModel): typeof Deployment | typeof StatefulSet {
  return isStateful(app) ? StatefulSet : Deployment;
}

/** Returns what the Application waits for apart from the status of its children: an image lookup, or else its router. */
export function findWaitingReason({ rollout, routing }: ResolvedApplication): Readiness | undefined {
  const lookup = rollout.pendingLookups.find(({ isTransient }) => isTransient)?.problem;
  return lookup ? createWaiting(lookup.reason, lookup.message) : routing.waiting;
}

function listRolloutEvents(app: ResolvedApplication, { steps }: Outcome): EventMessage[] {
  const isWorkloadUpdated = steps.some(({ type, result }) => type === getWorkloadKind(app) && result === "updated");
  const deletedPods = steps.filter(({ type, result }) => type === Pod && result === "deleted");
  return [
    ...isWorkloadUpdated ? app.rollout.events : [],
    ...deletedPods.map(({ name }) => ({
      reason: "StuckPodReplaced",
      message: `Deleted pod ${name}, which could not run on a superseded revision`,
    })),
  ];
}

export function buildReport(app: ResolvedApplication): StatusReport {
  const { settings, profile, workloads, routing, accessRules } = app;
  return {
    reasons: profile.reasons,
    builders: [...getEnabledBuilders(BUILDERS, settings), ...routing.builders],
    patchedChildren: workloads.flatMap(({ isDeferred, live }) => isDeferred && live ? [live] : []),
    accessRules,
    trailingConditions: routing.conditions,
    fields: {
      applicationKind: getWorkloadKind(app).kind,
      migrationStartedAt: routing.migrationStartedAt,
      url: routing.url,
    },
    listEvents: (outcome) => [...routing.events, ...listRolloutEvents(app, outcome)],
  };
}
