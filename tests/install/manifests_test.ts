/** Tests the output of `portico manifests`, without a cluster. */
import assert from "../support/assert.ts";
import * as fc from "fast-check";
import { loadAll } from "js-yaml";
import { registry } from "../../controllers/registry.ts";
import { COMMANDS } from "../../lib/cli/mod.ts";
import { parseArguments } from "../../lib/cli/parser.ts";
import { resolveInvocation } from "../../lib/cli/selection.ts";
import { getDefaultName } from "../../lib/install/identity.ts";
import { buildRoles } from "../../lib/install/roles.ts";
import { getManifests, type Json, runPortico } from "../support/mod.ts";
import { expandContainer, getContainer } from "./pods.ts";

const PROXY = ["--controllers=httpproxy", "--service-name=ingress/envoy"];
const ALL = ["--controllers=all", "--service-name=ingress/envoy"];
const MERGE = ["--controllers=ingress-merge"];

const filterByKind = (objects: Json[], expectedKind: string): Json[] =>
  objects.filter(({ kind }) => kind === expectedKind);
const findDeployment = (objects: Json[]): Json => filterByKind(objects, "Deployment")[0];

/** Returns one line for each rule of each role in `objects`. */
function listRules(objects: Json[]): string[] {
  return objects.flatMap(({ metadata: { namespace = "*" }, rules = [] }) =>
    rules.map(({ resources, resourceNames, verbs }: Json) =>
      `${namespace} ${resources}${resourceNames ? `[${resourceNames}]` : ""}: ${verbs.join(" ")}`
    )
  );
}

function parseRunSettings(args: string[], env: Record<string, string>): Json {
  const { command, flags } = parseArguments(args, COMMANDS, registry, () => {})!;
  const { options, controllers } = resolveInvocation(command, registry, { flags, getEnv: (name) => env[name] }, []);
  // Functions, such as parsed selectors, cannot be compared.
  return JSON.parse(JSON.stringify([
    { ...options, metricsAddr: undefined, healthProbeBindAddress: undefined },
    controllers.map(({ name, options }) => ({ name, options })),
  ]));
}

Deno.test("the pod reads the settings that were provided, from flags and variables, with nothing expanded", async () => {
  const args = [
    ...ALL,
    "--global-dns-catalog-id=$(NGROK_API_KEY)$$x$",
    "--propagated-labels=a,b",
    "--propagated-labels=c",
    "--prune-leftovers",
    "--cname-for-hostname=false",
    "--zap-log-level=error",
    "--election-id=ours",
  ];
  const env = { CP_INGRESS_CLASS_NAME: "$(CP_X)$$", PORTICO_INGRESS_WATCH_IGNORE: "a,b", NGROK_API_KEY: "key" };
  const container = getContainer(findDeployment(await getManifests([...args, "-n", "edge", "--image=own:1"], { env })));
  const pod = expandContainer(container, { "portico-credentials": { NGROK_API_KEY: "key" } });
  assert.deepEqual(parseRunSettings(pod.args, pod.env), parseRunSettings(["run", ...args], env));
  assert.equal(container.image, "own:1");
  assert(!pod.args.includes("--controllers=all"));
});

Deno.test("a credential is referred to and never printed, and notes say what must exist", async () => {
  const args = ["manifests", "--controllers=ngrok", "--watch-namespace=shop", "--credentials-secret=ngrok"];
  const { code, stdout, stderr } = await runPortico(args, { env: { NGROK_API_KEY: "hunter2" } });
  assert.equal(code, 0);
  assert(!(stdout + stderr).includes("hunter2"));
  assert.deepEqual(getContainer(findDeployment(loadAll(stdout))).env, [
    { name: "NGROK_API_KEY", valueFrom: { secretKeyRef: { name: "ngrok", key: "NGROK_API_KEY", optional: false } } },
  ]);
  assert.match(stderr, /placeholder[^]*must exist: shop\n.*Secret portico-system\/ngrok has the key NGROK_API_KEY/);
});

Deno.test("machine-specific flags are not passed to the pod, and listeners keep their ports", async () => {
  const local = ["--kubeconfig=/home/me/config", "--context=prod", "--health-probe-bind-address=127.0.0.1:9001"];
  const objects = await getManifests([...MERGE, ...local, "--metrics-bind-address=192.0.2.1:8180", "--logtostderr"]);
  assert.partialDeepStrictEqual(getContainer(findDeployment(objects)), {
    ports: [{ name: "metrics", containerPort: 8180 }, { name: "probes", containerPort: 9001 }],
    readinessProbe: { httpGet: { path: "/readyz", port: "probes" } },
    livenessProbe: { httpGet: { path: "/healthz", port: "probes" } },
  });
  assert.deepEqual(
    getContainer(findDeployment(objects)).args,
    ["run", ...MERGE, "--metrics-addr=:8180", "--health-probe-bind-address=:9001"],
  );
  assert.equal(filterByKind(objects, "Service")[0].spec.ports[0].port, 8180);
});

Deno.test("metrics on loopback stay there, and a listener that is off gets no probe", async () => {
  const objects = await getManifests([...MERGE, "--metrics-addr=localhost:8080", "--health-probe-bind-address=0"]);
  const { args, ports, readinessProbe, livenessProbe } = getContainer(findDeployment(objects));
  assert.deepEqual(args.slice(2), ["--metrics-addr=127.0.0.1:8080", "--health-probe-bind-address=0"]);
  assert.deepEqual(
    [ports, readinessProbe, livenessProbe, filterByKind(objects, "Service")],
    [[], undefined, undefined, []],
  );
});

