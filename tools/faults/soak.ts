/**
 * The soak test: minutes of churn with random faults, during which one process's memory, timers and connections must
 * not grow.
 */
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { type Json, sleep } from "../../tests/support/mod.ts";
import type { FaultCase, Trial } from "./case.ts";
import { injectRandomFaults } from "./families/requests.ts";
import type { Instance } from "./instance.ts";
import { expireWatch } from "./network.ts";

const CONCURRENT_TENANT_COUNT = 3;
const SAMPLE_COUNT = 15;

interface Sample {
  readonly heapMb: number;
  readonly residentMb: number;
  readonly timers: number;
  readonly connections: number;
}

/** The maximum increase of the median from the middle third of the samples to the last. The first third is warm-up. */
const GROWTH_TOLERANCE: Sample = { heapMb: 2, residentMb: 12, timers: 5, connections: 8 };

async function takeSample({ harness }: Trial, { process }: Instance): Promise<Sample> {
  process.output.length = 0;
  process.signal("SIGUSR2");
  const line = await harness.waitUntil(() => process.output.find((line) => line.startsWith("gauges ")) ?? false);
  return { ...JSON.parse(line.slice("gauges ".length)), connections: harness.network.connections };
}

/**
 * Creates, edits and deletes the objects of the tenant `tag`. The names are unique, so that state leaked by name
 * accumulates.
 */
async function runTenantLifecycle({ harness, random }: Trial, tag: string): Promise<void> {
  const scope = { ...harness.scope, tag };
  // The cluster's ConfigMaps have fixed names, and belong to no tenant.
  const filterByTag = (objects: Json[]) => objects.filter(({ metadata }) => metadata.name.includes(tag));
  const [created, changed] = [
    filterByTag(harness.getStageObjects("created", scope)),
    filterByTag(harness.getStageObjects("changed", scope)),
  ];
  const invalid = random.shuffle(filterByTag(harness.examples.invalid(scope))).slice(0, 3);
  for (const objects of [created, invalid, changed]) {
    for (const object of objects) await harness.putObject(object);
    await sleep(random.nextInt(1000));
  }
  for (const object of [...created, ...invalid, ...changed].reverse()) await harness.deleteObject(object);
}

export function createSoakCase(minutes: number): FaultCase {
  return {
    name: `memory, timers and connections stay flat through ${minutes} minutes of churn`,
    flags: `--families=soak --soak-minutes=${minutes}`,
    async run(trial) {
      const { harness, random, report } = trial;
      const gauges = fileURLToPath(new URL("gauges.js", import.meta.url));
      const command = harness.options.command.flatMap((argument) =>
        argument.startsWith("--v8-flags=") ? [argument, `--preload=${gauges}`] : [argument]
      );
      await harness.kill();
      const portico = await harness.start(["--lease-duration=15s"], command);
      await harness.waitUntilIdle();
      const [startedAt, samples] = [performance.now(), [] as Sample[]];
      let tenantCount = 0;
      while (samples.length < SAMPLE_COUNT) {
        const due = startedAt + (samples.length + 1) / SAMPLE_COUNT * minutes * 60_000;
        const faults = injectRandomFaults(trial, 30);
        harness.network.fault = (request, forward) =>
          request.resource === "leases" ? forward() : faults(request, forward);
        do {
          await Promise.all(
            Array.from({ length: CONCURRENT_TENANT_COUNT }, () => runTenantLifecycle(trial, `t${++tenantCount}`)),
          );
          const [first, second] = random.shuffle(harness.network.watches);
          if (first) expireWatch(first);
          second?.abort();
        } while (performance.now() < due - 5000);
        await harness.reset();
        samples.push(await takeSample(trial, portico));
      }
      await harness.runStage("created");

      report(
        `${tenantCount} tenants were created and deleted, and Portico sent ${harness.network.monitor.writeCount} writes`,
      );
      const grown = (Object.keys(GROWTH_TOLERANCE) as (keyof Sample)[]).filter((name) => {
        const series = samples.map((sample) => sample[name]);
        const [middle, last] = [1, 2].map((third) => series.slice(third * 5, third * 5 + 5).sort((a, b) => a - b)[2]!);
        report(`${name}: middle third ${middle}, last third ${last}; ${series.join(" ")}`);
        return last! > middle! + GROWTH_TOLERANCE[name];
      });
      assert(grown.length === 0, `These gauges exceed their growth tolerance: ${grown.join(", ")}`);
    },
  };
}
