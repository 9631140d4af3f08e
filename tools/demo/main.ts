/**
 * `deno task demo [CONTROLLER...]` runs Portico on a real control plane with the objects in `examples/`.
 *
 * It verifies the created objects. If the output is a terminal, it then keeps the cluster running for interactive use.
 */
import { dirname } from "node:path";
import { styleText } from "node:util";
import { formatRef } from "../../tests/support/api.ts";
import assert from "../../tests/support/assert.ts";
import { formatAuditEntry } from "../../tests/support/audit.ts";
import { hasControllerManager, resolveBinary } from "../../tests/support/binaries.ts";
import {
  applyAll,
  Cluster,
  getManifests,
  getProjectPath,
  type Portico,
  readManifests,
  sleep,
  startPortico,
  waitUntil,
} from "../../tests/support/mod.ts";
import { formatTable } from "../../tests/support/table.ts";
import { requestThroughRouter } from "./request.ts";
import type { ExampleResult, Scenario } from "./scenario.ts";
import { scenarios as allScenarios } from "./scenarios/mod.ts";

const formatDim = (text: string) => styleText("dim", text);
const formatBold = (text: string) => styleText("bold", text);
const formatDuration = (ms: number) => ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;

async function runDemo(scenarios: Scenario[]): Promise<void> {
  await using cleanup = new AsyncDisposableStack();
  const kubectl = await resolveBinary("kubectl");
  const args = [`--controllers=${scenarios.map(({ controller }) => controller)}`];
  const env = {};

  const cluster = await runStep("Starting a Kubernetes control plane on loopback", async () => {
    const crds = [
      ...new Set(scenarios.flatMap(({ crds = [] }) => crds)),
      ...await getManifests([...args, "--crds-only"]),
    ];
    return cleanup.use(await Cluster.start({ crds, controllerManager: hasControllerManager() }));
  });
  for (const { controller, flags = [], prepare } of scenarios) {
    await runStep(`Applying examples/${controller}/`, async () => {
      const prepared = await prepare?.(cluster, cleanup);
      args.push(...[...flags, ...prepared?.flags ?? []].filter((flag) => !args.includes(flag)));
      Object.assign(env, prepared?.env);
      await applyAll(cluster, readManifests(getProjectPath(`examples/${controller}`)));
    });
  }
  const startInstance = async () => {
    const portico = cleanup.use(await startPortico(cluster, args, { env }));
    await portico.waitUntilCaughtUp();
    return portico;
  };

  const first = await runStep("Running Portico, with only the RBAC permissions that it declares", startInstance);
  console.log(formatDim(`  portico ${args.join(" ")}`));
  for (const scenario of scenarios) {
    const result = await waitUntil(() => scenario.verifyResults(cluster)).catch((cause) => {
      throw new Error(
        `${scenario.controller} did not create the expected objects: ${cause.message}\n${first.process.getOutputTail()}`,
      );
    });
    console.log(`\n${formatBold(scenario.controller)}: ${scenario.title}\n\n${formatTree(result)}`);
    console.log(
      formatDim(
        `\n  ${result.flatMap(({ created }) => created).length} created; initial sync in ${
          formatDuration(getInitialSyncMs(first, scenario))
        }`,
      ),
    );
  }
  await first.waitUntilIdle();
  console.log(`\n${styleText("green", "✓")} Converged after ${first.listWrites().length} writes`);

  const second = await runStep("Restarting Portico", async () => {
    assert.equal(await first.stop(), 0);
    return startInstance();
  });
  await second.waitUntilIdle();
  assert.deepEqual(second.listWrites().map(formatAuditEntry), [], "A restart should write nothing");
  console.log(`${styleText("green", "✓")} Nothing had changed, so it wrote nothing`);

  if (scenarios.some(({ controller }) => controller === "application")) {
    const label = "Serving a host through Traefik, with fakes for the pod, cert-manager and external-dns";
    const request = await runStep(label, () => requestThroughRouter(cluster, cleanup));
    console.log(
      request
        ? `\n  $ ${request.command}\n  ${formatBold(request.response)}`
        : "  Traefik cannot be installed here, so no request was sent",
    );
  }
  if (Deno.stdout.isTerminal()) await runInteractively(second, scenarios, kubectl);
}

async function runStep<T>(label: string, action: () => Promise<T>): Promise<T> {
  const isTerminal = Deno.stdout.isTerminal();
  if (isTerminal) Deno.stdout.writeSync(new TextEncoder().encode(`${formatDim("…")} ${label}\r`));
  const started = performance.now();
  const result = await action();
  console.log(`${styleText("green", "✓")} ${label} ${formatDim(formatDuration(performance.now() - started))}`);
  return result;
}

function formatTree(result: ExampleResult[]): string {
  return formatTable(result.flatMap(({ source, created }) => [
    [formatRef(source)],
    ...created.map(([object, summary], index) => [
      `${formatDim(index === created.length - 1 ? "└─" : "├─")} ${styleText("cyan", formatRef(object))}`,
      summary,
    ]),
  ]));
}

/**
 * Returns the milliseconds from the start of `controller` until it has reconciled every object once, according to
 * `logs`.
 */
function getInitialSyncMs({ logs }: Portico, { controller }: Scenario): number {
  const times = logs.filter((entry) => entry.controller?.startsWith(controller))
    .filter(({ msg }) => msg === "Controller started" || msg === "Caught up")
    .map(({ time }) => Date.parse(time));
  return Math.max(...times) - Math.min(...times);
}

async function runInteractively(portico: Portico, scenarios: Scenario[], kubectl: string): Promise<void> {
  console.log(`\n${formatBold("The cluster is still running.")} In another terminal:\n`);
  console.log(`  export KUBECONFIG="${await portico.cluster.writeKubeconfig()}" PATH="${dirname(kubectl)}:$PATH"`);
  for (const [purpose, command] of scenarios.flatMap(({ suggestions }) => suggestions)) {
    console.log(`\n  ${formatDim(`# ${purpose}`)}\n  ${command}`);
  }
  console.log("\nPortico's writes appear below. Ctrl-C stops everything and removes the cluster.\n");
  const interrupt = new AbortController();
  Deno.addSignalListener("SIGINT", () => interrupt.abort());
  for (let printedCount = 0; !interrupt.signal.aborted; await sleep(200)) {
    if (!portico.process.isRunning) {
      // Ctrl-C also signals Portico, which may exit before this process handles the signal.
      await sleep(200);
      if (!interrupt.signal.aborted) throw new Error(`Portico has exited:\n${portico.process.getOutputTail()}`);
    }
    for (const write of portico.listWrites().slice(printedCount)) {
      console.log(`  ${formatDim(new Date().toLocaleTimeString())} ${formatAuditEntry(write)}`);
      printedCount++;
    }
  }
}

try {
  const names = allScenarios.map(({ controller }) => controller);
  const unknown = Deno.args.find((name) => !names.includes(name));
  if (unknown) throw new Error(`There is no demo of "${unknown}": choose from ${names.join(", ")}`);
  const requested = allScenarios.filter(({ controller }) => Deno.args.length === 0 || Deno.args.includes(controller));
  await runDemo(
    allScenarios.filter((scenario) =>
      requested.some((item) => item === scenario || item.requires === scenario.controller)
    ),
  );
} catch (error) {
  console.error(`\n${styleText("red", "✗")} ${error instanceof Error ? error.message : error}`);
  Deno.exitCode = 1;
}
