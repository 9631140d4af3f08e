/** Tests the objects that are generated without a mesh, and the features of each router, without a cluster. */
import assert from "../../support/assert.ts";
import type { Json } from "../../support/mod.ts";
import { buildApplication, buildRouting, buildSkipJob, getMainContainer } from "./fixtures.ts";
import { PLAIN_NAMESPACE, renderObjects, type RenderResult } from "./render.ts";

const HOST = { ingresses: ["shop.example.com"] };
const GATEWAY = {
  apiVersion: "gateway.networking.k8s.io/v1",
  kind: "Gateway",
  metadata: { namespace: "edge", name: "public" },
  spec: {
    gatewayClassName: "any",
    listeners: [{ name: "web", port: 80, protocol: "HTTP" }, { name: "tls", port: 443, protocol: "HTTPS" }],
  },
};
const ROUTERS = ["gateway", "listener-sets", "contour", "ingress"];

function renderWithRouter(
  router: string,
  spec: Json,
  flags: string[] = [],
  others: Json[] = [],
): Promise<RenderResult> {
  const app = buildApplication("shop", { replicas: 2, ...spec });
  return renderObjects(
    [app, PLAIN_NAMESPACE, GATEWAY, ...others],
    [`--routing=${router}`, "--gateway=edge/public", ...flags],
  );
}

const getPodSpec = ({ getObject }: RenderResult): Json => getObject("Deployment").spec.template.spec;
const getRoutes = ({ objects }: RenderResult) =>
  objects.filter(({ kind }) => /^(Ingress|HTTPProxy|HTTPRoute)$/.test(kind));

Deno.test("without a mesh no Istio or Kartverket value is written, and a host gets at most one Certificate", async () => {
  for (const router of ROUTERS) {
    const { objects, listObjects, problems } = await renderWithRouter(router, HOST);
    assert.deepEqual(problems, [], router);
    assert.doesNotMatch(JSON.stringify(objects), /istio|github-auth|skip-medium|grafana|statkart/, router);
    assert.equal(listObjects("Certificate").length, router === "gateway" ? 0 : 1, router);
  }
  assert.deepEqual(
    (await renderWithRouter("ingress", { ingresses: ["shop.example.com+own"] })).listObjects("Certificate"),
    [],
  );
});

Deno.test("an internal host with no internal router is not published", async () => {
  for (const router of ROUTERS) {
    const result = await renderWithRouter(router, HOST, ["--internal-domains=example.com"]);
    assert.match(result.problems.join(), /^NoInternalRouter/, router);
    assert.deepEqual([getRoutes(result), result.listObjects("Certificate")], [[], []], router);
  }
  const { getObject } = await renderWithRouter("ingress", HOST, [
    "--internal-domains=example.com",
    "--internal-route-class=private",
  ]);
  assert.equal(getObject("Ingress").spec.ingressClassName, "private");
});

Deno.test("a feature that the router does not support is rejected, and the error names the field", async () => {
  for (const router of ROUTERS) {
    const { problems } = await renderWithRouter(router, { ...HOST, istioSettings: { retries: {} } });
    assert.match(problems.join(), /spec\.istioSettings\.retries/, router);
  }
  const paths = buildRouting("shop", {
    hostname: "a.example.com",
    routes: [{ pathPrefix: "/a", targetApp: "web", rewriteUri: true }],
  });
  assert.match((await renderWithRouter("ingress", {}, [], [paths])).problems.join(), /spec\.routes\[0\]\.rewriteUri/);
});

Deno.test("a host that needs token validation is not published without a mesh", async () => {
  const idporten = { enabled: false, requestAuthentication: { enabled: true, secretName: "tokens" } };
  for (const router of ROUTERS) {
    const result = await renderWithRouter(router, { ...HOST, idporten });
    assert.match(result.problems.join(), /requestAuthentication/, router);
    assert.deepEqual(getRoutes(result), [], router);
  }
});

Deno.test("the /actuator deny rule becomes a route rule if the router supports one", async () => {
  const spec = { ...HOST, authorizationSettings: { allowList: ["/actuator/health"] } };
  const { routes } = (await renderWithRouter("contour", spec)).getObject("HTTPProxy").spec;
  assert.deepEqual(routes.map((route: Json) => [route.conditions[0], route.directResponsePolicy?.statusCode]), [
    [{ exact: "/actuator/health" }, undefined],
    [{ prefix: "/actuator" }, 403],
    [{ prefix: "/" }, undefined],
  ]);
  const { rules } =
    (await renderWithRouter("gateway", HOST)).listObjects("HTTPRoute").find(({ metadata }) =>
      metadata.name === "web-gateway"
    ).spec;
  assert.deepEqual(
    rules.map((rule: Json) => [rule.matches[0].path.value, rule.backendRefs?.length ?? 0]).sort().reverse(),
    [["/actuator", 0], ["/", 1]],
  );
});

