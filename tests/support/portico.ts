/**
 * Runs Portico as a child process, and observes it through its log, its metrics and the API server's audit log.
 *
 * Each instance has its own service account, with exactly the permissions that `portico manifests` prints for the same
 * arguments. A 403 response or a crash aborts any wait on the instance, and fails the test.
 */
import { AsyncLocalStorage } from "node:async_hooks";
import assert from "./assert.ts";
import type { Json } from "./api.ts";
import { type AuditEntry, formatAuditEntry, isPermissionDenied } from "./audit.ts";
import type { Cluster } from "./cluster.ts";
import { assertDrained, hasWatchMetrics, isRequeueDue } from "./idle.ts";
import { type MetricSamples, scrapeMetrics, sumSamples } from "./metrics.ts";
import { findFreePort, Process, type RunOptions, runProcess, type RunResult } from "./process.ts";
import { SOURCE_COMMAND } from "./project.ts";
import { ADMIN_RBAC_MANIFESTS, grantPermissions } from "./rbac.ts";
import { sleep, TerminalError, waitUntil } from "./wait.ts";

export interface PorticoOptions {
  env?: Record<string, string>;
  /** The service account's name. The default is unique, so that `listWrites` returns only this instance's writes. */
  user?: string;
  /** The URL through which the instance reaches the API server. */
  server?: string;
  /**
   * `admin` grants every permission. A function may edit the generated manifests, for example to remove a permission.
   */
  permissions?: "admin" | ((manifests: Json[]) => Json[]);
  /** If `true`, 403 responses do not fail the test. */
  expectForbidden?: boolean;
  /** The command to run instead of the source, such as the bundle or a binary. */
  command?: readonly string[];
  cwd?: string;
}

/**
 * Runs Portico with `args` until it exits, as for `render`. It can reach no cluster unless `options.env` sets
 * `KUBECONFIG`.
 */
export function runPortico(
  args: string[],
  options: RunOptions & Pick<PorticoOptions, "command"> = {},
): Promise<RunResult> {
  const env = { KUBECONFIG: "/dev/null", KUBERNETES_SERVICE_HOST: "", NO_COLOR: "1", ...options.env };
  return runProcess([...options.command ?? SOURCE_COMMAND, ...args], { ...options, env });
}

const manifestCache = new Map<string, Json[]>();

/** Resolves to the objects that `portico manifests ARGS` prints. With `--crds-only`, those are Portico's own CRDs. */
export async function getManifests(args: string[], options: PorticoOptions = {}): Promise<Json[]> {
  const key = JSON.stringify([args, options.env, options.command]);
  if (!manifestCache.has(key)) {
    const { code, stdout, stderr } = await runPortico(["manifests", ...args, "-o", "json"], options);
    assert.equal(code, 0, `portico manifests ${args.join(" ")} failed: ${stderr}`);
    manifestCache.set(key, JSON.parse(stdout).items);
  }
  return structuredClone(manifestCache.get(key)!);
}

/**
 * Starts `portico run ARGS`, and does not wait until it is ready. Unless `args` override it, leader election is
 * disabled, and metrics and probes listen on free loopback ports.
 */
export function startPortico(cluster: Cluster, args: string[], options: PorticoOptions = {}): Promise<Portico> {
  return new Portico(cluster, args, options).start();
}

/** The instances that the current test may use. `test` checks their health, and prints their logs on failure. */
export const instances = new Set<Portico>();
/** Replaces `instances` inside a test that runs concurrently with others. */
export const scopedInstances = new AsyncLocalStorage<Set<Portico>>();
let instanceCount = 0;

export class Portico implements AsyncDisposable {
  /** The parsed log lines. A line that is not JSON is stored as `{ level: "raw", msg }`. */
  readonly logs: Json[] = [];
  /** The instance's user name in the audit log. */
  user = "";
  process!: Process;
  #flags: string[] = [];
  #isExitExpected = false;
  #checkedRequestCount = 0;

  constructor(readonly cluster: Cluster, readonly args: string[], private readonly options: PorticoOptions = {}) {}

  async start(): Promise<this> {
    const { permissions, user = `portico-${++instanceCount}`, server, command = SOURCE_COMMAND, cwd } = this.options;
    const manifests = permissions === "admin" ? ADMIN_RBAC_MANIFESTS : await getManifests(this.args, this.options);
    const account = await grantPermissions(
      this.cluster,
      user,
      typeof permissions === "function" ? permissions(manifests) : manifests,
    );
    this.user = account.user;
    const defaults = {
      "--leader-election": "false",
      "--metrics-addr": `127.0.0.1:${findFreePort()}`,
      "--health-probe-bind-address": `127.0.0.1:${findFreePort()}`,
    };
    const unset = Object.entries(defaults).filter(([flag]) => !this.args.some((arg) => arg.split("=")[0] === flag));
    this.#flags = [...unset.map((pair) => pair.join("=")), ...this.args];
    const env = { KUBECONFIG: await this.cluster.writeKubeconfig({ ...account, server }), ...this.options.env };
    this.process = new Process([...command, "run", ...this.#flags], {
      env,
      cwd,
      onLine: (line) => this.#recordLogLine(line),
    });
    (scopedInstances.getStore() ?? instances).add(this);
    return this;
  }

