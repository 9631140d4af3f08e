/** `deno task faults` runs the safeguard checks, every fault on every controller, and the soak test. */
import { parseArgs, styleText } from "node:util";
import { formatTable } from "../../tests/support/table.ts";
import { combineExamples, isDefaultMode, loadExamples } from "./examples.ts";
import { runWithoutSafeguard, SAFEGUARDS } from "./safeguards.ts";
import { createSoakCase } from "./soak.ts";
import { CaseRunner, FAMILIES, formatFailure, prepareCluster, type Result, runCases } from "./suite.ts";

const PARTS = [...Object.keys(FAMILIES), "safeguards", "soak"];
const HELP = `deno task faults [flags]

  --controllers=a,b   Only these controllers
  --families=a,b      Only these of: ${PARTS.join(", ")}
  --only=PATTERN      Only the cases whose names match
  --seed=STRING       Repeat the random choices of the run that printed this seed
  --repeat=N          Run the cases N times, for a failure that depends on timing
  --quick             Only the subset that CI runs
  --soak-minutes=N    10 by default`;

function parseNames(flag: string, value: string | undefined, all: string[]): string[] {
  const names = value?.split(",").map((name) => name.trim()) ?? all;
  const unknown = names.find((name) => !all.includes(name));
  if (unknown !== undefined) throw new Error(`--${flag} has "${unknown}": choose from ${all.join(", ")}`);
  return names;
}

function parsePositiveNumber(flag: string, value: string): number {
  if (!(Number(value) > 0)) throw new Error(`--${flag} is "${value}", not a positive number`);
  return Number(value);
}

async function main(): Promise<boolean> {
  const stringOption = { type: "string" } as const;
  const { values: flags } = parseArgs({
    args: Deno.args,
    options: {
      controllers: stringOption,
      families: stringOption,
      only: stringOption,
      seed: stringOption,
      repeat: stringOption,
      "soak-minutes": stringOption,
      quick: { type: "boolean" },
      help: { type: "boolean" },
    },
  });
  if (flags.help) return console.log(HELP), true;
  const settings = { seed: flags.seed ?? crypto.randomUUID().slice(0, 8), quick: flags.quick ?? false };
  const minutes = parsePositiveNumber("soak-minutes", flags["soak-minutes"] ?? "10");
  const repeats = parsePositiveNumber("repeat", flags.repeat ?? "1");
  const selected = (await loadExamples((all) => parseNames("controllers", flags.controllers, all)))
    .filter((examples) => isDefaultMode(examples) || !settings.quick);
  const defaults = selected.filter(isDefaultMode);
  const parts = parseNames("families", flags.families, PARTS)
    .filter((part) => flags.families || part in FAMILIES || !(flags.only || settings.quick));
  const only = new RegExp(flags.only ?? "");
  const cases = Object.entries(FAMILIES).flatMap(([family, all]) => parts.includes(family) ? all : [])
    .filter(({ name, quick }) => only.test(name) && (quick || !settings.quick));

  console.log(`Seed ${settings.seed}`);
  const results: Result[] = [];
  const printResult = (result: Result) => {
    const { controller, name, faultCount, seconds, reports, failure } = result;
    if (!failure && faultCount === 0) return console.log(styleText("dim", `- ${controller}: ${name} (does not apply)`));
    results.push(result);
    const symbol = failure ? styleText("red", "✗") : styleText("green", "✓");
    console.log(`${symbol} ${controller}: ${name} ${styleText("dim", `(${faultCount}, ${seconds.toFixed(0)} s)`)}`);
    const details = [...reports, ...failure ? [formatFailure(result, settings)] : []];
    for (const line of details.flatMap((detail) => detail.split("\n"))) console.log(`    ${line}`);
  };
  await using cleanup = new AsyncDisposableStack();
  const options = await prepareCluster(selected, cleanup);
  const safeguards = parts.includes("safeguards") ? SAFEGUARDS.filter(({ name }) => only.test(name)) : [];
  await Promise.all(safeguards.map(async (safeguard) => {
    const examples = defaults.find(({ controller }) => controller === safeguard.controller);
    if (examples) printResult(await runWithoutSafeguard(safeguard, examples, options, settings));
  }));
  const runners = selected.map((examples) => cleanup.use(new CaseRunner(examples, options, settings)));
  for (let round = 0; round < repeats; round++) await runCases(runners, cases, printResult);
  for (const runner of runners) await runner[Symbol.asyncDispose]();
  if (parts.includes("soak")) {
    printResult(await new CaseRunner(combineExamples(defaults), options, settings).runOnce(createSoakCase(minutes)));
  }
  if (results.length === 0) throw new Error("No case matches these flags");

  const rows = [...Map.groupBy(results, ({ controller }) => controller)].map(([controller, all]) => [
    controller,
    `${all.filter(({ failure }) => !failure).length} of ${all.length} cases passed`,
    `${all.reduce((sum, { faultCount }) => sum + faultCount, 0)} faults`,
  ]);
  console.log(`\n${formatTable(rows)}\n\nSeed ${settings.seed}, ${(performance.now() / 60_000).toFixed(1)} minutes`);
  return results.every(({ failure }) => !failure);
}

const passed = await main().catch((error) => console.error(`${styleText("red", "✗")} ${error.message}`));
Deno.exit(passed ? 0 : 1);
