import assert from "node:assert/strict";
import * as fc from "fast-check";
import { readConfig } from "../../../controllers/ingress_merge/config.ts";
import { reportGroupProblems } from "../../../controllers/ingress_merge/warnings.ts";
import { createBucketFactory, generateResultName, getCapacity } from "../../../controllers/ingress_merge/names.ts";
import { options } from "../../../controllers/ingress_merge/options.ts";
import { assignToBuckets, type Bucket, countBucketSlots } from "../../../controllers/ingress_merge/placement.ts";
import { buildResult } from "../../../controllers/ingress_merge/result.ts";
import { compareMergeOrder, countSlots, parsePriority, readSource } from "../../../controllers/ingress_merge/source.ts";
import { isDnsSubdomain } from "../../../lib/kube/mod.ts";
import type { Json } from "../../support/mod.ts";
import { buildBackend, buildConfigMap, buildRule, buildSource, CLASS, getRoutes, PRIORITY } from "./fixtures.ts";

const SEEDED = { seed: 3, numRuns: 200 };
const GROUP = { namespace: "ns", name: "lb" };

const parseSource = (name: string, spec?: Json) => readSource(buildSource("ns", name, spec));
const parseConfig = (data: Json) => readConfig(buildConfigMap("ns", data), "merge");
const getSourceNames = ({ sources }: Bucket) => sources.map(({ name }) => name);
const roundTripJson = (value: unknown) => JSON.parse(JSON.stringify(value));

function runPlacement(capacity: number, existing: Json[][], candidates: Json[], reversed = false) {
  const buckets = existing.map((sources, index) => ({ name: `old-${index}`, capacity, sources }));
  const applyOrder = <T>(items: T[]) => reversed ? items.toReversed() : items;
  return assignToBuckets(applyOrder(buckets), applyOrder(candidates), createBucketFactory("lb", capacity, () => false));
}

function buildMergedResult(sources: Json[], data: Json = {}, live?: Json): Json {
  const result = buildResult({ name: "lb-0", capacity: 45, sources, live }, parseConfig(data).config, GROUP, "merge")
    ?.result;
  return result && roundTripJson(result);
}

const hosts = fc.constantFrom("", "example.com", "a.example.com", "b.example.com", "*.example.org", "local");
const rules = fc.tuple(hosts, fc.array(fc.constantFrom("/", "/a", "/b"), { maxLength: 4 }))
  .map(([host, paths]) => paths.length > 0 ? buildRule(host, paths) : { host });
const tls = fc.record({
  hosts: fc.subarray(["a.example.com", "example.com"]),
  secretName: fc.constantFrom("s", "t", ""),
});
const sources = fc.array(
  fc.record({
    rules: fc.array(rules, { maxLength: 3 }),
    tls: fc.array(tls, { maxLength: 2 }),
    annotations: fc.integer({ min: -1, max: 1 }).map((priority) => ({ [PRIORITY]: String(priority) })),
  }),
  { maxLength: 25, size: "max" },
).map((specs) => specs.map((spec, index) => parseSource(`s${index}`, spec)));
const groups = fc.tuple(fc.integer({ min: 1, max: 10 }), sources, fc.array(fc.nat(5), { minLength: 25, maxLength: 25 }))
  .map(([capacity, all, bucketIndexes]) => ({
    capacity,
    all,
    existing: [0, 1, 2].map((bucketIndex) =>
      all.filter((_, index) => bucketIndexes[index] === bucketIndex).sort(compareMergeOrder)
    ),
    candidates: all.filter((_, index) => bucketIndexes[index]! > 2),
  }));

function forEachGroup(name: string, check: (group: Json, placement: ReturnType<typeof assignToBuckets>) => void): void {
  Deno.test(name, async () => {
    await fc.assert(
      fc.property(groups, (group) => check(group, runPlacement(group.capacity, group.existing, group.candidates))),
      SEEDED,
    );
  });
}

forEachGroup(
  "every source is in exactly one result, unless it has no rules and waits",
  ({ all }, { buckets, unplaced }) => {
    assert.deepEqual(
      [...buckets.flatMap(getSourceNames), ...unplaced.map(({ name }) => name)].sort(),
      all.map(({ name }: Json) => name).sort(),
    );
    assert(unplaced.every(({ rules }) => rules.length === 0));
  },
);

