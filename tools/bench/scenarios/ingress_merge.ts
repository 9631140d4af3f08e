import assert from "../../../tests/support/assert.ts";
import {
  buildConfigMap,
  buildRule,
  buildSource,
  CONFIG,
  FROM_CONFIG,
  getOwnerNames,
  getRoutes,
  RESULT,
} from "../../../tests/controllers/ingress_merge/fixtures.ts";
import { type Json, sleep } from "../../../tests/support/mod.ts";
import { getTimestampMs } from "../observer.ts";
import { computePercentile } from "../report.ts";
import type { Scenario } from "../scenario.ts";
import type { Trial } from "../trial.ts";

const controller = "ingress-merge";
const NAMESPACE = "merged";
const MAX_SLOTS = 45;
const SMALL_GROUP_SIZE = 20;
const EDIT_COUNT = 50;

export const scenarios: Scenario[] = [{
  controller,
  name: "ingress-merge-settle",
  method: "Sources of one group, until each shows its result's address. A fake ingress controller gives " +
    "each result an address at once. A controller's time runs from its spawning; the floor's runs from its first " +
    "request, and it writes each result and each status without waiting for an address.",
  size: 2000,
  floor: true,
  async run(trial) {
    const { monitored, last } = await startContender(trial, trial.size);
    return {
      "time (s)": monitored.getElapsedSeconds(last),
      "results": await verifyEndState(trial),
      ...monitored.getResourceUsage(),
    };
  },
}, {
  controller,
  name: "ingress-merge-edit",
  method:
    `One namespace in groups of ${SMALL_GROUP_SIZE}. From sending a source's new path to seeing it in the result, ` +
    `for ${EDIT_COUNT} edits one after another, and what each cost.`,
  size: 2000,
  async run(trial) {
    const { monitored, sources } = await runUntilConverged(trial, SMALL_GROUP_SIZE);
    let path = "";
    const edited = await trial.observe("Ingress", {
      predicate: (ingress) => isResult(ingress) && getRoutes(ingress).some((route) => route.endsWith(path)),
    });
    const [writes, cpu] = [monitored.getWriteCount(), monitored.getCpuSeconds()];
    const editor = await trial.createEditClient();
    const delays = [];
    for (let edit = 0; edit < EDIT_COUNT; edit++) {
      const target = sources[edit * 104_729 % sources.length];
      path = `/edit-${edit}`;
      edited.matchedAt.clear();
      const sentAt = getTimestampMs();
      await editor.patch(target, { spec: { rules: [buildRule(target.spec.rules[0].host, [path])] } });
      delays.push((await monitored.waitForCounts([edited, 1])).first - sentAt);
    }
    await monitored.waitUntilIdle();
    await verifyEndState(trial);
    return {
      "p50 (ms)": computePercentile(delays, 0.5),
      "p99 (ms)": computePercentile(delays, 0.99),
      "writes per edit": (monitored.getWriteCount() - writes) / EDIT_COUNT,
      "CPU per edit (ms)": (monitored.getCpuSeconds() - cpu) * 1000 / EDIT_COUNT,
    };
  },
}, {
  controller,
  name: "ingress-merge-restart",
  method: "A restart on a converged cluster, from spawning until it stops writing and using CPU.",
  size: 2000,
  async run(trial) {
    await (await runUntilConverged(trial, trial.size)).monitored.stop();
    const monitored = await trial.start();
    const idleAt = await monitored.waitUntilIdle();
    await verifyEndState(trial);
    return { "time (s)": monitored.getElapsedSeconds(idleAt), ...monitored.getResourceUsage() };
  },
}, {
  controller,
  name: "ingress-merge-unrelated-configmaps",
  method:
    "Resident memory ten seconds after a restart on one small converged group: before, and then among ConfigMaps " +
    "of 4 kB that no source names.",
  size: 10_000,
  async run(trial) {
    await (await runUntilConverged(trial, SMALL_GROUP_SIZE, SMALL_GROUP_SIZE)).monitored.stop();
    const before = await trial.measureIdleMemory();
    const buildRandomData = () => ({ text: crypto.getRandomValues(new Uint8Array(2048)).toHex() });
    await trial.create(
      Array.from(
        { length: trial.size },
        (_, i) => buildConfigMap(NAMESPACE, buildRandomData(), { name: `unrelated-${i}` }),
      ),
    );
    const after = await trial.measureIdleMemory();
    await verifyEndState(trial);
    return { "before (MB)": before, "after (MB)": after, "added (MB)": after - before };
  },
}];

