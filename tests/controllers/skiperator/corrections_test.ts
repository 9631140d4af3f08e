/** Tests the intended differences from Skiperator 2, and values that consumers would reject, without a cluster. */
import * as fc from "fast-check";
import { getVersionLabel, hashHost } from "../../../controllers/skiperator/resources/names.ts";
import assert from "../../support/assert.ts";
import type { Json } from "../../support/mod.ts";
import { buildApplication, buildGeneration1Application, buildRouting, buildSkipJob } from "./fixtures.ts";
import { MESH_NAMESPACE, PLAIN_NAMESPACE, renderObjects, type RenderResult } from "./render.ts";

const renderInMesh = (spec: Json, others: Json[] = [], flags: string[] = [], name = "web") =>
  renderObjects([buildApplication("shop", { replicas: 2, ...spec }, name), MESH_NAMESPACE, ...others], flags);
const renderJobInMesh = (spec: Json) => renderObjects([buildSkipJob("shop", spec), MESH_NAMESPACE]);
const buildExternalSpec = (...entries: Json[]) => ({ accessPolicy: { outbound: { external: entries } } });
const buildService = (name: string, ports: Json[]) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name },
  spec: { ports },
});
const findObject = ({ listObjects }: RenderResult, kind: string, name: string) =>
  listObjects(kind).find(({ metadata }) => metadata.name === name);
const TCP = [{ name: "sql", port: 5432, protocol: "TCP" }];

Deno.test("a user's labels never replace app or the standard ones", async () => {
  const labels = { "app": "other", "app.kubernetes.io/managed-by": "me" };
  const { template } = (await renderJobInMesh({ labels })).getObject("Job").spec;
  assert.partialDeepStrictEqual(template.metadata.labels, {
    "app": "report-skipjob",
    "app.kubernetes.io/managed-by": "skiperator",
  });
  assert.deepEqual((await renderInMesh({ resourceLabels: { pod: { a: "b" } } })).problems, []);
});

Deno.test("a sampling percentage of 0 is preserved", async () => {
  const { getObject } = await renderInMesh({
    istioSettings: { telemetry: { tracing: [{ randomSamplingPercentage: 0 }] } },
  });
  assert.equal(getObject("Telemetry").spec.tracing[0].randomSamplingPercentage, 0);
});

Deno.test("an internal host with a Secret stays internal, and udp opens UDP", async () => {
  const { getObject } = await renderInMesh({
    ingresses: ["a.kartverket-intern.cloud+own"],
    appProtocol: "udp",
    accessPolicy: { inbound: { rules: [{ application: "a" }] } },
  });
  const { ingress } = getObject("NetworkPolicy").spec;
  assert.equal(ingress[0].from[0].podSelector.matchLabels.app, "istio-ingress-internal");
  assert.equal(ingress.find(({ from }: Json) => from[0].podSelector.matchLabels.app === "a").ports[0].protocol, "UDP");
  assert.doesNotMatch(JSON.stringify(getObject("Deployment").metadata.annotations), /\+own/);
});

Deno.test("every external host is validated, an invalid one is omitted, and an IPv6 address gets /128", async () => {
  const { listObjects, getObject, problems } = await renderInMesh(
    buildExternalSpec(
      { host: "192.0.2.1", ip: "192.0.2.1", ports: TCP },
      { host: "not a host" },
      { host: "db.test", ip: "2001:db8::1", ports: TCP },
    ),
  );
  assert.match(problems.join(), /external\[1\]\.host/);
  assert.doesNotMatch(
    JSON.stringify(listObjects("ServiceEntry").map(({ spec }) => spec.hosts)),
    /not a host|"192\.0\.2\.1"/,
  );
  assert.deepEqual(getObject("NetworkPolicy").spec.egress.map(({ to }: Json) => to[0].ipBlock.cidr), [
    "192.0.2.1/32",
    "2001:db8::1/128",
  ]);
});

Deno.test("a port that is resolved from a Service keeps its protocol", async () => {
  const target = buildService("dns", [{ port: 53, targetPort: 5353, protocol: "UDP" }]);
  const { getObject } = await renderInMesh({ accessPolicy: { outbound: { rules: [{ application: "dns" }] } } }, [
    target,
  ]);
  assert.deepEqual(getObject("NetworkPolicy").spec.egress[0].ports, [{ port: 5353, protocol: "UDP" }]);
});

Deno.test("an unreadable token provider denies every path, and is reported", async () => {
  const result = await renderInMesh({
    idporten: { enabled: false, requestAuthentication: { enabled: true, secretName: "lost" } },
  });
  assert.deepEqual(findObject(result, "AuthorizationPolicy", "web-default-deny").spec.rules[0].to[0].operation.paths, [
    "*",
  ]);
  assert.match(result.problems.join(), /lost/);
  assert.deepEqual([result.listObjects("IDPortenClient"), result.listObjects("RequestAuthentication")], [[], []]);
});

Deno.test("a job mounts GCP credentials only with auth, and keeps its pod annotations and ports", async () => {
  const cloudSqlProxy = { connectionName: "a:b:c", serviceAccount: "sql@project.test", ip: "192.0.2.9" };
  const additionalPorts = [{ name: "metrics", port: 9090, protocol: "TCP" }];
  const { getObject } = await renderJobInMesh({
    gcp: { cloudSqlProxy },
    additionalPorts,
    prometheus: { port: 9090 },
    podSettings: { annotations: { a: "b" } },
  });
  const { metadata, spec } = getObject("Job").spec.template;
  assert.deepEqual(spec.volumes.map(({ name }: Json) => name), ["tmp"]);
  assert.partialDeepStrictEqual(metadata.annotations, { "a": "b", "prometheus.io/port": "9090" });
  assert.partialDeepStrictEqual(spec.containers[0].ports, [{ containerPort: 9090 }]);
});

