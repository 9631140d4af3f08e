/**
 * A loopback proxy between one Portico process and one service. It passes each request to a handler that can inject
 * faults.
 */
import http from "node:http";
import https from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import type { KeyPair } from "../../tests/support/authority.ts";
import { sleep } from "../../tests/support/mod.ts";

export interface ProxyRequest {
  /** The id of the Portico process, counted from 1. */
  readonly instanceId: number;
  readonly service: "kubernetes" | "external";
  readonly verb: "get" | "list" | "watch" | "write";
  readonly method: string;
  readonly url: URL;
  readonly headers: Record<string, string>;
  /** The plural resource name, such as `certificates`. */
  readonly resource: string;
  /** The object's key, as `parseResourcePath` returns it. */
  readonly key: string;
  body: string;
}

export interface ProxyResponse {
  readonly status: number;
  readonly headers: Record<string, string>;
  readonly body: string;
  /** The event stream of an accepted watch, which replaces `body`. */
  readonly stream?: ReadableStream<Uint8Array>;
}

/**
 * Handles `request`, and may call `forward` to send it to the service. Resolving to `undefined` drops the connection.
 */
export type Handler = (
  proxyRequest: ProxyRequest,
  forward: () => Promise<ProxyResponse | undefined>,
) => Promise<ProxyResponse | undefined>;

/** Returns the resource, the name and the key, such as `certificates shop/web`, of the Kubernetes URL path `path`. */
export function parseResourcePath(path: string): { resource: string; name: string; key: string } {
  const [, namespace = "", resource = "", name = ""] =
    /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?/.exec(path) ?? [];
  return { resource, name, key: `${resource} ${namespace}/${decodeURIComponent(name)}` };
}

/** Returns whether the request is a write, other than of an Event or a Lease, on which no compared state depends. */
export const isStateChange = ({ verb, resource }: ProxyRequest): boolean =>
  verb === "write" && resource !== "events" && resource !== "leases";

export class Watch {
  /** The delay of each event. */
  lagMs = 0;
  /** Drops all events. The watch must then be ended, because a later event would hide the loss. */
  dropsEvents = false;
  /** Also drops the server's end of the response, as a broken network path does. */
  dropsClose = false;
  /** Receives each event instead of Portico. */
  onEvent: ((line: string) => void) | undefined;

  constructor(readonly request: ProxyRequest, private readonly response: http.ServerResponse) {}

  /** Writes `last`, and ends the response normally. */
  end(last = ""): void {
    this.dropsEvents = true;
    if (!this.response.writableEnded) this.response.end(last);
  }

  /** Writes `last`, and destroys the connection. */
  abort(last = "\n"): void {
    this.dropsEvents = true;
    if (!this.response.writableEnded) this.response.write(last, () => this.response.destroy());
  }

  async relay(stream: ReadableStream<Uint8Array>): Promise<void> {
    let sent = Promise.resolve();
    for await (const line of createInterface({ input: Readable.from(stream) })) {
      const due = this.lagMs > 0 && sleep(this.lagMs);
      sent = sent.then(async () => {
        await due;
        if (this.dropsEvents) return;
        if (this.onEvent) this.onEvent(line);
        else this.response.write(`${line}\n`);
      });
    }
    await sent;
    if (!this.dropsClose) this.end();
  }
}

export interface ProxyOptions extends Pick<ProxyRequest, "instanceId" | "service"> {
  readonly target: string;
  readonly tls?: { readonly pair: KeyPair; readonly authority: string };
  readonly handle: Handler;
  onWatch(watch: Watch): void;
}

const FORWARDED_HEADERS = ["accept", "authorization", "content-type", "user-agent", "ngrok-version", "retry-after"];
const filterHeaders = (headers: Iterable<[string, unknown]>) =>
  Object.fromEntries([...headers].filter(([name]) => FORWARDED_HEADERS.includes(name))) as Record<string, string>;

export class FaultProxy implements Disposable {
  readonly watches = new Set<Watch>();
  readonly sockets = new Set<Socket>();
  url = "";
  readonly #server: http.Server;
  /** Each proxy has its own client, because one connection to the API server carries at most 100 watches. */
  readonly #client: Deno.HttpClient;

  constructor(private readonly options: ProxyOptions) {
    this.#server = options.tls ? https.createServer(options.tls.pair) : http.createServer();
    this.#client = Deno.createHttpClient({ caCerts: options.tls ? [options.tls.authority] : [] });
    this.#server.keepAliveTimeout = 0;
    this.#server.on("request", (request, response) => this.#serve(request, response).catch(() => response.destroy()));
    this.#server.on(options.tls ? "secureConnection" : "connection", (socket: Socket) => {
      this.sockets.add(socket.setNoDelay().once("close", () => this.sockets.delete(socket)));
    });
  }

  async listen(): Promise<this> {
    await new Promise<void>((resolve) => this.#server.listen(0, "127.0.0.1", resolve));
    this.url = `${this.options.tls ? "https" : "http"}://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    return this;
  }

  async #serve(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const proxyRequest = await this.#readRequest(request);
    const closed = new AbortController();
    // A write continues after its sender has disconnected, as on a real network.
    if (proxyRequest.verb === "watch") response.once("close", () => closed.abort());
    const proxyResponse = await this.options.handle(
      proxyRequest,
      () => this.#forward(proxyRequest, closed.signal).catch(() => undefined),
    );
    if (!proxyResponse) return void response.destroy();
    response.writeHead(proxyResponse.status, proxyResponse.headers);
    if (!proxyResponse.stream) return void response.end(proxyResponse.body);
    response.flushHeaders();
    const watch = new Watch(proxyRequest, response);
    closed.signal.throwIfAborted();
    closed.signal.addEventListener("abort", () => this.watches.delete(watch));
    this.watches.add(watch);
    this.options.onWatch(watch);
    await watch.relay(proxyResponse.stream);
  }

  async #readRequest(request: http.IncomingMessage): Promise<ProxyRequest> {
    const { instanceId, service, target } = this.options;
    const { method = "GET" } = request;
    const url = new URL(target + request.url);
    const { resource, key } = service === "kubernetes"
      ? parseResourcePath(url.pathname)
      : { resource: "", key: url.pathname };
    const read = url.searchParams.has("watch") ? "watch" : url.searchParams.has("limit") ? "list" : "get";
    const [verb, headers] = [
      method === "GET" ? read : "write",
      filterHeaders(Object.entries(request.headers)),
    ] as const;
    return { instanceId, service, verb, method, url, headers, resource, key, body: await text(request) };
  }

  async #forward({ verb, method, url, headers, body }: ProxyRequest, signal: AbortSignal): Promise<ProxyResponse> {
    const response = await fetch(url, {
      method,
      headers: { ...headers, "accept-encoding": "identity" },
      body: body || null,
      signal,
      client: this.#client,
    });
    const proxyResponse = { status: response.status, headers: filterHeaders(response.headers), body: "" };
    if (verb === "watch" && response.ok) return { ...proxyResponse, stream: response.body! };
    return { ...proxyResponse, body: await response.text() };
  }

  [Symbol.dispose](): void {
    this.#server.close();
    this.#client.close();
    for (const socket of this.sockets) socket.destroy();
  }
}
