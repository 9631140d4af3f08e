/** Tests that only a spec change causes a rollout. */
import assert from "../../support/assert.ts";
import { formatAuditEntry } from "../../support/audit.ts";
import { createRef, getManifests, type Json, startPortico, test, useCluster, waitUntil } from "../../support/mod.ts";
import { FakeRegistry } from "../../support/registry.ts";
import {
  bindSteps,
  buildGeneration1Application,
  buildOwnerReferences,
  GATEWAY_NAMESPACE,
  GCP_SETTINGS,
  getChildRef,
  getMainContainer,
  VENDOR_CRDS,
} from "./fixtures.ts";

const ADMISSION = "admissionregistration.k8s.io/v1beta1";
const RELOADED = { "reloader.stakater.com/last-reloaded-from": "settings" };
const RELOADER_VARIABLE = { name: "STAKATER_SETTINGS_CONFIGMAP", value: "1" };

const cluster = useCluster({
  crds: VENDOR_CRDS,
  apiServerFlags: ["--feature-gates=MutatingAdmissionPolicy=true", `--runtime-config=${ADMISSION}=true`],
}, async (cluster) => {
  await cluster.installCrds(...await getManifests(["--controllers=application", "--crds-only"]));
  for (const name of [GATEWAY_NAMESPACE, GCP_SETTINGS.metadata.namespace]) await cluster.createNamespace(name);
  const image = "object.spec.template.spec.containers[0].image";
  const path = "/spec/template/spec/containers/0/image";
  const expression = `[JSONPatch{op: 'replace', path: '${path}', value: 'cache.test/' + ${image}}]`;
  const createPolicyObject = (kind: string, plural: string, spec: Json) =>
    cluster.request("POST", `/apis/${ADMISSION}/${plural}`, {
      apiVersion: ADMISSION,
      kind,
      metadata: { name: "cache" },
      spec,
    });
  await createPolicyObject("MutatingAdmissionPolicy", "mutatingadmissionpolicies", {
    reinvocationPolicy: "Never",
    matchConstraints: {
      resourceRules: [{
        apiGroups: ["apps"],
        apiVersions: ["v1"],
        operations: ["CREATE", "UPDATE"],
        resources: ["deployments"],
      }],
    },
    matchConditions: [{ name: "cached", expression: `${image}.startsWith('registry.test/cached')` }],
    mutations: [{ patchType: "JSONPatch", jsonPatch: { expression } }],
  });
  await createPolicyObject("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings", {
    policyName: "cache",
  });
  await waitUntil(async () => {
    const probe = await cluster.create(
      buildDeployment(buildGeneration1Application("default", {}, `p${crypto.randomUUID()}`), {
        image: "registry.test/cached",
      }),
    );
    assert.match(getMainContainer(probe).image, /^cache/);
  });
});
const { waitForStatus, patchSpec } = bindSteps(cluster, buildGeneration1Application);

function buildDeployment({ metadata: { namespace, name } }: Json, container: Json): Json {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name, ...container }] } };
  return { ...createRef("Deployment", namespace, name), spec: { selector: { matchLabels: labels }, template } };
}

function startWithMirror(registry: FakeRegistry, namespace: string, ...extraFlags: string[]) {
  const mirror = `--registry-mirror=registry.test=${registry.url}`;
  return startPortico(cluster, ["--controllers=application", mirror, `--watch-namespace=${namespace}`, ...extraFlags]);
}

const getPodTemplate = async (app: Json) => (await cluster.get(getChildRef(app, "Deployment"))).spec.template;
const waitForImage = (app: Json, image: string) =>
  cluster.waitFor(getChildRef(app, "Deployment"), (live) => assert.equal(getMainContainer(live).image, image));

/** Adds `annotations`, `env` and `containers` to the pod template of `app`, as Reloader and kubectl do. */
async function patchPodTemplate(
  app: Json,
  annotations: Json,
  env: Json[] = [],
  containers: Json[] = [],
): Promise<Json> {
  const mainContainers = env.length > 0 ? [{ name: app.metadata.name, env }] : [];
  const template = { metadata: { annotations }, spec: { containers: [...mainContainers, ...containers] } };
  return cluster.request("PATCH", `${await cluster.getPath(getChildRef(app, "Deployment"))}?fieldManager=other`, {
    spec: { template },
  }, {
    "content-type": "application/strategic-merge-patch+json",
  });
}

