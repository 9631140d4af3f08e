/** Tests the three kinds with Portico's CRDs and the endpoints API. */
import assert from "../../support/assert.ts";
import { createRef, getManifests, type Json, test, useCluster, usePortico, waitUntil } from "../../support/mod.ts";
import { isAddressAllowed, NgrokApiError } from "../../support/ngrok/mod.ts";
import {
  AUTHORITY,
  createTenant,
  filterByOwner,
  FINALIZER,
  listActions,
  listActionTypes,
  listPolicyRules,
  parseRule,
  recordWrites,
  removeAll,
  useFakeNgrok,
  waitForReadyReason,
  waitForResyncs,
} from "./setup.ts";

const ngrok = useFakeNgrok();
const cluster = useCluster(
  {},
  async (cluster) =>
    cluster.installCrds(...await getManifests(["--controllers=ngrok", "--crds-only"], { env: ngrok.env })),
);
const portico = usePortico(cluster, ["--controllers=ngrok", "--ngrok-resync=200ms", ...ngrok.flags], {
  env: ngrok.env,
});

const applyAndWait = async (object: Json) => waitForReadyReason(cluster, await cluster.apply(object));
const buildRestriction = (...policies: string[]) => ({ ipRestriction: { policies } });

test("an endpoint is created with all its protections, after its domain and its policy's rules", async () => {
  const { namespace, buildEdge, buildPolicy, findEndpoint, findReservation, getHost } = await createTenant(
    cluster,
    ngrok,
  );
  ngrok.afterEachCall.add(() => {
    if (!findEndpoint("db")) return;
    assert.deepEqual(listActionTypes(findEndpoint("db")), ["restrict-ips", "terminate-tls", "log", "forward-internal"]);
    assert.equal(listPolicyRules(ngrok, listActions(findEndpoint("db"))[0].config.ip_policies[0]).length, 2);
  });
  const db = await cluster.apply(buildEdge("db", {
    ...buildRestriction("office"),
    tlsTermination: { terminateAt: "edge", minVersion: "1.3" },
    mutualTls: { certificateAuthorities: [AUTHORITY] },
    policy: { enabled: true, inbound: [{ actions: [{ type: "log", config: { metadata: { a: "b" } } }] }] },
  }));
  await cluster.waitForEvent(db, /Warning IPPolicyNotReady: .*"office" does not exist/);
  const office = await applyAndWait(buildPolicy("office", ["allow 10.0.0.0/8", "deny 10.1.0.0/16"]));
  const { status, metadata } = await waitForReadyReason(cluster, db);

  assert.deepEqual(listActions(findEndpoint("db")).map(({ config }) => config), [
    { enforce: true, ip_policies: [office.status.id] },
    { min_version: "1.3", mutual_tls_certificate_authorities: [AUTHORITY] },
    { metadata: { a: "b" } },
    { url: `tcp://db.${namespace}.internal:443` },
  ]);
  assert.partialDeepStrictEqual(status, {
    id: findEndpoint("db").id,
    uri: findEndpoint("db").uri,
    hostports: [`${getHost("db")}:443`],
    cnameTargets: { [getHost("db")]: findReservation("db").cname_target },
  });
  assert.deepEqual(metadata.finalizers, [FINALIZER]);
  assert.deepEqual(office.status.rules.map(({ cidr }: Json) => cidr), ["10.0.0.0/8", "10.1.0.0/16"]);
  for (const reason of ["Creating", "Created"]) {
    const { message, source } = await cluster.waitForEvent(db, new RegExp(`Normal ${reason}:`));
    assert.deepEqual(
      [message, source.component],
      [`${reason} v1alpha1.TLSEdge: ${namespace}/db`, "tls-edge-controller"],
    );
  }
  await cluster.waitForEvent(db, /Normal Forwarding: .*tcp:\/\/db\..*internal:443/);
});

