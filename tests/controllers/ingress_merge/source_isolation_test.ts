import assert from "node:assert/strict";
import * as fc from "fast-check";
import { admitSources } from "../../../controllers/ingress_merge/admission.ts";
import { readConfig } from "../../../controllers/ingress_merge/config.ts";
import { findMissingAnnotations } from "../../../controllers/ingress_merge/protection.ts";
import { buildResult } from "../../../controllers/ingress_merge/result.ts";
import { compareMergeOrder, readSource } from "../../../controllers/ingress_merge/source.ts";
import type { Json } from "../../support/mod.ts";
import { buildBackend, buildConfigMap, buildSource, getRoutes, PRIORITY } from "./fixtures.ts";

const ALB = { ingressClassName: "alb" };
const IMPLEMENTATION_SPECIFIC = "ImplementationSpecific";

function buildRouteSource(
  name: string,
  priority: number,
  host: string,
  path: string,
  pathType = "Prefix",
  overrides: Json = {},
) {
  const rules = [{
    host: host || undefined,
    http: { paths: [{ path, pathType, backend: buildBackend(name), ...overrides }] },
  }];
  return readSource(buildSource("ns", name, { rules, annotations: { [PRIORITY]: String(priority) } }));
}

/**
 * Merges `sources` with the ConfigMap `data`. They are members if the result `live` is provided, and otherwise
 * candidates.
 */
function mergeSources(sources: Json[], data: Json, live?: Json) {
  const { config } = readConfig(buildConfigMap("ns", data), "merge");
  const bucket = { name: "lb-0", capacity: 45, sources, live };
  const { buckets, candidates, problems } = live
    ? admitSources([bucket], [], config)
    : admitSources([], sources, config);
  const merged = buildResult(
    buckets[0] ?? { ...bucket, sources: candidates },
    config,
    { namespace: "ns", name: "lb" },
    "m",
  );
  const result = JSON.parse(JSON.stringify(merged?.result ?? { spec: {} }));
  return {
    result,
    services: (result.spec.rules ?? []).flatMap(({ http }: Json) => http?.paths ?? [])
      .map(({ backend }: Json) => backend.service.name),
    reasons: [...problems, ...merged?.problems ?? []].map(({ reason, about }) => `${reason} ${about?.metadata.name}`),
  };
}

const buildUpstreamResult = (sources: Json[]) => ({
  metadata: {},
  spec: {
    rules: Array.from(
      Map.groupBy(sources.flatMap(({ rules }) => rules), ({ host }: Json) => host),
      ([host, rules]) => ({ host, http: { paths: rules.flatMap(({ http }: Json) => http.paths) } }),
    ),
  },
});

Deno.test("annotations that restrict access are recognized for each common ingress controller", () => {
  const isRestricted = (key: string, value: string, result = {}) =>
    findMissingAnnotations(buildSource("ns", "a", { annotations: { [key]: value } }), result).limiting.length > 0;
  for (
    const [key, value = "x"] of [
      ["nginx.ingress.kubernetes.io/auth-url"],
      ["nginx.ingress.kubernetes.io/whitelist-source-range"],
      ["nginx.ingress.kubernetes.io/server-snippet"],
      ["nginx.org/basic-auth-secret"],
      ["traefik.ingress.kubernetes.io/router.entrypoints"],
      ["traefik.ingress.kubernetes.io/router.tls.options"],
      ["alb.ingress.kubernetes.io/scheme", "internal"],
      ["alb.ingress.kubernetes.io/inbound-cidrs"],
      ["alb.ingress.kubernetes.io/conditions.web"],
      ["alb.ingress.kubernetes.io/wafv2-acl-arn"],
      ["appgw.ingress.kubernetes.io/use-private-ip", "true"],
      ["haproxy.org/allow-list"],
      ["konghq.com/plugins"],
      ["k8s.apisix.apache.org/blocklist-source-range"],
      ["zalando.org/skipper-filter"],
      ["ingress.pomerium.io/policy"],
      ["kubernetes.io/ingress.allow-http", "false"],
    ] as [string, string?][]
  ) {
    assert.deepEqual([{}, { [key]: "other" }, { [key]: value }].map((provided) => isRestricted(key, value, provided)), [
      true,
      true,
      false,
    ], key);
  }
  assert(isRestricted("haproxy.org/allow-list", "10.0.0.0/8", { "haproxy.org/allow-list": "10.0.0.0/8,0.0.0.0/0" }));
  assert(!isRestricted("alb.ingress.kubernetes.io/scheme", "internet-facing"));
  assert(!isRestricted("alb.ingress.kubernetes.io/ssl-policy", "x"));
  assert(!isRestricted("example.com/author", "x"));
});

Deno.test("any other annotation that is missing from the result is reported, and its source is merged", () => {
  const annotations = { "nginx.ingress.kubernetes.io/rewrite-target": "/" };
  const { services, reasons } = mergeSources([readSource(buildSource("ns", "a", { annotations }))], {});
  assert.deepEqual([services, reasons], [["web"], ["AnnotationIgnored a"]]);
});

