/** Binds a cluster and Portico to the lifetime of a test file. */
import { hasControllerManager } from "./binaries.ts";
import { Cluster, type ClusterOptions } from "./cluster.ts";
import { instances, Portico, type PorticoOptions } from "./portico.ts";

const HAS_CONTROLLER_MANAGER = hasControllerManager();
let skipReason: string | undefined;

/** Skips the tests that this file declares from here on, with `reason` in their names, and disables `usePortico`. */
export function skipRemainingTests(reason: string): void {
  skipReason = reason;
}

/**
 * Returns whether kube-controller-manager is available. If it is not, skips the tests that this file declares later.
 */
export function requireControllerManager(): boolean {
  if (!HAS_CONTROLLER_MANAGER) skipRemainingTests("needs kube-controller-manager");
  return HAS_CONTROLLER_MANAGER;
}

/**
 * Returns a cluster that all tests of this file share. `prepare` runs after it starts, before any `usePortico` hook.
 */
export function useCluster(options: ClusterOptions = {}, prepare?: (cluster: Cluster) => unknown): Cluster {
  const cluster = new Cluster(options);
  if (options.controllerManager && !requireControllerManager()) return cluster;
  Deno.test.beforeAll(async () => {
    await cluster.start();
    await prepare?.(cluster);
  });
  Deno.test.afterAll(() => cluster[Symbol.asyncDispose]());
  return cluster;
}

/** Returns an instance that all tests of this file share. It has drained its initial backlog before the first test. */
export function usePortico(cluster: Cluster, args: string[], options: PorticoOptions = {}): Portico {
  const portico = new Portico(cluster, args, options);
  if (skipReason) return portico;
  Deno.test.beforeAll(async () => {
    await portico.start();
    await portico.waitUntilCaughtUp().catch(printLogsAndRethrow);
  });
  Deno.test.afterAll(() => portico[Symbol.asyncDispose]());
  return portico;
}

/**
 * Registers a `Deno.test` that also fails if an instance crashed or was denied a request. A failure prints the logs.
 */
export function test(name: string, body: (context: Deno.TestContext) => unknown, { ignore = false } = {}): void {
  // The cluster's processes and connections outlive each test.
  const skipped = skipReason !== undefined && { name: `${name} (${skipReason})`, ignore: true };
  Deno.test({ name, ignore, ...skipped, sanitizeOps: false, sanitizeResources: false }, async (context) => {
    const shared = new Set(instances);
    try {
      await body(context);
      for (const portico of instances) portico.assertHealthy();
    } catch (error) {
      printLogsAndRethrow(error);
    } finally {
      for (const portico of instances.difference(shared)) {
        await portico.kill();
        instances.delete(portico);
      }
    }
  });
}

function printLogsAndRethrow(error: unknown): never {
  for (const portico of instances) {
    console.error(`--- ${portico.user} ${portico.args.join(" ")}\n${portico.process.getOutputTail()}`);
    try {
      portico.assertHealthy();
    } catch (healthError) {
      console.error(String(healthError));
    }
  }
  throw error;
}
