/** Tests spec validation and the resulting flags, without a cluster. */
import * as fc from "fast-check";
import { buildAccountFlags, parseAccount } from "../../../controllers/global_dns/account.ts";
import { loadCredential } from "../../../controllers/global_dns/credentials.ts";
import { formatArguments } from "../../../controllers/global_dns/flags.ts";
import { getWorkloadName } from "../../../controllers/global_dns/names.ts";
import { getIndexKeys, getLookupKeys, hasOverlap, parseDnsScope } from "../../../controllers/global_dns/overlap.ts";
import { isDnsLabel } from "../../../lib/kube/mod.ts";
import { toProblems } from "../../../lib/mod.ts";
import { sha256 } from "../../../lib/util/mod.ts";
import assert from "../../support/assert.ts";
import { type Json, runPortico } from "../../support/mod.ts";
import {
  buildAlidnsSpec,
  buildCloudflareSpec,
  buildProvider,
  buildRoute53Spec,
  CONTROLLER,
  CREDENTIAL_PREFIX,
} from "./fixtures.ts";

const SEEDED = { seed: 6, numRuns: 500 };
const buildArguments = (spec: Json) => formatArguments(buildAccountFlags(parseAccount(buildProvider("p", spec))!));
const buildSpecWithOptions = (additionalOptions: Json) => buildRoute53Spec({ additionalOptions });
const buildScope = (rootDomain: string, block = buildRoute53Spec()) =>
  parseDnsScope(buildArguments({ rootDomain, ...block }));

function getRejectionMessage(spec: Json): string {
  try {
    parseAccount(buildProvider("p", spec));
  } catch (error: Json) {
    assert.equal(toProblems(error)[0]?.reason, "InvalidSpec", error.stack);
    return error.message;
  }
  assert.fail(`Accepted ${JSON.stringify(spec)}`);
}

Deno.test("absent, null and empty fields all use the defaults", () => {
  const expected = ["--provider=aws", "--aws-zone-type=public", "--aws-batch-change-size=100"];
  for (const blank of [undefined, null, "", " "]) {
    const block = buildRoute53Spec({
      zoneType: blank,
      region: blank,
      roleArn: blank,
      additionalOptions: { interval: blank },
    });
    assert.deepEqual(buildArguments({ rootDomain: blank, ...block, alidnsProviderConfig: null }), expected);
  }
});

Deno.test("whitespace, upper case and a trailing dot are normalized", () => {
  const unnormalized = buildRoute53Spec({
    zoneType: "Private\r\n",
    additionalOptions: { "excludeDomains[0]": " In.Example.com." },
  });
  const clean = buildRoute53Spec({ zoneType: "private", additionalOptions: { "excludeDomains[0]": "in.example.com" } });
  assert.deepEqual(
    buildArguments({ rootDomain: "\ufeff Example.COM. ", ...unnormalized }),
    buildArguments({ rootDomain: "example.com", ...clean }),
  );
});

Deno.test("the chart's credentialsPath does not affect the arguments", () => {
  assert.deepEqual(
    buildArguments(buildRoute53Spec({ credentialsPath: "~/my keys" })),
    buildArguments(buildRoute53Spec()),
  );
});

Deno.test("Cloudflare proxies unless proxySetting is false", () => {
  const isProxied = (proxySetting?: boolean) =>
    buildArguments(buildCloudflareSpec({ proxySetting })).includes("--cloudflare-proxied");
  assert.deepEqual([isProxied(), isProxied(true), isProxied(false)], [true, true, false]);
});

Deno.test("with several vendor blocks, the first of Route 53, Cloudflare and AliDNS is used, with a warning", () => {
  const all = parseAccount(
    buildProvider("p", { ...buildAlidnsSpec(), ...buildCloudflareSpec(), ...buildRoute53Spec() }),
  )!;
  assert.equal(all.vendor.provider, "aws");
  assert.deepEqual(all.problems.map(({ message }) => message.split(" ")[0]), [
    "spec.cloudflareProviderConfig",
    "spec.alidnsProviderConfig",
  ]);
  assert.equal(
    parseAccount(buildProvider("p", { ...buildAlidnsSpec(), ...buildCloudflareSpec() }))!.vendor.provider,
    "cloudflare",
  );
});

