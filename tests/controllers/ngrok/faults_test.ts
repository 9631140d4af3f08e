/** Tests crashes, lost responses, and an ngrok API that rejects, throttles or hangs. */
import assert from "../../support/assert.ts";
import {
  createRef,
  getManifests,
  type Json,
  type Portico,
  runPortico as runCommand,
  startPortico,
  test,
  useCluster,
  waitUntil,
} from "../../support/mod.ts";
import { NgrokApiError, type RecordedRequest } from "../../support/ngrok/mod.ts";
import {
  createTenant,
  filterByOwner,
  listActionTypes,
  recordWrites,
  removeAll,
  useFakeNgrok,
  waitForReadyReason,
} from "./setup.ts";

const ngrok = useFakeNgrok();
const cluster = useCluster(
  { crds: ["contour", "external-dns", "cert-manager"] },
  async (cluster) =>
    cluster.installCrds(...await getManifests(["--controllers=ngrok", "--crds-only"], { env: ngrok.env })),
);

const backend = { labels: { app: "db" } };
const listAllItems = () => Object.values(ngrok.objects).flatMap((objects) => [...objects.keys()]);
const hangForever = () => new Promise<Response>(() => {});
/** Other test files use the generated RBAC permissions. Generating them for each set of flags would cost a process. */
const options = { env: ngrok.env, permissions: "admin" } as const;
const startController = (namespace: string, ...flags: string[]) =>
  startPortico(cluster, ["--controllers=ngrok", `--watch-namespace=${namespace}`, ...ngrok.flags, ...flags], options);

/**
 * Creates and deletes a restricted TLSEdge with its policy and domain, and asserts that no item is unprotected,
 * duplicated or leaked.
 */
async function runLifecycle(
  tenant: Awaited<ReturnType<typeof createTenant>>,
  expectedItemCount: number,
): Promise<void> {
  const before = listAllItems();
  ngrok.afterEachCall.add(() => {
    assert(listAllItems().length <= before.length + expectedItemCount, "An item was created twice");
    if (tenant.findEndpoint("db")) assert.equal(listActionTypes(tenant.findEndpoint("db"))[0], "restrict-ips");
    for (const edge of ngrok.getAll("edges")) assert(edge.ip_restriction);
  });
  const office = await cluster.apply(tenant.buildPolicy("office", ["allow 10.0.0.0/8"]));
  const db = await cluster.apply(tenant.buildEdge("db", { backend, ipRestriction: { policies: ["office"] } }));
  await waitForReadyReason(cluster, db);
  assert.equal(listAllItems().length, before.length + expectedItemCount);
  await removeAll(cluster, db);
  await removeAll(cluster, office, ...await cluster.list("Domain", tenant.namespace));
  assert.deepEqual(listAllItems(), before);
}

for (const [api, expectedItemCount] of [["endpoints", 4], ["edges", 5]] as const) {
  // Policy and domain requests are the same for both APIs, so they are interrupted for only one.
  const isTarget = ({ method, path }: RecordedRequest) =>
    method !== "GET" && (api === "endpoints" || /edges|backends/.test(path));

  test(`with ${api}, a crash after each write leaves no item unprotected, duplicated or leaked`, async () => {
    const tenant = await createTenant(cluster, ngrok);
    let portico: Promise<Portico> = startController(tenant.namespace, `--ngrok-api=${api}`);
    let crashes = 0;
    let isRestarting = false;
    ngrok.intercept = (call, proceed) => {
      if (isRestarting) return hangForever();
      const response = proceed();
      if (!isTarget(call)) return response;
      isRestarting = true;
      crashes++;
      portico = portico.then(async (old) => {
        await old.kill();
        isRestarting = false;
        return startController(tenant.namespace, `--ngrok-api=${api}`);
      });
      return hangForever();
    };
    await runLifecycle(tenant, expectedItemCount);
    await portico;
    assert(crashes >= (api === "endpoints" ? 8 : 4), `Only ${crashes} crashes`);
  });

  test(`with ${api}, a lost response to each write leaves no item unprotected, duplicated or leaked`, async () => {
    const tenant = await createTenant(cluster, ngrok);
    ngrok.intercept = (call, proceed) => {
      const response = proceed();
      return isTarget(call) ? new Response("Bad Gateway", { status: 502 }) : response;
    };
    await using _portico = await startController(tenant.namespace, `--ngrok-api=${api}`, "--ngrok-timeout=2s");
    await runLifecycle(tenant, expectedItemCount);
  });
}

test("a delayed creation is neither repeated nor leaked, even if its owner is deleted in the meantime", async () => {
  const tenant = await createTenant(cluster, ngrok);
  await using _portico = await startController(tenant.namespace, "--ngrok-timeout=5s");
  const [before, getWrites] = [listAllItems(), recordWrites(ngrok)];
  const delayedRequests: (() => Response)[] = [];
  ngrok.intercept = ({ method }, proceed) => {
    if (method !== "POST") return proceed();
    delayedRequests.push(proceed);
    return new Response("Gateway Timeout", { status: 504 });
  };
  const office = await cluster.apply(tenant.buildPolicy("office", []));
  await cluster.waitForEvent(office, /A previous request for this IP policy received no response/);
  await cluster.remove(office);
  await waitForReadyReason(cluster, office, "Unsettled");
  delayedRequests.forEach((proceed) => proceed());
  await cluster.waitForDeletion(office);
  assert.deepEqual([getWrites(), listAllItems()], [["POST /ip_policies", "DELETE /ip_policies"], before]);
});

