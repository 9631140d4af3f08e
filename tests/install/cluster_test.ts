/** Tests installing with kubectl, sharding, and uninstalling. */
import assert from "../support/assert.ts";
import { BASE_FLAGS, buildProxy, setEnvoy } from "../controllers/httpproxy/fixtures.ts";
import { FakeNgrok } from "../support/ngrok/mod.ts";
import {
  applyAll,
  createRef,
  getProjectPath,
  type Json,
  readManifests,
  runPortico,
  test,
  useCluster,
  waitUntil,
} from "../support/mod.ts";
import { startPod } from "./pods.ts";
import { parseQueryNames, queries } from "./queries.ts";

const TEAMS = ["red", "blue"];
const FINALIZER = "contour-plus.cybozu.com/finalizer";

const cluster = useCluster({ crds: ["contour", "external-dns", "cert-manager", "istio"] }, async (cluster) => {
  await setEnvoy(cluster);
  for (const name of [...TEAMS, "istio-gateways", "cattle-global-data"]) await cluster.createNamespace(name);
});

async function runKubectl(args: string[], stdin = ""): Promise<string> {
  const { code, stdout, stderr } = await cluster.runKubectl(args, { stdin });
  assert.equal(code, 0, stderr);
  assert.doesNotMatch(stderr, /Warning/);
  return stdout;
}

/** Applies the output of `portico manifests` for `args`, and resolves to the stored Deployment. */
async function installPortico(args: string[]): Promise<Json> {
  const { stdout } = await runPortico(["manifests", ...args]);
  const { items } = JSON.parse(await runKubectl(["apply", "-f", "-", "-o", "json"], stdout));
  return items.find(({ kind }: Json) => kind === "Deployment");
}

async function uninstallPortico({ metadata: { name, namespace } }: Json): Promise<void> {
  const kinds = "deploy,pdb,svc,sa,role,rolebinding,clusterrole,clusterrolebinding";
  await runKubectl(["delete", kinds, "-A", "-l", `app.kubernetes.io/instance=${name},portico/namespace=${namespace}`]);
}

async function runRelease(...args: string[]) {
  return runPortico(["release", ...args], { env: { KUBECONFIG: await cluster.writeKubeconfig() } });
}

/** Returns the objects of the example at `path`, with their namespace set to `namespace`. */
function readExampleInto(namespace: string, path: string): Json[] {
  return readManifests(getProjectPath(path)).filter(({ kind }) => kind !== "Namespace")
    .map((object) => ({ ...object, metadata: { ...object.metadata, namespace } }));
}

test("kubectl applies an installation whose pod is restricted, works, and serves every monitored metric", async (t) => {
  await using ngrok = new FakeNgrok();
  const crds = await runPortico(["manifests", "--controllers=all", "--crds-only"]);
  await runKubectl(["apply", "--server-side", "-f", "-"], crds.stdout);
  await runKubectl(["wait", "--for=condition=Established", "-f", "-"], crds.stdout);
  const deployment = await installPortico([
    "--controllers=all",
    ...BASE_FLAGS.slice(1),
    ...ngrok.flags,
    "--resolve-digests=false",
  ]);

  await t.step("two replicas pass the restricted Pod Security Standard", async () => {
    assert.equal(deployment.spec.replicas, 2);
    const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
    await cluster.patch(createRef("Namespace", "", "portico-system"), { metadata: { labels } });
    const dryRunPod = (spec: Json) =>
      cluster.request("POST", "/api/v1/namespaces/portico-system/pods?dryRun=All", { metadata: { name: "p" }, spec });
    const { spec } = deployment.spec.template;
    await waitUntil(() => assert.rejects(dryRunPod({ ...spec, securityContext: {} }), /violates PodSecurity/));
    await dryRunPod(spec);
  });

  await cluster.create(buildProxy("default", "typo", { "kubernetes.io/tls-acme": "yes" }));
  await cluster.create({ kind: "IPPolicy", metadata: { namespace: "default", name: "office" }, spec: { rules: [] } });
  await using pod = await startPod(cluster, deployment, { "portico-credentials": { NGROK_API_KEY: ngrok.key } });
  await pod.waitUntilIdle();
  assert.equal(await pod.getProbeStatus("/readyz"), 200);
  await cluster.waitFor(createRef("DNSEndpoint", "default", "typo"));

  await t.step("every metric and label of the alerts and the dashboard is served", async () => {
    const series = [...(await pod.getMetrics()).keys()];
    for (const query of queries) {
      const { metrics, labels } = parseQueryNames(query);
      assert(metrics.length > 0, query.expr);
      const served = metrics.map((metric) => series.find((key) => key.split("{")[0] === metric) ?? assert.fail(metric));
      // Prometheus adds these as it scrapes.
      for (const label of labels.filter((label) => !["job", "instance", "namespace"].includes(label))) {
        assert.match(served.join(), new RegExp(`[{,]${label}=`), `${label} in ${query.expr}`);
      }
    }
  });

  await t.step("an uninstall leaves users' objects and ngrok's unchanged and deletable", async () => {
    const policy = await cluster.waitFor(
      createRef("IPPolicy", "default", "office"),
      ({ status }) => Boolean(status?.id),
    );
    assert.equal(await pod.stop(), 0);
    const calls = ngrok.calls.length;
    await uninstallPortico(deployment);
    const { code, stdout } = await runRelease("--controllers=all");
    assert.deepEqual([code, stdout], [0, "Released IPPolicy default/office\n"]);
    assert.deepEqual((await cluster.get(policy)).status, policy.status);
    assert(await cluster.get(createRef("DNSEndpoint", "default", "typo")));
    assert.equal(ngrok.calls.length, calls);
    assert.equal(
      await runKubectl(["get", "deploy,role,clusterrole", "-A", "-l", "portico/namespace", "-o", "name"]),
      "",
    );
    await cluster.remove(policy);
    assert.equal(await cluster.get(policy), undefined);
  });
});

