/**
 * A client for ngrok's REST API.
 *
 * Guarantees: every request has a timeout and is rate limited. The API key is sent only to the configured origin and
 * appears in no error. A response that cannot be parsed is an error, never an empty list.
 */
import * as v from "valibot";
import type { LeaderContext, ServiceContext } from "../../../lib/mod.ts";
import { getErrorMessage, type JsonRecord, truncate, VERSION } from "../../../lib/util/mod.ts";
import type { Settings } from "../options.ts";
import { redactKeysInString } from "../private_keys.ts";
import { NgrokError } from "./errors.ts";
import { RateLimiter, type Scheduling } from "./rate_limiter.ts";
import type { Collection, Item } from "./resources.ts";

export interface ApiRequest {
  readonly method: "GET" | "POST" | "PATCH" | "DELETE";
  readonly path: string;
  readonly body?: JsonRecord | undefined;
  /** @default LIST_SCHEDULING */
  readonly scheduling?: Scheduling;
}

const LIST_SCHEDULING: Scheduling = { namespace: "", isHighPriority: true };
const MAX_PAGES = 1000;
const MAX_ATTEMPTS_PER_PAGE = 3;
const MAX_PAUSE_MS = 600_000;

const jsonSchema = v.pipe(v.string(), v.parseJson());
const errorBodySchema = v.pipe(
  jsonSchema,
  v.object({
    status_code: v.number(),
    error_code: v.fallback(v.string(), ""),
    msg: v.fallback(v.string(), ""),
    details: v.fallback(v.optional(v.object({ operation_id: v.string() })), undefined),
  }),
);

function parseRetryAfterMs(header: string | null): number | undefined {
  const ms = /^\d+$/.test(header ?? "") ? Number(header) * 1000 : Date.parse(header ?? "") - Date.now();
  return Number.isNaN(ms) ? undefined : Math.min(Math.max(ms, 1000), MAX_PAUSE_MS);
}

export class Client {
  readonly #rateLimiter: RateLimiter;

  constructor(
    private readonly settings: Pick<Settings, "apiUrl" | "ngrokApiKey" | "ngrokRateLimit" | "ngrokTimeout">,
    private readonly context: Pick<ServiceContext, "log" | "metrics">,
  ) {
    this.#rateLimiter = new RateLimiter(settings.ngrokRateLimit);
  }

  /** Sends `request` and returns the resulting item, or `undefined` after a DELETE. Throws an `NgrokError`. */
  async write<T extends Item>(
    { schema }: Collection<T>,
    request: ApiRequest,
    leaderContext: LeaderContext,
  ): Promise<T | undefined> {
    const content = await this.#sendRequest(request, leaderContext);
    return request.method === "DELETE" ? undefined : parseResponse(v.pipe(jsonSchema, schema), content);
  }

  async list<T extends Item>({ path, listKey, schema }: Collection<T>, leaderContext: LeaderContext): Promise<T[]> {
    const pageSchema = v.pipe(jsonSchema, v.looseObject({ next_page_uri: v.nullish(v.string()) }));
    const items: T[] = [];
    const visitedPaths = new Set<string>();
    for (let pagePath = `${path}?limit=100`; !visitedPaths.has(pagePath) && visitedPaths.size < MAX_PAGES;) {
      visitedPaths.add(pagePath);
      const body = parseResponse(pageSchema, await this.#fetchPage(pagePath, leaderContext));
      items.push(...parseResponse(v.nullable(v.array(schema)), body[listKey]) ?? []);
      if (!body.next_page_uri) return items;
      const { pathname, search } = URL.parse(body.next_page_uri, this.settings.apiUrl + path) ?? {};
      if (!pathname?.startsWith("/")) throw new NgrokError(`Cannot list ${path}: next_page_uri is not a URL`);
      pagePath = pathname + search;
    }
    throw new NgrokError(`Cannot list ${path}: a page repeats, or there are more than ${MAX_PAGES} pages`);
  }

  /**
   * Returns the body of the page at `path`. A rate-limited page is retried, because a long list might never complete if
   * it restarted from the first page.
   */
  async #fetchPage(path: string, leaderContext: LeaderContext): Promise<string> {
    for (let attempt = 1;; attempt++) {
      try {
        return await this.#sendRequest({ method: "GET", path }, leaderContext);
      } catch (error) {
        if (!(error instanceof NgrokError && error.retryPolicy === "pause") || attempt === MAX_ATTEMPTS_PER_PAGE) {
          throw error;
        }
      }
    }
  }

