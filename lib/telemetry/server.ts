/** Serves `/metrics`, `/healthz` and `/readyz`. */
import { ConfigError } from "../kube/errors.ts";
import { getErrorMessage } from "../util/strings.ts";
import type { Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";

export interface Address {
  /** An empty string selects all interfaces. */
  readonly hostname: string;
  readonly port: number;
}

/** Health checks by name. Each returns an error message, or `undefined` if it passes. */
export type HealthChecks = Readonly<Record<string, () => string | undefined>>;
export type Routes = Readonly<Record<string, (url: URL) => Response | Promise<Response>>>;

export function createMetricsRoutes(metrics: Metrics): Routes {
  return {
    "/metrics": async () =>
      new Response(await metrics.serialize(), { headers: { "Content-Type": metrics.contentType } }),
  };
}

function runProbe(checks: HealthChecks, { searchParams }: URL): Response {
  const results = Object.entries(checks).filter(([name]) => !searchParams.getAll("exclude").includes(name))
    .map(([name, check]) => ({ name, error: check() }));
  const isHealthy = results.every(({ error }) => error === undefined);
  if (isHealthy && !searchParams.has("verbose")) return new Response("ok");
  const lines = results.map(({ name, error }) => error ? `[-]${name} failed: ${error}\n` : `[+]${name} ok\n`);
  return new Response(`${lines.join("")}check ${isHealthy ? "passed" : "failed"}\n`, { status: isHealthy ? 200 : 500 });
}

export function createProbeRoutes(health: HealthChecks, readiness: HealthChecks): Routes {
  return { "/healthz": (url) => runProbe(health, url), "/readyz": (url) => runProbe(readiness, url) };
}

function listen(hostname: string, port: number, routes: Routes): Deno.HttpServer {
  return Deno.serve({ hostname, port, onListen() {} }, (request) => {
    const url = new URL(request.url);
    return routes[url.pathname]?.(url) ?? new Response("not found", { status: 404 });
  });
}

/**
 * Returns the result of `listenOn` for `hostname`. An empty `hostname` selects all IPv4 and IPv6 interfaces, or only
 * IPv4 if IPv6 is unavailable.
 */
export function listenOnAllInterfaces<T>(hostname: string, listenOn: (hostname: string) => T): T {
  if (hostname) return listenOn(hostname);
  try {
    return listenOn("::");
  } catch {
    return listenOn("0.0.0.0");
  }
}

/** Starts an HTTP server for `routes`. Throws a `ConfigError` that names `flag` if it cannot listen on the address. */
export function serveRoutes({ hostname, port }: Address, routes: Routes, flag: string, log: Log): Deno.HttpServer {
  try {
    const server = listenOnAllInterfaces(hostname, (candidate) => listen(candidate, port, routes));
    log.info("Listening", { address: `${hostname}:${port}`, paths: Object.keys(routes) });
    return server;
  } catch (cause) {
    const message = `Cannot listen on ${hostname}:${port}: ${getErrorMessage(cause)}. Change ${flag}, or set it to 0`;
    throw new ConfigError(message, { cause });
  }
}
