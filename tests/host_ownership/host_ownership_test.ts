/** Tests that each host name has one owner, among controllers that run in two processes. */
import * as fc from "fast-check";
import { decideHostOwnership } from "../../lib/host_ownership/decision.ts";
import { ACME, BASE_FLAGS, buildProxy, CRDS, setEnvoy } from "../controllers/httpproxy/fixtures.ts";
import { buildAddressStatus, buildRule, getRoutes, TestGroup } from "../controllers/ingress_merge/fixtures.ts";
import { buildApplication } from "../controllers/skiperator/fixtures.ts";
import { formatRef } from "../support/api.ts";
import assert from "../support/assert.ts";
import { formatAuditEntry } from "../support/audit.ts";
import {
  createRef,
  getManifests,
  type Json,
  runPortico,
  sleep,
  startPortico,
  test,
  useCluster,
  usePortico,
  waitUntil,
} from "../support/mod.ts";
import { FakeNgrok } from "../support/ngrok/mod.ts";
const ngrok = new FakeNgrok({ rateLimit: 1_000_000 });
const FIRST_ARGS = [
  ...BASE_FLAGS.slice(1).filter((flag) => !flag.startsWith("--shared")),
  "--controllers=httpproxy,ingress-merge,ngrok",
  ...ngrok.flags,
  "--shared-hosts=*.shared.example.com",
];
const SECOND_ARGS = ["--controllers=application", "--routing=contour", "--resolve-digests=false"];
const crds = await getManifests(["--controllers=application,ngrok", "--crds-only"]);
const cluster = useCluster({ crds: [...CRDS, ...crds], controllerManager: ["garbagecollector"] }, setEnvoy);
const first = usePortico(cluster, FIRST_ARGS, { env: ngrok.env });
const second = usePortico(cluster, SECOND_ARGS);
Deno.test.afterAll(() => ngrok[Symbol.asyncDispose]());

const createProxy = async (fqdn: string, namespace?: string, name = "web", overrides: Json = {}) =>
  cluster.create(
    buildProxy(namespace ?? await cluster.createNamespace(), name, ACME, {
      fqdn,
      tls: { secretName: name },
      ...overrides,
    }),
  );
const countChildren = async ({ metadata }: Json) =>
  (await Promise.all(["Certificate", "DNSEndpoint"].map((kind) => cluster.list(kind, metadata.namespace)))).map((
    { length },
  ) => length);
const waitUntilServed = (object: Json, counts = [1, 1]) =>
  waitUntil(async () => assert.deepEqual(await countChildren(object), counts));
const waitUntilBothIdle = () => Promise.all([first.waitUntilIdle(), second.waitUntilIdle()]);
const runCommand = async (...args: string[]) =>
  (await runPortico(args, { env: { KUBECONFIG: await cluster.writeKubeconfig() } })).stdout;

async function assertRefused(conflicting: Json, owner: Json): Promise<void> {
  await cluster.waitForEvent(conflicting, new RegExp(`^Warning HostConflict: .*taken by ${formatRef(owner)}`));
  await waitUntilBothIdle();
  assert.deepEqual(await countChildren(conflicting), [0, 0]);
}

test("a new object gets no record or Certificate for a served host, until the host is released", async () => {
  const owner = await cluster.create(
    buildApplication(await cluster.createNamespace(), { ingresses: ["app.example.com"] }),
  );
  await waitUntilServed(owner, [1, 0]);
  const conflicting = await createProxy("app.example.com");
  await assertRefused(conflicting, owner);
  const { hosts } = JSON.parse(await runCommand("hosts", "-o", "json"));
  assert.deepEqual(hosts.map(({ claimedBy, verdict }: Json) => [claimedBy, verdict]), [
    [formatRef(owner), "granted"],
    [formatRef(conflicting), "refused"],
  ]);
  assert.match(await runCommand("trace", "app.example.com"), new RegExp(`${formatRef(owner)} owns it`));
  await cluster.remove(owner);
  await waitUntilServed(conflicting);
});

test("editing an older object does not take a served host, and no other controller can either", async () => {
  const older = await cluster.create(buildApplication(await cluster.createNamespace()));
  // Creation timestamps have a resolution of one second.
  await sleep(1100);
  const owner = await createProxy("owned.example.com");
  await waitUntilServed(owner);
  await cluster.patch(older, { spec: { ingresses: ["owned.example.com"] } });
  await assertRefused(older, owner);
  assert.deepEqual(await cluster.list("HTTPProxy", older.metadata.namespace), []);

  const edge = await cluster.create({
    ...createRef("TLSEdge", await cluster.createNamespace(), "db"),
    spec: { hostports: ["owned.example.com:443"] },
  });
  await assertRefused(edge, owner);
  assert.deepEqual(await cluster.list("Domain"), []);

  const group = await TestGroup.create(cluster, {});
  await assertRefused(
    await group.addSource("both", { rules: [buildRule("owned.example.com"), buildRule("own.example.com")] }),
    owner,
  );
  assert.deepEqual((await group.listResults()).flatMap(getRoutes), ["own.example.com/"]);
  const classed = buildProxy(
    await cluster.createNamespace(),
    "web",
    { ...ACME, "projectcontour.io/ingress.class": "invented" },
    { fqdn: "owned.example.com" },
  );
  await assertRefused(await cluster.create(classed), owner);
});

