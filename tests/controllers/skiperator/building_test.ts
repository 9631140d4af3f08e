/** Tests the objects that are generated for a generation 1 Application, and its validation, without a cluster. */
import * as fc from "fast-check";
import { watch } from "../../../controllers/skiperator/application/mod.ts";
import { applicationSpecSchema } from "../../../controllers/skiperator/api/application.ts";
import { hashHost } from "../../../controllers/skiperator/resources/names.ts";
import { isDnsLabel, parseQuantity, Service } from "../../../lib/kube/mod.ts";
import { child } from "../../../lib/mod.ts";
import assert from "../../support/assert.ts";
import type { Json } from "../../support/mod.ts";
import {
  buildApplication,
  buildGeneration1Application,
  GCP,
  GCP_SETTINGS,
  getMainContainer,
  IGNORE_LABELS,
} from "./fixtures.ts";
import { MESH_NAMESPACE, PLAIN_NAMESPACE, renderObjects, type RenderResult } from "./render.ts";

interface Scenario {
  flags?: string[];
  minorVersion?: number;
  /** Additional objects in the cluster. */
  others?: Json[];
  istio?: boolean;
  /** The spec of the Service `db`. */
  target?: Json;
}

function renderApplication(
  spec: Json,
  { flags, minorVersion, others = [], istio, target }: Scenario = {},
): Promise<RenderResult> {
  const service = target ? [{ apiVersion: "v1", kind: "Service", metadata: { name: "db" }, spec: target }] : [];
  const specWithRequests = { resources: { requests: { cpu: "1" } }, ...spec };
  const clusterObjects = [
    istio ? MESH_NAMESPACE : PLAIN_NAMESPACE,
    { apiVersion: "v1", ...GCP_SETTINGS },
    ...service,
    ...others,
  ];
  return renderObjects([buildGeneration1Application("shop", specWithRequests), ...clusterObjects], flags, minorVersion);
}

const buildExternalSpec = (...external: Json[]) => ({ accessPolicy: { outbound: { external } } });
const FULL_SPEC = {
  ingresses: ["a.example.com"],
  gcp: GCP,
  prometheus: { port: 8080 },
  ...buildExternalSpec({ host: "b.test" }),
};

Deno.test("a host's hash is unsigned 64-bit FNV-1 without leading zeros", () => {
  assert.deepEqual(
    ["example.com", "foo.com", "app.skip.statkart.no"].map(hashHost),
    ["56cd7aa901014e78", "3a90cb5d70dc06a", "a015b884ef1ba028"],
  );
});

Deno.test("replicas determines the replica count, the autoscaler and the disruption budget", async () => {
  const rows = [
    [undefined, 2, [2, 5], "50%"],
    [3, 3, undefined, "50%"],
    [1, 1, undefined, 0],
    [0, 0, undefined, 0],
    [{ MIN: 1 }, 1, [1, 5], 0],
    [{ min: 10 }, 10, undefined, "50%"],
    [{ max: 0 }, 2, undefined, "50%"],
    [{ min: 0 }, 0, undefined, 0],
  ];
  for (const [replicas, ...expected] of rows) {
    const { getObject } = await renderApplication({ replicas });
    const range = getObject("HorizontalPodAutoscaler")?.spec;
    assert.deepEqual([
      getObject("Deployment").spec.replicas,
      range && [range.minReplicas, range.maxReplicas],
      getObject("PodDisruptionBudget").spec.minAvailable,
    ], expected);
  }
});

Deno.test("the scrape annotation formats a port as Skiperator does, so that a takeover restarts no pod", async () => {
  for (
    const [port, expected] of [["main", "8080"], ["09090", "9090"]]
  ) {
    const { template } =
      (await renderApplication({ prometheus: { port } }, { istio: true })).getObject("Deployment").spec;
    assert.equal(template.metadata.annotations["prometheus.io/port"], expected);
  }
});