test("a resync of converged objects writes nothing, even for a domain with a CNAME target or reordered hostports", async () => {
  const { buildEdge, buildPolicy, getHost } = await createTenant(cluster, ngrok);
  await applyAndWait(buildPolicy("office", ["allow 2001:DB8:0::/48"]));
  const hostports = [`${getHost("a")}:443`, `${getHost("b")}:443`];
  const db = await applyAndWait(buildEdge("db", { hostports, ...buildRestriction("office") }));
  const getWrites = recordWrites(ngrok);
  await portico.assertNoWrites(() => waitForResyncs(ngrok));
  await cluster.patch(db, { spec: { hostports: hostports.toReversed() } });
  await waitForReadyReason(cluster, db);
  assert.deepEqual(getWrites(), []);
});

test("a new TLSEdge needs two writes and no single-item read", async () => {
  const { buildEdge } = await createTenant(cluster, ngrok);
  const getWrites = recordWrites(ngrok);
  await applyAndWait(buildEdge("db"));
  assert.deepEqual(getWrites(), ["POST /reserved_domains", "POST /endpoints"]);
  assert.deepEqual(ngrok.calls.filter(({ method, path }) => method === "GET" && !path.includes("?")), []);
});

test("an unrestricted endpoint denies all while a restriction is unresolved, and a restricted one is unchanged", async () => {
  const { buildEdge, buildPolicy, findEndpoint } = await createTenant(cluster, ngrok);
  const db = await applyAndWait(buildEdge("db"));
  await cluster.patch(db, { spec: buildRestriction("office") });
  await cluster.waitForEvent(db, /Warning Closed/);
  assert.deepEqual(listActionTypes(findEndpoint("db")), ["deny"]);

  await applyAndWait(buildPolicy("office", ["allow 10.0.0.0/8"]));
  await waitForReadyReason(cluster, db);
  const { traffic_policy } = findEndpoint("db");
  assert.equal(listActionTypes(findEndpoint("db"))[0], "restrict-ips");
  await cluster.patch(db, { spec: buildRestriction("typo") });
  await waitForReadyReason(cluster, db, "IPPolicyNotReady");
  assert.equal(findEndpoint("db").traffic_policy, traffic_policy);
});

test("every unprotected endpoint denies all if a new protection is rejected by ngrok or is in an invalid spec", async () => {
  const { buildEdge, findEndpoint, getHost } = await createTenant(cluster, ngrok);
  const changes: [string, Json, string][] = [
    ["id", buildRestriction("ipp_32ELEgHfuPaCCgAL6TAb7B2Fq3e"), "UpdateError"],
    ["ca", { mutualTls: { certificateAuthorities: ["ca_unknown"] } }, "UpdateError"],
    [
      "rule",
      { policy: { inbound: [{ expressions: ["x"], actions: [{ type: "deny", config: { a: 1 } }] }] } },
      "UpdateError",
    ],
    ["typo", { mutualTls: { certificateAuthorities: ["our-ca"] } }, "InvalidSpec"],
  ];
  await Promise.all(changes.map(async ([name, spec, reason]) => {
    const live = await applyAndWait(
      buildEdge(name, { hostports: [`${getHost(name)}:443`, `${getHost(`${name}2`)}:443`] }),
    );
    await cluster.patch(live, { spec });
    await waitForReadyReason(cluster, live, reason);
    assert.deepEqual([findEndpoint(name), findEndpoint(`${name}2`)].map(listActionTypes), [["deny"], ["deny"]], name);
  }));
  const getWrites = recordWrites(ngrok);
  await portico.assertNoWrites(() => waitForResyncs(ngrok));
  assert.deepEqual(getWrites(), []);
});

test("a policy's id is neither published nor used by an endpoint until its rules exist", async () => {
  const { buildEdge, buildPolicy, findEndpoint, findReservation } = await createTenant(cluster, ngrok);
  ngrok.intercept = ({ body }, proceed) => {
    if (body?.action === "allow") throw new NgrokApiError(undefined, "Try later", 503);
    return proceed();
  };
  const office = await cluster.apply(buildPolicy("office", ["allow 10.0.0.0/8", "deny 10.1.0.0/16"]));
  const db = await cluster.apply(buildEdge("db", buildRestriction("office")));
  assert.equal((await waitForReadyReason(cluster, office, "CreateError")).status.id, undefined);
  await waitUntil(() => assert(findReservation("db")));
  await waitForReadyReason(cluster, db, "IPPolicyNotReady");
  assert.equal(findEndpoint("db"), undefined);
  ngrok.intercept = undefined;
  await waitForReadyReason(cluster, db);
});

