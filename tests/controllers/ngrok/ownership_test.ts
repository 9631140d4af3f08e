/** Tests restores, orphaning deletes, upgrades and other clusters, with CRDs that preserve unknown fields. */
import assert from "../../support/assert.ts";
import { getManifests, type Json, startPortico, test, useCluster, waitUntil } from "../../support/mod.ts";
import {
  createTenant,
  FINALIZER,
  listActions,
  listPolicyRules,
  parseRule,
  recordWrites,
  removeAll,
  useFakeNgrok,
  waitForReadyReason,
  waitForResyncs,
} from "./setup.ts";

const ngrok = useFakeNgrok();
const cluster = useCluster({ controllerManager: ["garbagecollector"] }, async (cluster) => {
  const crds = await getManifests(["--controllers=ngrok", "--crds-only"], { env: ngrok.env });
  for (const { spec } of crds) {
    const { properties } = spec.versions[0].schema.openAPIV3Schema;
    properties.spec = { "type": "object", "x-kubernetes-preserve-unknown-fields": true };
  }
  await cluster.installCrds(...crds);
});

type Tenant = Awaited<ReturnType<typeof createTenant>>;
const OWNER = "portico/ngrok-owner";
const RANGES = ["allow 10.0.0.0/8", "allow 192.0.2.0/24"];

function startController(tenants: Tenant[], ...flags: string[]) {
  const watched = `--watch-namespace=${tenants.map(({ namespace }) => namespace).join(",")}`;
  const all = ["--controllers=ngrok", "--ngrok-resync=200ms", ...ngrok.flags, watched, ...flags];
  return startPortico(cluster, all, { env: ngrok.env });
}

const applyAndWait = async (object: Json) => waitForReadyReason(cluster, await cluster.apply(object));
const buildObjects = (tenant: Tenant): Json[] => [
  tenant.buildDomain("db"),
  tenant.buildPolicy("office", RANGES),
  tenant.buildEdge("db", { backend: { labels: { app: "db" } }, ipRestriction: { policies: ["office"] } }),
];
const listAllItems = (): Json[] =>
  structuredClone(Object.values(ngrok.objects).flatMap((collection) => [...collection.values()]));

async function publishObjects(tenant: Tenant): Promise<Json[]> {
  const objects: Json[] = [];
  for (const object of buildObjects(tenant)) objects.push(await applyAndWait(object));
  return objects;
}

/** Deletes `objects` in reverse order. The TLSEdge must be deleted first, or it would recreate its Domain. */
async function removeInReverseOrder(objects: Json[]): Promise<void> {
  for (const object of objects.toReversed()) await removeAll(cluster, object);
}

/** Deletes `objects` without finalization, as if their cluster were lost, and returns a backup of them. */
async function backUpAndForceDelete(objects: Json[]): Promise<Json[]> {
  const stored = await Promise.all(objects.map((object) => cluster.get(object)));
  for (const object of stored) await cluster.patch(object, { metadata: { finalizers: null } });
  await removeAll(cluster, ...stored);
  return stored.map(({ kind, spec, metadata: { namespace, name, annotations, finalizers } }) => (
    { kind, spec, metadata: { namespace, name, annotations, finalizers } }
  ));
}

