/**
 * Tests that a trace node is ✓ or ✗ only if a status supports it, and that a broken node quotes the root cause. The
 * statuses were recorded from real Contour, cert-manager (with Pebble) and Traefik instances.
 */
import { buildOwnerReferences } from "../controllers/skiperator/fixtures.ts";
import assert from "../support/assert.ts";
import { createRef, type Json, runPortico, test, useCluster } from "../support/mod.ts";
import recorded from "./recorded_statuses.json" with { type: "json" };

const { "contour 1.33.8": contour, "cert-manager 1.21.3": certManager, "traefik 3.7": traefik } = recorded;
const cluster = useCluster(
  { crds: ["contour", "external-dns", "cert-manager", "cert-manager-extra", "gateway-api", "ngrok"] },
  async (cluster) => {
    await cluster.createNamespace("shop");
    await createService("web");
    const labels = { "kubernetes.io/service-name": "web" };
    await cluster.create({
      kind: "EndpointSlice",
      metadata: { namespace: "shop", name: "web", labels },
      addressType: "IPv4",
      endpoints: [{ addresses: ["10.0.0.1"] }],
      ports: [{ name: "", port: 80 }],
    });
  },
);

const createService = (name: string) =>
  cluster.create({ ...createRef("Service", "shop", name), spec: { selector: { app: name }, ports: [{ port: 80 }] } });
const runCommand = async (...args: string[]) =>
  (await runPortico(args, { env: { KUBECONFIG: await cluster.writeKubeconfig() } })).stdout;
const traceHost = (name: string) => runCommand("trace", `${name}.example.com`, "--crds=Certificate");
const buildRoutes = (...services: Json[]) => [{ services: services.map((service) => ({ port: 80, ...service })) }];

async function createProxy(name: string, { host = name, tls, ...spec }: Json = {}, isReported = true): Promise<Json> {
  const virtualhost = host ? { fqdn: `${host}.example.com`, tls } : undefined;
  const stored = await cluster.create({
    ...createRef("HTTPProxy", "shop", name),
    spec: { virtualhost, routes: buildRoutes({ name: "web" }), ...spec },
  });
  return isReported ? cluster.putStatus(stored, contour.valid) : stored;
}

const createChild = (kind: string, owner: Json, status: Json) =>
  cluster.create({
    kind,
    metadata: { namespace: "shop", name: `${owner.metadata.name}-1`, ownerReferences: buildOwnerReferences(owner) },
  }).then((created) => cluster.putStatus(created, status));

test("Contour's status applies only to the current generation, and a class that it never serves is broken", async () => {
  const plain = await createProxy("plain");
  assert.match(await traceHost("plain"), /✓ HTTPProxy shop\/plain/);
  await cluster.patch(plain, { spec: { ingressClassName: "unserved" } });
  assert.match(await traceHost("plain"), /\? HTTPProxy shop\/plain/);
  await createProxy("other", { ingressClassName: "internal" }, false);
  assert.match(await traceHost("other"), /✗ HTTPProxy shop\/other: has class "internal"/);
});

test("an HTTPProxy that Contour rejects has Contour's error, not its summary", async () => {
  await cluster.putStatus(await createProxy("invalid"), contour.missingService);
  assert.match(await traceHost("invalid"), /✗ HTTPProxy shop\/invalid: .*unresolved service reference/);
});

test("an HTTPRoute has the status reported by its Gateway's controller", async () => {
  const apiVersion = "gateway.networking.k8s.io/v1";
  const listeners = [{ name: "websecure", protocol: "HTTP", port: 80 }];
  const gateway = await cluster.create({
    apiVersion,
    ...createRef("Gateway", await cluster.createNamespace("edge"), "public"),
    spec: { gatewayClassName: "traefik", listeners },
  });
  await cluster.putStatus(gateway, traefik.gateway);
  const route = await cluster.create({
    apiVersion,
    ...createRef("HTTPRoute", "shop", "routed"),
    spec: {
      parentRefs: [{ namespace: "edge", name: "public" }],
      hostnames: ["routed.example.com"],
      rules: [{ backendRefs: [{ name: "web", port: 80 }] }],
    },
  });
  assert.match(await traceHost("routed"), /\? HTTPRoute shop\/routed/);
  for (
    const [status, expected] of [
      [traefik.acceptedRoute, /✓ HTTPRoute shop\/routed[^]*✓ Gateway edge\/public/],
      [traefik.foreignHost, /✗ HTTPRoute shop\/routed: is not Accepted: NoMatchingListenerHostname\n/],
      [traefik.missingBackend, /✗ HTTPRoute shop\/routed: is not ResolvedRefs: BackendNotFound: Cannot load/],
    ] as const
  ) {
    await cluster.putStatus(route, status);
    assert.match(await traceHost("routed"), expected);
  }
});

test("a service with no weight breaks nothing, and a tcpproxy's include is followed", async () => {
  await createProxy("canary", { routes: buildRoutes({ name: "web", weight: 100 }, { name: "absent", weight: 0 }) });
  assert.match(await traceHost("canary"), /No broken link/);
  await createProxy("stream", { routes: undefined, tcpproxy: { includes: { name: "lost" } } });
  assert.match(await traceHost("stream"), /✗ HTTPProxy shop\/lost: does not exist/);
});