const isResult = ({ metadata }: Json): boolean => metadata.annotations?.[RESULT] === "true";
const hasAddress = ({ status }: Json): boolean => status.loadBalancer.ingress !== undefined;
const buildStatus = (result: string) => ({ loadBalancer: { ingress: [{ hostname: `${result}.lb.example.com` }] } });

/**
 * Creates `count` sources in groups of `groupSize`, and starts the contender. Resolves two seconds after every source
 * has an address.
 */
async function startContender(trial: Trial, groupSize: number, count = trial.size) {
  const groups = Array.from({ length: Math.ceil(count / groupSize) }, (_, index) => `lb-${index}`);
  await trial.create(groups.map((name) => buildConfigMap(NAMESPACE, { ingressClassName: "alb" }, { name })));
  const sources = await trial.create(
    Array.from(
      { length: count },
      (_, index) =>
        buildSource(NAMESPACE, `site-${index}`, { annotations: { [CONFIG]: groups[Math.floor(index / groupSize)] } }),
    ),
  );
  const addressed = await trial.observe("Ingress", {
    predicate(ingress) {
      if (!isResult(ingress)) return hasAddress(ingress);
      // This acts as a fake ingress controller.
      if (!hasAddress(ingress)) {
        trial.cluster.putStatus(ingress, buildStatus(ingress.metadata.name)).catch((error) =>
          addressed.failure = error
        );
      }
      return false;
    },
  });
  const monitored = await trial.start({ buildNecessaryWrites: () => buildNecessaryWrites(sources) });
  const { last } = await monitored.waitForCounts([addressed, count]);
  await sleep(2000);
  return { monitored, sources, last };
}

async function runUntilConverged(trial: Trial, groupSize: number, count = trial.size) {
  const launched = await startContender(trial, groupSize, count);
  const members = (await trial.cluster.list("Ingress", NAMESPACE)).flatMap(getOwnerNames).length;
  assert.equal(members, count, "Some sources are in two results, between which their status would change for ever");
  await launched.monitored.waitUntilIdle();
  return launched;
}

function buildNecessaryWrites(sources: Json[]): Json[] {
  const [{ apiVersion, kind }] = sources;
  const buckets = Map.groupBy(sources, (_, index) => `lb-0-${Math.floor(index / MAX_SLOTS)}`);
  const results = Array.from(buckets, ([name, members]) => ({
    apiVersion,
    kind,
    metadata: {
      namespace: NAMESPACE,
      name,
      annotations: { [RESULT]: "true", [FROM_CONFIG]: "lb-0" },
      ownerReferences: members.map(({ metadata: { name, uid } }) => ({ apiVersion, kind, name, uid })),
    },
    spec: { ingressClassName: "alb", rules: members.flatMap(({ spec }) => spec.rules) },
  }));
  const statuses = [...buckets].flatMap(([result, members]) =>
    members.map(({ metadata: { namespace, name } }) => ({
      apiVersion,
      kind,
      metadata: { namespace, name },
      status: buildStatus(result),
    }))
  );
  return [...results, ...statuses];
}

/**
 * Asserts that every source is served, and resolves to the number of results. The upstream controller may put a source
 * in two results, which increases that number.
 */
async function verifyEndState({ cluster, contender }: Trial): Promise<number> {
  const { results = [], sources = [] } = Object.groupBy(
    await cluster.list("Ingress", NAMESPACE),
    (ingress) => isResult(ingress) ? "results" : "sources",
  );
  const byAddress = new Map(results.map((result) => [JSON.stringify(buildStatus(result.metadata.name)), result]));
  for (const source of sources) {
    const result = byAddress.get(JSON.stringify(source.status));
    assert(
      result && getRoutes(result).includes(getRoutes(source)[0]!),
      `${source.metadata.name} is not served at its address`,
    );
  }
  if (contender.type !== "original") assert.equal(results.flatMap(getOwnerNames).length, sources.length);
  return results.length;
}