Deno.test("the eviction policy is set only if the API server supports it", async () => {
  for (const [minorVersion, policy] of [[26, undefined], [27, "AlwaysAllow"]] as const) {
    assert.equal(
      (await renderApplication({}, { minorVersion })).getObject("PodDisruptionBudget").spec.unhealthyPodEvictionPolicy,
      policy,
    );
  }
});

Deno.test("the error for invalid input names the field and value, and no change is planned", async () => {
  const port = (name: string, port: number, protocol = "TCP") => ({ name, port, protocol });
  const rows: [Json, string][] = [
    ...["3", -1, 1.5, [1], { min: "1" }, { targetCpuUtilization: -1 }, { mni: 1 }].map((replicas): [Json, string] => [
      { replicas },
      `spec.replicas: ${JSON.stringify(replicas)}`,
    ]),
    ...["*.example.com", "A.com", "a.com:80", "test", ""].map((host): [Json, string] => [
      { ingresses: [host] },
      `InvalidApplication: spec.ingresses[0]: "${host}"`,
    ]),
    [{ image: undefined }, "spec.image is required"],
    [{ port: 70000 }, "spec.port: 70000"],
    [{ priority: "top" }, 'spec.priority is "top", but must be one of'],
    [{ command: "run" }, "spec.command is a string, but must be a list"],
    [{ command: Array(1001).fill("x") }, "has more than 1000 items"],
    [{ labels: { team: "a b" } }, 'has "a b"'],
    [{ resourceLabels: { Pod: { "a b": "c" } } }, "spec.resourceLabels.Pod"],
    [{ additionalPorts: [port("http", 1)] }, 'spec.additionalPorts[0].name: "http"'],
    [{ additionalPorts: [port("again", 8080)] }, 'spec.additionalPorts[0].port: "8080/TCP"'],
    [{ filesFrom: [{ mountPath: "/a" }] }, 'spec.filesFrom[0]: {"mountPath":"/a"}'],
    [{ filesFrom: [{ mountPath: "/tmp", emptyDir: "a" }] }, 'spec.filesFrom[0].mountPath: "/tmp"'],
    [{ env: [{ name: "A", valueFrom: {} }] }, 'spec.env[0]: "A"'],
    [{ resources: { limits: { cpu: "500m" }, requests: { cpu: 1 } } }, "spec.resources.requests.cpu: 1"],
    [{ env: [{ name: "A", valueFrom: { fieldRef: { fieldPath: "name" } } }] }, 'fieldRef.fieldPath: "name"'],
    [{ env: [{ name: "A", valueFrom: { secretKeyRef: { key: "k" } } }] }, '{"key":"k"} has no name'],
    [{ env: [{ name: "A", value: 1234 }] }, "spec.env[0].value is (masked), but must be a string"],
    [{ resources: { limits: { CPU: 1 } } }, 'has "CPU"'],
    [{ resources: { limits: { memory: "1GB" } } }, 'has "1GB"'],
    [{ liveness: { path: "/", port: "not a port" } }, 'spec.liveness.port: "not a port"'],
    [{ accessPolicy: { inbound: { rules: [{ application: "*" }] } } }, 'rules[0].application: "*"'],
    [
      buildExternalSpec({ host: "https://a.test" }),
      'ServiceEntryError: spec.accessPolicy.outbound.external[0].host: "https:',
    ],
    [buildExternalSpec({ host: "a.test", ip: "1.2.3" }), 'external[0].ip: "1.2.3"'],
    [{ prometheus: { port: "a_long_name" } }, 'spec.prometheus.port: "a_long_name"'],
    [{ replicas: JSON.parse("[".repeat(99) + "]".repeat(99)) }, "spec nests deeper"],
    [buildExternalSpec({ host: "db.team.svc.cluster.local." }), "lies inside the cluster"],
    [buildExternalSpec({ host: "db.team.svc.Cluster.local" }), "lies inside the cluster"],
    [buildExternalSpec({ host: "a.test", ip: "10.0.0.1" }, { host: "a.test", ip: "10.0.0.2" }), "more than one ip"],
    [
      buildExternalSpec({ host: "a.test" }, { host: "a.test", ports: [port("web", 443, "HTTP")] }),
      "443 as HTTPS and HTTP",
    ],
  ];
  const mismatches = [];
  for (const [spec, expected] of rows) {
    const { objects, problems } = await renderApplication(spec);
    if (!problems.join().includes(expected) || objects.length > 0) mismatches.push(`${expected} is not in ${problems}`);
  }
  assert.deepEqual(mismatches, []);
});

