/** Tests startup, shutdown, and CRDs and RBAC permissions that are added or removed at run time. */
import assert from "../support/assert.ts";
import { BASE_FLAGS, buildProxy, setEnvoy } from "../controllers/httpproxy/fixtures.ts";
import {
  createRef,
  getManifests,
  type Json,
  loadCrds,
  startPortico,
  test,
  useCluster,
  waitUntil,
} from "../support/mod.ts";
import { grantPermissions } from "../support/rbac.ts";

const cluster = useCluster({ crds: ["external-dns"] }, (cluster) => setEnvoy(cluster));

test("a controller waits for its CRD without failing a probe, and an absent child kind stops only that child", async () => {
  // The server returns 403 to a create while the CRD is being removed.
  await using portico = await startPortico(cluster, BASE_FLAGS, { expectForbidden: true });
  await portico.waitForLog(/does not serve httpproxies.projectcontour.io/);
  await waitUntil(async () => await portico.getProbeStatus("/readyz") === 200);
  assert.equal(await portico.getMetric("portico_controller_ready"), 0);

  await cluster.installCrds("contour");
  const web = await cluster.create(buildProxy("default", "web"));
  await cluster.waitFor(createRef("DNSEndpoint", "default", "web"));
  await cluster.waitForEvent(web, /^Warning KindMissing: .*certificates.cert-manager.io/);
  await cluster.installCrds("cert-manager");
  const { metadata } = await cluster.waitFor(createRef("Certificate", "default", "web"));

  const [crd] = loadCrds("cert-manager");
  await cluster.remove(crd);
  await cluster.waitForDeletion(crd);
  await cluster.installCrds("cert-manager");
  await cluster.waitFor(createRef("Certificate", "default", "web"), (live) => live.metadata.uid !== metadata.uid);
  assert.equal(await portico.getProbeStatus("/healthz"), 200);
});

test("a missing permission is logged once, fails the readiness probe, and is detected once granted", async () => {
  const removeWatchVerb = (objects: Json[]) => {
    for (const rule of objects.flatMap(({ rules }) => rules ?? [])) {
      if (rule.resources.includes("certificates")) rule.verbs = rule.verbs.filter((verb: string) => verb !== "watch");
    }
    return objects;
  };
  await using portico = await startPortico(cluster, BASE_FLAGS, {
    user: "limited",
    permissions: removeWatchVerb,
    expectForbidden: true,
  });
  await portico.waitForLog(/Cannot watch certificates.cert-manager.io: .*portico manifests/);
  await waitUntil(() => cluster.listRequests(portico.user).filter(({ code }) => code === 403).length >= 3);
  assert.equal(await portico.getProbeStatus("/readyz"), 500);
  assert.equal(portico.logs.filter(({ level }) => level === "error").length, 1);

  await grantPermissions(cluster, "limited", await getManifests(BASE_FLAGS));
  await waitUntil(async () => await portico.getProbeStatus("/readyz") === 200);
  await cluster.create(buildProxy("default", "later"));
  await cluster.waitFor(createRef("Certificate", "default", "later"));
});

test("a permission that is lost in one watched namespace blocks only the objects there, until it is restored", async () => {
  const args = [...BASE_FLAGS, "--watch-namespace=staying,leaving", "--watch-timeout=1s"];
  await using portico = await startPortico(cluster, args, { user: "sharing", expectForbidden: true });
  await portico.waitUntilCaughtUp();
  for (const binding of await cluster.list("RoleBinding", "leaving")) await cluster.remove(binding);
  await portico.waitForLog(/Cannot (watch|list) certificates.*If namespace leaving was deleted/);
  assert.equal(await portico.getProbeStatus("/readyz"), 500);

  for (const namespace of ["leaving", "staying"]) await cluster.create(buildProxy(namespace, "web"));
  await cluster.waitFor(createRef("Certificate", "staying", "web"));
  await grantPermissions(cluster, "sharing", await getManifests(args));
  await cluster.waitFor(createRef("Certificate", "leaving", "web"));
  await waitUntil(async () => await portico.getProbeStatus("/readyz") === 200);
});

