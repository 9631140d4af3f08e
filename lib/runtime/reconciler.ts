/** Runs one reconcile: calls the controller, executes its plan and reports the outcome. The caller does the scheduling. */
import type { ControllerService, ReconcileContext } from "../contract/context.ts";
import type { AnyOptionValues } from "../contract/controller.ts";
import { type LeaderContext, type Plan, toProblems } from "../contract/plan.ts";
import { isSuspended } from "../kube/annotations.ts";
import { type Kind, type KubeObject, parseObjectKey } from "../kube/objects.ts";
import { InvalidInput } from "../schema/invalid_input.ts";
import type { Index } from "../cache/store.ts";
import type { Binding } from "./binding.ts";
import { CacheReader } from "./cache_reader.ts";
import type { Environment } from "./environment.ts";
import type { Finalizer } from "./finalizer.ts";
import { MissedFinalizations } from "./missed_finalizations.ts";
import { OwnerCheck } from "./owner_check.ts";
import { PlanExecutor } from "./plan_executor.ts";
import { ProgressCache, type ProgressPlan } from "./progress.ts";
import { Pruner } from "./prune.ts";
import type { RunDetached } from "./queue.ts";
import { ReconcileRecord } from "./reconcile_record.ts";
import { StatusWriter } from "./status.ts";
import { tokens, Triggers } from "./triggers.ts";
import { Writer } from "./writer.ts";

type Context = ReconcileContext<Kind, AnyOptionValues, object>;

const DEFAULT_FAILURE_REASON = "WriteFailed";

export class Reconciler {
  readonly #triggers: Triggers;
  readonly #writer: Writer;
  readonly #finalizer: Finalizer;
  readonly #ownerCheck: OwnerCheck;
  readonly #missedFinalizations: MissedFinalizations;
  readonly #pruner: Pruner;
  readonly #executor: PlanExecutor;
  readonly #statusWriter: StatusWriter;
  readonly #progressCache: ProgressCache;
  readonly #running = new Map<string, ReconcileRecord>();
  #onEnqueue: ((reconcileKeys: readonly string[]) => void) | undefined;

