/**
 * Runs one controller's examples in dedicated namespaces, with Portico behind fault injection proxies.
 *
 * `open` records the baseline of each stage in a run without faults. Every case starts and ends with no objects.
 */
import assert from "../../tests/support/assert.ts";
import { formatRef } from "../../tests/support/api.ts";
import { applyAll, type Cluster, getManifests, type Json, sleep, waitUntil } from "../../tests/support/mod.ts";
import { Account, extractRules } from "./account.ts";
import type { Examples, ExternalService, Scope } from "./examples.ts";
import { Instance } from "./instance.ts";
import { parseResourcePath, type ProxyRequest } from "./proxy.ts";
import {
  assertStatesEqual,
  getExternalKey,
  listWritablePaths,
  normalizeState,
  readState,
  type State,
} from "./state.ts";
import { Network } from "./network.ts";

export const STAGES = ["created", "changed", "deleted"] as const;
export type Stage = typeof STAGES[number];

export interface HarnessOptions {
  readonly cluster: Cluster;
  readonly command: readonly string[];
  /** The timeout for convergence. */
  readonly seconds: number;
}

/**
 * The period without writes that counts as idle. It exceeds the first retry delays, and covers watches that the proxy
 * delays.
 */
const IDLE_WINDOW_MS = 400;
let harnessCount = 0;

export class Harness implements AsyncDisposable {
  readonly cluster: Cluster;
  readonly scope: Scope;
  readonly instances = new Set<Instance>();
  readonly baseline = {} as Record<Stage, State>;
  /** The keys of objects by the uids that they had before a restore. */
  readonly formerUids = new Map<string, string>();
  network!: Network;
  account!: Account;
  external: ExternalService | undefined;
  /** The URL paths of the resources that Portico may write. */
  paths: string[] = [];
  /** Excludes the objects for whose keys it returns `true` from every comparison. */
  isIgnored: ((key: string) => boolean) | undefined;
  /** The user's objects as last written, keyed by `formatRef`. */
  readonly #written = new Map<string, Json>();
  #launching: Promise<unknown> = Promise.resolve();

  constructor(readonly examples: Examples, public options: HarnessOptions) {
    this.cluster = options.cluster;
    const namespace = `harness${String(++harnessCount).padStart(3, "0")}`;
    this.scope = { namespace, otherNamespace: `${namespace}-other`, tag: "a" };
  }

