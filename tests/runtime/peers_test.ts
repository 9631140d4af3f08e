/** Leaders of one controller whose namespaces overlap. */
import assert from "../support/assert.ts";
import { BASE_FLAGS, buildProxy, CRDS, setEnvoy } from "../controllers/httpproxy/fixtures.ts";
import {
  createRef,
  type Json,
  type Portico,
  type PorticoOptions,
  startPortico,
  test,
  useCluster,
} from "../support/mod.ts";

const cluster = useCluster({ crds: CRDS }, (cluster) => setEnvoy(cluster));

/** Starts a leader whose Lease is in the namespace `leaseNamespace`. Each test uses a different one. */
async function startLeader(leaseNamespace: string, args: string[], options?: PorticoOptions): Promise<Portico> {
  const election = ["--leader-election=true", `--leader-election-namespace=${leaseNamespace}`];
  const portico = await startPortico(cluster, [...BASE_FLAGS, ...election, ...args], options);
  await portico.waitUntilCaughtUp();
  return portico;
}

async function createServedProxy(namespace: string, name: string, annotations?: Json): Promise<void> {
  await cluster.create(buildProxy(namespace, name, annotations));
  await cluster.waitFor(createRef("DNSEndpoint", namespace, name));
}

async function listWrittenKeys(portico: Portico): Promise<string[]> {
  await portico.waitUntilIdle();
  return [...new Set(portico.listWrites().map(({ namespace, name }) => `${namespace}/${name}`))].sort();
}

/** Removes the permission to list Leases other than the installation's own. */
function restrictLeaseRules(objects: Json[]): Json[] {
  for (const rule of objects.flatMap(({ rules }) => rules ?? [])) {
    if (rule.resources[0] === "leases") {
      rule.verbs = rule.resourceNames ? ["get", "list", "watch", "patch"] : ["create"];
    }
  }
  return objects;
}

test("a later leader skips the namespaces of a preceding leader, and serves them when that leader stops", async () => {
  const precedingLeader = await startLeader("stopping", ["--watch-namespace=red,green", "--lease-duration=10m"]);
  const followingLeader = await startLeader("stopping", ["--watch-namespace=green,blue"]);
  assert.deepEqual((await followingLeader.waitForLog(/Leaving namespaces/)).namespaces, ["green"]);
  for (const namespace of ["red", "green", "blue"]) await createServedProxy(namespace, "web");
  assert.deepEqual(
    [await listWrittenKeys(precedingLeader), await listWrittenKeys(followingLeader)],
    [["green/web", "red/web"], ["blue/web"]],
  );
  assert.equal(await followingLeader.getProbeStatus("/readyz"), 200);

  await precedingLeader.stop();
  await createServedProxy("green", "later");
  assert.deepEqual(await listWrittenKeys(followingLeader), ["blue/web", "green/later"]);
});

test("a cluster-wide leader serves the namespaces of a peer whose Lease expires", async () => {
  const precedingLeader = await startLeader("dying", ["--watch-namespace=amber", "--lease-duration=6s"]);
  const followingLeader = await startLeader("dying", []);
  await followingLeader.waitForLog(/Leaving namespaces/);
  await precedingLeader.kill();
  await createServedProxy("amber", "web");
  assert((await listWrittenKeys(followingLeader)).includes("amber/web"));
});

test("leaders for two ingress classes share a namespace", async () => {
  const classes = ["public", "internal"];
  for (const name of classes) {
    await startLeader("classes", [
      "--watch-namespace=both",
      `--ingress-class-name=${name}`,
      `--leader-election-id=${name}`,
    ]);
  }
  for (const name of classes) await createServedProxy("both", name, { "kubernetes.io/ingress.class": name });
});

test("a leader that may not list Leases logs it once, serves and is ready, and its peer yields", async () => {
  const peer = await startLeader("old-roles", ["--watch-namespace=teal,plum"]);
  const options = { permissions: restrictLeaseRules, expectForbidden: true };
  const limited = await startLeader("old-roles", ["--watch-namespace=teal"], options);
  await peer.waitForLog(/Leaving namespaces/);
  await createServedProxy("teal", "web");
  assert.deepEqual([await listWrittenKeys(limited), await listWrittenKeys(peer)], [["teal/web"], []]);
  assert.deepEqual([await limited.getProbeStatus("/readyz"), await limited.getProbeStatus("/healthz")], [200, 200]);
  const errorLogs = limited.logs.filter(({ level }) => level === "warn" || level === "error");
  assert.deepEqual(errorLogs.map(({ msg }) => msg.split(",")[0]), ["Cannot watch the other Leases"]);
});
