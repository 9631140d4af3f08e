/**
 * Limits the rate of the Certificate writes that can cause an issuance. It schedules only a time slot for each write.
 * The reconcile that runs at that time computes the content, so an HTTPProxy that is deleted or reverted in the
 * meantime causes no write.
 */
import type { CertificateSpec } from "../../lib/kube/mod.ts";
import type { ServiceContext, WriteRateLimiter } from "../../lib/mod.ts";
import { type Clock, getBackoffMs, isJsonEqual, systemClock, TokenBucket } from "../../lib/util/mod.ts";
import type { Settings } from "./options.ts";

type Metrics = ServiceContext["metrics"];

interface TimeSlot {
  readonly queuedAt: number;
  readonly dueAt: number;
  startedAt?: number;
}

interface PendingWrite {
  readonly failureCount: number;
  /** The earliest time at which a failed write can get a new slot. */
  readonly retryAt: number;
  slot?: TimeSlot;
}

type RateLimitOptions = Pick<
  Settings,
  "certificateApplyLimit" | "certificateApplyRetryBaseDelay" | "certificateApplyRetryMaxDelay"
>;

const QUEUE_NAME = "certificate-apply";
/** A slot expires if its write has not started this long after `dueAt`, because the write is then obsolete. */
const SLOT_TIMEOUT_MS = 10_000;

/** Registers the write counters with the label `via_queue`, and returns a function that counts one write. */
function registerWriteCounter(metrics: Metrics, viaQueue: boolean): (succeeded: boolean) => void {
  const [countSuccess, countError] = ["success", "error"].map((result) =>
    metrics.registerCounter("contour_plus_certificates_applied_total", "Certificate writes", {
      controller: QUEUE_NAME,
      via_queue: String(viaQueue),
      result,
    })
  );
  return (succeeded) => (succeeded ? countSuccess : countError)?.();
}

/** Delays writes with a token bucket, and retries failed writes with exponential backoff. */
class IssuanceQueue implements WriteRateLimiter {
  readonly #writes = new Map<string, PendingWrite>();
  readonly #bucket: TokenBucket;
  readonly #queueMetrics: ReturnType<Metrics["registerQueueMetrics"]>;
  readonly #countWrite: (succeeded: boolean) => void;
  #evictedAt = 0;

  constructor(private readonly settings: RateLimitOptions, metrics: Metrics, private readonly clock: Clock) {
    const limit = settings.certificateApplyLimit;
    this.#bucket = new TokenBucket(limit, Math.ceil(limit), clock);
    this.#queueMetrics = metrics.registerQueueMetrics(QUEUE_NAME, {
      getDepth: () => ({ "0": this.#listSlots().filter(({ dueAt }) => dueAt > clock.now()).length }),
      getRunningSeconds: () =>
        this.#listSlots().flatMap(({ startedAt }) => startedAt === undefined ? [] : (clock.now() - startedAt) / 1000),
    });
    this.#countWrite = registerWriteCounter(metrics, true);
  }

  /** Schedules a slot for `key` unless it has one, and returns the milliseconds until the write may start. */
  getDelayMs(key: string): number {
    const now = this.clock.now();
    const write = this.#getOrInsertWrite(key, now);
    if (now < write.retryAt) return write.retryAt - now;
    if (!write.slot || now > write.slot.dueAt + SLOT_TIMEOUT_MS) {
      write.slot = { queuedAt: now, dueAt: now + this.#bucket.reserve() };
      this.#queueMetrics.recordAdd();
    }
    if (now < write.slot.dueAt) return write.slot.dueAt - now;
    write.slot.startedAt = now;
    this.#queueMetrics.recordQueueDuration((now - write.slot.queuedAt) / 1000);
    return 0;
  }

  recordResult(key: string, succeeded: boolean): void {
    const now = this.clock.now();
    const { failureCount, slot } = this.#getOrInsertWrite(key, now);
    this.#countWrite(succeeded);
    this.#queueMetrics.recordWorkDuration((now - (slot?.startedAt ?? now)) / 1000);
    if (succeeded) return void this.#writes.delete(key);
    this.#queueMetrics.recordRetry();
    const { certificateApplyRetryBaseDelay: baseMs, certificateApplyRetryMaxDelay: maxMs } = this.settings;
    const retryAt = now + getBackoffMs(failureCount + 1, baseMs, maxMs);
    this.#writes.set(key, { failureCount: failureCount + 1, retryAt });
  }

  #listSlots(): TimeSlot[] {
    return [...this.#writes.values()].flatMap(({ slot }) => slot ?? []);
  }

  #getOrInsertWrite(key: string, now: number): PendingWrite {
    this.#evictExpiredWrites(now);
    return this.#writes.getOrInsert(key, { failureCount: 0, retryAt: 0 });
  }

  #evictExpiredWrites(now: number): void {
    const retentionMs = this.settings.certificateApplyRetryMaxDelay + SLOT_TIMEOUT_MS;
    if (now <= this.#evictedAt + retentionMs) return;
    this.#evictedAt = now;
    for (const [key, { retryAt, slot }] of this.#writes) {
      if (now > (slot?.dueAt ?? retryAt) + retentionMs) this.#writes.delete(key);
    }
  }
}

export class IssuanceRateLimiter {
  readonly #limiters: { readonly queued: WriteRateLimiter; readonly direct: WriteRateLimiter } | undefined;

  constructor(settings: RateLimitOptions, metrics: Metrics, clock: Clock = systemClock) {
    if (settings.certificateApplyLimit === 0) return;
    const queued = new IssuanceQueue(settings, metrics, clock);
    const countWrite = registerWriteCounter(metrics, false);
    this.#limiters = { queued, direct: { getDelayMs: () => 0, recordResult: (_, succeeded) => countWrite(succeeded) } };
  }

  /**
   * Returns the limiter for a write that changes the spec from `live` to `desired`, or `undefined` if no limit is set.
   * A change to only the metadata or `secretTemplate` causes no issuance, so it is counted but not delayed.
   */
  selectLimiter(desired: CertificateSpec, live: CertificateSpec | undefined): WriteRateLimiter | undefined {
    if (!this.#limiters) return undefined;
    const isUnchanged = live &&
      isJsonEqual({ ...desired, secretTemplate: undefined }, { ...live, secretTemplate: undefined });
    return isUnchanged ? this.#limiters.direct : this.#limiters.queued;
  }
}
