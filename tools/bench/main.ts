/**
 * `deno task bench [SCENARIO...]` measures the released form of Portico, any upstream controllers and the floor, each
 * on a new control plane.
 *
 * Contenders are measured externally: a watch times them, the audit log counts their writes, and /proc provides their
 * CPU time and memory, so Linux is required. A measurement is reported only if the end state is correct.
 */
import { cpus } from "node:os";
import { Command, InvalidArgumentError } from "commander";
import { type Binary, resolveBinary } from "../../tests/support/binaries.ts";
import { buildShippedCommand } from "../../tests/support/bundle.ts";
import { Cluster, createTempDir, getManifests, runPortico, runProcess } from "../../tests/support/mod.ts";
import { formatResult, type Result } from "./report.ts";
import type { Measurements, Scenario } from "./scenario.ts";
import { scenarios } from "./scenarios/mod.ts";
import { type Contender, Trial } from "./trial.ts";

interface Options {
  runs: number;
  size?: number;
  original?: Contender[];
  floor: boolean;
  json?: string;
}

const FLOORS: Contender[] = [false, true].flatMap((http2) =>
  [16, 64].map((concurrency) => ({
    type: "floor" as const,
    name: `floor (${concurrency} at a time, HTTP/${http2 ? 2 : 1.1})`,
    settings: { concurrency, http2 },
  }))
);

async function runTrial(scenario: Scenario, contender: Contender, size: number): Promise<Measurements> {
  console.error(`${scenario.name}: ${contender.name}`);
  const { ownCrds, controller, apiServerFlags = [] } = scenario;
  const porticoCrds = ownCrds
    ? await getManifests([`--controllers=${ownCrds === true ? controller : ownCrds}`, "--crds-only"])
    : [];
  await using cluster = await Cluster.start({ crds: [...scenario.crds ?? [], ...porticoCrds], apiServerFlags });
  await using trial = new Trial(cluster, scenario, contender, size);
  return await scenario.run(trial);
}

/** The fastest floor configuration for each value of `roundTripMs`. */
const fastestFloors = new Map<number | undefined, Contender>();

/**
 * Runs each floor configuration once, and resolves to the fastest. That one is measured again, to avoid selection bias.
 */
async function findFastestFloor(scenario: Scenario, size: number): Promise<Contender> {
  if (fastestFloors.has(scenario.roundTripMs)) return fastestFloors.get(scenario.roundTripMs)!;
  const times: number[] = [];
  for (const floor of FLOORS) times.push((await runTrial(scenario, floor, size))["time (s)"]!);
  return fastestFloors.getOrInsert(scenario.roundTripMs, FLOORS[times.indexOf(Math.min(...times))]!);
}

async function measureScenario(scenario: Scenario, porticoContender: Contender, options: Options): Promise<Result> {
  const size = options.size ?? scenario.size;
  const contenders = [
    porticoContender,
    ...options.original?.filter(({ name }) => !scenario.porticoOnly && name.split(":")[0] === scenario.controller) ??
      [],
    ...scenario.floor && options.floor ? [await findFastestFloor(scenario, size)] : [],
  ];
  const results: Result["contenders"] = contenders.map(({ name }) => ({ name, runs: [] }));
  // The runs are interleaved, so that a temporary slowdown of the machine affects all contenders.
  for (let round = 0; round < options.runs; round++) {
    for (const [index, result] of results.entries()) {
      try {
        if (!result.error) result.runs.push(await runTrial(scenario, contenders[index]!, size));
      } catch (error) {
        result.error = String(error);
      }
    }
  }
  return { scenario: scenario.name, method: scenario.method, size, contenders: results };
}

async function getVersion(name: Binary): Promise<string | undefined> {
  return /\d+\.\d+\.\d+/.exec((await runProcess([await resolveBinary(name), "--version"])).stdout)?.[0];
}

function parseCount(value: string): number {
  if (!/^[1-9]\d*$/.test(value)) throw new InvalidArgumentError("Expected a positive integer.");
  return Number(value);
}

function parseOriginal(value: string, previous: Contender[] = []): Contender[] {
  const [, name, controller, command] = value.match(/^(([^:=]+)[^=]*)=(.+)$/s) ?? [];
  const controllers = new Set(scenarios.map((scenario) => scenario.controller));
  if (!controllers.has(controller!)) {
    throw new InvalidArgumentError(
      `Expected CONTROLLER[:LABEL]=COMMAND, where CONTROLLER is one of ${[...controllers].join(", ")}.`,
    );
  }
  const labelled = name === controller ? `${name}:original` : name!;
  return [...previous, { type: "original", name: labelled, command: ["sh", "-c", `exec ${command} "$@"`, "sh"] }];
}

const program = new Command("deno task bench")
  .argument("[scenario...]", "names or name prefixes; all by default")
  .option("--runs <n>", "runs per contender; the median and range are shown", parseCount, 3)
  .option("--size <n>", "object count, instead of each scenario's default", parseCount)
  .option(
    "--original <controller[:label]=command>",
    "also run this command, with KUBECONFIG set and the scenario's flags appended; repeatable. Turn its leader " +
      "election and listeners off, as Portico's are",
    parseOriginal,
  )
  .option("--no-floor", "do not run the floor")
  .option("--json <path>", "also write every run's measurements to this file")
  .addHelpText("after", `\nScenarios:\n${scenarios.map(({ name, size }) => `  ${name} (${size})`).join("\n")}`)
  .parse(Deno.args, { from: "user" });
const options = program.opts<Options>();
const unknown = program.args.find((prefix) => !scenarios.some(({ name }) => name.startsWith(prefix)));
if (unknown) program.error(`No scenario starts with "${unknown}": --help lists them`);
const selectedScenarios = scenarios.filter(({ name }) =>
  !program.args.length || program.args.some((arg) => name.startsWith(arg))
);

await using directory = createTempDir();
const command = await buildShippedCommand(directory.path);
// This fills V8's code cache, so that the first run is comparable with the later ones.
await runPortico(["version"], { command });

const machine = {
  cpu: cpus()[0]?.model,
  cores: navigator.hardwareConcurrency,
  deno: Deno.version.deno,
  kubernetes: await getVersion("kube-apiserver"),
  etcd: await getVersion("etcd"),
};
console.log(`Deno ${machine.deno}, Kubernetes ${machine.kubernetes}, etcd ${machine.etcd}`);
console.log(`${machine.cores} cores of ${machine.cpu}, shared with the control plane; runs: ${options.runs}\n`);
const results: Result[] = [];
for (const scenario of selectedScenarios) {
  const result = await measureScenario(scenario, { type: "portico", name: "portico", command }, options);
  results.push(result);
  console.log(formatResult(result));
  if (options.json) await Deno.writeTextFile(options.json, JSON.stringify({ machine, results }, null, 2));
  if (result.contenders.some(({ error }) => error)) Deno.exitCode = 1;
}
