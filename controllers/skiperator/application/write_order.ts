/** The children of an Application, in the order of their writes. A new kind of child needs one line here. */
import { idportenClientBuilder, maskinportenClientBuilder } from "../resources/application/digdir.ts";
import type { ApplicationModel } from "../resources/application/model.ts";
import { autoscalerBuilder, disruptionBudgetBuilder } from "../resources/application/scaling.ts";
import { headlessServiceBuilder, serviceBuilder } from "../resources/application/services.ts";
import { deploymentBuilder, statefulSetBuilder } from "../resources/application/workloads.ts";
import { authorizationBuilders } from "../resources/mesh/authorization.ts";
import { peerAuthenticationBuilder, serviceEntryBuilder, telemetryBuilder } from "../resources/mesh/traffic.ts";
import { networkPolicyBuilder } from "../resources/network/policy.ts";
import { defineStage, type Stage } from "../resources/planner.ts";
import { gcpConfigBuilder } from "../resources/pod/gcp.ts";
import { podMonitorBuilder, serviceMonitorBuilder } from "../resources/pod/monitors.ts";
import { serviceAccountBuilder } from "../resources/pod/service_account.ts";
import { planRouting, type RouterKind, type RoutingModel } from "../routers/mod.ts";
import { listTokenServices } from "./tokens.ts";

/** Pods must not start without these: their identity, their credentials and the rules that protect them. */
const POD_PREREQUISITES = [
  serviceAccountBuilder,
  gcpConfigBuilder,
  peerAuthenticationBuilder,
  ...authorizationBuilders,
  networkPolicyBuilder,
  idportenClientBuilder,
  maskinportenClientBuilder,
];
const SERVICES = [serviceBuilder];
const UNORDERED = [
  headlessServiceBuilder,
  serviceEntryBuilder,
  telemetryBuilder,
  autoscalerBuilder,
  disruptionBudgetBuilder,
  serviceMonitorBuilder,
  podMonitorBuilder,
];
const WORKLOADS = [deploymentBuilder, statefulSetBuilder];

/** All builders but those of the routers. */
export const BUILDERS = [...POD_PREREQUISITES, ...SERVICES, ...UNORDERED, ...WORKLOADS];

export type ChildKind = (typeof BUILDERS)[number]["kind"] | RouterKind;

/** The model of an Application, and that of its routes. */
export interface RoutedApplication extends ApplicationModel {
  readonly routing: RoutingModel;
}

export const WRITE_ORDER: readonly Stage<RoutedApplication, ChildKind>[] = [
  defineStage<RoutedApplication, ChildKind>("prerequisites", POD_PREREQUISITES),
  defineStage<RoutedApplication, ChildKind>("service", SERVICES),
  defineStage<RoutedApplication, ChildKind>("unordered", UNORDERED),
  // During a transition, the Service must be able to reach both the old and the new pods before a new one starts.
  defineStage<RoutedApplication, ChildKind>(
    "workloads",
    WORKLOADS,
    ({ service }) => service?.transition ? ["prerequisites", "service"] : ["prerequisites"],
  ),
  {
    name: "routes",
    // No host is published before the policies that check its tokens are stored.
    after: (app) => listTokenServices(app).length > 0 ? ["prerequisites"] : [],
    plan: ({ routing }, cache, after) => planRouting(routing, cache, after),
  },
];
