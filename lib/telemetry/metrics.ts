/** Metrics under controller-runtime's names, so that existing dashboards and alerts keep working. */
import process from "node:process";
import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { StringMap } from "../kube/objects.ts";

export type ReconcileResult = "success" | "error" | "requeue" | "requeue_after";
export type Sample = readonly [labels: StringMap, value: number];

export interface QueueState {
  /** Returns the number of queued keys per controller-runtime priority: `0` for changes and `-100` for the backlog. */
  getDepth(): Readonly<Record<string, number>>;
  /** Returns the elapsed seconds of each key that is being processed. */
  getRunningSeconds(): number[];
}

export interface QueueMetrics {
  recordAdd(): void;
  recordRetry(): void;
  recordQueueDuration(seconds: number): void;
  recordWorkDuration(seconds: number): void;
}

export interface ReconcileMetrics {
  recordResult(result: ReconcileResult, seconds: number): void;
  recordFailure(failureType: "terminal" | "panic" | "timeout"): void;
}

const createLinearBuckets = (from: number, to: number, step: number): number[] =>
  Array.from({ length: Math.round((to - from) / step) + 1 }, (_, i) => Number((from + i * step).toFixed(3)));

const RECONCILE_BUCKETS = [
  [0.005, 0.01, 0.025],
  createLinearBuckets(0.05, 0.5, 0.05),
  createLinearBuckets(0.6, 1, 0.1),
  createLinearBuckets(1.25, 2, 0.25),
  createLinearBuckets(2.5, 5, 0.5),
  createLinearBuckets(6, 10, 1),
  createLinearBuckets(15, 30, 5),
  createLinearBuckets(40, 60, 10),
].flat();
const QUEUE_BUCKETS = Array.from({ length: 12 }, (_, i) => Number(`1e${i - 8}`));

export class Metrics {
  readonly #registry = new Registry();
  readonly #collectors = new Map<string, (() => Iterable<Sample>)[]>();

  get contentType(): string {
    return this.#registry.contentType;
  }

  serialize(): Promise<string> {
    return this.#registry.metrics();
  }

