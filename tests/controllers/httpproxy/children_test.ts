import assert from "../../support/assert.ts";
import { createRef, type Json, test, useCluster, usePortico } from "../../support/mod.ts";
import {
  ACME,
  annotate,
  BASE_FLAGS,
  buildCertificateSpec,
  buildChallengeRecord,
  buildProxy,
  buildRecord,
  CRDS,
  ENVOY,
  getContourPlusKey,
  setEnvoy,
  UNPROXIED,
  USAGES,
} from "./fixtures.ts";

const cluster = useCluster({ crds: CRDS }, (cluster) => setEnvoy(cluster));
const portico = usePortico(cluster, [...BASE_FLAGS, "--allow-custom-delegations", "--propagated-labels=team"], {
  env: {
    CP_ALLOWED_DNS_NAMESPACES: "dns,dns2",
    CP_ALLOWED_ISSUER_NAMESPACES: "certs certs2",
    CP_ALLOWED_DELEGATED_DOMAINS: "acme.example.net",
    CP_PROPAGATED_ANNOTATIONS: "note",
  },
});

const REMOTE_ISSUER = { ...ACME, [getContourPlusKey("issuer-namespace")]: "certs" };
const getSecretName = (object: Json) => object.spec.virtualhost.tls?.secretName;

/** Runs `action`, waits until Portico is idle, and returns its writes other than Events. */
async function collectWrites(action: () => unknown): Promise<string[]> {
  const writes = (await portico.recordWrites(action)).filter(({ resource }) => resource !== "events");
  return writes.map(({ verb, resource, namespace, name }) => `${verb} ${resource} ${namespace}/${name}`);
}

async function createProxy(annotations?: Json, virtualhost?: Json) {
  const namespace = await cluster.createNamespace();
  const web = await cluster.create(buildProxy(namespace, "web", annotations, virtualhost));
  return {
    namespace,
    web,
    endpoint: createRef("DNSEndpoint", namespace, "web"),
    certificate: createRef("Certificate", namespace, "web"),
  };
}

test("a proxy gets a DNSEndpoint and a Certificate, in two writes", async () => {
  const { namespace, web, endpoint, certificate } = await createProxy();
  assert.deepEqual((await cluster.waitFor(endpoint)).spec, { endpoints: [buildRecord("A", ["192.0.2.1"])] });
  const { spec, metadata } = await cluster.waitFor(certificate);
  assert.deepEqual(spec, buildCertificateSpec());
  assert.deepEqual(Object.keys(metadata.annotations), [
    getContourPlusKey("owned-by"),
    "portico/applied",
    "portico/origin",
    "portico/owner",
  ]);
  assert.equal(metadata.annotations[getContourPlusKey("owned-by")], `${namespace}/web`);
  assert.equal(metadata.ownerReferences[0].uid, web.metadata.uid);
  assert.deepEqual(metadata.managedFields.map(({ manager }: Json) => manager), ["contour-plus"]);
  await portico.waitUntilIdle();
  assert.equal(portico.listWrites().length, 2);
  for (const name of ["dns", "dns2", "certs", "certs2"]) await cluster.createNamespace(name);
});

test("annotations set the issuer, the private key and the revision limit, and listed keys are propagated", async () => {
  const { namespace, web, certificate } = await createProxy({
    ...ACME,
    "cert-manager.io/issuer": "local",
    "cert-manager.io/revision-history-limit": "3",
    "cert-manager.io/private-key-algorithm": "ECDSA",
    "cert-manager.io/private-key-size": "384",
    note: "hello",
    private: "no",
  });
  await cluster.patch(web, { metadata: { labels: { team: "shop", other: "no" } } });
  const { spec, metadata } = await cluster.waitFor(certificate, ({ metadata }) => metadata.labels !== undefined);
  const propagated = {
    labels: { team: "shop" },
    annotations: { note: "hello", [getContourPlusKey("owned-by")]: `${namespace}/web` },
  };
  const privateKey = { algorithm: "ECDSA", size: 384 };
  const issuerRef = { name: "local", kind: "Issuer" };
  assert.deepEqual(
    spec,
    buildCertificateSpec({ issuerRef, revisionHistoryLimit: 3, privateKey, secretTemplate: propagated }),
  );
  assert.deepEqual([metadata.labels, metadata.annotations.note], [propagated.labels, "hello"]);
  await annotate(cluster, web, { "cert-manager.io/cluster-issuer": "wide", note: null });
  await cluster.waitFor(certificate, ({ spec }) => {
    assert.deepEqual(
      [spec.issuerRef, spec.secretTemplate],
      [{ name: "wide", kind: "ClusterIssuer" }, { labels: propagated.labels }],
    );
  });
});

