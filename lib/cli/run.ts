/** `portico run`: runs the controllers against a cluster until a signal stops them. */
import { join } from "node:path";
import type { OptionValues } from "../contract/options.ts";
import { usesHostOwnership } from "../host_ownership/mod.ts";
import type { Api } from "../kube/api.ts";
import { connect } from "../kube/connect.ts";
import { type Connection, findConnection } from "../kube/kubeconfig.ts";
import { getResourceName } from "../kube/objects.ts";
import { getConverters, getStoredOlderVersions } from "../runtime/conversion.ts";
import { type ElectionOptions, Manager } from "../runtime/manager.ts";
import { RUN_STRATEGY } from "../runtime/run_strategy.ts";
import { serveWebhook } from "../runtime/webhook_server.ts";
import { createLog, type Log } from "../telemetry/log.ts";
import { Metrics } from "../telemetry/metrics.ts";
import { type Address, createMetricsRoutes, createProbeRoutes, type Routes, serveRoutes } from "../telemetry/server.ts";
import { sleep, waitForAbort } from "../util/clock.ts";
import { getErrorMessage } from "../util/strings.ts";
import { UsageError } from "../util/usage_error.ts";
import { VERSION } from "../util/version.ts";
import { defineCommand, type Invocation } from "./command.ts";
import { getLeaseName, isElectionEnabled } from "./leases.ts";
import { clusterOptions, getRuntimeConfig, processOptions, runtimeOptions } from "./settings.ts";
import { onStopSignal } from "./signals.ts";
import { getFlagName } from "./values.ts";

const options = { ...clusterOptions, ...runtimeOptions, ...processOptions };
type Settings = OptionValues<typeof options>;

/** Shorter than the default termination grace period of 30 s, after which the kubelet kills the pod. */
const SHUTDOWN_TIMEOUT_MS = 20_000;

function createProcessLog({ logLevel, logFormat }: Settings): Log {
  const isTerminal = Deno.stderr.isTerminal();
  return createLog({
    level: logLevel,
    format: logFormat ?? (isTerminal ? "text" : "json"),
    colour: isTerminal && !Deno.noColor,
  });
}

/**
 * Returns the election settings, or `undefined` if election is disabled. The intervals have client-go's ratios: 15 s,
 * 10 s and 2 s by default.
 */
function resolveElection(invocation: Invocation<typeof options>, connection: Connection): ElectionOptions | undefined {
  const { leaderElectionNamespace = connection.namespace, leaseDuration } = invocation.options;
  if (!isElectionEnabled(invocation)) return undefined;
  return {
    namespace: leaderElectionNamespace,
    identity: `${Deno.env.get("HOSTNAME") ?? "portico"}_${crypto.randomUUID()}`,
    durationMs: leaseDuration,
    renewDeadlineMs: leaseDuration * 2 / 3,
    retryMs: leaseDuration * 2 / 15,
    getLeaseName: (controller) => getLeaseName(controller, invocation),
  };
}

/** Logs the parsed value of each list option, because list syntax is a common source of mistakes. */
function logSettings({ controllers }: Invocation<typeof options>, log: Log): void {
  for (const { name, modules, options: values } of controllers) {
    const lists = Object.entries(modules[0].watch.options).flatMap(([key, option]) => {
      const value = values[key];
      const isShown = !option.secret && Array.isArray(value) && value.length > 0 &&
        value.every((item) => typeof item === "string");
      return isShown ? [[getFlagName(key, option), value]] : [];
    });
    if (lists.length > 0) log.info("Parsed list options", { controller: name, ...Object.fromEntries(lists) });
  }
}

/** Returns a signal that aborts on the first SIGINT or SIGTERM. A second one exits the process immediately. */
function createStopSignal(log: Log): AbortSignal {
  const stop = new AbortController();
  onStopSignal((signal) => {
    if (stop.signal.aborted) Deno.exit(1);
    log.info("Stopping", { signal });
    stop.abort(new Error("Portico is stopping"));
  });
  return stop.signal;
}

