/** Tests the first start on Skiperator's objects, under its CRD. The fixtures match objects that Skiperator stored. */
import { hashHost } from "../../../controllers/skiperator/resources/names.ts";
import { getCertificateName } from "../../../controllers/skiperator/routers/certificates.ts";
import assert from "../../support/assert.ts";
import { formatAuditEntry } from "../../support/audit.ts";
import { createRef, type Json, sleep, startPortico, test, useCluster } from "../../support/mod.ts";
import { FakeRegistry } from "../../support/registry.ts";
import {
  bindSteps,
  buildApplication,
  buildOwnerReferences,
  GATEWAY_NAMESPACE,
  GCP,
  GCP_SETTINGS,
  getChildRef,
  getMainContainer,
} from "./fixtures.ts";

const cluster = useCluster({ crds: ["skiperator", "istio", "cert-manager"] }, async (cluster) => {
  for (const name of [GATEWAY_NAMESPACE, GCP_SETTINGS.metadata.namespace]) await cluster.createNamespace(name);
  await cluster.create(GCP_SETTINGS);
});
const {
  deployApplication,
  waitForStatus,
  patchSpec,
  scaleDeployment,
  listCertificates,
} = bindSteps(cluster);
const OFFLINE = ["--controllers=application", "--resolve-digests=false"];
const NO_PRUNE = { "argocd.argoproj.io/sync-options": "Prune=false" };
const PINNED = `registry.test/web:1@sha256:${"a".repeat(64)}`;

/** Creates an object as Skiperator does. */
function createAsSkiperator(app: Json, kind: string, body: Json = {}, name = app.metadata.name): Promise<Json> {
  const metadata = {
    namespace: app.metadata.namespace,
    name,
    annotations: NO_PRUNE,
    ownerReferences: buildOwnerReferences(app),
  };
  return cluster.create({ kind, metadata, ...body }, "skiperator");
}

function createSkiperatorDeployment(
  app: Json,
  { labels = {}, annotations = {}, container = {}, volumes = [] }: Json = {},
) {
  const { name } = app.metadata;
  const securityContext = { privileged: false, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true };
  return createAsSkiperator(app, "Deployment", {
    spec: {
      selector: { matchLabels: { app: name, ...labels } },
      revisionHistoryLimit: 2,
      template: {
        metadata: {
          labels: { app: name, ...labels },
          annotations: { ...NO_PRUNE, "prometheus.io/scrape": "true", ...annotations },
        },
        spec: {
          serviceAccountName: name,
          priorityClassName: "skip-medium",
          imagePullSecrets: [{ name: "github-auth" }],
          securityContext: { fsGroup: 150, supplementalGroups: [150], seccompProfile: { type: "RuntimeDefault" } },
          volumes: [{ name: "tmp", emptyDir: {} }, ...volumes],
          containers: [{
            name,
            image: PINNED,
            imagePullPolicy: "Always",
            ports: [{ name: "main", containerPort: 8080 }],
            volumeMounts: [{ name: "tmp", mountPath: "/tmp" }],
            securityContext: { ...securityContext, runAsUser: 150, runAsGroup: 150 },
            ...container,
          }],
        },
      },
    },
  });
}

function createSkiperatorGateway(app: Json, host: string, selector?: Json): Promise<Json> {
  const servers = [{ hosts: [host], port: { number: 80, name: "http", protocol: "HTTP" } }];
  return createAsSkiperator(
    app,
    "Gateway",
    { spec: { selector, servers } },
    `${app.metadata.name}-ingress-${hashHost(host)}`,
  );
}

const createApplication = async (spec: Json, namespace?: string, name?: string) =>
  cluster.create(buildApplication(await cluster.createNamespace(namespace), spec, name));

