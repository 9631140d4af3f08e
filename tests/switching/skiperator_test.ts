/** In addition to the binary, this needs `TEST_SKIPERATOR_CRDS`: the directory with both of Skiperator's CRDs. */
import assert from "../support/assert.ts";
import { createHash } from "node:crypto";
import { applyAll, createRef, type Json, waitUntil } from "../support/mod.ts";
import { readState, runMigrationTest, testWithUpstream } from "./migration.ts";

const VENDORS = ["istio", "cert-manager", "prometheus-operator"] as const;
const KINDS = [
  ...["Deployment", "Service", "ServiceAccount", "ConfigMap", "NetworkPolicy"],
  ...["HorizontalPodAutoscaler", "PodDisruptionBudget", "Certificate", "ServiceMonitor"],
  ...["Gateway", "VirtualService", "ServiceEntry", "PeerAuthentication", "AuthorizationPolicy"],
];

/** Returns an image reference with a digest, which neither controller resolves in a registry. */
const image = (version: string) => `registry.example.com/app@sha256:${version.repeat(64)}`;
const buildApplication = (name: string, spec: Json = {}, namespace = "shop") => (
  { ...createRef("Application", namespace, name), spec: { image: image("1"), port: 8080, ...spec } }
);
const buildConfigMap = (name: string, data: Json) => ({ ...createRef("ConfigMap", "skiperator-system", name), data });
const namespace = (name: string, labels?: Json) => ({ kind: "Namespace", metadata: { name, labels } });

const CLUSTER_OBJECTS = [
  ...["skiperator-system", "istio-system", "istio-gateways", "shop"].map((name) => namespace(name)),
  namespace("mesh", { "istio.io/rev": "stable" }),
  // Skiperator resolves no digest while the pull secret is missing, and can reconcile an Application before it creates
  // one.
  {
    ...createRef("Secret", "shop", "github-auth"),
    type: "kubernetes.io/dockerconfigjson",
    stringData: { ".dockerconfigjson": '{"auths":{}}' },
  },
  buildConfigMap("namespace-exclusions", { "kube-system": "true", "portico-system": "true" }),
  buildConfigMap("gcp-identity-config", { workloadIdentityPool: "pool", identityProvider: "provider" }),
];

const APPLICATIONS = [
  buildApplication("minimal"),
  buildApplication("going", { ingresses: ["going.example.com"], replicas: 1 }),
  buildApplication("web", {
    ingresses: ["shop.example.com", "shop.skip.statkart.no"],
    replicas: { min: 3, max: 9, targetCpuUtilization: 60 },
    priority: "high",
    command: ["serve", "--fast"],
    resources: { requests: { cpu: "1000m", memory: "0.5Gi" }, limits: { memory: "1Gi" } },
    env: [
      { name: "MODE", value: "live" },
      { name: "EMPTY", value: "" },
      { name: "POD", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      { name: "KEY", valueFrom: { secretKeyRef: { name: "keys", key: "main" } } },
    ],
    envFrom: [{ configMap: "settings" }, { secret: "keys" }],
    filesFrom: [
      { mountPath: "/etc/app", configMap: "settings" },
      { mountPath: "/run/keys", secret: "keys" },
      { mountPath: "/cache", emptyDir: "cache" },
      { mountPath: "/data", persistentVolumeClaim: "data" },
    ],
    liveness: { path: "/live", port: 8080, initialDelay: 5 },
    readiness: { path: "/ready", port: "main", failureThreshold: 6 },
    startup: { path: "/started", port: 8080 },
    labels: { team: "shop" },
    resourceLabels: { Service: { exposed: "yes" }, pod: { tier: "front" } },
    podSettings: { annotations: { "example.com/note": "hello" }, terminationGracePeriodSeconds: 60 },
    authorizationSettings: { allowList: ["/actuator/health"] },
    accessPolicy: {
      inbound: { rules: [{ application: "minimal" }, { application: "probe", namespacesByLabel: { role: "ops" } }] },
      outbound: {
        external: [
          { host: "api.example.org" },
          { host: "db.example.org", ip: "192.0.2.5", ports: [{ name: "sql", port: 5432, protocol: "TCP" }] },
        ],
      },
    },
  }),
  buildApplication("db", {
    port: 5432,
    replicas: 0,
    strategy: { type: "Recreate" },
    enablePDB: false,
    authorizationSettings: { allowAll: true },
    gcp: { auth: { serviceAccount: "db@project.example.com" } },
  }),
  buildApplication("meshed", {
    ingresses: ["meshed.example.com"],
    redirectToHTTPS: false,
    replicas: { min: 4 },
    additionalPorts: [{ name: "metrics", port: 9090, protocol: "TCP" }, { name: "dns", port: 53, protocol: "UDP" }],
    prometheus: { port: "metrics", path: "/stats" },
  }, "mesh"),
];

/** Starts a fake registry on loopback with one tag. Changing `build` changes the tag's digest. */
function serveTag() {
  const tag = { build: 1 };
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, () => {
    const mediaType = "application/vnd.oci.image.manifest.v1+json";
    const body = JSON.stringify({ schemaVersion: 2, mediaType, annotations: { build: String(tag.build) } });
    const digest = `sha256:${createHash("sha256").update(body).digest("hex")}`;
    return new Response(body, { headers: { "content-type": mediaType, "docker-content-digest": digest } });
  });
  return Object.assign(tag, { host: `127.0.0.1:${server.addr.port}`, [Symbol.asyncDispose]: () => server.shutdown() });
}