test("a child is deleted when the proxy no longer requests it: tls-acme, the tls block, the zone, the virtual host", async () => {
  const zone = { [getContourPlusKey("delegated-domain")]: "acme.example.net" };
  const { namespace, web, endpoint, certificate } = await createProxy({ ...ACME, ...zone }, { fqdn: "*.example.com" });
  const delegation = createRef("DNSEndpoint", namespace, "web-delegation");
  assert.deepEqual((await cluster.waitFor(delegation)).spec.endpoints, [
    { ...buildChallengeRecord("example.com"), ...UNPROXIED },
  ]);
  await cluster.waitFor(certificate);
  await annotate(cluster, web, { "kubernetes.io/tls-acme": null });
  await cluster.waitForDeletion(certificate);
  await annotate(cluster, web, ACME);
  await cluster.waitFor(certificate);
  await cluster.patch(web, { spec: { virtualhost: { tls: null } } });
  await cluster.waitForDeletion(certificate);
  await annotate(cluster, web, { [getContourPlusKey("delegated-domain")]: null });
  await cluster.waitForDeletion(delegation);
  assert(await cluster.get(endpoint));
  await cluster.patch(web, { spec: { virtualhost: null } });
  await cluster.waitForDeletion(endpoint);
});

test("an invalid value is reported and does not modify the existing child", async () => {
  const { web, certificate } = await createProxy({
    ...ACME,
    [getContourPlusKey("delegated-domain")]: "acme.example.net",
  });
  await cluster.waitFor(certificate);
  const invalidCases: [Json, RegExp][] = [
    [{ "cert-manager.io/revision-history-limit": "0" }, /revision-history-limit has the value "0"/],
    [{ "cert-manager.io/revision-history-limit": "2147483648" }, /"2147483648"/],
    [{ "cert-manager.io/private-key-algorithm": "DSA" }, /private-key-algorithm has the value "DSA"/],
    [
      { "cert-manager.io/private-key-algorithm": "RSA", "cert-manager.io/private-key-size": "big" },
      /size has the value "big"/,
    ],
    [{ "kubernetes.io/tls-acme": "True" }, /tls-acme has the value "True"/],
    [
      { [getContourPlusKey("delegated-domain")]: "evil.example.net" },
      /"evil.example.net" is not in --allowed-delegated-domains/,
    ],
  ];
  const written = await collectWrites(async () => {
    for (const [annotations, pattern] of invalidCases) {
      await cluster.update({
        ...web,
        metadata: { ...web.metadata, annotations: { ...web.metadata.annotations, ...annotations } },
      });
      await cluster.waitForEvent(web, pattern);
    }
  });
  assert.deepEqual(written, []);
});

test("a name that would be too long is reported and not sent", async () => {
  const namespace = await cluster.createNamespace();
  const qualifiedName = buildProxy(namespace, "n".repeat(250), {
    [getContourPlusKey("delegated-domain")]: "acme.example.net",
  });
  assert.deepEqual(await collectWrites(() => cluster.create(qualifiedName)), [
    `patch dnsendpoints ${namespace}/${qualifiedName.metadata.name}`,
  ]);
  await cluster.waitForEvent(qualifiedName, /^Warning InvalidName: .*261 characters/);
});

test("an excluded proxy's children are reported and not modified", async () => {
  const { web, certificate } = await createProxy();
  await cluster.waitFor(certificate);
  const written = await collectWrites(async () => {
    await annotate(cluster, web, { [getContourPlusKey("exclude")]: "true", "kubernetes.io/tls-acme": null });
    await cluster.waitForEvent(web, /^Warning Leftover: .*Certificate .*DNSEndpoint/);
    await cluster.patch(certificate, { spec: { secretName: "by-hand" } });
  });
  assert.deepEqual(written, []);
});

