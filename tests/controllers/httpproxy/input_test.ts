/** Tests that an HTTPProxy's fields and the flags produce valid input for cert-manager, Contour and external-dns. */
import assert from "../../support/assert.ts";
import * as fc from "fast-check";
import { parseZoneName } from "../../../controllers/httpproxy/host.ts";
import { options } from "../../../controllers/httpproxy/options.ts";
import { createRef, type Json, test, useCluster, usePortico } from "../../support/mod.ts";
import {
  ACME,
  annotate,
  BASE_FLAGS,
  buildCertificateSpec,
  buildChallengeRecord,
  buildProxy,
  CRDS,
  getContourPlusKey,
  setEnvoy,
  UNPROXIED,
} from "./fixtures.ts";

const cluster = useCluster({ crds: CRDS }, (cluster) => setEnvoy(cluster));
const portico = usePortico(cluster, [
  ...BASE_FLAGS,
  "--ingress-class-name=public,internal",
  "--default-delegated-domain=Acme.Example.NET.",
  "--allow-custom-delegations",
  "--allowed-delegated-domains=_acme.example.org.",
  "--allowed-issuer-namespaces=certs",
  "--propagated-annotations=note,cert-manager.io/issue-temporary-certificate,cert-manager.io/allow-direct-injection",
]);

const CLASS = "kubernetes.io/ingress.class";
const getCertManagerKey = (name: string) => `cert-manager.io/${name}`;
const EXTERNAL = {
  [getCertManagerKey("issuer")]: "corp-ca",
  [getCertManagerKey("issuer-kind")]: "CorpIssuer",
  [getCertManagerKey("issuer-group")]: "ca.example.com",
};

async function applyProxy(annotations: Json = {}, virtualhost?: Json) {
  const namespace = await cluster.createNamespace();
  const manifest = buildProxy(namespace, "web", { [CLASS]: "public", ...ACME, ...annotations }, virtualhost);
  return {
    namespace,
    manifest,
    web: await cluster.apply(manifest),
    certificate: createRef("Certificate", namespace, "web"),
    delegation: createRef("DNSEndpoint", namespace, "web-delegation"),
  };
}

test("a propagated annotation that cert-manager rejects on a Secret is set only on the Certificate", async () => {
  const temporary = getCertManagerKey("issue-temporary-certificate");
  const { namespace, web, certificate } = await applyProxy({ [temporary]: "true" });
  const { spec, metadata } = await cluster.waitFor(certificate);
  assert.deepEqual([spec, metadata.annotations[temporary]], [buildCertificateSpec(), "true"]);
  const accepted = { note: "hello", [getCertManagerKey("allow-direct-injection")]: "true" };
  await annotate(cluster, web, accepted);
  const after = await cluster.waitFor(certificate, ({ spec }) => spec.secretTemplate !== undefined);
  assert.deepEqual(after.spec.secretTemplate, {
    annotations: { ...accepted, [getContourPlusKey("owned-by")]: `${namespace}/web` },
  });
});

test("the challenge record disables Cloudflare's proxy, and zones are parsed as host names", async () => {
  const { web, delegation } = await applyProxy();
  assert.deepEqual((await cluster.waitFor(delegation)).spec.endpoints, [{ ...buildChallengeRecord(), ...UNPROXIED }]);
  await annotate(cluster, web, { [getContourPlusKey("delegated-domain")]: " _ACME.example.org\n" });
  await cluster.waitFor(
    delegation,
    ({ spec }) =>
      assert.deepEqual(spec.endpoints, [{
        ...buildChallengeRecord("web.example.com", "_acme.example.org"),
        ...UNPROXIED,
      }]),
  );
});

test("an IP address or an invalid DNS name gets a Warning and no child", async () => {
  for (const fqdn of ["203.0.113.9", `${"a".repeat(64)}.example.com`]) {
    const { namespace, web } = await applyProxy({}, { fqdn });
    await cluster.waitForEvent(web, /^Warning NotAHostName: .*spec.virtualhost.fqdn/);
    for (const kind of ["DNSEndpoint", "Certificate"]) assert.deepEqual(await cluster.list(kind, namespace), []);
  }
});

test("changing the fqdn to an IP address does not modify the children", async () => {
  const { web, certificate } = await applyProxy({}, { fqdn: "xn--bcher-kva.example.com" });
  assert.deepEqual((await cluster.waitFor(certificate)).spec.dnsNames, ["xn--bcher-kva.example.com"]);
  const writes = await portico.recordWrites(() =>
    cluster.patch(web, { spec: { virtualhost: { fqdn: "203.0.113.9" } } })
  );
  assert.deepEqual(writes.filter(({ resource }) => resource !== "events"), []);
});

test("a challenge target that is too long for DNS is rejected, and the address record is still written", async () => {
  const { namespace, web, delegation } = await applyProxy({}, { fqdn: `${`${"a".repeat(55)}.`.repeat(4)}example.com` });
  await cluster.waitForEvent(web, /^Warning InvalidName: .*target of 268 characters/);
  await cluster.waitFor(createRef("DNSEndpoint", namespace, "web"));
  assert.equal(await cluster.get(delegation), undefined);
});

test("issuer-kind and issuer-group choose an external issuer, at creation or when they are added", async () => {
  const issuerRef = { name: "corp-ca", kind: "CorpIssuer", group: "ca.example.com" };
  assert.deepEqual((await cluster.waitFor((await applyProxy(EXTERNAL)).certificate)).spec.issuerRef, issuerRef);
  const { web, certificate } = await applyProxy({ [getCertManagerKey("issuer")]: "corp-ca" });
  await cluster.waitFor(certificate);
  await annotate(cluster, web, EXTERNAL);
  await cluster.waitFor(certificate, ({ spec }) => assert.deepEqual(spec.issuerRef, issuerRef));
});