test("a running Portico recovers from API errors", async ({ step }) => {
  const tenant = await createTenant(cluster, ngrok);
  const interceptOnce = (
    matches: (call: RecordedRequest) => unknown,
    respond: (proceed: () => Response) => Response | Promise<Response>,
  ) => {
    ngrok.intercept = (call, proceed) => {
      if (!matches(call)) return proceed();
      ngrok.intercept = undefined;
      return respond(proceed);
    };
  };
  const createRejection = (code: number | undefined, status = 400) => () => {
    throw new NgrokApiError(code, "Refused", status);
  };
  const apply = (object: Json) => cluster.apply(object);
  await using portico = await startController(tenant.namespace, "--ngrok-timeout=3s");

  await step("a failed list is not treated as an empty account", async () => {
    const foreign = ngrok.sendDashboardRequest("POST", "/reserved_domains", { domain: tenant.getHost("listed") });
    const getWrites = recordWrites(ngrok);
    interceptOnce(({ path }) => path.startsWith("/reserved_domains"), createRejection(undefined, 500));
    const domain = await apply(tenant.buildDomain("listed"));
    await cluster.waitForEvent(domain, /Warning CreateError: .*HTTP 500/);
    assert.equal((await waitForReadyReason(cluster, domain)).status.id, foreign.id);
    assert.deepEqual(getWrites(), []);
  });

  await step("a domain that was reserved since the last list is found, and used without being owned", async () => {
    const foreign = ngrok.sendDashboardRequest("POST", "/reserved_domains", { domain: tenant.getHost("since") });
    const domain = await waitForReadyReason(cluster, await apply(tenant.buildDomain("since")));
    assert.equal(domain.status.id, foreign.id);
    await removeAll(cluster, domain);
    assert.deepEqual(tenant.findReservation("since"), foreign);
  });

  await step("a foreign reservation is not owned even if the rejection of its creation was lost", async () => {
    const foreign = ngrok.sendDashboardRequest("POST", "/reserved_domains", { domain: tenant.getHost("lost") });
    interceptOnce(({ method }) => method === "POST", () => new Response("Bad Gateway", { status: 502 }));
    const domain = await waitForReadyReason(cluster, await apply(tenant.buildDomain("lost")));
    assert.deepEqual([domain.status.id, domain.metadata.finalizers], [foreign.id, undefined]);
    await removeAll(cluster, domain);
    assert.deepEqual(tenant.findReservation("lost"), foreign);
  });

  await step("a hostport that is temporarily in use is retried", async () => {
    interceptOnce(({ method, path }) => method === "POST" && path === "/endpoints", createRejection(18017));
    const edge = await apply(tenant.buildEdge("busy"));
    await cluster.waitForEvent(edge, /ERR_NGROK_18017/);
    await waitForReadyReason(cluster, edge);
  });

  await step("an unrestricted endpoint denies all if its new restriction cannot be read", async () => {
    const edge = await waitForReadyReason(cluster, await apply(tenant.buildEdge("blind")));
    let rejectionCount = 0;
    ngrok.intercept = (call, proceed) =>
      call.path.startsWith("/ip_policies") && ++rejectionCount ? createRejection(undefined, 500)() : proceed();
    await cluster.patch(edge, { spec: { ipRestriction: { policies: ["office"] } } });
    await cluster.waitForEvent(edge, /Warning Closed/);
    assert.deepEqual(listActionTypes(tenant.findEndpoint("blind")), ["deny"]);

    // Each rejection has its own operation id, but together they produce one Event.
    await cluster.waitForEvent(edge, /Warning UpdateError: .*HTTP 500: Refused Operation ID: op_\d+$/);
    await waitUntil(() => rejectionCount >= 2);
    await portico.waitUntilIdle();
    const events = (await cluster.list("Event", tenant.namespace)).filter(({ reason }) => reason === "UpdateError");
    assert.equal(events.filter(({ involvedObject }) => involvedObject.name === "blind").length, 1);
    assert.doesNotMatch(JSON.stringify((await waitForReadyReason(cluster, edge, "UpdateError")).status), /op_\d/);
    ngrok.intercept = undefined;
    await removeAll(cluster, edge);
  });

  await step("an endpoint that was deleted before an edit is recreated", async () => {
    ngrok.sendDashboardRequest("DELETE", `/endpoints/${tenant.findEndpoint("busy").id}`);
    await waitForReadyReason(cluster, await apply(tenant.buildEdge("busy", { description: "again" })));
    assert.equal(tenant.findEndpoint("busy").description, "again");
  });

  await step("a 404 from a proxy is not treated as a deletion", async () => {
    interceptOnce(({ method }) => method === "DELETE", () => new Response("Not Found", { status: 404 }));
    await removeAll(cluster, tenant.buildEdge("busy"));
    assert.equal(tenant.findEndpoint("busy"), undefined);
  });

  await step(
    "a request that was queued during a 429 pause is dropped if the spec has gained a restriction",
    async () => {
      await waitForReadyReason(cluster, await apply(tenant.buildDomain("late")));
      const pause = { status: 429, headers: { "retry-after": "4" } };
      interceptOnce(
        ({ method }) => method === "POST",
        () => Response.json({ status_code: 429, msg: "Slow down" }, pause),
      );
      await waitForReadyReason(cluster, await apply(tenant.buildDomain("throttled")), "CreateError");
      const edge = await cluster.waitFor(
        await apply(tenant.buildEdge("late")),
        ({ metadata }) => assert(metadata.finalizers),
      );
      await cluster.patch(edge, { spec: { ipRestriction: { policies: ["absent"] } } });
      await waitForReadyReason(cluster, edge, "IPPolicyNotReady");
      await waitForReadyReason(cluster, tenant.buildDomain("throttled"));
      assert.deepEqual(filterByOwner(ngrok.getAll("endpoints"), edge), []);
    },
  );

  await step("a quota error is reported once and not retried immediately, unless the spec is edited", async () => {
    const getWrites = recordWrites(ngrok);
    interceptOnce(({ method }) => method === "POST", createRejection(401));
    const domain = await waitForReadyReason(cluster, await apply(tenant.buildDomain("quota")), "CreateError");
    assert.equal(domain.status.conditions[1].type, "Reconciling");
    await portico.assertNoWrites();
    assert.deepEqual(getWrites(), ["POST /reserved_domains"]);
    await waitForReadyReason(cluster, await apply(tenant.buildDomain("quota", { description: "again" })));
  });
});