  constructor(
    readonly binding: Binding,
    private readonly service: ControllerService,
    private readonly environment: Environment,
  ) {
    const { cache, api, config, strategy } = environment;
    const writer = this.#writer = new Writer(binding, cache, api);
    const finalizer = this.#finalizer = strategy.createFinalizer(binding, writer);
    const ownerCheck = this.#ownerCheck = new OwnerCheck(binding, writer);
    const pruner = this.#pruner = new Pruner(binding, writer, config.pruneLeftovers);
    const missedFinalizations = this.#missedFinalizations = new MissedFinalizations(
      binding.primary.store,
      (object) => finalizer.isPresentOn(object),
    );
    this.#executor = new PlanExecutor({
      binding,
      strategy,
      writer,
      finalizer,
      missedFinalizations,
      ownerCheck,
      pruner,
    });
    this.#statusWriter = new StatusWriter(binding, writer, api);
    this.#triggers = new Triggers(binding);
    this.#progressCache = new ProgressCache(binding.sources.some(({ statusPredicate }) => statusPredicate));
  }

  /** Calls `onEnqueue` with the keys that need a reconcile. Call it before `run`. Returns the unsubscribe function. */
  subscribe(onEnqueue: (reconcileKeys: readonly string[]) => void): () => void {
    this.#onEnqueue = onEnqueue;
    const unsubscribers = [
      this.#ownerCheck.subscribe(),
      this.#missedFinalizations.subscribe(),
      this.#triggers.subscribe((reconcileKeys, isProgressOnly) => this.#enqueue(reconcileKeys, isProgressOnly)),
    ];
    return () => {
      this.#onEnqueue = undefined;
      unsubscribers.forEach((unsubscribe) => unsubscribe());
    };
  }

  notifyTopicChange(topic: string): void {
    this.#enqueue(this.#triggers.getReaders(tokens.forTopic(topic)));
  }

  /** Enqueues every key if the status schema of the installed CRD has changed. */
  async refreshStatusSchema(): Promise<void> {
    if (await this.#statusWriter.schema?.refresh()) this.#enqueue(this.binding.listReconcileKeys());
  }

  /** Reconciles `reconcileKey` and resolves to the record. It never rejects. One key must not run concurrently. */
  async run(
    reconcileKey: string,
    leader: LeaderContext,
    runDetached: RunDetached = (promise) => promise,
  ): Promise<ReconcileRecord> {
    const reader = new CacheReader(this.binding, this.environment.api, reconcileKey, this.#triggers);
    const record = new ReconcileRecord(reconcileKey, reader, leader, this.#getFailureReason(undefined));
    const endReconcile = this.#ownerCheck.beginReconcile(record);
    try {
      await this.#writer.rereadUncertain(reconcileKey, leader);
      this.#running.set(reconcileKey, record);
      const progressPlan = this.#progressCache.take(reconcileKey);
      if (progressPlan) await this.#updateProgress(record, progressPlan);
      else await this.#reconcile(record, this.#createContext(record, runDetached));
    } catch (error) {
      await this.#reportError(record, error);
    }
    this.#running.delete(reconcileKey);
    endReconcile();
    return record;
  }

  #createContext({ reconcileKey, reader }: ReconcileRecord, runDetached: RunDetached): Context {
    const { binding, service, environment: { config, strategy, sharedServices } } = this;
    const trackToken = (token: string): void => this.#triggers.track(reconcileKey, token);
    return {
      ...sharedServices.createClients(binding, trackToken),
      cache: reader,
      options: binding.options,
      service,
      config,
      execution: strategy.execution,
      track: (topic) => trackToken(tokens.forTopic(topic)),
      runDetached,
    };
  }

  #enqueue(reconcileKeys: readonly string[], isProgressOnly = false): void {
    for (const reconcileKey of reconcileKeys) {
      this.#progressCache.recordEnqueue(reconcileKey, isProgressOnly);
      const record = this.#running.get(reconcileKey);
      if (record && !isProgressOnly) record.isInvalidated = true;
    }
    this.#onEnqueue?.(reconcileKeys);
  }

  async #updateProgress(record: ReconcileRecord, plan: ProgressPlan): Promise<void> {
    record.subject = record.primary = this.binding.primary.store.get(record.reconcileKey);
    await this.#reportOutcome(record, plan);
    this.#progressCache.save(record, plan);
  }

  #reconcile(record: ReconcileRecord, context: Context): Promise<void> {
    const { byGroup } = this.binding;
    this.#triggers.clearReads(record.reconcileKey);
    return byGroup ? this.#reconcileGroup(record, byGroup, context) : this.#reconcileObject(record, context);
  }

  async #reconcileGroup(record: ReconcileRecord, byGroup: Index, context: Context): Promise<void> {
    const { controller, primary: { store }, owned } = this.binding;
    const members = store.find(byGroup, record.reconcileKey);
    record.subject = members[0] ?? owned.flatMap(({ kind }) => record.reader.listOwned(kind))[0];
    if (!record.subject) return;
    const { namespace = "", name } = parseObjectKey(record.reconcileKey);
    record.group = { namespace, name, members };
    await this.#executePlan(record, await controller.reconcile(record.group, context), context);
  }

  async #reconcileObject(record: ReconcileRecord, context: Context): Promise<void> {
    const { controller, primary: { store } } = this.binding;
    for (const deleted of this.#missedFinalizations.list(record.reconcileKey)) {
      await this.#finalizeDeleted(record, deleted, context);
    }
    const primary = record.subject = record.primary = store.get(record.reconcileKey);
    if (!primary) return this.#pruner.reportOwnerless(record);
    if (primary.metadata.deletionTimestamp) return await this.#finalize(record, primary, context);
    await this.#finalizer.addMissingOrphanCheck(record, primary);
    if (record.hasWritten) return this.#enqueue([record.reconcileKey]);
    if (record.stale || isSuspended(primary)) return;
    await this.#executePlan(record, await controller.reconcile(primary, context), context);
  }

  async #executePlan(record: ReconcileRecord, plan: Plan<unknown>, { runDetached }: Context): Promise<void> {
    const { report } = plan;
    if (report !== undefined) record.subject = this.binding.watch.getEventSubject?.(report) ?? record.subject;
    record.failureReason = this.#getFailureReason(report);
    await this.#executor.execute(record, plan, runDetached);
    await this.#reportOutcome(record, plan);
    this.#progressCache.save(record, plan);
  }

  async #finalize(record: ReconcileRecord, primary: KubeObject, context: Context): Promise<void> {
    if (!this.#finalizer.isPresentOn(primary)) return;
    if (this.#finalizer.isOrphaning(primary)) return await this.#finalizer.remove(record, primary);
    const plan = await this.binding.controller.finalize?.(primary, context) ?? {};
    await this.#executor.cleanUp(record, plan, true);
    if (plan.finalizer !== true) await this.#executor.releaseFinalizer(record);
    await this.#reportOutcome(record, plan);
  }

  /** Finalizes an object that was deleted despite its finalizer. If its name is reused, the new object keeps the children. */
  async #finalizeDeleted(record: ReconcileRecord, deleted: KubeObject, context: Context): Promise<void> {
    const { controller, primary: { kind } } = this.binding;
    const successor = await this.#writer.refresh({ kind, ref: deleted.metadata }, record.leader);
    if (successor?.metadata.uid === deleted.metadata.uid) return this.#missedFinalizations.remove(deleted);
    record.primary = deleted;
    const plan = await controller.finalize?.(deleted, context) ?? {};
    await this.#executor.cleanUp(record, plan, !successor);
    if (plan.finalizer !== true && record.succeeded) this.#missedFinalizations.remove(deleted);
    record.primary = undefined;
    await this.#reportOutcome(record, plan);
  }

  #getFailureReason(report: unknown): string {
    return this.binding.watch.getFailureReason?.(report) ?? DEFAULT_FAILURE_REASON;
  }

  /** Adds the problems, progress and Events of `plan` to `record`, and writes the statuses. It runs on every exit. */
  async #reportOutcome(record: ReconcileRecord, plan: Plan<unknown>): Promise<void> {
    const { primary } = record;
    const { report } = plan;
    record.problems.unshift(...plan.problems ?? []);
    record.progress = await plan.progress?.();
    record.problems.push(
      ...(record.progress?.warnings ?? []).map((event) => ({ ...event, level: "warning" as const })),
    );
    record.scheduleRequeue(plan.requeueAfter ?? Infinity);
    if (record.hasWritten && report !== undefined) record.events = this.binding.watch.getEvents?.(report, record) ?? [];
    const isReleased = Boolean(primary?.metadata.deletionTimestamp) && !this.#finalizer.isPresentOn(primary);
    // After a stale read the outcome is unreliable, so the next reconcile writes the primary object's status.
    await this.#statusWriter.writeAll(record, report, record.stale || isReleased);
  }

  /** A reconcile that throws has no plan, but the status of its object must no longer report it as ready. */
  async #reportError(record: ReconcileRecord, error: unknown): Promise<void> {
    const isInvalidInput = error instanceof InvalidInput;
    if (!isInvalidInput) record.recordFailure(error, "Cannot reconcile");
    await this.#reportOutcome(record, { problems: isInvalidInput ? toProblems(error) : [] })
      .catch((statusError) => record.recordFailure(statusError, "Cannot derive the status"));
  }
}
