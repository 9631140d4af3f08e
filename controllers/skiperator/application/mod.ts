/** Generates a hardened workload with its Service, routes and policies for each Application, as Skiperator does. */
import type { TraceProvider } from "../../../lib/diagnostics/mod.ts";
import { useHostOwnership } from "../../../lib/host_ownership/mod.ts";
import { Secret } from "../../../lib/kube/mod.ts";
import { type Context, defineWatch, deleteObject, type Plan, source } from "../../../lib/mod.ts";
import { buildApplicationCrds } from "../api/application.ts";
import { Application, detectCrdVariant } from "../api/kinds.ts";
import { INITIAL_REASONS } from "../compat/generation.ts";
import type { Settings } from "../config/options.ts";
import { createGcpIdentitySource } from "../inputs/gcp.ts";
import { getOwnerSources } from "../inputs/owner.ts";
import { getPodSources } from "../inputs/pods.ts";
import { buildLabelsOfOwnerObject, buildOwnerPatch, FINALIZER } from "../resources/metadata.ts";
import { planStages } from "../resources/planner.ts";
import { DEFAULTS_SOURCES } from "../rollout/defaults.ts";
import { DigestResolver } from "../rollout/digests.ts";
import {
  createHostTracer,
  DEFAULT_ROUTING_BUILDERS,
  getRoutingBuilders,
  getRoutingSources,
  routerHostRules,
} from "../routers/mod.ts";
import { PodInspector } from "../status/pod_inspector.ts";
import { PAUSED, type Report } from "../status/report.ts";
import { createPrimarySource, createReporting, getOwnedSources, sharedOptions, upstream } from "../watch.ts";
import { hostRule } from "./host_rule.ts";
import { createProgress } from "./progress.ts";
import { readInputs } from "./read.ts";
import { buildReport, findWaitingReason, getWorkloadKind } from "./report.ts";
import { resolveModel } from "./resolve.ts";
import { BUILDERS, WRITE_ORDER } from "./write_order.ts";

export { checks } from "./checks.ts";

export const links: TraceProvider<Settings> = createHostTracer(Application, "ingresses");

export const watch = defineWatch({
  ...sharedOptions,
  ...createReporting({ builders: [...BUILDERS, ...DEFAULT_ROUTING_BUILDERS], reasons: INITIAL_REASONS }),
  name: "application",
  summary:
    "A workload with its Service, routing, certificates and policies for each Application (replaces Skiperator's)",
  for: createPrimarySource(Application),
  owns: (settings) => getOwnedSources([...BUILDERS, ...getRoutingBuilders(settings)], Application.kind, settings),
  reads: (settings) => [
    ...getOwnerSources(settings),
    createGcpIdentitySource(settings),
    source(Secret, { watched: false }),
    ...getPodSources({ deleted: true }),
    ...DEFAULTS_SOURCES,
    ...getRoutingSources(settings),
  ],
  service: (_, { log }) => ({ log, digests: new DigestResolver(log), inspector: new PodInspector(log) }),
  uses: { hosts: useHostOwnership([hostRule, ...routerHostRules]) },
  finalizer: FINALIZER,
  upstream: { ...upstream, lease: "skiperator" },
  install: { crds: buildApplicationCrds },
});

export async function reconcile(application: Application, context: Context<typeof watch>): Promise<Plan<Report>> {
  const { cache, service: { inspector } } = context;
  const inputs = await readInputs(application, context);
  if (!inputs) return { report: PAUSED };
  const app = await resolveModel(inputs, context);
  const { children, patches, dependencies, prune } = planStages(WRITE_ORDER, app, cache);
  return {
    finalizer: true,
    patches: [buildOwnerPatch(application, buildLabelsOfOwnerObject(app), app.annotations), ...patches],
    children,
    actions: app.stuckPod && [deleteObject(app.stuckPod)],
    prune,
    report: buildReport(app),
    progress: createProgress(
      {
        kind: getWorkloadKind(app),
        ref: { namespace: app.namespace, name: app.name },
        dependencies,
        secrets: app.routing.secrets,
        waiting: findWaitingReason(app),
        reportsServing: detectCrdVariant(application) === "portico",
      },
      inspector,
      cache,
    ),
    problems: app.problems,
    requeueAfter: app.requeueAfter,
  };
}
