/** Tests the rollout defaults under each CRD variant, Kubernetes version and flag, and the steps of a port change. */
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { advancePortNumbers } from "../../../controllers/skiperator/rollout/service_plan.ts";
import { computeTemplateHash } from "../../../controllers/skiperator/rollout/template_hash.ts";
import { createRef, type Json, runPortico } from "../../support/mod.ts";
import { buildApplication, getMainContainer } from "./fixtures.ts";
import { MESH_NAMESPACE, PLAIN_NAMESPACE, renderObjects } from "./render.ts";

const NO_MESH = ["--routing=ingress"];
const renderApplication = (spec: Json, args = NO_MESH, minorVersion?: number) =>
  renderObjects([PLAIN_NAMESPACE, buildApplication("shop", spec)], args, minorVersion);

Deno.test("only defaults that the CRD can disable are applied, and Skiperator's CRD keeps its values", async () => {
  const rows = [
    [undefined, [8080, 0, "main", 40, ["cpu"]]],
    [{ observedGeneration: -1 }, [undefined, 0, "main", 40, ["cpu"]]],
    [{}, [undefined, "25%", 8080, 30, ["cpu", "memory"]]],
  ];
  for (const [status, expected] of rows) {
    const { getObject } = await renderObjects([PLAIN_NAMESPACE, { ...buildApplication("shop"), status }], NO_MESH);
    const deployment = getObject("Deployment");
    assert.deepEqual([
      getMainContainer(deployment).readinessProbe?.tcpSocket.port,
      deployment.spec.strategy.rollingUpdate.maxUnavailable,
      getObject("Service").spec.ports[0].targetPort,
      deployment.spec.template.spec.terminationGracePeriodSeconds,
      getObject("HorizontalPodAutoscaler").spec.metrics.map(({ resource }: Json) => resource.name),
    ], expected);
    assert.equal(getMainContainer(deployment).lifecycle.preStop.sleep.seconds, 10);
  }
});

Deno.test("a worker has no drain and no probe, a UDP port has no probe, and Kubernetes 1.29 has no drain", async () => {
  const getContainer = async (...args: Parameters<typeof renderApplication>) =>
    getMainContainer((await renderApplication(...args)).getObject("Deployment"));
  const worker = await getContainer({ port: undefined });
  assert.deepEqual([worker.lifecycle, worker.readinessProbe], [undefined, undefined]);
  assert.equal((await getContainer({ appProtocol: "udp" })).readinessProbe, undefined);
  assert.equal((await getContainer({}, NO_MESH, 29)).lifecycle, undefined);
  assert.match(
    (await renderApplication({ rollout: { drainPeriod: "5s" } }, NO_MESH, 29)).problems.join(),
    /drainPeriod.*1\.30/,
  );
  assert.equal((await getContainer({ rollout: { drainPeriod: " 1m0.5s " } })).lifecycle.preStop.sleep.seconds, 61);
  for (const drainPeriod of ["10", "-1s", "2h", ""]) {
    assert.match((await renderApplication({ rollout: { drainPeriod } })).problems.join(), /spec\.rollout\.drainPeriod/);
  }
});

Deno.test("Istio's proxy drains longer than the container, and keeps the pod's proxy configuration", async () => {
  const key = "proxy.istio.io/config";
  const rows = [
    [undefined, { terminationDrainDuration: "15s" }],
    ["concurrency: 2\n", { terminationDrainDuration: "15s", concurrency: 2 }],
    ["terminationDrainDuration: 60s", { terminationDrainDuration: "60s" }],
  ];
  for (const [config, expected] of rows) {
    const { getObject } = await renderObjects([
      MESH_NAMESPACE,
      buildApplication("shop", { podSettings: { annotations: { [key]: config } } }),
    ]);
    assert.deepEqual(JSON.parse(getObject("Deployment").spec.template.metadata.annotations[key]), expected);
  }
});

