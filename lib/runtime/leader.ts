/**
 * Leader election with a Lease, compatible with client-go.
 *
 * Guarantees: `assertLeader` throws once the renew deadline has passed, even if the process was paused and no timer has
 * fired; the Lease is released only after the work has ended; a standby observes a release immediately through its
 * watch.
 * Assumes that clocks run at about the same rate. They need not be synchronized, because expiry is measured from the
 * time at which a change was observed.
 */
import type { Store } from "../cache/store.ts";
import type { LeaderContext } from "../contract/plan.ts";
import type { Client } from "../kube/client.ts";
import { hasStatusCode, RBAC_REMEDIATION } from "../kube/errors.ts";
import { Lease } from "../kube/kinds.ts";
import { getObjectKey, type ObjectRef, type StringMap } from "../kube/objects.ts";
import type { Log } from "../telemetry/log.ts";
import { sleep, systemClock } from "../util/clock.ts";
import { getErrorMessage } from "../util/strings.ts";

export interface LeaseTiming {
  readonly durationMs: number;
  readonly renewDeadlineMs: number;
  readonly retryMs: number;
}

export interface ElectorOptions extends LeaseTiming {
  readonly client: Client;
  /** A watched store that contains only this Lease. */
  readonly store: Store<Lease>;
  readonly lease: ObjectRef;
  readonly identity: string;
  readonly log: Log;
  /** Returns the annotations to write when the Lease is acquired. */
  getAnnotations(): StringMap;
}

/** The server rejects fewer than six fractional digits. */
const formatMicroTime = (): string => new Date().toISOString().replace("Z", "000Z");

export class Elector {
  /** The error message while the Lease cannot be written because a permission or its namespace is missing. */
  writeError: string | undefined;
  isLeading = false;
  /** Called for each renewal that fails. */
  onSlowPath: () => void = () => {};
  /** The time on this process's clock at which another holder's Lease expires. */
  #foreignLeaseExpiresAt = 0;
  #changed = new AbortController();

  constructor(private readonly options: ElectorOptions) {
    options.store.subscribe({
      onChange: (_, lease) => this.#observe(lease as Lease | undefined),
    });
  }

  /**
   * Acquires the Lease and runs `work` while holding it. Resolves when `work` has ended, or when `stop` aborts first.
   */
  async runAsLeader(stop: AbortSignal, work: (leader: LeaderContext) => Promise<void>): Promise<void> {
    const acquiredAt = await this.#acquire(stop);
    if (acquiredAt === undefined) return;
    const { renewDeadlineMs, log } = this.options;
    const [ended, finished] = [new AbortController(), new AbortController()];
    const signal = AbortSignal.any([stop, ended.signal]);
    const loseLease = (reason: string): void => {
      if (!signal.aborted) log.warn(`Lost the Lease, and stopped writing: ${reason}`);
      ended.abort(new Error("The Lease is lost"));
    };
    let validUntil = 0;
    let cancelExpiry = (): void => {};
    const extendDeadline = (from: number): void => {
      validUntil = from + renewDeadlineMs;
      cancelExpiry();
      cancelExpiry = systemClock.schedule(
        validUntil - performance.now(),
        () => loseLease("it could not be renewed in time"),
      );
    };
    const assertLeader = (): void => {
      if (performance.now() > validUntil) loseLease("it could not be renewed in time");
      else if (!this.#isHolder) loseLease("this process is no longer its holder");
      signal.throwIfAborted();
    };
    extendDeadline(acquiredAt);
    this.isLeading = true;
    const renewing = this.#renewUntil(finished.signal, extendDeadline, loseLease);
    await work({ signal, assertLeader }).finally(() => finished.abort());
    await renewing;
    cancelExpiry();
    this.isLeading = false;
    if (stop.aborted) await this.#release();
  }

  get #cachedLease(): Lease | undefined {
    return this.options.store.get(getObjectKey(this.options.lease));
  }

