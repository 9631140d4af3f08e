/** The network that a harness's processes share: their proxies, the current fault and the monitor. */
import type { Cluster, Json } from "../../tests/support/mod.ts";
import type { ExternalService } from "./examples.ts";
import { Monitor } from "./monitor.ts";
import { FaultProxy, type Handler, isStateChange, type ProxyRequest, type ProxyResponse, type Watch } from "./proxy.ts";

export class Network {
  readonly monitor = new Monitor();
  /** The handler for every request, if a fault is active. */
  fault: Handler | undefined;
  /** The number of injected faults. A case that injects none fails. */
  faultCount = 0;
  /** Runs after each create and each write to the external service, before Portico receives the response. */
  checkInvariants: ((request: ProxyRequest) => Promise<void>) | undefined;
  readonly #proxies = new Set<FaultProxy>();
  #onWatch: ((watch: Watch) => void) | undefined;
  #externalQueueTail: Promise<unknown> = Promise.resolve();

  constructor(private readonly cluster: Cluster, private readonly external: ExternalService | undefined) {}

  get watches(): Watch[] {
    return [...this.#proxies].flatMap(({ watches }) => [...watches]);
  }

  get connections(): number {
    return [...this.#proxies].reduce((sum, { sockets }) => sum + sockets.size, 0);
  }

  /**
   * Starts the proxies for `instanceId`, adds them to `cleanup`, and resolves to the settings that make Portico use
   * them.
   */
  async connect(
    instanceId: number,
    cleanup: AsyncDisposableStack,
  ): Promise<{ server: string; env: Record<string, string> }> {
    const { cluster, external } = this;
    const startProxy = async (service: ProxyRequest["service"], target: string, overrides = {}) => {
      const onWatch = (watch: Watch) => this.#onWatch?.(watch);
      const proxy = cleanup.use(
        new FaultProxy({ instanceId, service, target, handle: this.#handle, onWatch, ...overrides }),
      );
      this.#proxies.add(cleanup.adopt(proxy, () => void this.#proxies.delete(proxy)));
      return (await proxy.listen()).url;
    };
    const tls = { pair: await cluster.authority.issueServerCertificate(), authority: cluster.authority.cert };
    return {
      server: await startProxy("kubernetes", cluster.server, { tls }),
      env: external?.getEnv(await startProxy("external", external.url)) ?? {},
    };
  }

  /** Calls `action` for every open watch, and for each watch that opens before `clearFaults`. */
  forEachWatch(action: (watch: Watch) => void): void {
    this.#onWatch = action;
    this.watches.forEach(action);
  }

  /** Stops injecting faults. A watch with `dropsEvents` keeps it, until Portico or the case ends that watch. */
  clearFaults(): void {
    this.fault = this.#onWatch = undefined;
    for (const watch of this.watches) Object.assign(watch, { lagMs: 0, onEvent: undefined });
  }

  /**
   * Counts a fault, and returns an error response with `status` and `headers` in the format of the requested service.
   */
  buildRejection({ service }: ProxyRequest, status: number, headers: Record<string, string> = {}): ProxyResponse {
    this.faultCount++;
    const own = service === "external"
      ? this.external!.buildErrorResponse(status)
      : { body: buildFailureStatus(status), headers: {} };
    const all = { "content-type": "application/json", ...own.headers, ...headers };
    return { status, headers: all, body: JSON.stringify(own.body) };
  }

  readonly #handle: Handler = async (request, forward) => {
    const serve = () =>
      request.service === "external" && request.verb === "write"
        ? this.#serveExternal(request, forward)
        : this.#serve(request, forward);
    this.monitor.onRequest(request);
    const response = await (this.fault ? this.fault(request, serve) : serve());
    this.monitor.onResponse(request, response);
    return response;
  };

  readonly #serve: Handler = async (request, forward) => {
    const response = await forward();
    if (response && request.service === "kubernetes") this.monitor.onServerResponse(request, response);
    if (response?.status === 201 && isStateChange(request)) await this.checkInvariants?.(request);
    return response;
  };

  /** Serialises writes to the external service, so that every intermediate state is checked. */
  readonly #serveExternal: Handler = (request, forward) =>
    this.withExternalLock(async () => {
      const before = this.external!.listObjects();
      const response = await forward();
      this.monitor.onExternalWrite(before, this.external!.listObjects());
      await this.checkInvariants?.(request);
      return response;
    });

  withExternalLock<T>(action: () => T | Promise<T>): Promise<T> {
    const result = this.#externalQueueTail.then(action);
    this.#externalQueueTail = result.catch(() => {});
    return result;
  }
}

export function buildFailureStatus(code: number): Json {
  return { apiVersion: "v1", kind: "Status", status: "Failure", code, message: `the proxy injected status ${code}` };
}

/** Ends `watch` with a 410 error event, so that Portico must relist. */
export function expireWatch(watch: Watch): void {
  watch.end(`${JSON.stringify({ type: "ERROR", object: { ...buildFailureStatus(410), reason: "Expired" } })}\n`);
}
