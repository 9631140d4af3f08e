/**
 * Tests `hosts` and `trace`, with read-only permissions and no configuration, on the objects that `run` created from
 * the examples.
 */
import assert from "../support/assert.ts";
import { createAccount, FLAGS, installExamples, READ_ALL, VENDOR_CRDS } from "../preview/fixtures.ts";
import { createRef, type Json, runPortico, startPortico, test, useCluster, waitUntil } from "../support/mod.ts";
import { FakeNgrok } from "../support/ngrok/mod.ts";

let reader: Json;
const cluster = useCluster({ crds: VENDOR_CRDS! }, async (cluster) => {
  await installExamples(cluster);
  reader = await createAccount(cluster, "reader", READ_ALL);
  await using ngrok = new FakeNgrok({ rateLimit: 1_000_000 });
  const args = ["--controllers=httpproxy,ingress-merge,application,ngrok,global-dns", ...FLAGS, ...ngrok.flags];
  await using running = await startPortico(cluster, args, { env: ngrok.env });
  await running.waitUntilIdle();
  await cluster.putStatus(createRef("Deployment", "cattle-global-data", "external-dns-route53"), RUNNING);
});

const RUNNING = { replicas: 1, readyReplicas: 1, availableReplicas: 1 };
const buildLoadBalancerStatus = (ip: string) => ({ loadBalancer: { ingress: [{ ip }] } });
const runCommand = (args: string[], user = reader) => runPortico(args, { env: user.env });
const listHosts = async (...args: string[]) =>
  JSON.parse((await runCommand(["hosts", "-o", "json", ...args])).stdout).hosts;

/** Traces `host`, and resolves to the first broken node as `title: detail`, or to "none". */
async function findFirstFailure(host: string): Promise<string> {
  const { code, stdout, stderr } = await runCommand(["trace", host, "-o", "json"]);
  assert.equal(stderr, "");
  const { firstBroken } = JSON.parse(stdout);
  assert.equal(code, firstBroken ? 1 : 0);
  assert(!firstBroken || firstBroken.advice);
  return firstBroken ? `${firstBroken.title}: ${firstBroken.detail}` : "none";
}

function setCertificateStatus(certificate: Json, notAfter = "2099-01-01T00:00:00Z", status = "True") {
  return cluster.putStatus(certificate, { notAfter, conditions: [{ type: "Ready", status, message: "rate limited" }] });
}

function applyService(namespace: string, name: string, port = 8080) {
  return cluster.apply({
    ...createRef("Service", namespace, name),
    spec: { selector: { app: name }, ports: [{ name: "http", port }] },
  });
}

function applyEndpoints(namespace: string, name: string, ...ready: boolean[]) {
  return cluster.apply({
    kind: "EndpointSlice",
    metadata: { namespace, name, labels: { "kubernetes.io/service-name": name } },
    addressType: "IPv4",
    ports: [{ name: "http", port: 8080 }],
    endpoints: ready.map((ready, i) => ({ addresses: [`10.1.0.${i + 1}`], conditions: { ready } })),
  });
}

async function applyTlsSecret(namespace: string, name: string, ...names: string[]) {
  const { cert, key } = await cluster.authority.issueServerCertificate(names);
  await cluster.apply({ ...createRef("Secret", namespace, name), stringData: { "tls.crt": cert, "tls.key": key } });
}

test("hosts lists every controller's names, and sources of one load balancer share a name without conflict", async () => {
  const rows = await listHosts();
  assert.deepEqual(rows.map(({ host, claimedBy, conflict }: Json) => [host, claimedBy, conflict]), [
    ["api.example.com", "Routing bookshop/api", false],
    ["books.example.com", "Application bookshop/storefront", false],
    ["db.example.com", "TLSEdge data/db", false],
    ["media.example.com", "Ingress media/site", false],
    ["media.example.com", "Ingress media/uploads", false],
    ["mqtt.example.com", "TLSEdge data/broker", false],
    ["pay.example.com", "HTTPProxy shop/payments", false],
    ["shop.example.com", "HTTPProxy shop/storefront", false],
    ["status.example.com", "HTTPProxy shop/status", false],
    ["video.example.com", "Ingress media/video", false],
  ]);
  const { stdout } = await runCommand(["hosts"]);
  assert.match(stdout, /^shop.example.com +HTTPProxy shop\/storefront +203.0.113.10,2001:db8::10 +not issued$/m);
  assert.match(stdout, /\n9 hosts, 0 in conflict\n$/);
});

