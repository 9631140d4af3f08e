/**
 * Checks on a real API server that `run` does what `render` and `diff` predict. Each test depends on the previous one.
 */
import assert from "../support/assert.ts";
import { existsSync } from "node:fs";
import { applyPatch } from "diff";
import { load } from "js-yaml";
import { formatObjectRef, getAppliedHash, Secret } from "../../lib/kube/mod.ts";
import { toDisplayObject } from "../../lib/preview/masking.ts";
import { toCanonicalJson } from "../../lib/util/mod.ts";
import { formatYaml } from "../../lib/util/yaml.ts";
import {
  createRef,
  type Json,
  runPortico,
  runProcess,
  startPortico,
  test,
  useCluster,
  waitUntil,
} from "../support/mod.ts";
import { FakeNgrok } from "../support/ngrok/mod.ts";
import { SOURCE_COMMAND } from "../support/project.ts";
import { createAccount, FLAGS, installExamples, READ_ALL, readExamples, VENDOR_CRDS } from "./fixtures.ts";

const KINDS =
  `HTTPProxy DNSEndpoint Certificate TLSCertificateDelegation Ingress Application Deployment Service ConfigMap
  ServiceAccount Gateway VirtualService ServiceEntry PeerAuthentication AuthorizationPolicy NetworkPolicy ServiceMonitor
  HorizontalPodAutoscaler PodDisruptionBudget TLSEdge Domain IPPolicy GlobalDnsProvider Secret Role RoleBinding
  ClusterRoleBinding Telemetry Routing SKIPJob Job CronJob`.split(/\s+/);
const STOREFRONT = createRef("Application", "bookshop", "storefront");

const ngrok = new FakeNgrok({ rateLimit: 1_000_000 });
Deno.test.afterAll(() => ngrok[Symbol.asyncDispose]());
let operator: Json, reader: Json;
const cluster = useCluster({ crds: VENDOR_CRDS! }, async (cluster) => {
  await installExamples(cluster);
  operator = await createAccount(cluster, "operator", [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }]);
  reader = await createAccount(cluster, "reader", READ_ALL);
});

function runDiff(account: Json, args: string[] = [], stdin = "") {
  return runPortico(["diff", ...FLAGS, ...ngrok.flags, ...args], { env: { ...account.env, ...ngrok.env }, stdin });
}

async function runUntilConverged(): Promise<void> {
  const args = ["--controllers=all", ...FLAGS, ...ngrok.flags];
  await using running = await startPortico(cluster, args, { env: ngrok.env, user: "portico" });
  // This cluster has no garbage collector, so Portico removes the reference to a deleted source after a grace period.
  await waitUntil(async () => {
    const ingresses = await cluster.list("Ingress");
    const existingUids = new Set(ingresses.map(({ metadata }) => metadata.uid));
    return ingresses.flatMap(({ metadata }) => metadata.ownerReferences ?? []).every(({ uid }) =>
      existingUids.has(uid)
    );
  }, { seconds: 60 });
  await running.waitUntilIdle();
}

/** Returns the cluster's objects by kind and name, without the RBAC objects that the test harness creates. */
async function takeSnapshot(): Promise<Map<string, Json>> {
  const objects = (await Promise.all(KINDS.map((kind) => cluster.list(kind)))).flat()
    .filter(({ metadata }) => !/(^|portico-)portico$/.test(metadata.name));
  return new Map(objects.map((object) => [formatObjectRef(object), object]));
}

/**
 * Returns `object` as `diff` displays it. `apiVersion` can be overridden, because Istio serves one schema in several
 * versions.
 */
function formatObject(object: Json, previous?: Json, apiVersion = object.apiVersion): string {
  const kind = object.kind === "Secret" ? Secret : object;
  return formatYaml(JSON.parse(toCanonicalJson(toDisplayObject(kind, { ...object, apiVersion }, previous))));
}

function assertContains(live: Json, predicted: Json, path: string): void {
  if (predicted === "(masked)") return assert(live, path);
  if (typeof predicted !== "object") return assert.equal(live ?? (predicted ? undefined : predicted), predicted, path);
  if (Array.isArray(predicted)) assert.equal(live?.length ?? 0, predicted.length, path);
  for (const [key, value] of Object.entries(predicted)) assertContains(live?.[key], value, `${path}.${key}`);
}

