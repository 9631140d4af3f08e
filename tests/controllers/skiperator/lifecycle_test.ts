/** Tests the lifecycle of a generation 1 Application under Portico's CRD. */
import assert from "../../support/assert.ts";
import { formatAuditEntry } from "../../support/audit.ts";
import {
  createRef,
  getManifests,
  type Json,
  runPortico,
  test,
  useCluster,
  usePortico,
  waitUntil,
} from "../../support/mod.ts";
import { buildRolledOutStatus } from "../../support/dependencies/node.ts";
import { FakeRegistry } from "../../support/registry.ts";
import {
  bindSteps,
  buildApplication,
  buildGeneration1Application,
  buildOwnerReferences,
  GATEWAY_NAMESPACE,
  GCP,
  GCP_SETTINGS,
  getChildRef,
  getMainContainer,
  IGNORE_LABELS,
  VENDOR_CRDS,
  waitForReadyCondition,
} from "./fixtures.ts";

const registry = new FakeRegistry();
const cluster = useCluster({ crds: VENDOR_CRDS }, async (cluster) => {
  await cluster.installCrds(...await getManifests(["--controllers=application", "--crds-only"]));
  for (const name of [GATEWAY_NAMESPACE, GCP_SETTINGS.metadata.namespace]) await cluster.createNamespace(name);
  await cluster.create(GCP_SETTINGS);
});
const portico = usePortico(cluster, [
  "--controllers=application",
  `--registry-mirror=registry.test=${registry.url}`,
  "--shared-hosts=shared.example.com",
]);
Deno.test.afterAll(() => registry[Symbol.asyncDispose]());
const {
  deployApplication,
  waitForStatus,
  patchSpec,
  scaleDeployment,
  listCertificates,
} = bindSteps(cluster, buildGeneration1Application);
const waitForImage = (app: Json, image: string) =>
  cluster.waitFor(getChildRef(app, "Deployment"), (live) => assert.equal(getMainContainer(live).image, image));
const getLookups = (repository: string) =>
  registry.requests.filter(({ path }) => path.startsWith(`/v2/${repository}/`));

test("a minimal Application needs at most 10 writes, one of them to its status, and its spec is not modified", async () => {
  let app: Json;
  const writes = await portico.recordWrites(async () => {
    app = await deployApplication();
    await cluster.waitForEvent(app, /^Normal ReconcileEnd/);
  });
  assert(writes.length <= 10, writes.map(formatAuditEntry).join("\n"));
  assert.equal(writes.filter(({ subresource }) => subresource === "status").length, 1);
  assert.equal(app.metadata.generation, 1);
  assert.deepEqual(app.metadata.finalizers, ["skip.statkart.no/finalizer"]);
  assert.deepEqual(Object.values(app.status.controllers).map(({ status }: Json) => status), Array(14).fill("Synced"));
  const deployment = await cluster.get(getChildRef(app, "Deployment"));
  await cluster.putStatus(deployment, buildRolledOutStatus(deployment));
  await waitForReadyCondition(cluster, app, "True");
  await portico.assertNoWrites(() =>
    cluster.patch(getChildRef(app, "Service"), { metadata: { labels: { theirs: "x" } } })
  );
});

test("kubectl explains the fields", async () => {
  await waitUntil(async () => {
    assert.match((await cluster.runKubectl(["explain", "app.spec.replicas"])).stdout, /A fixed number/);
  });
});

test("the autoscaler's replica count and a restart are preserved, but zero and a fixed count are corrected", async () => {
  const app = await deployApplication({ replicas: 3 });
  const waitForReplicas = (count: number) =>
    cluster.waitFor(getChildRef(app, "Deployment"), ({ spec }) => spec.replicas === count);
  await scaleDeployment(app, 7);
  await waitForReplicas(3);
  await waitForStatus(await patchSpec(app, { replicas: { min: 2, max: 9 } }), "Synced");
  await waitForReplicas(3);
  const annotations = { "kubectl.kubernetes.io/restartedAt": "noon" };
  const writes = await portico.recordWrites(async () => {
    await scaleDeployment(app, 8);
    await cluster.patch(getChildRef(app, "Deployment"), { spec: { template: { metadata: { annotations } } } });
  });
  assert.deepEqual(writes.filter(({ subresource }) => subresource !== "status").map(formatAuditEntry), []);
  await waitForStatus(await patchSpec(app, { priority: "high" }), "Synced");
  assert.partialDeepStrictEqual((await waitForReplicas(8)).spec.template.metadata.annotations, annotations);
  await scaleDeployment(app, 0);
  await waitForReplicas(2);
  await patchSpec(app, { replicas: 0 });
  await waitForReplicas(0);
  await cluster.waitForDeletion(getChildRef(app, "HorizontalPodAutoscaler"));
});