Deno.test("nothing is generated for an Application with an unknown field", async () => {
  const { objects, problems } = await renderApplication({ podSettings: { later: true } });
  assert.match(problems.join(), /spec\.podSettings\.later/);
  assert.deepEqual(objects, []);
});

Deno.test("any value in any field is accepted or reported, and never throws", async () => {
  const fields = Object.keys((applicationSpecSchema as Json).entries);
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...fields), fc.jsonValue({ maxDepth: 3 }), async (field, value) => {
      const { getObject, problems } = await renderApplication({ [field]: value });
      assert(getObject("Deployment") || problems.some((problem) => problem.includes(`spec.${field}`)));
    }),
    { seed: 1, numRuns: 400 },
  );
});

Deno.test("a failed write is an Error, but Stalled only if it is not retryable", () => {
  for (const [state, type] of [["reconciling", "Reconciling"], ["stalled", "Stalled"]] as const) {
    const step = {
      kind: "Service",
      type: Service,
      name: "shop/web",
      result: "failed",
      error: "No",
      origin: child(Service, { metadata: { name: "web" } }),
    } as const;
    const readiness = { state, reason: "ControllerFault", message: "No" };
    const outcome = { steps: [step], succeeded: false, problems: [], readiness, progress: undefined };
    assert.partialDeepStrictEqual(watch.getStatuses!(buildApplication("shop"), outcome, undefined)[0]?.status, {
      controllers: { Service: { status: "Error", message: "No" } },
      conditions: [{ type, status: "True" }],
    });
  }
});

Deno.test("a preview reports a missing Namespace if the output depends on its Istio labels", async () => {
  const renderWithoutNamespace = (spec: Json) =>
    renderObjects([buildGeneration1Application("shop", { replicas: 1, ...spec })]);
  assert.deepEqual((await renderWithoutNamespace({})).problems, []);
  assert.match((await renderWithoutNamespace({ prometheus: { port: 8080 } })).problems.join(), /^NamespaceMissing/);
});

Deno.test("quantities are compared by numeric value", () => {
  assert.deepEqual(["100m", "1Ki", "2k", "1e3", 3, ".5G"].map(parseQuantity), [0.1, 1024, 2000, 1000, 3, 5e8]);
});

Deno.test("empty inbound rules allow no peer, and an empty label map does not select every namespace", async () => {
  assert.equal(
    (await renderApplication({ accessPolicy: { inbound: { rules: [] } } })).getObject("NetworkPolicy"),
    undefined,
  );
  const closed = await renderApplication(
    { accessPolicy: { inbound: { rules: [] }, outbound: { rules: [{ application: "db" }] } } },
    { target: { selector: { app: "db" }, ports: [{ port: 1 }] } },
  );
  const { policyTypes, ingress } = closed.getObject("NetworkPolicy").spec;
  assert.deepEqual([policyTypes, ingress], [["Ingress", "Egress"], undefined]);
  const rules = [{ application: "a", namespacesByLabel: {} }, { application: "b", namespacesByLabel: { tier: "x" } }];
  const { from } =
    (await renderApplication({ accessPolicy: { inbound: { rules } } })).getObject("NetworkPolicy").spec.ingress[0];
  assert.deepEqual(from.map((peer: Json) => peer.namespaceSelector.matchLabels), [
    { "kubernetes.io/metadata.name": "shop" },
    { tier: "x" },
  ]);
});

