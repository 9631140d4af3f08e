/** Tests `--ngrok-api=edges`, takeover and the migration to endpoints, with the ngrok operator's CRDs. */
import assert from "../../support/assert.ts";
import { getManifests, type Json, startPortico, test, useCluster, waitUntil } from "../../support/mod.ts";
import {
  AUTHORITY,
  createTenant,
  filterByOwner,
  FINALIZER,
  parseRule,
  recordWrites,
  removeAll,
  useFakeNgrok,
  waitForReadyReason,
  waitForResyncs,
} from "./setup.ts";

const ngrok = useFakeNgrok();
const cluster = useCluster({ crds: ["ngrok"] });

type Tenant = Awaited<ReturnType<typeof createTenant>>;
const FLAGS = ["--controllers=ngrok", "--ngrok-resync=200ms", ...ngrok.flags];
const backend = { labels: { app: "db" } };
const inbound = [{ expressions: ["conn.geo.country_code != 'NO'"], actions: [{ type: "deny" }] }];

/** Starts a Portico that watches only the tenant's namespace. */
const startController = ({ namespace }: Tenant, ...flags: string[]) =>
  startPortico(cluster, [...FLAGS, `--watch-namespace=${namespace}`, ...flags], { env: ngrok.env });
const findOwnedEdge = (object: Json): Json => filterByOwner(ngrok.getAll("edges"), object)[0];
const waitForIdPrefix = (object: Json, prefix: string) =>
  cluster.waitFor(object, ({ status }) => assert(status.id.startsWith(prefix)));

/** Creates a TLSEdge, Domain and IPPolicy, and their items at ngrok, as the ngrok operator would. */
async function createOperatorState(tenant: Tenant, name: string) {
  const createItem = (path: string, body: Json) => ngrok.sendDashboardRequest("POST", path, body);
  const storeObject = async (object: Json, status: Json) =>
    cluster.putStatus(
      await cluster.update({ ...object, metadata: { ...object.metadata, finalizers: [FINALIZER] } }, "manager"),
      status,
    );
  const reserved = createItem("/reserved_domains", { domain: tenant.getHost(name) });
  const policy = createItem("/ip_policies", {});
  createItem("/ip_policy_rules", { ip_policy_id: policy.id, ...parseRule("allow 10.0.0.0/8") });
  const group = createItem("/backends/tunnel_group", backend);
  const { id, uri, hostports } = createItem("/edges/tls", {
    hostports: [`${reserved.domain}:443`],
    backend: { backend_id: group.id },
    ip_restriction: { ip_policy_ids: [policy.id] },
  });
  const objects = {
    domain: await storeObject(tenant.buildDomain(name), {
      id: reserved.id,
      uri: reserved.uri,
      domain: reserved.domain,
    }),
    policy: await storeObject(tenant.buildPolicy(name, ["allow 10.0.0.0/8"]), { id: policy.id }),
    edge: await storeObject(tenant.buildEdge(name, { backend, ipRestriction: { policies: [name] } }), {
      id,
      uri,
      hostports,
      backend: { id: group.id },
    }),
  };
  const ids = [reserved.id, policy.id, group.id, id];
  const listRemainingIds = () => ids.filter((id) => Object.values(ngrok.objects).some((objects) => objects.has(id)));
  return { ...objects, ids, left: listRemainingIds };
}

const annotateInternalUrl = (edge: Json) =>
  cluster.patch(edge, {
    metadata: { annotations: { "portico/internal-url": `tcp://db.${edge.metadata.namespace}.internal:1` } },
  });

