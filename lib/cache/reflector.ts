/**
 * Synchronizes one partition of a store with the server: a paginated list, then watches from the list's resource
 * version.
 *
 * Guarantees: it ends only when its signal aborts; an expired resource version or continue token causes a relist; a
 * kind that is not served or is forbidden is requested again every few seconds; no event is skipped.
 * A watch cannot detect that etcd was restored while it was disconnected, once other writes have passed its version.
 * After an interruption that is long enough for a restore, the store is therefore stale until it is relisted.
 * Watches are short, because the server's timeout is the only guaranteed liveness signal of an idle watch.
 */
import { type Client, PAGE_SIZE, type Selection, WATCH_GRACE_MS } from "../kube/client.ts";
import { ApiError, hasStatusCode, RBAC_REMEDIATION } from "../kube/errors.ts";
import { getResourceName, isLaterVersion } from "../kube/objects.ts";
import type { Log, LogLevel } from "../telemetry/log.ts";
import { type Clock, getBackoffMs, sleep, systemClock } from "../util/clock.ts";
import { getErrorMessage } from "../util/strings.ts";
import type { Store } from "./store.ts";
import { trimObject } from "./trim.ts";

export interface ReflectorOptions {
  readonly client: Pick<Client, "list" | "listPage" | "watch">;
  readonly log: Log;
  /** The timeout of each watch is a random duration between 1 and 1.5 times this value. */
  readonly watchSeconds: number;
  readonly clock?: Clock;
  /** Called when a list shows that etcd has been restored to an earlier state. */
  readonly onRestore?: () => void;
  /** If set, the kind is not required, and this warning is logged instead of an error if it is forbidden. */
  readonly forbiddenWarning?: string;
  /** If true, nothing waits for the kind, so no warning is logged if the cluster does not serve it. */
  readonly mayBeAbsent?: boolean;
}

type State =
  | { readonly step: "list"; readonly paged: boolean }
  | { readonly step: "watch"; resourceVersion: string; confirmedAt: number };

const LIST: State = { step: "list", paged: true };
const INITIAL_DELAY_MS = 200;
const MAX_DELAY_MS = 4000;
/** The minimum time in which an API server can stop, have its data restored and start again. */
const MIN_RESTORE_DURATION_MS = 2000;
/** The maximum retry delay while a kind that is not required is forbidden. */
const OPTIONAL_RETRY_MS = 60_000;
/** A reflector is stalled if it has received no response for this multiple of `watchSeconds`. */
const STALLED_AFTER_WATCHES = 10;

export class Reflector {
  readonly #selection: Selection;
  readonly #clock: Clock;
  readonly #log: Log;
  #failureCount = 0;
  #lastResponseAt: number;
  #attempt = new AbortController();
  /** The error state that was last logged, so that a persistent error is logged once. */
  #errorState: string | undefined;

  constructor(readonly store: Store, private readonly partition: string, private readonly options: ReflectorOptions) {
    const namespace = partition || undefined;
    this.#selection = { namespace, name: store.scope.name, metadataOnly: store.kind.onDemand };
    this.#clock = options.clock ?? systemClock;
    this.#log = options.log.with({ resource: getResourceName(store.kind), namespace });
    this.#lastResponseAt = this.#clock.now();
  }

  get isStalled(): boolean {
    return this.#clock.now() - this.#lastResponseAt > STALLED_AFTER_WATCHES * this.options.watchSeconds * 1000;
  }

