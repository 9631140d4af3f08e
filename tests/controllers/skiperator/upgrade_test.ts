/** Tests that an upgrade, a new CRD, a takeover and a restore restart no pod. Release 0.1 creates the initial state. */
import assert from "../../support/assert.ts";
import { formatAuditEntry } from "../../support/audit.ts";
import { getFirstReleaseCommand, getReleaseCommand } from "../../support/releases.ts";
import {
  applyAll,
  createRef,
  getManifests,
  type Json,
  type Portico,
  type PorticoOptions,
  runPortico,
  startPortico,
  test,
  useCluster,
  waitUntil,
} from "../../support/mod.ts";
import { readState } from "../../switching/migration.ts";
import {
  buildApplication,
  buildOwnerReferences,
  GATEWAY_NAMESPACE,
  GCP,
  GCP_SETTINGS,
  getChildRef,
  getMainContainer,
  VENDOR_CRDS,
} from "./fixtures.ts";
const previousRelease = await getFirstReleaseCommand();
const options = { ignore: !previousRelease };
const ARGS = ["--controllers=application", "--resolve-digests=false"];
const cluster = useCluster({ crds: VENDOR_CRDS }, async (cluster) => {
  if (previousRelease) {
    await cluster.installCrds(...await getManifests([...ARGS, "--crds-only"], { command: previousRelease }));
  }
  await applyAll(cluster, [
    ...[GATEWAY_NAMESPACE, GCP_SETTINGS.metadata.namespace, "shop"].map((name) => createRef("Namespace", "", name)),
    { kind: "Namespace", metadata: { name: "mesh", labels: { "istio.io/rev": "1" } } },
    GCP_SETTINGS,
  ]);
});

const APPLICATIONS = [
  buildApplication("shop", {}, "minimal"),
  buildApplication("shop", { port: 5432, replicas: 0, gcp: GCP, strategy: { type: "Recreate" } }, "db"),
  buildApplication("shop", { accessPolicy: { outbound: { rules: [{ application: "absent" }] } } }, "open"),
  buildApplication("shop", {
    ingresses: ["shop.example.com", "shop.skip.statkart.no"],
    replicas: { min: 3, max: 9 },
    resources: { requests: { cpu: "1000m" } },
    env: [{ name: "MODE", value: "live" }],
    envFrom: [{ secret: "keys" }],
    filesFrom: [{ mountPath: "/etc/app", configMap: "a.b" }, { mountPath: "/cache", emptyDir: "cache" }],
    liveness: { path: "/live", port: 8080 },
    labels: { team: "shop" },
    prometheus: { port: "main" },
    podSettings: { annotations: { note: "hello" } },
    authorizationSettings: { allowList: ["*/health"] },
    accessPolicy: {
      inbound: { rules: [{ application: "minimal" }] },
      outbound: {
        rules: [{ application: "db" }],
        external: [{ host: "db.example.org", ip: "192.0.2.5", ports: [{ name: "sql", port: 5432, protocol: "TCP" }] }],
      },
    },
  }),
  buildApplication("mesh", {
    ingresses: ["mesh.example.com"],
    prometheus: { port: 9090 },
    additionalPorts: [{ name: "metrics", port: 9090, protocol: "TCP" }],
  }),
];
const KINDS = [
  ...[
    "Deployment",
    "Service",
    "ServiceAccount",
    "ConfigMap",
    "NetworkPolicy",
    "HorizontalPodAutoscaler",
    "PodDisruptionBudget",
  ],
  ...[
    "Certificate",
    "ServiceMonitor",
    "Gateway",
    "VirtualService",
    "ServiceEntry",
    "PeerAuthentication",
    "AuthorizationPolicy",
    "Telemetry",
  ],
];
const snapshotObjects = async () =>
  Object.fromEntries(
    Object.entries(await readState(cluster, KINDS)).filter(([objectRef]) => !objectRef.includes("kube-system")),
  );
const runDiff = async (stdin = "") =>
  (await runPortico(["diff", ...ARGS, ...stdin ? ["-f", "-"] : []], {
    stdin,
    env: { KUBECONFIG: await cluster.writeKubeconfig() },
  })).stdout;
const web = APPLICATIONS[3];
let baseline: Json;

async function runUntilIdle(porticoOptions: PorticoOptions = {}, args = ARGS): Promise<Portico> {
  const portico = await startPortico(cluster, args, porticoOptions);
  await portico.waitUntilIdle();
  assert.equal(await portico.getProbeStatus("/readyz"), 200);
  await portico.stop();
  return portico;
}

test("an upgrade with the new roles and the previous CRD changes no object's content", async () => {
  await applyAll(cluster, APPLICATIONS);
  await runUntilIdle({ command: previousRelease! });
  baseline = await snapshotObjects();
  assert.doesNotMatch(await runDiff(), / ! |^(create|delete) /m);
  // `startPortico` applies the roles of the new release before it starts that release.
  await runUntilIdle();
  assert.deepEqual(await snapshotObjects(), baseline);
  for (const { metadata, status } of await cluster.list("Application")) {
    assert.equal(metadata.annotations["portico/served-generation"], "1");
    assert.equal(status.controllers.Deployment.status, "Synced");
  }
}, options);