test("a sharded installation reaches the same end state as one process, and each object has one writer", async () => {
  for (const team of TEAMS) {
    await applyAll(cluster, [
      buildProxy(team, "web"),
      buildProxy(team, "api"),
      ...readExampleInto(team, "examples/ingress-merge"),
    ]);
  }
  const listChildren = async () => {
    const lists = TEAMS.flatMap((team) => ["DNSEndpoint", "Certificate", "Ingress"].map((k) => cluster.list(k, team)));
    return (await Promise.all(lists)).flat().filter(({ metadata }) => metadata.ownerReferences).map(
      ({ kind, spec, metadata: { namespace, name, labels, annotations, ownerReferences } }) => (
        { kind, spec, metadata: { namespace, name, labels, annotations, ownerReferences } }
      ),
    );
  };
  const runUntilConverged = async (...shards: string[][]) => {
    const deployments: Json[] = [];
    for (const shard of shards) deployments.push(await installPortico(shard));
    const pods = await Promise.all(deployments.map((deployment) => startPod(cluster, deployment)));
    await Promise.all(pods.map((pod) => pod.waitUntilIdle()));
    await Promise.all(pods.map((pod) => pod.stop()));
    return { deployments, pods, created: await listChildren() };
  };

  const byTeam = TEAMS.map((team) => [...BASE_FLAGS, `--watch-namespace=${team}`]);
  const split = await runUntilConverged(...byTeam, ["--controllers=ingress-merge", "--shared-hosts=*.example.com"]);
  assert.equal(split.created.length, 10);
  const written = split.pods.map((
    pod,
  ) => [...new Set(pod.listWrites().map((w) => `${w.resource} ${w.namespace}/${w.name}`))]);
  assert(written.every((objects) => objects.length > 0));
  assert.equal(new Set(written.flat()).size, written.flat().length);

  await uninstallPortico(split.deployments[0]);
  const remaining = await Promise.all(split.deployments.map(async (object) => Boolean(await cluster.get(object))));
  assert.deepEqual(remaining, [false, true, true]);

  for (const child of split.created) await cluster.remove(child);
  assert.deepEqual(await listChildren(), []);
  const whole = await runUntilConverged(["--controllers=httpproxy,ingress-merge", ...BASE_FLAGS.slice(1)]);
  assert.deepEqual(split.created, whole.created);
});

test("release removes only its own finalizer, and skips an object whose clean-up is pending", async () => {
  const [namespace, otherNamespace] = [await cluster.createNamespace(), await cluster.createNamespace()];
  const createProxy = (targetNamespace: string, name: string, ...finalizers: string[]) =>
    cluster.create({
      ...buildProxy(targetNamespace, name),
      metadata: { namespace: targetNamespace, name, finalizers },
    });
  const proxies = [
    await createProxy(namespace, "shared", "example.com/theirs", FINALIZER),
    await createProxy(namespace, "going", FINALIZER),
    await createProxy(otherNamespace, "other", FINALIZER),
  ];
  await cluster.remove(proxies[1]);
  const listFinalizers = () =>
    Promise.all(proxies.map(async (object) => (await cluster.get(object))?.metadata.finalizers));
  const scope = ["--controllers=httpproxy", `--watch-namespace=${namespace}`];

  const before = await listFinalizers();
  assert.match(
    (await runRelease(...scope, "--dry-run", "--skip-clean-up")).stdout,
    /^(Would release HTTPProxy .*\n){2}$/,
  );
  assert.deepEqual(await listFinalizers(), before);

  const { code, stderr } = await runRelease(...scope);
  assert.equal(code, 1);
  assert.match(stderr, /going: it is being deleted.*--skip-clean-up/);
  assert.deepEqual(await listFinalizers(), [["example.com/theirs"], [FINALIZER], [FINALIZER]]);

  assert.equal((await runRelease(...scope, "--skip-clean-up")).code, 0);
  assert.deepEqual(await listFinalizers(), [["example.com/theirs"], undefined, [FINALIZER]]);
});

test("release fails with the cause if listing is forbidden", async () => {
  const env = { KUBECONFIG: await cluster.writeKubeconfig({ user: "nobody" }) };
  const { code, stdout, stderr } = await runPortico(["release", "--controllers=httpproxy"], { env });
  assert.deepEqual([code, stdout], [1, ""]);
  assert.match(stderr, /Cannot release httpproxies.projectcontour.io: .*forbidden/);
});