Deno.test("a Routing serves its other routes when one target is missing, and allows every port of a target", async () => {
  const routes = [
    { pathPrefix: "/a", targetApp: "web" },
    { pathPrefix: "/b", targetApp: "web", port: 9000 },
    { pathPrefix: "/c", targetApp: "lost" },
  ];
  const additionalPorts = [{ name: "admin", port: 9000, protocol: "TCP" }];
  const result = await renderInMesh({ additionalPorts }, [buildRouting("shop", { hostname: "a.example.com", routes })]);
  assert.match(result.problems.join(), /lost/);
  const served = result.getObject("VirtualService").spec.http.flatMap(({ route = [] }: Json) => route);
  assert.deepEqual(served.map(({ destination }: Json) => destination.port.number), [8080, 9000]);
  const [{ ports }] = findObject(result, "NetworkPolicy", "paths-web-istio-ingress").spec.ingress;
  assert.deepEqual(ports.map(({ port }: Json) => port), [8080, 9000]);
});

Deno.test("the Secrets that a tenant may name in the gateways' namespace can be limited", async () => {
  const getProblems = async (secret: string) =>
    (await renderInMesh({ ingresses: [`a.example.com+${secret}`] }, [], ["--allowed-tls-secrets=team-*"])).problems;
  assert.deepEqual(await getProblems("team-a"), []);
  assert.match((await getProblems("admin")).join(), /--allowed-tls-secrets/);
});

Deno.test("a version label is always a valid label", async () => {
  await fc.assert(
    fc.property(
      fc.string({ maxLength: 90 }),
      (tag) => /^([a-z0-9]([\w.-]{0,61}[a-z0-9])?)?$/i.test(getVersionLabel(`web:${tag}`)),
    ),
    { seed: 1 },
  );
});

Deno.test("filesFrom generates one volume for each source, and one mount for each entry", async () => {
  const filesFrom = [
    { mountPath: "/a", configMap: "a.b", defaultMode: 256 },
    { mountPath: "/b/x", configMap: "a.b", subPath: "x" },
    { mountPath: "/c", secret: "keys" },
    { mountPath: "/d", emptyDir: "tmp" },
  ];
  const { volumes, containers: [{ volumeMounts }] } =
    (await renderInMesh({ filesFrom })).getObject("Deployment").spec.template.spec;
  assert.partialDeepStrictEqual(volumes, [
    { name: "tmp" },
    { name: "cm-a-b-edf6b007", configMap: { defaultMode: 256 } },
    { name: "sec-keys" },
  ]);
  assert.deepEqual(volumeMounts.map(({ name, subPath = "" }: Json) => name + subPath), [
    "tmp",
    "cm-a-b-edf6b007",
    "cm-a-b-edf6b007x",
    "sec-keys",
    "tmp",
  ]);
});

Deno.test("a name that the API server or Istio would reject is truncated, or else rejected with its field", async () => {
  const numericNameInputs = [buildApplication("shop", { replicas: 1 }, "2048"), PLAIN_NAMESPACE];
  assert.match((await renderObjects(numericNameInputs, [], 33)).problems.join(), /metadata\.name/);
  for (const length of [38, 39, 63]) {
    const { getObject } = await renderInMesh({ ingresses: ["example.com"] }, [], [], "a".repeat(length));
    const { name } = getObject("Gateway").metadata;
    assert.deepEqual([name.length, name.endsWith(hashHost("example.com")) || length > 38], [63, true]);
    assert.deepEqual(getObject("VirtualService").spec.gateways, [name]);
  }
  const scraped = (await renderInMesh({ prometheus: { port: "http" } })).getObject("Deployment");
  assert.equal(scraped.spec.template.metadata.annotations["prometheus.io/port"], "8080");
  assert.match((await renderInMesh({ prometheus: { port: "other" } })).problems.join(), /spec\.prometheus\.port/);
  const denyPolicy = (await renderObjects([
    buildGeneration1Application("shop", { authorizationSettings: { allowList: [""] } }),
    PLAIN_NAMESPACE,
  ])).getObject(
    "AuthorizationPolicy",
  );
  assert.doesNotMatch(JSON.stringify(denyPolicy.spec), /""/);
});

Deno.test("an international host name is served", async () => {
  const { getObject } = await renderInMesh({ ingresses: ["xn--bcher-kva.example.com"] });
  assert.deepEqual(getObject("Certificate").spec.dnsNames, ["xn--bcher-kva.example.com"]);
});

Deno.test("a valid but suspicious spec gets a warning, and an invalid spec is rejected", async () => {
  const callee = buildApplication("shop", { replicas: 1, ingresses: ["b.example.com"] }, "callee");
  const rows: [Json, RegExp][] = [
    [{ image: "registry.test/web:" }, /^InvalidApplication: spec\.image/],
    [{ readiness: { path: "/", port: "http" } }, /spec\.readiness\.port/],
    [{ replicas: { targetMemoryUtilization: 70 } }, /^RequestMissing/],
    [{ accessPolicy: { outbound: { rules: [{ application: "callee" }] } } }, /^OneSidedRule/],
    [{ ingresses: ["b.example.com"] }, /^HostDoubled: .*Routing/],
  ];
  for (const [spec, expected] of rows) assert.match((await renderInMesh(spec, [callee])).problems.join(), expected);
});