test("nothing is deleted while the exclusion is misspelled", async () => {
  const { web, certificate } = await createProxy();
  await cluster.waitFor(certificate);
  const misspelled = { [getContourPlusKey("exclude")]: "True", "kubernetes.io/tls-acme": null };
  assert.deepEqual(await collectWrites(() => annotate(cluster, web, misspelled)), []);
  await cluster.waitForEvent(web, /^Warning InvalidAnnotation: .*exclude has the value "True"/);
});

test("empty key annotations select cert-manager's defaults, and converge", async () => {
  const buildKeyAnnotations = (algorithm: string, size: string) => (
    { ...ACME, "cert-manager.io/private-key-algorithm": algorithm, "cert-manager.io/private-key-size": size }
  );
  const { web, certificate } = await createProxy(buildKeyAnnotations("", ""));
  assert.deepEqual((await cluster.waitFor(certificate)).spec, buildCertificateSpec({ privateKey: {} }));
  await portico.assertNoWrites(() => annotate(cluster, web, { poke: "1" }));
  await annotate(cluster, web, buildKeyAnnotations("ECDSA", ""));
  await cluster.waitFor(certificate, ({ spec }) => spec.privateKey.algorithm === "ECDSA");
});

test("a host name over 64 bytes is omitted from commonName, and one of 64 is not", async () => {
  for (const [length, hasCommonName] of [[64, true], [65, false]] as const) {
    const fqdn = `${"a".repeat(length - 12)}.example.com`;
    const { spec } = await cluster.waitFor((await createProxy(ACME, { fqdn })).certificate);
    assert.deepEqual([spec.commonName, spec.dnsNames], [hasCommonName ? fqdn : undefined, [fqdn]]);
  }
});

test("a foreign object is never adopted, and one that contour-plus manages is", async () => {
  const namespace = await cluster.createNamespace();
  const foreignObject = await cluster.create({
    ...createRef("Certificate", namespace, "web"),
    spec: buildCertificateSpec({ secretName: "mine" }),
  });
  const orphan = {
    ...createRef("DNSEndpoint", namespace, "web"),
    spec: { endpoints: [buildRecord("A", ["192.0.2.9"])] },
  };
  await cluster.apply(orphan, "contour-plus");
  const web = await cluster.create(buildProxy(namespace, "web"));
  await cluster.waitForEvent(web, /^Warning NameConflict: Certificate/);
  await cluster.waitFor(orphan, ({ metadata }) => metadata.ownerReferences?.[0].uid === web.metadata.uid);
  assert.deepEqual(await cluster.get(foreignObject), foreignObject);
});

test("when names collide the first owner keeps the name", async () => {
  await Promise.all(["team", "team-a"].map((name) => cluster.createNamespace(name)));
  const annotations = { ...REMOTE_ISSUER, [getContourPlusKey("dns-namespace")]: "dns" };
  await cluster.create(buildProxy("team", "a-web", annotations));
  const secretDelegation = await cluster.waitFor(createRef("TLSCertificateDelegation", "certs", "team-a-web"));
  const second = await cluster.create(buildProxy("team-a", "web", annotations, { fqdn: "thief.example.com" }));
  await cluster.waitForEvent(second, /NameConflict: Certificate certs\/team-a-web belongs to HTTPProxy\/team\/a-web/);
  await cluster.waitForEvent(second, /NameConflict: DNSEndpoint dns\/team-a-web/);
  assert.equal(getSecretName(await cluster.get(second)), "web-tls");
  await cluster.remove(second);
  await cluster.waitForDeletion(second);
  assert.deepEqual(await cluster.get(secretDelegation), secretDelegation);
  assert.equal(
    (await cluster.get(createRef("DNSEndpoint", "dns", "team-a-web"))).spec.endpoints[0].dnsName,
    "web.example.com",
  );

  const { namespace } = await createProxy({ [getContourPlusKey("delegated-domain")]: "acme.example.net" });
  await cluster.waitFor(createRef("DNSEndpoint", namespace, "web-delegation"));
  await cluster.waitForEvent(await cluster.create(buildProxy(namespace, "web-delegation", {})), /NameConflict/);
});

