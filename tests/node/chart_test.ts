/** Portico as the Helm chart's pods, from an image of Deno and the bundle. */
import { join } from "node:path";
import { buildApplication, getChildRef, waitForReadyCondition } from "../controllers/skiperator/fixtures.ts";
import assert from "../support/assert.ts";
import { formatAuditEntry, isPermissionDenied } from "../support/audit.ts";
import { resolveCondaProgram } from "../support/binaries.ts";
import { buildBundle } from "../support/bundle.ts";
import { getReleaseDirectory } from "../support/releases.ts";
import { createTempDir, getProjectPath, type Json, waitUntil } from "../support/mod.ts";
import { assertNoFailedRequests, useNode } from "../support/node/mod.ts";
import { runChecked } from "../support/process.ts";

const previousSource = await getReleaseDirectory("51222ab");
const node = useNode({}, (node) => node.startTraefik());
const { cluster } = node;

/** Builds the image from `sourceDirectory`, installs or upgrades to its chart, and waits until only new pods remain. */
async function deployChart(namespace: string, sourceDirectory: string, tag: string): Promise<void> {
  await using directory = createTempDir();
  const bundlePath = join(directory.path, "portico.js");
  const denoArgs = await buildBundle(bundlePath, sourceDirectory);
  const image = await node.pushImage(`portico:${tag}`, {
    includeDeno: true,
    files: { "/portico.js": await Deno.readTextFile(bundlePath) },
    entrypoint: ["/bin/deno", ...denoArgs, "/portico.js"],
  });
  const values = {
    controllers: ["application"],
    crds: { install: true },
    image: { repository: "registry.example.com/portico", tag },
    flags: { "routing": "ingress", "route-class": "traefik", "registry-mirror": node.podRegistryMirror },
  };
  const helm = await resolveCondaProgram("helm", "kubernetes-helm=4");
  const chart = join(sourceDirectory, "deploy/chart");
  const helmHome = {
    HELM_CACHE_HOME: directory.path,
    HELM_CONFIG_HOME: directory.path,
    HELM_DATA_HOME: directory.path,
  };
  await runChecked(
    [
      helm,
      "upgrade",
      "--install",
      "portico",
      chart,
      `--namespace=${namespace}`,
      "--values=-",
      "--wait",
      "--timeout=3m",
    ],
    { env: { KUBECONFIG: await cluster.writeKubeconfig(), ...helmHome }, stdin: JSON.stringify(values) },
  );
  await waitUntil(async () => {
    const pods = await cluster.list("Pod", namespace);
    assert.deepEqual(pods.map(({ spec }) => spec.containers[0].image), [image, image]);
  });
}

async function listPodStates(namespace: string): Promise<Json[]> {
  return (await cluster.list("Pod", namespace)).map(({ metadata, status }) => ({
    uid: metadata.uid,
    isTerminating: metadata.deletionTimestamp !== undefined,
    restartCount: status.containerStatuses?.[0].restartCount,
  }));
}

node.test("helm upgrade from the previous release fails no request and restarts no Application pod", async () => {
  const [systemNamespace, namespace] = [await node.createNamespace("portico-system"), await node.createNamespace()];
  await deployChart(systemNamespace, previousSource!, "previous");
  const [host, addedHost] = ["shop.example.com", "added.example.com"];
  const app = await cluster.create(
    buildApplication(namespace, { image: "registry.example.com/web:1", ingresses: [host] }),
  );
  const deployment = getChildRef(app, "Deployment");
  const { spec: { template } } = await cluster.waitFor(deployment, ({ status }) => status.availableReplicas === 2);
  await waitForReadyCondition(cluster, app, "True");
  // The previous release adds no readiness probe, so a ready pod may not be listening yet.
  await waitUntil(async () => {
    const { stdout } = await cluster.runKubectl(["logs", `--namespace=${namespace}`, "--selector=app=web"]);
    assert.equal(stdout.match(/Listening on/g)?.length, 2);
  });
  const podsBefore = await listPodStates(namespace);
  const requests = await node.startRequests({ host });

  await deployChart(systemNamespace, getProjectPath(""), "current");
  // This edit does not concern the pods. Its result shows that the new release has reconciled the Application.
  await cluster.patch(app, { spec: { ingresses: [host, addedHost] } });
  await waitForReadyCondition(cluster, app, "True");
  await waitUntil(async () => assert.equal(await node.request({ host: addedHost }), "200 v1"));
  assertNoFailedRequests(await requests.stop());
  assert.deepEqual((await cluster.get(deployment)).spec.template, template);
  assert.deepEqual(await listPodStates(namespace), podsBefore);

  await cluster.patch(app, { spec: { image: await node.pushWorkload("web:2", { VERSION: "v2" }) } });

  await waitUntil(async () => assert.equal(await node.request({ host }), "200 v2"));
  assert.deepEqual((await listPodStates(systemNamespace)).map(({ restartCount }) => restartCount), [0, 0]);
  const apiRequests = cluster.listRequests(`system:serviceaccount:${systemNamespace}:portico`);
  assert(apiRequests.length > 0);
  assert.deepEqual(apiRequests.filter(isPermissionDenied).map(formatAuditEntry), []);
}, { ignore: !previousSource });