Deno.test("of two equal paths only the one with the higher priority is written", () => {
  for (const [path, pathType] of [["/a", "Prefix"], ["/a/", "Prefix"], ["/a", IMPLEMENTATION_SPECIFIC]] as const) {
    const sources = [buildRouteSource("hi", 10, "x.test", "/a"), buildRouteSource("lo", 0, "x.test", path, pathType)];
    for (const live of [undefined, buildUpstreamResult(sources)]) {
      const { services, reasons } = mergeSources(sources, { ingressClassName: "traefik" }, live);
      assert.deepEqual([services, reasons], [["hi"], ["PathConflict lo"]]);
    }
  }
});

Deno.test("equal paths are both retained if an ALB condition distinguishes them, or if both are live at one priority", () => {
  const sources = [buildRouteSource("a", 0, "x.test", "/"), buildRouteSource("b", 0, "x.test", "/")];
  assert.deepEqual(mergeSources(sources, ALB).services, ["a"]);
  assert.deepEqual(mergeSources(sources, ALB, buildUpstreamResult(sources)).services, ["a", "b"]);
  assert.deepEqual(mergeSources(sources, { annotations: "alb.ingress.kubernetes.io/conditions.a: x" }).services, [
    "a",
    "b",
  ]);
});

Deno.test("a path is not merged without its ALB action", () => {
  const moved = { backend: { service: { name: "moved", port: { name: "use-annotation" } } } };
  const sources = [buildRouteSource("a", 0, "x.test", "/old", IMPLEMENTATION_SPECIFIC, moved)];
  assert.partialDeepStrictEqual(mergeSources(sources, ALB), { reasons: ["ActionMissing a"] });
  assert.deepEqual(mergeSources(sources, ALB).services, []);
  assert.deepEqual(mergeSources(sources, { annotations: "alb.ingress.kubernetes.io/actions.moved: x" }).services, [
    "moved",
  ]);
});

Deno.test("a path that would block load balancer updates is excluded, for a candidate or a member", () => {
  const other = buildRouteSource("other", 0, "b.test", "/*", IMPLEMENTATION_SPECIFIC);
  for (
    const rejected of [
      buildRouteSource("a", 0, "a.test", "/*"),
      buildRouteSource("a", 0, "a.test", "/a?", "Exact"),
      buildRouteSource("a", 0, "a.test", `/${"a".repeat(128)}`),
      buildRouteSource("a", 0, "a.test", "/", "Prefix", { backend: { resource: { kind: "Bucket", name: "x" } } }),
    ]
  ) {
    for (const live of [undefined, buildUpstreamResult([other])]) {
      const { services, reasons } = mergeSources([rejected, other], ALB, live);
      assert.deepEqual([services, reasons], [["other"], ["PathRefused a"]]);
    }
  }
});

Deno.test("on an ALB a catch-all comes after a path of higher priority, and elsewhere that is reported", () => {
  const sources = [
    buildRouteSource("a", 10, "x.test", "/api", IMPLEMENTATION_SPECIFIC),
    buildRouteSource("b", 5, "", "/admin", IMPLEMENTATION_SPECIFIC),
  ];
  sources.push(buildRouteSource("c", 0, "x.test", "/*", IMPLEMENTATION_SPECIFIC));
  assert.deepEqual([mergeSources(sources, ALB).services, mergeSources(sources, ALB).reasons], [["a", "b", "c"], []]);
  for (
    const { services, reasons } of [mergeSources(sources, {}), mergeSources(sources, ALB, buildUpstreamResult(sources))]
  ) {
    assert.deepEqual([services, reasons], [["a", "c", "b"], ["PriorityOverridden b"]]);
  }
  const sorted = [
    buildRouteSource("a", 1, "x.test", "/api/*", IMPLEMENTATION_SPECIFIC),
    buildRouteSource("b", 0, "x.test", "/"),
  ];
  assert.equal(mergeSources(sorted, ALB).result.spec.rules.length, 2);
});

Deno.test("a rule that the API server would reject invalidates only its source", () => {
  for (const [host, path] of [["A.test", "/"], ["192.0.2.1", "/"], ["a.test", "a"], ["a.test", "/a//b"]] as const) {
    assert.match(buildRouteSource("a", 0, host, path).error?.message ?? "", /^spec.rules has (host|path)/);
  }
});

Deno.test("a path is either written or reported on its source, and a second reconcile changes nothing", async () => {
  const routes = fc.tuple(
    fc.nat(2),
    fc.constantFrom("", "a.x.test", "*.x.test"),
    fc.constantFrom("/", "/*", "/a", "/a/b"),
    fc.constantFrom("Prefix", "Exact", IMPLEMENTATION_SPECIFIC),
  );
  await fc.assert(
    fc.property(fc.array(routes, { minLength: 1, maxLength: 8 }), (specs) => {
      const sources = specs.map((spec, index) => buildRouteSource(`s${index}`, ...spec)).sort(compareMergeOrder);
      const { result, services, reasons } = mergeSources(sources, ALB);
      for (const { name } of sources) assert(services.includes(name) || reasons.some((value) => value.endsWith(name)));
      const members = sources.filter(({ name }) => !reasons.includes(`PathRefused ${name}`));
      if (members.length > 0) assert.deepEqual(getRoutes(mergeSources(members, ALB, result).result), getRoutes(result));
    }),
    { seed: 3, numRuns: 200 },
  );
});
