/** One run of one scenario by one contender, on its own control plane. */
import { fileURLToPath } from "node:url";
import { Api, formatRef } from "../../tests/support/api.ts";
import { type Cluster, type Json, Process, sleep, waitUntil } from "../../tests/support/mod.ts";
import { ADMIN_RBAC_MANIFESTS, grantPermissions } from "../../tests/support/rbac.ts";
import { startLatencyRelay } from "./latency_relay.ts";
import type { FloorJob, FloorRequest, FloorSettings } from "./floor.ts";
import { getTimestampMs, Observer, type ObserverOptions } from "./observer.ts";
import { MonitoredProcess, waitUntilServerIdle } from "./monitored_process.ts";
import type { Scenario } from "./scenario.ts";

export type Contender =
  | { type: "portico" | "original"; name: string; command: string[] }
  | { type: "floor"; name: string; settings: FloorSettings };

export interface StartOptions {
  /** Flags in addition to the scenario's, for values that are known only at run time, such as a fake's address. */
  flags?: string[];
  env?: Record<string, string>;
  /**
   * Returns the objects that the floor writes, in order. One with a `status` is written to that subresource. Other
   * contenders ignore this option.
   */
  buildNecessaryWrites?: () => Json[];
}

const PORTICO_FLAGS = ["--leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0"];

export class Trial implements AsyncDisposable {
  /** Resources that are disposed of when the trial ends. */
  readonly cleanup = new AsyncDisposableStack();
  readonly #existing = new Set<string>();
  #startCount = 0;

  constructor(
    readonly cluster: Cluster,
    readonly scenario: Scenario,
    readonly contender: Contender,
    readonly size: number,
  ) {}

  /**
   * Creates the namespaces of `objects`, and then `objects` concurrently, as the administrator. Resolves to the stored
   * objects.
   */
  async create(objects: Json[]): Promise<Json[]> {
    for (const namespace of new Set(objects.map(({ metadata }) => metadata.namespace))) {
      if (namespace) await this.cluster.createNamespace(namespace);
    }
    const stored: Json[] = [];
    const pending = objects.entries();
    await Promise.all(Array.from({ length: 16 }, async () => {
      for (const [index, object] of pending) stored[index] = await this.cluster.create(object);
    }));
    for (const object of stored) this.#existing.add(formatRef(object));
    return stored;
  }

  /**
   * Resolves to an HTTP/1.1 administrator client for timed edits. Over HTTP/2, most of Deno's requests are delayed by
   * 40 ms.
   */
  async createEditClient(): Promise<Api> {
    const { server, authority } = this.cluster;
    const client = this.cleanup.use(Deno.createHttpClient({ caCerts: [authority.cert], http2: false }));
    const authorization = `Bearer ${await this.cluster.createToken()}`;
    return new Api((path, init) =>
      fetch(server + path, { ...init, headers: { authorization, ...init?.headers }, client })
    );
  }

  async observe(kind: string, options?: ObserverOptions): Promise<Observer> {
    return this.cleanup.use(await Observer.start(this.cluster, kind, options));
  }

  /** Starts the contender with a new service account that has every permission. */
  async start({ flags = [], env, buildNecessaryWrites }: StartOptions = {}): Promise<MonitoredProcess> {
    const { cluster, contender, scenario } = this;
    const account = await grantPermissions(cluster, `contender-${++this.#startCount}`, ADMIN_RBAC_MANIFESTS);
    const { server } = scenario.roundTripMs
      ? this.cleanup.use(startLatencyRelay(cluster.server, scenario.roundTripMs))
      : cluster;
    await waitUntilServerIdle(cluster);
    if (contender.type === "floor") {
      return this.#startFloor(account.user, server, contender.settings, buildNecessaryWrites!());
    }
    const porticoArgs = contender.type === "portico"
      ? [`--controllers=${scenario.controller}`, ...PORTICO_FLAGS, ...scenario.porticoFlags ?? []]
      : [];
    const options = { env: { KUBECONFIG: await cluster.writeKubeconfig({ ...account, server }), ...env } };
    const startedAt = getTimestampMs();
    const process = new Process([...contender.command, ...porticoArgs, ...scenario.flags ?? [], ...flags], options);
    return new MonitoredProcess(this.cleanup.use(process), startedAt, cluster, account.user);
  }

  /** Starts the contender, and resolves to its resident memory in megabytes after it has been idle for ten seconds. */
  async measureIdleMemory(): Promise<number> {
    const monitored = await this.start();
    await monitored.waitUntilIdle();
    await sleep(10_000);
    const megabytes = monitored.getMemoryMegabytes("VmRSS");
    await monitored.stop();
    return megabytes;
  }

  async #startFloor(user: string, server: string, settings: FloorSettings, objects: Json[]): Promise<MonitoredProcess> {
    const { cluster } = this;
    const requests: FloorRequest[] = [];
    for (const object of objects) {
      const exists = this.#existing.has(formatRef(object));
      this.#existing.add(formatRef(object));
      const path = await cluster.getPath(
        exists ? object : { ...object, metadata: { namespace: object.metadata.namespace } },
      );
      const query = "?fieldManager=floor&fieldValidation=Ignore";
      requests.push({
        method: exists ? "PATCH" : "POST",
        path: path + (object.status ? "/status" : "") + query,
        body: JSON.stringify(object),
      });
    }
    const access = { server, authority: cluster.authority.cert, token: await cluster.createToken(user) };
    const job = cluster.writeFile(
      "floor.json",
      JSON.stringify({ ...access, ...settings, requests } satisfies FloorJob),
    );
    const script = fileURLToPath(import.meta.resolve("./floor.ts"));
    const process = this.cleanup.use(
      new Process([Deno.execPath(), "run", "--quiet", "--no-config", "-RN", script, job]),
    );
    await waitUntil(() => process.output.length > 0);
    return new MonitoredProcess(process, Number(process.output[0]), cluster, user);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.cleanup.disposeAsync();
  }
}
