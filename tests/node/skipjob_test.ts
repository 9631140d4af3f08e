/** SKIPJobs whose pods really run: their conditions, their access policy, and the immutability of their container. */
import {
  buildApplication,
  buildSkipJob,
  getChildRef,
  getCondition,
  waitForReadyCondition,
} from "../controllers/skiperator/fixtures.ts";
import assert from "../support/assert.ts";
import { createRef, getManifests, type Json, usePortico, waitUntil } from "../support/mod.ts";
import { useNode } from "../support/node/mod.ts";

const image = "registry.example.com/web:1";
const CONTROLLERS = "--controllers=application,skipjob";
const node = useNode(
  { crds: [...await getManifests([CONTROLLERS, "--crds-only"]), "istio", "istio-extra", "cert-manager"] },
  // With Istio, pods have Skiperator's priority classes.
  ({ cluster }) => cluster.create({ ...createRef("PriorityClass", "", "skip-medium"), value: 1000 }),
);
const { cluster } = node;
usePortico(cluster, [CONTROLLERS, ...node.registryFlags]);

/** Waits until `phase` is the only true condition of the three that describe the Job. */
function waitForPhase(job: Json, phase: "Running" | "Finished" | "Failed"): Promise<Json> {
  return cluster.waitFor(job, (found) => {
    for (const type of ["Running", "Finished", "Failed"]) {
      assert.equal(getCondition(found, type)?.status, type === phase ? "True" : "False", JSON.stringify(found.status));
    }
  });
}

const listJobPods = ({ metadata }: Json): Promise<Json[]> =>
  cluster.list("Pod", metadata.namespace, { labelSelector: `app=${metadata.name}-skipjob` });

/** Creates a SKIPJob whose container runs until `finishJob`, and waits until it runs. */
async function startJob(namespace: string, spec: Json = {}): Promise<Json> {
  const command = ["sh", "-c", "until [ -s /tmp/exit-code ]; do sleep 1; done; exit $(cat /tmp/exit-code)"];
  const job = await cluster.create(buildSkipJob(namespace, { image, command, job: { backoffLimit: 0 }, ...spec }));
  await waitUntil(async () => (await listJobPods(job))[0]?.status.phase === "Running");
  return waitForPhase(job, "Running");
}

async function finishJob(job: Json, exitCode: number): Promise<void> {
  const [{ metadata: { namespace, name } }] = await listJobPods(job);
  await cluster.runKubectl([
    "exec",
    `--namespace=${namespace}`,
    name,
    "--",
    "sh",
    "-c",
    `echo ${exitCode} >/tmp/exit-code`,
  ]);
}

for (const [exitCode, phase, ready] of [[0, "Finished", "True"], [3, "Failed", "False"]] as const) {
  node.test(`a SKIPJob is Running while its pod runs, and ${phase} after exit code ${exitCode}`, async () => {
    const job = await startJob(await node.createNamespace());
    assert.notEqual(getCondition(job).status, "True");
    await finishJob(job, exitCode);
    await waitForPhase(job, phase);
    await waitForReadyCondition(cluster, job, ready);
    const pods = await listJobPods(job);
    assert.deepEqual(pods.map(({ status }) => status.containerStatuses[0].state.terminated.exitCode), [exitCode]);
  });
}

node.test("a SKIPJob's access policy selects its pod and its target's, and names the target's port", async () => {
  const namespace = await node.createNamespace();
  const inbound = { rules: [{ application: "report-skipjob" }] };
  const app = await cluster.create(buildApplication(namespace, { image, replicas: 1, accessPolicy: { inbound } }));
  await waitForReadyCondition(cluster, app, "True");
  const outbound = { rules: [{ application: "web" }], external: [{ host: "payments.example.net" }] };
  const command = ["sh", "-c", "timeout 5 wget -qO- http://web:8080"];
  const job = await cluster.create(buildSkipJob(namespace, { image, command, accessPolicy: { outbound } }));
  assert.equal(getCondition(await waitForPhase(job, "Finished"), "InternalRulesValid").status, "True");
  const { stdout } = await cluster.runKubectl(["logs", `--namespace=${namespace}`, "--selector=app=report-skipjob"]);
  assert.match(stdout, /v1/);

  // The node does not enforce NetworkPolicies, so their selectors are evaluated against the real pods.
  const selectContainers = async ({ matchLabels }: Json): Promise<string[]> => {
    const labelSelector = Object.entries(matchLabels).map((label) => label.join("=")).join();
    const pods = await cluster.list("Pod", namespace, { labelSelector });
    return [...new Set(pods.map(({ spec }) => spec.containers[0].name))];
  };
  const { spec: jobPolicy } = await cluster.get(getChildRef(job, "NetworkPolicy", "-skipjob"));
  const { spec: appPolicy } = await cluster.get(getChildRef(app, "NetworkPolicy"));
  assert.deepEqual(jobPolicy.policyTypes, ["Egress"]);
  assert.deepEqual(await selectContainers(jobPolicy.podSelector), ["report-skipjob"]);
  assert.deepEqual(await selectContainers(jobPolicy.egress[0].to[0].podSelector), ["web"]);
  assert.deepEqual(await selectContainers(appPolicy.ingress[0].from[0].podSelector), ["report-skipjob"]);
  const [appPod] = await cluster.list("Pod", namespace, { labelSelector: "app=web" });
  const targetPorts = jobPolicy.egress[0].ports.map(({ port }: Json) =>
    appPod.spec.containers[0].ports.find(({ name }: Json) => name === port)?.containerPort ?? port
  );
  assert(targetPorts.includes(8080), JSON.stringify(jobPolicy));
  assert.deepEqual((await cluster.list("ServiceEntry", namespace)).map(({ spec }) => spec.hosts), [[
    "payments.example.net",
  ]]);
});

node.test("an outbound rule without a target is reported, and does not stop the SKIPJob's pod", async () => {
  const job = await startJob(await node.createNamespace(), {
    accessPolicy: { outbound: { rules: [{ application: "web" }] } },
  });
  assert.equal(getCondition(job, "InternalRulesValid").status, "False");
  await cluster.create(buildApplication(job.metadata.namespace, { image, replicas: 1 }));
  await cluster.waitFor(job, (found) => getCondition(found, "InternalRulesValid").status === "True");
  await finishJob(job, 0);
  await waitForPhase(job, "Finished");
});

node.test("the container of a SKIPJob that runs once is immutable, during its run and after it", async () => {
  const job = await startJob(await node.createNamespace());
  const assertImmutable = async (): Promise<void> => {
    for (const spec of [{ image: "registry.example.com/web:2" }, { command: ["true"] }, { env: [{ name: "A" }] }]) {
      await assert.rejects(cluster.patch(job, { spec }), /422.*cannot change the container/);
    }
  };
  const [{ metadata: { uid } }] = await listJobPods(job);
  await assertImmutable();
  await cluster.patch(job, { spec: { job: { activeDeadlineSeconds: 600 } } });
  await cluster.waitFor(
    createRef("Job", job.metadata.namespace, "report"),
    ({ spec }) => spec.activeDeadlineSeconds === 600,
  );
  await finishJob(job, 0);
  await waitForPhase(job, "Finished");
  await assertImmutable();
  assert.deepEqual((await listJobPods(job)).map(({ metadata }) => metadata.uid), [uid]);
});