for (const api of ["endpoints", "edges"]) {
  test(`with ${api}, only restored objects adopt their items at ngrok`, async ({ step }) => {
    const [tenant, otherTenant] = [await createTenant(cluster, ngrok), await createTenant(cluster, ngrok)];
    const start = () => startController([tenant, otherTenant], `--ngrok-api=${api}`);
    const initialItems = listAllItems();
    await using first = await start();
    const objects = await publishObjects(tenant);
    await first.waitUntilIdle();
    await first.stop();
    const backup = await backUpAndForceDelete(objects);
    const before = listAllItems();
    await using portico = await start();
    const getOrphanCount = () => portico.getMetric("portico_ngrok_objects_without_owner", { resource: "IP policy" });

    await step("orphans are reported and kept", async () => {
      await waitUntil(async () => assert.equal(await getOrphanCount(), 1));
      await waitForResyncs(ngrok);
      const lines = portico.logs.filter((line: Json) => line.id === objects[1].status.id);
      assert.partialDeepStrictEqual(lines, [{ reason: "OwnerAbsent", owner: backup[1].metadata.annotations[OWNER] }]);
      assert.deepEqual([lines.length, listAllItems()], [1, before]);
    });

    await step(
      "another cluster's objects of the same names, and copies in another namespace, adopt nothing",
      async () => {
        const copies = backup.map((object) => ({
          ...object,
          metadata: { ...object.metadata, namespace: otherTenant.namespace },
        }));
        for (const [domain, policy, edge] of [buildObjects(tenant), copies]) {
          const createdObjects = [await applyAndWait(domain), await applyAndWait(policy), await cluster.apply(edge)];
          await waitForReadyReason(cluster, createdObjects[2], "HostportTaken");
          assert.notEqual(createdObjects[1].status.id, objects[1].status.id);
          await removeInReverseOrder(createdObjects);
          assert.deepEqual(listAllItems(), before);
        }
      },
    );

    await step("a restore writes nothing at ngrok, and later edits and deletions apply to the same items", async () => {
      const getWrites = recordWrites(ngrok);
      for (const object of backup) await cluster.create(object);
      for (const object of objects) {
        assert.equal((await waitForReadyReason(cluster, object)).status.id, object.status.id);
      }
      await waitUntil(async () => assert.equal(await getOrphanCount(), 0));
      assert.deepEqual(getWrites(), []);
      await cluster.patch(objects[1], { spec: { rules: [parseRule(RANGES[0]!)] } });
      await waitUntil(() => assert.equal(listPolicyRules(ngrok, objects[1].status.id).length, 1));
      await removeInReverseOrder(objects);
      assert.deepEqual(listAllItems(), initialItems);
    });

    await step("an orphaning delete keeps all items, and a recreated TLSEdge adopts its own", async () => {
      const [domain, policy, edge] = await publishObjects(tenant);
      await portico.waitUntilIdle();
      const getWrites = recordWrites(ngrok);
      await cluster.remove(edge, { propagationPolicy: "Orphan" });
      await cluster.waitForDeletion(edge);
      assert.equal((await applyAndWait(buildObjects(tenant)[2])).status.id, edge.status.id);
      for (const object of [edge, policy, domain]) {
        await cluster.remove(object, { propagationPolicy: "Orphan" });
        await cluster.waitForDeletion(object);
      }
      await waitForResyncs(ngrok);
      assert.deepEqual(getWrites(), []);
    });
  });
}

test("the markers of release 0.1 are migrated in place, and then survive a restore in any order", async () => {
  const tenant = await createTenant(cluster, ngrok);
  const [domain, policy, edge] = await Promise.all(
    [
      tenant.buildDomain(`db-${tenant.namespace}-example-com`, { domain: tenant.getHost("db") }),
      ...buildObjects(tenant).slice(1),
    ]
      .map((object) => cluster.create({ ...object, metadata: { ...object.metadata, finalizers: [FINALIZER] } })),
  );
  const createItem = (path: string, owner: Json, body: Json) =>
    ngrok.sendDashboardRequest("POST", path, {
      description: "Created by kubernetes-ingress-controller",
      metadata: `{"owned-by":"kubernetes-ingress-controller"${
        owner ? `,"portico-owner":"${owner.metadata.uid}"` : ""
      }}`,
      ...body,
    }).id;
  const ids = [
    createItem("/reserved_domains", domain, { domain: tenant.getHost("db") }),
    createItem("/ip_policies", policy, {}),
  ];
  for (const range of RANGES) createItem("/ip_policy_rules", undefined, { ip_policy_id: ids[1], ...parseRule(range) });
  const actions = [
    { type: "restrict-ips", config: { enforce: true, ip_policies: [ids[1]] } },
    { type: "terminate-tls", config: {} },
    { type: "forward-internal", config: { url: `tcp://db.${tenant.namespace}.internal:443` } },
  ];
  const traffic_policy = JSON.stringify({ on_tcp_connect: actions.map((action) => ({ actions: [action] })) });
  ids.push(createItem("/endpoints", edge, { type: "cloud", url: `tls://${tenant.getHost("db")}:443`, traffic_policy }));
  for (const [index, object] of [domain, policy, edge].entries()) await cluster.putStatus(object, { id: ids[index] });

  const getWrites = recordWrites(ngrok);
  await using first = await startController([tenant]);
  for (const object of [domain, policy, edge]) await waitForReadyReason(cluster, object);
  await first.waitUntilIdle();
  await first.stop();
  const backup = await backUpAndForceDelete([edge, policy, domain]);
  await using _second = await startController([tenant]);
  await waitForReadyReason(cluster, await cluster.create(backup[0]), "IPPolicyNotReady");
  await cluster.create(backup[1]);
  // The TLSEdge has recreated the Domain, so a restore would skip it.
  const restored = await Promise.all([domain, policy, edge].map((object) => waitForReadyReason(cluster, object)));
  assert.deepEqual([restored.map(({ status }) => status.id), listActions(tenant.findEndpoint("db"))], [ids, actions]);
  assert.deepEqual(getWrites().sort(), ["PATCH /endpoints", "PATCH /ip_policies", "PATCH /reserved_domains"]);
  await removeAll(cluster, edge, policy, domain);
  assert.equal(tenant.findReservation("db"), undefined);
});