test("the delegation and the secret name follow the Certificate, and only those fields of the proxy are patched", async () => {
  const { namespace, web } = await createProxy(REMOTE_ISSUER, {
    tls: undefined,
    corsPolicy: { allowOrigin: ["*"], allowMethods: ["GET"] },
  });
  const name = `${namespace}-web`;
  const after = await cluster.waitFor(web, (live) => getSecretName(live) === `certs/${name}`);
  assert.deepEqual(after.spec.virtualhost, { ...web.spec.virtualhost, tls: { secretName: `certs/${name}` } });
  assert.deepEqual(after.metadata.finalizers, [getContourPlusKey("finalizer")]);
  assert.deepEqual(
    (await cluster.get(createRef("Certificate", "certs", name))).spec,
    buildCertificateSpec({ secretName: name }),
  );
  assert.deepEqual((await cluster.get(createRef("TLSCertificateDelegation", "certs", name))).spec, {
    delegations: [{ secretName: name, targetNamespaces: [namespace] }],
  });
  await portico.waitUntilIdle();
  const own = portico.listWrites().filter((write) =>
    write.name === name || (write.namespace === namespace && write.resource === "httpproxies")
  );
  assert.deepEqual(own.map(({ resource }) => resource), [
    "httpproxies",
    "certificates",
    "tlscertificatedelegations",
    "httpproxies",
  ]);

  const written = await collectWrites(() => annotate(cluster, web, { "kubernetes.io/tls-acme": null }));
  assert.deepEqual(written, [`delete certificates certs/${name}`]);
});

test("without a Certificate there is no delegation and no patch, and a passthrough proxy never gets a Secret name", async () => {
  const bare = await createProxy({ [getContourPlusKey("issuer-namespace")]: "certs" });
  const declined = await createProxy({ ...REMOTE_ISSUER, "cert-manager.io/issuer": "" });
  const passthrough = await createProxy(REMOTE_ISSUER, { tls: { passthrough: true } });
  await cluster.waitFor(createRef("Certificate", "certs", `${passthrough.namespace}-web`));
  await portico.waitUntilIdle();
  for (const { web } of [bare, declined, passthrough]) assert.deepEqual((await cluster.get(web)).spec, web.spec);
  for (const { namespace } of [bare, declined]) {
    assert.equal(await cluster.get(createRef("TLSCertificateDelegation", "certs", `${namespace}-web`)), undefined);
  }
});

test("a proxy with no virtual host gets nothing, not even a finalizer", async () => {
  assert.deepEqual(await collectWrites(() => createProxy(REMOTE_ISSUER, null)), []);
});

test("a proxy's own namespace needs no delegation, and a Secret in another gets no Certificate", async () => {
  const own = await cluster.create(buildProxy("certs", "own", REMOTE_ISSUER, { tls: { secretName: "certs/own-tls" } }));
  assert.equal((await cluster.waitFor(createRef("Certificate", "certs", "own"))).spec.secretName, "own-tls");
  const { web, certificate } = await createProxy(ACME, { tls: { secretName: "other/secret" } });
  await cluster.waitForEvent(web, /^Warning UnusableSecret: .*"other\/secret" is in another namespace/);
  assert.equal(await cluster.get(certificate), undefined);
  assert.deepEqual(await cluster.get(own), own);
  assert.equal(await cluster.get(createRef("TLSCertificateDelegation", "certs", "own")), undefined);
});

test("a namespace that is not allowed is reported and treated as absent", async () => {
  const { web, endpoint, certificate } = await createProxy({
    ...ACME,
    [getContourPlusKey("issuer-namespace")]: "dns",
    [getContourPlusKey("dns-namespace")]: "certs",
  });
  await cluster.waitForEvent(web, /NamespaceNotAllowed: .*"dns" is not in --allowed-issuer-namespaces/);
  await cluster.waitFor(endpoint);
  assert.deepEqual((await cluster.waitFor(certificate)).spec, buildCertificateSpec());
  assert.equal((await cluster.get(web)).metadata.finalizers, undefined);
});