test("every external edit, removal or addition in a generated spec is reverted", async () => {
  const app = await deployApplication({ gcp: GCP, ingresses: ["drift.example.com"], strategy: { type: "Recreate" } });
  const [certificate] = await listCertificates(app);
  const edits: [Json, Json][] = [
    [getChildRef(app, "Deployment"), { spec: { template: { spec: { hostPID: true } }, paused: true } }],
    [getChildRef(app, "Deployment"), [{ op: "remove", path: "/spec/template/spec/containers/0/securityContext" }]],
    [getChildRef(app, "Deployment"), [{
      op: "add",
      path: "/spec/template/spec/containers/0",
      value: { name: "x", image: "x" },
    }]],
    [getChildRef(app, "Deployment"), { spec: { strategy: { type: "RollingUpdate" } } }],
    [getChildRef(app, "Service"), { spec: { type: "NodePort", selector: { extra: "x" } } }],
    [getChildRef(app, "ConfigMap", "-gcp-auth"), { data: { config: "{}", extra: "x" } }],
    [getChildRef(app, "AuthorizationPolicy", "-deny"), { spec: { rules: [] } }],
    [getChildRef(app, "PeerAuthentication"), { spec: { portLevelMtls: { 8080: { mode: "DISABLE" } } } }],
    [getChildRef(app, "NetworkPolicy"), { spec: { ingress: [{}], egress: [{}] } }],
    [getChildRef(app, "HorizontalPodAutoscaler"), { spec: { maxReplicas: 50 } }],
    [getChildRef(app, "PodDisruptionBudget"), { spec: { minAvailable: null, maxUnavailable: 1 } }],
    [certificate, { spec: { duration: "24h" } }],
    [getChildRef(app, "VirtualService", "-ingress"), {
      metadata: { annotations: { "argocd.argoproj.io/sync-options": null } },
    }],
  ];
  const getContent = ({ spec, data, metadata }: Json) => ({ spec, data, annotations: metadata.annotations });
  for (const [object, patch] of edits) {
    const before = getContent(await cluster.get(object));
    assert.notDeepEqual(getContent(await cluster.patch(object, patch)), before);
    await cluster.waitFor(object, (live) => assert.deepEqual(getContent(live), before));
  }
  await cluster.remove(getChildRef(app, "ServiceAccount"));
  await cluster.waitFor(getChildRef(app, "ServiceAccount"));
});

test("removing authorizationSettings denies the paths that it allowed", async () => {
  const app = await deployApplication({ authorizationSettings: { allowList: ["/actuator/health"] } });
  const getOperation = async () =>
    (await cluster.get(getChildRef(app, "AuthorizationPolicy", "-deny"))).spec.rules[0].to[0].operation;
  assert.deepEqual((await getOperation()).notPaths, ["/actuator/health"]);
  await waitForStatus(await patchSpec(app, { authorizationSettings: null }), "Synced");
  assert.deepEqual(await getOperation(), { paths: ["/actuator*"] });
});

test("invalid input gets an Error with the field and the value, and changes no child", async () => {
  const app = await deployApplication();
  const writes = await portico.recordWrites(async () => {
    await patchSpec(app, { replicas: "3", image: "registry.test/web:2" });
    await waitForStatus(app, "Error", /spec\.replicas: "3"/);
    await cluster.waitForEvent(app, /^Warning InvalidApplication: spec\.replicas/);
    const external = [{ host: "db.example.com", ports: [{ name: "db", port: 5432, protocol: "TCP" }] }];
    await patchSpec(app, { replicas: 3, accessPolicy: { outbound: { external } } });
    const { status } = await waitForStatus(app, "Error", /"db\.example\.com" needs an ip/);
    assert.equal(status.controllers.EgressServiceEntry.status, "Error");
    assert.partialDeepStrictEqual(status.conditions, [{ type: "Stalled", reason: "ServiceEntryError" }]);
    await cluster.waitForEvent(app, /^Warning ServiceEntryError/);
  });
  assert.deepEqual(writes.filter(({ resource, subresource }) => resource !== "events" && subresource !== "status"), []);
  await waitForStatus(await patchSpec(app, { accessPolicy: null }), "Synced");
});