test("after a restart, a watched namespace whose Role is deleted is reported, and the others are served", async () => {
  const args = [...BASE_FLAGS, "--watch-namespace=red,green"];
  const permissions = (objects: Json[]) => objects.filter(({ metadata }) => metadata.namespace !== "red");
  await using portico = await startPortico(cluster, args, { user: "halved", permissions, expectForbidden: true });
  await cluster.create(buildProxy("green", "web"));
  await cluster.waitFor(createRef("Certificate", "green", "web"));
  await portico.waitForLog(/Namespace red is not served/);
  assert.equal(await portico.getProbeStatus("/readyz"), 200);
  const getReadableMetric = (name: string) =>
    portico.getMetric("portico_namespace_readable", { watched_namespace: name });
  assert.deepEqual([await getReadableMetric("red"), await getReadableMetric("green")], [0, 1]);

  await grantPermissions(cluster, "halved", await getManifests(args));
  await cluster.create(buildProxy("red", "web"));
  await cluster.waitFor(createRef("Certificate", "red", "web"));
});

test("a Role that lacks one permission in one watched namespace fails the readiness probe", async () => {
  const permissions = (objects: Json[]) =>
    objects.map((object) =>
      object.kind === "Role" && object.metadata.namespace === "short"
        ? { ...object, rules: object.rules.filter(({ resources }: Json) => !resources.includes("certificates")) }
        : object
    );
  const args = [...BASE_FLAGS, "--watch-namespace=short,whole"];
  await using portico = await startPortico(cluster, args, { permissions, expectForbidden: true });
  await cluster.create(buildProxy("whole", "web"));
  await cluster.waitFor(createRef("Certificate", "whole", "web"));
  const listLookups = () => cluster.listRequests(portico.user).filter(({ uri }) => uri.endsWith("/namespaces/short"));
  await waitUntil(() => listLookups().length >= 2);
  assert.equal(await portico.getProbeStatus("/readyz"), 500);
});

test("missing permissions for Events block nothing", async () => {
  const removeEventRules = (objects: Json[]) =>
    objects.map((object) => ({
      ...object,
      rules: object.rules?.filter(({ resources }: Json) => !resources.includes("events")),
    }));
  await using portico = await startPortico(cluster, BASE_FLAGS, {
    permissions: removeEventRules,
    expectForbidden: true,
  });
  await cluster.create(buildProxy("default", "typo", { "kubernetes.io/tls-acme": "yes" }));
  await portico.waitForLog(/Cannot record Events/);
  await cluster.waitFor(createRef("DNSEndpoint", "default", "typo"));
  assert.equal(await portico.getMetric("controller_runtime_reconcile_errors_total"), 0);
});

test("metrics have controller-runtime's names, and a stop releases contour-plus's Lease and exits 0", async () => {
  await using portico = await startPortico(cluster, [...BASE_FLAGS, "--leader-election=true"]);
  await portico.waitUntilCaughtUp();
  const samples = await portico.getMetrics();
  const labels = 'name="httpproxy",controller="httpproxy"';
  assert.equal(samples.get('controller_runtime_reconcile_total{controller="httpproxy",result="requeue_after"}'), 0);
  assert.equal(samples.get('controller_runtime_max_concurrent_reconciles{controller="httpproxy"}'), 32);
  assert.equal(samples.get(`workqueue_depth{${labels},priority="-100"}`), 0);
  assert.equal(samples.get('leader_election_master_status{name="contour-plus-leader"}'), 1);
  assert(samples.get(`workqueue_adds_total{${labels}}`)! >= 3);
  assert(await portico.getMetric("controller_runtime_reconcile_time_seconds_bucket", { le: "60" }) >= 3);
  assert(await portico.getMetric("rest_client_requests_total", { code: "200", method: "GET" }) > 0);

  assert.equal(await portico.stop(), 0);
  const { spec } = await cluster.get(createRef("Lease", "portico-system", "contour-plus-leader"));
  assert.deepEqual([spec.holderIdentity, spec.leaseDurationSeconds], ["", 1]);
});

test("an absent optional kind that is only read is logged at debug level", async () => {
  const flags = ["--controllers=global-dns", "--log-level=debug"];
  await cluster.createNamespace("cattle-global-data");
  await using portico = await startPortico(cluster, flags);
  await portico.waitForLog(/"level":"warn".*does not serve globaldnsproviders/);
  await portico.waitForLog(/"level":"debug".*does not serve users.management.cattle.io/);
});