test("a record without a name hides no other record from hosts or trace", async () => {
  const owner = await createProxy("beside.example.com");
  await waitUntilServed(owner);
  await cluster.create({
    ...createRef("DNSEndpoint", await cluster.createNamespace(), "nameless"),
    spec: { endpoints: [{ recordType: "A", targets: ["192.0.2.1"] }] },
  });
  assert.match(await runCommand("hosts"), /beside\.example\.com/);
  assert.match(
    await runCommand("trace", "beside.example.com"),
    new RegExp(`DNSEndpoint ${owner.metadata.namespace}/web`),
  );
});

test("a refused edit of a source deletes no load balancer", async () => {
  const group = await TestGroup.create(cluster, {});
  await group.addSource("only");
  const [{ metadata }] = await group.waitForMembers(["only"]);
  await cluster.waitForEvent(
    await group.addSource("only", { rules: [buildRule("owned.example.com")] }),
    /HostConflict/,
  );
  await waitUntilBothIdle();
  assert.deepEqual((await group.listResults()).map((result) => result.metadata.uid), [metadata.uid]);
});

test("a wildcard beside a name, and a host that is listed as shared, are no conflict", async () => {
  for (
    const hosts of [["*.wild.example.com", "a.wild.example.com"], ["a.shared.example.com", "a.shared.example.com"]]
  ) {
    for (const host of hosts) await waitUntilServed(await createProxy(host));
  }
});

test("a second ingress class for one host gets no conflicting record", async () => {
  const outside = await createProxy("both.example.com");
  await waitUntilServed(outside);
  const { namespace } = outside.metadata;
  const envoy = await cluster.create({
    ...createRef("Service", "ingress", "internal"),
    spec: { type: "LoadBalancer", ports: [{ port: 443 }] },
  });
  await cluster.putStatus(envoy, buildAddressStatus("10.1.1.1"));
  const stdin = JSON.stringify(
    buildProxy(namespace, "inside", { "projectcontour.io/ingress.class": "internal" }, { fqdn: "both.example.com" }),
  );
  const flags = ["--controllers=httpproxy", "--service-name=ingress/internal", "--ingress-class-name=internal"];
  const { stdout, stderr } = await runPortico(["diff", ...flags, "-f", "-"], {
    stdin,
    env: { KUBECONFIG: await cluster.writeKubeconfig() },
  });
  assert.match(stderr, /No address record is written: DNSEndpoint .*\/web has another/);
  assert.doesNotMatch(stdout, /create DNSEndpoint/);
});

test("two Certificates never write the same Secret", async () => {
  const namespace = await cluster.createNamespace();
  const tls = { secretName: "tls" };
  const [item, two] = [
    await createProxy("one.example.com", namespace, "a", { tls }),
    await createProxy("two.example.com", namespace, "b", { tls }),
  ];
  await cluster.waitForEvent(two, /^Warning SecretConflict/);
  await waitUntilServed(item, [1, 2]);
  await cluster.remove(item);
  await cluster.waitFor(createRef("Certificate", namespace, "b"));
});

test("a host that two namespaces already serve is reported, and nothing is deleted", async () => {
  const pair = [await createProxy("b.shared.example.com"), await createProxy("b.shared.example.com")];
  for (const item of pair) await waitUntilServed(item);
  await first.stop();
  await using strict = await startPortico(cluster, FIRST_ARGS.slice(0, -1), { env: ngrok.env });
  for (const item of pair) await cluster.waitForEvent(item, /^Warning HostShared/);
  await strict.waitUntilIdle();
  assert.deepEqual(strict.listWrites().filter(({ resource }) => resource !== "events").map(formatAuditEntry), []);
});

Deno.test("whatever the order of the objects, at most one namespace that is not yet served is granted a host", async () => {
  const claimant = fc.record({
    namespace: fc.constantFrom("a", "b", "c"),
    day: fc.integer({ min: 1, max: 3 }),
    isRouted: fc.boolean(),
    isServed: fc.boolean(),
  });
  await fc.assert(
    fc.property(fc.array(claimant, { minLength: 1, maxLength: 6 }), (all) => {
      const requests = all.map(({ namespace, day, isRouted }, i) => ({
        host: "h",
        isRouted,
        object: {
          kind: "Any",
          metadata: { namespace, name: `n${i}`, uid: `${i}`, creationTimestamp: `2026-01-0${day}T00:00:00Z` },
        } as Json,
      }));
      const children = requests.filter((_, i) => all[i]!.isServed).map(({ object }) => ({
        object,
        namespace: object.metadata.namespace,
      }));
      const getGrantedNamespaces = (order: typeof requests) =>
        new Set(
          requests.filter(({ object }) =>
            decideHostOwnership(object, { host: "h", requests: order, children }, []).state === "granted"
          ).map(({ object }) => object.metadata.namespace),
        );
      const winners = getGrantedNamespaces(requests);
      assert.deepEqual([winners.size, winners], [1, getGrantedNamespaces(requests.toReversed())]);
      assert(children.length === 0 || children.some(({ namespace }) => winners.has(namespace)));
    }),
    { seed: 1, numRuns: 300 },
  );
});
