/** Tests spec validation and translation, without a cluster. */
import assert from "../../support/assert.ts";
import * as fc from "fast-check";
import { parseSpec as readPolicySpec, planRuleChanges } from "../../../controllers/ngrok/ip_policy/rules.ts";
import { addMarker, parseMarker } from "../../../controllers/ngrok/marker.ts";
import { generateDomainName } from "../../../controllers/ngrok/tls_edge/domains.ts";
import { parseSpec } from "../../../controllers/ngrok/tls_edge/spec.ts";
import { serializeTrafficPolicy, translateToRules } from "../../../controllers/ngrok/tls_edge/traffic_policy.ts";
import { isDnsSubdomain } from "../../../lib/kube/mod.ts";
import { InvalidInput } from "../../../lib/schema/mod.ts";
import { getProjectPath, type Json, runPortico, test } from "../../support/mod.ts";
import { FakeNgrok, isAddressAllowed } from "../../support/ngrok/mod.ts";
import { listActionTypes, parseRule } from "./setup.ts";

const metadata = { namespace: "shop", name: "db", uid: "uid" };
const buildRule = (type: string, config?: Json) => ({ actions: [{ type, config }] });
const buildForwardingSpec = (url: string, overrides?: Json) => ({
  policy: { inbound: [buildRule("forward-internal", { url, ...overrides })] },
});

function translateSpec(spec: Json, url?: string, settings: Json = {}) {
  const edge: Json = {
    kind: "TLSEdge",
    metadata: { ...metadata, annotations: { "portico/internal-url": url } },
    spec: { hostports: ["db.example.com:443"], ...spec },
  };
  const { rules, events: notices, problems } = translateToRules(
    edge,
    parseSpec(edge, { ngrokApi: "endpoints", ...settings }),
  );
  const reasons = [...notices, ...problems].map(({ reason }) => reason);
  return {
    types: listActionTypes({ traffic_policy: serializeTrafficPolicy([], rules) }).join(" "),
    reasons,
    last: rules.at(-1),
  };
}

Deno.test("each field maps to its action, and no action is unreachable", () => {
  const upstream = { tlsTermination: { terminateAt: " Upstream " } };
  const cases: [Json, string][] = [
    [{}, "terminate-tls forward-internal"],
    [{ tlsTermination: null, policy: { inbound: null }, backend: null }, "terminate-tls forward-internal"],
    [upstream, "forward-internal"],
    [{ ...upstream, policy: { enabled: false, inbound: [buildRule("deny")] } }, "forward-internal"],
    [{ ...upstream, policy: { inbound: [buildRule("log")], on_tcp_connect: [buildRule("deny")] } }, "log deny"],
    [{ ...upstream, policy: { inbound: [{ ...buildRule("deny"), expressions: ["x"] }] } }, "deny forward-internal"],
    [{ ...upstream, policy: { inbound: [buildRule("close-connection")] } }, "close-connection"],
    [{ ...upstream, ...buildForwardingSpec("tcp://a.shop.internal:1") }, "forward-internal"],
    [
      { ...upstream, ...buildForwardingSpec("tcp://a.shop.internal:1", { on_error: "continue" }) },
      "forward-internal forward-internal",
    ],
    [
      { policy: { on_tcp_connect: [buildRule("log"), buildRule("terminate-tls")] } },
      "log terminate-tls forward-internal",
    ],
  ];
  for (const [spec, types] of cases) assert.equal(translateSpec(spec).types, types, JSON.stringify(spec));
  assert.equal(
    translateSpec({ tlsTermination: { terminateAt: "agent" } }, "tls://db.shop.internal").types,
    "forward-internal",
  );
});

Deno.test("default TLS termination and omitted outbound log rules are reported", () => {
  const { reasons } = translateSpec({ policy: { outbound: [buildRule("log")] } });
  assert.deepEqual(reasons, ["TerminatingAtEdge", "Forwarding", "OutboundDropped"]);
  assert.deepEqual(translateSpec({ tlsTermination: { terminateAt: "edge" } }).reasons, ["Forwarding"]);
});

Deno.test("a hostport must be a DNS name with port 443", () => {
  const invalidHostports = [
    "a.example.com",
    "a.example.com:80",
    ":443",
    "a.example.com:0443",
    "10.0.0.1:443",
    "a.*.com:443",
    "db:443",
  ];
  for (const hostport of [
    ...invalidHostports,
    "tls://a.example.com:443",
    `${"a".repeat(64)}.com:443`,
    "a_b.example.com:443",
  ]) {
    const hasFieldPrefix = ({ message }: Error) => message.startsWith(`spec.hostports[0]: "${hostport}"`);
    assert.throws(() => translateSpec({ hostports: [hostport] }), hasFieldPrefix, hostport);
  }
});

