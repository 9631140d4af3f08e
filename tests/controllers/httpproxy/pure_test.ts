import assert from "node:assert/strict";
import * as fc from "fast-check";
import { buildAddressRecords } from "../../../controllers/httpproxy/addresses.ts";
import { IssuanceRateLimiter } from "../../../controllers/httpproxy/issuance_rate_limiter.ts";
import { options } from "../../../controllers/httpproxy/options.ts";
import { planTls } from "../../../controllers/httpproxy/tls.ts";
import { readValues } from "../../../lib/cli/values.ts";
import { Metrics } from "../../../lib/telemetry/metrics.ts";
import { FakeClock } from "../../support/clock.ts";
import type { Json } from "../../support/mod.ts";
import { ACME, buildCertificateSpec, buildProxy, buildRecord } from "./fixtures.ts";

const buildRecords = (ingress: Json[]) =>
  buildAddressRecords("web.example.com", { status: { loadBalancer: { ingress } } } as Json, true);

Deno.test("addresses are written in canonical form", () => {
  assert.deepEqual(buildRecords([{ ip: "::ffff:192.0.2.1" }, { ip: "2001:DB8:0:0:0:0:0:1" }, { ip: "" }]), [
    buildRecord("A", ["192.0.2.1"]),
    buildRecord("AAAA", ["2001:db8::1"]),
  ]);
});

Deno.test("every IP is published, and never together with a CNAME", async () => {
  const entry = fc.record({ ip: fc.oneof(fc.ipV4(), fc.ipV6()), hostname: fc.domain() }, { requiredKeys: [] });
  const property = fc.property(fc.array(entry), (ingress) => {
    const records = buildRecords(ingress);
    const ips = ingress.filter(({ ip }) => ip).length;
    assert.equal(
      records.flatMap(({ targets }) => targets).length,
      ips || Number(ingress.some(({ hostname }) => hostname)),
    );
    assert(records.every(({ recordType }) => (recordType === "CNAME") === (ips === 0)));
  });
  await fc.assert(property, { seed: 1 });
});

Deno.test("list variables split on commas and on white space, and a flag overrides its variable", () => {
  const env: Json = {
    CP_CRDS: "DNSEndpoint,Certificate",
    CP_PROPAGATED_LABELS: " a b,\tc\r\n",
    CP_NAME_PREFIX: "env-",
    CP_CLIENT_AUTH: "",
  };
  const { values } = readValues(
    options,
    { flags: new Map([["name-prefix", ["flag-"]]]), getEnv: (name) => env[name] },
    [
      "CP_",
    ],
  );
  assert.deepEqual(
    [values.crds, values.propagatedLabels, values.namePrefix, values.clientAuth],
    [["DNSEndpoint", "Certificate"], ["a", "b", "c"], "flag-", "keep"],
  );
});

Deno.test("an existing Certificate keeps its spelling of the host name, and a new one gets lower case", () => {
  const fqdn = "Web.Example.com";
  const { values } = readValues(options, {
    flags: new Map([["default-issuer-name", ["letsencrypt"]]]),
    getEnv: () => undefined,
  }, []);
  const settings: Json = values;
  const buildSpec = (existing: Json) => {
    const [certificate]: Json[] = planTls({
      proxy: buildProxy("shop", "web", ACME, { fqdn }),
      settings,
      host: "web.example.com",
      rateLimiter: new IssuanceRateLimiter(settings, new Metrics()),
      findSecretOwner: () => undefined,
      reserveSecret: () => {},
      certificates: [],
      delegations: [],
      getCertificate: () => existing,
    }).flatMap(({ children }) => children);
    return JSON.parse(JSON.stringify(certificate.object.spec));
  };
  const spec = buildCertificateSpec({ commonName: fqdn, dnsNames: [fqdn] });
  assert.deepEqual([buildSpec({ metadata: {}, spec }), buildSpec(undefined)], [spec, buildCertificateSpec()]);
});

function createLimiter(clock: FakeClock) {
  const settings = {
    certificateApplyLimit: 1.5,
    certificateApplyRetryBaseDelay: 5000,
    certificateApplyRetryMaxDelay: 12_000,
  };
  return new IssuanceRateLimiter(settings, new Metrics(), clock).selectLimiter(buildCertificateSpec(), undefined)!;
}

Deno.test("after a burst, slots are scheduled at the rate limit, and a repeated call does not increase the delay", async () => {
  const clock = new FakeClock();
  const limiter = createLimiter(clock);
  assert.deepEqual(["a", "b", "c", "d", "c", "c"].map((key) => Math.round(limiter.getDelayMs(key))), [
    0,
    0,
    667,
    1333,
    667,
    667,
  ]);
  await clock.advance(700);
  assert.equal(limiter.getDelayMs("c"), 0);
});

Deno.test("a Certificate backs off only after failures, up to the maximum, and success resets it", async () => {
  const clock = new FakeClock();
  const limiter = createLimiter(clock);
  for (const delay of [5000, 10_000, 12_000]) {
    assert.equal(limiter.getDelayMs("a"), 0);
    limiter.recordResult("a", false);
    assert.equal(limiter.getDelayMs("a"), delay);
    await clock.advance(delay);
  }
  limiter.recordResult("a", true);
  limiter.recordResult("a", false);
  assert.equal(limiter.getDelayMs("a"), 5000);
});