testWithUpstream("TEST_SKIPERATOR", "from Skiperator to Portico and back", VENDORS, async ({ binary, cluster }, t) => {
  await using tag = serveTag();
  await applyAll(cluster, [
    ...CLUSTER_OBJECTS,
    ...APPLICATIONS,
    buildApplication("tagged", { image: `${tag.host}/app:latest`, replicas: 2 }),
  ]);
  const waitForDeployment = (name: string, check: (spec: Json, container: Json) => unknown) =>
    cluster.waitFor(createRef("Deployment", "shop", name), ({ spec }) => check(spec, spec.template.spec.containers[0]));
  const waitForCertificates = (...hosts: string[]) =>
    waitUntil(async () => {
      const certificates = await cluster.list("Certificate");
      assert.deepEqual(certificates.map(({ spec }) => spec.dnsNames[0].split(".example")[0]).sort(), hosts);
    });
  const removeApplication = async (name: string) => {
    await cluster.remove(buildApplication(name));
    await cluster.waitForDeletion(createRef("Deployment", "shop", name));
  };

  await runMigrationTest(t, {
    cluster,
    getUpstreamCommand: (kubeconfig) => [binary, "-kubeconfig", kubeconfig, "-e", "error"],
    porticoFlags: ["--controllers=application", `--registry-mirror=${tag.host}=http://${tag.host}`],
    readState: () => readState(cluster, ["Application", ...KINDS]),
    async assertConverged() {
      for (const { status } of await cluster.list("Application")) {
        assert.equal(status.controllers.Deployment.status, "Synced");
      }
      await waitForDeployment("tagged", (_, { image }) => image.includes("@sha256:"));
    },
    beforeTakeover(expected) {
      tag.build = 2;
      // Skiperator does not set its common labels and annotations on a VirtualService.
      for (const name of ["shop/web", "shop/going", "mesh/meshed"]) {
        expected[`VirtualService ${name}-ingress`].annotations = { "argocd.argoproj.io/sync-options": "Prune=false" };
      }
      expected["VirtualService shop/web-ingress"].labels = { team: "shop" };
    },
    async edit() {
      await cluster.patch(buildApplication("web"), {
        spec: {
          image: image("2"),
          ingresses: ["store.example.com"],
          replicas: 2,
          env: [{ name: "MODE", value: "test" }],
          ...{ command: null, envFrom: null, filesFrom: null, liveness: null, resources: null, podSettings: null },
          ...{ accessPolicy: null, authorizationSettings: null },
        },
      });
      await waitForDeployment("web", ({ replicas, template }, container) => {
        assert.deepEqual([container.image, replicas, container.resources], [image("2"), 2, {}]);
        assert.deepEqual([container.command, container.envFrom, container.livenessProbe].filter(Boolean), []);
        assert.deepEqual(container.env, [{ name: "MODE", value: "test" }]);
        assert.deepEqual(template.spec.volumes.map(({ name }: Json) => name), ["tmp"]);
        assert.equal(template.metadata.annotations["example.com/note"], undefined);
      });
      await cluster.waitForDeletion(createRef("HorizontalPodAutoscaler", "shop", "web"));
      await waitUntil(async () => assert.deepEqual(await cluster.list("ServiceEntry"), []));
      await cluster.waitFor(createRef("AuthorizationPolicy", "shop", "web-deny"), ({ spec }) => {
        assert.doesNotMatch(JSON.stringify(spec), /notPaths/);
      });
      await cluster.patch(buildApplication("db"), {
        spec: { replicas: 1, strategy: { type: "RollingUpdate" }, gcp: null },
      });
      await waitForDeployment("db", ({ replicas, strategy }) => replicas === 1 && strategy.type === "RollingUpdate");
      await cluster.waitForDeletion(createRef("ConfigMap", "shop", "db-gcp-auth"));
      await cluster.patch(buildApplication("minimal"), { spec: { strategy: { type: "Recreate" } } });
      await waitForDeployment("minimal", ({ strategy }) => strategy.type === "Recreate");
      await removeApplication("going");
      await cluster.apply(buildApplication("new", { ingresses: ["new.example.com"], replicas: 2 }));
      await waitForCertificates("meshed", "new", "store");
      // Restore the tag's digest, because Skiperator would roll out the new one immediately.
      tag.build = 1;
    },
    async editAfterRollback() {
      for (const name of ["web", "new"]) {
        await cluster.patch(buildApplication(name), { spec: { image: image("3") } });
        await waitForDeployment(name, (_, container) => container.image === image("3"));
      }
      await removeApplication("new");
      await waitForCertificates("meshed", "store");
    },
  });
});