Deno.test("a feature that endpoints do not support is invalid, and the message names the field", () => {
  const mutualTls = { certificateAuthorities: ["ca_1"] };
  const deep = Array.from({ length: 40 }).reduce((inner) => ({ inner }), {});
  const cases: [Json, RegExp][] = [
    [{ hostports: "a.example.com:443" }, /^spec.hostports is not of type array/],
    [{ hostports: Array(201).fill("a.example.com:443") }, /^spec.hostports has 201 entries/],
    [{ tlsTermination: { terminateAt: "cloud" } }, /^spec.tlsTermination.terminateAt: "cloud"/],
    [{ tlsTermination: { minVersion: "1.1" } }, /^spec.tlsTermination.minVersion: "1.1"/],
    [{ tlsTermination: { terminateAt: "upstream", minVersion: "1.3" } }, /needs terminateAt: edge/],
    [{ tlsTermination: { terminateAt: "upstream" }, mutualTls }, /^spec.mutualTls needs/],
    [{ tlsTermination: { terminateAt: "agent" } }, /must be a tls:\/\/ URL/],
    [{ mutualTls: {} }, /^spec.mutualTls.certificateAuthorities needs/],
    [{ mutualTls, policy: { inbound: [buildRule("terminate-tls")] } }, /^spec.mutualTls cannot be combined with/],
    [{ ipRestriction: { policies: [" "] } }, /^spec.ipRestriction.policies\[0\] is empty/],
    [{ policy: { outbound: [buildRule("deny")] } }, /^spec.policy.outbound: "deny"/],
    [{ policy: { on_http_request: [] } }, /^spec.policy.on_http_request is not a known field/],
    [{ policy: { inbound: [{ name: "x" }] } }, /^spec.policy.inbound\[0\].actions is required/],
    [{ policy: { inbound: [buildRule("log", deep)] } }, /nests deeper than 32/],
    [{ description: "é".repeat(128) }, /^spec.description: .* longer than 255 bytes/],
    [{ metadata: "x".repeat(4090) }, /^spec.metadata: .* with the owner marker/],
  ];
  for (const [spec, message] of cases) assert.throws(() => translateSpec(spec), { name: "InvalidInput", message });
});

Deno.test("an internal URL must be in the object's namespace, unless the operator allows any", () => {
  const foreign = ["tcp://db.bank.internal:443", "tcp://shop.internal:443", "tcp://db.myshop.internal:443"];
  for (const url of foreign) {
    assert.throws(() => translateSpec({}, url), /must end in .shop.internal/);
    assert.throws(() => translateSpec(buildForwardingSpec(url)), /must end in .shop.internal/);
    assert.throws(
      () => translateSpec(buildForwardingSpec("tcp://a.shop.internal:1", { URL: url })),
      /must end in .shop.internal/,
    );
    assert.deepEqual(
      translateSpec({}, url, { ngrokAnyInternalUrl: true }).last,
      buildRule("forward-internal", { url }),
    );
  }
  for (const url of ["tcp://db.shop.internal", "https://db.shop.internal:1", "tcp://${conn.x}.shop.internal:1"]) {
    assert.throws(() => translateSpec({}, url), /is not an internal URL/);
  }
  assert.deepEqual(
    translateSpec({}, " TCP://A.shop.internal:1\n").last,
    buildRule("forward-internal", { url: "tcp://a.shop.internal:1" }),
  );
});