Deno.test("a malformed value is rejected with its field and value", () => {
  for (
    const [spec, message] of [
      [{ rootDomain: "a.test,image.name=mine" }, /^spec.rootDomain is "a.test,image.name=mine"/],
      [{ rootDomain: "*.a.test" }, /not a DNS name/],
      [{ rootDomain: "." }, /not a DNS name/],
      [{ rootDomain: 7 }, /^spec.rootDomain is not of type string/],
      [{ rootdomain: "a.test" }, /^spec.rootdomain must be spelled rootDomain/],
      [buildRoute53Spec({ region: "eu west" }), /route53ProviderConfig.region is "eu west"/],
      [
        buildRoute53Spec({ roleArn: "arn:aws:iam::123456789012:user/me" }),
        /roleArn is ".*", which is not an IAM role's ARN/,
      ],
      [buildRoute53Spec({ zoneType: "both" }), /zoneType is "both"/],
      [buildRoute53Spec({ secretKey: undefined }), /secretKey is required/],
      [buildRoute53Spec({ secretKey: "x".repeat(5000) }), /secretKey is longer than 4096/],
      [buildCloudflareSpec({ proxySetting: "no" }), /proxySetting is not of type boolean/],
      [buildSpecWithOptions({ dryRun: true }), /dryRun.* is not of type string/],
      [buildSpecWithOptions(["dryRun"]), /additionalOptions is not a map/],
    ] as const
  ) assert.match(getRejectionMessage(spec), message);
});

Deno.test("no rejection message quotes a possible credential", () => {
  for (
    const spec of [
      { route53ProviderConfig: `${CREDENTIAL_PREFIX}misplaced` },
      buildRoute53Spec({ secretKey: [`${CREDENTIAL_PREFIX}listed`] }),
      buildRoute53Spec({ accessKey: `${CREDENTIAL_PREFIX}$swapped` }),
      buildSpecWithOptions({ "aws.secretKey": `${CREDENTIAL_PREFIX}optional` }),
    ]
  ) assert.doesNotMatch(getRejectionMessage(spec), new RegExp(CREDENTIAL_PREFIX));
});

Deno.test("an incomplete key pair is rejected, so the node's identity is never used", async () => {
  for (const vendor of [buildRoute53Spec, buildAlidnsSpec]) {
    assert.match(getRejectionMessage(vendor({ accessKey: " " })), /accessKey must not be empty/);
    await assert.rejects(loadInlineCredential(vendor({ secretKey: " " })), /secretKey is empty/);
  }
  assert(
    buildArguments(buildAlidnsSpec()).includes("--alibaba-cloud-config-file=/etc/external-dns/alibaba-cloud.json"),
  );
});

async function loadInlineCredential(spec: Json): Promise<string> {
  const manifest = buildProvider("p", spec);
  return (await loadCredential(manifest, parseAccount(manifest)!, undefined as never)).value;
}

Deno.test("a Cloudflare token that names a file is rejected", async () => {
  await assert.rejects(
    loadInlineCredential(buildCloudflareSpec({ apiKey: " file:/etc/passwd" })),
    /apiKey starts with "file:"/,
  );
});

Deno.test("a credential is trimmed and may contain a dollar sign, but no control character", async () => {
  assert.equal(await loadInlineCredential(buildRoute53Spec({ secretKey: " a$(b)\r\n" })), "a$(b)");
  await assert.rejects(loadInlineCredential(buildRoute53Spec({ secretKey: "a\nb" })), /secretKey is not one line/);
});

const VALID_OPTIONS = {
  "annotationFilter": "team in (a, b)",
  "zoneIdFilters[0]": "Z1",
  "zoneIdFilters[1]": "/hostedzone/Z2",
  "excludeDomains[0]": "in.p.test",
  "txtPrefix": "%{record_type}-own.",
  "interval": "30s",
  "logLevel": "debug",
  "dryRun": "true",
  "aws.batchChangeSize": "1000",
  "policy": "upsert-only",
};

Deno.test("a dollar sign or a control character is rejected in every non-secret value", () => {
  const validConfig = {
    accessKey: "KEYID",
    zoneType: "public",
    region: "eu-west-1",
    roleArn: "arn:aws:iam::123456789012:role/dns",
    credentialsPath: "/.aws",
  };
  for (const insert of ["$(AWS_SECRET_ACCESS_KEY)", "$", "\n", "\t", "\0", "\x1b"]) {
    const corruptValue = (value: string) => value.slice(0, -1) + insert + value.slice(-1);
    assert.match(getRejectionMessage({ rootDomain: corruptValue("a.test") }), /rootDomain/);
    assert.match(getRejectionMessage(buildCloudflareSpec({ apiEmail: corruptValue("a@b.test") })), /apiEmail/);
    for (const [key, value] of Object.entries(validConfig)) {
      assert(getRejectionMessage(buildRoute53Spec({ [key]: corruptValue(value) })).includes(key));
    }
    for (const [key, value] of Object.entries(VALID_OPTIONS)) {
      assert(getRejectionMessage(buildSpecWithOptions({ [key]: corruptValue(value) })).includes(key));
    }
  }
});

