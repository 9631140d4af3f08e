/** Tests upgrades, takeovers, restores, orphaning deletions and copies, with the garbage collector running. */
import assert from "../../support/assert.ts";
import { createRef, type Json, startPortico, test, useCluster } from "../../support/mod.ts";
import {
  ACME,
  annotate,
  applyAsUpstream,
  BASE_FLAGS,
  buildCertificateSpec,
  buildChallengeRecord,
  buildProxy,
  CRDS,
  getContourPlusKey,
  setEnvoy,
  UNPROXIED,
} from "./fixtures.ts";

const cluster = useCluster({ crds: CRDS, controllerManager: true }, (cluster) => setEnvoy(cluster));
const KINDS = ["DNSEndpoint", "Certificate", "TLSCertificateDelegation"];
const EXTERNAL = {
  ...ACME,
  "cert-manager.io/issuer": "corp-ca",
  "cert-manager.io/issuer-kind": "CorpIssuer",
  "cert-manager.io/issuer-group": "ca.example.com",
};

async function createFixture() {
  const [localNamespace, remoteNamespace] = [await cluster.createNamespace(), await cluster.createNamespace()];
  const remoteAnnotations = {
    ...ACME,
    [getContourPlusKey("dns-namespace")]: remoteNamespace,
    [getContourPlusKey("issuer-namespace")]: remoteNamespace,
  };
  return {
    localNamespace,
    remoteNamespace,
    proxies: [
      buildProxy(localNamespace, "web", EXTERNAL),
      buildProxy(localNamespace, "far", remoteAnnotations, {
        fqdn: "far.example.com",
        tls: { secretName: `${remoteNamespace}/${localNamespace}-far` },
      }),
    ],
    startController: () =>
      startPortico(cluster, [
        ...BASE_FLAGS,
        `--watch-namespace=${localNamespace},${remoteNamespace}`,
        `--allowed-dns-namespaces=${remoteNamespace}`,
        `--allowed-issuer-namespaces=${remoteNamespace}`,
        "--default-delegated-domain=acme.example.net",
      ]),
    listChildren: async (): Promise<Json[]> =>
      (await Promise.all(
        [localNamespace, remoteNamespace].flatMap((namespace) => KINDS.map((kind) => cluster.list(kind, namespace))),
      )).flat(),
  };
}

const getIdentity = ({ metadata, spec }: Json) => [metadata.name, metadata.uid, metadata.generation, spec];
const buildCopy = (
  { apiVersion, kind, metadata: { name, namespace, annotations }, spec }: Json,
  overrides: Json = {},
) => (
  { apiVersion, kind, metadata: { name, namespace, annotations, ...overrides }, spec }
);

for (
  const [writer, appliedHash] of [["contour-plus", {}], ["Portico 0.1", { "portico/applied": "0".repeat(32) }]] as const
) {
  test(`a Certificate of ${writer} keeps its issuer until the external one is explicitly requested`, async () => {
    const { localNamespace, startController } = await createFixture();
    const createUpstreamChild = async (name: string) => {
      const spec = buildCertificateSpec({ issuerRef: { name: "corp-ca", kind: "Issuer" }, secretName: `${name}-tls` });
      const web = await cluster.create(buildProxy(localNamespace, name, EXTERNAL));
      const annotations = { [getContourPlusKey("owned-by")]: `${localNamespace}/${name}`, ...appliedHash };
      return [
        web,
        await applyAsUpstream(cluster, web, createRef("Certificate", localNamespace, name), spec, annotations),
      ];
    };
    const [[web, first], [other, second]] = [await createUpstreamChild("web"), await createUpstreamChild("other")];
    {
      await using portico = await startController();
      await cluster.waitForEvent(web, /^Warning IssuerKept: .*remove the annotation portico\/ignored-issuer/);
      await portico.waitUntilIdle();
    }
    await using portico = await startController();
    await portico.waitUntilIdle();
    assert.deepEqual(portico.listWrites().filter(({ resource }) => resource !== "events"), []);
    for (const before of [first, second]) assert.deepEqual(getIdentity(await cluster.get(before)), getIdentity(before));

    await annotate(cluster, first, { "portico/ignored-issuer": null });
    await cluster.waitFor(first, ({ spec }) => spec.issuerRef.kind === "CorpIssuer");
    await annotate(cluster, other, { "cert-manager.io/issuer-kind": "CorpClusterIssuer" });
    await cluster.waitFor(second, ({ spec }) => spec.issuerRef.kind === "CorpClusterIssuer");
  });
}

test("a takeover preserves a challenge record's spec, and an upgrade disables Cloudflare's proxy for it", async () => {
  const { localNamespace, startController } = await createFixture();
  const createUpstreamChild = async (name: string, annotations?: Json) =>
    applyAsUpstream(
      cluster,
      await cluster.create(buildProxy(localNamespace, name, {})),
      createRef("DNSEndpoint", localNamespace, `${name}-delegation`),
      {
        endpoints: [buildChallengeRecord()],
      },
      annotations,
    );
  const [adopted, upgraded] = [
    await createUpstreamChild("taken"),
    await createUpstreamChild("upgraded", { "portico/applied": "0".repeat(32) }),
  ];
  const assertUnproxied = ({ spec }: Json) =>
    assert.deepEqual(spec.endpoints, [{ ...buildChallengeRecord(), ...UNPROXIED }]);
  await using portico = await startController();
  await cluster.waitFor(upgraded, assertUnproxied);
  await portico.waitUntilIdle();
  assert.deepEqual(getIdentity(await cluster.get(adopted)), getIdentity(adopted));
  await annotate(cluster, adopted, { "portico/plain-record": null });
  await cluster.waitFor(adopted, assertUnproxied);
});

