/**
 * Runs one reconciler from a work queue while this process leads, and emits the logs, Events and metrics of each
 * reconcile.
 */
import type { LeaderContext, Problem } from "../contract/plan.ts";
import type { Client } from "../kube/client.ts";
import { ConnectionError } from "../kube/errors.ts";
import { formatObjectRef, getObjectKey, type KubeObject, parseObjectKey } from "../kube/objects.ts";
import type { RequestOptions } from "../kube/transport.ts";
import type { Log } from "../telemetry/log.ts";
import type { Metrics, QueueMetrics, ReconcileMetrics, ReconcileResult, Sample } from "../telemetry/metrics.ts";
import { sleep } from "../util/clock.ts";
import { EventRecorder } from "./events.ts";
import type { ReconcileRecord } from "./reconcile_record.ts";
import { type RunDetached, WorkQueue } from "./queue.ts";
import type { Reconciler } from "./reconciler.ts";

export interface RunnerOptions {
  readonly client: Client;
  readonly log: Log;
  readonly metrics: Metrics;
  readonly workers: number;
}

/** A change that enqueues more keys than this has backlog priority, so that single edits still run first. */
const MAX_HIGH_PRIORITY_FAN_OUT = 50;
const MAX_RECENT_CHANGES = 100;
const SCHEMA_REFRESH_MS = 30_000;
/** Every ten hours each key is reconciled again from the cache. This writes nothing if the key has converged. */
const REFRESHES_PER_RESYNC = 1200;

export class Runner {
  readonly #log: Log;
  readonly #events: EventRecorder;
  readonly #queueMetrics: QueueMetrics;
  readonly #metrics: ReconcileMetrics;
  /** For each reconcile key, maps the ID of each active problem to its reason. */
  readonly #problems = new Map<string, Map<string, string>>();
  /**
   * For each running key, the function that promotes its requests above the backlog. An edit of the key's object cannot
   * be processed until that reconcile ends.
   */
  readonly #promoteCallbacks = new Map<string, () => void>();
  /**
   * The keys that changed most recently while this process was a standby. The leader may have exited before observing
   * them.
   */
  readonly #recentlyChanged = new Set<string>();
  #queue: WorkQueue | undefined;
  #isLeading = false;