Deno.test("each allowed option maps to its flag", () => {
  assert.deepEqual(buildArguments(buildSpecWithOptions(VALID_OPTIONS)), [
    "--domain-filter=p.test",
    "--provider=aws",
    "--aws-zone-type=public",
    "--aws-batch-change-size=1000",
    "--aws-zone-match-parent",
    "--annotation-filter=team in (a, b)",
    "--dry-run",
    "--exclude-domains=in.p.test",
    "--interval=30s",
    "--log-level=debug",
    "--policy=upsert-only",
    "--txt-prefix=%{record_type}-own.",
    "--zone-id-filter=Z1",
    "--zone-id-filter=/hostedzone/Z2",
  ]);
});

Deno.test("a filter on only the ingress class maps to --ingress-class, which excludes no DNSEndpoint", () => {
  const getLastArgument = (annotationFilter: string) =>
    buildArguments(buildSpecWithOptions({ annotationFilter })).at(-1);
  assert.equal(getLastArgument("kubernetes.io/ingress.class=nginx"), "--ingress-class=nginx");
  assert.equal(
    getLastArgument("kubernetes.io/ingress.class=a,b=c"),
    "--annotation-filter=kubernetes.io/ingress.class=a,b=c",
  );
});

Deno.test("a provider can add no image, variable, volume or flag, and the error names the key", () => {
  const keys = "image.name extraArgs.x extraEnv[0].name sources[0] registry txtOwnerId rbac.create __proto__ " +
    "constructor zoneIdFilters zoneIdFilters[i] zoneIdFilters[1000] interval[0] DryRun";
  for (const key of keys.split(" ")) {
    assert(
      getRejectionMessage(buildSpecWithOptions(Object.fromEntries([[key, "x"]]))).includes(`["${key}"] is not allowed`),
      key,
    );
  }
});

Deno.test("an allowed option with an invalid value is rejected", () => {
  for (
    const [key, value] of [
      ["annotationFilter", "a in b"],
      ["annotationFilter", "a!=b"],
      ["zoneIdFilters[0]", "Z1 Z2"],
      ["excludeDomains[0]", "a_b.test"],
      ["txtPrefix", "%{other}"],
      ["interval", "29s"],
      ["interval", "60"],
      ["interval", "9999999h"],
      ["logLevel", "trace"],
      ["dryRun", "maybe"],
      ["aws.batchChangeSize", "0"],
      ["aws.batchChangeSize", "1001"],
      ["policy", "sync"],
    ]
  ) {
    assert(
      getRejectionMessage(buildSpecWithOptions({ [key!]: value })).includes(`["${key}"] cannot be used: "${value}"`),
      `${key}: ${value}`,
    );
  }
});

Deno.test("any JSON in any field is either rejected as InvalidSpec or produces well-formed flags", async () => {
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.string({ unit: fc.constantFrom(..."a1.$-=, \n") }));
  const specBuilder = fc.constantFrom<(value: unknown) => Json>(
    (rootDomain) => ({ rootDomain, ...buildRoute53Spec() }),
    (route53ProviderConfig) => ({ route53ProviderConfig }),
    ...["zoneType", "region", "roleArn", "additionalOptions"].map((key) => (v: unknown) =>
      buildRoute53Spec({ [key]: v })
    ),
    ...Object.keys(VALID_OPTIONS).map((key) => (v: unknown) => buildSpecWithOptions({ [key]: v })),
  );
  await fc.assert(
    fc.property(specBuilder, value, (buildSpec, input) => {
      let account;
      try {
        account = parseAccount(buildProvider("p", buildSpec(input)));
      } catch (error: Json) {
        return assert.equal(toProblems(error)[0]?.reason, "InvalidSpec", error.stack);
      }
      for (const arg of account ? formatArguments(buildAccountFlags(account)) : []) {
        assert.match(arg, /^--[a-z-]+(=[^$\p{Cc}]+)?$/u);
      }
    }),
    SEEDED,
  );
});

