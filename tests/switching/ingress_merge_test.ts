import assert from "../support/assert.ts";
import { applyAll, createRef, type Json, waitUntil } from "../support/mod.ts";
import { readState, runMigrationTest, testWithUpstream } from "./migration.ts";

const getMergeKey = (name: string) => `merge.ingress.kubernetes.io/${name}`;
const buildConfigMap = (name: string, data: Json) => ({ ...createRef("ConfigMap", "media", name), data });

function buildSource(
  name: string,
  config: string,
  { host = `${name}.example.com`, paths = 1, ...overrides }: Json = {},
): Json {
  const backend = { service: { name, port: { number: 80 } } };
  const buildPath = (_: unknown, index: number) => ({ path: `/${name}/${index}`, pathType: "Prefix", backend });
  const annotations = { [getMergeKey("config")]: config, ...overrides.annotations };
  return {
    kind: "Ingress",
    metadata: { namespace: "media", name, annotations, labels: overrides.labels },
    spec: {
      ingressClassName: annotations["kubernetes.io/ingress.class"] ? undefined : "merge",
      tls: overrides.secretName && [{ hosts: [host], secretName: overrides.secretName }],
      rules: [{ host, http: { paths: Array.from({ length: paths }, buildPath) } }],
    },
  };
}

const OBJECTS = [
  buildConfigMap("public", {
    ingressClassName: "alb",
    annotations: "example.com/scheme: public\nexample.com/port: 443\nexample.com/waf: yes\n",
    labels: '{"tier": "edge", "zone": "a"}',
    backend: "service: { name: missing, port: { name: http } }",
  }),
  buildConfigMap("wild", {
    annotations: "kubernetes.io/ingress.class: gce",
    "use-wildcard-tls": "true",
    "use-wildcard-tls-ignore": "own-tls in (yes)",
  }),
  buildConfigMap("bare", {}),
  buildSource("site", "public", { secretName: "site-tls" }),
  buildSource("uploads", "public", { host: "site.example.com", annotations: { [getMergeKey("priority")]: "+10" } }),
  buildSource("fallback", "public", { host: "", annotations: { [getMergeKey("priority")]: "-5" } }),
  buildSource("annotated", "public", { paths: 2, annotations: { "kubernetes.io/ingress.class": "merge" } }),
  buildSource("video", "public", { paths: 3, secretName: "site-tls" }),
  buildSource("large", "public", { paths: 8 }),
  buildSource("ignored", "public", { annotations: { "example.com/skip": "" } }),
  buildSource("one", "wild", { host: "one.a.example.com", secretName: "dropped" }),
  buildSource("two", "wild", { host: "two.b.example.com" }),
  buildSource("own", "wild", { host: "own.c.example.com", labels: { "own-tls": "yes" }, secretName: "own-tls" }),
  buildSource("lone", "bare"),
  buildSource("leaver", "bare"),
  buildSource("early", "absent"),
];

testWithUpstream("TEST_INGRESS_MERGE", "from ingress-merge to Portico and back", [], async ({ binary, cluster }, t) => {
  await cluster.createNamespace("media");
  await applyAll(cluster, OBJECTS);
  const listResults = async () =>
    (await cluster.list("Ingress")).filter(({ metadata }) => metadata.annotations[getMergeKey("result")]);
  const listResultsWithSource = async (name: string) =>
    (await listResults()).filter(({ spec }) => JSON.stringify(spec.rules ?? []).includes(`"/${name}/0"`));
  const waitUntilServed = (name: string, check = (_: Json): unknown => true) =>
    waitUntil(async () => {
      const [result] = await listResultsWithSource(name);
      return result !== undefined && check(result) !== false && result;
    });
  const listDuplicates = async () =>
    (await Promise.all(OBJECTS.map(({ metadata }) => listResultsWithSource(metadata.name)))).flatMap((all) =>
      all.slice(1)
    );
  const waitUntilRemoved = (name: string) =>
    waitUntil(async () => assert.deepEqual(await listResultsWithSource(name), []));
  const assertAddressCopied = async (name: string, ip: string) => {
    await cluster.putStatus(await waitUntilServed(name), { loadBalancer: { ingress: [{ ip }] } });
    await cluster.waitFor(buildSource(name, ""), ({ status }) => status.loadBalancer.ingress?.[0].ip === ip);
  };

  await runMigrationTest(t, {
    cluster,
    flags: ["--ingress-max-slots=6", "--ingress-watch-ignore=example.com/skip"],
    getUpstreamCommand: (kubeconfig) => [binary, `--kubeconfig=${kubeconfig}`, "--metrics-addr=0"],
    porticoFlags: ["--controllers=ingress-merge"],
    readState: () => readState(cluster, ["Ingress"]),
    async assertConverged() {
      // If its cache is stale, the upstream controller creates a duplicate result and later uses either one at random.
      const found = await listDuplicates();
      for (const duplicate of found) await cluster.remove(duplicate);
      assert.deepEqual(found, []);
      for (const name of ["site", "large", "one", "lone"]) await waitUntilServed(name);
    },
    async edit() {
      const data = { annotations: "example.com/scheme: internal", labels: "tier: edge", backend: null };
      await cluster.patch(buildConfigMap("public", {}), { data });
      await waitUntilServed("site", ({ metadata, spec }) => {
        assert.deepEqual([metadata.annotations["example.com/scheme"], spec.defaultBackend], ["internal", undefined]);
        assert.deepEqual([metadata.annotations["example.com/waf"], metadata.labels], [undefined, { tier: "edge" }]);
      });
      await cluster.patch(buildSource("leaver", ""), { spec: { ingressClassName: "nginx" } });
      await waitUntilRemoved("leaver");
      await cluster.remove(buildSource("two", ""));
      await waitUntilServed("one", ({ spec }) => assert.deepEqual(spec.tls[0].hosts, ["*.a.example.com"]));
      await applyAll(cluster, [
        buildConfigMap("absent", {}),
        buildSource("joiner", "bare"),
        buildSource("big", "public", { paths: 6 }),
      ]);
      for (const name of ["early", "joiner", "big"]) await waitUntilServed(name);
      await assertAddressCopied("site", "192.0.2.1");
      assert.deepEqual(await listDuplicates(), []);
    },
    async editAfterRollback() {
      await cluster.remove(buildSource("joiner", ""));
      await waitUntilRemoved("joiner");
      await cluster.apply(buildSource("late", "absent"));
      const { metadata } = await waitUntilServed("early");
      await waitUntilServed("late", (result) => result.metadata.uid === metadata.uid);
      await assertAddressCopied("big", "192.0.2.2");
    },
  });
});