test("an issuer that cert-manager would reject or not find is reported with its annotation", async () => {
  const cases: [Json, RegExp][] = [
    [
      { ...EXTERNAL, [getCertManagerKey("issuer-group")]: "" },
      /issuer-kind has the value "CorpIssuer".*needs .*issuer-group/,
    ],
    [{ ...EXTERNAL, [getCertManagerKey("issuer-group")]: "ca.example.com/v1" }, /issuer-group has the value/],
    [{ ...EXTERNAL, [getCertManagerKey("cluster-issuer")]: "wide" }, /cluster-issuer cannot be combined/],
    [{ [getCertManagerKey("issuer")]: "certs/corp-ca" }, /issuer has the value "certs\/corp-ca"/],
  ];
  for (const [annotations, pattern] of cases) {
    const { web, certificate } = await applyProxy(annotations);
    await cluster.waitForEvent(web, pattern);
    assert.equal(await cluster.get(certificate), undefined);
  }
});

test("a proxy of any listed class is reconciled, and one that also has another class gets a Warning", async () => {
  const other = await applyProxy({ [CLASS]: "private" });
  const ambiguous = await applyProxy({ [CLASS]: "private", "projectcontour.io/ingress.class": "public" });
  for (const name of ["public", "internal"]) await cluster.waitFor((await applyProxy({ [CLASS]: name })).certificate);
  await cluster.waitForEvent(ambiguous.web, /^Warning AmbiguousClass: .*"public","private"/);
  for (const { certificate } of [other, ambiguous]) assert.equal(await cluster.get(certificate), undefined);
  assert.deepEqual(await cluster.listEvents(other.web), []);
});

test("every annotation that has no effect is reported", async () => {
  const cases: [Json, RegExp][] = [
    [{ [getCertManagerKey("duration")]: "24h" }, /duration has no effect/],
    [{ [getCertManagerKey("private-key-size")]: "4096" }, /size has no effect: it needs .*algorithm/],
    [
      { [getCertManagerKey("issuer")]: "a", [getCertManagerKey("cluster-issuer")]: "b" },
      /issuer has no effect: .*cluster-issuer/,
    ],
    [{ [getCertManagerKey("issuer")]: "a", "kubernetes.io/tls-acme": undefined }, /issuer has no effect: .*tls-acme/],
    [{ [getContourPlusKey("dns-namespaces")]: "dns" }, /dns-namespaces has no effect/],
  ];
  for (const [annotations, pattern] of cases) await cluster.waitForEvent((await applyProxy(annotations)).web, pattern);
  await cluster.waitForEvent((await applyProxy({}, { tls: undefined })).web, /^Warning NoSecretName/);
});

test("a rewritten Secret name is reported, and a proxy that specifies it can be reapplied without force", async () => {
  await cluster.createNamespace("certs");
  const remoteAnnotations = { [getContourPlusKey("issuer-namespace")]: "certs" };
  const { namespace, web } = await applyProxy(remoteAnnotations);
  await cluster.waitForEvent(web, new RegExp(`SecretNameRewritten: .*Write certs/${namespace}-web in`));

  const manifest = buildProxy(
    namespace,
    "far",
    { [CLASS]: "public", ...ACME, ...remoteAnnotations },
    { fqdn: "far.example.com", tls: { secretName: `certs/${namespace}-far` } },
  );
  const remote = await cluster.apply(manifest, "helm");
  await cluster.waitFor(createRef("TLSCertificateDelegation", "certs", `${namespace}-far`));
  await portico.waitUntilIdle();
  const { metadata } = await cluster.get(remote);
  assert.equal(metadata.generation, 1);
  assert.deepEqual(
    metadata.managedFields.filter(({ fieldsV1 }: Json) => fieldsV1["f:spec"]).map((
      { manager: getCertManagerKey }: Json,
    ) => getCertManagerKey),
    ["helm"],
  );
  assert.deepEqual(await cluster.listEvents(remote), []);
});

test("the load balancer's own host name gets no CNAME to itself", async () => {
  await setEnvoy(cluster, [{ hostname: "lb.example.net" }]);
  await portico.waitUntilIdle();
  const { namespace, web } = await applyProxy({}, { fqdn: "lb.example.net" });
  await cluster.waitForEvent(web, /^Warning NoAddress: .*own name/);
  assert.equal(await cluster.get(createRef("DNSEndpoint", namespace, "web")), undefined);
});

Deno.test("an invalid flag value is rejected", () => {
  const cases = [
    ["defaultDelegatedDomain", "https://acme.example.net"],
    ["allowedDelegatedDomains", "*.example.net"],
    ["allowedDelegatedDomains", "203.0.113.9"],
    ["defaultIssuerName", "certs/acme"],
    ["propagatedAnnotations", "example.com/*"],
    ["propagatedLabels", "team=shop"],
    ["externalDnsAnnotationPrefix", "example.com"],
  ] as const;
  for (const [key, value] of cases) {
    assert.throws(() => options[key].parse([value], "flag"), ({ message }: Error) => message.includes(value), key);
  }
});

Deno.test("a zone is the same in any letter case, and with spaces or a final dot", async () => {
  const labels = fc.array(fc.stringMatching(/^_?[a-z][a-z0-9]{0,8}$/), { minLength: 1, maxLength: 3 });
  await fc.assert(
    fc.property(labels, (labels) => {
      const zone = `${labels.join(".")}.net`;
      assert.equal(parseZoneName(` ${zone.toUpperCase()}.\r\n`).name, zone);
    }),
    { seed: 1 },
  );
});