test("labels removed from the spec are deleted, foreign labels are kept, and the Deployment accepts a new label", async () => {
  const app = await deployApplication({ labels: { team: "a", old: "x" } });
  const objects = [app, getChildRef(app, "Deployment"), getChildRef(app, "ServiceAccount")];
  for (const object of objects) await cluster.patch(object, { metadata: { labels: { theirs: "x" } } });
  await patchSpec(app, { labels: { team: "b", old: null } });
  for (const object of objects) {
    await cluster.waitFor(object, ({ metadata }) => assert.deepEqual(metadata.labels, { team: "b", theirs: "x" }));
  }
  assert.deepEqual((await cluster.get(objects[1])).spec.template.metadata.labels, { app: "web", team: "b" });
});

test("the ignore label protects an object from change and deletion, until it is removed", async () => {
  const app = await deployApplication({ gcp: GCP, ingresses: ["ignored.example.com"] });
  const ignored = [getChildRef(app, "VirtualService", "-ingress"), getChildRef(app, "ConfigMap", "-gcp-auth")];
  const service = getChildRef(app, "Service");
  for (const object of [...ignored, service]) await cluster.patch(object, { metadata: { labels: IGNORE_LABELS } });
  await portico.waitUntilIdle();
  await waitForStatus(await patchSpec(app, { gcp: null, ingresses: null, port: 9000 }), "Synced");
  await portico.waitUntilIdle();
  assert.deepEqual([await cluster.list("Gateway", app.metadata.namespace), await listCertificates(app)], [[], []]);
  assert.equal((await cluster.get(service)).spec.ports[0].port, 8080);
  for (const object of [...ignored, service]) await cluster.patch(object, { metadata: { labels: null } });
  for (const object of ignored) await cluster.waitForDeletion(object);
  await cluster.waitFor(service, ({ spec }) => spec.ports[0].port === 9000);
});

test("deleting an Application deletes its Certificates, even ignored ones, and then nothing is written", async () => {
  const app = await deployApplication({ ingresses: ["gone.example.com"] });
  await cluster.patch((await listCertificates(app))[0], { metadata: { labels: IGNORE_LABELS } });
  const writes = await portico.recordWrites(async () => {
    await cluster.remove(app);
    await cluster.waitForDeletion(app);
  });
  assert.deepEqual(writes.map(({ verb, resource }) => `${verb} ${resource}`), [
    "delete certificates",
    "patch applications",
  ]);
});

test("Applications whose concatenated names collide never delete or share each other's Certificates", async () => {
  const first = await deployApplication({ ingresses: ["one.example.com", "shared.example.com"] }, "a", "b-c");
  const listCertificateUids = async () => (await listCertificates(first)).map(({ metadata }) => metadata.uid);
  const before = await listCertificateUids();
  const second = await deployApplication({ ingresses: ["two.example.com"] }, "a-b", "c");
  await patchSpec(second, { ingresses: ["shared.example.com"] });
  const { status } = await waitForStatus(second, "Error", /"shared\.example\.com" is taken by Application a\/b-c/);
  assert.equal(status.controllers.Certificate.status, "Error");
  await waitUntil(async () => assert.deepEqual(await cluster.list("Gateway", "a-b"), []));
  await cluster.remove(second);
  await cluster.waitForDeletion(second);
  assert.equal(before.length, 2);
  assert.deepEqual(await listCertificateUids(), before);
  await deployApplication({ ingresses: ["shared.example.com"] });
});

test("only the host that another namespace serves is rejected, and it is reassigned once released", async () => {
  const older = await deployApplication();
  const hostOwner = await deployApplication({ ingresses: ["taken.example.com"] });
  const sibling = await deployApplication(
    { ingresses: ["taken.example.com"] },
    hostOwner.metadata.namespace,
    "sibling",
  );
  await patchSpec(older, { ingresses: ["taken.example.com", "free.example.com"], image: "registry.test/web:2" });
  await waitForStatus(older, "Error", /"taken\.example\.com" is taken/);
  await waitForImage(older, "registry.test/web:2");
  const getHosts = async () => (await cluster.get(getChildRef(older, "VirtualService", "-ingress"))).spec.hosts;
  assert.deepEqual(await getHosts(), ["free.example.com"]);
  assert.equal((await listCertificates(older)).length, 1);

  await cluster.remove(sibling);
  await cluster.waitForDeletion(sibling);
  const [gateway] = (await cluster.list("Gateway", hostOwner.metadata.namespace)).filter(({ metadata }) =>
    metadata.name.startsWith("web")
  );
  await cluster.remove(gateway);
  await cluster.waitFor(gateway);
  assert.deepEqual(await getHosts(), ["free.example.com"]);

  await patchSpec(hostOwner, { ingresses: [] });
  await waitForStatus(older, "Synced");
  assert.deepEqual(await getHosts(), ["taken.example.com", "free.example.com"]);
});