function parseChanges(stdout: string) {
  return Array.from(stdout.matchAll(/^(create|change|delete) (.*?)( {2}! .*)?\n((?:[-+@ ].*\n)*)/gm), (match) => {
    const [, verb, title = "", impacts = "", patch = ""] = match;
    return { verb, title, impacts: impacts.trim(), patch };
  });
}

const isExternal = ({ title }: Json) => title.startsWith("ngrok ");

/** Runs `diff`, then runs the controllers, and asserts that the actual changes equal the predicted ones. */
async function assertDiffMatchesRun(args: string[] = [], stdin = "", applyFiles = async () => {}) {
  const ngrokWrites = ngrok.getWrites().length;
  const [prediction, readOnly] = await Promise.all([runDiff(operator, args, stdin), runDiff(reader, args, stdin)]);
  assert.equal(prediction.code, 1, prediction.stderr);
  assert.equal(readOnly.stdout, prediction.stdout, readOnly.stderr);
  assert.deepEqual(
    [cluster.listWrites(operator.user), cluster.listWrites(reader.user), ngrok.getWrites().length],
    [[], [], ngrokWrites],
  );

  await applyFiles();
  const before = await takeSnapshot();
  await runUntilConverged();
  const after = await takeSnapshot();
  const changes = parseChanges(prediction.stdout);
  const actualChanges = [...new Set([...before.keys(), ...after.keys()])].flatMap((title) => {
    const [previous, current] = [before.get(title), after.get(title)];
    return !previous
      ? `create ${title}`
      : !current
      ? `delete ${title}`
      : formatObject(previous) === formatObject(current, previous)
      ? []
      : `change ${title}`;
  });
  const clusterChanges = changes.filter((change) => !isExternal(change));
  assert.deepEqual(clusterChanges.map(({ verb, title }) => `${verb} ${title}`).sort(), actualChanges.sort());
  for (const { verb, title, patch } of clusterChanges) {
    const [previous, current] = [before.get(title), after.get(title)];
    const apiVersion = /^.apiVersion: (.*)/m.exec(patch)?.[1];
    if (verb === "create") assertContains({ ...current, apiVersion }, load(String(applyPatch("", patch))), title);
    if (verb === "change") {
      assert.equal(
        applyPatch(formatObject(previous, undefined, apiVersion), patch),
        formatObject(current, previous, apiVersion),
      );
    }
  }
  const methods: Json = { create: "POST", change: "PATCH", delete: "DELETE" };
  assert.deepEqual(
    changes.filter(isExternal).map(({ verb }) => methods[verb!]).sort(),
    ngrok.getWrites().slice(ngrokWrites).map(({ method }) => method).sort(),
  );
  const converged = await runDiff(operator, args, stdin);
  assert.deepEqual([converged.code, converged.stdout], [0, "No changes\n"]);
  const withImpacts = changes.filter(({ impacts }) => impacts).map(({ title, impacts }) => `${title} ${impacts}`);
  return { stdout: prediction.stdout, withImpacts, after };
}

test("render and diff both predict what run generates from every example", async () => {
  const inputs = await Promise.all(
    [...readExamples(), createRef("Namespace", "", "kube-system")].map((object) => cluster.get(object)),
  );
  const stdin = JSON.stringify({ apiVersion: "v1", kind: "List", items: inputs });
  const rendered = await runPortico(["render", ...FLAGS, "-f", "-", "-o", "json"], { stdin });
  assert.deepEqual([rendered.code, rendered.stderr], [0, ""]);
  const { stdout, after } = await assertDiffMatchesRun();
  assert.match(stdout, /\n\d+ to create, \d+ to change, 0 to delete .*! creates a load balancer: 1/);

  const { items } = JSON.parse(rendered.stdout);
  const children = items.filter(({ kind }: Json) => kind !== "Request");
  assert.deepEqual(
    children.map(formatObjectRef).sort(),
    [...after.values()].filter(getAppliedHash).map(formatObjectRef).sort(),
  );
  for (const { apiVersion: _, ...child } of children) {
    assertContains(after.get(formatObjectRef(child)), child, formatObjectRef(child));
  }

  const requests = items.filter(({ kind }: Json) => kind === "Request");
  assert.equal(requests.length, ngrok.getWrites().length);
  const [policy] = ngrok.getAll("policies");
  for (const endpoint of ngrok.getAll("endpoints")) {
    const url = `tls://${endpoint.hostport}`;
    const { body } = requests.find(({ body }: Json) => body.url === url);
    const live = { ...endpoint, url, traffic_policy: JSON.parse(endpoint.traffic_policy) };
    assertContains(live, JSON.parse(JSON.stringify(body).replace(/<id of [^>]*>/, policy.id)), endpoint.url);
  }
});

