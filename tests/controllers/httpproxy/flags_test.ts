/** Starts and restarts the controller with different flags, in some tests on objects that contour-plus wrote. */
import assert from "../../support/assert.ts";
import { createRef, type Json, type Portico, startPortico, test, useCluster, waitUntil } from "../../support/mod.ts";
import {
  ACME,
  annotate,
  applyAsUpstream,
  BASE_FLAGS,
  buildCertificateSpec,
  buildProxy,
  buildRecord,
  CRDS,
  getContourPlusKey,
  setEnvoy,
  USAGES,
} from "./fixtures.ts";

const cluster = useCluster({ crds: CRDS }, (cluster) => setEnvoy(cluster));
const FOUR_USAGES = [...USAGES, "client auth"];
const ADDRESS = { endpoints: [buildRecord("A", ["192.0.2.1"])] };

const startController = (namespace: string, flags: string[] = []) =>
  startPortico(cluster, [...BASE_FLAGS, `--watch-namespace=${namespace}`, ...flags]);
const listDeletedNames = (portico: Portico) =>
  portico.listWrites().filter(({ verb }) => verb === "delete").map(({ name }) => name);

async function runUntilConverged(namespace: string, flags: string[] = []): Promise<Portico> {
  await using portico = await startController(namespace, flags);
  await portico.waitUntilIdle();
  return portico;
}

test("the first start on upstream objects changes no spec and deletes nothing, and the second writes nothing", async () => {
  const [namespace, certs] = [await cluster.createNamespace(), await cluster.createNamespace()];
  const createProxy = (name: string, annotations?: Json, host?: Json) =>
    cluster.create(buildProxy(namespace, name, annotations, host));
  const buildOwnedByAnnotation = (name: string) => ({ [getContourPlusKey("owned-by")]: `${namespace}/${name}` });
  const [old, current] = [await createProxy("old"), await createProxy("current")];
  const qualifiedName = `${namespace}-away`;
  const remoteProxy = await createProxy(
    "away",
    { ...ACME, [getContourPlusKey("issuer-namespace")]: certs },
    { tls: { secretName: `${certs}/${qualifiedName}` } },
  );
  await cluster.patch(remoteProxy, { metadata: { finalizers: [getContourPlusKey("finalizer")] } }, "contour-plus");
  const secretDelegation = { delegations: [{ secretName: qualifiedName, targetNamespaces: [namespace] }] };
  const children = [
    await applyAsUpstream(cluster, old, createRef("DNSEndpoint", namespace, "old"), ADDRESS),
    await applyAsUpstream(
      cluster,
      old,
      createRef("Certificate", namespace, "old"),
      buildCertificateSpec({ usages: FOUR_USAGES, secretName: "old-tls" }),
    ),
    await applyAsUpstream(
      cluster,
      current,
      createRef("Certificate", namespace, "current"),
      buildCertificateSpec({ secretName: "current-tls" }),
      buildOwnedByAnnotation("current"),
    ),
    await applyAsUpstream(
      cluster,
      remoteProxy,
      createRef("Certificate", certs, qualifiedName),
      buildCertificateSpec({ secretName: qualifiedName }),
      buildOwnedByAnnotation("away"),
    ),
    await applyAsUpstream(
      cluster,
      remoteProxy,
      createRef("TLSCertificateDelegation", certs, qualifiedName),
      secretDelegation,
      buildOwnedByAnnotation("away"),
    ),
  ];
  const flags = [`--allowed-issuer-namespaces=${certs}`];
  assert.deepEqual(listDeletedNames(await runUntilConverged(namespace, flags)), []);
  for (const before of children) {
    const { metadata, spec } = await cluster.get(before);
    assert.deepEqual([metadata.uid, metadata.generation, spec], [before.metadata.uid, 1, before.spec]);
    assert(metadata.annotations["portico/applied"]);
  }
  assert.deepEqual((await runUntilConverged(namespace, flags)).listWrites(), []);
});