Deno.test("a workload's name is a DNS label, and differs for each provider", async () => {
  assert.equal(getWorkloadName({ name: "a".repeat(50) }), `external-dns-${"a".repeat(50)}`);
  assert.equal(getWorkloadName({ name: "a.b" }), `external-dns-a-b-${sha256("a.b").slice(0, 8)}`);
  const name = fc.stringMatching(/^a{0,60}[ab]([.-][ab]){0,4}$/, { size: "max" });
  await fc.assert(
    fc.property(name, name, (a, b) => {
      assert(isDnsLabel(getWorkloadName({ name: a })));
      assert.equal(getWorkloadName({ name: a }) === getWorkloadName({ name: b }), a === b);
    }),
    SEEDED,
  );
});

Deno.test("two providers overlap if one domain is within the other, for the same vendor and zone type", () => {
  const buildZoneScope = (vendor: typeof buildRoute53Spec, id: string) =>
    buildScope("a.test", vendor({ additionalOptions: { "zoneIdFilters[0]": id } }));
  const buildScopeExcluding = (name: string) =>
    buildScope("a.test", buildSpecWithOptions({ "excludeDomains[0]": name }));
  for (
    const [caseName, a, b, expected] of [
      ["equal", buildScope("a.test"), buildScope("A.test."), true],
      ["inside", buildScope("a.test"), buildScope("x.a.test"), true],
      ["empty matches all", buildScope(""), buildScope("a.test"), true],
      ["a suffix is no parent", buildScope("a.test"), buildScope("xa.test"), false],
      ["another vendor", buildScope("a.test"), buildScope("a.test", buildCloudflareSpec()), false],
      [
        "another type of zone",
        buildScope("a.test"),
        buildScope("a.test", buildRoute53Spec({ zoneType: "private" })),
        false,
      ],
      ["excluded", buildScopeExcluding("x.a.test"), buildScope("y.x.a.test"), false],
      ["partly excluded", buildScopeExcluding("y.x.a.test"), buildScope("x.a.test"), true],
      ["disjoint zones", buildZoneScope(buildRoute53Spec, "Z1"), buildZoneScope(buildRoute53Spec, "Z2"), false],
      [
        "one zone, spelled twice",
        buildZoneScope(buildRoute53Spec, "Z1"),
        buildZoneScope(buildRoute53Spec, "/hostedzone/Z1"),
        true,
      ],
      ["one has no zone filter", buildZoneScope(buildRoute53Spec, "Z1"), buildScope("a.test"), true],
      [
        "AliDNS ignores zone filters",
        buildZoneScope(buildAlidnsSpec, "Z1"),
        buildZoneScope(buildAlidnsSpec, "Z2"),
        true,
      ],
    ] as const
  ) assert.deepEqual([hasOverlap(a, b), hasOverlap(b, a)], [expected, expected], caseName);
});

Deno.test("the index finds exactly the overlapping domains, so no sibling domain is enqueued", async () => {
  const domain = fc.array(fc.constantFrom("a", "b", "ab"), { maxLength: 3 }).map((labels) =>
    buildScope(labels.join("."))
  );
  await fc.assert(
    fc.property(domain, domain, (a, b) => {
      assert.equal(getLookupKeys(a).some((key) => getIndexKeys(b).includes(key)), hasOverlap(a, b));
    }),
    SEEDED,
  );
});

Deno.test("a malformed setting, or one that catalog mode would ignore, is a usage error", async () => {
  for (
    const flags of [["--global-dns-install-id=a_b"], ["--global-dns-mode=catalog", "--global-dns-policy=upsert-only"]]
  ) {
    const { code, stderr } = await runPortico(["manifests", CONTROLLER, ...flags]);
    assert.equal(code, 2);
    assert(stderr.includes(`Cannot use ${flags.at(-1)!.split("=")[0]}`), stderr);
  }
});

Deno.test("txtWildcardReplacement sets a TXT record name that every vendor accepts", () => {
  assert(
    buildArguments(buildSpecWithOptions({ txtWildcardReplacement: " Any " })).includes(
      "--txt-wildcard-replacement=any",
    ),
  );
  assert.match(
    getRejectionMessage(buildSpecWithOptions({ txtWildcardReplacement: "a.b" })),
    /txtWildcardReplacement.*one label/,
  );
});