test("the new CRD changes no object's content, and a restart then writes only Events", async () => {
  await cluster.installCrds(...await getManifests([...ARGS, "--crds-only"]));
  await waitUntil(async () => (await cluster.get(web)).spec.routingProvider);
  await runUntilIdle();
  assert.deepEqual(await snapshotObjects(), baseline);
  assert.deepEqual(
    (await runUntilIdle()).listWrites().filter(({ resource }) => resource !== "events").map(formatAuditEntry),
    [],
  );
}, options);

test("a deleted Deployment is recreated in the same generation", async () => {
  await cluster.remove(getChildRef(web, "Deployment"));
  await runUntilIdle();
  // The recreated Deployment has new pods, so it also gets the current defaults.
  const { template } = (await snapshotObjects())["Deployment shop/web"].spec;
  const { spec: { containers: [before], volumes }, metadata: { labels } } =
    baseline["Deployment shop/web"].spec.template;
  const { lifecycle, readinessProbe, ...container } = template.spec.containers[0];
  assert(lifecycle && readinessProbe);
  assert.deepEqual([container, template.spec.volumes, template.metadata.labels], [before, volumes, labels]);
}, options);

test(
  "the annotation moves an Application to generation 2, diff shows the restart, and /actuator stays denied",
  async () => {
    const annotations = { "portico/generation": "2" };
    assert.match(
      await runDiff(JSON.stringify({ ...web, metadata: { ...web.metadata, annotations } })),
      /^change Deployment shop\/web +! restarts pods/m,
    );
    await cluster.patch(web, { metadata: { annotations } });
    const policies = (await runUntilIdle()).listWrites().filter(({ resource }) => resource === "authorizationpolicies");
    assert.deepEqual(policies.map(({ name, verb }) => `${name} ${verb === "delete"}`), [
      "web-default-deny false",
      "web-deny true",
    ]);
    assert.deepEqual(
      getMainContainer(await cluster.get(getChildRef(web, "Deployment"))).securityContext.capabilities.drop,
      [
        "ALL",
      ],
    );
  },
  options,
);

test(
  "a takeover from Skiperator 2 keeps the pod template of an earlier release until the spec changes",
  async () => {
    const app = await cluster.create(
      buildApplication("shop", { replicas: 1, filesFrom: [{ mountPath: "/a", configMap: "a" }] }, "taken"),
    );
    // Release 0.2 generates the same pod template as Skiperator 2.18.
    const { stdout } = await runPortico(["render", ...ARGS, "-f", "-", "-o", "json"], {
      stdin: JSON.stringify({ ...app, status: undefined }),
      command: (await getReleaseCommand("51222ab"))!,
    });
    for (const object of JSON.parse(stdout.replaceAll('"cm-a"', '"a"')).items) {
      const annotations = Object.fromEntries(
        Object.entries(object.metadata.annotations).filter(([key]) => !key.startsWith("portico/")),
      );
      await cluster.create(
        { ...object, metadata: { ...object.metadata, annotations, ownerReferences: buildOwnerReferences(app) } },
        "skiperator",
      );
    }
    const { spec: { template } } = await cluster.get(getChildRef(app, "Deployment"));
    await runUntilIdle();
    assert.deepEqual((await cluster.get(getChildRef(app, "Deployment"))).spec.template, template);
    await cluster.patch(app, { spec: { image: "registry.test/web:2" } });
    await runUntilIdle();
    assert.equal((await cluster.get(getChildRef(app, "Deployment"))).spec.template.spec.volumes[1].name, "cm-a");
  },
  options,
);

test("a change of router alone removes no Application from its mesh", async () => {
  const before = await snapshotObjects();
  await runUntilIdle({}, [...ARGS, "--routing=ingress", "--previous-routing=istio"]);
  const after = await snapshotObjects();
  for (const [objectRef, object] of Object.entries(before)) {
    // These two kinds now admit a router outside the mesh.
    if (!/^(NetworkPolicy|AuthorizationPolicy)/.test(objectRef)) assert.deepEqual(after[objectRef], object, objectRef);
  }
  const hosts = (await cluster.list("Ingress")).flatMap(({ spec }) => spec.rules.map(({ host }: Json) => host));
  assert.deepEqual(hosts.sort(), ["mesh.example.com", "shop.example.com"]);
}, options);

test("no controller writes while Skiperator holds its Lease, and absent CRDs do not fail readiness", async () => {
  const renewTime = new Date().toISOString().replace("Z", "000Z");
  const lease = await cluster.create({
    ...createRef("Lease", "shop", "skiperator"),
    spec: { holderIdentity: "skiperator-1", leaseDurationSeconds: 600, renewTime },
  });
  await cluster.create({ ...createRef("ConfigMap", "skiperator-system", "namespace-exclusions") });
  const electionFlags = ["--leader-election=true", "--leader-election-namespace=shop", "--resolve-digests=false"];
  await using portico = await startPortico(cluster, [
    "--controllers=application,routing,skipjob,namespace",
    ...electionFlags,
  ]);
  await waitUntil(async () => await portico.getProbeStatus("/readyz") === 200);
  // The application controller competes for Skiperator's Lease. The namespace controller has its own, and skips every
  // namespace. The other two cannot start, because their CRDs are absent.
  await portico.waitForLog(({ msg, controller }) => msg === "Standing by" && controller === "application");
  await portico.waitUntilCaughtUp("namespace");
  assert.deepEqual(portico.listWrites().map(formatAuditEntry), []);
  await cluster.patch(lease, { spec: { holderIdentity: "" } });
  await cluster.waitFor(createRef("NetworkPolicy", "shop", "default-deny"));
}, options);
