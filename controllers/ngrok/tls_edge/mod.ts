/** Publishes each TLSEdge through ngrok: as cloud endpoints or, with `--ngrok-api=edges`, as an edge. */
import { useHostOwnership } from "../../../lib/host_ownership/mod.ts";
import { collectProblems, type Context, defineWatch, ownedSource, pending, source } from "../../../lib/mod.ts";
import { omitIfEmpty } from "../../../lib/util/mod.ts";
import { RESERVATIONS } from "../api/resources.ts";
import { hostRules, parseHost } from "../hosts.ts";
import { buildMarkerPatches, getOwnerMarker, OWNER_ANNOTATION } from "../identity.ts";
import { Domain, IPPolicy, TLSEdge, tlsEdgeSpec, tlsEdgeStatus } from "../kinds.ts";
import { buildPlan, type NgrokPlan } from "../plan.ts";
import type { Remote } from "../remote.ts";
import { findDeletionBlocker } from "../unknown_fields.ts";
import { buildCrds, sharedWatchSpec, upstreamController } from "../watch.ts";
import { findPredecessorMarker, planDomains } from "./domains.ts";
import { createEdgePublisher } from "./edges.ts";
import { createEndpointPublisher } from "./endpoints.ts";
import { denyUnprotectedRoutes } from "./fail_closed.ts";
import type { Publisher } from "./publisher.ts";
import { loadReferencedCollections, resolveIpRestriction } from "./references.ts";
import { parseSpec } from "./spec.ts";

export { links } from "../links.ts";

export const watch = defineWatch({
  ...sharedWatchSpec,
  for: source(TLSEdge, { statusWritten: true }),
  owns: () => [
    ownedSource(
      Domain,
      { patched: true, predicate: (domain) => [domain.metadata.generation, getOwnerMarker(domain)] },
      { createOnly: true },
    ),
  ],
  reads: () => [
    source(IPPolicy, {
      optional: true,
      predicate: (policy) => [policy.metadata.generation, policy.status?.id, getOwnerMarker(policy)],
    }),
  ],
  uses: { hosts: useHostOwnership(hostRules) },
  upstream: { ...upstreamController, metricsName: "tlsedge", eventSource: "tls-edge-controller" },
  install: {
    crds: () =>
      buildCrds(TLSEdge, {
        description: "TLS hosts that ngrok serves, and their access control",
        spec: tlsEdgeSpec,
        status: tlsEdgeStatus,
        columns: { "Hostports": ".status.hostports", "Backend ID": ".status.backend.id" },
      }),
  },
});

export function reconcile(edge: TLSEdge, context: Context<typeof watch>): NgrokPlan | Promise<NgrokPlan> {
  const predecessor = findPredecessorMarker(edge, context);
  const patches = predecessor ? buildMarkerPatches(edge, OWNER_ANNOTATION, predecessor) : [];
  if (patches.length > 0) {
    return {
      patches,
      problems: [pending("Resuming", "Adopting the ngrok resources of a previous TLSEdge of this name")],
    };
  }
  return buildPlan(edge, context, async (remote) => {
    const publisher = await createPublisher(remote);
    if (publisher.deferral) {
      return void remote.problems.push(pending(publisher.deferral.reason, publisher.deferral.message));
    }
    const failClosed = (): void => denyUnprotectedRoutes(remote, publisher.listRoutes());

    const spec = collectProblems(remote.problems, () => {
      const parsedSpec = parseSpec(edge, context.options);
      return { ...parsedSpec, ...publisher.translateSpec(parsedSpec) };
    });
    if (!spec) return failClosed();
    remote.problems.push(...spec.problems);

    await loadReferencedCollections(remote, spec.ipPolicies).catch((error) => {
      failClosed();
      throw error;
    });
    const liveHosts = new Set(publisher.getStatus().hostports.map(parseHost));
    const domains = planDomains(remote, spec.hosts, liveHosts, context.hosts);
    const restriction = resolveIpRestriction(remote, spec.ipPolicies, publisher.listRoutes());
    remote.problems.push(...domains.problems, ...restriction.problems);
    const { policyIds } = restriction;
    const waiting = restriction.waiting ?? domains.waiting;
    remote.rejectionHandlers.push(failClosed);
    if (policyIds) spec.publish({ policyIds, canAddHost: (host) => !waiting && !domains.rejectedHosts.has(host) });
    else failClosed();

    return {
      finalizer: true,
      children: domains.children,
      patches: domains.patches,
      waiting: policyIds && spec.hosts.every((host) => liveHosts.has(host)) ? undefined : waiting,
      events: policyIds ? spec.events : [],
      getStatusFields: () => buildStatus(remote, publisher),
    };
  });
}

/** Plans to delete the items of `edge` at ngrok. Its Domains are kept, because a released reservation may be lost. */
export function finalize(edge: TLSEdge, context: Context<typeof watch>): Promise<NgrokPlan> {
  return buildPlan(edge, context, async (remote) => {
    const blocker = findDeletionBlocker(edge);
    if (blocker) remote.problems.push(blocker);
    else (await createPublisher(remote)).unpublish();
    return { finalizer: blocker !== undefined || undefined };
  });
}

function createPublisher(remote: Remote<TLSEdge>): Promise<Publisher> {
  return remote.context.options.ngrokApi === "edges" ? createEdgePublisher(remote) : createEndpointPublisher(remote);
}

function buildStatus(remote: Remote, publisher: Publisher): NonNullable<TLSEdge["status"]> {
  const { hostports, ...ids } = publisher.getStatus();
  const targets = hostports.map(parseHost).map((host) => [host, remote.find(RESERVATIONS, host)[0]?.cname_target]);
  const cnameTargets = Object.fromEntries(targets.filter(([, target]) => target));
  return { ...ids, hostports: omitIfEmpty(hostports), cnameTargets: omitIfEmpty(cnameTargets) };
}