Deno.test("any JSON in any field is either parsed or rejected as InvalidInput", async () => {
  const field = fc.constantFrom(
    "hostports",
    "backend",
    "ipRestriction",
    "mutualTls",
    "tlsTermination",
    "policy",
    "metadata",
  );
  await fc.assert(
    fc.property(field, fc.jsonValue(), (name, value) => {
      try {
        assert.match(translateSpec({ [name]: value }).types, /forward-internal$/);
      } catch (error) {
        if (!(error instanceof InvalidInput)) throw error;
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});

Deno.test("the marker can be parsed from any metadata, whose content is preserved", async () => {
  await fc.assert(
    fc.property(
      fc.oneof(fc.string(), fc.json()),
      (userMetadata) => parseMarker({ metadata: addMarker(userMetadata, "uid") }) === "uid",
    ),
    { seed: 1, examples: [['{"portico-owner":"another"}'], ["{ }"], ['{"__proto__":1} \n']] },
  );
  assert.equal(
    addMarker('{"n": 12345678901234567890}', "shop/db/uid"),
    '{"n": 12345678901234567890,"portico-owner":"uid","portico-name":"shop/db"}',
  );
  assert.equal(parseMarker({ metadata: addMarker('{"portico-name":"bank/db"}', "shop/db/uid") }), "shop/db/uid");
});

Deno.test("every host gets a valid, unique Domain name", async () => {
  const label = fc.constantFrom("a", "a-b", "b", "wildcard", "x".repeat(61));
  const host = fc.tuple(fc.constantFrom("", "*."), fc.array(label, { minLength: 2, maxLength: 4 }))
    .map(([star, labels]) => star + labels.join("."));
  await fc.assert(
    fc.property(fc.uniqueArray(host), (hosts) => {
      const names = new Set<string>();
      for (const host of hosts) names.add(generateDomainName(host, (name) => names.has(name)));
      return names.size === hosts.length && [...names].every(isDnsSubdomain);
    }),
    {
      seed: 1,
      examples: [[["a-b.a", "a.b.a", "*.a.b", "wildcard.a.b", `*.${Array(4).fill("x".repeat(61)).join(".")}`]]],
    },
  );
});

const parseRules = (rules: Json[]) => readPolicySpec({ kind: "IPPolicy", metadata, spec: { rules } } as Json).rules;

Deno.test("a rule requires an action and a valid CIDR without host bits", () => {
  assert.throws(() => parseRules([{ cidr: "10.0.0.0/8" }]), /spec.rules\[0\].action is required/);
  assert.throws(() => parseRules([{ action: "deny" }]), /spec.rules\[0\].cidr is required/);
  for (
    const cidr of ["10.0.0.1", "10.0.0.0/33", "010.0.0.0/8", "10/8", "10.0.0.1/8", "2001:db8::1/32", "fe80::%1/64"]
  ) {
    assert.throws(() => parseRules([{ cidr, action: "deny" }]), InvalidInput, cidr);
  }
});

Deno.test("no step between two rule sets allows an address that both deny, and the steps converge", async () => {
  const ranges = ["0.0.0.0/0", "10.0.0.0/8", "10.1.0.0/16", "10.1.1.0/24", "10.2.0.0/16"];
  const addresses = ["9.0.0.1", "10.0.0.1", "10.1.0.1", "10.1.1.1", "10.2.0.1"];
  const rules = fc.array(fc.tuple(fc.constantFrom("allow", "deny"), fc.constantFrom(...ranges)))
    .map((pairs) => parseRules(pairs.map((pair) => parseRule(pair.join(" ")))));
  await fc.assert(
    fc.property(rules, rules, (before, after) => {
      const deniedAddresses = addresses.filter((address) =>
        !isAddressAllowed(before, address) && !isAddressAllowed(after, address)
      );
      let live: Json[] = [...before];
      for (const change of planRuleChanges(after, live)) {
        live = change.verb === "create"
          ? [...live, change.desired]
          : live.filter((buildRule) => buildRule !== change.live);
        assert.equal(new Set(live.map(({ cidr }) => cidr)).size, live.length);
        for (const address of deniedAddresses) assert(!isAddressAllowed(live, address));
      }
      const formatRules = (list: readonly Json[]) => list.map(({ action, cidr }) => `${action} ${cidr}`).sort();
      assert.deepEqual([formatRules(live), planRuleChanges(after, live)], [formatRules(after), []]);
    }),
    { seed: 1, numRuns: 300 },
  );
});

Deno.test("an allow rule is deleted before any is created, unless a new rule overlaps it", () => {
  const buildAllowRules = (...cidrs: string[]) => parseRules(cidrs.map((cidr) => ({ cidr, action: "allow" })));
  const changes = planRuleChanges(
    buildAllowRules("192.0.2.0/24", "10.0.0.0/16", "::/0"),
    buildAllowRules("10.0.0.0/8", "11.0.0.0/8") as Json,
  );
  assert.deepEqual(changes.map((change: Json) => `${change.verb} ${(change.live ?? change.desired).cidr}`), [
    "delete 11.0.0.0/8",
    "create 10.0.0.0/16",
    "delete 10.0.0.0/8",
    "create 192.0.2.0/24",
    "create ::/0",
  ]);
});

test("render shows every request for the examples, with placeholder ids, and sends none", async () => {
  await using ngrok = new FakeNgrok();
  const args = ["render", "--controllers=ngrok", "-f", getProjectPath("examples/ngrok"), "-o", "json", ...ngrok.flags];
  const { code, stdout, stderr } = await runPortico(args, { env: ngrok.env });
  assert.equal(code, 0, stderr);
  const items: Json[] = JSON.parse(stdout).items;
  const counts = Object.entries(Object.groupBy(items, ({ resource, kind }) => resource ?? kind))
    .map(([name, group]) => `${group!.length} ${name}`).sort();
  assert.deepEqual(counts, ["1 IP policy", "2 Domain", "2 IP policy rule", "2 endpoint", "2 reserved domain"]);
  assert.match(JSON.stringify(items.at(-1)), /"ip_policies":\["<id of IP policy data\/office>"\]/);
  assert.deepEqual(ngrok.calls, []);
});

test("a private key in a policy appears in no preview and no error message", async () => {
  await using ngrok = new FakeNgrok();
  const terminate = buildRule("terminate-tls", { server_private_key: "the-secret" });
  const edges = [[terminate], terminate].map((inbound, index) => ({
    apiVersion: "ingress.k8s.ngrok.com/v1alpha1",
    kind: "TLSEdge",
    metadata: { namespace: "shop", name: `db-${index}` },
    spec: { hostports: [`db-${index}.example.com:443`], policy: { inbound } },
  }));
  const stdin = edges.map((edge) => JSON.stringify(edge)).join("\n---\n");
  const { stdout, stderr } = await runPortico(["render", "--controllers=ngrok", "-f", "-", ...ngrok.flags], { stdin });
  assert.match(stdout, /a private key/);
  assert.match(stderr, /db-1: spec.policy.inbound is not of type array/);
  assert.doesNotMatch(stdout + stderr, /the-secret/);
});