  /** Whether the kind is not required and was never read. Objects that were read could now be stale. */
  get #isIgnorable(): boolean {
    return this.options.forbiddenWarning !== undefined && this.store.wasNeverRead(this.partition);
  }

  async run(stop: AbortSignal): Promise<void> {
    let state = LIST;
    let signal = AbortSignal.any([stop, this.#attempt.signal]);
    while (!stop.aborted) {
      if (signal.aborted) {
        this.#attempt = new AbortController();
        [state, signal] = [LIST, AbortSignal.any([stop, this.#attempt.signal])];
      }
      try {
        state = state.step === "list" ? await this.#list(state.paged, signal) : await this.#watch(state, signal);
        this.#lastResponseAt = this.#clock.now();
      } catch (error) {
        if (signal.aborted) continue;
        state = this.#recover(state, error);
        // A starting API server briefly rejects all clients, so the first retries after a 403 are also quick.
        const maxDelayMs = this.#isIgnorable && hasStatusCode(error, 403) ? OPTIONAL_RETRY_MS : MAX_DELAY_MS;
        const delay = getBackoffMs(++this.#failureCount, INITIAL_DELAY_MS, maxDelayMs);
        await sleep(delay * (0.5 + Math.random() / 2), signal, this.#clock);
      }
    }
  }

  /** Aborts the current watch, which may be connected to a server that no longer exists, and relists. */
  relist(): void {
    this.store.setStale(this.partition, true);
    this.#attempt.abort();
  }

  async #list(paged: boolean, signal: AbortSignal): Promise<State> {
    const { store, partition, options: { client, onRestore } } = this;
    const commitList = store.beginList(partition, onRestore);
    const { items, resourceVersion } = await client.list(
      store.kind,
      this.#selection,
      { signal, limit: paged ? PAGE_SIZE : 0, wasAbsent: this.#errorState === "absent" },
      (item) => trimObject(store.kind, item),
    );
    signal.throwIfAborted();
    commitList(items, resourceVersion);
    // `list` and `watch` are separate verbs, so only a successful watch shows that a forbidden watch is permitted
    // again.
    if (this.#errorState !== "watch forbidden") this.#setReady();
    return { step: "watch", resourceVersion, confirmedAt: this.#clock.now() };
  }

  async #watch(state: State & { step: "watch" }, signal: AbortSignal): Promise<State> {
    const { store, partition, options: { client, watchSeconds } } = this;
    const startedAt = this.#clock.now();
    const mayHaveMissedRestore = startedAt - state.confirmedAt > MIN_RESTORE_DURATION_MS;
    store.setStale(partition, mayHaveMissedRestore);
    if (mayHaveMissedRestore) return LIST;
    let hasReceivedEvent = false;
    const seconds = Math.ceil(watchSeconds * (1 + Math.random() / 2));
    const cancel = this.#clock.schedule(1000, () => this.#setReady());
    await client.watch(store.kind, this.#selection, {
      resourceVersion: state.resourceVersion,
      seconds,
      signal,
      onEvent: ({ type, object }) => {
        if (type === "BOOKMARK") store.advance(partition, object.metadata.resourceVersion);
        else store.observe(object, type === "DELETED");
        state.resourceVersion = object.metadata.resourceVersion;
        hasReceivedEvent = true;
      },
    }).finally(cancel);
    const durationMs = this.#clock.now() - startedAt;
    if (!hasReceivedEvent && durationMs < 1000) throw new Error("the watch ended immediately");
    this.#failureCount = 0;
    // Only a watch that ends at its requested timeout shows that the same server was running throughout.
    const overrun = durationMs - seconds * 1000;
    if (overrun < -1000 || overrun > WATCH_GRACE_MS) return state;
    if (!hasReceivedEvent && await this.#isServerBehind(state.resourceVersion, signal)) {
      store.setStale(partition, true);
      return LIST;
    }
    return { ...state, confirmedAt: this.#clock.now() };
  }

  /**
   * Returns whether `resourceVersion` is ahead of the server, as after a restore. A watch from such a version receives
   * no events.
   */
  async #isServerBehind(resourceVersion: string, signal: AbortSignal): Promise<boolean> {
    const page = await this.options.client.listPage(this.store.kind, this.#selection, { limit: 1, signal });
    return isLaterVersion(resourceVersion, page.resourceVersion);
  }

  #setReady(): void {
    if (this.#errorState) this.#log.info("Watching again");
    this.#errorState = undefined;
    this.store.setAvailability(this.partition, "ready");
  }

  #recover(state: State, error: unknown): State {
    const { store, partition } = this;
    const resource = getResourceName(store.kind);
    if (hasStatusCode(error, 403, 404, 410)) this.#lastResponseAt = this.#clock.now();
    if (hasStatusCode(error, 410)) return { step: "list", paged: state.step === "watch" };
    if (hasStatusCode(error, 404)) {
      if (state.step === "watch") return LIST;
      this.#logErrorState(
        "absent",
        this.options.mayBeAbsent ? "debug" : "warn",
        `The cluster does not serve ${resource}; reconciles that need it wait until its CRD is installed`,
      );
      store.setAvailability(partition, "absent");
      store.beginList(partition)([], "");
      store.setStale(partition, false);
      return LIST;
    }
    if (hasStatusCode(error, 403)) {
      const remediation = RBAC_REMEDIATION +
        (partition && `. If namespace ${partition} was deleted, remove it from them`);
      const errorState = state.step === "watch" ? "watch forbidden" : "list forbidden";
      store.setAvailability(partition, "lost");
      if (this.#isIgnorable) {
        this.#logErrorState(errorState, "warn", `${this.options.forbiddenWarning}. ${RBAC_REMEDIATION}`);
      } else {
        this.#logErrorState(errorState, "error", `Cannot ${state.step} ${resource}: ${error.message}. ${remediation}`);
      }
      store.setStale(partition, false);
      return LIST;
    }
    if (state.step === "watch") store.setStale(partition, true);
    // A single dropped connection is normal, and is not logged.
    if (this.#failureCount > 0) {
      this.#logErrorState(
        "failing",
        "warn",
        `Cannot ${state.step} ${resource}: ${getErrorMessage(error)}. Retrying`,
      );
    }
    return error instanceof ApiError && error.causes.includes("ResourceVersionTooLarge") ? LIST : state;
  }

  #logErrorState(errorState: string, level: LogLevel, message: string): void {
    if (this.#errorState !== errorState) this.#log[level](message);
    this.#errorState = errorState;
  }
}