  /** Registers the series of counter `name` with `labels`, initialized to 0. Returns a function that increments it. */
  registerCounter(name: string, help: string, labels: StringMap = {}): (amount?: number) => void {
    const counter = this.#registry.getSingleMetric(name) as Counter | undefined ??
      new Counter({ name, help, labelNames: Object.keys(labels), registers: [this.#registry] });
    const series = counter.labels(labels);
    series.inc(0);
    return (amount = 1) => series.inc(amount);
  }

  /**
   * Registers gauge `name`, whose samples `collect` returns at each scrape. Several callers may register the same name.
   */
  registerGauge(name: string, help: string, labelNames: readonly string[], collect: () => Iterable<Sample>): void {
    this.#registerCollector(Gauge, name, help, labelNames, collect);
  }

  registerHistogram(name: string, help: string, buckets: number[], labels: StringMap): (value: number) => void {
    const histogram = this.#registry.getSingleMetric(name) as Histogram | undefined ??
      new Histogram({ name, help, buckets, labelNames: Object.keys(labels), registers: [this.#registry] });
    histogram.zero(labels);
    return (value) => histogram.observe(labels, value);
  }

  registerQueueMetrics(name: string, state: QueueState): QueueMetrics {
    const labels = { name, controller: name };
    const names = Object.keys(labels);
    const collectDepths = (): Sample[] =>
      Object.entries(state.getDepth()).map(([priority, n]) => [{ ...labels, priority }, n]);
    this.registerGauge("workqueue_depth", "Keys in the queue", [...names, "priority"], collectDepths);
    this.registerGauge(
      "workqueue_unfinished_work_seconds",
      "Total elapsed seconds of the keys that are being processed",
      names,
      () => [
        [labels, state.getRunningSeconds().reduce((sum, seconds) => sum + seconds, 0)],
      ],
    );
    this.registerGauge(
      "workqueue_longest_running_processor_seconds",
      "Elapsed seconds of the longest-running key",
      names,
      () => [
        [labels, Math.max(0, ...state.getRunningSeconds())],
      ],
    );
    return {
      recordAdd: this.registerCounter("workqueue_adds_total", "Keys queued", labels),
      recordRetry: this.registerCounter("workqueue_retries_total", "Keys queued again after a failure", labels),
      recordQueueDuration: this.registerHistogram(
        "workqueue_queue_duration_seconds",
        "Seconds that a key spent in the queue",
        QUEUE_BUCKETS,
        labels,
      ),
      recordWorkDuration: this.registerHistogram(
        "workqueue_work_duration_seconds",
        "Seconds spent processing a key",
        QUEUE_BUCKETS,
        labels,
      ),
    };
  }

  registerReconcileMetrics(controller: string, workerCount: number, getActiveCount: () => number): ReconcileMetrics {
    const labels = { controller };
    const addPrefix = (name: string): string => `controller_runtime_${name}`;
    const registerTotal = (result: ReconcileResult): () => void =>
      this.registerCounter(addPrefix("reconcile_total"), "Reconciles, by result", { controller, result });
    const totals = {
      success: registerTotal("success"),
      error: registerTotal("error"),
      requeue: registerTotal("requeue"),
      requeue_after: registerTotal("requeue_after"),
    };
    const countError = this.registerCounter(addPrefix("reconcile_errors_total"), "Reconciles that failed", labels);
    const failures = {
      terminal: this.registerCounter(
        addPrefix("terminal_reconcile_errors_total"),
        "Failures that are not retried",
        labels,
      ),
      panic: this.registerCounter(
        addPrefix("reconcile_panics_total"),
        "Reconciles that threw an unexpected error",
        labels,
      ),
      timeout: this.registerCounter(
        addPrefix("reconcile_timeouts_total"),
        "Reconciles in which a request timed out",
        labels,
      ),
    };
    const observeDuration = this.registerHistogram(
      addPrefix("reconcile_time_seconds"),
      "Seconds per reconcile",
      RECONCILE_BUCKETS,
      labels,
    );
    this.registerGauge(
      addPrefix("max_concurrent_reconciles"),
      "Workers",
      ["controller"],
      () => [[labels, workerCount]],
    );
    this.registerGauge(addPrefix("active_workers"), "Busy workers", ["controller"], () => [[labels, getActiveCount()]]);
    return {
      recordResult(result, seconds) {
        totals[result]();
        if (result === "error") countError();
        observeDuration(seconds);
      },
      recordFailure: (failureType) => failures[failureType](),
    };
  }

  /** Returns a function that counts one request to the API server at `host`. */
  registerRequestMetrics(host: string): (method: string, code: string) => void {
    const series = new Map<string, () => void>();
    return (method, code) => {
      const count = series.get(method + code) ??
        this.registerCounter("rest_client_requests_total", "Requests to the API server", { code, method, host });
      series.set(method + code, count);
      count();
    };
  }

  registerProcessMetrics(version: string): void {
    this.registerGauge("portico_build_info", "The running version", ["version"], () => [[{ version }, 1]]);
    this.registerGauge("process_resident_memory_bytes", "Resident memory", [], () => [[{}, Deno.memoryUsage().rss]]);
    this.registerGauge(
      "process_start_time_seconds",
      "When the process started",
      [],
      () => [[{}, performance.timeOrigin / 1000]],
    );
    this.#registerCollector(Counter, "process_cpu_seconds_total", "User and system CPU time", [], () => {
      const { user, system } = process.cpuUsage();
      return [[{}, (user + system) / 1e6]];
    });
  }

  #registerCollector(
    Type: typeof Gauge | typeof Counter,
    name: string,
    help: string,
    labelNames: readonly string[],
    collect: () => Iterable<Sample>,
  ): void {
    if (this.#collectors.get(name)?.push(collect)) return;
    const collectors = [collect];
    this.#collectors.set(name, collectors);
    new Type({
      name,
      help,
      labelNames,
      registers: [this.#registry],
      collect(this: Gauge | Counter) {
        this.reset();
        for (const read of collectors) for (const [labels, value] of read()) this.inc(labels, value);
      },
    });
  }
}