test("children in other namespaces are recreated, created before their predecessors are deleted, and finalized", async () => {
  const { namespace, web } = await createProxy({ ...REMOTE_ISSUER, [getContourPlusKey("dns-namespace")]: "dns" });
  const name = `${namespace}-web`;
  await cluster.remove(await cluster.waitFor(createRef("DNSEndpoint", "dns", name)));
  await cluster.waitFor(createRef("DNSEndpoint", "dns", name));
  assert.deepEqual(
    await collectWrites(() => annotate(cluster, web, { [getContourPlusKey("dns-namespace")]: "dns2" })),
    [
      `patch dnsendpoints dns2/${name}`,
      `delete dnsendpoints dns/${name}`,
    ],
  );
  await annotate(cluster, web, { [getContourPlusKey("issuer-namespace")]: "certs2" });
  await cluster.waitFor(web, (live) => getSecretName(live) === `certs2/${name}`);
  for (const kind of ["Certificate", "TLSCertificateDelegation"]) {
    await cluster.waitForDeletion(createRef(kind, "certs", name));
  }

  const forged = await cluster.create({
    ...createRef("DNSEndpoint", await cluster.createNamespace(), "forged"),
    spec: {},
  }).then((created) => annotate(cluster, created, { [getContourPlusKey("owned-by")]: `${namespace}/web` }));
  await annotate(cluster, web, { [getContourPlusKey("exclude")]: "true", [getContourPlusKey("dns-namespace")]: null });
  await cluster.remove(web);
  await cluster.waitForDeletion(web);
  for (
    const [kind, childNamespace] of [
      ["DNSEndpoint", "dns2"],
      ["Certificate", "certs2"],
      ["TLSCertificateDelegation", "certs2"],
    ] as const
  ) {
    assert.equal(await cluster.get(createRef(kind, childNamespace, name)), undefined);
  }
  assert(await cluster.get(forged));
});

test("a local child without an owner reference outlives its proxy, while the finalizer deletes remote children", async () => {
  const { namespace, web, certificate } = await createProxy({ ...ACME, [getContourPlusKey("dns-namespace")]: "dns" });
  await cluster.waitFor(certificate);
  await collectWrites(() => annotate(cluster, web, { [getContourPlusKey("exclude")]: "true" }));
  await collectWrites(() => cluster.patch(certificate, { metadata: { ownerReferences: null } }));
  await cluster.remove(web);
  await cluster.waitForDeletion(web);
  assert.equal(await cluster.get(createRef("DNSEndpoint", "dns", `${namespace}-web`)), undefined);
  assert(await cluster.get(certificate));
});

test("a change to the Service's labels enqueues no proxy, and a change to its addresses rewrites only records", async () => {
  const { endpoint } = await createProxy();
  await cluster.waitFor(endpoint);
  await portico.waitUntilIdle();
  const reconcileCount = await portico.getMetric("controller_runtime_reconcile_total");
  await portico.assertNoWrites(() => cluster.patch(ENVOY, { metadata: { labels: { poke: "1" } } }));
  assert.equal(await portico.getMetric("controller_runtime_reconcile_total"), reconcileCount);
  assert(cluster.listRequests(portico.user).every(({ resource, name }) => resource !== "services" || name === "envoy"));

  const ips = ["2001:db8::1", "192.0.2.7", "192.0.2.2", "192.0.2.7"].map((ip) => ({ ip }));
  const written = await collectWrites(() => setEnvoy(cluster, [{ hostname: "lb.example.net" }, ...ips]));
  assert(written.every((write) => write.startsWith("patch dnsendpoints")));
  assert.deepEqual((await cluster.get(endpoint)).spec.endpoints, [
    buildRecord("A", ["192.0.2.7", "192.0.2.2", "192.0.2.7"]),
    buildRecord("AAAA", ["2001:db8::1"]),
  ]);
});

test("a load balancer with only host names gets one CNAME, to the first", async () => {
  await setEnvoy(cluster, [{ hostname: "b.example.net" }, { hostname: "a.example.net" }]);
  await cluster.waitFor(
    (await createProxy(undefined, { fqdn: "alias.example.com" })).endpoint,
    ({ spec }) => assert.deepEqual(spec.endpoints, [buildRecord("CNAME", ["a.example.net"], "alias.example.com")]),
  );
});

test("without the Service, records are retained and Certificates are still written", async () => {
  const before = await createProxy(undefined, { fqdn: "stays.example.com" });
  const endpoint = await cluster.waitFor(before.endpoint);
  await cluster.remove(ENVOY);
  await cluster.waitForEvent(before.web, /^Warning NoAddress: Envoy's Service ingress\/envoy does not exist/);
  assert.deepEqual((await cluster.waitFor((await createProxy()).certificate)).spec.usages, USAGES);
  assert.deepEqual(await cluster.get(endpoint), endpoint);
});
