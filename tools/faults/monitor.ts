/** Inspects every request and the server's response, and records each violation of an invariant. */
import type { Json } from "../../tests/support/mod.ts";
import { TerminalError } from "../../tests/support/wait.ts";
import { isStateChange, type ProxyRequest, type ProxyResponse } from "./proxy.ts";
import { getExternalKey } from "./state.ts";

/** A retry storm is more than `maxRequestCount` failed requests, lists or watches for one URL within `windowMs`. */
const RETRY_STORM_LIMIT = { maxRequestCount: 25, windowMs: 5000 };
const TRACE_LINES = 40;

export class Monitor {
  /** The uids of objects that Portico does not own. */
  readonly foreign = new Set<string>();
  /** The keys of the user's own objects. Portico may write their status, but never delete them. */
  readonly inputs = new Set<string>();
  /** The keys that Portico may still create, each once. It is `undefined` if the baseline implies no restriction. */
  mayCreate: Set<string> | undefined;
  mayDelete = true;
  /** The body of Portico's most recent apply, by object key. */
  readonly applied = new Map<string, string>();
  /** `false` while the API server restarts, because it denies every request until it has loaded the roles. */
  isRbacReady = true;
  writeCount = 0;
  /** The id of the instance that last wrote a Lease. */
  leader: number | undefined;
  readonly trace: string[] = [];
  readonly #violations = new Set<string>();
  readonly #candidates = new Set<number>();
  readonly #recent = new Map<string, number[]>();
  readonly #notBefore = new Map<string, number>();

  recordViolation(message: string): void {
    this.#violations.add(message);
  }

  assertNoViolations(): void {
    if (this.#violations.size > 0) throw new TerminalError([...this.#violations].slice(0, 5).join("\n"));
  }

  addTraceLine(line: string): void {
    if (this.trace.push(`${new Date().toISOString().slice(14, 23)} ${line}`) > TRACE_LINES) this.trace.shift();
  }

  /** Called when Portico has sent `request`. */
  onRequest(request: ProxyRequest): void {
    if (performance.now() < (this.#notBefore.get(getRequestId(request)) ?? 0)) {
      this.recordViolation(`Retry-After was not honoured: ${formatRequest(request)}`);
    }
    if (request.resource === "leases") this.#candidates.add(request.instanceId);
    if (request.verb !== "write" || request.resource === "leases") return;
    this.writeCount++;
    if (request.method === "DELETE" && !this.mayDelete) {
      this.recordViolation(`Portico sent a forbidden deletion: ${formatRequest(request)}`);
    }
    if (isStateChange(request) && this.#candidates.has(request.instanceId) && this.leader !== request.instanceId) {
      this.recordViolation(`A process wrote without the Lease: ${formatRequest(request)}`);
    }
  }

  /** Called before Portico receives `response`, which is `undefined` if the connection is dropped. */
  onResponse(request: ProxyRequest, response: ProxyResponse | undefined): void {
    const failed = !response || response.status >= 400;
    if (isStateChange(request) || (failed && !(request.verb === "list" && response?.status === 404))) {
      this.addTraceLine(`#${request.instanceId} ${formatRequest(request)}: ${response?.status ?? "dropped"}`);
    }
    // All Events share one URL and have a few attempts each, and a Lease is renewed at a fixed interval.
    if (request.verb === "write" && !isStateChange(request)) return;
    const now = performance.now();
    const retryAfterSeconds = Number(response?.headers["retry-after"]);
    // Outside the baseline's stages, two owners may send the same write for an object that they share.
    if (retryAfterSeconds && request.verb === "write" && this.mayCreate) {
      this.#notBefore.set(getRequestId(request), now + retryAfterSeconds * 950);
    }
    if (!failed && (request.service === "external" || request.verb === "get" || request.verb === "write")) return;
    if (request.url.searchParams.has("continue")) return;
    const address = `${request.instanceId} ${formatRequest(request)} ${request.url.searchParams.get("fieldSelector")}`;
    const times = [...this.#recent.get(address)?.filter((time) => now - time < RETRY_STORM_LIMIT.windowMs) ?? [], now];
    this.#recent.set(address, times);
    if (times.length > RETRY_STORM_LIMIT.maxRequestCount) {
      this.recordViolation(`A retry storm: ${formatRequest(request)}`);
    }
  }

  /** Called with the API server's response to `request`, even if Portico does not receive it. */
  onServerResponse(request: ProxyRequest, { status, body }: ProxyResponse): void {
    // After a 403 in a namespace, Portico checks whether the namespace exists. That permission is optional.
    const isOptional = request.verb === "get" && request.resource === "namespaces";
    if (status === 403 && this.isRbacReady && !isOptional && / cannot /.test(body)) {
      this.recordViolation(`Portico lacks a permission: ${JSON.parse(body).message}`);
    }
    if (request.verb !== "write" || status >= 300) return;
    if (request.resource === "leases") this.leader = request.instanceId;
    if (!isStateChange(request)) return;
    const { metadata, details } = JSON.parse(body);
    if (
      this.foreign.has(metadata.uid ?? details?.uid) || (request.method === "DELETE" && this.inputs.has(request.key))
    ) {
      this.recordViolation(`Portico wrote to a foreign object: ${formatRequest(request)}`);
    }
    if (request.headers["content-type"]?.includes("apply")) this.applied.set(request.key, request.body);
    if (status === 201) this.#onCreated(request.key);
  }

  /** Called with the external service's objects `before` and `after` one write. */
  onExternalWrite(before: Json[], after: Json[]): void {
    const [previous, current] = [before, after].map((all) =>
      new Map(all.map((object) => [object.metadata.uid, object]))
    );
    for (const [uid, object] of previous!) {
      if (this.foreign.has(uid) && JSON.stringify(object) !== JSON.stringify(current!.get(uid))) {
        this.recordViolation(`Portico wrote to a foreign object: ${getExternalKey(object)}`);
      }
    }
    for (const [uid, object] of current!) if (!previous!.has(uid)) this.#onCreated(getExternalKey(object));
    for (const [key, duplicates] of Map.groupBy(after, getExternalKey)) {
      if (duplicates.length > 1) this.recordViolation(`The external service has a duplicate object: ${key}`);
    }
  }

  #onCreated(key: string): void {
    if (this.mayCreate?.delete(key) === false) {
      this.recordViolation(`Portico created an object that is not in the baseline: ${key}`);
    }
  }
}

const formatRequest = ({ verb, method, key, url }: ProxyRequest) =>
  `${verb === "write" ? method : verb} ${key}${url.pathname.endsWith("/status") ? " status" : ""}`;
const getRequestId = (request: ProxyRequest) => `${request.instanceId} ${formatRequest(request)} ${request.body}`;