test("a takeover changes no pod template, count or Certificate, and a restart then writes nothing", async () => {
  await using registry = new FakeRegistry();
  const newDigest = registry.push("web:1");
  const host = "shop.example.com";
  const app = await createApplication({
    labels: { team: "a" },
    ingresses: [host],
    gcp: GCP,
    env: [
      { name: "EMPTY", value: "" },
      { name: "POD", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      { name: "CPU", valueFrom: { resourceFieldRef: { resource: "limits.cpu" } } },
    ],
    resources: { limits: { cpu: 1, memory: "1024Mi" } },
    liveness: { path: "/live", port: "main", timeout: 0 },
    filesFrom: [{ mountPath: "/etc/web", secret: "keys" }],
  });
  const [tokens, file] = ["/var/run/secrets/tokens/gcp-ksa", "google-application-credentials.json"];
  const sources = [
    { serviceAccountToken: { path: "token", audience: "pool", expirationSeconds: 172800 } },
    { configMap: { name: "web-gcp-auth", optional: false, items: [{ key: "config", path: file }] } },
  ];
  await createSkiperatorDeployment(app, {
    labels: { team: "a" },
    annotations: { "kubectl.kubernetes.io/restartedAt": "noon" },
    volumes: [{ name: "keys", secret: { secretName: "keys" } }, { name: "gcp-ksa", projected: { sources } }],
    container: {
      env: [...app.spec.env, { name: "GOOGLE_APPLICATION_CREDENTIALS", value: `${tokens}/${file}` }],
      resources: { limits: { cpu: "1", memory: "1Gi" } },
      livenessProbe: { httpGet: { path: "/live", port: "main" } },
      volumeMounts: [
        { name: "tmp", mountPath: "/tmp" },
        { name: "keys", mountPath: "/etc/web" },
        { name: "gcp-ksa", mountPath: tokens, readOnly: true },
      ],
    },
  });
  await scaleDeployment(app, 4);
  const foreignMetadata = { labels: { theirs: "x" }, annotations: { theirs: "x" }, finalizers: ["example.com/theirs"] };
  const before = await cluster.patch(getChildRef(app, "Deployment"), { metadata: foreignMetadata });
  const name = getCertificateName(app, host);
  const labels = {
    "application.skiperator.no/app-name": "web",
    "application.skiperator.no/app-namespace": app.metadata.namespace,
  };
  const certificate = await createAsSkiperator(app, "Certificate", {
    metadata: { namespace: GATEWAY_NAMESPACE, name, labels },
    spec: { issuerRef: { kind: "ClusterIssuer", name: "cluster-issuer" }, dnsNames: [host], secretName: name },
  });
  const stale = await createSkiperatorGateway(app, "former.example.com");

  const args = ["--controllers=application", `--registry-mirror=registry.test=${registry.url}`];
  await using first = await startPortico(cluster, args);
  await waitForStatus(app, "Synced");
  await first.waitUntilIdle();
  const after = await cluster.get(before);
  assert.deepEqual(after.spec, before.spec);
  assert.partialDeepStrictEqual(after.metadata, { ...foreignMetadata, uid: before.metadata.uid });
  assert.equal(after.metadata.annotations["link.argocd.argoproj.io/external-link"], `https://${host}`);
  assert.deepEqual((await listCertificates(app)).map(({ metadata }) => [metadata.uid, metadata.generation]), [
    [certificate.metadata.uid, 1],
  ]);
  assert.equal(await cluster.get(stale), undefined);
  await first.stop();

  await using second = await startPortico(cluster, args);
  await second.waitUntilIdle();
  assert.deepEqual(second.listWrites().map(formatAuditEntry), []);
  assert.deepEqual(registry.requests, []);

  await patchSpec(app, { labels: { team: "b" }, priority: "high" });
  await cluster.waitForEvent(app, /^Warning SelectorKept: .*"team":"a"/);
  const { spec } = await cluster.waitFor(before, (live) => getMainContainer(live).image.endsWith(newDigest));
  assert.deepEqual([spec.selector, spec.template.metadata.labels], [before.spec.selector, { app: "web", team: "a" }]);
});

test("Skiperator's defects are corrected without a restart or a lost host", async (context) => {
  const emptyLabelApp = await createApplication({ prometheus: { port: 8080 } });
  await cluster.patch(createRef("Namespace", "", emptyLabelApp.metadata.namespace), {
    metadata: { labels: { "istio.io/rev": "" } },
  });
  const meshed = await createSkiperatorDeployment(emptyLabelApp, {
    annotations: { "prometheus.io/path": "/metrics", "prometheus.io/port": "8080" },
    container: { ports: [{ name: "main", containerPort: 8080 }, { name: "istio-metrics", containerPort: 15020 }] },
  });
  const defaultNameApp = await createApplication({}, undefined, "default");
  const account = await createAsSkiperator(defaultNameApp, "ServiceAccount");
  const sharedHostApps = [
    await createApplication({ ingresses: ["both.example.com"] }),
    await createApplication({ ingresses: ["both.example.com"] }),
  ];
  for (const app of sharedHostApps) await createSkiperatorGateway(app, "both.example.com");
  await createApplication({ ingresses: ["new.example.com"], replicas: "many" }, "broken");
  const oldest = await createApplication({ ingresses: ["new.example.com"] }, "zeta");
  // Creation timestamps have a resolution of one second.
  await sleep(1100);
  const newer = await createApplication({ ingresses: ["new.example.com"] }, "alpha");
  const similarHostApp = await createApplication({ ingresses: ["a.skip.statkart.no.example.com"] });
  const internalGateway = await createSkiperatorGateway(similarHostApp, similarHostApp.spec.ingresses[0], {
    app: "istio-ingress-internal",
  });
  const repeated = await createApplication({ env: [{ name: "A", value: "1" }, { name: "A", value: "2" }] });
  const untouched = await createSkiperatorDeployment(repeated, { container: { env: repeated.spec.env } });

  await using portico = await startPortico(cluster, OFFLINE);
  await portico.waitUntilIdle();

  await context.step(
    "a missing ServiceMonitor CRD is reported where it is needed, and discovered once it is installed",
    async () => {
      await waitForStatus(emptyLabelApp, "Error", /does not serve servicemonitors/);
      await waitForStatus(defaultNameApp, "Synced");
      await cluster.installCrds("prometheus-operator");
      await waitForStatus(emptyLabelApp, "Synced");
    },
  );
  await context.step("the sidecar's port under an empty Istio label stays until the spec changes", async () => {
    assert.deepEqual((await cluster.get(meshed)).spec.template, meshed.spec.template);
    await patchSpec(emptyLabelApp, { priority: "low" });
    await cluster.waitFor(meshed, (live) => getMainContainer(live).ports.length === 1);
  });
  await context.step("the default ServiceAccount is used but not owned", async () => {
    await cluster.waitFor(account, ({ metadata }) => !metadata.ownerReferences);
    assert.equal(
      (await cluster.get(getChildRef(defaultNameApp, "Deployment"))).spec.template.spec.serviceAccountName,
      "default",
    );
  });
  await context.step("a host that two namespaces already serve stays with both, with a warning", async () => {
    for (const app of sharedHostApps) {
      await waitForStatus(app, "Synced");
      await cluster.waitForEvent(app, /^Warning HostShared/);
      assert.equal((await cluster.list("Gateway", app.metadata.namespace)).length, 1);
    }
  });
  await context.step("an unserved host is assigned to the oldest valid claim", async () => {
    await waitForStatus(oldest, "Synced");
    await waitForStatus(newer, "Error", /taken by Application zeta\/web/);
  });
  await context.step(
    "a host that contains an internal domain is not published until its Gateway is deleted",
    async () => {
      const waitForGatewaySelector = async (app: string) => {
        await cluster.waitFor(internalGateway, ({ spec }) => spec.servers.length === 2 && spec.selector.app === app);
        const policy = getChildRef(similarHostApp, "NetworkPolicy");
        await cluster.waitFor(policy, ({ spec }) => spec.ingress[0].from[0].podSelector.matchLabels.app === app);
      };
      await cluster.waitForEvent(similarHostApp, /^Warning GatewayKept/);
      await waitForGatewaySelector("istio-ingress-internal");
      await cluster.remove(internalGateway);
      await waitForGatewaySelector("istio-ingress-external");
    },
  );
  await context.step("a duplicate variable restarts no pod until the spec changes", async () => {
    await waitForStatus(repeated, "Synced");
    await cluster.waitForEvent(repeated, /^Warning DeploymentKept/);
    await cluster.waitFor(getChildRef(repeated, "Service"));
    assert.deepEqual((await cluster.get(untouched)).spec, untouched.spec);
    await patchSpec(repeated, { priority: "low" });
    const changed = await cluster.waitFor(untouched, ({ spec }) => spec.template.spec.priorityClassName === "skip-low");
    assert.deepEqual(getMainContainer(changed).env, [{ name: "A", value: "2" }]);
    await waitForStatus(repeated, "Synced");
  });
});

test("a recreated Application takes over its predecessor's objects, and keeps egress to unwatched namespaces", async () => {
  const targetNamespace = await cluster.createNamespace();
  const spec = { gcp: GCP, ingresses: ["near.example.com"] };
  const app = await createApplication({
    ...spec,
    accessPolicy: { outbound: { rules: [{ application: "db", namespace: targetNamespace }] } },
  });
  const predecessor = { ...app, metadata: { ...app.metadata, uid: crypto.randomUUID() } };
  const to = [{
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": targetNamespace } },
    podSelector: { matchLabels: { app: "db" } },
  }];
  const egress = [{ to, ports: [{ port: 5432, protocol: "TCP" }] }];
  const policy = await createAsSkiperator(predecessor, "NetworkPolicy", { spec: { podSelector: {}, egress } });

  await using _ = await startPortico(cluster, [...OFFLINE, `--watch-namespace=${app.metadata.namespace}`]);
  await waitForStatus(app, "Synced");
  const adopted = await cluster.get(policy);
  assert.deepEqual([adopted.metadata.ownerReferences, adopted.spec.egress], [buildOwnerReferences(app), egress]);
  await cluster.waitForEvent(app, /outside --watch-namespace/);
  await deployApplication({}, app.metadata.namespace, "second");
});