  get #isHolder(): boolean {
    return this.#cachedLease?.spec?.holderIdentity === this.options.identity;
  }

  /** The expiry time of a deleted Lease is retained, because its holder may not have observed the deletion. */
  #observe(lease: Lease | undefined): void {
    const { holderIdentity, leaseDurationSeconds = 0 } = lease?.spec ?? {};
    const isForeign = holderIdentity && holderIdentity !== this.options.identity;
    if (lease) this.#foreignLeaseExpiresAt = isForeign ? performance.now() + leaseDurationSeconds * 1000 : 0;
    this.#changed.abort();
  }

  /** Resolves to the time at which the successful request was sent, or to `undefined` if `stop` aborts first. */
  async #acquire(stop: AbortSignal): Promise<number | undefined> {
    const { identity, durationMs, retryMs, log } = this.options;
    let hasLoggedStandby = false;
    while (!stop.aborted) {
      const sentAt = performance.now();
      if (sentAt < this.#foreignLeaseExpiresAt) {
        if (!hasLoggedStandby) log.info("Standing by", { leader: this.#cachedLease?.spec?.holderIdentity });
        hasLoggedStandby = true;
        // A standby does not write, so an old error would otherwise keep it unready permanently.
        this.writeError = undefined;
        this.#changed = new AbortController();
        await sleep(this.#foreignLeaseExpiresAt - sentAt, AbortSignal.any([stop, this.#changed.signal]));
        continue;
      }
      const before = this.#cachedLease?.spec;
      const leaseTransitions = before ? (before.leaseTransitions ?? 0) + Number(before.holderIdentity !== identity) : 0;
      const leaseDurationSeconds = Math.ceil(durationMs / 1000);
      const now = formatMicroTime();
      if (
        await this.#write({
          holderIdentity: identity,
          leaseDurationSeconds,
          leaseTransitions,
          acquireTime: now,
          renewTime: now,
        }, this.options.getAnnotations())
      ) return sentAt;
      if (performance.now() >= this.#foreignLeaseExpiresAt) await sleep(retryMs, stop);
    }
  }

  async #renewUntil(
    finished: AbortSignal,
    extendDeadline: (from: number) => void,
    loseLease: (reason: string) => void,
  ): Promise<void> {
    while (await sleep(this.options.retryMs, finished), !finished.aborted) {
      if (!this.#isHolder) return loseLease("this process is no longer its holder");
      const sentAt = performance.now();
      if (await this.#write({ renewTime: formatMicroTime() })) extendDeadline(sentAt);
      else this.onSlowPath();
    }
  }

  async #release(): Promise<void> {
    // If the response to a renewal was lost, the first attempt conflicts.
    for (let attempt = 0; attempt < 2 && this.#isHolder; attempt++) {
      await this.#write({ holderIdentity: "", leaseDurationSeconds: 1, renewTime: formatMicroTime() });
    }
  }

  /**
   * Patches the cached version of the Lease, or creates it. Resolves to whether that succeeded. After a conflict, the
   * store is updated from an uncached read.
   */
  async #write(spec: NonNullable<Lease["spec"]>, annotations?: StringMap): Promise<boolean> {
    const { client, store, lease, renewDeadlineMs, log } = this.options;
    const request = { urgent: true, timeoutMs: renewDeadlineMs / 2 };
    const before = this.#cachedLease;
    try {
      store.record(
        before
          ? await client.patch(
            Lease,
            lease,
            { metadata: { resourceVersion: before.metadata.resourceVersion, annotations }, spec },
            request,
          )
          : await client.create(
            Lease,
            { apiVersion: Lease.apiVersion, kind: Lease.kind, metadata: { ...lease, annotations }, spec },
            request,
          ),
      );
      this.writeError = undefined;
      return true;
    } catch (error) {
      if (hasStatusCode(error, 403) || (!before && hasStatusCode(error, 404))) {
        const writeError = `Cannot write Lease ${getObjectKey(lease)}: ${
          getErrorMessage(error)
        }. ${RBAC_REMEDIATION}, or check --leader-election-namespace`;
        if (!this.writeError) log.error(writeError);
        this.writeError = writeError;
      } else if (hasStatusCode(error, 404, 409)) {
        await client.get(Lease, lease, { ...request, isKindServed: true }).then(
          (live) => live ? store.record(live) : before && store.recordDeletion(before),
          () => {},
        );
      } else log.warn(`Cannot write Lease ${getObjectKey(lease)}: ${getErrorMessage(error)}. Retrying`);
      return false;
    }
  }
}