test("the Forwarding Event is emitted with the first endpoint, even if the next is rejected", async () => {
  const { buildEdge, buildDomain: domain, getHost } = await createTenant(cluster, ngrok);
  await Promise.all([applyAndWait(domain("a")), applyAndWait(domain("b"))]);
  ngrok.intercept = ({ body }, proceed) => {
    if (body?.url === `tls://${getHost("b")}:443`) throw new NgrokApiError(18008, "Too many endpoints");
    return proceed();
  };
  const db = await cluster.apply(buildEdge("db", { hostports: [`${getHost("a")}:443`, `${getHost("b")}:443`] }));
  await cluster.waitForEvent(db, /Normal Forwarding/);
  await removeAll(cluster, db);
});

test("a hostport of another owner is reported and not modified, and is acquired once it is released", async () => {
  const { buildEdge, findEndpoint, getHost } = await createTenant(cluster, ngrok);
  const owningEdge = await applyAndWait(buildEdge("db"));
  const existingEndpoint = findEndpoint("db");
  const conflictingEdge = await cluster.apply(
    buildEdge("conflicting", { hostports: [existingEndpoint.hostport, `${getHost("conflicting")}:443`] }),
  );
  await waitForReadyReason(cluster, conflictingEdge, "HostportTaken");
  await waitUntil(() => assert(findEndpoint("conflicting")));
  assert.deepEqual(findEndpoint("db"), existingEndpoint);
  await removeAll(cluster, owningEdge);
  await waitForReadyReason(cluster, conflictingEdge);
  assert.equal(filterByOwner(ngrok.getAll("endpoints"), conflictingEdge).length, 2);
});

test("a host belongs to the namespace whose Domain owns it, even while no TLSEdge serves it", async () => {
  const [localTenant, foreign] = [await createTenant(cluster, ngrok), await createTenant(cluster, ngrok)];
  const domain = await applyAndWait(localTenant.buildDomain("db"));
  const db = await applyAndWait(localTenant.buildEdge("db"));
  await applyAndWait(foreign.buildDomain("db", domain.spec));
  const conflictingEdge = await cluster.apply(foreign.buildEdge("db", { hostports: db.spec.hostports }));
  await cluster.waitForEvent(
    conflictingEdge,
    new RegExp(`Warning HostportTaken: .* belongs to namespace ${localTenant.namespace} `),
  );
  await removeAll(cluster, db);
  await portico.waitUntilIdle();
  assert.equal(localTenant.findEndpoint("db"), undefined);

  const recreatedEdge = await applyAndWait(localTenant.buildEdge("db"));
  await cluster.remove(domain);
  await cluster.waitForEvent(domain, /Warning InUse: .*transfer to another namespace is deferred/);
  await removeAll(cluster, recreatedEdge, domain);
  await waitForReadyReason(cluster, conflictingEdge);
});

test("a retained reservation is not released, even by a later Domain of its host", async () => {
  const [first, second] = [await createTenant(cluster, ngrok), await createTenant(cluster, ngrok)];
  const retainedDomain = await applyAndWait(
    first.buildDomain("db", { reclaimPolicy: "Retain", metadata: '{"team":"shop"}' }),
  );
  const laterDomain = await applyAndWait(second.buildDomain("db", { domain: first.getHost("db") }));
  await removeAll(cluster, retainedDomain);
  await portico.waitUntilIdle();
  await removeAll(cluster, laterDomain);
  await removeAll(cluster, await applyAndWait(first.buildDomain("db")));
  assert.equal(first.findReservation("db").id, retainedDomain.status.id);
  assert.equal(JSON.parse(first.findReservation("db").metadata).team, "shop");
});