forEachGroup(
  "no candidate exceeds a result's capacity, and no result is created without a rule",
  ({ capacity, candidates }, { buckets }) => {
    for (const bucket of buckets.filter(({ sources }) => sources.some((source) => candidates.includes(source)))) {
      assert(countBucketSlots(bucket) <= capacity || bucket.sources.length === 1);
    }
    for (const { name, sources } of buckets) {
      assert(
        name.startsWith("old-") || sources.some(({ rules }) => rules.length > 0),
      );
    }
  },
);

forEachGroup("members never move, and every result is in merge order", ({ existing }, { buckets }) => {
  for (const [index, members] of existing.entries()) {
    const { sources } = buckets.find(({ name }) => name === `old-${index}`)!;
    assert.deepEqual(sources.filter((source) => members.includes(source)), members);
  }
  for (const { sources } of buckets) assert.deepEqual(sources, sources.toSorted(compareMergeOrder));
});

forEachGroup(
  "the assignment is independent of the order of the inputs",
  ({ capacity, existing, candidates }, placement) => {
    assert.deepEqual(runPlacement(capacity, existing, candidates, true), placement);
  },
);

forEachGroup("a second reconcile changes nothing", (_, placement) => {
  assert.deepEqual(
    assignToBuckets(placement.buckets, placement.unplaced, () => assert.fail("A result was created")),
    placement,
  );
  for (const data of [{}, { "use-wildcard-tls": "true" }]) {
    for (const { sources } of placement.buckets) {
      const first = buildMergedResult([...sources], data);
      assert.deepEqual(buildMergedResult([...sources], data, first), first);
    }
  }
});

Deno.test("a result has every path in order, each host and Secret once, and no http without paths", async () => {
  await fc.assert(
    fc.property(sources, (all) => {
      const provided = all.flatMap((source) => source.rules);
      const result = buildMergedResult(all);
      if (provided.length === 0) return assert.equal(result, undefined);
      const { rules, tls = [] } = result.spec;
      assert.deepEqual(rules.map(({ host = "" }: Json) => host), [...new Set(provided.map(({ host }) => host))]);
      for (const { host = "", http } of rules) {
        const paths = provided.filter((rule) => rule.host === host).flatMap(({ http }) => http?.paths ?? []);
        assert.deepEqual(http, paths.length > 0 ? { paths } : undefined);
      }
      assert.equal(new Set(tls.map(({ secretName }: Json) => secretName)).size, tls.length);
      for (const { hosts, secretName } of all.flatMap((source) => source.tls)) {
        const entry = tls.find((entry: Json) => (entry.secretName ?? "") === secretName);
        assert(entry && hosts!.every((host) => entry.hosts.includes(host)));
      }
    }),
    SEEDED,
  );
});

Deno.test("candidates are assigned to the result with the most free slots, and then to the next that has capacity", () => {
  let count = 0;
  const buildSources = (length: number, slots = 1) =>
    Array.from({ length }, () => parseSource(`s${count++}`, { slots }));
  const getBucketSizes = (...args: Parameters<typeof runPlacement>) =>
    runPlacement(...args).buckets.map(countBucketSlots).sort((a, b) => a - b);
  assert.deepEqual(getBucketSizes(45, [], buildSources(50)), [5, 45]);
  assert.deepEqual(getBucketSizes(35, [buildSources(20), buildSources(20)], buildSources(20)), [25, 35]);
  assert.deepEqual(getBucketSizes(25, [buildSources(20), buildSources(20)], buildSources(20)), [10, 25, 25]);
  assert.deepEqual(getBucketSizes(5, [buildSources(20), buildSources(20)], buildSources(20)), [5, 5, 5, 5, 20, 20]);
  assert.deepEqual(getBucketSizes(30, [], [...buildSources(7), ...buildSources(3, 60)]), [7, 60, 60, 60]);
  assert.deepEqual(getBucketSizes(10, [buildSources(8), buildSources(9)], buildSources(1, 3)), [3, 8, 9]);
  assert.deepEqual(getBucketSizes(10, [], buildSources(1, 11)), [11]);
  assert.deepEqual(getBucketSizes(10, [[], buildSources(1)], buildSources(1, 11)), [1, 11]);
  assert.deepEqual(
    [{ rules: [] }, { rules: [{ host: "a" }, buildRule("a", ["/", "/"])] }].map((spec) =>
      countSlots(parseSource("a", spec))
    ),
    [1, 3],
  );
});

