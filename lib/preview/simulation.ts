/** Runs the controllers against a fake API server until no reconcile is pending. */
import pLimit, { type LimitFunction } from "p-limit";
import { Cache } from "../cache/cache.ts";
import type { RuntimeConfig } from "../contract/context.ts";
import type { SelectedController } from "../contract/controller.ts";
import type { Action, LeaderContext } from "../contract/plan.ts";
import { getObjectId } from "../fake_apiserver/identity.ts";
import { type BackingCluster, FakeApiServer } from "../fake_apiserver/server.ts";
import { ApiError } from "../kube/errors.ts";
import { formatObjectRef, getObjectKey, type KubeObject } from "../kube/objects.ts";
import { assembleController, type Assembly } from "../runtime/assembly.ts";
import type { Binding } from "../runtime/binding.ts";
import type { Strategy } from "../runtime/environment.ts";
import { toFailure } from "../runtime/failures.ts";
import { isStepComplete, type ReconcileRecord } from "../runtime/reconcile_record.ts";
import type { Reconciler } from "../runtime/reconciler.ts";
import { SharedServices } from "../runtime/shared_services.ts";
import { createLog } from "../telemetry/log.ts";
import { Metrics } from "../telemetry/metrics.ts";
import { compareStrings } from "../util/strings.ts";
import type { Input } from "./admission.ts";
import type { Finding } from "./findings.ts";

export interface ExternalChange {
  readonly controller: string;
  /** The object whose plan contains `action`. */
  readonly subject: KubeObject;
  readonly action: Action;
}

type ReconcileOutcome = Pick<ReconcileRecord, "problems" | "failures" | "subject">;

export interface SimulationOptions {
  readonly config: RuntimeConfig;
  readonly strategy: Strategy;
  readonly backingCluster: BackingCluster;
  /** The maximum number of concurrent reconciles. */
  readonly concurrency: number;
}

/** The state of one reconciler during a simulation. */
interface ReconcileQueue {
  readonly reconciler: Reconciler;
  readonly pendingKeys: Set<string>;
  /** The outcome of the last reconcile of each key, if it reported problems. */
  readonly outcomes: Map<string, ReconcileOutcome>;
}

const MAX_ROUNDS = 100;

/**
 * Converts a JSON log `line` into a warning. A service's log, such as a registry timeout, is relevant to the result.
 */
function parseLogFinding(line: string): Finding {
  const { time: _time, level: _level, controller: _controller, msg, ...fields } = JSON.parse(line);
  return { level: "warning", about: Object.values(fields).join(" ") || undefined, message: msg };
}

/** Returns a queue that contains every current key of `reconciler`, and receives each key that it enqueues later. */
function createQueue(reconciler: Reconciler): ReconcileQueue {
  const pendingKeys = new Set(reconciler.binding.listReconcileKeys());
  reconciler.subscribe((keys) => keys.forEach((key) => pendingKeys.add(key)));
  return { reconciler, pendingKeys, outcomes: new Map() };
}

export class Simulation {
  readonly cache: Cache = new Cache();
  readonly api: FakeApiServer;
  readonly #externalChanges = new Map<string, ExternalChange>();
  readonly #logFindings: Finding[] = [];
  readonly #assemblies: readonly Assembly[];
  readonly #limit: LimitFunction;
  #inputs: ReadonlyMap<string, Input> = new Map();

  constructor(controllers: readonly SelectedController[], options: SimulationOptions) {
    const { config, strategy, backingCluster, concurrency } = options;
    this.api = new FakeApiServer(this.cache, config.minorVersion, backingCluster);
    this.#limit = pLimit(concurrency);
    const log = createLog({
      level: "warn",
      format: "json",
      write: (line) => this.#logFindings.push(parseLogFinding(line)),
    });
    const metrics = new Metrics();
    const environment = { cache: this.cache, api: this.api, config, strategy, sharedServices: new SharedServices() };
    this.#assemblies = controllers.map((controller) => assembleController(controller, environment, log, metrics));
  }

  get bindings(): Binding[] {
    return this.#assemblies.flatMap(({ reconcilers }) => reconcilers.map(({ binding }) => binding));
  }

  get externalChanges(): ExternalChange[] {
    return [...this.#externalChanges.values()].sort((a, b) =>
      compareStrings(formatObjectRef(a.subject), formatObjectRef(b.subject))
    );
  }