test("a host in Unicode is served under its punycode name", async () => {
  const { buildEdge, findEndpoint } = await createTenant(cluster, ngrok);
  await applyAndWait(buildEdge("db", buildEdge("Bücher").spec));
  assert(findEndpoint("xn--bcher-kva"));
});

test("an endpoint is unchanged when ngrok's responses lack hostport or cannot be parsed", async () => {
  const { buildEdge } = await createTenant(cluster, ngrok);
  const db = await applyAndWait(buildEdge("db"));
  const getWrites = recordWrites(ngrok);
  const dropped = ["hostport", "proto"];
  ngrok.intercept = async ({ method }, proceed) => {
    if (method !== "GET") return proceed();
    return new Response(
      JSON.stringify(await proceed().json(), (key, value) => dropped.includes(key) ? undefined : value),
    );
  };
  await portico.assertNoWrites(() => waitForResyncs(ngrok));
  dropped.push("url");
  await waitForResyncs(ngrok);
  assert.deepEqual([getWrites(), (await cluster.get(db)).status], [[], db.status]);
  ngrok.intercept = undefined;
  const calls = ngrok.calls.length;
  await waitUntil(() => assert(ngrok.calls.slice(calls).some(({ path }) => path.startsWith("/endpoints"))));
});

test("a status that names the endpoint of another existing object does not confer ownership", async () => {
  const { buildEdge, findEndpoint } = await createTenant(cluster, ngrok);
  const owningEdge = await applyAndWait(buildEdge("db"));
  const before = findEndpoint("db");
  const copy = await cluster.apply(
    buildEdge("copy", {}, { finalizers: [FINALIZER], annotations: { "portico/suspend": "true" } }),
  );
  await cluster.putStatus(copy, { id: owningEdge.status.id });
  await removeAll(cluster, copy);
  assert.deepEqual(findEndpoint("db"), before);
});

test("a restored object adopts all its endpoints through the one id in its status", async () => {
  const { namespace, buildEdge, getHost } = await createTenant(cluster, ngrok);
  const spec = { hostports: ["a", "b", "c"].map((name) => `${getHost(name)}:443`) };
  const old = await applyAndWait(buildEdge("db", spec));
  const ids = filterByOwner(ngrok.getAll("endpoints"), old).map(({ id }) => id);
  const suspended = { annotations: { "portico/suspend": "true" } };
  await cluster.patch(old, { metadata: { ...suspended, finalizers: null } });
  await removeAll(cluster, old);
  for (const domain of await cluster.list("Domain", namespace)) {
    await cluster.patch(domain, { metadata: { annotations: { "portico/ngrok-served-by": null } } });
  }
  const restored = await cluster.create(buildEdge("db", spec, suspended));
  await cluster.putStatus(restored, { id: old.status.id });
  ngrok.afterEachCall.add(() => {
    const unmigratedIds = filterByOwner(ngrok.getAll("endpoints"), old).map(({ id }) => id);
    assert(
      unmigratedIds.length === 0 || unmigratedIds.includes(old.status.id),
      "The named endpoint must be the last to change",
    );
  });
  await cluster.patch(restored, { metadata: { annotations: null } });
  await waitForReadyReason(cluster, restored);
  assert.deepEqual(filterByOwner(ngrok.getAll("endpoints"), restored).map(({ id }) => id), ids);
});

test("the endpoint of a removed hostport is deleted, deletion needs no status id, and Domains are kept", async () => {
  const { namespace, buildEdge, findEndpoint, findReservation, getHost } = await createTenant(cluster, ngrok);
  const db = await applyAndWait(buildEdge("db", { hostports: [`${getHost("a")}:443`, `${getHost("b")}:443`] }));
  await cluster.patch(db, { spec: { hostports: [`${getHost("b")}:443`] } });
  assert.equal((await waitForReadyReason(cluster, db)).status.id, findEndpoint("b").id);
  assert.equal(findEndpoint("a"), undefined);
  await cluster.patch(db, { metadata: { annotations: { "portico/suspend": "true" } } });
  await cluster.putStatus(db, {});
  await removeAll(cluster, db);
  assert.equal(findEndpoint("b"), undefined);
  assert.equal((await cluster.list("Domain", namespace)).length, 2);
  assert(findReservation("a") && findReservation("b"));
});

