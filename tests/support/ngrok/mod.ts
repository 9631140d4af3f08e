/**
 * A strict fake of ngrok's API on loopback. It does not forward traffic.
 *
 * ```ts
 * await using ngrok = new FakeNgrok();
 * await using portico = await startPortico(cluster, ["--controllers=ngrok", ...ngrok.flags], { env: ngrok.env });
 * ngrok.afterEachCall.add((call) => assert(ngrok.getAll("endpoints").every(isProtected), call.path));
 * ```
 *
 * @module
 */
import type { Json } from "../api.ts";
import { Account } from "./account.ts";
import { assertRequest, NgrokApiError } from "./api_error.ts";

export { isAddressAllowed } from "./account.ts";
export { NgrokApiError };

export interface RecordedRequest {
  method: string;
  /** The path, including the query string. */
  path: string;
  body: Json;
  headers: Headers;
  /** The arrival time, from `performance.now()`. */
  at: number;
  status?: number;
  reply?: Json;
}

/** Intercepts a request. It may throw an `NgrokApiError`, hang, or discard the response that `proceed` returns. */
export type Interceptor = (call: RecordedRequest, proceed: () => Response) => Response | Promise<Response>;

export interface NgrokOptions {
  /** The number of requests allowed in a rolling minute. @default 120, which is ngrok's limit */
  rateLimit?: number;
}

export class FakeNgrok extends Account implements AsyncDisposable {
  readonly key = `2fake_${crypto.randomUUID().replaceAll("-", "")}`;
  readonly url: string;
  /** Every HTTP request, in order of arrival. */
  readonly calls: RecordedRequest[] = [];
  /** Hooks that run after a request is handled and before its response is sent. Their exceptions go to `errors`. */
  readonly afterEachCall = new Set<(call: RecordedRequest) => void>();
  readonly errors: unknown[] = [];
  intercept: Interceptor | undefined;
  rateLimit: number;
  readonly #acceptedTimes: number[] = [];
  readonly #server: Deno.HttpServer<Deno.NetAddr>;
  readonly #closing = Promise.withResolvers<Response>();

  constructor({ rateLimit = 120 }: NgrokOptions = {}) {
    super();
    this.rateLimit = rateLimit;
    this.#server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (request) => this.#serve(request));
    this.origin = this.url = `http://127.0.0.1:${this.#server.addr.port}`;
  }

  /** The flags that direct Portico to this fake, with a rate limit below `rateLimit`. */
  get flags(): string[] {
    const rateLimitFlags = this.rateLimit === 120 ? [] : [`--ngrok-rate-limit=${Math.floor(this.rateLimit * 0.9)}`];
    return [`--api-url=${this.url}`, ...rateLimitFlags];
  }

  get env(): Record<string, string> {
    return { NGROK_API_KEY: this.key, NGROK_API_ADDR: this.url };
  }

  getWrites(): RecordedRequest[] {
    return this.calls.filter(({ method }) => method !== "GET");
  }

  /** Executes a request as ngrok's dashboard would: validated, but not recorded or rate limited. Returns its body. */
  sendDashboardRequest(method: string, path: string, body?: Json): Json {
    return structuredClone(this.handleRequest(method, path, body)[1]);
  }

  async #serve(request: Request): Promise<Response> {
    const { pathname, search } = new URL(request.url);
    const { method, headers } = request;
    const call: RecordedRequest = { method, path: pathname + search, headers, body: undefined, at: performance.now() };
    const content = await request.text().catch(() => "");
    this.calls.push(call);
    try {
      if (content) call.body = parseBody(content);
      const proceed = () => this.#executeRequest(call);
      return await Promise.race([this.intercept ? this.intercept(call, proceed) : proceed(), this.#closing.promise]);
    } catch (error) {
      return this.#respondWithError(call, error);
    }
  }

  #executeRequest(call: RecordedRequest): Response {
    try {
      this.#validateRequest(call);
      return sendResponse(call, ...this.handleRequest(call.method, call.path, call.body));
    } catch (error) {
      return this.#respondWithError(call, error);
    } finally {
      for (const hook of this.afterEachCall) {
        try {
          hook(call);
        } catch (hookError) {
          this.errors.push(hookError);
        }
      }
    }
  }

  #validateRequest({ headers, body, at }: RecordedRequest): void {
    const key = headers.get("authorization")?.replace(/^Bearer /, "");
    assertRequest(key, 200, "The request has no API key", 401);
    assertRequest(key === this.key, 202, `The API key '${key}' is not valid`, 403);
    assertRequest(headers.get("ngrok-version") === "2", undefined, "The header Ngrok-Version must be 2");
    const isJson = headers.get("content-type")?.startsWith("application/json");
    assertRequest(body === undefined || isJson, undefined, "The Content-Type must be application/json", 415);
    assertRequest(body === undefined || headers.has("content-length"), undefined, "The Content-Length is missing", 411);
    assertRequest(at - (this.#acceptedTimes.at(-this.rateLimit) ?? -Infinity) >= 60_000, 226, "Too many requests", 429);
    this.#acceptedTimes.push(at);
  }

  #respondWithError(call: RecordedRequest, error: unknown): Response {
    if (!(error instanceof NgrokApiError)) this.errors.push(error);
    const apiError = error instanceof NgrokApiError
      ? error
      : new NgrokApiError(undefined, `The fake failed: ${error}`, 500);
    return sendResponse(call, apiError.status, apiError.toResponseBody(`op_${this.calls.length}`));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#closing.resolve(new Response(null, { status: 503 }));
    await this.#server.shutdown();
  }
}

function parseBody(content: string): Json {
  try {
    return JSON.parse(content);
  } catch {
    throw new NgrokApiError(undefined, "The body is not JSON");
  }
}

function sendResponse(call: RecordedRequest, status: number, responseBody: Json): Response {
  Object.assign(call, { status, reply: responseBody });
  return status === 204 ? new Response(null, { status }) : Response.json(responseBody, { status });
}
