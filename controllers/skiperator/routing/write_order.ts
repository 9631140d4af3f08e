/** The third stage of a Routing's reconcile: its builders, and the order in which their objects are written. */
import { NetworkPolicy } from "../../../lib/kube/mod.ts";
import { defineBuilder } from "../resources/builder.ts";
import { buildMeshAnnotation } from "../resources/mesh/membership.ts";
import { buildAppSelector } from "../resources/metadata.ts";
import { buildTcpPort } from "../resources/network/peers.ts";
import { buildRouterRules } from "../resources/network/policy.ts";
import { defineStage, type Stage } from "../resources/planner.ts";
import { planRouting, type RouterKind } from "../routers/mod.ts";
import { planMemberships } from "./membership.ts";
import type { Model } from "./model.ts";

const POLICY_SUFFIX = "-istio-ingress";

/** Builds one NetworkPolicy for each target, which admits the routers' requests to its pods. */
export const targetPolicyBuilder = defineBuilder(NetworkPolicy, {
  isGenerated: ({ metadata }, { name }: Model) =>
    metadata.name.startsWith(`${name}-`) && metadata.name.endsWith(POLICY_SUFFIX),
  build(model: Model) {
    const { name, podPorts, routing: { peers }, mesh } = model;
    if (peers.length === 0) return [];
    return [...podPorts].map(([targetName, ports]) => ({
      metadata: { name: `${name}-${targetName}${POLICY_SUFFIX}`, annotations: buildMeshAnnotation(model) },
      spec: {
        podSelector: buildAppSelector(targetName),
        policyTypes: ["Ingress"],
        ingress: buildRouterRules(peers, [...ports].map(buildTcpPort), mesh),
      },
    }));
  },
});

/** No stage has an `after`, so no object waits for another to be stored. */
export const WRITE_ORDER: readonly Stage<Model, typeof NetworkPolicy | RouterKind>[] = [
  defineStage("targetPolicies", [targetPolicyBuilder]),
  {
    name: "memberList",
    plan({ object, memberships }) {
      const { children, patches } = planMemberships(object, memberships);
      return { children, patches, dependencies: [], prune: () => false };
    },
  },
  { name: "routes", plan: ({ routing }, cache, after) => planRouting(routing, cache, after) },
];