  #recordLogLine(line: string): void {
    if (Deno.env.get("TEST_LOGS")) console.error(line);
    try {
      this.logs.push(JSON.parse(line));
    } catch {
      this.logs.push({ level: "raw", msg: line });
    }
  }

  #getFlag(name: string): string | undefined {
    const index = this.#flags.findLastIndex((arg) => arg.split("=")[0] === name);
    return this.#flags[index]?.split("=")[1] ?? (index < 0 ? undefined : this.#flags[index + 1]);
  }

  /**
   * Resolves to the first log entry that matches `expected`: an exact `msg`, a pattern for its JSON, or a predicate.
   */
  waitForLog(expected: string | RegExp | ((entry: Json) => unknown)): Promise<Json> {
    const matches = typeof expected === "function"
      ? expected
      : (entry: Json) => typeof expected === "string" ? entry.msg === expected : expected.test(JSON.stringify(entry));
    return waitUntil(() => {
      const found = this.logs.find(matches);
      if (found) return found;
      this.#assertRunning();
      throw new Error(`No log line matches ${expected}`);
    });
  }

  /**
   * Waits until `controller` has drained its initial backlog. The default is every controller that has started or is
   * named in `--controllers`.
   */
  async waitUntilCaughtUp(controller?: string): Promise<void> {
    const listControllers = (msg: string) =>
      this.logs.filter((entry) => entry.msg === msg).map((entry) => entry.controller);
    const minControllerCount = this.#getFlag("--controllers")?.split(",").length ?? 1;
    await this.waitForLog(() => {
      const done = listControllers("Caught up");
      if (controller) return done.includes(controller);
      return done.length >= minControllerCount &&
        listControllers("Controller started").every((name) => done.includes(name));
    });
  }

  getMetrics(): Promise<MetricSamples> {
    return scrapeMetrics(this.#getFlag("--metrics-addr")!);
  }

  /** Resolves to the sum of the samples of the metric `name` that have `labels`. Throws if there is no such sample. */
  async getMetric(name: string, labels: Record<string, string> = {}): Promise<number> {
    return sumSamples(await this.getMetrics(), name, labels);
  }

  /** Resolves to the HTTP status code of the probe at `path`. */
  async getProbeStatus(path: "/healthz" | "/readyz"): Promise<number> {
    const response = await fetch(`http://${this.#getFlag("--health-probe-bind-address")}${path}`);
    await response.body?.cancel();
    return response.status;
  }

  listWrites(): AuditEntry[] {
    return this.cluster.listWrites(this.user);
  }

  /**
   * Waits until Portico has received every change that was made before the call, and has no reconcile or Event pending.
   * The audit log then contains all the resulting writes.
   *
   * If a delayed reconcile is due within `requeueHorizonMs`, that period must also elapse without a write. The same
   * applies to a release that does not report the progress of its watches.
   */
  async waitUntilIdle(requeueHorizonMs = 500): Promise<void> {
    await this.waitUntilCaughtUp();
    const assertInstanceDrained = (): Promise<MetricSamples> => {
      this.#assertRunning();
      return assertDrained(this.cluster, () => this.getMetrics());
    };
    await waitUntil(async () => {
      const writeCount = this.listWrites().length;
      const samples = await assertInstanceDrained();
      if (!hasWatchMetrics(samples) || isRequeueDue(samples, requeueHorizonMs)) {
        await sleep(requeueHorizonMs);
        await assertInstanceDrained();
      }
      assert.deepEqual(this.listWrites().slice(writeCount).map(formatAuditEntry), [], "Portico is still writing");
    });
  }

  /** Runs `action` between two calls of `waitUntilIdle`, and resolves to the writes that Portico sent between them. */
  async recordWrites(action: () => unknown): Promise<AuditEntry[]> {
    await this.waitUntilIdle();
    const before = this.listWrites().length;
    await action();
    await this.waitUntilIdle();
    return this.listWrites().slice(before);
  }

  /** Asserts that Portico, once idle, sends no write during `action` or as a result of it. */
  async assertNoWrites(action: () => unknown = () => {}): Promise<void> {
    assert.deepEqual((await this.recordWrites(action)).map(formatAuditEntry), []);
  }

  signal(signal: Deno.Signal): void {
    if (signal !== "SIGSTOP" && signal !== "SIGCONT") this.#isExitExpected = true;
    this.process.signal(signal);
  }

  /** Waits until the process exits, and resolves to the exit code. Without this call, an exit counts as a crash. */
  async waitForExit(): Promise<number> {
    this.#isExitExpected = true;
    await waitUntil(() => assert(!this.process.isRunning, "Portico is still running"));
    return this.process.exited;
  }

  /** Sends SIGTERM and resolves to the exit code. */
  stop(): Promise<number> {
    this.signal("SIGTERM");
    return this.waitForExit();
  }

  async kill(): Promise<void> {
    if (this.process.isRunning) this.signal("SIGKILL");
    await this.process.exited;
  }

  /** Throws if the process has crashed, or if RBAC has denied one of its requests since the previous call. */
  assertHealthy(): void {
    const requests = this.cluster.listRequests(this.user);
    const deniedRequests = requests.slice(this.#checkedRequestCount).filter(isPermissionDenied).map(formatAuditEntry);
    this.#checkedRequestCount = requests.length;
    if (deniedRequests.length > 0 && !this.options.expectForbidden) {
      throw new TerminalError(`RBAC denied requests of Portico:\n${[...new Set(deniedRequests)].join("\n")}`);
    }
    const uncaught = this.logs.some(({ level, msg }) => level === "raw" && msg.includes("Uncaught"));
    if (uncaught || (!this.process.isRunning && !this.#isExitExpected)) throw this.#createExitError();
  }

  #assertRunning(): void {
    this.assertHealthy();
    if (!this.process.isRunning) throw this.#createExitError();
  }

  #createExitError(): Error {
    return new TerminalError(`Portico has exited:\n${this.process.getOutputTail(15)}`);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.process) await this.kill();
  }
}