test("an object that the Application does not control is never deleted", async () => {
  const namespace = await cluster.createNamespace();
  const app = await deployApplication({}, namespace);
  const job = { apiVersion: app.apiVersion, kind: "SKIPJob", metadata: { name: "web", uid: crypto.randomUUID() } };
  const others = [
    { kind: "NetworkPolicy", metadata: { namespace, name: "web" }, spec: { podSelector: {} } },
    {
      kind: "ServiceEntry",
      metadata: { namespace, name: "web-egress-1", ownerReferences: buildOwnerReferences(job) },
      spec: { hosts: ["example.com"] },
    },
    { kind: "ConfigMap", metadata: { namespace, name: "notes", ownerReferences: buildOwnerReferences(app) } },
  ];
  for (const object of others) await cluster.create(object);
  await waitForStatus(await patchSpec(app, { priority: "low" }), "Synced");
  await portico.waitUntilIdle();
  for (const object of others) assert(await cluster.get(object), object.kind);
});

test("one failed child blocks no other, and only a failed security policy defers the Deployment", async () => {
  const namespace = await cluster.createNamespace();
  const ownerReferences = buildOwnerReferences({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "other", uid: crypto.randomUUID() },
  });
  const metadata = (name: string) => ({ namespace, name, ownerReferences });
  await cluster.create({ kind: "VirtualService", metadata: metadata("web-ingress"), spec: { hosts: ["x"] } });
  const guard = await cluster.create({ kind: "PeerAuthentication", metadata: metadata("web"), spec: {} });
  const app = await cluster.create(buildGeneration1Application(namespace, { ingresses: ["held.example.com"] }));
  const { status } = await waitForStatus(app, "Error", /PeerAuthentication .* belongs to Pod other/);
  assert.partialDeepStrictEqual(status.controllers, {
    IngressVirtualService: { status: "Error" },
    Service: { status: "Synced" },
    Deployment: { status: "Progressing" },
  });
  assert.equal(await cluster.get(getChildRef(app, "Deployment")), undefined);
  await cluster.remove(guard);
  await waitForImage(app, app.spec.image);
  await waitForStatus(app, "Error", /^VirtualService/);
});

test("egress follows the target Service's pod ports, by name or by namespace label, as those change", async () => {
  const targetNamespace = await cluster.createNamespace();
  const app = await deployApplication({
    accessPolicy: { outbound: { rules: [{ application: "dns", namespacesByLabel: { tier: targetNamespace } }] } },
  });
  await cluster.waitForEvent(app, /^Warning MissingApplication/);
  const service = await cluster.create({
    kind: "Service",
    metadata: { namespace: targetNamespace, name: "dns" },
    spec: { selector: { run: "dns" }, ports: [{ port: 53, targetPort: 5353, protocol: "UDP" }] },
  });
  await cluster.patch(createRef("Namespace", "", targetNamespace), { metadata: { labels: { tier: targetNamespace } } });
  const { spec } = await cluster.waitFor(getChildRef(app, "NetworkPolicy"), ({ spec }) => spec.egress);
  assert.deepEqual(spec.egress, [{
    to: [{
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": targetNamespace } },
      podSelector: { matchLabels: { run: "dns" } },
    }],
    ports: [{ port: 5353, protocol: "UDP" }],
  }]);
  await cluster.patch(service, { spec: { selector: null } });
  await cluster.waitForEvent(app, /has no selector/);
  await cluster.waitFor(
    getChildRef(app, "NetworkPolicy"),
    ({ spec }) => assert.deepEqual([spec.policyTypes, spec.egress], [["Egress"], undefined]),
  );
});

