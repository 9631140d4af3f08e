/**
 * End-to-end tests from an Application to an HTTPS response, through two Traefik processes. One serves Ingresses and
 * the other a Gateway, each at a separate address. See `support/dependencies/programs.ts` for how to use the real
 * cert-manager, DNS server and Contour too.
 */
import {
  buildApplication,
  buildRouting,
  getChildRef,
  waitForReadyCondition,
} from "../controllers/skiperator/fixtures.ts";
import assert from "../support/assert.ts";
import {
  createRef,
  findFreePort,
  getManifests,
  type Json,
  runPortico,
  sleep,
  startPortico,
  test,
  useCluster,
  waitUntil,
} from "../support/mod.ts";
import { startPollingLoop } from "../support/dependencies/loop.ts";
import { startFakeNode } from "../support/dependencies/node.ts";
import {
  PROGRAM_DIRECTORY,
  startRealContour,
  startRealDns,
  startRealIssuer,
} from "../support/dependencies/programs.ts";
import { type Dns, startFakeDns, startFakeIssuer } from "../support/dependencies/fakes.ts";
import {
  findTraefikProgram,
  GATEWAY,
  sendGetRequest,
  startTraefik,
  TRAEFIK_CRDS,
} from "../support/dependencies/traefik.ts";
const [INGRESS_ADDRESS, GATEWAY_ADDRESS] = ["127.0.0.2", "127.0.0.3"];
const ports = { http: findFreePort(), https: findFreePort() };
const options = { ignore: Deno.build.os !== "linux" || !await findTraefikProgram() };
const COMMON_FLAGS = ["--resolve-digests=false", "--dns-ttl=1"];
const INGRESS_FLAGS = ["--routing=ingress", "--route-class=traefik"];
const GATEWAY_FLAGS = ["--routing=gateway", `--gateway=${GATEWAY}`];

const dependencies = new AsyncDisposableStack();
let dns: Dns;
let rootCertificates = "";
const crds = [
  ...TRAEFIK_CRDS,
  "cert-manager",
  "cert-manager-extra",
  "external-dns",
  "contour",
  "contour-extra",
] as const;
const porticoCrds = await getManifests(["--controllers=application,routing", "--crds-only"]);
const cluster = useCluster(
  { crds: [...crds, ...porticoCrds], controllerManager: ["garbagecollector"] },
  async (cluster) => {
    if (options.ignore) return;
    dependencies.use(await startTraefik(cluster, "ingress", INGRESS_ADDRESS, ports));
    dependencies.use(await startTraefik(cluster, "gateway", GATEWAY_ADDRESS, ports));
    const real = PROGRAM_DIRECTORY ? await startRealDns(cluster) : undefined;
    dns = dependencies.use(real ?? startFakeDns(cluster));
    rootCertificates = cluster.authority.cert +
      dependencies.use(real ? await startRealIssuer(cluster, real) : startFakeIssuer(cluster)).root;
  },
);
// The dependencies write to the cluster, so they must stop before it does.
Deno.test.afterAll(() => dependencies.disposeAsync());

async function fetchUrl(url: string): Promise<string> {
  const [address] = await dns.resolve(new URL(url).hostname);
  return address ? sendGetRequest(url, address, ports, rootCertificates) : "no such host";
}

const waitForResponse = (url: string, expected: string) =>
  waitUntil(async () => assert.equal(await fetchUrl(url), expected));
const listHosts = async (kind: string, namespace: string) =>
  (await cluster.list(kind, namespace)).flatMap(({ spec }) =>
    spec.dnsNames ?? spec.endpoints.map(({ dnsName }: Json) => dnsName)
  );

async function deployApplication(name: string, args: string[]) {
  const stack = new AsyncDisposableStack();
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await cluster.apply({ kind: "Namespace", metadata: { name, labels } });
  stack.use(startFakeNode(cluster, name));
  const start = (flags: string[]) => startPortico(cluster, [`--watch-namespace=${name}`, ...COMMON_FLAGS, ...flags]);
  const portico = await start(args);
  const host = `${name}.example.com`;
  const app = await cluster.create(buildApplication(name, { ingresses: [host] }));
  return Object.assign(stack, { portico, start, host, app, namespace: name });
}

