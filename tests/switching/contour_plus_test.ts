import assert from "../support/assert.ts";
import { ACME, annotate, buildProxy, CRDS, getContourPlusKey, setEnvoy } from "../controllers/httpproxy/fixtures.ts";
import { applyAll, createRef, type Json } from "../support/mod.ts";
import { readState, runMigrationTest, testWithUpstream } from "./migration.ts";

const FLAGS = [
  "--service-name=ingress/envoy",
  "--default-issuer-name=letsencrypt",
  "--name-prefix=cp-",
  "--csr-revision-limit=3",
  "--allow-custom-delegations",
  "--allowed-delegated-domains=acme.example.net,other.example.net",
  "--propagated-annotations=example.com/team",
  "--propagated-labels=tier",
  "--allowed-dns-namespaces=dns",
  "--allowed-issuer-namespaces=certs",
];

const buildSite = (name: string, annotations: Json = {}, virtualhost: Json = {}) =>
  buildProxy("shop", name, { ...ACME, ...annotations }, { fqdn: `${name}.example.com`, ...virtualhost });
const getChildRef = (kind: string, name: string, namespace = "shop") => createRef(kind, namespace, `cp-${name}`);
const REMOTE_NAMESPACES = {
  [getContourPlusKey("dns-namespace")]: "dns",
  [getContourPlusKey("issuer-namespace")]: "certs",
};
const KEY = { "cert-manager.io/private-key-algorithm": "ECDSA", "cert-manager.io/private-key-size": "384" };

const PROXIES = [
  buildSite("plain"),
  buildSite("retired"),
  buildSite("leftover"),
  buildSite("no-tls", {}, { tls: undefined }),
  buildSite("passthrough", { "kubernetes.io/tls-acme": undefined }, { tls: { passthrough: true } }),
  buildSite("issuer", { "cert-manager.io/issuer": "own", "cert-manager.io/revision-history-limit": "7" }),
  buildSite("key", { ...KEY, "cert-manager.io/cluster-issuer": "private" }),
  buildSite(
    "wildcard",
    { [getContourPlusKey("delegated-domain")]: "acme.example.net" },
    { fqdn: "*.shop.example.com" },
  ),
  buildSite("bad-zone", { [getContourPlusKey("delegated-domain")]: "refused.example.net" }),
  buildSite("elsewhere", { ...REMOTE_NAMESPACES, [getContourPlusKey("delegated-domain")]: "acme.example.net" }),
  buildSite("going", REMOTE_NAMESPACES),
  buildSite("going-later", REMOTE_NAMESPACES),
  buildSite("refused", {
    [getContourPlusKey("dns-namespace")]: "default",
    [getContourPlusKey("issuer-namespace")]: "default",
  }),
  buildSite("excluded", { [getContourPlusKey("exclude")]: "true" }),
  buildSite("team", { "example.com/team": "payments" }),
  buildProxy("shop", "included", ACME, null),
];

testWithUpstream("TEST_CONTOUR_PLUS", "from contour-plus to Portico and back", CRDS, async ({ binary, cluster }, t) => {
  await setEnvoy(cluster, [{ ip: "192.0.2.9" }, { ip: "2001:DB8:0::1" }, { ip: "192.0.2.1", hostname: "lb.test" }]);
  for (const name of ["shop", "dns", "certs"]) await cluster.createNamespace(name);
  await applyAll(cluster, PROXIES);
  await cluster.patch(buildSite("team"), { metadata: { labels: { tier: "gold" } } });
  const changeFqdn = async (name: string, fqdn: string) => {
    await cluster.patch(buildSite(name), { spec: { virtualhost: { fqdn } } });
    await cluster.waitFor(getChildRef("Certificate", name), ({ spec }) => assert.deepEqual(spec.dnsNames, [fqdn]));
    await cluster.waitFor(getChildRef("DNSEndpoint", name), ({ spec }) => spec.endpoints[0].dnsName === fqdn);
  };
  const removeWithChildren = async (name: string) => {
    await cluster.remove(buildSite(name));
    await cluster.waitForDeletion(buildSite(name));
    await cluster.waitForDeletion(getChildRef("DNSEndpoint", `shop-${name}`, "dns"));
    await cluster.waitForDeletion(getChildRef("Certificate", `shop-${name}`, "certs"));
    await cluster.waitForDeletion(getChildRef("TLSCertificateDelegation", `shop-${name}`, "certs"));
  };

  await runMigrationTest(t, {
    cluster,
    flags: FLAGS,
    getUpstreamCommand: () => [binary, "--metrics-addr=0", "--leader-election=false"],
    porticoFlags: ["--controllers=httpproxy"],
    readState: () => readState(cluster, ["HTTPProxy", "DNSEndpoint", "Certificate", "TLSCertificateDelegation"]),
    assertConverged: async () => assert.equal((await cluster.list("Certificate")).length, 12),
    async beforeTakeover(expected) {
      // contour-plus never deletes an obsolete Certificate, and a host may still use its Secret.
      await annotate(cluster, buildSite("leftover"), { "kubernetes.io/tls-acme": null });
      expected["HTTPProxy shop/leftover"].annotations = {};
    },
    async edit() {
      await changeFqdn("plain", "renamed.example.com");
      await annotate(cluster, buildSite("key"), Object.fromEntries(Object.keys(KEY).map((key) => [key, null])));
      await cluster.waitFor(getChildRef("Certificate", "key"), ({ spec }) => !spec.privateKey);
      await cluster.patch(buildSite("team"), { metadata: { labels: null, annotations: { "example.com/team": null } } });
      await cluster.waitFor(getChildRef("Certificate", "team"), ({ metadata, spec }) => {
        assert.deepEqual([metadata.labels, metadata.annotations["example.com/team"]], [undefined, undefined]);
        assert.equal(spec.secretTemplate, undefined);
      });
      await annotate(cluster, buildSite("retired"), { "kubernetes.io/tls-acme": null });
      await cluster.waitForDeletion(getChildRef("Certificate", "retired"));
      await annotate(cluster, buildSite("wildcard"), { [getContourPlusKey("delegated-domain")]: "other.example.net" });
      await cluster.waitFor(
        getChildRef("DNSEndpoint", "wildcard-delegation"),
        ({ spec }) => spec.endpoints[0].targets[0] === "_acme-challenge.shop.example.com.other.example.net",
      );
      await setEnvoy(cluster, [{ ip: "192.0.2.7" }]);
      await cluster.waitFor(
        getChildRef("DNSEndpoint", "shop-elsewhere", "dns"),
        ({ spec }) => spec.endpoints.length === 1,
      );
      await removeWithChildren("going");
      await applyAll(cluster, [buildSite("new", KEY), buildSite("new-elsewhere", REMOTE_NAMESPACES)]);
      await cluster.waitFor(
        buildSite("new-elsewhere"),
        ({ spec }) => spec.virtualhost.tls.secretName.startsWith("certs/"),
      );
    },
    beforeRollback(expected) {
      for (const { spec } of Object.values(expected)) {
        for (const record of spec?.endpoints ?? []) delete record.providerSpecific;
      }
    },
    async editAfterRollback() {
      await changeFqdn("new", "again.example.com");
      await removeWithChildren("going-later");
      await removeWithChildren("new-elsewhere");
    },
  });
});
