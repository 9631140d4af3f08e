import assert from "../../../tests/support/assert.ts";
import { createRef, type Json } from "../../../tests/support/mod.ts";
import { buildSkiperatorWrites } from "../skiperator_writes.ts";
import type { Scenario } from "../scenario.ts";
import type { Trial } from "../trial.ts";

const NAMESPACE_COUNT = 20;
/** The image has a digest, so that no contender sends a request to a registry. */
const IMAGE = `registry.example.com/web:1@sha256:${"0".repeat(64)}`;
const KINDS = [
  "ServiceAccount",
  "PeerAuthentication",
  "AuthorizationPolicy",
  "Service",
  "HorizontalPodAutoscaler",
  "PodDisruptionBudget",
  "Deployment",
];

const SHARED_SETTINGS = {
  controller: "application",
  crds: ["skiperator", "istio", "cert-manager", "prometheus-operator", buildSkipJobCrd()],
  size: 500,
} satisfies Partial<Scenario>;

export const scenarios: Scenario[] = [{
  ...SHARED_SETTINGS,
  name: "application-settle",
  method: "Until every minimal Application has its seven objects and reads Synced. A controller's time runs from its " +
    "spawning. The floor's runs from its first request: a finalizer, the seven objects and a status for each, and no " +
    "Event. Writes and CPU time are counted until the contender is idle.",
  floor: true,
  async run(trial) {
    const { monitored, last } = await runUntilConverged(trial);
    const cost = monitored.getResourceUsage();
    return { "time (s)": monitored.getElapsedSeconds(last), "writes each": cost.writes! / trial.size, ...cost };
  },
}, {
  ...SHARED_SETTINGS,
  name: "application-restart",
  method: "A restart on a converged cluster: from spawning until it stops writing and using CPU.",
  async run(trial) {
    await (await runUntilConverged(trial)).monitored.stop();
    const monitored = await trial.start();
    const measurements = {
      "time (s)": monitored.getElapsedSeconds(await monitored.waitUntilIdle()),
      ...monitored.getResourceUsage(),
    };
    await verifyEndState(trial);
    return measurements;
  },
}, {
  ...SHARED_SETTINGS,
  name: "application-autoscale",
  method: "What it costs when every Deployment of a converged cluster is scaled once, as an autoscaler does it.",
  size: 100,
  async run(trial) {
    const { cluster } = trial;
    const { monitored } = await runUntilConverged(trial);
    const [writes, cpu] = [monitored.getWriteCount(), monitored.getCpuSeconds()];
    for (const deployment of await cluster.list("Deployment")) {
      const type = { "content-type": "application/merge-patch+json" };
      await cluster.request("PATCH", `${await cluster.getPath(deployment)}/scale`, { spec: { replicas: 4 } }, type);
    }
    await monitored.waitUntilIdle();
    assert(
      (await cluster.list("Deployment")).every(({ spec }) => spec.replicas === 4),
      "The replica count of a Deployment was reverted",
    );
    return { "writes": monitored.getWriteCount() - writes, "CPU (s)": monitored.getCpuSeconds() - cpu };
  },
}];

/** Returns a SKIPJob CRD, without which Skiperator does not start. */
function buildSkipJobCrd(): Json {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: "skipjobs.skiperator.kartverket.no" },
    spec: {
      group: "skiperator.kartverket.no",
      names: { kind: "SKIPJob", plural: "skipjobs" },
      scope: "Namespaced",
      versions: [{ name: "v1alpha1", served: true, storage: true, schema }],
    },
  };
}

export function buildApplication(index: number): Json {
  return {
    kind: "Application",
    metadata: { namespace: `team-${index % NAMESPACE_COUNT}`, name: `web-${index}` },
    spec: { image: IMAGE, port: 8080 },
  };
}

async function runUntilConverged(trial: Trial) {
  const { cluster, size } = trial;
  const applications = await trial.create(Array.from({ length: size }, (_, index) => buildApplication(index)));
  for (const name of ["istio-gateways", "skiperator-system"]) await cluster.createNamespace(name);
  // This excludes Skiperator's Namespace controller from the measurement.
  const data = Object.fromEntries((await cluster.list("Namespace")).map(({ metadata }) => [metadata.name, "true"]));
  await cluster.create({ ...createRef("ConfigMap", "skiperator-system", "namespace-exclusions"), data });

  const writes = trial.contender.type === "floor"
    ? await buildSkiperatorWrites(["--controllers=application"], applications.map(asFirstGeneration))
    : [];
  const deployments = await trial.observe("Deployment");
  const synced = await trial.observe("Application", { predicate: isSynced });
  const monitored = await trial.start({ buildNecessaryWrites: () => writes });
  const { last } = await monitored.waitForCounts([deployments, size], [synced, size]);
  await monitored.waitUntilIdle();
  await verifyEndState(trial);
  return { monitored, last };
}

/** Returns `object` annotated as generation 1, because `render` cannot detect that Skiperator 1's CRD is installed. */
const asFirstGeneration = (object: Json): Json => ({
  ...object,
  metadata: { ...object.metadata, annotations: { "portico/generation": "1" } },
});

/** Returns whether the status includes the Deployment's entry as Synced, which is the last that Skiperator writes. */
function isSynced({ status }: Json): boolean {
  return status?.application?.status === "Synced" &&
    Object.keys(status.controllers ?? {}).some((key) =>
      key.startsWith("Deployment") && status.controllers[key].status === "Synced"
    );
}

async function verifyEndState({ cluster, size }: Trial): Promise<void> {
  assert.equal((await cluster.list("Application")).filter(isSynced).length, size, "Every Application should be Synced");
  for (const kind of KINDS) {
    const owned = (await cluster.list(kind)).filter(({ metadata }) =>
      metadata.ownerReferences?.[0].kind === "Application"
    );
    assert.equal(owned.length, size, `There should be one ${kind} for each Application`);
    if (kind === "Deployment") assert(owned.every(({ spec }) => spec.template.spec.containers[0].image === IMAGE));
  }
}