async function assertTraceComplete(host: string): Promise<string> {
  const { code, stdout } = await runPortico(["trace", host], { env: { KUBECONFIG: await cluster.writeKubeconfig() } });
  assert.equal(code, 0, stdout);
  assert.doesNotMatch(stdout, /\? /);
  return stdout;
}

test(
  "with Ingress routing, a host resolves, its certificate verifies, and both are deleted with the Application",
  async () => {
    await using shop = await deployApplication("plain", ["--controllers=application", ...INGRESS_FLAGS]);
    const { host, app, namespace } = shop;
    assert.equal((await waitForReadyCondition(cluster, app, "True")).status.url, `https://${host}`);
    await waitForResponse(`https://${host}/cart`, "200 web /cart");
    assert.deepEqual(
      [await listHosts("Certificate", namespace), await listHosts("DNSEndpoint", namespace)],
      [[host], [host]],
    );
    assert.match(
      await assertTraceComplete(host),
      /Application plain\/web[^]*Ingress plain\/web-ingress[^]*1 of 1 ready/,
    );
    const { spec } = (await cluster.get(getChildRef(app, "Deployment"))).spec.template;
    await cluster.create(createRef("ServiceAccount", namespace, "default")).catch(() => {});
    assert(await cluster.create({ ...createRef("Pod", namespace, "admitted"), spec }));

    await cluster.remove(app);
    await waitForResponse(`https://${host}/`, "no such host");
    await waitUntil(async () =>
      assert.match(await sendGetRequest(`http://${host}/`, INGRESS_ADDRESS, ports, rootCertificates), /^404/)
    );
    await waitUntil(async () => assert.deepEqual(await listHosts("Certificate", namespace), []));
  },
  options,
);

test("through ingress-merge two Applications share one Ingress, with one record and certificate each", async () => {
  const mergeFlags = [
    "--routing=ingress",
    "--route-class=merge",
    "--route-annotations=merge.ingress.kubernetes.io/config=lb",
  ];
  await using shop = await deployApplication("merged", ["--controllers=application,ingress-merge", ...mergeFlags]);
  const { host, app, namespace } = shop;
  await cluster.create({ ...createRef("ConfigMap", namespace, "lb"), data: { ingressClassName: "traefik" } });
  await cluster.create(buildApplication(namespace, { ingresses: ["second.example.com"] }, "second"));
  await waitForReadyCondition(cluster, app, "True");
  await waitForResponse(`https://${host}/`, "200 web /");
  await waitForResponse("https://second.example.com/", "200 second /");
  const served = (await cluster.list("Ingress", namespace)).filter(({ spec }) => spec.ingressClassName === "traefik");
  assert.equal(served.length, 1);
  for (const kind of ["Certificate", "DNSEndpoint"]) {
    assert.deepEqual((await listHosts(kind, namespace)).sort(), [host, "second.example.com"]);
  }
  await assertTraceComplete(host);
}, options);

test("with Gateway API routing, plain HTTP is redirected, and a Routing rewrites its path", async () => {
  await using shop = await deployApplication("gated", ["--controllers=application,routing", ...GATEWAY_FLAGS]);
  const { host, app, namespace } = shop;
  await waitForReadyCondition(cluster, app, "True");
  await waitForResponse(`https://${host}/cart`, "200 web /cart");
  await waitUntil(async () =>
    assert.match(await fetchUrl(`http://${host}/cart`), /^301 https:\/\/gated\.example\.com(:443)?\/cart$/)
  );
  assert.deepEqual(await listHosts("Certificate", namespace), []);

  await cluster.create(buildApplication(namespace, {}, "api"));
  const routes = [{ pathPrefix: "/api", targetApp: "api", rewriteUri: true }, { pathPrefix: "/", targetApp: "web" }];
  await waitForReadyCondition(
    cluster,
    await cluster.create(buildRouting(namespace, { hostname: "paths.example.com", routes })),
    "True",
  );
  await waitForResponse("https://paths.example.com/api/orders", "200 api /orders");
  await waitForResponse("https://paths.example.com/about", "200 web /about");
  assert.match(
    await assertTraceComplete("paths.example.com"),
    /Routing gated\/paths[^]*HTTPRoute[^]*Gateway edge\/public/,
  );
}, options);