Deno.test("default resources apply only to what neither the container nor a LimitRange sets", async () => {
  const args = [...NO_MESH, "--default-requests=CPU=50m, memory=64Mi", "--default-limits=memory=256Mi"];
  const limitRange = {
    apiVersion: "v1",
    ...createRef("LimitRange", "shop", "range"),
    spec: { limits: [{ type: "Pod", max: { memory: "1Gi" } }] },
  };
  const rows: [Json, Json[], Json][] = [
    [undefined, [], { requests: { cpu: "50m", memory: "64Mi" }, limits: { memory: "256Mi" } }],
    [{ limits: { cpu: "20m" } }, [], { requests: { memory: "64Mi" }, limits: { cpu: "20m", memory: "256Mi" } }],
    [{ requests: { memory: "1Gi" } }, [], { requests: { cpu: "50m", memory: "1Gi" }, limits: { memory: "1Gi" } }],
    [undefined, [limitRange], { requests: { cpu: "50m" } }],
  ];
  for (const [resources, others, expected] of rows) {
    const { getObject } = await renderObjects([
      PLAIN_NAMESPACE,
      ...others,
      buildApplication("shop", { resources }),
    ], args);
    assert.deepEqual(getMainContainer(getObject("Deployment")).resources, expected);
  }
  assert.equal(
    getMainContainer((await renderApplication({}, [...NO_MESH, "--default-requests="])).getObject("Deployment"))
      .resources,
    undefined,
  );
  const { code, stderr } = await runPortico(["manifests", "--controllers=application", "--default-limits=cpu=50m"]);
  assert.notEqual(code, 0);
  assert.match(stderr, /cpu=50m is below cpu=100m/);
});

Deno.test("an adoption that would disconnect clients is rejected, and nothing is generated", async () => {
  const buildAdoptableObject = (apiVersion: string, kind: string, spec: Json) => (
    { apiVersion, kind, metadata: { namespace: "shop", name: "web", annotations: { "portico/adopt": "web" } }, spec }
  );
  const labels = { app: "other" };
  const rows: [Json, RegExp][] = [
    [
      buildAdoptableObject("v1", "Service", { type: "LoadBalancer", ports: [{ port: 80 }] }),
      /^AdoptionRejected: .*LoadBalancer/,
    ],
    [
      buildAdoptableObject("v1", "Service", { clusterIP: "None", ports: [{ port: 80 }] }),
      /^AdoptionRejected: .*headless/,
    ],
    [
      buildAdoptableObject("apps/v1", "Deployment", {
        selector: { matchLabels: labels },
        template: { metadata: { labels } },
      }),
      /^AdoptionRejected: .*app="other"/,
    ],
  ];
  for (const [object, expected] of rows) {
    const { problems, objects } = await renderObjects([PLAIN_NAMESPACE, object, buildApplication("shop")], NO_MESH);
    assert.match(problems.join(), expected);
    assert.deepEqual(objects, []);
  }
});

Deno.test("routes switch only to a port that has existed for a step, and a port change always terminates", async () => {
  const step = fc.record({
    desired: fc.integer({ min: 1, max: 3 }),
    isStepOver: fc.boolean(),
    areOldPodsGone: fc.boolean(),
  });
  await fc.assert(
    fc.property(fc.array(step, { minLength: 1, maxLength: 30 }), (steps) => {
      let ports: Json = { port: 1, secondPort: undefined };
      for (const { desired, isStepOver, areOldPodsGone } of steps) {
        const next = advancePortNumbers(ports, desired, isStepOver, areOldPodsGone);
        const isListed = (port: number) => port === next.port || port === next.secondPort;
        assert(isListed(ports.port) && next.port !== next.secondPort);
        assert(next.port === ports.port || (next.port === ports.secondPort && isStepOver && areOldPodsGone));
        assert(ports.secondPort === undefined || isListed(ports.secondPort) || isStepOver);
        ports = next;
      }
      const { desired } = steps.at(-1)!;
      for (let count = 0; count < 3; count++) ports = advancePortNumbers(ports, desired, true, true);
      assert.deepEqual(ports, { port: desired, secondPort: undefined });
    }),
    { seed: 1, numRuns: 500 },
  );
});

Deno.test("the template hash ignores the notation of quantities, and a stored hash of the written form stays valid", () => {
  const buildTemplate = (cpu: string, memory = "128Mi") => ({
    spec: { containers: [{ name: "shop", resources: { requests: { cpu, memory } } }] },
  });
  const hash = computeTemplateHash(buildTemplate("0.1"));
  assert.equal(computeTemplateHash(buildTemplate("100m", "131072Ki"), hash), hash);
  assert.notEqual(computeTemplateHash(buildTemplate("101m"), hash), hash);
  const storedHash = "b9483fa74a071fdd";
  assert.equal(computeTemplateHash(buildTemplate("0.1"), storedHash), storedHash);
  assert.notEqual(computeTemplateHash(buildTemplate("0.2"), storedHash), storedHash);
});