test("an invalid API key is reported, and appears in no log, Event or status", async () => {
  const tenant = await createTenant(cluster, ngrok);
  const key = "2wrong_key_that_ngrok_quotes";
  const flags = ["--controllers=ngrok", `--watch-namespace=${tenant.namespace}`, "--log-level=debug", ...ngrok.flags];
  await using portico = await startPortico(cluster, flags, { ...options, env: { NGROK_API_KEY: key } });
  const edge = await waitForReadyReason(cluster, await cluster.apply(tenant.buildEdge("db")), "CreateError");
  const event = await cluster.waitForEvent(edge, /ERR_NGROK_202/);
  assert(!JSON.stringify([edge, event, portico.logs]).includes(key));
  assert.equal(edge.metadata.finalizers, undefined);
});

test("an ngrok API that hangs blocks neither other controllers nor shutdown", async () => {
  const tenant = await createTenant(cluster, ngrok);
  const requestCount = ngrok.calls.length;
  ngrok.intercept = hangForever;
  await using portico = await startPortico(cluster, [
    "--controllers=ngrok,httpproxy",
    `--watch-namespace=${tenant.namespace}`,
    `--service-name=${tenant.namespace}/envoy`,
    "--default-issuer-name=ca",
    "--workers=1",
    "--ngrok-timeout=10m",
    ...ngrok.flags,
  ], options);
  await cluster.apply(tenant.buildEdge("db"));
  await waitUntil(() => ngrok.calls.length > requestCount);
  await cluster.apply({
    kind: "HTTPProxy",
    metadata: { namespace: tenant.namespace, name: "web", annotations: { "kubernetes.io/tls-acme": "true" } },
    spec: { virtualhost: { fqdn: "web.example.com", tls: { secretName: "web" } } },
  });
  await cluster.waitFor(createRef("Certificate", tenant.namespace, "web"));
  assert.deepEqual([await portico.getProbeStatus("/healthz"), await portico.getProbeStatus("/readyz")], [200, 200]);
  assert.equal(await portico.stop(), 0);
});

test("diff reads the account, shows its drift, and writes nothing", async () => {
  const tenant = await createTenant(cluster, ngrok);
  await using running = await startController(tenant.namespace);
  await waitForReadyReason(cluster, await cluster.apply(tenant.buildEdge("db")));
  await running.waitUntilIdle();
  await running.stop();
  const getWrites = recordWrites(ngrok);
  const env = { ...ngrok.env, KUBECONFIG: await cluster.writeKubeconfig() };
  const runDiff = () =>
    runCommand(["diff", "--controllers=ngrok", `--watch-namespace=${tenant.namespace}`, ...ngrok.flags], { env });
  assert.equal((await runDiff()).code, 0);
  ngrok.sendDashboardRequest("PATCH", `/endpoints/${tenant.findEndpoint("db").id}`, { description: "Edited by hand" });
  const { code, stdout } = await runDiff();
  assert.match(stdout, /^-.*Edited by hand/m);
  assert.deepEqual([code, getWrites()], [1, []]);
});
