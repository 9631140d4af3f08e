/**
 * Sends HTTP requests to the API server. Uses `node:https`, because `fetch` cannot set a TLS server name or skip
 * verification per client.
 *
 * Guarantees: every attempt has a timeout; the number of concurrent requests is limited, except for urgent requests and
 * streams; `Retry-After` is honoured; a 401 response is retried once with reloaded credentials; `assertLeader` runs
 * immediately before each attempt.
 * Throws `ApiError` for an error status, `ConnectionError` for a missing response, and `ConfigError` for unusable
 * credentials.
 */
import { Buffer } from "node:buffer";
import http from "node:http";
import https from "node:https";
import { getCACertificates } from "node:tls";
import pLimit from "p-limit";
import { sleep } from "../util/clock.ts";
import { isJsonEqual } from "../util/json.ts";
import { getErrorMessage } from "../util/strings.ts";
import { VERSION } from "../util/version.ts";
import { AdaptiveLimiter, MAX_BACKLOG_IN_FLIGHT } from "./adaptive_limiter.ts";
import { Credentials, type Identity } from "./credentials.ts";
import { ApiError, ConfigError, ConnectionError } from "./errors.ts";
import type { Connection } from "./kubeconfig.ts";
import { getProxyFromEnvironment } from "./proxy.ts";

export interface RequestOptions {
  /** @default 60 s, the server's own limit */
  readonly timeoutMs?: number | undefined;
  /** Aborts the delay that `Retry-After` requests. */
  readonly signal?: AbortSignal | undefined;
  /** Throws if the process has lost leadership, so that the request is not sent. */
  readonly assertLeader?: (() => void) | undefined;
  /**
   * If set, the request bypasses the concurrency limit and is not retried after `Retry-After`, as a Lease renewal
   * requires.
   */
  readonly urgent?: boolean | undefined;
  /** If set, the request has low priority and is subject to the adaptive concurrency limit. */
  readonly isBacklog?: boolean | undefined;
  /** Resolves when an edit depends on this low-priority request, which then bypasses the adaptive limit. */
  readonly promoted?: Promise<void> | undefined;
}

export interface Request extends RequestOptions {
  readonly method: string;
  readonly path: string;
  readonly accept?: string | undefined;
  readonly body?: { readonly type: string; readonly text: string } | undefined;
  /** Receives each chunk of a successful response's body. If set, `signal` also aborts the request. */
  readonly onChunk?: (text: string) => void;
}

interface RawResponse {
  readonly code: number;
  readonly text: string;
  readonly retryAfterSeconds: number;
}

const MAX_IN_FLIGHT = 32;
const MAX_RETRIES = 10;
const MAX_RETRY_AFTER_SECONDS = 60;

function toApiError({ code, text }: RawResponse): ApiError {
  try {
    return ApiError.from(code, JSON.parse(text));
  } catch {
    return ApiError.from(code, text);
  }
}

function parseServer(server: string): URL {
  const url = URL.parse(server.includes("://") ? server.trim() : `https://${server.trim()}`);
  if (url?.protocol === "https:" || url?.protocol === "http:") return url;
  throw new ConfigError(`Cannot use the cluster's server address: it is not an HTTP URL. Check the kubeconfig`);
}

export class Transport {
  readonly server: URL;
  /** Called with the method and status code of every attempt, for metrics. */
  onResponse: (method: string, code: string) => void = () => {};
  readonly #credentials: Credentials;
  readonly #limit = pLimit(MAX_IN_FLIGHT);
  /** A slow request releases its slot in the adaptive limiter, so this limit also bounds those requests. */
  readonly #backlogLimit = pLimit(MAX_BACKLOG_IN_FLIGHT);
  readonly #adaptiveLimiter = new AdaptiveLimiter();
  #pool: { identity: Identity; options: Promise<https.RequestOptions & { agent: http.Agent }> } | undefined;

  constructor(private readonly connection: Connection) {
    this.server = parseServer(connection.cluster.server);
    this.#credentials = new Credentials(connection);
  }

  /** Sends `request` and resolves to the body of the successful response. */
  async send(request: Request): Promise<string> {
    for (let retries = 0;; retries++) {
      const identity = this.#credentials.getIdentity();
      const attempt = async (): Promise<RawResponse> =>
        this.#sendOnce(request, await this.#getConnectOptions(await identity));
      const response = await this.#runLimited(request, attempt);
      if (response.code < 300) return response.text;
      if (response.code === 401) this.#credentials.invalidate(identity);
      if (response.code === 401 && retries === 0) continue;
      const throttled = (response.code === 429 || response.code >= 500) && response.retryAfterSeconds >= 0;
      if (!throttled || request.urgent || retries >= MAX_RETRIES) throw toApiError(response);
      await sleep(Math.min(response.retryAfterSeconds, MAX_RETRY_AFTER_SECONDS) * 1000, request.signal);
      request.signal?.throwIfAborted();
    }
  }