Deno.test("egress to a headless Service that lists no ports reaches its pods on any port", async () => {
  const spec = { accessPolicy: { outbound: { rules: [{ application: "db" }] } } };
  const [rule] =
    (await renderApplication(spec, { target: { selector: { app: "db" } } })).getObject("NetworkPolicy").spec.egress;
  assert.deepEqual([rule.to[0].podSelector, rule.ports], [{ matchLabels: { app: "db" } }, undefined]);
});

Deno.test("an external host may end in a dot", async () => {
  assert.deepEqual(
    (await renderApplication(buildExternalSpec({ host: "a.test." }))).getObject("ServiceEntry").spec.hosts,
    ["a.test."],
  );
});

/** Returns the environment that the kubelet computes from `env`, with references expanded. */
function expandEnvironment(env: Json[]): Map<string, string> {
  const values = new Map<string, string>();
  for (const { name, value = "" } of env) {
    const expandReference = (match: string, other: string) => match === "$$" ? "$" : values.get(other) ?? match;
    values.set(name, value.replace(/\$\$|\$\((.*?)\)/g, expandReference));
  }
  return values;
}

Deno.test("a duplicate variable is written once, and the container's environment is unchanged", async () => {
  const fragments = fc.array(fc.constantFrom("x", "y", "$(A)", "$(B)", "$", "$(", ")"), { maxLength: 4 });
  const variable = fc.record({ name: fc.constantFrom("A", "B", "C"), value: fragments.map((parts) => parts.join("")) });
  await fc.assert(
    fc.asyncProperty(fc.array(variable, { minLength: 1 }), async (env) => {
      const { getObject, problems } = await renderApplication({ env });
      const written = getMainContainer(getObject("Deployment")).env;
      const [expected, actual] = [expandEnvironment(env), expandEnvironment(written)];
      assert.equal(actual.size, written.length);
      for (const [name, value] of expected) assert.equal(actual.get(name), value);
      assert.equal(problems.join().startsWith("VariableRepeated"), expected.size < env.length);
    }),
    { seed: 1, numRuns: 200 },
  );
  const env = [{ name: "GOOGLE_APPLICATION_CREDENTIALS", value: "/own.json" }];
  const written = getMainContainer((await renderApplication({ env, gcp: GCP })).getObject("Deployment")).env;
  assert.match(written.map(({ value }: Json) => value).join(), /^[^,]+gcp-ksa[^,]+$/);
});

Deno.test("a host is internal only if it ends in an internal domain, and a repeated one counts once", async () => {
  const hosts = ["a.skip.statkart.no.example.com", "a.skip.statkart.no"];
  const { listObjects, getObject } = await renderApplication({ ingresses: [...hosts, ...hosts] });
  assert.deepEqual(listObjects("Gateway").map(({ spec }) => `${spec.servers[0].hosts} ${spec.selector.app}`).sort(), [
    "a.skip.statkart.no istio-ingress-internal",
    "a.skip.statkart.no.example.com istio-ingress-external",
  ]);
  assert.deepEqual(getObject("VirtualService").spec.hosts, hosts);
});

Deno.test("external entries for one host are merged", async () => {
  const ports = [{ name: "https", port: 8443, protocol: "HTTPS" }, { name: "db", port: 5432, protocol: "TCP" }];
  const { listObjects } = await renderApplication(
    buildExternalSpec({ host: "a.test" }, { host: "a.test", ip: "10.0.0.1", ports }, { host: "a.test" }),
  );
  assert.deepEqual(
    listObjects("ServiceEntry").map(({ spec }) => [spec.addresses, spec.ports.map(({ name }: Json) => name)]),
    [
      [["10.0.0.1"], ["https", "https-8443", "db"]],
    ],
  );
});

Deno.test("an address for another tenant's host is not exported, nor is any under --export-service-entries=false", async () => {
  const getExportTo = async (scenario: Scenario) =>
    (await renderApplication(buildExternalSpec({ host: "a.test", ip: "10.0.0.1" }), scenario)).getObject("ServiceEntry")
      .spec.exportTo;
  assert.deepEqual(await getExportTo({}), [".", "istio-system", "istio-gateways"]);
  assert.deepEqual(await getExportTo({ others: [buildApplication("other", { ingresses: ["a.test"] })] }), ["."]);
  assert.deepEqual(await getExportTo({ flags: ["--export-service-entries=false"] }), ["."]);
});