test("wildcard, upper-case and colliding hosts each get a separate Domain", async () => {
  const { namespace, buildEdge, getHost } = await createTenant(cluster, ngrok);
  const hosts = [getHost("*"), getHost("a-b"), getHost("a.b")];
  await applyAndWait(buildEdge("db", { hostports: [...hosts, hosts[1]!.toUpperCase()].map((name) => ` ${name}:443`) }));
  const domains = await cluster.list("Domain", namespace);
  assert.deepEqual(domains.map(({ spec }) => spec.domain).sort(), hosts);
  const names = domains.map(({ metadata }) => metadata.name.replace(`-${namespace}-example-com`, "")).sort().join(" ");
  assert.match(names, /^a-b a-b-[0-9a-f]{8} wildcard$/);
  assert(domains.every(({ metadata }) => !metadata.ownerReferences));
});

test("edits to description and metadata are applied to every kind of item", async () => {
  const { buildEdge, buildDomain: domain, buildPolicy, findEndpoint, findReservation } = await createTenant(
    cluster,
    ngrok,
  );
  const objects = [
    await applyAndWait(domain("db")),
    await applyAndWait(buildEdge("db")),
    await applyAndWait(buildPolicy("office", ["allow 10.0.0.0/8"])),
  ];
  const descriptiveFields = { description: "new", metadata: "plain text" };
  const rules = [{ ...parseRule("allow 10.0.0.0/8"), ...descriptiveFields }];
  for (const object of objects) {
    await cluster.patch(object, { spec: { ...descriptiveFields, ...object.spec.rules && { rules } } });
  }
  for (const object of objects) await waitForReadyReason(cluster, object);
  const { id } = objects[2].status;
  for (const [index, remote] of [findReservation("db"), findEndpoint("db"), ngrok.objects.policies.get(id)].entries()) {
    assert.equal(remote.description, "new");
    assert.deepEqual(JSON.parse(remote.metadata), {
      "value": "plain text",
      "portico-owner": objects[index].metadata.uid,
      "portico-name": `${objects[index].metadata.namespace}/${objects[index].metadata.name}`,
    });
  }
  assert.partialDeepStrictEqual(listPolicyRules(ngrok, id), [descriptiveFields]);
});

test("items that are changed or deleted at ngrok are repaired after a resync", async () => {
  const { namespace, buildEdge, buildPolicy, findEndpoint, findReservation } = await createTenant(cluster, ngrok);
  const office = await applyAndWait(buildPolicy("office", ["allow 10.0.0.0/8"]));
  const db = await applyAndWait(buildEdge("db", buildRestriction("office")));
  const { id, traffic_policy } = findEndpoint("db");
  const open = "on_tcp_connect: [{actions: [{type: forward-internal, config: {url: 'tcp://x.internal:1'}}]}]";
  ngrok.sendDashboardRequest("PATCH", `/endpoints/${id}`, { traffic_policy: open, metadata: "" });
  ngrok.sendDashboardRequest("POST", "/ip_policy_rules", {
    ip_policy_id: office.status.id,
    ...parseRule("allow 0.0.0.0/0"),
  });
  await waitUntil(() => {
    assert.equal(findEndpoint("db").traffic_policy, traffic_policy);
    assert.deepEqual(listPolicyRules(ngrok, office.status.id).map(({ cidr }) => cidr), ["10.0.0.0/8"]);
  });

  ngrok.sendDashboardRequest("DELETE", `/endpoints/${id}`);
  ngrok.sendDashboardRequest("DELETE", `/reserved_domains/${findReservation("db").id}`);
  ngrok.sendDashboardRequest("DELETE", `/ip_policies/${office.status.id}`);
  await waitUntil(async () => {
    const [domain] = await cluster.list("Domain", namespace);
    assert.equal(domain.status.id, findReservation("db").id);
    assert.equal((await cluster.get(db)).status.id, findEndpoint("db").id);
    assert.deepEqual(listActions(findEndpoint("db"))[0].config.ip_policies, [(await cluster.get(office)).status.id]);
  });
});

