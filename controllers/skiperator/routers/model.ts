/** Resolves a route configuration into one model: the routers that serve it, their models and the DNS records. */
import type { HostOwnership } from "../../../lib/host_ownership/mod.ts";
import type { ConditionState, ObjectRef, Readiness } from "../../../lib/kube/mod.ts";
import type { EventMessage, Problem, Reader } from "../../../lib/mod.ts";
import { throwIfInvalid } from "../../../lib/schema/mod.ts";
import { toCanonicalJson } from "../../../lib/util/mod.ts";
import { getEnabledBuilders, type ResourceDeclaration } from "../resources/builder.ts";
import { buildPodPeer, buildRangePeer, type Peer } from "../resources/network/peers.ts";
import { findUnreadyDependency } from "../resources/planner.ts";
import { createWaiting } from "../resources/readiness.ts";
import { buildRoutingConditions, getStandardReadiness } from "./conditions.ts";
import { claimRecord, type DesiredRecord, dnsEndpointBuilder, type DnsModel, readRecord } from "./dns_records.ts";
import {
  getMigrationEvents,
  getMigrationWarnings,
  getRecordMovedAt,
  getRequeueDelay,
  isInProgress,
  type Migration,
  resolveMigration,
  usesPreviousAddresses,
} from "./migration.ts";
import {
  type AnyRouter,
  getActiveRouter,
  hasSameAddress,
  isStandardRouting,
  listConfiguredRouters,
  type RouterKind,
} from "./registry.ts";
import type { Host, RouteConfig } from "./route_config.ts";
import type { BoundModel } from "./router.ts";

export interface RoutingContext {
  readonly cache: Reader<RouterKind>;
  readonly hosts: HostOwnership;
  /** Milliseconds since the epoch. */
  readonly now: number;
}

export interface ResolvedRouter {
  readonly router: AnyRouter;
  /** What the router's `readModel` returned. If it is `undefined`, the router's objects are left unchanged. */
  readonly model: BoundModel<RouterKind> | undefined;
}

export interface RoutingModel {
  readonly active: ResolvedRouter;
  /** The previous routers, while a migration is in progress. */
  readonly retained: readonly ResolvedRouter[];
  /** The other configured routers, whose objects are pruned. Their models have no hosts. */
  readonly obsolete: readonly ResolvedRouter[];
  readonly dns: DnsModel;
  /** The enabled builders of the active and the retained routers, for the entries of the status. */
  readonly builders: readonly ResourceDeclaration[];
  /** The hosts that the active or a retained router serves. */
  readonly hosts: readonly Host[];
  /** The URL of the first of `hosts`. */
  readonly url: string | undefined;
  /** The namespaces of the shared objects that the owner uses. It is empty unless its host is shared. */
  readonly sharedNamespaces: readonly string[];
  /** The Secrets of `host+secret` that the active router reads, unless it checks them itself. */
  readonly secrets: readonly ObjectRef[];
  readonly peers: readonly (readonly Peer[])[];
  readonly problems: readonly Problem[];
  /** What is not ready apart from the `dependencies` of `planRouting`. Skiperator's own CRD reports it too. */
  readonly waiting: Readiness | undefined;
  readonly conditions: readonly ConditionState[];
  readonly migrationStartedAt: string | undefined;
  readonly events: readonly EventMessage[];
  readonly requeueAfter: number | undefined;
}

interface RouterReadiness {
  /** The first cause for which the router does not serve the whole configuration. */
  readonly unready: Readiness | undefined;
  /** The result of the router's `checkReadiness`, which is called only once its objects are ready. */
  readonly unreadyPrerequisite: Readiness | undefined;
}

async function readReadiness(
  { router, model }: ResolvedRouter,
  problems: readonly Problem[],
  cache: Reader<RouterKind>,
): Promise<RouterReadiness> {
  const error = problems.find(({ level }) => level !== "warning");
  const unreadyObject = model && findUnreadyDependency(model.plan(cache).dependencies, cache);
  const unreadyPrerequisite = model && !unreadyObject ? await router.checkReadiness?.(model.config, cache) : undefined;
  const unready = (error && createWaiting(error.reason, error.message)) ?? unreadyObject ?? unreadyPrerequisite;
  return { unready, unreadyPrerequisite };
}

/** Returns the routers other than `active` that have live routes which a migration must retain. */
function findPreviousRouters(
  active: AnyRouter,
  config: RouteConfig,
  isStandard: boolean,
  cache: Reader<RouterKind>,
): AnyRouter[] {
  if (config.hosts.length === 0) return [];
  // A change from `routingProvider: Standard` back to Istio's own routing needs no migration.
  return listConfiguredRouters(config.settings).filter((router) =>
    router !== active && (isStandard || !hasSameAddress(active, router)) && router.isInUse(config, cache)
  );
}

/**
 * Resolves a previous router. Its objects follow `config` if it can express that, and its problems are not reported.
 */
function resolveRetainedRouter(router: AnyRouter, config: RouteConfig, cache: Reader<RouterKind>): ResolvedRouter {
  const isExpressible = [...router.validate(config)].length === 0;
  const isShared = config.isShared && router.sharing !== undefined;
  return { router, model: isExpressible ? router.readModel({ ...config, isShared }, cache, []) : undefined };
}