Deno.test("a candidate that shares a host with a result is assigned before smaller unrelated candidates", () => {
  const sibling = parseSource("sibling", { rules: [buildRule("a.example.com", ["/x", "/y"])] });
  assert.deepEqual(runPlacement(3, [[parseSource("a")]], [parseSource("b"), sibling]).buckets.map(getSourceNames), [
    ["b"],
    ["a", "sibling"],
  ]);
});

Deno.test("generated names are stable and valid, and only they have a limit by default", () => {
  assert.equal(generateResultName("public", 0), "public-6818f5f");
  for (const group of ["lb", "a".repeat(253), `${"a".repeat(231)}.b`]) {
    const name = generateResultName(group, 0);
    assert(isDnsSubdomain(`${name}-wildcard-tls`));
    assert.deepEqual([getCapacity(name, group, undefined), getCapacity(group, group, undefined)], [45, Infinity]);
  }
  assert.equal(getCapacity("lb", "lb", 7), 7);
});

Deno.test("a maximum below 1 and an invalid selector are rejected at startup", () => {
  assert.throws(() => options.ingressMaxSlots.parse(["0"], "flag"), /below 1/);
  assert.throws(() => options.ingressSelector.parse(["a in b"], "flag"), /not a label requirement/);
});

Deno.test("a priority is a signed 64-bit decimal", () => {
  assert.deepEqual(["+1", "007", "-9223372036854775808"].map((value) => parsePriority(value)), [1n, 7n, -(2n ** 63n)]);
  for (const value of ["", " 1", "1\n", "1.0", "0x1", "9223372036854775808"]) {
    assert.equal(parsePriority(value), undefined);
  }
});

Deno.test("a malformed source is reported as invalid", () => {
  for (const spec of [{ rules: "x" }, { rules: [null] }, { tls: [{ hosts: "x" }] }, { tls: [{ secretName: "A_b" }] }]) {
    assert.equal(parseSource("a", spec).error?.reason, "InvalidSource");
  }
});

Deno.test("maps are parsed as YAML 1.1 with scalars as strings, with any line ending or byte order mark", () => {
  const { config, problems } = parseConfig({
    annotations: "\uFEFF---\r\na: 443\r\nb: yes\r\nc: off\r\nd:\r\nconstructor: x\r\n---\r\n",
  });
  assert.deepEqual([config.annotations, problems], [{ a: "443", b: "true", c: "false", d: "", constructor: "x" }, []]);
});

Deno.test("JSON that is pasted into a quoted annotation may end at any indentation", () => {
  assert.deepEqual(parseConfig({ annotations: `action: '{\n  "a": 1\n}'\n` }).config.annotations, {
    action: '{ "a": 1 }',
  });
});

Deno.test("a backend may have either form, and keys in any letter case", () => {
  const parseBackend = (value: string) => roundTripJson(parseConfig({ backend: value }).config.backend);
  for (
    const value of [
      "serviceName: x\nservicePort: 80",
      '{"service":{"name":"x","port":{"number":80},"more":1}}',
      "Service: {Name: x, Port: {Number: '80'}}",
    ]
  ) {
    assert.deepEqual(parseBackend(value), buildBackend("x"));
  }
  assert.deepEqual(parseBackend("resource: {kind: Bucket, name: x}"), { resource: { kind: "Bucket", name: "x" } });
});

Deno.test("a value that the API server would reject or no controller would serve is reported with its key and value", () => {
  const cases: Json[] = [
    { annotations: "a: [b]" },
    { annotations: "just text" },
    { annotations: "a b: c" },
    { annotations: "a: 12345678901234567890" },
    { annotations: `${CLASS}: merge` },
    { ingressClassName: "merge" },
    { ingressClassName: "alb", annotations: `${CLASS}: gce` },
    { labels: "a: not valid" },
    { backend: "{}" },
    { backend: "serviceName: x\nservicePort: 70000" },
    { backend: "service: {name: x, port: {name: http, number: 80}}" },
    { "use-wildcard-tls-ignore": "a in b" },
    { "use-source-backend": "perhaps" },
  ];
  for (const data of cases) {
    const [key, value] = Object.entries(data)[0]!;
    const [problem] = parseConfig(data).problems;
    assert(
      problem?.message.includes(`key ${key} `) && problem.message.includes(JSON.stringify(value)),
      `${key}: ${value}`,
    );
  }
  assert.match(
    parseConfig({ annotations: `a: ${"b".repeat(300_000)}` }).problems[0]!.message,
    /more than 262144 bytes/,
  );
});

