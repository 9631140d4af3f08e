/** Faults that change the cluster itself while Portico runs. */
import assert from "../../../tests/support/assert.ts";
import { createRef, type Json, sleep } from "../../../tests/support/mod.ts";
import type { FaultCase } from "../case.ts";
import { isStateChange } from "../proxy.ts";
import { type Harness, STAGES } from "../harness.ts";

const CRD = "CustomResourceDefinition";

/** Resolves to the CRDs of the user's objects or of Portico's children, as `category` selects. */
async function listCrds(
  { cluster, baseline, network, examples }: Harness,
  category: "inputs" | "children",
): Promise<Json[]> {
  const objects = [...baseline.changed]
    .filter(([key, object]) =>
      network.monitor.inputs.has(key) === (category === "inputs") && !examples.isRetained?.(object)
    );
  const types = new Set(objects.map(([, { apiVersion, kind }]) => `${apiVersion?.split("/")[0]} ${kind}`));
  return (await cluster.list(CRD)).filter(({ spec }) => types.has(`${spec.group} ${spec.names.kind}`));
}

/** Returns a case that deletes and reinstalls the CRDs of `category`, which deletes every object of those kinds. */
function createCrdRemovalCase(name: string, category: "inputs" | "children"): FaultCase {
  return {
    name,
    isSynchronized: true,
    async run({ harness, runOnceForAll }) {
      const { cluster, network } = harness;
      await harness.runStage("created");
      network.monitor.mayCreate = undefined;
      network.faultCount += (await listCrds(harness, category)).length;
      await runOnceForAll(async (harnesses) => {
        const found = (await Promise.all(harnesses.map((other) => listCrds(other, category)))).flat();
        // One controller's children, such as HTTPProxies, can be another's inputs. The other case deletes those CRDs.
        const retainedCrds = category === "children"
          ? (await Promise.all(harnesses.map((other) => listCrds(other, "inputs")))).flat()
          : [];
        const crds = [...new Map(found.map((crd) => [crd.metadata.name, crd])).values()]
          .filter(({ metadata }) => !retainedCrds.some((other) => other.metadata.name === metadata.name));
        await Promise.all(crds.map((crd) => cluster.remove(crd).then(() => cluster.waitForDeletion(crd))));
        if (category === "children") await Promise.all(harnesses.map((other) => other.jumpToStage("changed")));
        await sleep(2000);
        await cluster.installCrds(
          ...crds.map(({ metadata: { name, annotations }, ...crd }) => ({ ...crd, metadata: { name, annotations } })),
        );
      });
      await harness.createFixtures();
      if (category === "inputs") await harness.jumpToStage("changed");
      await harness.waitForConvergence("changed");
      if (network.faultCount === 0) return "n/a";
    },
  };
}

export const cases: FaultCase[] = [
  {
    name: "the token is replaced, and the old one is rejected",
    async run({ harness }) {
      for (const stage of STAGES) {
        await harness.account.rotateToken();
        harness.network.fault = (request, forward) =>
          request.service === "external" || request.headers.authorization === `Bearer ${harness.account.token}`
            ? forward()
            : Promise.resolve(harness.network.buildRejection(request, 401));
        if (stage === "changed") harness.network.watches.forEach((watch) => watch.abort());
        await harness.runStage(stage);
      }
    },
  },
  {
    name: "the namespace is deleted with everything in it",
    async run({ harness }) {
      const { cluster, scope: { namespace }, network } = harness;
      await harness.runStage("created");
      // The children are deleted first, as can happen in a terminating namespace, where they cannot be recreated.
      const children = [...(await harness.readChildren()).values()].filter(({ metadata }) =>
        metadata.namespace === namespace
      );
      network.monitor.mayCreate = undefined;
      await cluster.remove(createRef("Namespace", "", namespace));
      await sleep(1000);
      for (const child of children) await cluster.remove(child);
      network.faultCount++;
      await harness.waitUntil(async () =>
        assert(!await cluster.get(createRef("Namespace", "", namespace)), "The namespace is still terminating")
      );
      await harness.waitForConvergence("deleted");
      await harness.createFixtures();
      await harness.runStage("created");
    },
  },
  createCrdRemovalCase("the children's CRDs are deleted and reinstalled", "children"),
  createCrdRemovalCase("the CRDs of the user's objects are deleted and reinstalled", "inputs"),
  {
    name: "the API server is killed in the middle of a stage, and started again",
    isSynchronized: true,
    quick: true,
    async run({ harness, runOnceForAll, quick }) {
      for (const stage of quick ? STAGES.slice(0, 1) : STAGES) {
        // Each process's second write is delayed until the API server is down.
        const down = Promise.withResolvers<void>();
        let writeCount = 0;
        harness.network.fault = (request, forward) =>
          isStateChange(request) && ++writeCount > 1 ? down.promise.then(forward) : forward();
        await harness.beginStage(stage);
        await sleep(500);
        harness.network.monitor.isRbacReady = false;
        const restarted = runOnceForAll(() => harness.cluster.restartApiServer());
        await Promise.race([restarted, harness.waitUntil(() => harness.network.watches.length === 0)]);
        down.resolve();
        await restarted;
        harness.network.faultCount++;
        await harness.waitForConvergence(stage);
        harness.network.monitor.isRbacReady = true;
      }
    },
  },
];