/** Recreates `app` and its Deployment with new uids, and without their status and owner references. */
async function restoreFromBackup(app: Json): Promise<void> {
  for (const object of [app, getChildRef(app, "Deployment")]) {
    const { kind, apiVersion, metadata: { namespace, name, labels, annotations }, spec } = await cluster.get(object);
    if (kind === "Application") await cluster.patch(object, { metadata: { finalizers: null } });
    await cluster.remove(object);
    await cluster.create({ kind, apiVersion, metadata: { namespace, name, labels, annotations }, spec }, "restore");
  }
}

test("an image that admission rewrites keeps its digest through a takeover, an upgrade, an outage and a restore", async () => {
  await using registry = new FakeRegistry();
  const namespace = await cluster.createNamespace();
  const image = "registry.test/cached:1";
  const digest = registry.push("cached:1");
  const first = await startWithMirror(registry, namespace);
  const deployApplication = async (name: string) =>
    waitForStatus(await cluster.create(buildGeneration1Application(namespace, { image }, name)), "Synced");
  const apps = [
    await deployApplication("plain"),
    await deployApplication("upgraded"),
    await deployApplication("restored"),
    await deployApplication("taken"),
  ];
  const [plain, upgraded, restored, adopted] = apps;
  await waitForImage(plain, `cache.test/${image}@${digest}`);
  await first.stop();

  await cluster.patch(getChildRef(upgraded, "Deployment"), {
    metadata: { annotations: { "portico/pinned-image": null } },
  });
  await restoreFromBackup(restored);
  const { kind, spec } = await cluster.get(getChildRef(adopted, "Deployment"));
  await cluster.remove(getChildRef(adopted, "Deployment"));
  await cluster.create(
    { kind, metadata: { namespace, name: "taken", ownerReferences: buildOwnerReferences(adopted) }, spec },
    "skiperator",
  );
  const before = await Promise.all(apps.map(getPodTemplate));
  const newDigest = registry.push("cached:1");
  registry.requests.length = 0;
  const second = await startWithMirror(registry, namespace);
  await waitForStatus(restored, "Synced");
  await second.waitUntilIdle();
  await second.stop();

  registry.intercept = () => new Response(null, { status: 503 });
  const third = await startWithMirror(registry, namespace);
  await third.waitUntilIdle();
  assert.deepEqual(await Promise.all(apps.map(getPodTemplate)), before);
  assert.deepEqual(third.listWrites().filter(({ resource }) => resource !== "events").map(formatAuditEntry), []);
  await third.assertNoWrites(() => patchPodTemplate(plain, { "kubectl.kubernetes.io/restartedAt": "noon" }));
  assert.deepEqual(registry.requests, []);

  const containers = [{ name: "restored", image: `registry.test/other:1@${newDigest}` }];
  await patchPodTemplate(restored, {}, [], containers);
  registry.intercept = undefined;
  await patchSpec(plain, { priority: "high" });
  await waitForImage(plain, `cache.test/${image}@${newDigest}`);
  await cluster.waitFor(
    getChildRef(restored, "Deployment"),
    (live) => getMainContainer(live).image.startsWith(`cache.test/${image}@`),
  );
});

test("a failed lookup is reported and retried, and causes exactly one rollout", async (context) => {
  await using registry = new FakeRegistry();
  registry.bearer = {};
  const namespace = await cluster.createNamespace();
  let portico = await startWithMirror(registry, namespace);
  const throttleRequests = (part: string) => {
    registry.intercept = ({ url }) => url.includes(part) ? new Response(null, { status: 429 }) : undefined;
  };
  for (const [name, path] of Object.entries({ "registry": "/manifests/", "token-server": "/token?" })) {
    await context.step(`after a 429 from the ${name}`, async () => {
      const image = `registry.test/${name}:1`;
      registry.push(`${name}:1`);
      const app = await waitForStatus(
        await cluster.create(buildGeneration1Application(namespace, { image }, name)),
        "Synced",
      );
      const newDigest = registry.push(`${name}:1`);
      throttleRequests(path);
      await patchSpec(app, { priority: "low" });
      await cluster.waitForEvent(app, /^Warning DigestLookupFailed: .*responded with status 429/);
      await waitForStatus(app, "Progressing");
      registry.intercept = undefined;
      assert.equal((await waitForImage(app, `${image}@${newDigest}`)).metadata.generation, 2);
      await waitForStatus(app, "Synced");
    });
  }
  await context.step("for a new Application", async () => {
    const digest = registry.push("web:1");
    throttleRequests("/manifests/");
    const app = await cluster.create(buildGeneration1Application(namespace));
    await cluster.waitForEvent(app, /^Warning DigestLookupFailed/);
    registry.intercept = undefined;
    assert.equal((await waitForImage(app, `registry.test/web:1@${digest}`)).metadata.generation, 1);
  });
  await context.step("after a restart, when the change was rolled out with the old digest", async () => {
    const app = buildGeneration1Application(namespace);
    registry.tags.delete("web:1");
    await patchSpec(app, { priority: "low" });
    await cluster.waitFor(
      getChildRef(app, "Deployment"),
      ({ spec }) => spec.template.spec.priorityClassName === "skip-low",
    );
    await cluster.waitForEvent(app, /^Warning DigestLookupFailed: .*responded with status 404/);
    await portico.stop();
    const newDigest = registry.push("web:1");
    portico = await startWithMirror(registry, namespace);
    await waitForImage(app, `registry.test/web:1@${newDigest}`);
  });
});