test("the namespace's Istio label takes effect at once, and an empty one means off", async () => {
  const app = await deployApplication({ prometheus: { port: "main" } });
  for (const [revision, targetPort] of [["stable", "istio-metrics"], ["", "main"]]) {
    await cluster.patch(createRef("Namespace", "", app.metadata.namespace), {
      metadata: { labels: { "istio.io/rev": revision } },
    });
    await cluster.waitFor(
      getChildRef(app, "ServiceMonitor"),
      ({ spec }) => spec.endpoints[0].targetPort === targetPort,
    );
    await cluster.waitFor(
      getChildRef(app, "Deployment"),
      (live) => getMainContainer(live).ports.at(-1).name === targetPort,
    );
  }
});

test("GCP credentials are updated, and missing settings change neither them nor the Deployment", async () => {
  const app = await deployApplication({ gcp: GCP });
  const config = getChildRef(app, "ConfigMap", "-gcp-auth");
  await cluster.remove(GCP_SETTINGS);
  await waitForStatus(app, "Error", /gcp-identity-config/);
  await patchSpec(app, { gcp: { auth: { serviceAccount: "new@example.com" } }, image: "registry.test/web:2" });
  await waitForStatus(app, "Error", /gcp-identity-config/);
  await waitForImage(app, "registry.test/web:1");
  assert((await cluster.get(config)).data.config.includes(GCP.auth.serviceAccount));
  await cluster.create({ ...GCP_SETTINGS, data: { workloadIdentityPool: "p", identityProvider: "q" } });
  await waitForImage(app, "registry.test/web:2");
  assert.match((await cluster.get(config)).data.config, /identitynamespace:p:q.*new@example\.com/);
});

test("a tag is resolved once for each pod template change, and a failed lookup keeps the running image", async () => {
  const image = "registry.test/moving:1";
  const first = registry.push("moving:1");
  const app = await deployApplication({ image });
  await waitForImage(app, `${image}@${first}`);
  const second = registry.push("moving:1");
  await portico.assertNoWrites(() => cluster.patch(app, { metadata: { annotations: { poke: "1" } } }));
  assert.equal(getLookups("moving").length, 1);
  for (
    const spec of [{ replicas: 2 }, { enablePDB: false }, { rollout: { drainPeriod: "10s" } }, { servicePort: 80 }]
  ) {
    await waitForStatus(await patchSpec(app, spec), "Synced");
    await waitForImage(app, `${image}@${first}`);
  }
  assert.equal(getLookups("moving").length, 1);
  await patchSpec(app, { priority: "high" });
  await waitForImage(app, `${image}@${second}`);
  await cluster.waitForEvent(app, new RegExp(`^Normal NewDigest: .*${second}`));
  registry.tags.delete("moving:1");
  await waitForStatus(await patchSpec(app, { priority: "low" }), "Synced");
  await waitForImage(app, `${image}@${second}`);
  assert.equal(getLookups("moving").length, 3);
  const third = registry.push("moving:1");
  await cluster.remove(getChildRef(app, "Deployment"));
  await waitForImage(app, `${image}@${third}`);
});

test("an unresponsive registry blocks no other Application", async () => {
  const release = Promise.withResolvers<undefined>();
  registry.intercept = ({ url }) => url.includes("/slow/") ? release.promise : undefined;
  const namespace = await cluster.createNamespace();
  const slow = await Promise.all(
    Array.from(
      { length: 20 },
      (_, i) => cluster.create(buildGeneration1Application(namespace, { image: "registry.test/slow:1" }, `slow-${i}`)),
    ),
  );
  try {
    await waitUntil(() => getLookups("slow").length >= 16);
    const digest = registry.push("quick:1");
    await waitForImage(await deployApplication({ image: "registry.test/quick:1" }), `registry.test/quick:1@${digest}`);
    assert.deepEqual(
      await cluster.list("Deployment", namespace),
      [],
      "The Applications of the unresponsive repository must have no Deployment yet",
    );
  } finally {
    release.resolve(undefined);
  }
  for (const app of slow) await waitForStatus(app, "Synced");
});