/** Reads the live DNS records of the active router's hosts. Returns the migration's state and the desired records. */
function resolveMigrationAndRecords(
  config: RouteConfig,
  active: ResolvedRouter,
  previous: readonly AnyRouter[],
  unready: Readiness | undefined,
  { cache, hosts: ownership, now }: RoutingContext,
): { migration: Migration; records: DesiredRecord[] } {
  const { object, settings } = config;
  const routerAtOtherAddress = previous.find((router) => !hasSameAddress(active.router, router));
  const observed = (active.model?.config ?? config).hosts.map((host) => {
    const activeAddresses = active.router.getAddresses(host, config, cache);
    return { host, activeAddresses, record: readRecord(config, host, activeAddresses, cache) };
  });
  const migration = resolveMigration({
    previousRouter: routerAtOtherAddress ? "otherAddress" : previous.length > 0 ? "sameAddress" : "none",
    unready,
    records: observed.map(({ record }) => record),
    dnsTtlSeconds: settings.dnsTtl,
    dropsPreviousRouting: settings.dropPreviousRouting,
    startedAt: object.status?.migrationStartedAt,
    now,
  });
  const records = observed.flatMap(({ host, activeAddresses, record }): DesiredRecord[] => {
    if (!record) return [];
    const addresses = routerAtOtherAddress && usesPreviousAddresses(migration)
      ? routerAtOtherAddress.getAddresses(host, config, cache)
      : activeAddresses;
    const isWritable = addresses.length > 0 && claimRecord(object, host, record, ownership);
    return [{ host, addresses: isWritable ? addresses : [], movedAt: getRecordMovedAt(migration, record, now) }];
  });
  return { migration, records };
}

function getPeers(router: AnyRouter, config: RouteConfig): Peer[][] {
  if (router.getPeers) return router.getPeers(config);
  const { routerNamespace, routerLabels, routerRanges } = config.settings;
  const podPeers = routerNamespace ? [buildPodPeer(routerNamespace, routerLabels)] : [];
  return config.hosts.length > 0 ? [[...podPeers, ...routerRanges.map(buildRangePeer)]] : [];
}

function getSecretRefs(router: AnyRouter, hosts: readonly Host[], config: RouteConfig): ObjectRef[] {
  if (router.checkReadiness) return [];
  const namespace = router.getSecretNamespace?.(config.settings) ?? config.namespace;
  return hosts.flatMap(({ secret }) => secret ? [{ namespace, name: secret }] : []);
}

/**
 * Returns the parts of the model that follow from the routers that serve `config`: the active and the retained ones.
 */
function summarizeRouters(
  routers: readonly ResolvedRouter[],
  config: RouteConfig,
): Pick<RoutingModel, "builders" | "hosts" | "url" | "sharedNamespaces" | "peers"> {
  const { settings } = config;
  const serving = routers.map(({ router, model }) => ({ router, model: model?.config ?? config }));
  const hostNames = new Set(serving.flatMap(({ model }) => model.hosts.map(({ name }) => name)));
  const hosts = config.hosts.filter(({ name }) => hostNames.has(name));
  const peerLists = serving.flatMap(({ router, model }) => getPeers(router, model));
  const builders = [...serving.flatMap(({ router }) => router.builders), dnsEndpointBuilder];
  return {
    builders: getEnabledBuilders(builders, settings),
    hosts,
    url: hosts[0] && `https://${hosts[0].name}`,
    sharedNamespaces: serving.filter(({ model }) => config.isShared && model.hosts.length > 0)
      .flatMap(({ router }) => router.sharing?.getNamespace(settings) ?? []),
    peers: [...new Map(peerLists.map((peers) => [toCanonicalJson(peers), peers])).values()],
  };
}

/**
 * Returns the model of `config` under the router that the flags and `provider`, the spec's `routingProvider`, select.
 * Throws `InvalidInput` if that router cannot express `config`.
 */
export async function resolveRouting(
  config: RouteConfig,
  provider: string,
  context: RoutingContext,
): Promise<RoutingModel> {
  const { object, settings } = config;
  const { cache } = context;
  const router = getActiveRouter(settings, provider);
  const isStandard = isStandardRouting(settings, provider);
  if (config.hosts.length > 0) {
    throwIfInvalid([...router.validate(config)].map((error) => ({ ...error, reason: `Invalid${object.kind}` })));
  }
  const problems: Problem[] = [];
  const active = { router, model: router.readModel(config, cache, problems) };
  const previous = findPreviousRouters(router, config, isStandard, cache);
  const readiness = await readReadiness(active, problems, cache);
  // Otherwise the plan's problems and dependencies report the other causes, which need no polling.
  const unready = isStandard || previous.length > 0 ? readiness.unready : readiness.unreadyPrerequisite;
  const { migration, records } = resolveMigrationAndRecords(config, active, previous, unready, context);

  const retainedRouters = isInProgress(migration) ? previous : [];
  const retained = retainedRouters.map((other) => resolveRetainedRouter(other, config, cache));
  const obsolete = listConfiguredRouters(settings)
    .filter((other) => other !== router && !retainedRouters.includes(other))
    .map((other) => ({ router: other, model: other.readModel({ ...config, hosts: [] }, cache, []) }));
  const summary = summarizeRouters([active, ...retained], config);
  const reasonPrefix = isStandard ? "GatewayAPIMigration" : "RoutingMigration";
  const waiting = isStandard ? getStandardReadiness(migration, unready) : readiness.unreadyPrerequisite;
  return {
    ...summary,
    active,
    retained,
    obsolete,
    dns: { ...config, hosts: summary.hosts, records },
    secrets: getSecretRefs(router, summary.hosts, config),
    problems: [...problems, ...getMigrationWarnings(migration, reasonPrefix)],
    waiting,
    conditions: buildRoutingConditions({ migration, waiting, problems, isStandard, isShared: config.isShared }),
    migrationStartedAt: isInProgress(migration) ? migration.startedAt : undefined,
    events: getMigrationEvents(migration, reasonPrefix),
    requeueAfter: getRequeueDelay(migration, unready),
  };
}
