/**
 * One Portico process behind its own proxies. It reuses the harness's account, because it is started hundreds of times.
 */
import assert from "node:assert/strict";
import { assertNoPendingWork } from "../../tests/support/idle.ts";
import { type MetricSamples, scrapeMetrics } from "../../tests/support/metrics.ts";
import { findFreePort, Process } from "../../tests/support/mod.ts";
import { TerminalError } from "../../tests/support/wait.ts";
import type { Account } from "./account.ts";
import type { Network } from "./network.ts";

export interface InstanceOptions {
  readonly network: Network;
  readonly account: Account;
  readonly command: readonly string[];
  readonly flags: readonly string[];
}

let instanceCount = 0;

export class Instance implements AsyncDisposable {
  readonly id = ++instanceCount;
  process!: Process;
  readonly #metricsAddress = `127.0.0.1:${findFreePort()}`;
  readonly #cleanup = new AsyncDisposableStack();
  /** The controllers that have neither drained their initial backlog nor become a standby. */
  readonly #pendingControllers = new Set<string>();
  #unexpectedError: string | undefined;
  #exitCode: number | undefined;

  static async start({ network, account, command, flags }: InstanceOptions): Promise<Instance> {
    const instance = new Instance();
    const { server, env } = await network.connect(instance.id, instance.#cleanup);
    const listenerFlags = [`--metrics-addr=${instance.#metricsAddress}`, "--health-probe-bind-address=0"];
    const usesLeaderElection = flags.some((flag) => flag.startsWith("--lease-duration"));
    for (const name of flags[0]!.replace("--controllers=", "").split(",")) instance.#pendingControllers.add(name);
    instance.process = instance.#cleanup.use(
      new Process([...command, "run", ...flags, ...listenerFlags, `--leader-election=${usesLeaderElection}`], {
        env: { ...env, KUBECONFIG: await account.writeKubeconfig(server) },
        onLine: (line) => instance.#parseLogLine(line),
      }),
    );
    instance.process.exited.then((code) => instance.#exitCode = code);
    return instance;
  }

  #parseLogLine(line: string): void {
    if (Deno.env.get("TEST_LOGS")) console.error(`#${this.id} ${line}`);
    if (!line.startsWith("{")) return;
    const { msg, controller, stack } = JSON.parse(line);
    if (msg === "Controller started") this.#pendingControllers.add(controller);
    if (msg === "Caught up" || msg === "Standing by") this.#pendingControllers.delete(controller);
    this.#unexpectedError ??= stack;
  }

  assertAlive(): void {
    if (this.#exitCode !== undefined) {
      throw new TerminalError(`Portico has exited with code ${this.#exitCode}:\n${this.process.getOutputTail(15)}`);
    }
    if (this.#unexpectedError) {
      throw new TerminalError(`Portico logged an unexpected error: ${this.#unexpectedError}`);
    }
  }

  getMetrics(): Promise<MetricSamples> {
    return scrapeMetrics(this.#metricsAddress);
  }

  async assertIdle(): Promise<void> {
    assert(this.#pendingControllers.size === 0, `Portico has not caught up with ${[...this.#pendingControllers]}`);
    assertNoPendingWork(await this.getMetrics());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#cleanup.disposeAsync();
  }
}