test("an upstream child of one proxy is not adopted by another that generates the same name", async () => {
  const { localNamespace, remoteNamespace, proxies, startController } = await createFixture();
  const foreignObject = [
    await cluster.apply({
      ...createRef("Certificate", remoteNamespace, `${localNamespace}-far`),
      spec: buildCertificateSpec(),
    }, "contour-plus"),
    await cluster.apply(
      { ...createRef("DNSEndpoint", localNamespace, "gone-delegation"), spec: { endpoints: [buildChallengeRecord()] } },
      "contour-plus",
    ),
  ];
  const conflictingProxies = [
    await cluster.create(proxies[1]),
    await cluster.create(buildProxy(localNamespace, "gone-delegation", {})),
  ];
  await using portico = await startController();
  for (const conflictingProxy of conflictingProxies) {
    await cluster.waitForEvent(conflictingProxy, /^Warning NameConflict/);
  }
  await portico.waitUntilIdle();
  for (const object of foreignObject) assert.deepEqual(await cluster.get(object), object);
  assert.deepEqual(await cluster.list("TLSCertificateDelegation", remoteNamespace), []);
});

test("a renamed copy of a child is neither pruned nor deleted with the proxy", async () => {
  const { proxies, startController, listChildren } = await createFixture();
  await using portico = await startController();
  await portico.recordWrites(() => Promise.all(proxies.map((object) => cluster.create(object))));
  const copies = [];
  for (const child of await listChildren()) {
    copies.push(await cluster.create(buildCopy(child, { name: `copy-of-${child.metadata.name}` })));
  }
  assert.equal(copies.length, 7);
  await portico.recordWrites(() => cluster.patch(proxies[0], { spec: { virtualhost: null } }));
  for (const object of proxies) {
    await cluster.remove(object);
    await cluster.waitForDeletion(object);
  }
  await portico.waitUntilIdle();
  assert.deepEqual((await listChildren()).map(getIdentity), copies.map(getIdentity));
});

test("an orphaning deletion retains every child, and a new proxy of that name adopts them", async () => {
  const { localNamespace, proxies, startController, listChildren } = await createFixture();
  await using portico = await startController();
  const createProxies = () => portico.recordWrites(() => Promise.all(proxies.map((object) => cluster.create(object))));
  await createProxies();
  const before = (await listChildren()).map(getIdentity);
  assert.equal(before.length, 7);
  for (const object of proxies) {
    await cluster.remove(object, { propagationPolicy: "Orphan" });
    await cluster.waitForDeletion(object);
  }
  await portico.waitUntilIdle();
  assert.deepEqual((await listChildren()).map(getIdentity), before);
  await createProxies();
  assert.deepEqual((await listChildren()).map(getIdentity), before);
  const { metadata } = await cluster.get(createRef("Certificate", localNamespace, "web"));
  assert.equal(metadata.ownerReferences[0].uid, (await cluster.get(proxies[0])).metadata.uid);
});

test("children that are restored before their proxies keep their specs, and are deleted with the proxies", async () => {
  const { proxies, startController, listChildren } = await createFixture();
  await using portico = await startController();
  const createProxies = () => portico.recordWrites(() => Promise.all(proxies.map((object) => cluster.create(object))));
  const removeAll = async () => {
    const all = await listChildren();
    for (const object of proxies) await cluster.remove(object);
    for (const object of [...proxies, ...all]) await cluster.waitForDeletion(object);
    await portico.waitUntilIdle();
    return all;
  };
  await createProxies();
  const restored = [];
  for (const child of await removeAll()) restored.push(await cluster.create(buildCopy(child), "velero"));
  assert.equal(restored.length, 7);
  await portico.waitUntilIdle();
  await createProxies();
  assert.deepEqual((await removeAll()).map(getIdentity), restored.map(getIdentity));
});

test("a copy with the same name in another allowed namespace is not pruned as a moved child", async () => {
  const [localNamespace, dns, other] = [
    await cluster.createNamespace(),
    await cluster.createNamespace(),
    await cluster.createNamespace(),
  ];
  await using portico = await startPortico(cluster, [
    ...BASE_FLAGS,
    `--watch-namespace=${localNamespace}`,
    `--allowed-dns-namespaces=${dns},${other}`,
  ]);
  await cluster.create(buildProxy(localNamespace, "web", { [getContourPlusKey("dns-namespace")]: dns }));
  const copy = buildCopy(await cluster.waitFor(createRef("DNSEndpoint", dns, `${localNamespace}-web`)), {
    namespace: other,
  });
  await portico.assertNoWrites(() => cluster.create(copy));
  assert(await cluster.get(copy));
});