test("edges mode manages an edge and its backend", async ({ step }) => {
  const tenant = await createTenant(cluster, ngrok);
  await using portico = await startController(tenant, "--ngrok-api=edges");
  await cluster.apply(tenant.buildPolicy("office", ["allow 10.0.0.0/8"]));
  const spec = {
    backend,
    ipRestriction: { policies: ["office"] },
    mutualTls: { certificateAuthorities: [AUTHORITY] },
    tlsTermination: { terminateAt: "edge", minVersion: "1.2" },
    policy: { inbound },
  };
  const getWrites = recordWrites(ngrok);
  const filterEdgeWrites = (all: string[]) => all.filter((write) => /edges|backends/.test(write));
  const db = await waitForIdPrefix(await cluster.apply(tenant.buildEdge("db", spec)), "edgtls_");

  await step("the create request contains every module", () => {
    assert.deepEqual(filterEdgeWrites(getWrites()), ["POST /backends/tunnel_group", "POST /edges/tls"]);
    assert.partialDeepStrictEqual(findOwnedEdge(db), {
      backend: { backend: { id: db.status.backend.id } },
      ip_restriction: { enabled: true },
      mutual_tls: { certificate_authorities: [{ id: AUTHORITY }] },
      tls_termination: { terminate_at: "edge", min_version: "1.2" },
      policy: { enabled: true, inbound },
    });
    assert.deepEqual(db.status.cnameTargets, { [tenant.getHost("db")]: tenant.findReservation("db").cname_target });
  });

  await step("no module is rewritten on a resync", async () => {
    const getWrites = recordWrites(ngrok);
    await portico.assertNoWrites(() => waitForResyncs(ngrok));
    assert.deepEqual(getWrites(), []);
  });

  await step("equal labels on two objects create two edges, and each is deleted with its backend", async () => {
    const before = findOwnedEdge(db);
    const duplicateEdge = await waitForIdPrefix(await cluster.apply(tenant.buildEdge("twin", { backend })), "edgtls_");
    assert.notEqual(duplicateEdge.status.id, db.status.id);
    await removeAll(cluster, duplicateEdge);
    assert.deepEqual(filterByOwner([...ngrok.getAll("edges"), ...ngrok.getAll("backends")], duplicateEdge), []);
    assert.deepEqual(findOwnedEdge(db), before);
  });

  await step("a detached backend is reattached", async () => {
    ngrok.sendDashboardRequest("DELETE", `/edges/tls/${db.status.id}/backend`);
    await waitUntil(() => assert.equal(findOwnedEdge(db).backend?.backend.id, db.status.backend.id));
  });

  await step("edits to only the description or the labels are applied", async () => {
    await cluster.patch(db, { spec: { description: "new", backend: { description: "too", labels: { tier: "1" } } } });
    await waitUntil(() => assert.equal(findOwnedEdge(db).description, "new"));
    const expected = { description: "too", labels: { app: "db", tier: "1" } };
    assert.partialDeepStrictEqual(ngrok.objects.backends.get(db.status.backend.id), expected);
    await cluster.patch(db, { spec: { backend: { labels: null } } });
    await waitUntil(() => assert.deepEqual(ngrok.objects.backends.get(db.status.backend.id).labels, {}));
  });

  await step("one protection replaces another with no unprotected interval", async () => {
    ngrok.afterEachCall.add(() =>
      assert(findOwnedEdge(db).mutual_tls?.enabled || findOwnedEdge(db).ip_restriction?.enabled)
    );
    const passThrough = { terminateAt: "upstream", minVersion: null };
    await cluster.patch(db, { spec: { ipRestriction: null, policy: null } });
    await waitUntil(() => assert.deepEqual([findOwnedEdge(db).ip_restriction, findOwnedEdge(db).policy], [null, null]));
    await cluster.patch(db, {
      spec: { mutualTls: null, tlsTermination: passThrough, ipRestriction: spec.ipRestriction },
    });
    await waitUntil(() => assert.equal(findOwnedEdge(db).mutual_tls, null));
    await cluster.patch(db, { spec: { mutualTls: spec.mutualTls, tlsTermination: null, ipRestriction: null } });
    await waitUntil(() =>
      assert.deepEqual([findOwnedEdge(db).ip_restriction, findOwnedEdge(db).tls_termination], [null, null])
    );
  });

  await step("an edge denies all until its new restriction exists", async () => {
    await cluster.patch(db, { spec: { ipRestriction: { policies: ["later"] } } });
    await waitUntil(() => assert.equal(findOwnedEdge(db).policy?.inbound[0].actions[0].type, "deny"));
    await cluster.apply(tenant.buildPolicy("later", ["allow 10.0.0.0/8"]));
    await waitUntil(() => assert.equal(findOwnedEdge(db).policy, null));
    assert(findOwnedEdge(db).ip_restriction);
  });

  await step(
    "an account with read-only edges gets an error that suggests endpoints, and deletion is not blocked",
    async () => {
      ngrok.edgeAccess = "read-only";
      await cluster.patch(db, { spec: { description: "refused" } });
      await cluster.waitForEvent(db, /Warning UpdateError: .*ERR_NGROK_7196.*--ngrok-api=endpoints/);
      await removeAll(cluster, db);
      await cluster.waitForEvent(db, /Warning EdgeLeftBehind/);
    },
  );
});

test("takeover keeps every id, a restart writes nothing, and adopted items are deleted with their owner", async () => {
  const tenant = await createTenant(cluster, ngrok);
  const { edge, domain, policy, ids, left: listRemainingIds } = await createOperatorState(tenant, "db");
  // The ngrok operator shared one edge between all TLSEdges with equal labels.
  const duplicateEdge = await cluster.update(
    tenant.buildEdge("twin", { backend }, { finalizers: [FINALIZER], annotations: { "portico/suspend": "true" } }),
  );
  await cluster.putStatus(duplicateEdge, edge.status);
  await cluster.remove(duplicateEdge);
  const getWrites = recordWrites(ngrok);
  await using first = await startController(tenant, "--ngrok-api=edges");
  await cluster.waitForDeletion(duplicateEdge);
  await first.waitUntilIdle();
  assert.deepEqual(listRemainingIds(), ids);
  assert.equal(findOwnedEdge(edge).id, edge.status.id);
  assert.deepEqual(getWrites().filter((write) => !write.startsWith("PATCH")), []);
  await first.stop();

  const getLaterWrites = recordWrites(ngrok);
  await using second = await startController(tenant, "--ngrok-api=edges");
  await second.waitUntilIdle();
  assert.deepEqual([second.listWrites(), getLaterWrites()], [[], []]);
  await removeAll(cluster, edge, domain, policy);
  assert.deepEqual(listRemainingIds(), []);
});