Deno.test("every kind gets its labels except the ignore label, and an unknown kind is only a warning", async () => {
  const kinds = (await renderApplication(FULL_SPEC)).objects.map(({ kind }) => kind);
  const resourceLabels = { ...Object.fromEntries(kinds.map((kind) => [kind, { kind }])), Typo: { "a b": "c" } };
  const { objects, problems } = await renderApplication({
    ...FULL_SPEC,
    labels: { constructor: "x", ...IGNORE_LABELS },
    resourceLabels,
  });
  assert.equal(new Set(kinds).size, 14);
  for (const { kind, metadata } of objects) assert.partialDeepStrictEqual(metadata.labels, { constructor: "x", kind });
  assert.doesNotMatch(JSON.stringify(objects), /\/ignore/);
  assert.match(problems.join(), /^MistypedLabel: .*"Typo"/);
});

Deno.test("a new Deployment selects by app alone, which no label overrides", async () => {
  const { getObject, problems } = await renderApplication({ labels: { app: "other", team: "a" } });
  const { selector, template } = getObject("Deployment").spec;
  assert.deepEqual([selector, template.metadata.labels], [{ matchLabels: { app: "web" } }, { app: "web", team: "a" }]);
  assert.match(problems.join(), /^ReservedLabel/);
});

Deno.test("each source gets one volume with a valid name, which is the source's name if possible", async () => {
  const source = fc.tuple(
    fc.constantFrom("configMap", "secret", "emptyDir", "persistentVolumeClaim"),
    fc.constantFrom("plain", "tmp", "gcp-ksa", "a.b", "x".repeat(70)),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(source), async (sources) => {
      const filesFrom = sources.map(([type, name], index) => ({ mountPath: `/${index}`, [type]: name }));
      const deployment = (await renderApplication({ filesFrom, gcp: GCP })).getObject("Deployment");
      const { volumes } = deployment.spec.template.spec;
      const names = new Set<string>(volumes.map(({ name }: Json) => name));
      assert.deepEqual([names.size, volumes.length], Array(2).fill(new Set(sources.map(String)).size + 2));
      assert(names.values().every(isDnsLabel));
      assert.equal(names.has("plain"), sources.some(([, name]) => name === "plain"));
      for (const [index, [type, name]] of sources.entries()) {
        const body =
          volumes.find((volume: Json) =>
            volume.name === getMainContainer(deployment).volumeMounts[index + 1].name
          )[type];
        assert(type === "emptyDir" ? body : Object.values(body).includes(name));
      }
    }),
    { seed: 1, numRuns: 100 },
  );
});

Deno.test("flags override every Kartverket-specific default", async () => {
  const flags = [
    "--gateway-namespace=edge",
    "--external-gateway-labels=istio=public",
    "--internal-gateway-labels=istio=private, tier=2",
    "--internal-domains=.Example.com",
    "--cluster-issuer=letsencrypt",
    "--istio-namespace=mesh",
    "--image-pull-secret=pull",
    "--priority-class-prefix=apps-",
    "--run-as-user=1000",
    "--scraper-namespace=monitoring",
    "--scraper-labels=app=prometheus",
    "--service-monitor-labels=release=prometheus",
  ];
  const { objects, listObjects } = await renderApplication(
    { ...FULL_SPEC, ingresses: ["a.example.com", "a.example.net"] },
    { flags },
  );
  assert.doesNotMatch(
    JSON.stringify(objects),
    /istio-(gateways|ingress|system)|cluster-issuer|github|skip-|grafana|primary|\b150\b/,
  );
  assert.deepEqual(listObjects("Gateway").map(({ spec }) => spec.selector), [
    { istio: "private", tier: "2" },
    { istio: "public" },
  ]);
});
