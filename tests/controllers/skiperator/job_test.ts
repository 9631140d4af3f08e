/** Tests SKIPJobs under Portico's CRD, with conversion. The test writes the statuses of the Job controller. */
import { MAX_REVIEW_BYTES } from "../../../lib/runtime/conversion.ts";
import assert from "../../support/assert.ts";
import { CertificateAuthority } from "../../support/authority.ts";
import {
  createRef,
  createTempDir,
  findFreePort,
  getManifests,
  type Json,
  startPortico,
  test,
  useCluster,
  usePortico,
  waitUntil,
} from "../../support/mod.ts";
import {
  buildOwnerReferences,
  buildSkipJob,
  getChildRef,
  getMainContainer,
  waitForReadyCondition,
} from "./fixtures.ts";

const port = findFreePort();
const certDirectory = createTempDir();
const FLAGS = ["--controllers=skipjob", "--routing=ingress"];
const CONVERSION_FLAGS = [
  ...FLAGS,
  `--webhook-cert-dir=${certDirectory.path}`,
  "--webhook-host=127.0.0.1",
  `--webhook-port=${port}`,
];
const url = `https://127.0.0.1:${port}/convert`;

async function writeKeyPair(authority: CertificateAuthority): Promise<void> {
  const { cert, key } = await authority.issueServerCertificate();
  Deno.writeTextFileSync(`${certDirectory.path}/tls.key`, key);
  Deno.writeTextFileSync(`${certDirectory.path}/tls.crt`, cert);
}

const cluster = useCluster({}, async (cluster) => {
  await writeKeyPair(cluster.authority);
  const [crd] = await getManifests([...CONVERSION_FLAGS, "--crds-only"]);
  crd.spec.conversion.webhook.clientConfig = { url, caBundle: btoa(cluster.authority.cert) };
  await cluster.installCrds(crd);
});
const portico = usePortico(cluster, CONVERSION_FLAGS);
Deno.test.afterAll(async () => await certDirectory[Symbol.asyncDispose]());

function finishJob(job: Json, type: "Complete" | "Failed"): Promise<Json> {
  const time = "2026-01-01T00:00:00Z";
  const conditions = [type === "Complete" ? "SuccessCriteriaMet" : "FailureTarget", type].map((type) => ({
    type,
    status: "True",
  }));
  return cluster.putStatus(job, {
    startTime: time,
    conditions,
    ...type === "Complete" && { completionTime: time, succeeded: 1 },
  });
}

const getActivePhases = ({ status }: Json) =>
  status.conditions.filter(({ type, status }: Json) => /^(Failed|Running|Finished)$/.test(type) && status === "True")
    .map(({ type }: Json) => type);

for (const [type, ready, phase] of [["Complete", "True", "Finished"], ["Failed", "False", "Failed"]] as const) {
  test(`a Job that is ${type} is not run again, after its time to live or after a restore`, async () => {
    const namespace = await cluster.createNamespace();
    const skipJobObject = await cluster.create(buildSkipJob(namespace));
    assert.deepEqual(getActivePhases(await waitForReadyCondition(cluster, skipJobObject, "False", /^JobRunning/)), [
      "Running",
    ]);
    const job = getChildRef(skipJobObject, "Job");
    await finishJob(job, type);
    const finished = await waitForReadyCondition(cluster, skipJobObject, ready, new RegExp(`^Job${phase}`));
    assert.deepEqual(getActivePhases(finished), [phase]);

    await cluster.remove(job, { propagationPolicy: "Background" });
    await portico.waitUntilIdle();
    const { annotations, labels } = (await cluster.get(skipJobObject)).metadata;
    await cluster.remove(skipJobObject);
    await cluster.waitForDeletion(skipJobObject);
    await cluster.create({ ...buildSkipJob(namespace), metadata: { namespace, name: "report", annotations, labels } });
    await cluster.waitFor(skipJobObject, (live) => assert.deepEqual(getActivePhases(live), [phase]));
    assert.equal(await cluster.get(job), undefined);
  });
}

test("the status of a scheduled SKIPJob reflects its newest Job, which is never pruned", async () => {
  const namespace = await cluster.createNamespace();
  const skipJobObject = await cluster.create(buildSkipJob(namespace, { cron: { schedule: "0 2 * * *" } }));
  await waitForReadyCondition(cluster, skipJobObject, "True", /^Scheduled/);
  const cron = await cluster.get(getChildRef(skipJobObject, "CronJob"));
  const { metadata, spec } = cron.spec.jobTemplate;
  const job = await cluster.create({
    kind: "Job",
    metadata: { ...metadata, namespace, name: "report-1", ownerReferences: buildOwnerReferences(cron) },
    spec,
  });
  await finishJob(job, "Failed");
  await cluster.waitFor(skipJobObject, (live) => assert.deepEqual(getActivePhases(live), ["Failed"]));
  assert(await cluster.get(job));
});

test("v1alpha1 is converted in both directions", async () => {
  const older = { ...buildSkipJob(await cluster.createNamespace()), apiVersion: "skiperator.kartverket.no/v1alpha1" };
  await cluster.create({ ...older, spec: { container: { image: "registry.test/old:1", command: ["run"] } } });
  assert.equal(getMainContainer(await cluster.waitFor(getChildRef(older, "Job"))).image, "registry.test/old:1");
  assert.deepEqual((await cluster.get(older)).spec.container.command, ["run"]);
});

test("a malformed or oversized review is rejected with the cause, and a new key pair is reloaded", async () => {
  async function postReview(body: string, client = cluster.client): Promise<string> {
    const response = await fetch(url, {
      method: "POST",
      body,
      client,
      headers: { "content-type": "application/json" },
    });
    return `${response.status} ${await response.text()}`;
  }
  assert.match(await postReview("{"), /^400 .*(JSON|ConversionReview)/);
  assert.match(await postReview('{"request":{}}'), /^400 /);
  assert.match(await postReview(" ".repeat(MAX_REVIEW_BYTES + 1)), /^413 /);

  const renewed = await CertificateAuthority.create();
  await writeKeyPair(renewed);
  using client = Deno.createHttpClient({ caCerts: [renewed.cert] });
  await waitUntil(async () => assert.match(await postReview("{", client), /^400 /), { seconds: 30 });
  await writeKeyPair(cluster.authority);
});

test("without conversion Portico does not start while the older version may be stored", async () => {
  const crd = await cluster.get(createRef("CustomResourceDefinition", "", "skipjobs.skiperator.kartverket.no"));
  await cluster.putStatus(crd, { ...crd.status, storedVersions: ["v1alpha1", "v1beta1"] });
  await using porticoWithoutWebhook = await startPortico(cluster, FLAGS);
  assert.equal(await porticoWithoutWebhook.waitForExit(), 2);
  assert.match(porticoWithoutWebhook.process.getOutputTail(), /v1alpha1.*--webhook-cert-dir/);
});
