/**
 * Runs the selected controllers on one shared cache. Each has its own leader election, and waits or fails
 * independently.
 */
import { Cache } from "../cache/cache.ts";
import { Reflector, type ReflectorOptions } from "../cache/reflector.ts";
import type { Store } from "../cache/store.ts";
import type { RuntimeConfig } from "../contract/context.ts";
import type { SelectedController } from "../contract/controller.ts";
import type { LeaderContext } from "../contract/plan.ts";
import type { Client } from "../kube/client.ts";
import { Lease } from "../kube/kinds.ts";
import { getResourceName } from "../kube/objects.ts";
import type { Log } from "../telemetry/log.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import type { HealthChecks } from "../telemetry/server.ts";
import { sleep, waitForAbort } from "../util/clock.ts";
import { shrinkHeapWhenIdle } from "../util/idle_memory.ts";
import { isJsonEqual } from "../util/json.ts";
import { assembleController, type Assembly } from "./assembly.ts";
import { DeletedNamespaces } from "./deleted_namespaces.ts";
import type { Strategy } from "./environment.ts";
import { Elector, type LeaseTiming } from "./leader.ts";
import { hashSettings, isServedByPrecedingLeader, Peers, type PrecedingLeader } from "./peers.ts";
import { Runner } from "./runner.ts";
import { SharedServices } from "./shared_services.ts";
import { registerWatchMetrics } from "./watch_metrics.ts";

export interface ElectionOptions extends LeaseTiming {
  readonly namespace: string;
  readonly identity: string;
  getLeaseName(controller: SelectedController): string;
}

export interface ManagerOptions {
  readonly client: Client;
  readonly config: RuntimeConfig;
  readonly strategy: Strategy;
  readonly log: Log;
  readonly metrics: Metrics;
  readonly workers: number;
  readonly watchSeconds: number;
  /** It is `undefined` if leader election is disabled. */
  readonly election: ElectionOptions | undefined;
}

interface ManagedController extends Assembly {
  readonly runners: readonly Runner[];
  readonly elector: Elector | undefined;
  readonly leaseStore: Store | undefined;
}

const SYNC_POLL_MS = 10;
const MAX_SYNC_POLL_MS = 250;

const RESTORE_DEBOUNCE_MS = 60_000;

const formatResources = (stores: readonly Store[]): string =>
  [...new Set(stores.map(({ kind }) => getResourceName(kind)))].join(", ");

const PEERS_FORBIDDEN_WARNING =
  "Cannot watch the other Leases, so another installation whose --watch-namespace overlaps cannot be detected";

export class Manager {
  readonly #cache = new Cache();
  readonly #sharedServices = new SharedServices();
  readonly #controllers: readonly ManagedController[];
  readonly #reflectors: Reflector[];
  readonly #peers: Peers | undefined;
  readonly #deletedNamespaces: DeletedNamespaces;
  #restoreSeenAt = -Infinity;

