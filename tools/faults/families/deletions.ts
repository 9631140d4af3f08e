/**
 * A deletion starts before Portico adds its finalizer and completes afterwards, so the API server ignores the
 * finalizer.
 */
import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { FaultCase } from "../case.ts";
import { isStateChange } from "../proxy.ts";
import type { Harness } from "../harness.ts";

/**
 * Starts to delete `objects`, and blocks the requests in an admission webhook, which runs after the API server has
 * checked for finalizers. Resolves, once all are blocked, to a function that lets them complete.
 */
async function beginDeleting(
  harness: Harness,
  objects: Json[],
  cleanup: AsyncDisposableStack,
): Promise<() => Promise<void>> {
  const { cluster, scope: { namespace } } = harness;
  const uids = new Set(await Promise.all(objects.map(async (object) => (await cluster.get(object)).metadata.uid)));
  const [released, blockedUids] = [Promise.withResolvers<void>(), new Set<string>()];
  let isWebhookCalled = false;
  const listener = {
    hostname: "127.0.0.1",
    port: 0,
    onListen() {},
    ...await cluster.authority.issueServerCertificate(),
  };
  const webhook = cleanup.use(Deno.serve(listener, async (incoming) => {
    const { apiVersion, kind, request: { uid, dryRun, oldObject } } = await incoming.json();
    isWebhookCalled = true;
    if (!dryRun && uids.has(oldObject.metadata.uid)) {
      blockedUids.add(oldObject.metadata.uid);
      await released.promise;
    }
    return Response.json({ apiVersion, kind, response: { uid, allowed: true } });
  }));
  cleanup.defer(() => released.resolve());
  const configuration = await cluster.create({
    ...createRef("ValidatingWebhookConfiguration", "", namespace),
    webhooks: [{
      name: "deletions.example.com",
      clientConfig: { url: `https://127.0.0.1:${webhook.addr.port}`, caBundle: btoa(cluster.authority.cert) },
      rules: [{ operations: ["DELETE"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: "Namespaced" }],
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      failurePolicy: "Ignore",
      timeoutSeconds: 30,
    }],
  });
  cleanup.defer(() => cluster.remove(configuration));
  await harness.waitUntil(() => cluster.remove(objects[0], { dryRun: ["All"] }).then(() => isWebhookCalled));
  const deletions = Promise.all(objects.map((object) => harness.deleteObject(object)));
  await harness.waitUntil(() => blockedUids.size === uids.size);
  return async () => {
    released.resolve();
    await deletions;
  };
}

export const cases: FaultCase[] = [{
  name: "objects are deleted although their finalizers have just been added",
  quick: true,
  async run({ harness }) {
    await using cleanup = new AsyncDisposableStack();
    const objects = harness.getStageObjects("created");
    await harness.kill();
    await harness.jumpToStage("created");
    const finish = await beginDeleting(harness, objects, cleanup);
    await harness.start();
    await harness.waitForConvergence("created");
    const live = await Promise.all(objects.map((object) => harness.cluster.get(object)));
    const objectsWithFinalizers = live.filter(({ metadata }) => metadata.finalizers);
    await finish();
    harness.network.faultCount += objectsWithFinalizers.length;
    await harness.waitForConvergence("deleted");
    if (objectsWithFinalizers.length === 0) return "n/a";
  },
}, {
  name:
    "nothing that needs a finalizer is created for an object whose deletion bypasses it, even if Portico is then killed",
  quick: true,
  async run({ harness }) {
    await using cleanup = new AsyncDisposableStack();
    await harness.kill();
    await harness.jumpToStage("created");
    const finish = await beginDeleting(harness, harness.getStageObjects("created"), cleanup);
    let finished: Promise<void> | undefined;
    harness.network.fault = async (request, forward) => {
      // Portico is killed at its first write after the deletion, so that it cannot clean up from in-memory state.
      const isLate = finished !== undefined && isStateChange(request);
      const response = await forward();
      if (request.verb === "write" && request.body.includes("/metadata/finalizers")) await (finished ??= finish());
      else if (isLate) await harness.kill();
      return response;
    };
    await harness.start();
    await harness.waitUntil(async () => harness.instances.size === 0 || void await harness.assertIdle());
    harness.network.clearFaults();
    await harness.kill();
    await finish();
    if (!finished) return "n/a";
    harness.network.faultCount++;
  },
}];