test("additions by Reloader and additions that a flag lists are kept, and others are removed", async () => {
  await using registry = new FakeRegistry();
  const namespace = await cluster.createNamespace();
  const portico = await startWithMirror(
    registry,
    namespace,
    "--keep-pod-annotations=example.com/*",
    "--keep-pod-env=MINE",
  );
  const app = await waitForStatus(await cluster.create(buildGeneration1Application(namespace)), "Synced");
  await portico.assertNoWrites(() => patchPodTemplate(app, RELOADED, [RELOADER_VARIABLE]));
  await portico.assertNoWrites(() =>
    patchPodTemplate(app, { "example.com/at": "noon" }, [{ name: "MINE", value: "1" }])
  );
  const expectedTemplate = await getPodTemplate(app);

  const sidecar = { name: "sidecar", image: "other", env: [RELOADER_VARIABLE] };
  await patchPodTemplate(app, { stray: "x" }, [{ name: "MINE_TOO", value: "1" }], [sidecar]);
  await cluster.waitFor(
    getChildRef(app, "Deployment"),
    ({ spec }) => assert.deepEqual(spec.template, expectedTemplate),
  );

  await patchSpec(app, {
    env: [{ name: "STAKATER_OWN", value: "1" }],
    podSettings: { annotations: { "example.com/own": "x" } },
  });
  await cluster.waitFor(getChildRef(app, "Deployment"), (live) => getMainContainer(live).env.length === 3);
  await patchSpec(app, { env: null, podSettings: null });
  await cluster.waitFor(
    getChildRef(app, "Deployment"),
    ({ spec }) => assert.deepEqual(spec.template, expectedTemplate),
  );
});

test("a Deployment with a duplicate variable is patched without a restart until its next rollout", async () => {
  await using registry = new FakeRegistry();
  const env = [{ name: "A", value: "1" }, { name: "A", value: "2" }];
  const app = await cluster.create(buildGeneration1Application(await cluster.createNamespace(), { env, replicas: 2 }));
  const inherited = buildDeployment(app, { image: app.spec.image, env: [...env, RELOADER_VARIABLE] });
  const { spec: { template } } = await cluster.create({
    ...inherited,
    metadata: { ...inherited.metadata, ownerReferences: buildOwnerReferences(app) },
  }, "skiperator");
  const waitForReplicas = (count: number) => cluster.waitFor(inherited, ({ spec }) => spec.replicas === count);
  const first = await startWithMirror(registry, app.metadata.namespace);
  await waitForReplicas(2);
  await cluster.patch(inherited, { spec: { replicas: 7 } });
  await waitForReplicas(2);
  await patchSpec(app, { replicas: 3, strategy: { type: "Recreate" } });
  assert.equal((await waitForReplicas(3)).spec.strategy.type, "Recreate");
  await first.stop();

  await restoreFromBackup(app);
  const second = await startWithMirror(registry, app.metadata.namespace);
  const owners = buildOwnerReferences(await waitForStatus(app, "Synced"));
  await cluster.waitFor(inherited, ({ metadata }) => assert.deepEqual(metadata.ownerReferences, owners));
  await second.assertNoWrites();
  assert.deepEqual(await getPodTemplate(app), template);
  await second.assertNoWrites(() => patchPodTemplate(app, RELOADED));

  await patchPodTemplate(app, { stray: "x" });
  const corrected = await cluster.waitFor(inherited, ({ spec }) => !spec.template.metadata.annotations.stray);
  assert.deepEqual(getMainContainer(corrected).env.filter(({ name }: Json) => name === "A"), [env[1]]);
});