  constructor(selected: readonly SelectedController[], private readonly options: ManagerOptions) {
    const { client, log, metrics, election, config: { watchNamespaces } } = options;
    this.#peers = election && new Peers(election.namespace, election.identity, watchNamespaces);
    this.#controllers = selected.map((controller) => this.#createManagedController(controller));
    const { stores } = this.#cache;
    const bindings = this.#controllers.flatMap(({ reconcilers }) => reconcilers.map(({ binding }) => binding));
    const sources = bindings.flatMap(({ sources }) => sources);
    this.#reflectors = stores.flatMap((store) => {
      const mayBeAbsent = sources.every((source) =>
        source.store !== store || (source.optional && source.role !== "owned")
      );
      return this.#createReflectors(store, { mayBeAbsent });
    });
    if (this.#peers) {
      this.#reflectors.push(
        ...this.#createReflectors(this.#peers.store, { forbiddenWarning: PEERS_FORBIDDEN_WARNING }),
      );
    }
    const requiredNamespaces = sources.flatMap((source) => source.namespaces ?? source.additionalNamespaces ?? []);
    const deletableNamespaces = watchNamespaces?.filter((namespace) => !requiredNamespaces.includes(namespace)) ?? [];
    this.#deletedNamespaces = new DeletedNamespaces(deletableNamespaces, stores, client, log);
    registerWatchMetrics(metrics, stores, watchNamespaces ?? []);
    metrics.registerGauge("portico_controller_ready", "1 while every kind that the controller needs can be read", [
      "controller",
    ], () => this.#controllers.map((controller) => [{ controller: controller.name }, Number(isSynced(controller))]));
  }

  get health(): HealthChecks {
    return {
      watches: () => {
        const stalled = this.#reflectors.filter((reflector) => reflector.isStalled).map(({ store }) => store)
          .filter((store) => store !== this.#peers?.store);
        return stalled.length > 0 ? `no response for ${formatResources(stalled)}` : undefined;
      },
    };
  }

  /**
   * A standby, a missing CRD and a deleted namespace should not block a rollout, so the process is ready despite them.
   */
  get readiness(): HealthChecks {
    const lacksPermission = (store: Store): boolean =>
      store.availability === "forbidden" ||
      store.partitions.some((partition) => store.isForbidden(partition) && !this.#deletedNamespaces.has(partition));
    const describeStores = (predicate: (store: Store) => boolean, prefix: string): string | undefined => {
      const stores = this.#cache.stores.filter(predicate);
      return stores.length > 0 ? `${prefix} ${formatResources(stores)}` : undefined;
    };
    return {
      synced: () => describeStores(({ availability }) => availability === "syncing", "still listing"),
      rights: () =>
        describeStores(lacksPermission, "may not read") ??
          this.#controllers.find(({ elector }) => elector?.writeError)?.elector?.writeError,
    };
  }

  /** Runs until `stop` aborts. Resolves when the last write has completed and the Leases are released. */
  async run(stop: AbortSignal): Promise<void> {
    const watching = new AbortController();
    for (const reflector of this.#reflectors) void reflector.run(watching.signal);
    void this.#deletedNamespaces.run(watching.signal);
    void shrinkHeapWhenIdle(watching.signal);
    await Promise.all(this.#controllers.map((controller) => this.#runController(controller, stop))).finally(() =>
      watching.abort()
    );
  }

  #createReflectors(store: Store, overrides: Pick<ReflectorOptions, "forbiddenWarning" | "mayBeAbsent">): Reflector[] {
    const { client, log, watchSeconds } = this.options;
    const onRestore = (): void => this.#relistAll();
    return store.partitions.map((partition) =>
      new Reflector(store, partition, { client, log, watchSeconds, onRestore, ...overrides })
    );
  }

  /**
   * Relists every store after a restore, which other watches may not have detected. Their lists report the same
   * restore, so calls are debounced.
   */
  #relistAll(): void {
    if (performance.now() - this.#restoreSeenAt < RESTORE_DEBOUNCE_MS) return;
    this.#restoreSeenAt = performance.now();
    this.options.log.warn("The resource version has decreased, as after a restore of etcd. Relisting every kind");
    for (const reflector of this.#reflectors) reflector.relist();
  }

  #createManagedController(selected: SelectedController): ManagedController {
    const { client, config, strategy, log, metrics, workers, election } = this.options;
    const assembly = assembleController(
      selected,
      { cache: this.#cache, api: client, config, strategy, sharedServices: this.#sharedServices },
      log,
      metrics,
    );
    const runners = assembly.reconcilers.map((reconciler) => new Runner(reconciler, { client, log, metrics, workers }));
    if (!election) return { ...assembly, runners, elector: undefined, leaseStore: undefined };

    const lease = { namespace: election.namespace, name: election.getLeaseName(selected) };
    const store = this.#cache.getStore(Lease, { namespaces: [lease.namespace], name: lease.name });
    const settings = hashSettings(selected);
    const elector = new Elector({
      ...election,
      client,
      store,
      lease,
      getAnnotations: () => this.#peers?.getAnnotations(settings) ?? {},
      log: log.with({ controller: selected.name, lease: lease.name }),
    });
    const labels = { name: lease.name };
    metrics.registerGauge(
      "leader_election_master_status",
      "1 while this process holds the Lease",
      ["name"],
      () => [[labels, Number(elector.isLeading)]],
    );
    elector.onSlowPath = metrics.registerCounter(
      "leader_election_slowpath_total",
      "Renewals that failed at the first try",
      labels,
    );
    return { ...assembly, runners, elector, leaseStore: store };
  }

  async #runController(controller: ManagedController, stop: AbortSignal): Promise<void> {
    const lead = (leader: LeaderContext): Promise<void> => this.#leadShard(controller, leader);
    for (let delayMs = SYNC_POLL_MS; !stop.aborted; delayMs = Math.min(delayMs * 1.05, MAX_SYNC_POLL_MS)) {
      if (!isSynced(controller) || this.#peers?.store.availability === "syncing") await sleep(delayMs, stop);
      else if (controller.elector) await controller.elector.runAsLeader(stop, lead);
      else await lead({ signal: stop, assertLeader: () => stop.throwIfAborted() });
    }
  }

  /**
   * Restarts the controller whenever its shard changes, so that it lists the external resources that a peer has
   * created.
   */
  async #leadShard(controller: ManagedController, leader: LeaderContext): Promise<void> {
    const [peers, lease] = [this.#peers, controller.leaseStore?.scope.name];
    if (!peers || !lease) return await this.#runReconcilers(controller, leader, []);
    const upstreamLease = controller.reconcilers[0]?.binding.watch.upstream?.sharedLease;
    while (!leader.signal.aborted) {
      const precedingLeaders = peers.findPrecedingLeaders(lease, upstreamLease);
      const changed = new AbortController();
      const abortIfChanged = (): void => {
        if (!isJsonEqual(peers.findPrecedingLeaders(lease, upstreamLease), precedingLeaders)) {
          changed.abort(new Error("The shard has changed"));
        }
      };
      const unsubscribe = peers.store.subscribe({ onChange: abortIfChanged, onAvailabilityChange: abortIfChanged });
      const signal = AbortSignal.any([leader.signal, changed.signal]);
      const assertLeader = (): void => {
        leader.assertLeader();
        signal.throwIfAborted();
      };
      await (precedingLeaders
        ? this.#runReconcilers(controller, { signal, assertLeader }, precedingLeaders)
        : waitForAbort(signal)).finally(unsubscribe);
    }
  }

  async #runReconcilers(
    { name, service, runners }: ManagedController,
    leader: LeaderContext,
    precedingLeaders: readonly PrecedingLeader[],
  ): Promise<void> {
    const log = this.options.log.with({ controller: name });
    const startedAt = performance.now();
    const busyRunners = new Set(runners);
    const onIdle = (runner: Runner): void => {
      if (busyRunners.delete(runner) && busyRunners.size === 0) {
        log.info("Caught up", { ms: Math.round(performance.now() - startedAt) });
      }
    };
    for (const { lease, namespaces } of precedingLeaders) {
      log.warn("Leaving namespaces to another leader that does the same work, for as long as it runs", {
        lease,
        namespaces: namespaces ?? "all",
      });
    }
    const isNamespaceServed = (namespace: string): boolean => !isServedByPrecedingLeader(precedingLeaders, namespace);
    service.startLeading?.(leader);
    const running = runners.map((runner) => runner.run(leader, isNamespaceServed, () => onIdle(runner)));
    log.info("Controller started");
    await Promise.all(running);
  }
}

/**
 * Returns whether the controller can start. Its modules may need different CRDs, so one ready module suffices, but none
 * may lack a permission.
 */
function isSynced({ reconcilers, leaseStore }: ManagedController): boolean {
  const stores = reconcilers.flatMap(({ binding }) =>
    binding.sources.filter((source) => source.watched !== false).map(({ store }) => store)
  );
  const isListed = [...stores, ...leaseStore ? [leaseStore] : []].every(({ availability }) =>
    availability === "ready" || availability === "absent"
  );
  return isListed && reconcilers.some(({ binding }) => binding.isReady);
}
