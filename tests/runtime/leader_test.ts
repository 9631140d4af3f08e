/** Tests the ordering and mutual exclusion of leader election. The benchmark measures the duration of a failover. */
import assert from "../support/assert.ts";
import { BASE_FLAGS, buildProxy, CRDS, setEnvoy } from "../controllers/httpproxy/fixtures.ts";
import {
  createRef,
  getManifests,
  type Json,
  type Portico,
  type PorticoOptions,
  startPortico,
  test,
  useCluster,
  waitUntil,
} from "../support/mod.ts";
import { grantPermissions } from "../support/rbac.ts";

/** This exceeds every test timeout, so only a release can transfer the Lease. */
const NEVER_EXPIRES = "10m";
const SHORT_DURATION = "4s";

const cluster = useCluster({ crds: CRDS }, (cluster) => setEnvoy(cluster));

/** Creates a namespace and a Lease name for one test, and returns helpers that use them. */
async function setUpElection(duration: string) {
  const namespace = await cluster.createNamespace();
  const lease = createRef("Lease", "portico-system", namespace);
  const election = ["--leader-election=true", `--leader-election-id=${namespace}`, `--lease-duration=${duration}`];
  const args = [...BASE_FLAGS, ...election, `--watch-namespace=${namespace}`];
  const start = (options?: PorticoOptions) => startPortico(cluster, args, options);
  return {
    args,
    lease,
    start,
    createProxy: (name: string) => cluster.create(buildProxy(namespace, name)),
    waitForCertificate: (name: string) => cluster.waitFor(createRef("Certificate", namespace, name)),
    /** Writes the Lease as client-go does. */
    async setLeaseHolder(
      holderIdentity: string,
      leaseDurationSeconds: number,
      renewTime = "2001-01-01T00:00:00.000000Z",
    ) {
      await cluster.createNamespace("portico-system");
      return cluster.update({ ...lease, spec: { holderIdentity, leaseDurationSeconds, renewTime } }, "contour-plus");
    },
    async startPair() {
      const leader = await start();
      await leader.waitUntilCaughtUp();
      const standby = await start();
      await standby.waitForLog("Standing by");
      return { leader, standby };
    },
  };
}

const isLeading = async (portico: Portico) => await portico.getMetric("leader_election_master_status") === 1;
/**
 * Counts full lists. It excludes lists of one item, which only read the resource version, and retries for absent kinds.
 */
const countListRequests = ({ user }: Portico) =>
  cluster.listRequests(user).filter(({ verb, uri, code }) => verb === "list" && code === 200 && !/limit=1\b/.test(uri))
    .length;

test("a standby is ready and writes nothing, and takes over from a stopped leader without a relist", async () => {
  const { startPair, createProxy, waitForCertificate, lease } = await setUpElection(NEVER_EXPIRES);
  const { leader, standby } = await startPair();
  await createProxy("first");
  await waitForCertificate("first");
  await leader.waitUntilIdle();
  assert.deepEqual(
    [await standby.getProbeStatus("/readyz"), await isLeading(standby), standby.listWrites()],
    [200, false, []],
  );

  const lists = countListRequests(standby);
  assert.equal(await leader.stop(), 0);
  await createProxy("second");
  await waitForCertificate("second");
  await standby.waitUntilIdle();
  assert.deepEqual(standby.listWrites().map(({ name }) => name), ["second", "second"]);
  assert.equal(countListRequests(standby), lists);
  assert.equal((await cluster.get(lease)).spec.leaseTransitions, 1);
});

test("a leader that is stopped while it works releases its Lease only after its last write", async () => {
  const { startPair, createProxy, waitForCertificate } = await setUpElection(NEVER_EXPIRES);
  const { leader, standby } = await startPair();
  const names = Array.from({ length: 60 }, (_, index) => `web-${index}`);
  const adding = Promise.all(names.map(createProxy));
  await waitUntil(() => leader.listWrites().length > 0);
  await leader.stop();
  await adding;
  await createProxy("last");
  for (const name of [...names, "last"]) await waitForCertificate(name);
  await standby.waitUntilIdle();
  const writers = cluster.listWrites().map(({ user }) => user);
  assert(writers.lastIndexOf(leader.user) < writers.indexOf(standby.user));
  const accepted = [...leader.listWrites(), ...standby.listWrites()].filter(({ code }) => code < 300);
  assert.equal(accepted.length, 2 * (names.length + 1));
});

test("a standby takes over from a killed leader", async () => {
  const { startPair, createProxy, waitForCertificate } = await setUpElection(SHORT_DURATION);
  const { leader, standby } = await startPair();
  await leader.kill();
  await createProxy("web");
  await waitForCertificate("web");
  await waitUntil(() => standby.listWrites().length === 2);
});