test("diff predicts edits, drift and deletions, reports their side effects, and masks credentials", async () => {
  await cluster.patch(STOREFRONT, {
    spec: { image: "registry.example.com/next:3", env: null, readiness: null, port: 8081 },
  });
  await cluster.patch(createRef("Deployment", "bookshop", "catalogue"), {
    spec: { template: { spec: { hostPID: true } } },
  });
  await cluster.patch(createRef("Service", "bookshop", "catalogue"), { metadata: { labels: { team: "books" } } });
  await cluster.patch(createRef("HTTPProxy", "shop", "payments"), {
    spec: { virtualhost: { fqdn: "checkout.example.com" } },
  });
  await cluster.patch(createRef("HTTPProxy", "shop", "status"), { spec: { virtualhost: null } });
  await cluster.remove(createRef("Ingress", "media", "video"));
  await cluster.patch(createRef("Secret", "cattle-global-data", "route53-key"), {
    stringData: { "route53-key": "hunter2" },
  });
  await cluster.patch(createRef("TLSEdge", "data", "db"), { spec: { tlsTermination: { minVersion: "1.2" } } });
  await cluster.remove(createRef("TLSEdge", "data", "broker"));

  const { stdout, withImpacts } = await assertDiffMatchesRun();
  assert.deepEqual(withImpacts.map((line) => line.replace(/public-\w+/, "public")), [
    "Certificate shop/payments ! re-issues a certificate",
    "Deployment bookshop/catalogue ! restarts pods",
    "Deployment bookshop/storefront ! restarts pods",
    "Deployment cattle-global-data/external-dns-route53 ! restarts pods",
    "Ingress media/public ! takes a host off its load balancer",
    "Service bookshop/storefront ! closes a port",
  ]);
  assert.match(stdout, /^\+ {2}AWS_SECRET_ACCESS_KEY: \(masked, changed\)$/m);
  assert.doesNotMatch(stdout, new RegExp(`hunter2|${btoa("hunter2")}|replace-with|${ngrok.key}`));
});

test("adopting the objects of an upstream controller reports no server default as a change", async () => {
  for (const live of (await takeSnapshot()).values()) {
    if (!getAppliedHash(live) || !["bookshop", "shop", "istio-gateways"].includes(live.metadata.namespace)) continue;
    const { name, namespace, labels, ownerReferences, annotations: { "portico/applied": _, ...annotations } } =
      live.metadata;
    await cluster.remove(live);
    const spec = live.spec && { ...live.spec, clusterIP: undefined, clusterIPs: undefined };
    await cluster.create(
      { ...live, spec, metadata: { name, namespace, labels, annotations, ownerReferences } },
      "manager",
    );
  }
  const { stdout } = await assertDiffMatchesRun();
  assert.match(stdout, /^adopt Deployment bookshop\/storefront: /m);
  assert.match(stdout, /\n0 to create, 0 to change, 0 to delete, \d+ to adopt\n$/);
});

test("input files are merged into the cluster's objects, with their defaults", async () => {
  const file = readExamples().find(({ metadata }) => metadata.name === "catalogue");
  const resources = { requests: { cpu: "100m" } };
  const files = [
    {
      ...file,
      spec: { ...file.spec, resources, ingresses: ["catalogue.example.com"], liveness: { path: "/", port: 8080 } },
    },
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "fresh" } },
    { ...file, metadata: { namespace: "fresh", name: "new" } },
  ];
  const { withImpacts } = await assertDiffMatchesRun(
    ["-f", "-"],
    files.map(formatYaml).join("---\n"),
    async () => {
      for (const object of files) await cluster.apply(object);
    },
  );
  assert(withImpacts.includes("Deployment bookshop/catalogue ! restarts pods"), String(withImpacts));
});