test("a change of router loses no request", async () => {
  await using shop = await deployApplication("moving", ["--controllers=application", ...INGRESS_FLAGS]);
  const { host, app, namespace } = shop;
  await waitForResponse(`https://${host}/`, "200 web /");
  const { generation } = (await cluster.get(getChildRef(app, "Deployment"))).metadata;
  const [responses, addresses] = [new Set<string>(), new Set<string>()];
  // This client caches an address for the record's TTL, as a resolver does.
  let cached = { address: "", until: 0 };
  const client = startPollingLoop(async () => {
    if (performance.now() > cached.until) {
      cached = { address: (await dns.resolve(host))[0]!, until: performance.now() + 1000 };
    }
    addresses.add(cached.address);
    responses.add(await sendGetRequest(`https://${host}/`, cached.address, ports, rootCertificates).catch(String));
  });
  try {
    await shop.portico.stop();
    await shop.start([
      "--controllers=application",
      ...GATEWAY_FLAGS,
      "--previous-routing=ingress",
      "--route-class=traefik",
    ]);
    await cluster.waitForDeletion(createRef("Ingress", namespace, "web-ingress"));
    // The client continues for one TTL, so that it also sends requests after its cached address has expired.
    await sleep(1000);
  } finally {
    await client[Symbol.asyncDispose]();
  }
  assert.deepEqual([[...responses], [...addresses]], [["200 web /"], [INGRESS_ADDRESS, GATEWAY_ADDRESS]]);
  assert.equal((await cluster.get(getChildRef(app, "Deployment"))).metadata.generation, generation);
}, options);

test(
  "Contour reports each generated HTTPProxy as valid, and httpproxy adds no second record or certificate",
  async () => {
    await using _contour = await startRealContour(cluster, "127.0.0.4");
    const flags = ["--routing=contour", "--service-name=contoured/web", "--default-issuer-name=cluster-issuer"];
    await using shop = await deployApplication("contoured", ["--controllers=application,routing,httpproxy", ...flags]);
    const { host, app, namespace } = shop;
    const routes = [{ pathPrefix: "/api", targetApp: "web", rewriteUri: true }, { pathPrefix: "/", targetApp: "web" }];
    const paths = await cluster.create(
      buildRouting(namespace, { hostname: "split.example.com", routes, redirectToHTTPS: false }),
    );
    for (const object of [app, paths]) await waitForReadyCondition(cluster, object, "True");
    assert.deepEqual((await cluster.list("HTTPProxy", namespace)).map(({ status }) => status.currentStatus), [
      "valid",
      "valid",
    ]);
    await waitUntil(async () => assert.deepEqual(await dns.resolve(host), ["127.0.0.4"]));
    assert.deepEqual((await listHosts("Certificate", namespace)).sort(), [host, "split.example.com"]);
    await assertTraceComplete(host);
  },
  { ignore: options.ignore || !PROGRAM_DIRECTORY },
);

test("trace prints cert-manager's message for a host whose certificate cannot be issued", async () => {
  await using shop = await deployApplication("stuck", ["--controllers=application", ...INGRESS_FLAGS]);
  await cluster.patch(shop.app, { spec: { ingresses: ["shop.example.net"] } });
  await waitUntil(async () => {
    const { stdout } = await runPortico(["trace", "shop.example.net"], {
      env: { KUBECONFIG: await cluster.writeKubeconfig() },
    });
    assert.match(stdout, /First broken link: Challenge stuck\/.*: is pending: .*example\.net/);
    if (Deno.env.get("TEST_LOGS")) console.error(stdout);
  });
}, { ignore: options.ignore || !PROGRAM_DIRECTORY });
