/** Runs the `--quick` subset of the fault suite with a fixed seed. `deno task faults` runs all cases. */
import assert from "node:assert/strict";
import { isDefaultMode, loadExamples } from "../../tools/faults/examples.ts";
import type { HarnessOptions } from "../../tools/faults/harness.ts";
import { CaseRunner, FAMILIES, formatFailure, prepareCluster, runCases } from "../../tools/faults/suite.ts";
import { test } from "../support/mod.ts";
import { requireControllerManager } from "../support/suite.ts";

const settings = { seed: "1", quick: true };
const exampleSets = (await loadExamples()).filter(isDefaultMode);
const cleanup = new AsyncDisposableStack();
let options: HarnessOptions;
let runners: CaseRunner[];

const canRun = requireControllerManager();

Deno.test.beforeAll(async () => {
  if (!canRun) return;
  options = await prepareCluster(exampleSets, cleanup);
  runners = exampleSets.map((examples) => cleanup.use(new CaseRunner(examples, options, settings)));
});
Deno.test.afterAll(() => cleanup.disposeAsync());

for (const faultCase of Object.values(FAMILIES).flat().filter(({ quick }) => quick)) {
  test(`every controller converges: ${faultCase.name}`, async () => {
    const failures: string[] = [];
    await runCases(runners, [faultCase], (result) => {
      if (result.failure) failures.push(`${result.controller}: ${formatFailure(result, settings)}`);
    });
    assert(failures.length === 0, failures.join("\n\n"));
  });
}
