/** Runs cases for every selected controller concurrently, on one control plane. */
import assert from "../../tests/support/assert.ts";
import { buildShippedCommand } from "../../tests/support/bundle.ts";
import { Cluster, createTempDir, getManifests } from "../../tests/support/mod.ts";
import type { FaultCase, Trial } from "./case.ts";
import { type Examples, formatTitle } from "./examples.ts";
import { cases as cluster } from "./families/cluster.ts";
import { cases as crashes } from "./families/crashes.ts";
import { cases as deletions } from "./families/deletions.ts";
import { cases as large } from "./families/large.ts";
import { cases as leader } from "./families/leader.ts";
import { cases as orphans } from "./families/orphans.ts";
import { cases as requests } from "./families/requests.ts";
import { cases as restores } from "./families/restores.ts";
import { cases as sequences } from "./families/sequences.ts";
import { cases as foreignObjects } from "./families/foreign_objects.ts";
import { cases as watches } from "./families/watches.ts";
import { Random } from "./random.ts";
import { Harness, type HarnessOptions } from "./harness.ts";
import { Barrier } from "./barrier.ts";

const requireOwners = (cases: FaultCase[]): FaultCase[] =>
  cases.map((faultCase) => ({ ...faultCase, needsOwners: true }));

/** `cluster` is last, because the garbage collector recovers slowly from its cases. */
export const FAMILIES: Record<string, FaultCase[]> = {
  crashes,
  requests,
  watches,
  leader,
  sequences,
  strangers: foreignObjects,
  deletions: requireOwners(deletions),
  orphans: requireOwners(orphans),
  restores: requireOwners(restores),
  large,
  cluster,
};

export interface Result {
  /** The controller's name, with its mode unless that is the default. */
  readonly controller: string;
  readonly name: string;
  /** The flags of `deno task faults` that run only this case. */
  readonly flags: string;
  /** The number of injected faults. It is 0 in a passed case that does not apply to the controller. */
  readonly faultCount: number;
  readonly seconds: number;
  readonly reports: string[];
  /** The error message, and the requests and log lines that preceded the error. */
  readonly failure?: { readonly message: string; readonly trace: string };
}

export interface Settings {
  readonly seed: string;
  readonly quick: boolean;
}

/** Bundles Portico, and starts a control plane with the CRDs that the examples in `all` require. */
export async function prepareCluster(all: readonly Examples[], cleanup: AsyncDisposableStack): Promise<HarnessOptions> {
  const command = await buildShippedCommand(cleanup.use(createTempDir()).path);
  const controllers = [...new Set(all.flatMap(({ controller, requires = controller }) => [controller, requires]))];
  const porticoCrds = await getManifests([`--controllers=${controllers}`, "--crds-only"], { command });
  const crds = [...new Set(all.flatMap(({ crds = [] }) => crds)), ...porticoCrds];
  const cluster = cleanup.use(await Cluster.start({ crds, controllerManager: true }));
  return { cluster, command, seconds: Number(Deno.env.get("TEST_WAIT_SECONDS") ?? 90) };
}

/** Runs cases for one controller. It reuses its harness until a case fails. */
export class CaseRunner implements AsyncDisposable {
  #harness: Harness | undefined;

  constructor(
    readonly examples: Examples,
    private readonly options: HarnessOptions,
    private readonly settings: Settings,
  ) {}

  async run(
    { name, run, needsOwners, flags: selectionFlags = formatOnlyFlag(name) }: FaultCase,
    barrier = new Barrier(1),
  ): Promise<Result> {
    const { examples, settings: { seed, quick } } = this;
    const controller = formatTitle(examples);
    const flags = `--controllers=${examples.controller} ${selectionFlags}`;
    const [startedAt, reports] = [performance.now(), [] as string[]];
    const isNew = !this.#harness;
    const harness = this.#harness ??= new Harness(examples, this.options);
    const buildResult = () => (
      {
        controller,
        name,
        flags,
        reports,
        faultCount: harness.network?.faultCount ?? 0,
        seconds: (performance.now() - startedAt) / 1000,
      }
    );
    try {
      if (isNew) await harness.open();
      harness.network.faultCount = 0;
      const trial: Trial = {
        harness,
        quick,
        random: new Random(`${seed} ${controller} ${name}`),
        runOnceForAll: (action) => barrier.runOnceForAll(harness, action),
        runExclusively: (action) => barrier.runExclusively(action),
        report: (line) => reports.push(line),
      };
      const applies = !(needsOwners && examples.hasNoOwnObjects) && await run(trial) !== "n/a";
      await harness.reset();
      assert(!applies || harness.network.faultCount > 0, "The case injected no fault");
      return buildResult();
    } catch (error) {
      const logs = [...harness.instances].map(({ process }) => process.getOutputTail(8));
      const trace = [...harness.network?.monitor.trace ?? [], ...logs].join("\n");
      await this[Symbol.asyncDispose]();
      return { ...buildResult(), failure: { message: (error as Error).message, trace } };
    } finally {
      barrier.leave();
    }
  }

  runOnce(faultCase: FaultCase): Promise<Result> {
    return this.run(faultCase).finally(() => this[Symbol.asyncDispose]());
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#harness?.[Symbol.asyncDispose]();
    this.#harness = undefined;
  }
}

/** Runs `cases` on each of `runners` independently, and then runs the synchronised cases on all of them together. */
export async function runCases(
  runners: CaseRunner[],
  cases: FaultCase[],
  onResult: (result: Result) => void,
): Promise<void> {
  await Promise.all(runners.map(async (runner) => {
    for (const faultCase of cases) if (!faultCase.isSynchronized) onResult(await runner.run(faultCase));
  }));
  for (const faultCase of cases.filter(({ isSynchronized }) => isSynchronized)) {
    const barrier = new Barrier(runners.length);
    await Promise.all(runners.map(async (runner) => onResult(await runner.run(faultCase, barrier))));
  }
}

export const formatOnlyFlag = (name: string): string => `--only='${name.replaceAll("'", ".")}'`;

export function formatFailure({ flags, failure }: Result, { seed, quick }: Settings): string {
  const hint = `Seed ${seed}. To run it again: deno task faults --seed=${seed} ${flags}${quick ? " --quick" : ""}`;
  // The error message follows the trace, because a long log is read from its end.
  return [failure?.trace, failure?.message, hint].join("\n\n");
}