/**
 * Starts the conversion webhook, if it is configured. It must start first, because the API server needs it to list
 * objects.
 */
async function startWebhook({ options: settings, controllers }: Invocation<typeof options>, log: Log): Promise<void> {
  const { webhookCertDir: directory, webhookHost: host = "", webhookPort: port } = settings;
  const converters = getConverters(controllers.flatMap(({ modules }) => modules));
  if (!directory || converters.length === 0) return;
  const [certFile, keyFile] = [join(directory, settings.webhookCertName), join(directory, settings.webhookKeyName)];
  await serveWebhook({ host, port, certFile, keyFile, converters, log });
}

/**
 * Throws a `UsageError` if objects may be stored in an older API version and the conversion webhook is not configured.
 */
async function requireConversion(
  { options: settings, controllers }: Invocation<typeof options>,
  api: Api,
): Promise<void> {
  for (const converter of settings.webhookCertDir ? [] : getConverters(controllers.flatMap(({ modules }) => modules))) {
    const [version] = await getStoredOlderVersions(api, converter);
    if (!version) continue;
    const cause = `Objects of ${getResourceName(converter.kind)} may be stored as ${version}, which needs conversion`;
    throw new UsageError(`${cause}. Set --webhook-cert-dir, or remove that controller from --controllers`);
  }
}

async function runControllers(invocation: Invocation<typeof options>): Promise<number> {
  const { options: settings, controllers } = invocation;
  const log = createProcessLog(settings);
  const connection = findConnection(settings);
  const stop = createStopSignal(log);
  await startWebhook(invocation, log);
  const connected = await Promise.race([connect(connection), waitForAbort(stop)]);
  if (!connected) return 0;
  const { client, minorVersion } = connected;
  await requireConversion(invocation, client);
  const metrics = new Metrics();
  metrics.registerProcessMetrics(VERSION);
  client.transport.onResponse = metrics.registerRequestMetrics(client.transport.server.host);
  const { watchNamespace, workers } = settings;
  const manager = new Manager(controllers, {
    client,
    log,
    metrics,
    workers,
    config: { ...getRuntimeConfig(settings), minorVersion },
    strategy: RUN_STRATEGY,
    watchSeconds: settings.watchTimeout / 1000,
    election: resolveElection(invocation, connection),
  });
  const listen = (flag: string, address: Address | "off" | undefined, port: number, routes: Routes): void => {
    if (address !== "off") {
      serveRoutes(address ?? { hostname: connection.inCluster ? "" : "127.0.0.1", port }, routes, flag, log);
    }
  };
  listen("--metrics-addr", settings.metricsAddr, 8080, createMetricsRoutes(metrics));
  listen(
    "--health-probe-bind-address",
    settings.healthProbeBindAddress,
    8081,
    createProbeRoutes(manager.health, manager.readiness),
  );
  log.info("Starting", {
    version: VERSION,
    server: client.transport.server.origin,
    controllers: controllers.map(({ name }) => name),
  });
  logSettings(invocation, log);
  if (watchNamespace.length > 0 && controllers.some(({ modules }) => modules.some(usesHostOwnership))) {
    log.info("Host ownership is decided only among the watched namespaces", { namespaces: watchNamespace });
  }

  // An unhandled rejection in one controller must not stop the others.
  addEventListener("unhandledrejection", (event) => {
    event.preventDefault();
    log.error(`Unexpected error: ${getErrorMessage(event.reason)}`, { stack: event.reason?.stack });
  });
  await Promise.race([manager.run(stop), waitForAbort(stop).then(() => sleep(SHUTDOWN_TIMEOUT_MS))]);
  return 0;
}

export const run = defineCommand({
  name: "run",
  summary: "Run controllers against a cluster (the default command)",
  options,
  controllers: "named",
  run: runControllers,
});
