/**
 * Sends core Events in the background, so that they never block or fail a reconcile. A repeated Event increments the
 * count of the first. Each object is rate limited, and an Event is dropped after `MAX_ATTEMPTS` failed attempts.
 */
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import type { EventMessage, LeaderContext } from "../contract/plan.ts";
import type { Client } from "../kube/client.ts";
import { getTimestamp } from "../kube/conditions.ts";
import { ApiError, hasStatusCode } from "../kube/errors.ts";
import { CoreEvent } from "../kube/kinds.ts";
import { appendHash } from "../kube/names.ts";
import type { KubeObject } from "../kube/objects.ts";
import type { Log } from "../telemetry/log.ts";
import { getBackoffMs, sleep } from "../util/clock.ts";
import { sha256 } from "../util/json.ts";
import { TokenBucket } from "../util/token_bucket.ts";
import { escapeUnprintable, getErrorMessage, truncate } from "../util/strings.ts";

export type EventType = "Normal" | "Warning";

interface Series {
  readonly name: string;
  count: number;
  isStored: boolean;
}

const MAX_PENDING_EVENTS = 10_000;
const MAX_CONCURRENT_SENDS = 4;
const MAX_ATTEMPTS = 4;
/** These match client-go: a burst of 25 per object and Event type, then one Event every five minutes. */
const BURST = 25;
const EVENTS_PER_SECOND = 1 / 300;
const MAX_CACHE_ENTRIES = 4096;

export class EventRecorder {
  readonly #series = new LRUCache<string, Series>({ max: MAX_CACHE_ENTRIES });
  readonly #rateLimiters = new LRUCache<string, TokenBucket>({ max: MAX_CACHE_ENTRIES });
  readonly #limitSends = pLimit(MAX_CONCURRENT_SENDS);
  #pendingCount = 0;
  #hasWarned = false;

  constructor(private readonly client: Client, private readonly component: string, private readonly log: Log) {}

  /** The number of Events that are queued or being sent. */
  get pendingCount(): number {
    return this.#pendingCount;
  }

  record(type: EventType, { reason, message }: EventMessage, about: KubeObject, leader: LeaderContext): void {
    const { apiVersion, kind, metadata: { name, namespace, uid } } = about;
    const rateLimiter = this.#rateLimiters.get(type + uid) ?? new TokenBucket(EVENTS_PER_SECOND, BURST);
    this.#rateLimiters.set(type + uid, rateLimiter);
    if (rateLimiter.delayMs > 0 || this.#pendingCount >= MAX_PENDING_EVENTS) return;
    rateLimiter.reserve();
    const id = sha256(JSON.stringify([uid, type, reason, message]));
    const series = this.#series.get(id) ??
      { name: appendHash(name, crypto.randomUUID(), 253), count: 0, isStored: false };
    this.#series.set(id, series);
    series.count++;
    const now = getTimestamp();
    const metadata = { name: series.name, namespace: namespace ?? "default" };
    const send = async (): Promise<void> => {
      const latest = { count: series.count, lastTimestamp: now };
      if (series.isStored) return void await this.client.patch(CoreEvent, metadata, latest, leader);
      await this.client.create(CoreEvent, {
        apiVersion: "v1",
        kind: "Event",
        metadata,
        involvedObject: { apiVersion, kind, namespace, name, uid },
        type,
        reason,
        message: truncate(escapeUnprintable(message), 1024),
        source: { component: this.component },
        reportingComponent: this.component,
        firstTimestamp: now,
        ...latest,
      }, leader);
      series.isStored = true;
    };
    this.#pendingCount++;
    this.#limitSends(() => this.#deliver(series, send, leader)).finally(() => this.#pendingCount--);
  }

  async #deliver(series: Series, send: () => Promise<void>, { signal }: LeaderContext): Promise<void> {
    for (let attempt = 1; attempt <= MAX_ATTEMPTS && !signal.aborted; attempt++) {
      try {
        return await send();
      } catch (error) {
        // The first Event of a series may have expired (404), or have been stored although its response was lost (409).
        if (hasStatusCode(error, 404, 409)) series.isStored = error.code === 409;
        else if (error instanceof ApiError && error.code < 500) return this.#warnOnce(error);
        else await sleep(getBackoffMs(attempt, 250, 2000), signal);
      }
    }
  }

  #warnOnce(error: ApiError): void {
    if (this.#hasWarned || error.causes.includes("NamespaceTerminating")) return;
    this.#hasWarned = true;
    this.log.warn(`Cannot record Events, so problems are only logged: ${getErrorMessage(error)}`);
  }
}