test("an HTTPProxy's trace reports the next broken node as each one is fixed", async () => {
  const [host, proxy, certificate] = [
    "shop.example.com",
    createRef("HTTPProxy", "shop", "storefront"),
    createRef("Certificate", "shop", "storefront"),
  ];
  assert.equal(await findFirstFailure(host), "Certificate shop/storefront: has no status yet");
  await setCertificateStatus(certificate, undefined, "False");
  assert.equal(await findFirstFailure(host), "Certificate shop/storefront: is not ready: rate limited");
  await setCertificateStatus(certificate, "2020-01-01T00:00:00Z");
  assert.equal(await findFirstFailure(host), "Certificate shop/storefront: expired on 2020-01-01");
  await setCertificateStatus(certificate);
  await cluster.putStatus(proxy, {
    currentStatus: "invalid",
    description: "no such\x1b[2J service",
    ...buildLoadBalancerStatus("203.0.113.99"),
  });
  assert.match(await findFirstFailure(host), /^DNSEndpoint shop\/storefront: .* is served at 203.0.113.99/);
  assert.match((await runCommand(["trace", host])).stdout, /Contour calls it invalid: no such\\u001b\[2J service/);
  await cluster.putStatus(proxy, { currentStatus: "valid", ...buildLoadBalancerStatus("203.0.113.10") });
  assert.equal(await findFirstFailure(host), "Service shop/storefront: does not exist");
  await applyService("shop", "storefront", 80);
  assert.equal(await findFirstFailure(host), "Service shop/storefront: has no port 8080");
  await applyService("shop", "storefront");
  await applyEndpoints("shop", "storefront", false);
  assert.equal(await findFirstFailure(host), "Endpoints: 0 of 1 ready");
  await applyEndpoints("shop", "storefront", true, false);
  await cluster.putStatus(createRef("DNSEndpoint", "shop", "storefront"), { observedGeneration: 1 });
  assert.deepEqual(await runCommand(["trace", "https://Shop.Example.com./cart"]), {
    code: 0,
    stderr: "",
    stdout: `shop.example.com
├─ ✓ DNSEndpoint shop/storefront: A 203.0.113.10; AAAA 2001:db8::10
│  └─ ✓ GlobalDnsProvider cattle-global-data/route53: its external-dns is running
├─ ✓ Certificate shop/storefront: ready until 2099-01-01
└─ ✓ HTTPProxy shop/storefront: Contour serves it
   └─ ✓ Service shop/storefront: port 8080
      └─ ✓ Endpoints: 1 of 2 ready

No broken link found
`,
  });
});

test("includes are followed once each, and a wildcard matches a direct subdomain", async () => {
  const applyProxy = (name: string, spec: Json) => cluster.apply({ ...createRef("HTTPProxy", "shop", name), spec });
  await applyProxy("root", { virtualhost: { fqdn: "*.example.org" }, includes: [{ name: "inner" }] });
  await applyProxy("inner", { includes: [{ name: "root" }, { name: "lost" }] });
  const { stdout } = await runCommand(["trace", "any.example.org"]);
  assert.match(stdout, /HTTPProxy shop\/root.*\n.*HTTPProxy shop\/inner.*\n.*✗ HTTPProxy shop\/lost: does not exist\n/);
  assert.match(stdout, /First broken link: DNS: no DNSEndpoint has this name/);
  assert.match(await findFirstFailure("deep.any.example.org"), /^Claim: nothing/);
});

test("a merged Ingress is traced through its Secret and its result", async () => {
  const host = "video.example.com";
  assert.equal(await findFirstFailure(host), "Secret media/media-tls: does not exist");
  await applyTlsSecret("media", "media-tls", "other.example.com");
  assert.equal(await findFirstFailure(host), "Secret media/media-tls: contains a certificate for other names");
  await applyTlsSecret("media", "media-tls", "*.example.com");
  assert.match(await findFirstFailure(host), /^Ingress media\/public-\w+: has no load balancer address/);
  const result = (await cluster.list("Ingress", "media")).find(({ metadata }) => metadata.ownerReferences);
  await cluster.putStatus(result, buildLoadBalancerStatus("203.0.113.20"));
  await applyService("media", "video");
  await applyEndpoints("media", "video", true);
  assert.equal(await findFirstFailure(host), "none");

  const { spec } = await cluster.get(createRef("Ingress", "media", "video"));
  const metadata = { namespace: "media", name: "late", annotations: { "merge.ingress.kubernetes.io/config": "typo" } };
  await cluster.apply({
    kind: "Ingress",
    metadata,
    spec: { ingressClassName: "merge", rules: [{ ...spec.rules[0], host: "late.example.com" }] },
  });
  assert.equal(
    await findFirstFailure("late.example.com"),
    "Ingress media/late: its ConfigMap media/typo does not exist",
  );
});

test("an Application is traced through its Gateway, and has the gateway's address", async () => {
  const host = "books.example.com";
  const spec = { type: "LoadBalancer", selector: { app: "istio-ingress-external" }, ports: [{ port: 443 }] };
  await cluster.putStatus(
    await cluster.apply({ ...createRef("Service", "istio-gateways", "external"), spec }),
    buildLoadBalancerStatus("203.0.113.30"),
  );
  await setCertificateStatus((await cluster.list("Certificate", "istio-gateways"))[0]);
  const [row] = await listHosts("--controllers=application", "--gateway-namespace=default");
  assert.deepEqual([row.addresses, row.certificate], [["203.0.113.30"], "ready until 2099-01-01"]);
  assert.equal(await findFirstFailure(host), "Endpoints: none");
  await applyEndpoints("bookshop", "storefront", true);
  assert.equal(await findFirstFailure(host), "none");
  await cluster.remove(createRef("VirtualService", "bookshop", "storefront-ingress"));
  assert.equal(await findFirstFailure(host), "VirtualService bookshop/storefront-ingress: does not exist");
});

test("a TLSEdge is traced through its Domain and its IP policies", async () => {
  const { status } = await cluster.get(createRef("Domain", "data", "db-example-com"));
  const { code, stdout } = await runCommand(["trace", "db.example.com"]);
  assert.equal(code, 0, stdout);
  assert(stdout.includes(`needs a CNAME to ${status.cnameTarget}`), stdout);
  await cluster.patch(createRef("TLSEdge", "data", "db"), { spec: { ipRestriction: { policies: ["home"] } } });
  assert.equal(await findFirstFailure("db.example.com"), "IPPolicy data/home: does not exist");
});

test("a provider that is down breaks the names that it publishes", async () => {
  const deployment = createRef("Deployment", "cattle-global-data", "external-dns-route53");
  await cluster.putStatus(deployment, { replicas: 1 });
  assert.equal(
    await findFirstFailure("shop.example.com"),
    "GlobalDnsProvider cattle-global-data/route53: its external-dns is not running",
  );
  await cluster.putStatus(deployment, RUNNING);
});

test("claims conflict across controllers and across namespaces", async () => {
  const spec = { image: "a", port: 80, ingresses: ["pay.example.com", "books.example.com"] };
  await cluster.apply({ ...createRef("Application", "default", "second"), spec });
  const listConflicts = async (...args: string[]) =>
    (await listHosts(...args)).filter(({ conflict }: Json) => conflict).map(({ host }: Json) => host);
  assert.deepEqual(await listConflicts(), [
    "books.example.com",
    "books.example.com",
    "pay.example.com",
    "pay.example.com",
  ]);
  assert.deepEqual(await listConflicts("--shared-hosts=books.example.com"), ["pay.example.com", "pay.example.com"]);
  assert.equal(
    await findFirstFailure("pay.example.com"),
    "Claim: Application default/second and HTTPProxy shop/payments conflict",
  );
});

test("a forbidden object is unknown, not broken", async () => {
  const rules = [{
    apiGroups: ["", "projectcontour.io"],
    resources: ["services", "httpproxies"],
    verbs: ["get", "list"],
  }];
  const tenant = await createAccount(cluster, "tenant", rules, "shop");
  const { code, stdout, stderr } = await runCommand(["trace", "shop.example.com", "-n", "shop"], tenant);
  assert.equal(code, 0, stdout);
  assert.match(
    stdout,
    /\? DNS: you may not.*\n.*\? Secret shop\/storefront-tls: you may not[^]*\? Endpoints: you may not/,
  );
  assert.match(stderr, /You may not list .*dnsendpoints/);
  assert.match((await runCommand(["hosts"], tenant)).stderr, /--watch-namespace/);
  assert.equal((await runCommand(["trace", "shop.example.com"], tenant)).code, 2);
});

test("missing CRDs do not affect the other controllers' names, and the commands write nothing", async () => {
  for (
    const name of ["httpproxies.projectcontour.io", "certificates.cert-manager.io", "dnsendpoints.externaldns.k8s.io"]
  ) {
    await cluster.remove(createRef("CustomResourceDefinition", "", name));
    await cluster.waitForDeletion(createRef("CustomResourceDefinition", "", name));
  }
  await waitUntil(async () => {
    const controllers = new Set((await listHosts()).map(({ controller }: Json) => controller));
    assert.deepEqual([...controllers].sort(), ["application", "ingress-merge", "ngrok", "routing"]);
  });
  assert.equal(await findFirstFailure("video.example.com"), "none");
  assert.deepEqual(cluster.listWrites(reader.user), []);
});

test("an unreachable cluster or an invalid host name gives exit code 2", async () => {
  assert.equal((await runPortico(["hosts"])).code, 2);
  assert.equal((await runCommand(["trace", "not a host"])).code, 2);
});