Deno.test("a source's annotations, labels and backend do not reach the result", () => {
  const own = { annotations: { scheme: "public" }, labels: { a: "b" }, defaultBackend: buildBackend("x") };
  const { metadata, spec } = buildMergedResult([parseSource("a", own)]);
  assert.deepEqual(
    [metadata.annotations.scheme, metadata.labels, spec.defaultBackend],
    [undefined, undefined, undefined],
  );
  assert.equal(
    buildMergedResult([parseSource("a", own), parseSource("b", own)], { "use-source-backend": "true" }).spec
      .defaultBackend,
    undefined,
  );
});

Deno.test("wildcard TLS lists a two-label host unchanged, and includes an ignored source's entries only if configured", () => {
  const data = { "use-wildcard-tls": "true", "use-wildcard-tls-ignore": "own" };
  const wide = parseSource("a", {
    rules: ["a.b.example.com", "*.example.com", "example.com", "local", ""].map((host) => buildRule(host)),
  });
  const own = parseSource("b", {
    labels: { own: "" },
    rules: [buildRule("b.example.org")],
    tls: [{ hosts: ["b.example.org"], secretName: "b" }],
  });
  const entry = { hosts: ["*.b.example.com", "*.example.com", "example.com"], secretName: "lb-0-wildcard-tls" };
  assert.deepEqual(buildMergedResult([wide, own], data).spec.tls, [entry]);
  assert.deepEqual(buildMergedResult([wide, own], { ...data, "keep-ignored-tls": "true" }).spec.tls, [
    entry,
    ...own.tls,
  ]);
});

Deno.test("a wildcard entry without hosts is omitted from a new result, and retained on an existing one", () => {
  const [members, data] = [[parseSource("a", { rules: [buildRule("local")] })], { "use-wildcard-tls": "true" }];
  const tls = [{ secretName: "lb-0-wildcard-tls" }];
  assert.equal(buildMergedResult(members, data).spec.tls, undefined);
  assert.deepEqual(buildMergedResult(members, data, { metadata: {}, spec: { tls } }).spec.tls, tls);
});

Deno.test("an ambiguous use-wildcard-tls neither enables nor disables wildcard TLS on an existing result", () => {
  for (const data of [{}, { "use-wildcard-tls": "true" }]) {
    const live = buildMergedResult([parseSource("a")], data);
    for (const value of ["True", "true\n", "ture"]) {
      assert.deepEqual(buildMergedResult([parseSource("a")], { "use-wildcard-tls": value }, live), live);
    }
  }
});

Deno.test("a challenge that was merged from a source is removed when the source removes it", () => {
  const challenge = buildRule("a.example.com", ["/.well-known/acme-challenge/t"], "cm-acme-http-solver-x");
  const live = buildMergedResult([parseSource("a", { rules: [challenge, buildRule("a.example.com")] })]);
  assert.equal(getRoutes(live).length, 2);
  assert.deepEqual(getRoutes(buildMergedResult([parseSource("a")], {}, live)), ["a.example.com/"]);
});

Deno.test("TLS entries that cert-manager or an ingress controller cannot apply are reported", () => {
  const buildTlsSource = (name: string, host: string, secretName: string) =>
    parseSource(name, { tls: [{ hosts: [host], secretName }] });
  const placement = runPlacement(
    2,
    [[buildTlsSource("a", "x.test", "s"), buildTlsSource("b", "x.test", "t")], [buildTlsSource("c", "y.test", "s")]],
    [],
  );
  const listReasons = (data: Json) => {
    const { config } = parseConfig(data);
    const results = placement.buckets.map((bucket) => buildResult(bucket, config, GROUP, "merge")!);
    const group = { ...GROUP, config, configMap: undefined, results: [], problems: [] };
    return reportGroupProblems(group, placement, results, "merge").map(({ reason, about }) =>
      `${reason} ${about?.metadata.name}`
    );
  };
  assert.deepEqual(listReasons({}), ["SecretConflict b"]);
  assert.deepEqual(listReasons({ annotations: "cert-manager.io/issuer: ca" }), ["SecretConflict b", "SecretSplit c"]);
  assert.deepEqual(listReasons({ annotations: "cert-manager.io/issuer: ca", "use-wildcard-tls": "true" }), []);
});