test("a record is unknown until an external-dns has read it", async () => {
  const address = (await createProxy("named")).status.loadBalancer.ingress[0].ip;
  const record = await cluster.create({
    ...createRef("DNSEndpoint", "shop", "named"),
    spec: { endpoints: [{ dnsName: "named.example.com", recordType: "A", targets: [address] }] },
  });
  assert.match(await traceHost("named"), /\? DNSEndpoint shop\/named/);
  await cluster.putStatus(record, { observedGeneration: 1 });
  assert.match(await traceHost("named"), /✓ DNSEndpoint shop\/named/);
});

test("two classes may share a name, and two proxies of one class may not", async () => {
  for (const ingressClassName of ["public", "private"]) {
    await createProxy(ingressClassName, { host: "both", ingressClassName });
  }
  assert.match(await runCommand("hosts"), / 0 in conflict/);
  await createProxy("again", { host: "both", ingressClassName: "public" });
  assert.match(await traceHost("both"), /Claim: HTTPProxy shop\/again and HTTPProxy shop\/public conflict/);
});

test("an action of the load balancer is not reported as a missing Service", async () => {
  const paths = [{
    path: "/",
    pathType: "Prefix",
    backend: { service: { name: "gone", port: { name: "use-annotation" } } },
  }];
  const ingress = await cluster.create({
    ...createRef("Ingress", "shop", "site"),
    spec: { ingressClassName: "alb", rules: [{ host: "action.example.com", http: { paths } }] },
  });
  await cluster.putStatus(ingress, traefik.ingress);
  assert.match(await traceHost("action"), /No broken link/);
});

test("a certificate that is not issued has its cause from the issuer, the request, the order or the challenge", async () => {
  await createProxy("secure", { tls: { secretName: "secure" } });
  const spec = {
    secretName: "secure",
    dnsNames: ["secure.example.com"],
    issuerRef: { kind: "ClusterIssuer", name: "acme" },
  };
  const certificate = await cluster.create({ ...createRef("Certificate", "shop", "secure"), spec });
  await cluster.putStatus(certificate, certManager.issuing);
  const getCause = async () => (await traceHost("secure")).split("First broken link: ")[1]!;
  assert.match(await getCause(), /^ClusterIssuer acme: does not exist\n.*kubectl get clusterissuers/);
  const issuer = await cluster.create({ ...createRef("ClusterIssuer", "", "acme"), spec: {} });
  await cluster.putStatus(issuer, certManager.readyIssuer);
  const request = await createChild("CertificateRequest", certificate, certManager.waitingRequest);
  assert.match(await getCause(), /^CertificateRequest .*Waiting on certificate issuance/);
  const order = await createChild("Order", request, certManager.failedOrder);
  assert.match(await getCause(), /^Order .*is errored: .*illegal character/);
  await createChild("Challenge", order, certManager.stuckChallenge);
  assert.match(await getCause(), /^Challenge .*but got 'REFUSED'\nSee why: kubectl -n shop describe challenge/);
});

test("a Certificate for another name is reported as such, even if its issuer is missing", async () => {
  await createProxy("mismatch", { tls: { secretName: "mismatch" } });
  const issuerRef = { kind: "ClusterIssuer", name: "missing" };
  const spec = { secretName: "mismatch", dnsNames: ["other.example.com"], issuerRef };
  await cluster.create({ ...createRef("Certificate", "shop", "mismatch"), spec });
  assert.match(await traceHost("mismatch"), /First broken link: Certificate shop\/mismatch: is for other.example.com/);
});

test("pods that admission rejects are reported with the admission message", async () => {
  await createService("rejected");
  await createProxy("rejected", { routes: buildRoutes({ name: "rejected" }) });
  const labels = { app: "rejected" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "a", image: "a" }] } };
  const deployment = await cluster.create({
    ...createRef("Deployment", "shop", "rejected"),
    spec: { selector: { matchLabels: labels }, template },
  });
  const pod = {
    ...createRef("Pod", "shop", "rejected-1"),
    spec: { ...template.spec, priorityClassName: "skip-medium" },
  };
  await cluster.create(createRef("ServiceAccount", "shop", "default"));
  const message = await cluster.create(pod).catch((error) => JSON.parse(error.message.replace(/^[^{]*/, "")).message);
  await cluster.putStatus(deployment, {
    conditions: [{ type: "ReplicaFailure", status: "True", reason: "FailedCreate", message }],
  });
  assert.match(
    await traceHost("rejected"),
    /First broken link: Deployment shop\/rejected: .*no PriorityClass with name skip-medium/,
  );
});

test("a Domain whose name was edited has no reservation for the new one", async () => {
  const domain = await cluster.create({
    ...createRef("Domain", "shop", "renamed"),
    spec: { domain: "two.example.com" },
  });
  await cluster.putStatus(domain, { id: "rd_1", domain: "one.example.com", cnameTarget: "1.cname.ngrok.example" });
  assert.match(await traceHost("two"), /First broken link: Domain shop\/renamed: is not at ngrok/);
});