  /**
   * Applies `inputs` on top of the cached objects. Returns a finding for each input that is rejected or not watched.
   */
  async applyInputs(inputs: ReadonlyMap<string, Input>): Promise<Finding[]> {
    this.#inputs = inputs;
    const findings: Finding[] = [];
    await Promise.all(
      [...inputs.values()].map(({ kind, object, origin }) =>
        this.#limit(() => this.api.applyInput(kind, object)).catch((error) => {
          const { message } = toFailure(error, "", "The cluster rejects it", kind);
          findings.push({ level: "invalid", origin, about: formatObjectRef(object), message });
        })
      ),
    );
    return [...findings, ...this.#listUnwatchedNotes()];
  }

  #listUnwatchedNotes(): Finding[] {
    const stores = this.bindings.map(({ primary }) => primary.store);
    return [...this.#inputs.values()].flatMap(({ kind, object, origin }): Finding[] => {
      const watching = stores.filter((store) => store.kind === kind);
      if (watching.length === 0 || watching.some((store) => store.isInScope(object.metadata))) return [];
      return [{
        level: "note",
        origin,
        about: formatObjectRef(object),
        message: "Ignored, because its namespace is not watched",
      }];
    });
  }

  /**
   * Reconciles until no key is pending, for at most `MAX_ROUNDS` rounds, and returns the problems that remain. A
   * reconciler whose kinds cannot be read does not run.
   */
  async runUntilConverged(): Promise<Finding[]> {
    const leadership = new AbortController();
    const leader: LeaderContext = { signal: leadership.signal, assertLeader: () => leadership.signal.throwIfAborted() };
    const queues = this.#assemblies.flatMap(({ service, reconcilers }) => {
      const ready = reconcilers.filter(({ binding }) => binding.isReady);
      if (ready.some(({ binding }) => binding.listReconcileKeys().length > 0)) service.startLeading?.(leader);
      return ready.map(createQueue);
    });
    for (let round = 0; round < MAX_ROUNDS && queues.some(({ pendingKeys }) => pendingKeys.size > 0); round++) {
      for (const queue of queues) {
        const keys = [...queue.pendingKeys].sort(compareStrings);
        await this.#limit.map(keys, (key) => this.#reconcileKey(queue, key, leader));
      }
    }
    leadership.abort();
    return this.#logFindings.concat(queues.flatMap(({ reconciler, pendingKeys, outcomes }) => [
      ...[...outcomes].sort(([a], [b]) => compareStrings(a, b)).flatMap(([, outcome]) => this.#toFindings(outcome)),
      ...[...pendingKeys].map((about): Finding => ({
        level: "failed",
        about,
        message: `The ${reconciler.binding.watch.name} controller did not converge in ${MAX_ROUNDS} reconciles`,
      })),
    ]));
  }

  async #reconcileKey(queue: ReconcileQueue, key: string, leader: LeaderContext): Promise<void> {
    const { reconciler, pendingKeys, outcomes } = queue;
    pendingKeys.delete(key);
    const record = await reconciler.run(key, leader);
    const { problems, failures, subject, stale } = record;
    if (stale) pendingKeys.add(key);
    if (problems.length > 0) outcomes.set(key, { problems, failures, subject });
    else outcomes.delete(key);
    this.#recordSteps(reconciler, record);
  }

  /**
   * Records the external actions and the desired children of a reconcile. Actions are deduplicated, because they are
   * not executed and every later reconcile requests them again.
   */
  #recordSteps({ binding }: Reconciler, { steps, subject }: ReconcileRecord): void {
    if (!subject) return;
    const title = formatObjectRef(subject);
    for (const step of steps) {
      const { origin } = step;
      if (!origin || !isStepComplete(step)) continue;
      if ("run" in origin) {
        const id = JSON.stringify([
          subject.kind,
          getObjectKey(subject.metadata),
          origin.verb,
          origin.kind,
          origin.name,
        ]);
        this.#externalChanges.set(id, { controller: binding.watch.name, subject, action: origin });
      } else if ("kind" in origin) {
        const entry = this.api.entries.get(getObjectId(origin.object));
        if (entry) entry.parentTitle = title;
      }
    }
  }

  /**
   * Converts the problems of a reconcile into findings. A 4xx response predicts what `run` would report. Any other
   * retryable failure gets the level `failed`, because it leaves the preview incomplete.
   */
  #toFindings({ problems, failures, subject }: ReconcileOutcome): Finding[] {
    const transientMessages = new Set(
      failures.filter(({ retry, cause }) => retry !== "never" && !(cause instanceof ApiError && cause.code < 500))
        .map(({ message }) => message),
    );
    return problems.map(({ level, reason, message, about = subject }) => ({
      level: transientMessages.has(message) ? "failed" : level,
      reason,
      message,
      about: about && formatObjectRef(about),
      origin: about && this.#inputs.get(getObjectId(about))?.origin,
    }));
  }
}
