/** Faults that delay, interrupt or drop watch events. */
import { sleep } from "../../../tests/support/mod.ts";
import type { FaultCase } from "../case.ts";
import type { Watch } from "../proxy.ts";
import { type Harness, STAGES } from "../harness.ts";
import { expireWatch } from "../network.ts";

const LAG_MS = 1200;

const isInputWatch = ({ network }: Harness, { request }: Watch) =>
  network.monitor.inputs.values().some((key) => key.startsWith(`${request.resource} `));

/** Drops all watch events while `action` runs, and then ends each watch with `close`. */
export async function runWithEventsDropped(
  harness: Harness,
  action: () => Promise<unknown>,
  close: (watch: Watch) => void,
): Promise<void> {
  harness.network.forEachWatch((watch) => watch.dropsEvents = true);
  await action();
  const { watches, fault } = harness.network;
  harness.network.clearFaults();
  harness.network.fault = fault;
  harness.network.faultCount += watches.length;
  watches.forEach(close);
}

function createLagCase(name: string, shouldLag: (harness: Harness, watch: Watch) => boolean, quick = false): FaultCase {
  return {
    name,
    quick,
    async run({ harness }) {
      harness.network.forEachWatch((watch) => {
        if (!shouldLag(harness, watch)) return;
        watch.lagMs = LAG_MS;
        harness.network.faultCount++;
      });
      for (const stage of STAGES) {
        await harness.beginStage(stage);
        await sleep(LAG_MS);
        await harness.waitForConvergence(stage);
      }
      if (harness.network.watches.length > 0 && !harness.network.watches.some((watch) => shouldLag(harness, watch))) {
        return "n/a";
      }
    },
  };
}

/** Returns a case that passes the first event of each resource in each stage to `corrupt` instead of forwarding it. */
function createCorruptionCase(name: string, corrupt: (watch: Watch, line: string) => void, quick = false): FaultCase {
  return {
    name,
    quick,
    async run({ harness }) {
      for (const stage of STAGES) {
        const corruptedPaths = new Set<string>();
        harness.network.forEachWatch((watch) => {
          const { pathname } = watch.request.url;
          if (corruptedPaths.has(pathname)) return;
          watch.onEvent = (line) => {
            corruptedPaths.add(pathname);
            harness.network.faultCount++;
            corrupt(watch, line);
          };
        });
        await harness.runStage(stage);
      }
    },
  };
}

/**
 * Returns a case that deletes and recreates the objects while events are dropped. An object with a finalizer cannot be
 * deleted during that gap, so it is recreated afterwards.
 */
function createRecreationCase(name: string, close: (watch: Watch) => void): FaultCase {
  return {
    name,
    async run({ harness }) {
      await harness.runStage("created");
      for (const stage of ["created", "changed"] as const) {
        await runWithEventsDropped(harness, async () => {
          await harness.jumpToStage("deleted");
          for (const object of harness.getStageObjects(stage)) {
            if (!await harness.cluster.get(object)) await harness.putObject(object);
          }
        }, close);
        await harness.jumpToStage(stage);
        await harness.waitForConvergence(stage);
      }
    },
  };
}

export const cases: FaultCase[] = [
  createLagCase("the watches of the user's objects lag", isInputWatch, true),
  createLagCase("the watches of all other kinds lag", (harness, watch) => !isInputWatch(harness, watch)),
  {
    name: "each watch lags by its own amount, and the user does not wait",
    async run({ harness, random }) {
      for (const last of ["created", "changed", "deleted"] as const) {
        harness.network.forEachWatch((watch) =>
          harness.network.faultCount += Math.sign(watch.lagMs = random.nextInt(LAG_MS))
        );
        for (const stage of [...random.shuffle(STAGES), last]) {
          await harness.jumpToStage(stage);
          await sleep(random.nextInt(LAG_MS / 2));
        }
        await sleep(LAG_MS);
        await harness.waitForConvergence(last);
      }
    },
  },
  createCorruptionCase(
    "watches are aborted in the middle of a line",
    (watch, line) => watch.abort(line.slice(0, line.length / 2)),
    true,
  ),
  createCorruptionCase(
    "watches end normally in the middle of a line",
    (watch, line) => watch.end(line.slice(0, 40)),
  ),
  createCorruptionCase("watches expire instead of delivering an event", expireWatch),
  {
    name: "watches stop delivering events, and never end",
    async run({ harness }) {
      await harness.restart(["--watch-timeout=2s"]);
      await harness.waitUntilIdle();
      for (const stage of STAGES) {
        for (const watch of harness.network.watches) watch.dropsEvents = watch.dropsClose = true;
        harness.network.faultCount += harness.network.watches.length;
        await harness.runStage(stage);
      }
      await harness.restart();
    },
  },
  {
    name: "watches expire during a gap, and then each list's token between pages",
    quick: true,
    async run({ harness }) {
      for (const stage of STAGES) {
        const expired = new Set<string>();
        harness.network.fault = (request, forward) => {
          const { pathname, searchParams: query } = request.url;
          if (request.verb !== "list" || request.service === "external") return forward();
          // With one object per page, small lists have continue tokens too.
          if (query.get("limit") !== "0") query.set("limit", "1");
          if (!query.has("continue") || expired.has(pathname)) return forward();
          expired.add(pathname);
          return Promise.resolve(harness.network.buildRejection(request, 410));
        };
        await runWithEventsDropped(harness, () => harness.beginStage(stage), expireWatch);
        await harness.waitForConvergence(stage);
      }
    },
  },
  {
    name: "children are deleted during a gap, and the watches expire",
    async run({ harness }) {
      await harness.runStage("created");
      harness.network.monitor.mayCreate = undefined;
      await runWithEventsDropped(harness, async () => {
        for (const child of (await harness.readChildren()).values()) await harness.cluster.remove(child);
      }, expireWatch);
      await harness.waitForConvergence("created");
    },
  },
  createRecreationCase("objects are deleted and recreated during a gap, and the watches expire", expireWatch),
  createRecreationCase(
    "objects are deleted and recreated during a gap, and the watches catch up",
    (watch) => watch.abort(),
  ),
];