test("client auth is retained on a Certificate that has it, unless the flag is always or never", async () => {
  const namespace = await cluster.createNamespace();
  await cluster.create(buildProxy(namespace, "web"));
  for (const [mode, usages] of [["always", FOUR_USAGES], ["keep", FOUR_USAGES], ["never", USAGES]] as const) {
    await runUntilConverged(namespace, [`--client-auth=${mode}`]);
    assert.deepEqual((await cluster.get(createRef("Certificate", namespace, "web"))).spec.usages, usages);
  }
});

test("a leftover of the upstream controller is reported, and deleted only with --prune-leftovers", async () => {
  const namespace = await cluster.createNamespace();
  const web = await cluster.create(buildProxy(namespace, "web", {}));
  const leftover = await applyAsUpstream(
    cluster,
    web,
    createRef("Certificate", namespace, "web"),
    buildCertificateSpec(),
  );
  assert.deepEqual(listDeletedNames(await runUntilConverged(namespace)), []);
  await cluster.waitForEvent(web, /^Warning Leftover: Certificate/);
  await runUntilConverged(namespace, ["--prune-leftovers"]);
  assert.equal(await cluster.get(leftover), undefined);
});

test("a local upstream child with a qualified name is updated, and no duplicate is created", async () => {
  const namespace = await cluster.createNamespace();
  const web = await cluster.create(
    buildProxy(
      namespace,
      "web",
      { ...ACME, [getContourPlusKey("issuer-namespace")]: "elsewhere" },
      { fqdn: "new.example.com" },
    ),
  );
  const name = `${namespace}-web`;
  await applyAsUpstream(
    cluster,
    web,
    createRef("Certificate", namespace, name),
    buildCertificateSpec({ secretName: name }),
  );
  await runUntilConverged(namespace);
  const certificates = await cluster.list("Certificate", namespace);
  assert.deepEqual(certificates.map(({ spec }) => [spec.secretName, spec.commonName]), [[name, "new.example.com"]]);
});

test("no change of flags deletes a child, and the finalizer is released even with the feature off", async () => {
  const [namespace, dns] = [await cluster.createNamespace(), await cluster.createNamespace()];
  const web = await cluster.create(
    buildProxy(namespace, "web", { ...ACME, [getContourPlusKey("dns-namespace")]: dns }),
  );
  const zone = ["--default-delegated-domain=acme.example.net", "--allowed-delegated-domains=acme.example.net"];
  await runUntilConverged(namespace, [...zone, "--csr-revision-limit=2"]);
  assert.equal((await cluster.get(createRef("Certificate", namespace, "web"))).spec.revisionHistoryLimit, 2);
  for (
    const flags of [[`--allowed-dns-namespaces=${dns}`, zone[1]!], ["--name-prefix=new-", "--default-issuer-name="]]
  ) {
    assert.deepEqual(listDeletedNames(await runUntilConverged(namespace, [...flags, "--prune-leftovers"])), []);
  }
  const names = (await cluster.list("DNSEndpoint", namespace)).map(({ metadata }) => metadata.name);
  assert.deepEqual(names, ["new-web", "web", "web-delegation"]);
  assert.deepEqual((await cluster.get(web)).metadata.finalizers, [getContourPlusKey("finalizer")]);

  await cluster.remove(web);
  await runUntilConverged(namespace, ["--crds=Certificate"]);
  assert.equal(await cluster.get(web), undefined);
});

test("removing a prefix that equals the namespace deletes no child", async () => {
  const namespace = await cluster.createNamespace();
  await cluster.create(buildProxy(namespace, "web"));
  await runUntilConverged(namespace, [`--name-prefix=${namespace}-`]);
  assert.deepEqual(listDeletedNames(await runUntilConverged(namespace)), []);
  assert.equal((await cluster.list("Certificate", namespace)).length, 2);
});