test("an edge is unchanged until the internal URL is set, and is deleted with its TLSEdge", async () => {
  const tenant = await createTenant(cluster, ngrok);
  const [db, idle] = [await createOperatorState(tenant, "db"), await createOperatorState(tenant, "idle")];
  const before = ngrok.objects.edges.get(db.edge.status.id);
  await using portico = await startController(tenant);
  await cluster.waitForEvent(db.edge, /Warning MigrationNeeded: .*portico\/internal-url/);
  await cluster.remove(idle.policy);
  await cluster.waitForEvent(idle.policy, /Warning InUse/);
  await portico.waitUntilIdle();
  assert.partialDeepStrictEqual((await cluster.get(db.edge)).status, db.edge.status);
  assert.equal(tenant.findEndpoint("db"), undefined);

  await annotateInternalUrl(db.edge);
  await cluster.waitForEvent(db.edge, /Warning UpdateError: .*ERR_NGROK_18009/);
  assert.deepEqual(ngrok.objects.edges.get(before.id), before);
  assert.equal((await cluster.get(db.edge)).status.id, before.id);

  await removeAll(cluster, db.edge, idle.edge, idle.policy);
  assert.deepEqual([db.left(), idle.left()], [db.ids.slice(0, 2), idle.ids.slice(0, 1)]);
});

test("an edge that does not block the endpoint's URL is reported, and is still found after a restart", async () => {
  const tenant = await createTenant(cluster, ngrok);
  const [db, stuck] = [await createOperatorState(tenant, "db"), await createOperatorState(tenant, "stuck")];
  ngrok.edgesBlockEndpoints = false;
  await Promise.all([annotateInternalUrl(db.edge), annotateInternalUrl(stuck.edge)]);
  await using first = await startController(tenant);
  await Promise.all([waitForIdPrefix(db.edge, "ep_"), waitForIdPrefix(stuck.edge, "ep_")]);
  await cluster.waitForEvent(db.edge, /Warning Leftover: edgtls_.*--prune-leftovers/);
  assert.deepEqual(db.left(), db.ids);
  await first.stop();

  await using _second = await startController(tenant);
  await removeAll(cluster, db.edge);
  assert.deepEqual([db.left(), tenant.findEndpoint("db")], [db.ids.slice(0, 2), undefined]);
  ngrok.edgeAccess = "none";
  await removeAll(cluster, stuck.edge);
  await cluster.waitForEvent(stuck.edge, /Warning EdgeLeftBehind/);
  assert.equal(tenant.findEndpoint("stuck"), undefined);
});

test("--prune-leftovers replaces a blocking edge with an endpoint, and the reverse in edges mode", async () => {
  const tenant = await createTenant(cluster, ngrok);
  const { edge, ids, left: listRemainingIds } = await createOperatorState(tenant, "db");
  await annotateInternalUrl(edge);
  await using endpointsController = await startController(tenant, "--prune-leftovers");
  assert.equal((await waitForIdPrefix(edge, "ep_")).status.backend, undefined);
  assert.deepEqual(listRemainingIds(), ids.slice(0, 2));
  await endpointsController.stop();

  await using _edgesController = await startController(tenant, "--prune-leftovers", "--ngrok-api=edges");
  await waitForIdPrefix(edge, "edgtls_");
  assert.equal(tenant.findEndpoint("db"), undefined);
  assert(findOwnedEdge(edge).ip_restriction);
});

test("Portico's CRDs keep every stored field and default, and add conditions", async () => {
  const tenant = await createTenant(cluster, ngrok);
  const spec = { backend, tlsTermination: { terminateAt: "upstream" }, policy: { inbound, enabled: true } };
  const stored = await Promise.all(
    [
      tenant.buildEdge("db", spec),
      tenant.buildDomain("db", { region: "us" }),
      tenant.buildPolicy("office", ["deny ::/0"]),
    ]
      .map((object) => cluster.create(object)),
  );
  await cluster.installCrds(...await getManifests(["--controllers=ngrok", "--crds-only"], { env: ngrok.env }));
  await waitUntil(async () => {
    const probe = await cluster.putStatus(stored[0], { observedGeneration: 0, unknownField: true });
    assert.deepEqual(probe.status, { observedGeneration: 0 });
  });
  await using _portico = await startController(tenant);
  for (const object of stored) {
    const { spec } = await waitForReadyReason(cluster, object);
    assert.partialDeepStrictEqual(spec, object.spec);
    assert.equal(spec.description, "Created by kubernetes-ingress-controller");
  }
});