  #sendRequest(request: ApiRequest, leaderContext: LeaderContext): Promise<string> {
    return this.#rateLimiter.run(leaderContext.signal, request.scheduling ?? LIST_SCHEDULING, async () => {
      leaderContext.assertLeader();
      const [response, content] = await this.#fetchResponse(request, leaderContext.signal);
      if (response.ok) return content;
      const error = this.#parseError(request, response, content);
      if (error.retryPolicy === "pause") this.#rateLimiter.pause(error.getRetryDelayMs(1));
      throw error;
    });
  }

  async #fetchResponse({ method, path, body }: ApiRequest, signal: AbortSignal): Promise<[Response, string]> {
    const { apiUrl, ngrokApiKey, ngrokTimeout } = this.settings;
    const timeoutSignal = AbortSignal.timeout(Math.ceil(ngrokTimeout));
    let code = "none";
    try {
      const response = await fetch(apiUrl + path, {
        method,
        // When a connection breaks, `fetch` resends a string body, so a POST would create duplicates. A Blob is sent
        // only once and, unlike a stream, has a Content-Length.
        body: body ? new Blob([JSON.stringify(body)]) : null,
        headers: {
          "authorization": `Bearer ${ngrokApiKey}`,
          "ngrok-version": "2",
          "user-agent": `portico/${VERSION}`,
          ...body && { "content-type": "application/json" },
        },
        redirect: "manual",
        signal: AbortSignal.any([signal, timeoutSignal]),
      });
      code = String(response.status);
      return [response, await response.text()];
    } catch (error) {
      signal.throwIfAborted();
      // The cause is only logged: it contains ephemeral ports, so each failure would produce a distinct Event.
      const cause = this.#redactApiKey(getErrorMessage((error as Error).cause ?? error));
      this.context.log.warn("A request to ngrok received no response", { method, path, cause });
      throw new NgrokError(`No response from ${apiUrl}${timeoutSignal.aborted ? ` in ${ngrokTimeout / 1000} s` : ""}`);
    } finally {
      this.context.metrics.registerCounter("portico_ngrok_requests_total", "Calls to ngrok's API", { method, code })();
    }
  }

  #parseError({ method, path }: ApiRequest, { status, headers }: Response, content: string): NgrokError {
    const parsed = v.safeParse(errorBodySchema, content);
    const body = parsed.success ? parsed.output : undefined;
    const serverMessage = body
      ? `${body.msg}${body.error_code && ` [${body.error_code}]`}`
      : "the response is not in ngrok's error format";
    const message = truncate(redactKeysInString(this.#redactApiKey(`HTTP ${status}: ${serverMessage}`)), 800);
    const operationId = this.#redactApiKey(body?.details?.operation_id ?? headers.get("ngrok-operation-id") ?? "");
    this.context.log.info("ngrok rejected a request", { method, path, answer: message, operation: operationId });
    const digits = /^ERR_NGROK_(\d+)$/.exec(body?.error_code ?? "")?.[1];
    return new NgrokError(message, {
      status,
      code: digits ? Number(digits) : undefined,
      isNgrokResponse: parsed.success,
      operationId: truncate(operationId, 100),
      retryAfterMs: parseRetryAfterMs(headers.get("retry-after")),
    });
  }

  /** Returns `content` without the API key, which ngrok quotes when it rejects it. */
  #redactApiKey(content: string): string {
    const { ngrokApiKey } = this.settings;
    return ngrokApiKey ? content.replaceAll(ngrokApiKey, "[the API key]") : content;
  }
}

function parseResponse<S extends v.GenericSchema>(schema: S, value: unknown): v.InferOutput<S> {
  const result = v.safeParse(schema, value);
  if (result.success) return result.output;
  throw new NgrokError(`Cannot parse ngrok's response at ${v.getDotPath(result.issues[0]) ?? "its top level"}`);
}