  get #flags(): string[] {
    const { examples, scope } = this;
    return [
      `--controllers=${examples.controller}`,
      `--watch-namespace=${scope.namespace}`,
      `--leader-election-namespace=${scope.otherNamespace}`,
      ...examples.getFlags?.(scope) ?? [],
    ];
  }

  async open(): Promise<this> {
    const { cluster, examples, options: { command } } = this;
    const rules = extractRules(await getManifests(this.#flags, { command }));
    this.account = await Account.create(cluster, this.scope.namespace.replace("harness", "account"), rules);
    this.paths = await listWritablePaths(cluster, rules);
    this.external = examples.startExternalService?.();
    this.network = new Network(cluster, this.external);
    for (const { metadata } of this.external?.listObjects() ?? []) this.network.monitor.foreign.add(metadata.uid);
    await this.createFixtures();
    if (examples.assertInvariants) this.network.checkInvariants = (request) => this.#checkInvariants(request);
    for (const stage of STAGES) {
      this.baseline[stage] = await this.recordBaseline(
        this.getStageObjects(stage),
        (state) => this.#assertCounts(stage, state),
      );
    }
    await this.reset();
    return this;
  }

  /** Creates the namespaces and the foreign objects. */
  async createFixtures(): Promise<void> {
    const { cluster, scope } = this;
    const preexisting = this.examples.buildForeignObjects?.(scope) ?? [];
    const namespaces = new Set([
      scope.namespace,
      scope.otherNamespace,
      ...preexisting.flatMap(({ metadata }) => metadata.namespace ?? []),
    ]);
    await Promise.all([...namespaces].map((name) => cluster.createNamespace(name)));
    await applyAll(cluster, preexisting);
    for (const object of preexisting) this.network.monitor.foreign.add((await cluster.get(object)).metadata.uid);
  }

  /** Starts an additional process with `flags`. It uses leader election only if they include `--lease-duration`. */
  start(flags: string[] = [], command = this.options.command): Promise<Instance> {
    const { network, account } = this;
    const launch = this.#launching.then(async () => {
      const instance = await Instance.start({ network, command, account, flags: [...this.#flags, ...flags] });
      this.instances.add(instance);
      return instance;
    });
    this.#launching = launch.catch((error) => network.monitor.recordViolation(`Cannot start Portico: ${error}`));
    return launch;
  }

  /** Ends every process with SIGKILL. */
  async kill(): Promise<void> {
    await this.#launching;
    const running = [...this.instances];
    this.instances.clear();
    await Promise.all(running.map((instance) => instance[Symbol.asyncDispose]()));
  }

  async restart(flags?: string[]): Promise<Instance> {
    await this.kill();
    return this.start(flags);
  }

  getStageObjects(stage: Stage, scope = this.scope): Json[] {
    return stage === "deleted" ? [] : this.examples[stage](scope);
  }

  /** Creates or replaces `object` as the user, after any previous object with that name has finished terminating. */
  async putObject(object: Json): Promise<void> {
    const { cluster, network: { monitor } } = this;
    monitor.inputs.add(parseResourcePath(await cluster.getPath(object)).key);
    await this.waitUntil(async () => {
      const { metadata } = await cluster.get(object) ?? {};
      assert(!metadata?.deletionTimestamp, `A finalizer is stuck on ${formatRef(object)}`);
    });
    monitor.addTraceLine(`user writes ${formatRef(object)}`);
    await cluster.update({ ...object, metadata: { labels: {}, annotations: {}, ...object.metadata } });
    this.#written.set(formatRef(object), object);
  }

  async deleteObject(object: Json): Promise<void> {
    this.network.monitor.addTraceLine(`user deletes ${formatRef(object)}`);
    await this.cluster.remove(object);
    this.#written.delete(formatRef(object));
  }

  /** Writes `objects` in order as the user, and then deletes the user's other objects in reverse order. */
  async writeObjects(objects: Json[]): Promise<void> {
    for (const object of objects) await this.putObject(object);
    const desired = new Set(objects.map(formatRef));
    for (const [objectRef, object] of [...this.#written].reverse()) {
      if (!desired.has(objectRef)) await this.deleteObject(object);
    }
  }

  /**
   * Writes `stage`, after the previous stage has converged. Portico may create only the baseline's objects, each once.
   */
  beginStage(stage: Stage): Promise<void> {
    const { monitor } = this.network;
    const before = this.baseline[STAGES[STAGES.indexOf(stage) - 1] as Stage];
    // A stage can converge without a retained object, which Portico may then create slightly later.
    const isDue = (key: string) => !before?.has(key) || monitor.mayCreate?.has(key);
    monitor.mayCreate = new Set(this.baseline[stage].keys().filter(isDue));
    return this.writeObjects(this.getStageObjects(stage));
  }

  /** Writes `stage` from any state, with no restriction on the objects that Portico creates. */
  jumpToStage(stage: Stage): Promise<void> {
    this.network.monitor.mayCreate = undefined;
    return this.writeObjects(this.getStageObjects(stage));
  }

  async runStage(stage: Stage): Promise<void> {
    await this.beginStage(stage);
    await this.waitForConvergence(stage);
  }

  /** Runs `action`, during which any deletion by Portico, in the cluster or the external service, is a violation. */
  async runWithDeletesForbidden(action: () => Promise<void>): Promise<void> {
    this.network.monitor.mayDelete = false;
    await action();
    this.network.monitor.mayDelete = true;
  }

  /** Resolves to all objects that Portico could have written, except foreign objects. */
  async readState(): Promise<State> {
    const state = await readState(this.cluster, this.paths, this.scope.namespace);
    for (const object of this.external?.listObjects() ?? []) state.set(getExternalKey(object), object);
    const { foreign } = this.network.monitor;
    return new Map(
      state.entries().filter(([key, { metadata }]) => !foreign.has(metadata.uid) && !this.isIgnored?.(key)),
    );
  }

  /** Resolves to the objects that Portico has created in the cluster and keeps reconciled. */
  async readChildren(): Promise<State> {
    const { hasNoOwnObjects, isRetained } = this.examples;
    const isChild = ([key, object]: [string, Json]) =>
      object.apiVersion && !this.network.monitor.inputs.has(key) &&
      (hasNoOwnObjects ? isRetained?.(object) : !isRetained?.(object));
    return new Map((await this.readState()).entries().filter(isChild));
  }

  /** Calls `waitUntil` with `check`, and fails immediately on a violation or a crash. */
  waitUntil<T>(check: () => T | Promise<T>): Promise<Exclude<T, false>> {
    return waitUntil(() => {
      this.network.monitor.assertNoViolations();
      for (const instance of this.instances) instance.assertAlive();
      return check();
    }, this.options);
  }

  /**
   * Throws unless Portico is idle, sends no write for `idleWindowMs`, and the state passes `check`. Resolves to that
   * state.
   */
  async assertIdle(check: (state: State) => void = () => {}, idleWindowMs = IDLE_WINDOW_MS): Promise<State> {
    const { monitor } = this.network;
    const { writeCount } = monitor;
    await sleep(idleWindowMs);
    assert(this.instances.size > 0, "Portico is not running");
    for (const instance of this.instances) await instance.assertIdle();
    const state = await this.readState();
    assert(
      !await this.examples.simulateDependency?.(this.cluster, [...state.values()]),
      "A simulated dependency is still writing",
    );
    check(state);
    assert(monitor.writeCount === writeCount, "Portico is still writing");
    monitor.assertNoViolations();
    return state;
  }

  waitUntilIdle(check?: (state: State) => void, idleWindowMs?: number): Promise<State> {
    return this.waitUntil(() => this.assertIdle(check, idleWindowMs));
  }

  assertMatchesBaseline(target: Stage | State, state: State): void {
    const expected = typeof target === "string" ? this.baseline[target] : target;
    const actual = normalizeState(state, this.examples, this.formerUids);
    // Whether a retained object exists depends on the preceding stages.
    const omitUnmatchedRetained = (subject: State, other: State) =>
      new Map(subject.entries().filter(([key, object]) => other.has(key) || !this.examples.isRetained?.(object)));
    assertStatesEqual(omitUnmatchedRetained(actual, expected), omitUnmatchedRetained(expected, actual));
  }

  /** Waits until the state equals `target`, which is a stage's baseline or a state, and Portico is idle. */
  async waitForConvergence(target: Stage | State, idleWindowMs?: number): Promise<void> {
    await this.waitUntilIdle((state) => this.assertMatchesBaseline(target, state), idleWindowMs);
  }

  /**
   * Resolves to the normalised state for `objects`. Portico starts after they are written, so that watch lag cannot
   * make it appear idle.
   */
  async recordBaseline(objects: Json[], check?: (state: State) => void): Promise<State> {
    await this.kill();
    await this.writeObjects(objects);
    await this.start();
    const state = normalizeState(await this.waitUntilIdle(check), this.examples);
    return objects.length > 0 ? state : new Map();
  }

  /** Ends a case: clears the faults, deletes the user's objects, and waits until no object remains. */
  async reset(): Promise<void> {
    this.network.clearFaults();
    if (this.instances.size === 0) await this.start();
    await this.jumpToStage("deleted");
    await this.waitForConvergence("deleted", 50);
    const retainedObjects = [...(await this.readState()).values()].filter(({ apiVersion }) => apiVersion);
    for (const object of retainedObjects) await this.cluster.remove(object);
    await this.waitUntil(async () => assertStatesEqual(await this.readState(), new Map()));
  }

  #assertCounts(stage: Stage, state: State): void {
    const isExcluded = (key: string) =>
      stage === "deleted" ? this.examples.isRetained?.(state.get(key)) : this.network.monitor.inputs.has(key);
    const keys = [...state.keys()].filter((key) => !isExcluded(key));
    const counts = Object.entries(Object.groupBy(keys, (key) => key.split(" ")[0]!));
    assert.deepEqual(
      Object.fromEntries(counts.map(([resource, found]) => [resource, found!.length])),
      stage === "deleted" ? {} : this.examples.counts[stage],
    );
  }

  async #checkInvariants({ service, resource }: ProxyRequest): Promise<void> {
    const paths = this.paths.filter((path) => path.endsWith(`/${resource}`));
    // A case may have stopped the API server.
    const objects = service === "external"
      ? this.external!.listObjects()
      : [...(await readState(this.cluster, paths, this.scope.namespace).catch(() => [])).values()];
    try {
      this.examples.assertInvariants!(
        objects.filter(({ metadata }) => !this.network.monitor.foreign.has(metadata.uid)),
      );
    } catch (error) {
      this.network.monitor.recordViolation((error as Error).message);
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.network) await this.kill();
    // After a failure, a remaining finalizer would block the deletion of its CRD in other cases.
    for (const object of (await readState(this.cluster, this.paths, this.scope.namespace)).values()) {
      if (object.metadata.finalizers) {
        await this.cluster.patch(object, { metadata: { finalizers: null } }).catch(() => {});
      }
    }
    for (const object of this.examples.buildForeignObjects?.(this.scope) ?? []) {
      await this.cluster.remove(object).catch(() => {});
    }
    await this.external?.[Symbol.asyncDispose]();
  }
}
