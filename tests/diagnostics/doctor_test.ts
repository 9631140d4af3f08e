/** Tests `portico doctor` while its missing dependencies are installed one at a time. */
import { buildGeneration1Application } from "../controllers/skiperator/fixtures.ts";
import { createAccount, READ_ALL } from "../preview/fixtures.ts";
import assert from "../support/assert.ts";
import { createRef, getManifests, type Json, loadCrds, runPortico, test, useCluster } from "../support/mod.ts";
import { buildCondition } from "../support/dependencies/fakes.ts";
import { grantPermissions } from "../support/rbac.ts";
const cluster = useCluster({ crds: ["gateway-api"] });
const APP = ["--controllers=application"];
const BY_INGRESS = [...APP, "--routing=ingress", "--route-class=traefik"];
let admin: Json;

/**
 * Runs `doctor` with `args` as `user`. Resolves to the exit code, then one line of `level: message. fix` per finding.
 */
async function runDoctor(args: string[], user?: Json): Promise<string> {
  admin ??= await createAccount(cluster, "examiner", [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }]);
  const { code, stdout, stderr } = await runPortico(["doctor", ...args, "-o", "json"], { env: (user ?? admin).env });
  assert(stdout, stderr);
  return [code, ...JSON.parse(stdout).findings.map(({ level, message, fix }: Json) => `${level}: ${message}. ${fix}`)]
    .join("\n");
}

function applyDeployment(name: string, image: string, args: string[] = []): Promise<Json> {
  const template = { metadata: { labels: { name } }, spec: { containers: [{ name, image, args }] } };
  return cluster.apply({
    ...createRef("Deployment", "default", name),
    spec: { selector: { matchLabels: { name } }, template },
  });
}

test("with no Istio it reports Istio, and suggests the routers that the cluster supports", async () => {
  await cluster.apply({
    ...createRef("IngressClass", "", "traefik"),
    spec: { controller: "traefik.io/ingress-controller" },
  });
  const listeners = [{ name: "web", port: 80, protocol: "HTTP" }];
  await cluster.apply({ ...createRef("Gateway", "default", "public"), spec: { gatewayClassName: "any", listeners } });
  const report = await runDoctor(APP);
  assert.match(
    report,
    /^1\n[^]*no Istio.*--routing=gateway --gateway=default\/public, or --routing=ingress --route-class=traefik/,
  );
  assert.match(report, /blocking: The cluster does not serve applications.* --crds-only/);
  assert.match(report, /blocking: PriorityClass skip-medium does not exist/);
  assert.match(
    await runDoctor([...APP, "--routing=gateway", "--gateway=default/public"]),
    /is not Programmed[^]*no HTTPS listener/,
  );
  assert.match(
    await runDoctor([...APP, "--routing=ingress", "--route-class=nginx"]),
    /IngressClass nginx does not exist/,
  );
});

test("each finding disappears when its fix is applied", async () => {
  await cluster.installCrds(
    "prometheus-operator",
    "prometheus-operator-extra",
    "nais",
    "external-dns",
    ...await getManifests([...APP, "--crds-only"]),
  );
  assert.match(await runDoctor(BY_INGRESS), /^1\n.*no cert-manager/);
  await cluster.installCrds("cert-manager", "cert-manager-extra");
  assert.match(await runDoctor(BY_INGRESS), /ClusterIssuer cluster-issuer does not exist/);
  const issuer = await cluster.apply({ ...createRef("ClusterIssuer", "", "cluster-issuer"), spec: {} });
  await cluster.putStatus(issuer, {
    conditions: [buildCondition(issuer, "Ready", "False", "Failed to register ACME account")],
  });
  assert.match(await runDoctor(BY_INGRESS), /^1\n.*Failed to register ACME account/);
  await cluster.putStatus(issuer, { conditions: [buildCondition(issuer, "Ready")] });
  assert.match(await runDoctor(BY_INGRESS), /^0\nwarning: No external-dns/);
  await applyDeployment("dns", "registry.test/external-dns/external-dns:v0.22.0", ["--source=ingress"]);
  assert.match(await runDoctor(BY_INGRESS), /^0\nwarning: Deployment default\/dns does not read DNSEndpoints/);
  await applyDeployment("dns", "registry.test/external-dns/external-dns:v0.22.0", ["--source=crd"]);
  assert.equal(await runDoctor(BY_INGRESS), "0");
  assert.equal((await runPortico(["doctor", ...BY_INGRESS], admin)).stdout, "No problems found\n");
});

test("it finds a running upstream controller, pods that Pod Security rejects, and a CRD of another version", async () => {
  await applyDeployment("upstream", "registry.test/kartverket/skiperator@sha256:0");
  const renewTime = new Date().toISOString().replace("Z", "000Z");
  await cluster.create({
    ...createRef("Lease", "default", "skiperator"),
    spec: { holderIdentity: "skiperator-1", leaseDurationSeconds: 600, renewTime },
  });
  await cluster.apply({
    kind: "Namespace",
    metadata: { name: "strict", labels: { "pod-security.kubernetes.io/enforce": "restricted" } },
  });
  await cluster.create(buildGeneration1Application("strict"));
  const report = await runDoctor(BY_INGRESS);
  for (
    const expected of [
      /still runs as Deployment default\/upstream/,
      /still holds Lease default\/skiperator/,
      /restricted refuses the pods of Application strict\/web/,
    ]
  ) {
    assert.match(report, expected);
  }
  const [crd] = loadCrds("contour");
  crd.spec.versions = [{ ...crd.spec.versions[0], name: "v1beta1" }];
  await cluster.installCrds(crd);
  assert.match(
    await runDoctor(["--controllers=httpproxy", "--service-name=a/b"]),
    /Service a\/b does not exist[^]*only as projectcontour.io\/v1beta1/,
  );
});

test("it checks the permissions that manifests grants, and writes nothing", async () => {
  const args = ["--controllers=ingress-merge", "--leader-election-namespace=portico-system"];
  const reader = await createAccount(cluster, "reader", READ_ALL);
  assert.match(await runDoctor(args, reader), /^1\nblocking: These credentials may not .*patch.* ingresses/);
  const { user } = await grantPermissions(cluster, "installed", await getManifests(args));
  assert.equal(await runDoctor(args, { env: { KUBECONFIG: await cluster.writeKubeconfig({ user }) } }), "0");
  assert.deepEqual([admin.user, reader.user, user].flatMap((username) => cluster.listWrites(username)), []);
  assert.equal((await runPortico(["doctor", ...args])).code, 2);
});