test("an equal quantity in another notation is not a change", async () => {
  await cluster.patch(STOREFRONT, { spec: { resources: { requests: { cpu: "0.1", memory: "131072Ki" } } } });
  for (const account of [operator, reader]) assert.deepEqual(parseChanges((await runDiff(account)).stdout), []);
});

test("colour follows the terminal and NO_COLOR", async () => {
  const command = [...SOURCE_COMMAND, "diff", "--controllers=ingress-merge"].map((word) => `'${word}'`).join(" ");
  const runOnTerminal = async (NO_COLOR: string) =>
    (await runProcess(["script", "-qec", command, "/dev/null"], { env: { ...reader.env, NO_COLOR, TERM: "xterm" } }))
      .stdout;
  await cluster.remove(createRef("Ingress", "media", "uploads"));
  assert((await runOnTerminal("")).includes("\x1b[31m-"));
  assert(!(await runOnTerminal("1")).includes("\x1b"));
  const piped = await runDiff({ env: { ...reader.env, NO_COLOR: "" } }, ["--controllers=ingress-merge"]);
  assert(piped.code === 1 && !piped.stdout.includes("\x1b"));
}, { ignore: Deno.build.os !== "linux" || !existsSync("/usr/bin/script") });

test("an object that the garbage collector would delete is shown as deleted", async () => {
  await cluster.remove(createRef("Application", "bookshop", "catalogue"));
  const deleted = parseChanges((await runDiff(reader)).stdout).filter(({ verb }) => verb === "delete").map((
    { title },
  ) => title);
  for (const kind of ["Application", "Deployment", "Service"]) {
    assert(deleted.includes(`${kind} bookshop/catalogue`), kind);
  }
  assert(!deleted.includes("Deployment bookshop/storefront"));
});

test("a write that the server would reject is reported, and defers the writes that depend on it", async () => {
  await cluster.patch(createRef("Secret", "cattle-global-data", "external-dns-route53"), { immutable: true });
  const key = readExamples().find(({ metadata }) => metadata.name === "route53-key");
  const stdin = formatYaml({ ...key, stringData: { "route53-key": "hunter3" } });
  const { stdout, stderr } = await runDiff(operator, ["--controllers=global-dns", "-f", "-"], stdin);
  assert.match(stderr, /invalid: GlobalDnsProvider \S+route53: Cannot apply Secret .*422/);
  assert.doesNotMatch(stdout + stderr, /restarts pods|hunter3/);
});

test("a file that the server would reject exits 2", async () => {
  const proxy = readExamples().find(({ kind }) => kind === "HTTPProxy");
  const stdin = formatYaml({ ...proxy, metadata: { namespace: "nowhere", name: "a" } });
  const { code, stderr } = await runDiff(operator, ["--controllers=httpproxy", "-f", "-"], stdin);
  assert.equal(code, 2);
  assert.match(stderr, /invalid: standard input:1: HTTPProxy nowhere\/a: .*"nowhere" not found/);
});

test("diff exits 2 when it cannot read all of its inputs", async () => {
  const partial = await createAccount(cluster, "partial", [{ ...READ_ALL[0], apiGroups: ["", "projectcontour.io"] }]);
  const forbidden = await runDiff(partial, ["--controllers=httpproxy"]);
  assert.deepEqual([forbidden.code, forbidden.stdout], [2, ""]);
  assert.match(forbidden.stderr, /you may not list dnsendpoints/);

  ngrok.intercept = () => new Response("down", { status: 503 });
  const outage = await runDiff(reader, ["--controllers=ngrok"]);
  assert.equal(outage.code, 2);
  assert.match(outage.stderr, /failed: .*503/);

  assert.equal((await runPortico(["diff", ...FLAGS])).code, 2);
});