test("a duplicate policy with the same marker is deleted, and the one in use is kept", async () => {
  const { buildPolicy } = await createTenant(cluster, ngrok);
  const office = await applyAndWait(buildPolicy("office", ["allow 10.0.0.0/8"]));
  const [{ metadata }] = filterByOwner(ngrok.getAll("policies"), office);
  ngrok.sendDashboardRequest("POST", "/ip_policies", { metadata });
  await waitUntil(() =>
    assert.deepEqual(filterByOwner(ngrok.getAll("policies"), office).map(({ id }) => id), [office.status.id])
  );
});

test("a policy that ngrok normalizes differently is patched only once", async () => {
  const { buildEdge, findEndpoint } = await createTenant(cluster, ngrok);
  ngrok.intercept = (call, proceed) => {
    if (call.body?.traffic_policy) call.body.traffic_policy = call.body.traffic_policy.replace("[{", '[{"name":"n",');
    return proceed();
  };
  const getWrites = recordWrites(ngrok);
  const db = await applyAndWait(buildEdge("db"));
  await waitForResyncs(ngrok);
  assert.deepEqual(getWrites(), ["POST /reserved_domains", "POST /endpoints", "PATCH /endpoints"]);
  assert.match(findEndpoint("db").traffic_policy, /"name":"n"/);
  await removeAll(cluster, db);
});

test("an invalid spec names its field and value, changes nothing, and is not retried", async () => {
  const { namespace, buildEdge, buildPolicy, findEndpoint } = await createTenant(cluster, ngrok);
  const db = await applyAndWait(buildEdge("db"));
  const [before, getWrites] = [findEndpoint("db"), recordWrites(ngrok)];
  await cluster.patch(db, { spec: { hostports: [] } });
  const port = await cluster.apply(buildEdge("port", { hostports: ["a.example.com:5432"] }));
  const rule = await cluster.apply(buildPolicy("office", ["allow 10.0.0.1/8"]));
  await cluster.waitForEvent(port, /Warning InvalidSpec: spec.hostports\[0\]: "a.example.com:5432" must have port 443/);
  await cluster.waitForEvent(rule, /Warning InvalidSpec: spec.rules\[0\].cidr: "10.0.0.1\/8" has host bits set/);
  assert.equal((await waitForReadyReason(cluster, db, "InvalidSpec")).status.conditions[1].type, "Stalled");
  await portico.assertNoWrites(() => waitForResyncs(ngrok));
  assert.deepEqual([findEndpoint("db"), getWrites()], [before, []]);
  assert.equal((await cluster.list("Domain", namespace)).length, 1);
});

test("a reservation that was created outside the cluster is neither updated nor released", async () => {
  const { buildDomain: domain, findReservation, getHost } = await createTenant(cluster, ngrok);
  const foreign = ngrok.sendDashboardRequest("POST", "/reserved_domains", {
    domain: getHost("db"),
    description: "By hand",
  });
  const adopter = await applyAndWait(domain("db"));
  assert.equal(adopter.status.id, foreign.id);
  await waitForResyncs(ngrok);
  await removeAll(cluster, adopter);
  assert.deepEqual(findReservation("db"), foreign);
});

test("a reservation is released by the last Domain that names its host, in any namespace", async () => {
  const [first, second, third] = await Promise.all([0, 1, 2].map(() => createTenant(cluster, ngrok)));
  const creatingDomain = await applyAndWait(first!.buildDomain("db"));
  const sharingDomains = await Promise.all(
    [second!, third!].map((other) => applyAndWait(other.buildDomain("db", creatingDomain.spec))),
  );
  await removeAll(cluster, creatingDomain);
  assert.equal(first!.findReservation("db").id, creatingDomain.status.id);
  await removeAll(cluster, ...sharingDomains);
  assert.equal(first!.findReservation("db"), undefined);
});