  constructor(private readonly reconciler: Reconciler, private readonly options: RunnerOptions) {
    const { name, upstream } = reconciler.binding.watch;
    const { metricsName: controller = name, eventSource = `${name}-controller` } = upstream ?? {};
    const { client, log, metrics, workers } = options;
    this.#log = log.with({ controller });
    this.#events = new EventRecorder(client, eventSource, this.#log);
    this.#metrics = metrics.registerReconcileMetrics(controller, workers, () => this.#queue?.activeWorkerCount ?? 0);
    this.#queueMetrics = metrics.registerQueueMetrics(controller, {
      getDepth: () => this.#queue?.getDepth() ?? { "0": 0, "-100": 0 },
      getRunningSeconds: () => this.#queue?.getRunningSeconds() ?? [],
    });
    metrics.registerGauge(
      "portico_problems",
      "Problems that are currently active",
      ["controller", "reason"],
      () =>
        [...this.#problems.values()].flatMap((active) =>
          [...active.values()].map((reason): Sample => [{ controller, reason }, 1])
        ),
    );
    metrics.registerGauge(
      "portico_pending_events",
      "Events that are queued or being sent",
      ["controller"],
      () => [[{ controller }, this.#events.pendingCount]],
    );
    metrics.registerGauge("portico_next_requeue_seconds", "Seconds until the earliest delayed reconcile", [
      "controller",
    ], () => {
      const seconds = this.#queue?.getNextDelaySeconds();
      return seconds === undefined ? [] : [[{ controller }, seconds]];
    });
    reconciler.binding.primary.store.subscribe({
      onChange: (_, after) => after && this.#recordStandbyChange(after),
    });
  }

  /**
   * Reconciles the keys that `isNamespaceServed` accepts. Resolves when `leader.signal` has aborted and the last
   * reconcile has ended.
   */
  async run(
    leader: LeaderContext,
    isNamespaceServed: (namespace: string) => boolean,
    onIdle: () => void,
  ): Promise<void> {
    const { reconciler } = this;
    const stores = reconciler.binding.sources.map(({ store }) => store);
    const queue: WorkQueue = this.#queue = new WorkQueue({
      workers: this.options.workers,
      metrics: this.#queueMetrics,
      work: (reconcileKey, runDetached, isBacklog) =>
        this.#processKey(queue, reconcileKey, { ...leader, isBacklog }, runDetached),
      canRun: () => reconciler.binding.isReady && !stores.some(({ stale }) => stale),
      onIdle,
    });
    const enqueue = (reconcileKeys: readonly string[], isHighPriority: boolean): void => {
      for (const reconcileKey of reconcileKeys) {
        if (isNamespaceServed(parseObjectKey(reconcileKey).namespace ?? reconcileKey)) {
          queue.add(reconcileKey, isHighPriority ? "change" : "backlog");
        }
      }
      queue.resume();
    };
    const unsubscribers = [
      reconciler.subscribe((reconcileKeys) =>
        enqueue(reconcileKeys, reconcileKeys.length <= MAX_HIGH_PRIORITY_FAN_OUT)
      ),
      reconciler.binding.primary.store.subscribe({
        onChange: (before, after) => {
          if (!before || !after || before.metadata.generation === after.metadata.generation) return;
          this.options.client.transport.recordEdit();
          this.#promoteCallbacks.get(getObjectKey(after.metadata))?.();
        },
      }),
      ...stores.map((store) => store.subscribe({ onRefresh: () => queue.resume() })),
    ];
    this.#isLeading = true;
    for (let refreshes = 0; !leader.signal.aborted; refreshes++) {
      if (refreshes % REFRESHES_PER_RESYNC === 0) enqueue(this.#listReconcileKeysInOrder(), false);
      await sleep(SCHEMA_REFRESH_MS, leader.signal);
      if (!leader.signal.aborted) void reconciler.refreshStatusSchema();
    }
    this.#isLeading = false;
    for (const unsubscribe of unsubscribers) unsubscribe();
    await queue.stop();
    this.#problems.clear();
  }

  #recordStandbyChange(object: KubeObject): void {
    const { primary, byGroup } = this.reconciler.binding;
    if (this.#isLeading || primary.store.availability !== "ready") return;
    for (const reconcileKey of byGroup?.keys(object) ?? [getObjectKey(object.metadata)]) {
      this.#recentlyChanged.delete(reconcileKey);
      this.#recentlyChanged.add(reconcileKey);
      const [oldest] = this.#recentlyChanged;
      if (this.#recentlyChanged.size > MAX_RECENT_CHANGES) this.#recentlyChanged.delete(oldest!);
    }
  }

  #listReconcileKeysInOrder(): string[] {
    const reconcileKeys = new Set(this.reconciler.binding.listReconcileKeys());
    const first = this.#recentlyChanged.intersection(reconcileKeys);
    this.#recentlyChanged.clear();
    return [...first.union(reconcileKeys)];
  }

  async #processKey(
    queue: WorkQueue,
    reconcileKey: string,
    leader: LeaderContext & RequestOptions,
    runDetached: RunDetached,
  ): Promise<void> {
    // The key is enqueued again when the permission is restored.
    if (this.reconciler.binding.isForbiddenIn(reconcileKey)) return;
    const startedAt = performance.now();
    const promoted = new Promise<void>((promote) => this.#promoteCallbacks.set(reconcileKey, promote));
    const requestContext: LeaderContext & RequestOptions = { ...leader, promoted };
    const record = await this.reconciler.run(reconcileKey, requestContext, runDetached);
    this.#promoteCallbacks.delete(reconcileKey);
    if (leader.signal.aborted) return;
    this.#logAndRecordEvents(record);
    const needsRetry = record.stale || record.failures.some(({ retry }) => retry === "backoff");
    if (needsRetry) queue.retry(reconcileKey);
    else queue.resetBackoff(reconcileKey);
    // Most reconciles are enqueued again by their own writes and then find nothing to do, so that run has backlog
    // priority.
    if (leader.isBacklog && record.hasWritten && !needsRetry && this.#isUnedited(record)) queue.demote(reconcileKey);
    const delay = Math.min(record.requeueAfter, record.progress?.pollAfter ?? Infinity);
    if (delay < Infinity) queue.addAfter(reconcileKey, delay, "backlog");
    this.#recordMetrics(record, (performance.now() - startedAt) / 1000);
  }

  #isUnedited({ reconcileKey, primary }: ReconcileRecord): boolean {
    const cached = this.reconciler.binding.primary.store.get(reconcileKey);
    return primary !== undefined && cached?.metadata.resourceVersion === primary.metadata.resourceVersion;
  }

  #logAndRecordEvents(record: ReconcileRecord): void {
    const { reconcileKey, leader, subject } = record;
    for (const { result, kind, name } of record.steps) {
      if (result === "deleted") this.#log.info(`Deleted ${kind} ${name}`, { unit: reconcileKey });
      else if (result === "created" || result === "updated") {
        this.#log.debug(`Wrote ${kind} ${name}`, { unit: reconcileKey, result });
      }
    }
    for (const event of record.events) {
      const about = event.about ?? subject;
      if (about) this.#events.record("Normal", event, about, leader);
    }
    for (const problem of this.#updateActiveProblems(record)) {
      const about = problem.about ?? subject;
      const stack = record.unexpectedErrors.find((error) => error instanceof Error)?.stack;
      const message = problem.detail ? `${problem.message} ${problem.detail}` : problem.message;
      this.#log[stack ? "error" : "warn"](message, {
        reason: problem.reason,
        object: about ? formatObjectRef(about) : reconcileKey,
        stack,
      });
      if (about) this.#events.record("Warning", { ...problem, message }, about, leader);
    }
  }

  /**
   * Stores the problems of `record` and returns those that are new. A stale reconcile may have ended before it detected
   * a problem, so it clears none.
   */
  #updateActiveProblems(record: ReconcileRecord): Problem[] {
    const before = this.#problems.get(record.reconcileKey);
    if (!before && record.problems.length === 0) return [];
    const active = new Map(record.stale ? before : []);
    const newProblems = record.problems.filter(({ reason, message, about }) => {
      const id = `${(about ?? (record.primary && record.subject))?.metadata.uid} ${reason} ${message}`;
      const isNew = !before?.has(id) && !active.has(id);
      active.set(id, reason);
      return isNew;
    });
    if (active.size > 0) this.#problems.set(record.reconcileKey, active);
    else this.#problems.delete(record.reconcileKey);
    return newProblems;
  }

  #recordMetrics({ failures, unexpectedErrors, stale, requeueAfter }: ReconcileRecord, seconds: number): void {
    const result: ReconcileResult = failures.length > 0
      ? "error"
      : stale
      ? "requeue"
      : requeueAfter < Infinity
      ? "requeue_after"
      : "success";
    this.#metrics.recordResult(result, seconds);
    if (unexpectedErrors.length > 0) this.#metrics.recordFailure("panic");
    if (failures.some(({ retry }) => retry === "never")) this.#metrics.recordFailure("terminal");
    if (failures.some(({ cause }) => cause instanceof ConnectionError && cause.timedOut)) {
      this.#metrics.recordFailure("timeout");
    }
  }
}