test("a changed prefix deletes no delegation, and removing tls-acme deletes those that are not in use", async () => {
  const [namespace, certs] = [await cluster.createNamespace(), await cluster.createNamespace()];
  const web = await cluster.create(
    buildProxy(
      namespace,
      "web",
      { ...ACME, [getContourPlusKey("issuer-namespace")]: certs },
      { tls: { passthrough: true } },
    ),
  );
  const flags = [`--allowed-issuer-namespaces=${certs}`];
  await runUntilConverged(namespace, flags);
  await using portico = await startController(namespace, [...flags, "--name-prefix=new-"]);
  await portico.waitUntilIdle();
  assert.deepEqual(listDeletedNames(portico), []);
  await portico.recordWrites(() => annotate(cluster, web, { "kubernetes.io/tls-acme": null }));
  assert.deepEqual(await cluster.list("TLSCertificateDelegation", certs), []);
});

test("a proxy is reconciled only if all its classes match, and a change of class deletes no child", async () => {
  const namespace = await cluster.createNamespace();
  const classAnnotation = { "kubernetes.io/ingress.class": "public" };
  const match = await cluster.create(buildProxy(namespace, "annotated", classAnnotation));
  await cluster.create(buildProxy(namespace, "none", {}));
  await cluster.create(
    buildProxy(namespace, "torn", { ...classAnnotation, "projectcontour.io/ingress.class": "private" }),
  );
  const inSpec = buildProxy(namespace, "in-spec", { "projectcontour.io/ingress.class": "" });
  await cluster.create({ ...inSpec, spec: { ...inSpec.spec, ingressClassName: "public" } });
  await using portico = await startController(namespace, ["--ingress-class-name=public"]);
  await portico.assertNoWrites(() =>
    cluster.patch(match, {
      metadata: { annotations: { "kubernetes.io/ingress.class": "private" } },
      spec: { virtualhost: null },
    })
  );
  assert.deepEqual((await cluster.list("DNSEndpoint", namespace)).map(({ metadata }) => metadata.name), [
    "annotated",
    "in-spec",
  ]);
});

test("a rate-limited Certificate is not written if its proxy no longer requests it", async () => {
  const namespace = await cluster.createNamespace();
  const first = await cluster.create(buildProxy(namespace, "first"));
  await runUntilConverged(namespace);
  const [withdrawn, last] = [buildProxy(namespace, "withdrawn"), buildProxy(namespace, "last")];
  await using portico = await startController(namespace, ["--certificate-apply-limit=0.2", "--propagated-labels=team"]);
  await portico.waitUntilCaughtUp();
  for (const object of [buildProxy(namespace, "second"), withdrawn]) {
    await cluster.create(object);
    await cluster.waitFor(createRef("DNSEndpoint", namespace, object.metadata.name));
  }
  await annotate(cluster, withdrawn, { "kubernetes.io/tls-acme": null });
  await cluster.create(last);
  await cluster.patch(first, { metadata: { labels: { team: "shop" } } });
  await cluster.waitFor(createRef("Certificate", namespace, "last"));
  await portico.waitUntilIdle();
  const written = portico.listWrites().filter(({ resource }) => resource === "certificates").map(({ name }) => name);
  assert.deepEqual(written, ["second", "first", "last"]);
  await waitUntil(async () => {
    const getAppliedCount = (via_queue: string) =>
      portico.getMetric("contour_plus_certificates_applied_total", { via_queue, result: "success" });
    assert.deepEqual([await getAppliedCount("true"), await getAppliedCount("false")], [2, 1]);
  });
});

test("--cname-for-hostname=false writes no record for a load balancer without an IP", async () => {
  const namespace = await cluster.createNamespace();
  await setEnvoy(cluster, [{ hostname: "lb.example.net" }]);
  const web = await cluster.create(buildProxy(namespace, "web"));
  await runUntilConverged(namespace, ["--cname-for-hostname=false"]);
  await cluster.waitForEvent(web, /NoAddress: .*has no load balancer IP/);
  assert.deepEqual(await cluster.list("DNSEndpoint", namespace), []);
});
