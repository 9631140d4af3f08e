/** The second stage of a reconcile: follows the Application's references to other objects, and returns one plain model. */
import type { HostOwnership } from "../../../lib/host_ownership/mod.ts";
import {
  type CoreEvent,
  type Namespace,
  type NetworkPolicy,
  type ObjectRef,
  type Pod,
  type Service,
  ServiceAccount,
  type StringMap,
} from "../../../lib/kube/mod.ts";
import type { Problem, Reader, ReconcileContext } from "../../../lib/mod.ts";
import type { JsonRecord } from "../../../lib/util/mod.ts";
import { type Application, SCHEMA_VERSION } from "../api/kinds.ts";
import { buildGenerationAnnotation } from "../compat/generation.ts";
import type { Settings } from "../config/options.ts";
import { findNamespaces } from "../inputs/namespaces.ts";
import { resolveOutbound } from "../inputs/outbound.ts";
import { type ApplicationModel, getTargetPort } from "../resources/application/model.ts";
import { buildMeshAnnotation } from "../resources/mesh/membership.ts";
import type { AccessRuleState } from "../resources/network/model.ts";
import { getRuleNamespaces } from "../resources/network/peers.ts";
import { SHARED_ACCOUNT } from "../resources/pod/service_account.ts";
import { type DefaultsKind, PROBE_ANNOTATION, resolveDefaults } from "../rollout/defaults.ts";
import { planService } from "../rollout/service_plan.ts";
import { planStuckPod } from "../rollout/stuck_pods.ts";
import { resolveRollout, type Rollout } from "../rollout/workload.ts";
import {
  buildGuardRoutes,
  claimHosts,
  type Host,
  type PathExceptions,
  resolveRouting,
  type RouteConfig,
  type RouterKind,
} from "../routers/mod.ts";
import type { ApplicationInputs } from "./read.ts";
import { listTokenServices } from "./tokens.ts";
import type { ValidApplication } from "./validation.ts";
import { listWarnings } from "./warnings.ts";
import type { RoutedApplication } from "./write_order.ts";

type ReferencedKind =
  | RouterKind
  | DefaultsKind
  | typeof Application
  | typeof Namespace
  | typeof Service
  | typeof ServiceAccount
  | typeof NetworkPolicy
  | typeof Pod
  | typeof CoreEvent;

export type ResolveContext = ReconcileContext<ReferencedKind, Settings, object> & { readonly hosts: HostOwnership };

/** The model, and all that the plan needs in addition to the children. */
export interface ResolvedApplication extends RoutedApplication {
  readonly rollout: Rollout;
  readonly accessRules: AccessRuleState;
  /** The StatefulSet's pod to delete, if there is one. */
  readonly stuckPod: Pod | undefined;
  /** A merge patch of the Application's annotations. */
  readonly annotations: JsonRecord;
  readonly problems: readonly Problem[];
  readonly requeueAfter: number;
}

function buildRouteConfig(
  app: ValidApplication,
  port: number,
  hosts: readonly Host[],
  exceptions: PathExceptions,
): RouteConfig {
  const route = {
    name: "default-app-route",
    field: "spec.authorizationSettings",
    path: "/",
    backends: [{ service: app.name, port }],
  };
  return {
    ...app,
    hostField: "spec.ingresses",
    hosts,
    routes: [route],
    guardRoutes: app.mesh.enforcesPolicies ? [] : buildGuardRoutes(route, exceptions),
    redirectsToHttps: app.spec.redirectToHTTPS,
    isShared: false,
  };
}

/** Returns the ServiceAccounts of the Applications that the inbound rules admit. */
function resolveCallers({ spec, namespace }: ValidApplication, cache: Reader<typeof Namespace>): ObjectRef[] {
  return (spec.accessPolicy?.inbound?.rules ?? []).flatMap((rule) =>
    findNamespaces(getRuleNamespaces(rule, namespace), cache).map((namespace) => ({
      namespace,
      name: rule.application,
    }))
  );
}

function buildRecordAnnotations(app: ValidApplication): StringMap {
  const firstSchemaVersion = app.object.metadata.annotations?.[PROBE_ANNOTATION] ?? String(SCHEMA_VERSION);
  return {
    ...buildGenerationAnnotation(app.profile),
    ...buildMeshAnnotation(app),
    ...app.qualifiesForProbe && { [PROBE_ANNOTATION]: firstSchemaVersion },
  };
}

export async function resolveModel(inputs: ApplicationInputs, context: ResolveContext): Promise<ResolvedApplication> {
  const { app, app: { spec }, tokens } = inputs;
  const { cache, hosts, execution, config: { minorVersion } } = context;
  const rollout = resolveRollout(
    app,
    inputs.comparison,
    inputs.digests,
    () => resolveDefaults(app, minorVersion, cache),
  );
  const service = await planService(app, rollout.workload, cache);

  // Only a mesh can check tokens, so without one no host is published.
  const checksTokens = listTokenServices(app).length > 0;
  const hostEntries = checksTokens && !app.mesh.enforcesPolicies ? [] : app.hostEntries;
  const hostProblems: Problem[] = [];
  const claimedHosts = claimHosts(app, hostEntries, "spec.ingresses", hosts, hostProblems);
  const { allowAll: allowsAll = false, allowList = [] } = spec.authorizationSettings ?? {};
  const routeConfig = buildRouteConfig(app, service?.port ?? 0, claimedHosts.hosts, { allowsAll, allowList });
  const routing = await resolveRouting(routeConfig, spec.routingProvider, { cache, hosts, now: Date.now() });
  const outbound = resolveOutbound(app, app.parsedExternals, inputs.isInherited, context);
  const stuck = await planStuckPod(rollout, cache);

  const model: ApplicationModel = {
    ...app,
    ...outbound.traffic,
    workloads: [rollout.workload],
    service,
    hosts: routing.hosts,
    routerPeers: routing.peers,
    targetPorts: service?.podPorts.map((port) => ({ port, protocol: getTargetPort(app)?.protocol })),
    allowsAll,
    allowList,
    providers: tokens.providers,
    callers: checksTokens ? resolveCallers(app, cache) : [],
    livePod: app.live?.spec?.template.spec,
    sharedAccount: app.name === SHARED_ACCOUNT ? cache.get(ServiceAccount, app) : undefined,
    minorVersion,
  };
  const delays = [tokens.requeueAfter, routing.requeueAfter, service?.transition?.requeueAfter, stuck.requeueAfter];
  return {
    ...model,
    routing,
    rollout,
    accessRules: outbound.accessRules,
    stuckPod: stuck.pod,
    annotations: { ...buildRecordAnnotations(app), ...outbound.annotations, ...rollout.ownerAnnotations },
    problems: [
      ...inputs.problems,
      ...hostProblems,
      ...routing.problems,
      ...tokens.problems,
      ...outbound.problems,
      ...listWarnings(model, claimedHosts, rollout.warnings, cache, execution),
    ],
    requeueAfter: Math.min(
      ...rollout.pendingLookups.map(({ retryInMs }) => retryInMs),
      ...delays.map((delay) => delay ?? Infinity),
    ),
  };
}