Deno.test("settings that no pod could start with are rejected", async () => {
  for (const flag of ["--metrics-addr=:8081", "--lease-duration=10ms", "--name=9lives", "--image=a b"]) {
    const { code, stdout, stderr } = await runPortico(["manifests", ...MERGE, flag]);
    assert.deepEqual([code, stdout], [2, ""]);
    assert(stderr.includes(flag.split("=")[0]!), stderr);
  }
});

Deno.test("without leader election there is never a second pod, nor a permission on Leases", async () => {
  const objects = await getManifests([...MERGE, "--leader-election=false"]);
  assert.partialDeepStrictEqual(findDeployment(objects).spec, { replicas: 1, strategy: { type: "Recreate" } });
  assert.deepEqual(filterByKind(objects, "PodDisruptionBudget"), []);
  assert.doesNotMatch(listRules(objects).join(), /leases/);
});

Deno.test("permissions follow the flags, and under --watch-namespace none is cluster-wide", async () => {
  const args = [...PROXY, "--crds=DNSEndpoint", "--watch-namespace=shop", "--allowed-dns-namespaces=dns"];
  const rules = listRules(await getManifests([...args, "--leader-election-namespace=ingress", "--election-id=lease"]));
  const claims = [
    "applications",
    "certificates",
    "domains",
    "gateways",
    "httproutes",
    "ingresses",
    "routings",
    "tlsedges",
  ];
  assert.deepEqual(
    rules.sort(),
    [
      ...claims.map((plural) => `shop ${plural}: get list watch`),
      "dns dnsendpoints: get list watch create patch delete",
      "dns events: create patch",
      "ingress leases: create list watch",
      "ingress leases[lease]: get patch",
      "ingress services[envoy]: get list watch",
      "shop dnsendpoints: get list watch create patch delete",
      "shop events: create patch",
      "shop httpproxies/finalizers: update",
      "shop httpproxies: get list watch patch",
    ].sort(),
  );
});

Deno.test("an installation contains no CRD, no namespace but its own, and no permission to list every Secret", async () => {
  const objects = await getManifests(ALL);
  assert.deepEqual(filterByKind(objects, "CustomResourceDefinition"), []);
  assert.deepEqual(filterByKind(objects, "Namespace").map(({ metadata }) => metadata.name), ["portico-system"]);
  assert.deepEqual(listRules(objects).filter((rule) => /^\* secrets/.test(rule) && rule !== "* secrets: get"), []);
});

Deno.test("--crds-only needs no settings, and prints a List even when it is empty", async () => {
  assert.deepEqual(await getManifests(["--controllers=httpproxy", "--crds-only"]), []);
  const kinds = (await getManifests(["--controllers=all", "--crds-only"])).map(({ kind }) => kind);
  assert.deepEqual([...new Set(kinds)], ["CustomResourceDefinition"]);
});

Deno.test("installations with different shards, names or namespaces have only a Namespace in common", async () => {
  const shards = [PROXY, MERGE, [...PROXY, "--watch-namespace=a"], [...PROXY, "-n", "other"], [...PROXY, "--name=own"]];
  const objects = (await Promise.all(shards.map((args) => getManifests(args)))).flat();
  const titles = objects.filter(({ kind }) => kind !== "Namespace")
    .map(({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`);
  assert.equal(new Set(titles).size, titles.length);
});

const arbitrarySubset = <T>(...values: T[]) => fc.subarray(values);

Deno.test("a default name is a valid Service name, and is unique to its shard", async () => {
  const shard = fc.tuple(
    arbitrarySubset(...new Set(registry.map(({ watch }) => watch.name)), "x".repeat(30)),
    arbitrarySubset("a", "b"),
  );
  await fc.assert(
    fc.property(shard, shard, ([controllers, namespaces], other) => {
      const name = getDefaultName(controllers, namespaces.toReversed());
      assert.match(name, /^[a-z][-a-z0-9]{0,61}[a-z0-9]$/);
      assert.equal(
        name === getDefaultName(...other),
        JSON.stringify([controllers, namespaces]) === JSON.stringify(other),
      );
    }),
    { seed: 1, numRuns: 1000 },
  );
});

Deno.test("roles allow exactly the requested permissions", async () => {
  const permission = fc.record({
    apiGroup: fc.constant(""),
    resource: fc.constantFrom("pods", "services"),
    verbs: arbitrarySubset("get", "patch", "*"),
    name: fc.constantFrom(undefined, "web"),
    namespaces: fc.option(arbitrarySubset("a", "b"), { nil: undefined }),
  });
  const request = fc.tuple(
    fc.constantFrom("get", "patch", "delete"),
    fc.constantFrom("web", "db"),
    fc.constantFrom("a", "b", "c"),
  );
  await fc.assert(
    fc.property(fc.array(permission), request, (permissions, [verb, object, namespace]) => {
      const isAllowed = ({ resource, verbs, name = object, namespaces = [namespace] }: Json) =>
        resource === "pods" && (verbs.includes(verb) || verbs.includes("*")) && name === object &&
        namespaces.includes(namespace);
      const roles: Json[] = buildRoles(permissions, { name: "portico", namespace: "home" });
      const granted = roles.flatMap(({ metadata, rules = [] }) =>
        rules.map(({ resources: [resource], verbs, resourceNames }: Json) => (
          { resource, verbs, name: resourceNames?.[0], namespaces: metadata.namespace && [metadata.namespace] }
        ))
      );
      assert.equal(granted.some(isAllowed), permissions.some(isAllowed));
    }),
    { seed: 1, numRuns: 1000 },
  );
});
