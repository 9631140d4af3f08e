/** The controller of Skiperator's Routing, which forwards the paths of one host to several Applications. */
import type { TraceProvider } from "../../../lib/diagnostics/mod.ts";
import { defineHostRule, type HostRule, useHostOwnership } from "../../../lib/host_ownership/mod.ts";
import { Secret, Service } from "../../../lib/kube/mod.ts";
import { collectProblems, type Context, defineWatch, deleteObject, type Plan, source } from "../../../lib/mod.ts";
import { omitIfEmpty } from "../../../lib/util/mod.ts";
import { Application, detectCrdVariant, Routing } from "../api/kinds.ts";
import { buildRoutingCrds, parseRoutingSpec } from "../api/routing.ts";
import type { Settings } from "../config/options.ts";
import { getOwnerSources } from "../inputs/owner.ts";
import { buildMeshAnnotation } from "../resources/mesh/membership.ts";
import { isIgnored } from "../resources/metadata.ts";
import { getPortInputs } from "../resources/network/service_ports.ts";
import { planStages } from "../resources/planner.ts";
import {
  checkActiveRouter,
  createHostTracer,
  extractHostNames,
  getRoutingBuilders,
  getRoutingSources,
  isReportedInvalid,
  routerHostRules,
} from "../routers/mod.ts";
import { PAUSED, type Report } from "../status/report.ts";
import { createPrimarySource, createReporting, getOwnedSources, sharedOptions, upstream } from "../watch.ts";
import { createMemberListSource, planMemberships, readMemberships, SHARING_FINALIZER } from "./membership.ts";
import { type Model, readInputs, resolveModel } from "./model.ts";
import { createProgress, WORKLOAD_SOURCES } from "./progress.ts";
import { targetPolicyBuilder, WRITE_ORDER } from "./write_order.ts";

const hostRules: readonly HostRule[] = [
  defineHostRule(Routing, {
    getRequests: (routing) =>
      extractHostNames(routing.spec?.hostname).map((host) => ({
        host,
        isInvalid: isReportedInvalid(routing),
        isShared: routing.spec?.ownership === "Shared",
        isEligible: () => collectProblems([], () => parseRoutingSpec(routing)) !== undefined,
      })),
  }),
  ...routerHostRules,
];

export const watch = defineWatch({
  ...sharedOptions,
  ...createReporting(),
  name: "routing",
  summary: "One host whose paths go to several Applications, for each Routing (replaces Skiperator's)",
  for: createPrimarySource(Routing),
  owns: (settings) => [
    ...getOwnedSources([targetPolicyBuilder, ...getRoutingBuilders(settings)], Routing.kind, settings),
    createMemberListSource(settings),
  ],
  reads: (settings) => [
    ...getOwnerSources(settings),
    source(Application, {
      optional: true,
      predicate: ({ metadata, spec }) => [spec, metadata.annotations, metadata.finalizers],
    }),
    source(Service, { optionalInDiff: true, predicate: getPortInputs }),
    source(Secret, { watched: false }),
    ...WORKLOAD_SOURCES,
    ...getRoutingSources(settings),
  ],
  uses: { hosts: useHostOwnership(hostRules) },
  service: (_, { log }) => ({ log }),
  // An unshared Routing has this finalizer too if it has a Certificate in the gateways' namespace.
  finalizer: SHARING_FINALIZER,
  upstream,
  install: { crds: buildRoutingCrds },
});

export const links: TraceProvider<Settings> = createHostTracer(Routing, "hostname");

export const checks = checkActiveRouter;

function buildReport({ profile, routing: { conditions, migrationStartedAt, url, events } }: Model): Report {
  return {
    reasons: profile.reasons,
    trailingConditions: conditions,
    fields: { migrationStartedAt, url },
    listEvents: () => events,
  };
}

export async function reconcile(object: Routing, context: Context<typeof watch>): Promise<Plan<Report>> {
  if (isIgnored(object)) return { report: PAUSED };
  const inputs = await readInputs(object, context);
  const model = await resolveModel(inputs, context);
  const { children, patches, dependencies, prune } = planStages(WRITE_ORDER, model, context.cache);

  const { namespace, podPorts, memberships, problems, routing: { secrets, waiting, requeueAfter } } = model;
  const annotations = omitIfEmpty(buildMeshAnnotation(model));
  const targets = [...podPorts.keys()].map((name) => ({ namespace, name }));
  const reportsServing = detectCrdVariant(object) === "portico";
  return {
    // The runtime still adds the finalizer if there is a child in another namespace.
    finalizer: false,
    patches: [...annotations ? [{ object, patch: { metadata: { annotations } } }] : [], ...patches],
    children,
    actions: planMemberships(object, memberships).deletions.map(deleteObject),
    prune,
    report: buildReport(model),
    progress: createProgress({ reportsServing, dependencies, targets, secrets, waiting }, context.cache),
    problems,
    requeueAfter,
  };
}

/** Removes the Routing from the member list of its host. The last member also deletes the shared objects. */
export async function finalize(object: Routing, { cache, options }: Context<typeof watch>): Promise<Plan<Report>> {
  const { patches, deletions } = planMemberships(object, await readMemberships(object, [], options, cache));
  return { patches, actions: deletions.map(deleteObject) };
}