test("a standby that takes over first reconciles the objects that changed during standby", async () => {
  const { args, createProxy, waitForCertificate, setLeaseHolder } = await setUpElection(NEVER_EXPIRES);
  await setLeaseHolder("a-dead-leader", 600);
  for (const name of ["a", "b", "c"]) await createProxy(name);
  const standby = await startPortico(cluster, [...args, "--workers=1"]);
  await standby.waitForLog("Standing by");
  await createProxy("new");
  await waitUntil(async () => await standby.getMetric("portico_watch_objects", { resource: "httpproxies" }) === 4);
  await setLeaseHolder("", 1);
  for (const name of ["a", "b", "c", "new"]) await waitForCertificate(name);
  await standby.waitUntilIdle();
  assert.equal(standby.listWrites()[0].name, "new");
});

test("a leader that resumes after its Lease has expired writes nothing, and becomes a standby", async () => {
  const { start, createProxy, waitForCertificate, setLeaseHolder, lease } = await setUpElection(SHORT_DURATION);
  const leader = await start();
  await leader.waitUntilIdle();
  leader.signal("SIGSTOP");
  // The leader receives this edit before it observes the loss of its Lease, and no other process has reconciled it.
  await createProxy("web");
  const conflicting = await start({ permissions: "admin", env: { PORTICO_INGRESS_CLASS_NAME: "another" } });
  await conflicting.waitUntilCaughtUp();
  await conflicting.kill();
  await setLeaseHolder("upstream", 600);
  leader.signal("SIGCONT");
  await leader.waitForLog(/Lost the Lease/);
  await leader.waitForLog("Standing by");
  assert.deepEqual([leader.listWrites(), await leader.getProbeStatus("/readyz")], [[], 200]);
  assert.equal((await cluster.get(lease)).spec.holderIdentity, "upstream");

  await setLeaseHolder("", 1);
  await waitForCertificate("web");
});

test("a leader that cannot renew stops writing, though its other requests would succeed", async () => {
  const { start, createProxy, waitForCertificate, args } = await setUpElection(SHORT_DURATION);
  const leader = await start({ user: "cut-off", expectForbidden: true });
  await leader.waitUntilIdle();
  await grantPermissions(cluster, "cut-off", removeLeaseWrites(await getManifests(args)));
  await leader.waitForLog(/Lost the Lease.*could not be renewed/);
  await createProxy("web");
  const countRejections = () => cluster.listRequests(leader.user).filter(({ code }) => code === 403).length;
  const before = countRejections();
  await waitUntil(() => countRejections() >= before + 2);
  assert.deepEqual([leader.listWrites(), await leader.getProbeStatus("/readyz")], [[], 500]);

  await grantPermissions(cluster, "cut-off", await getManifests(args));
  await waitForCertificate("web");
  assert.equal(await leader.getProbeStatus("/readyz"), 200);
});

test("an upstream controller's Lease is honoured regardless of its clock, and is not released by a standby", async () => {
  const { start, createProxy, waitForCertificate, setLeaseHolder, lease } = await setUpElection(SHORT_DURATION);
  await setLeaseHolder("upstream", 600);
  await createProxy("web");
  const [first, second] = [await start(), await start()];
  for (const standby of [first, second]) await standby.waitForLog("Standing by");
  assert.equal(await first.stop(), 0);
  assert.deepEqual(
    [(await cluster.get(lease)).spec.holderIdentity, first.listWrites(), second.listWrites()],
    ["upstream", [], []],
  );

  await setLeaseHolder("upstream", 1, "2999-01-01T00:00:00.000000Z");
  await waitForCertificate("web");
});

test("a process that was forbidden to write the Lease is ready again once it is a standby", async () => {
  const { start, setLeaseHolder } = await setUpElection(SHORT_DURATION);
  const portico = await start({ permissions: removeLeaseWrites, expectForbidden: true });
  await portico.waitForLog(/Cannot write Lease .*portico manifests/);
  assert.equal(await portico.getProbeStatus("/readyz"), 500);
  await setLeaseHolder("another", 600);
  await waitUntil(async () => await portico.getProbeStatus("/readyz") === 200);
});

test("a deleted Lease is recreated by its holder, while the standby waits", async () => {
  const { startPair, createProxy, waitForCertificate, lease } = await setUpElection("1m");
  const { leader, standby } = await startPair();
  const { spec, metadata } = await cluster.get(lease);
  await cluster.remove(lease);
  await createProxy("web");
  await waitForCertificate("web");
  const recreated = await cluster.waitFor(lease, (live) => live.metadata.uid !== metadata.uid);
  assert.equal(recreated.spec.holderIdentity, spec.holderIdentity);
  assert.deepEqual([await isLeading(leader), standby.listWrites()], [true, []]);
});

function removeLeaseWrites(objects: Json[]): Json[] {
  for (const object of objects.filter(({ rules }) => rules)) {
    object.rules = object.rules
      .map((rule: Json) => rule.resources[0] === "leases" ? { ...rule, verbs: ["get", "list", "watch"] } : rule);
  }
  return objects;
}