test("an edit of spec.domain is reported, and the reservation is kept", async () => {
  const { buildDomain: domain, findReservation, getHost } = await createTenant(cluster, ngrok);
  const db = await applyAndWait(domain("db"));
  await cluster.patch(db, { spec: { domain: getHost("other") } });
  await cluster.waitForEvent(db, /Warning DomainChanged: spec.domain is now "other/);
  assert.deepEqual([findReservation("db").id, findReservation("other")], [db.status.id, undefined]);
});

test("the deletion of a Domain or IPPolicy that is in use is deferred until its TLSEdge is deleted", async () => {
  const { namespace, buildEdge, buildPolicy, findReservation } = await createTenant(cluster, ngrok);
  const office = await applyAndWait(buildPolicy("office", ["allow 10.0.0.0/8"]));
  const db = await applyAndWait(buildEdge("db", buildRestriction("office")));
  const domain = createRef("Domain", namespace, `db-${namespace}-example-com`);
  await Promise.all([cluster.remove(office), cluster.remove(domain)]);
  await cluster.waitForEvent(office, /Warning InUse: TLSEdge .*\/db still uses/);
  await cluster.waitForEvent(
    domain,
    /Warning DeleteError: Failed to delete v1alpha1.Domain .*HTTP 400: .*\[ERR_NGROK_446\]/,
  );
  assert.equal(listPolicyRules(ngrok, office.status.id).length, 1);
  await removeAll(cluster, db, office, domain);
  const remainingItems = [
    findReservation("db"),
    ngrok.objects.policies.get(office.status.id),
    listPolicyRules(ngrok, office.status.id),
  ];
  assert.deepEqual(remainingItems, [undefined, undefined, []]);
});

test("deny takes precedence for a repeated range, and no step of an edit allows an address that both versions deny", async () => {
  const { buildPolicy } = await createTenant(cluster, ngrok);
  const office = await applyAndWait(buildPolicy("office", ["allow 10.0.0.0/8", "deny 10.1.0.0/16"]));
  ngrok.afterEachCall.add(() => {
    for (const address of ["10.1.0.1", "11.1.0.1"]) {
      assert(!isAddressAllowed(listPolicyRules(ngrok, office.status.id), address), address);
    }
  });
  const edited = await applyAndWait(
    buildPolicy("office", ["allow 11.0.0.0/8", "deny 11.1.0.0/16", "allow 11.1.0.0/16"]),
  );
  const rules = edited.status.rules.map(({ action, cidr }: Json) => `${action} ${cidr}`);
  assert.deepEqual(rules, ["allow 11.0.0.0/8", "deny 11.1.0.0/16"]);
});

test("an obsolete allow rule is deleted even if a new rule is rejected", async () => {
  const { buildPolicy } = await createTenant(cluster, ngrok);
  const office = await applyAndWait(buildPolicy("office", ["allow 10.0.0.0/8"]));
  ngrok.intercept = ({ body }, proceed) => {
    if (body?.cidr) throw new NgrokApiError(1411, "Too many rules");
    return proceed();
  };
  await waitForReadyReason(cluster, await cluster.apply(buildPolicy("office", ["allow 11.0.0.0/8"])), "UpdateError");
  assert.deepEqual(listPolicyRules(ngrok, office.status.id), []);
  await removeAll(cluster, office);
});

test("an IPPolicy or Domain of the same name or host in another namespace enqueues no TLSEdge", async () => {
  const [localTenant, foreign] = [await createTenant(cluster, ngrok), await createTenant(cluster, ngrok)];
  await applyAndWait(localTenant.buildPolicy("office", ["allow 10.0.0.0/8"]));
  await applyAndWait(localTenant.buildEdge("db", buildRestriction("office")));
  await portico.waitUntilIdle();
  const getReconcileCount = () => portico.getMetric("controller_runtime_reconcile_total", { controller: "tlsedge" });
  const before = await getReconcileCount();
  await applyAndWait(foreign.buildPolicy("office", ["allow 0.0.0.0/0"]));
  await applyAndWait(foreign.buildDomain("db", { domain: localTenant.getHost("db") }));
  await portico.waitUntilIdle();
  assert.equal(await getReconcileCount(), before);
});
