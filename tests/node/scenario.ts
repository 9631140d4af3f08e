/** Steps that the tests with real pods share. Each scenario has its own namespace and its own Portico. */
import { buildApplication, getCondition, waitForReadyCondition } from "../controllers/skiperator/fixtures.ts";
import assert from "../support/assert.ts";
import { getManifests, type Json, type PorticoOptions, runPortico, startPortico, waitUntil } from "../support/mod.ts";
import { type TestNode, TRAEFIK_FLAGS } from "../support/node/mod.ts";

export const ROUTERS = ["ingress", "gateway"] as const;
export type RouterName = typeof ROUTERS[number];

export const WORKLOAD_IMAGE = "registry.example.com/web:1";
const CONTROLLERS = "--controllers=application,routing,skipjob";
/** A rollout of two pods takes about 40 s on an idle machine. */
const ROLLOUT_TIMEOUT = { seconds: 180 };

export const loadOwnCrds = (options?: PorticoOptions) => getManifests([CONTROLLERS, "--crds-only"], options);
export const toEnv = (values: Record<string, string>) =>
  Object.entries(values).map(([name, value]) => ({ name, value }));

export async function startScenario(node: TestNode, router: RouterName = "ingress", options: PorticoOptions = {}) {
  const { cluster } = node;
  const namespace = await node.createNamespace();
  const host = `${namespace}.example.com`;
  const args = [CONTROLLERS, `--watch-namespace=${namespace}`, ...TRAEFIK_FLAGS[router], ...node.registryFlags];
  const listPods = (labelSelector = "") => cluster.list("Pod", namespace, { labelSelector });

  /** Waits until the current spec serves, and no terminating pod is left. */
  async function waitUntilServing(app: Json): Promise<void> {
    await waitUntil(async () => {
      const { metadata, status } = await cluster.get(app);
      const ready = getCondition({ status });
      assert.deepEqual([ready?.observedGeneration, ready?.reason], [metadata.generation, "Serving"], ready?.message);
      assert.deepEqual((await listPods()).filter((pod) => pod.metadata.deletionTimestamp).length, 0);
    }, ROLLOUT_TIMEOUT);
  }

  return {
    namespace,
    host,
    args,
    controller: await startPortico(cluster, args, options),
    listPods,
    waitUntilServing,
    listPodUids: async (labelSelector?: string) =>
      (await listPods(labelSelector)).map(({ metadata }) => metadata.uid).sort(),
    createApplication: (spec: Json = {}, name?: string) =>
      cluster.create(buildApplication(namespace, { image: WORKLOAD_IMAGE, ...spec }, name)),
    async deployApplication(spec: Json = {}, name?: string): Promise<Json> {
      const app = await cluster.create(
        buildApplication(namespace, { image: WORKLOAD_IMAGE, ingresses: [host], ...spec }, name),
      );
      await waitUntilServing(app);
      return app;
    },
    async releaseSpec(app: Json, spec: Json): Promise<void> {
      await waitUntilServing(await cluster.patch(app, { spec }));
    },
    /** Waits until `Ready` has the cause, and asserts that exactly one Warning Event has it too. */
    async assertCause(object: Json, cause: RegExp): Promise<void> {
      await waitForReadyCondition(cluster, object, "False", cause);
      await cluster.waitForEvent(object, new RegExp(`^Warning .*${cause.source.replace(/^\^\w+/, "")}`));
      const events = await cluster.listEvents(object);
      const pattern = new RegExp(cause.source.replace(/^\^\w+/, ""));
      assert.equal(events.filter(({ reason, message }) => pattern.test(`${reason}: ${message}`)).length, 1);
      assert.doesNotMatch(JSON.stringify([events, await cluster.get(object)]), /LOG-MARKER/);
    },
    async runTrace(tracedHost = host): Promise<string> {
      const env = { KUBECONFIG: await cluster.writeKubeconfig() };
      return (await runPortico(["trace", tracedHost, `--watch-namespace=${namespace}`], { env })).stdout;
    },
    /** Waits until the Service has its final selector and ports. */
    waitForTransition: (name = "web") =>
      waitUntil(async () => {
        const service = (await cluster.list("Service", namespace)).find(({ metadata }) => metadata.name === name);
        return service.metadata.annotations["portico/transition"] === undefined && service;
      }, ROLLOUT_TIMEOUT),
  };
}