test("a restored TLSEdge whose edge still serves does not migrate to an endpoint without the annotation", async () => {
  const tenant = await createTenant(cluster, ngrok);
  await using first = await startController([tenant], "--ngrok-api=edges");
  const objects = await publishObjects(tenant);
  await first.stop();
  ngrok.edgesBlockEndpoints = false;
  for (const object of await backUpAndForceDelete(objects)) await cluster.create(object);
  await using _second = await startController([tenant]);
  await waitForReadyReason(cluster, objects[2], "MigrationNeeded");
  assert.equal(tenant.findEndpoint("db"), undefined);
  await removeAll(cluster, ...objects);
  assert(!ngrok.objects.edges.has(objects[2].status.id));
});

test("of two namespaces that request a new host while Portico is down, the first gets it", async () => {
  const tenants = [await createTenant(cluster, ngrok), await createTenant(cluster, ngrok)];
  const [localTenant, foreign] = tenants.sort((a, b) => a.namespace < b.namespace ? -1 : 1) as [Tenant, Tenant];
  const [, policy, edge] = buildObjects(localTenant);
  await Promise.all([cluster.create(policy), cluster.create(edge)]);
  const conflictingEdge = await cluster.create(foreign.buildEdge("db", { hostports: edge.spec.hostports }));
  await using _portico = await startController(tenants);
  await Promise.all([waitForReadyReason(cluster, edge), waitForReadyReason(cluster, conflictingEdge, "HostportTaken")]);
  assert.deepEqual(await cluster.list("Domain", foreign.namespace), []);
});

test("an unknown spec field blocks deletions at ngrok, and metadata may be a map", async () => {
  const tenant = await createTenant(cluster, ngrok);
  await using _portico = await startController([tenant]);
  const [domain, policy, edge] = await publishObjects(tenant);
  await cluster.patch(domain, { spec: { keepForEver: true, metadata: { team: "shop" } } });
  await cluster.waitForEvent(domain, /Warning UnknownField: "spec.keepForEver"/);
  await waitUntil(() => assert.equal(JSON.parse(tenant.findReservation("db").metadata).team, "shop"));
  const getWrites = recordWrites(ngrok);
  await cluster.patch(policy, { spec: { rules: [{ ...parseRule(RANGES[0]!), expires: "never" }] } });
  await cluster.patch(edge, { spec: { ipRestriction: { policies: null, policy: ["office"] } } });
  await cluster.waitForEvent(policy, /Warning InvalidSpec: "spec.rules\[0\].expires" is not a known field/);
  await cluster.waitForEvent(edge, /Warning InvalidSpec: "spec.ipRestriction.policy" is not a known field/);
  for (const object of [policy, edge]) {
    await cluster.remove(object);
    await waitForReadyReason(cluster, object, "UnknownField");
  }
  assert.deepEqual(getWrites(), []);

  await cluster.patch(policy, { spec: { rules: null } });
  await cluster.patch(edge, { spec: { ipRestriction: null } });
  for (const object of [edge, policy]) await cluster.waitForDeletion(object);
  await removeAll(cluster, domain);
  assert.deepEqual([tenant.findEndpoint("db"), tenant.findReservation("db").id], [undefined, domain.status.id]);
});

test("a range is revoked within a few requests, even if another tenant has more large policies than there are workers", async () => {
  const [smallTenant, largeTenant] = [await createTenant(cluster, ngrok), await createTenant(cluster, ngrok)];
  await using _portico = await startController(
    [smallTenant, largeTenant],
    "--ngrok-rate-limit=300",
    "--ngrok-resync=1h",
  );
  const office = await applyAndWait(smallTenant.buildPolicy("office", RANGES));
  const ranges = Array.from({ length: 200 }, (_, index) => `allow 10.0.${index}.0/24`);
  const getWrites = recordWrites(ngrok);
  await Promise.all(
    Array.from({ length: 40 }, (_, index) => cluster.create(largeTenant.buildPolicy(`large-${index}`, ranges))),
  );
  await waitUntil(() => assert(getWrites().length > 62));
  await cluster.patch(office, { spec: { rules: [parseRule(RANGES[0]!)] } });
  const getLaterWrites = recordWrites(ngrok);
  await waitUntil(() => assert.equal(listPolicyRules(ngrok, office.status.id).length, 1));
  assert(getLaterWrites().indexOf("DELETE /ip_policy_rules") < 20, getLaterWrites().join());
});