  #runLimited(request: Request, attempt: () => Promise<RawResponse>): Promise<RawResponse> {
    const { urgent, onChunk, isBacklog, promoted, method, path } = request;
    if (urgent) return this.#adaptiveLimiter.runUrgent(attempt);
    if (onChunk) return attempt();
    if (!isBacklog) return this.#limit(attempt);
    const resource = /\/v\d\w*\/(?:namespaces\/[^/]+\/)?(\w+)/.exec(path)?.[1];
    return this.#adaptiveLimiter.run(`${method} ${resource}`, () => this.#backlogLimit(attempt), promoted);
  }

  /** Records that a user edited an object, which reduces the concurrency of low-priority requests. */
  recordEdit(): void {
    this.#adaptiveLimiter.recordEdit();
  }

  async close(): Promise<void> {
    await this.#pool?.options.then(({ agent }) => agent.destroy(), () => {});
  }

  /**
   * Resolves to the connection options for `identity`. A changed identity gets a new connection pool, and requests on
   * the previous pool run to completion.
   */
  #getConnectOptions(identity: Identity): Promise<https.RequestOptions & { agent: http.Agent }> {
    const pool = this.#pool;
    if (pool && (pool.identity === identity || isJsonEqual(pool.identity, identity))) {
      pool.identity = identity;
      return pool.options;
    }
    pool?.options.then(({ agent }) => closeIdleSockets(agent), () => {});
    return (this.#pool = { identity, options: this.#createConnectOptions(identity) }).options;
  }

  async #createConnectOptions({ headers, tls }: Identity): Promise<https.RequestOptions & { agent: http.Agent }> {
    const { skipTLSVerify, tlsServerName, proxyUrl } = this.connection.cluster;
    const isHttps = this.server.protocol === "https:";
    const agent = await createAgent(isHttps, proxyUrl || getProxyFromEnvironment(this.server));
    // An agent serves one server and one identity, so a constant pool key avoids hashing the certificates per request.
    agent.getName = () => "api";
    return {
      agent,
      protocol: this.server.protocol,
      host: this.server.hostname.replace(/[[\]]/g, ""),
      port: this.server.port || (isHttps ? 443 : 80),
      // Like kubectl, send no credentials over plain HTTP.
      headers: { ...isHttps && headers, "User-Agent": `portico/${VERSION}` },
      ...tls,
      // If the kubeconfig has no CA certificate, kubectl trusts the system's certificates.
      ...isHttps && !tls.ca && !skipTLSVerify && { ca: [...getCACertificates(), ...getCACertificates("system")] },
      ...tlsServerName && { servername: tlsServerName },
      rejectUnauthorized: !skipTLSVerify,
    };
  }

  #sendOnce(request: Request, options: https.RequestOptions & { agent: http.Agent }): Promise<RawResponse> {
    const { method, body, onChunk, signal, timeoutMs = 60_000 } = request;
    request.assertLeader?.();
    if (onChunk) signal?.throwIfAborted();
    const headers = {
      ...options.headers,
      Accept: request.accept ?? "application/json",
      // Without `Content-Length`, the body of a DELETE is sent unframed and its preconditions are lost.
      ...body && { "Content-Type": body.type, "Content-Length": Buffer.byteLength(body.text) },
    };
    const path = this.server.pathname.replace(/\/$/, "") + request.path;
    return new Promise((resolve, reject) => {
      const outgoing = (options.protocol === "https:" ? https : http).request({ ...options, method, path, headers });
      let isPending = true;
      const finish = (code: string): boolean => {
        if (!isPending) return false;
        clearTimeout(deadline);
        if (onChunk) signal?.removeEventListener("abort", abort);
        this.onResponse(method, code);
        return !(isPending = false);
      };
      const fail = (error: unknown): void => {
        if (!finish("<error>")) return;
        outgoing.destroy();
        reject(error);
      };
      const runOrFail = (step: () => void): void => {
        try {
          step();
        } catch (error) {
          fail(error);
        }
      };
      const failConnection = (cause: unknown): void =>
        fail(new ConnectionError(getErrorMessage(cause) || "no connection", { cause }));
      const abort = (): void => fail(signal?.reason);
      // `AbortSignal.timeout` cannot be cancelled, so it would retain one timer per completed request.
      const deadline = setTimeout(() => {
        // The network path may have failed, which would also affect the idle connections.
        closeIdleSockets(options.agent);
        fail(new ConnectionError(`no response within ${Math.round(timeoutMs / 1000)} s`, { timedOut: true }));
      }, timeoutMs);
      if (onChunk) signal?.addEventListener("abort", abort);
      // Leadership can end during a TLS handshake, or before Deno resends a request from a broken connection on a new
      // one.
      outgoing.on("socket", (socket) => {
        if (!outgoing.reusedSocket) socket.once("secureConnect", () => runOrFail(() => request.assertLeader?.()));
      });
      outgoing.on("error", failConnection).on("response", (incoming) => {
        const code = incoming.statusCode ?? 0;
        let text = "";
        incoming.setEncoding("utf8").on("error", failConnection).on("data", (chunk: string) => {
          runOrFail(() => {
            if (!onChunk || code >= 300) text += chunk;
            else if (isPending) onChunk(chunk);
          });
        }).on("end", () => {
          const retryAfterSeconds = Number.parseInt(incoming.headers["retry-after"] ?? "");
          if (finish(String(code))) resolve({ code, text, retryAfterSeconds });
        });
      });
      outgoing.end(body?.text);
    });
  }
}

async function createAgent(isHttps: boolean, proxy: string | undefined): Promise<http.Agent> {
  const options = { keepAlive: true };
  if (!proxy) return isHttps ? new https.Agent(options) : new http.Agent(options);
  if (!/^(https?|socks(4a?|5h?)?):$/.test(URL.parse(proxy)?.protocol ?? "") || /%(?![\da-f]{2})/i.test(proxy)) {
    throw new ConfigError(
      "Cannot use the proxy: its address is not a URL that starts with http, https or socks5, with any password " +
        "percent-encoded. Check proxy-url and HTTPS_PROXY",
    );
  }
  if (proxy.startsWith("socks")) {
    // kubectl delegates name resolution to a SOCKS proxy.
    return new (await import("socks-proxy-agent")).SocksProxyAgent(proxy.replace(/^socks5:/, "socks5h:"), options);
  }
  return new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, options);
}

function closeIdleSockets(agent: http.Agent): void {
  for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}