test("a lookup uses the pull secrets of the Application's own namespace and no others", async () => {
  registry.bearer = { login: "robot:hunter2" };
  const image = "registry.test/private:1";
  const digest = registry.push("private:1");
  const createPullSecret = (namespace: string, name: string) =>
    cluster.create({
      kind: "Secret",
      metadata: { namespace, name },
      type: "kubernetes.io/dockerconfigjson",
      stringData: {
        ".dockerconfigjson": JSON.stringify({ auths: { "registry.test": { auth: btoa("robot:hunter2") } } }),
      },
    });
  const [byDefault, byAccount] = [await cluster.createNamespace(), await cluster.createNamespace()];
  await createPullSecret(byDefault, "github-auth");
  await waitForImage(await deployApplication({ image }, byDefault), `${image}@${digest}`);
  await createPullSecret(byAccount, "own");
  const app = await deployApplication({ image }, byAccount);
  await waitForImage(app, image);
  await cluster.patch(getChildRef(app, "ServiceAccount"), { imagePullSecrets: [{ name: "own" }] });
  await portico.waitUntilIdle();
  await patchSpec(app, { priority: "high" });
  await waitForImage(app, `${image}@${digest}`);
  assert.doesNotMatch(portico.process.getOutputTail(2000), new RegExp(`hunter2|${btoa("robot:hunter2")}`));
});

test("reordered variables are restored, because one may reference another", async () => {
  const env = [{ name: "A", value: "1" }, { name: "B", value: "$(A)" }];
  const deployment = await cluster.get(getChildRef(await deployApplication({ env }), "Deployment"));
  const containers = [{ ...getMainContainer(deployment), env: env.toReversed() }];
  await cluster.patch(deployment, { spec: { template: { spec: { containers } } } });
  await cluster.waitFor(deployment, (live) => assert.deepEqual(getMainContainer(live).env, env));
});

test("a foreign object is adopted only if it has the annotation, and diff shows the impact", async () => {
  const namespace = await cluster.createNamespace();
  const policy = await cluster.create({ ...createRef("NetworkPolicy", namespace, "web"), spec: { podSelector: {} } });
  const spec = { selector: { run: "old" }, ports: [{ port: 80 }] };
  const service = await cluster.create({ ...createRef("Service", namespace, "web"), spec });
  const app = await cluster.create(
    buildGeneration1Application(namespace, { accessPolicy: { inbound: { rules: [{ application: "a" }] } } }),
  );
  await cluster.waitForEvent(app, /NameConflict: Service/);
  await portico.waitUntilIdle();
  assert.deepEqual([await cluster.get(policy), await cluster.get(service)], [policy, service]);

  const annotations = { "portico/adopt": "web" };
  const stdin = JSON.stringify({
    apiVersion: "v1",
    kind: "Service",
    metadata: { namespace, name: "web", annotations },
    spec,
  });
  const flags = ["--controllers=application", "--resolve-digests=false", `--watch-namespace=${namespace}`];
  const { stdout } = await runPortico(["diff", ...flags, "-f", "-"], {
    stdin,
    env: { KUBECONFIG: await cluster.writeKubeconfig() },
  });
  assert.match(stdout, /^change Service .* ! selects other pods/m);
  await cluster.patch(service, { metadata: { annotations } });
  await cluster.waitFor(service, ({ spec }) => spec.selector.app === "web");
  await cluster.remove(app);
  await cluster.waitForDeletion(app);
  assert.deepEqual(await cluster.get(policy), policy);
});

for (const build of [buildGeneration1Application, buildApplication]) {
  test(`egress stays denied when the only target's Service is deleted, for ${build.name}`, async () => {
    const namespace = await cluster.createNamespace();
    const target = await cluster.create({
      ...createRef("Service", namespace, "db"),
      spec: { selector: { app: "db" }, ports: [{ port: 1 }] },
    });
    const app = await cluster.create(
      build(namespace, { accessPolicy: { outbound: { rules: [{ application: "db" }] } } }),
    );
    const policy = await cluster.waitFor(getChildRef(app, "NetworkPolicy"), ({ spec }) => spec.egress.length === 1);
    await cluster.remove(target);
    await cluster.waitFor(
      policy,
      ({ spec }) => assert.deepEqual([spec.egress, spec.policyTypes.at(-1)], [undefined, "Egress"]),
    );
  });
}

test("an Application never deletes a copy of its child", async () => {
  const app = await deployApplication({ gcp: GCP });
  const { metadata: { namespace, labels, annotations }, data } = await cluster.get(
    getChildRef(app, "ConfigMap", "-gcp-auth"),
  );
  const copy = await cluster.create({
    kind: "ConfigMap",
    metadata: { namespace, name: "copy", labels, annotations },
    data,
  });
  await patchSpec(app, { gcp: null });
  await cluster.waitForDeletion(getChildRef(app, "ConfigMap", "-gcp-auth"));
  assert.deepEqual(await cluster.get(copy), copy);
});