Deno.test("the NetworkPolicy is self-contained: it allows DNS, each external entry and the router", async () => {
  const sql = { host: "db.example.net", ip: "192.0.2.5", ports: [{ name: "sql", port: 5432, protocol: "TCP" }] };
  const accessPolicy = {
    inbound: { rules: [{ application: "other" }] },
    outbound: { external: [{ host: "pay.example.net" }, sql] },
  };
  const { spec } = (await renderWithRouter("ingress", { ...HOST, accessPolicy }, ["--router-ranges=10.1.0.0/16"]))
    .getObject(
      "NetworkPolicy",
    );
  const formatRule = (peers: Json[], ports: Json[]) =>
    `${peers.map(({ ipBlock, podSelector }) => ipBlock?.cidr ?? Object.values(podSelector.matchLabels))} ${
      ports.map(({ port }) => port)
    }`;
  assert.deepEqual(spec.egress.map(({ to, ports }: Json) => formatRule(to, ports)).sort(), [
    "0.0.0.0/0,2000::/3 443",
    "192.0.2.5/32 5432",
    "kube-dns 53,53",
  ]);
  assert.deepEqual(spec.ingress.map(({ from, ports }: Json) => formatRule(from, ports)), [
    "10.1.0.0/16 8080",
    "other 8080",
  ]);
});

Deno.test("a worker has no Service, and ordinary workloads keep Kubernetes' own fields", async () => {
  const worker = await renderWithRouter("ingress", { port: undefined, liveness: { exec: { command: ["check"] } } });
  assert.deepEqual(
    [worker.listObjects("Service"), getPodSpec(worker).containers[0].livenessProbe.exec],
    [[], {
      command: ["check"],
    }],
  );

  const result = await renderWithRouter("ingress", {
    args: ["serve"],
    initContainers: [{ name: "migrate", image: "registry.test/web:1" }],
    readiness: { path: "/ready" },
    liveness: { tcpSocket: {} },
    startup: { grpc: {} },
    serviceAccountAnnotations: { "eks.amazonaws.com/role-arn": "arn" },
    securityContext: { runAsUser: 101 },
    nodeSelector: { "kubernetes.io/arch": "arm64" },
    tolerations: [{ key: "spot", operator: "Exists" }],
  }, ["--allowed-tolerations=spot"]);
  assert.deepEqual(result.problems, []);
  assert.partialDeepStrictEqual(getPodSpec(result), {
    nodeSelector: { "kubernetes.io/arch": "arm64" },
    tolerations: [{ key: "spot" }],
    initContainers: [{ name: "migrate", securityContext: { capabilities: { drop: ["ALL"] } } }],
    containers: [{
      args: ["serve"],
      readinessProbe: { httpGet: { path: "/ready", port: 8080 } },
      livenessProbe: { tcpSocket: { port: 8080 } },
      startupProbe: { grpc: { port: 8080 } },
      securityContext: { runAsUser: 101 },
    }],
  });
  assert.equal(getPodSpec(result).initContainers[0].restartPolicy, undefined);
  assert.equal(result.getObject("ServiceAccount").metadata.annotations["eks.amazonaws.com/role-arn"], "arn");
  assert.match(
    (await renderWithRouter("ingress", { tolerations: [{ operator: "Exists" }] })).problems.join(),
    /spec\.tolerations\[0\]/,
  );
});

Deno.test("without a mesh, prometheus scrapes the Application's own port", async () => {
  const { endpoints } =
    (await renderWithRouter("ingress", { prometheus: { port: "main" } })).getObject("ServiceMonitor").spec;
  assert.partialDeepStrictEqual(endpoints, [{ targetPort: "main", path: "/metrics" }]);
});

Deno.test("the mesh is read from the children if neither the annotations nor the status record it", async () => {
  const routes = [{ pathPrefix: "/", targetApp: "web" }];
  const owners = [
    [buildRouting("shop", { hostname: "shop.example.com", routes }), "NetworkPolicy", "paths-web-istio-ingress"],
    [buildSkipJob("shop", { cron: { schedule: "0 2 * * *" } }), "CronJob", "report"],
    [buildSkipJob("shop"), "Job", "report"],
  ];
  for (const [manifest, kind, name] of owners) {
    const owner = { ...manifest, metadata: { ...manifest.metadata, uid: "1" } };
    const renderChild = async (...inputs: Json[]) =>
      (await renderObjects([PLAIN_NAMESPACE, buildApplication("shop"), ...inputs], ["--routing=ingress"])).listObjects(
        kind,
      )
        .find(({ metadata }) => metadata.name === name);
    const replaced = { ...owner, status: { summary: { status: "Synced" } } };
    const inherited = await renderChild(replaced);
    assert.equal(
      inherited.metadata.annotations["portico/served-mesh"],
      "istio",
      "An object without a recorded mesh counts as Skiperator's",
    );
    const child = await renderChild(owner);
    const { objects } = await renderObjects(
      [PLAIN_NAMESPACE, buildApplication("shop"), replaced, child],
      ["--routing=ingress"],
    );
    assert.doesNotMatch(JSON.stringify(objects), /"portico\/served-mesh":"istio"|Telemetry/, kind);
  }
});

Deno.test("a finalizer alone selects generation 1 only if the spec is unchanged since creation", async () => {
  const getDroppedCapabilities = async (generation: number) => {
    const app = buildApplication("shop");
    const metadata = { ...app.metadata, generation, finalizers: ["skip.statkart.no/finalizer"] };
    const { getObject } = await renderObjects([PLAIN_NAMESPACE, { ...app, metadata }]);
    return getMainContainer(getObject("Deployment")).securityContext.capabilities?.drop;
  };
  assert.equal(await getDroppedCapabilities(1), undefined);
  assert.deepEqual(await getDroppedCapabilities(2), ["ALL"]);
});
