/** Runs the builders of the routers and of the DNS records on a resolved routing model. */
import { getObjectKey, getResourceName } from "../../../lib/kube/mod.ts";
import type { Child, Reader } from "../../../lib/mod.ts";
import { planResources, type ResourcePlan } from "../resources/planner.ts";
import { dnsEndpointBuilder } from "./dns_records.ts";
import type { ResolvedRouter, RoutingModel } from "./model.ts";
import type { RouterKind } from "./registry.ts";

/** Returns `children` with one entry for each object, since two routers can generate the same Certificate. */
function deduplicateChildren(children: readonly Child[]): Child[] {
  const getKey = ({ kind, object }: Child): string => `${getResourceName(kind)} ${getObjectKey(object.metadata)}`;
  return [...new Map(children.map((child) => [getKey(child), child])).values()];
}

/**
 * Returns the plan of `routing`. The routers' objects are written after the children in `after`. An obsolete router's
 * objects are pruned only once the active router's have been written. Only the active router's decide readiness.
 */
export function planRouting(
  routing: RoutingModel,
  cache: Reader<RouterKind>,
  after: readonly Child[] = [],
): ResourcePlan<RouterKind> {
  const { active, retained, obsolete, dns } = routing;
  const planRouter = ({ model }: ResolvedRouter): ResourcePlan<RouterKind>[] => model ? [model.plan(cache, after)] : [];
  const activePlans = planRouter(active);
  const plans = [
    ...activePlans,
    ...retained.flatMap(planRouter),
    planResources([dnsEndpointBuilder], dns, cache),
  ];
  const obsoletePlans = active.model ? obsolete.flatMap(planRouter) : [];
  const children = deduplicateChildren(plans.flatMap((plan) => plan.children));
  const replacedBy = children.filter(({ kind }) => active.router.builders.some((builder) => builder.kind === kind));
  return {
    children,
    patches: [],
    dependencies: activePlans.flatMap((plan) => plan.dependencies),
    prune: (live) =>
      plans.some((plan) => plan.prune(live)) || (obsoletePlans.some((plan) => plan.prune(live)) && { replacedBy }),
  };
}
