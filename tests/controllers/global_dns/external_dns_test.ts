/**
 * A real external-dns, started as a kubelet would start Portico's Deployment, under that Deployment's service account.
 *
 * Set `TEST_EXTERNAL_DNS` to a binary of the pinned version. Without it these tests are skipped.
 */
import assert from "../../support/assert.ts";
import { dirname } from "node:path";
import {
  applyAll,
  type Cluster,
  createRef,
  findFreePort,
  getManifests,
  type Json,
  Process,
  startPortico,
  test,
  useCluster,
  waitUntil,
} from "../../support/mod.ts";
import {
  buildAlidnsSpec,
  buildCloudflareSpec,
  buildProvider,
  buildRoute53Spec,
  CONTROLLER,
  CREDENTIAL_PREFIX,
  decodeSecretData,
  getChildRef,
  getContainer,
  isAllowed,
  waitForArguments,
} from "./fixtures.ts";
import { type Account, FakeVendors } from "./fake_vendors.ts";

const BINARY = Deno.env.get("TEST_EXTERNAL_DNS");
const ROLE = "arn:aws:iam::123456789012:role/dns";
const ADDRESS = "203.0.113.7";

interface Case extends Account {
  name: string;
  spec: Json;
  /** Returns additional flags for Portico. */
  flags?(namespace: string): string[];
  check?(fakeVendors: FakeVendors): void;
}

const formatOwnershipRecord = (ownerId: string) => `"heritage=external-dns,external-dns/owner=${ownerId}"`;

/** Returns three records that no object requests: one owned by `ownerId`, one by another owner and one unowned. */
function buildObsoleteRecords(zone: string, ownerId: string): Json[] {
  return Object.entries({ ours: ownerId, theirs: "another_owner", unowned: undefined }).flatMap(([id, owner]) => [
    { id, name: `${id}.${zone}`, type: "A", content: "192.0.2.1", ttl: 1 },
    ...owner
      ? [{ id: `${id}-txt`, name: `a-${id}.${zone}`, type: "TXT", content: formatOwnershipRecord(owner), ttl: 1 }]
      : [],
  ]);
}

function buildCases(clusterUid: string): Case[] {
  const everyOption = {
    "annotationFilter": "hidden notin (yes),!secret",
    "zoneIdFilters[0]": "Z1",
    "excludeDomains[0]": "internal.sub.zone.test",
    "txtPrefix": "%{record_type}-own.",
    "interval": "1h30m",
    "logLevel": "debug",
    "dryRun": "false",
    "aws.batchChangeSize": "1000",
    "policy": "upsert-only",
  };
  const aws = { zone: "zone.test", id: "KEYID", secret: `${CREDENTIAL_PREFIX}aws` };
  const token = { zone: "zone.test", id: undefined, secret: `${CREDENTIAL_PREFIX}cf` };
  return [{
    ...aws,
    name: "Route 53 with a key pair",
    spec: buildRoute53Spec(),
  }, {
    ...aws,
    name: "Route 53 with a role, a sub-domain, every option and both source filters",
    spec: {
      rootDomain: "sub.zone.test",
      ...buildRoute53Spec({ roleArn: ROLE, region: "eu-west-1", additionalOptions: everyOption }),
    },
    flags: (namespace) => [`--global-dns-source-namespace=${namespace}`, "--global-dns-label-filter=dns in (public)"],
    check: ({ assumedRole }) => assert.equal(assumedRole, ROLE),
  }, {
    ...token,
    name: "Cloudflare with a token proxies, and under sync deletes only its own records",
    spec: buildCloudflareSpec({ additionalOptions: { logLevel: "debug" } }),
    records: buildObsoleteRecords(token.zone, `${clusterUid}_real`),
    check({ created, deleted }) {
      assert(created.includes(`crd.zone.test A ${ADDRESS} proxied`), String(created));
      assert.deepEqual(new Set(deleted), new Set(["ours", "ours-txt"]));
    },
  }, {
    ...token,
    id: "ops@zone.test",
    name: "Cloudflare with a global key, a class and a given install id deletes nothing",
    spec: buildCloudflareSpec({
      apiEmail: "ops@zone.test",
      proxySetting: false,
      additionalOptions: { annotationFilter: "kubernetes.io/ingress.class=public" },
    }),
    flags: () => ["--global-dns-install-id=given"],
    records: buildObsoleteRecords(token.zone, "given_real"),
    check({ created, deleted }) {
      assert(created.includes(`crd.zone.test A ${ADDRESS}`), String(created));
      assert.deepEqual(deleted, []);
    },
  }, {
    zone: "zone.test",
    id: "KEYID",
    secret: `${CREDENTIAL_PREFIX}"a: #b\\c`,
    name: "AliDNS with its file",
    spec: buildAlidnsSpec({ secretKey: `${CREDENTIAL_PREFIX}"a: #b\\c`, additionalOptions: { logLevel: "debug" } }),
  }];
}

function buildSourceObjects(namespace: string, domain: string): Json[] {
  const metadata = { namespace, name: "web", labels: { dns: "public" } };
  const endpoints = [`crd.${domain}`, "outside.test"].map((dnsName) => ({
    dnsName,
    recordType: "A",
    targets: [ADDRESS],
  }));
  return [
    { kind: "DNSEndpoint", metadata, spec: { endpoints } },
    {
      kind: "Ingress",
      metadata: { ...metadata, annotations: { "external-dns.alpha.kubernetes.io/hostname": `annotated.${domain}` } },
      spec: { ingressClassName: "public", rules: [{ host: `ingress.${domain}` }] },
      status: { loadBalancer: { ingress: [{ ip: ADDRESS }] } },
    },
  ];
}

/** Starts external-dns with the arguments, environment and files of `deployment`, plus local addresses. */
async function startPod(cluster: Cluster, deployment: Json, user: string, fakeVendors: FakeVendors, port: number) {
  const { namespace } = deployment.metadata;
  const { volumes = [] } = deployment.spec.template.spec;
  const readSecret = async (name: string) => decodeSecretData(await cluster.get(createRef("Secret", namespace, name)));
  const { args, env = [], volumeMounts = [] } = getContainer(deployment);
  const variables = { ...fakeVendors.env };
  for (const { name, value, valueFrom } of env) {
    variables[name] = value ?? (await readSecret(valueFrom.secretKeyRef.name))[valueFrom.secretKeyRef.key];
  }
  let mountedArguments: string[] = args;
  for (const { name, mountPath } of volumeMounts) {
    const files = await readSecret(volumes.find((volume: Json) => volume.name === name).secret.secretName);
    const [path] = Object.entries(files).map(([key, content]) => cluster.writeFile(key, content));
    mountedArguments = mountedArguments.map((arg) => arg.replace(`=${mountPath}/`, `=${dirname(path!)}/`));
  }
  const assignments = Object.entries(variables).map((pair) => pair.join("="));
  const addresses = [`--kubeconfig=${await cluster.writeKubeconfig({ user })}`, `--metrics-address=127.0.0.1:${port}`];
  return new Process(["env", "-i", ...assignments, BINARY!, ...mountedArguments, ...addresses]);
}

async function runCase(cluster: Cluster, { spec, flags, check, ...account }: Case): Promise<void> {
  const namespace = await cluster.createNamespace();
  const created = await cluster.apply(buildProvider("real", { rootDomain: account.zone, ...spec }, { namespace }));
  const domain = created.spec.rootDomain;
  const objects = buildSourceObjects(namespace, domain);
  await applyAll(cluster, objects);
  await using cleanup = new AsyncDisposableStack();
  cleanup.defer(async () => void await Promise.all(objects.map((object) => cluster.remove(object))));
  const scope = [`--global-dns-namespace=${namespace}`, `--watch-namespace=${namespace}`];
  cleanup.use(await startPortico(cluster, [CONTROLLER, ...scope, ...flags?.(namespace) ?? []]));
  const deployment = await waitForArguments(cluster, created, "--source=crd");
  const { ownerId } = (await cluster.waitFor(created, ({ status }) => status?.ownerId !== undefined)).status;
  const user = `system:serviceaccount:${namespace}:${getChildRef("ServiceAccount", created).metadata.name}`;
  await waitUntil(() =>
    isAllowed(cluster, user, { namespace, verb: "list", group: "networking.k8s.io", resource: "ingresses" })
  );

  const fakeVendors = cleanup.use(await FakeVendors.start(cluster, account));
  const port = findFreePort();
  const pod = cleanup.use(await startPod(cluster, deployment, user, fakeVendors, port));
  const listCreatedRecords = (type: string) =>
    fakeVendors.created.map((line) => line.split(" ")).filter((fields) => fields[1] === type);
  await waitUntil(() => {
    const names = new Set(listCreatedRecords("A").map(([name]) => name!.replace(/\.$/, "")));
    const expected = ["crd", "ingress", "annotated"].map((label) => `${label}.${domain}`);
    assert.deepEqual(names, new Set(expected), `${fakeVendors.rejected}\n${pod.getOutputTail(8)}`);
    assert(listCreatedRecords("TXT").length >= expected.length);
  });
  for (const [, , value] of listCreatedRecords("A")) assert.equal(value, ADDRESS);
  for (const [, , value] of listCreatedRecords("TXT")) assert(value!.includes(`external-dns/owner=${ownerId},`), value);
  check?.(fakeVendors);
  await cluster.waitFor(objects[0], ({ status }) => status?.observedGeneration === 1);
  assert.equal(
    await (await fetch(`http://127.0.0.1:${port}${getContainer(deployment).livenessProbe.httpGet.path}`)).text(),
    "OK",
  );
  assert.deepEqual(fakeVendors.rejected, []);
  assert.deepEqual(cluster.listRequests(user).filter(({ code }) => code === 403), []);
  assert.doesNotMatch(pod.output.join("\n"), new RegExp(CREDENTIAL_PREFIX));
}

const cluster = BINARY && useCluster({ crds: ["external-dns", ...await getManifests([CONTROLLER, "--crds-only"])] });

test("a real external-dns publishes records with the configuration that Portico generates", async (context) => {
  assert(cluster);
  const { metadata } = await cluster.waitFor(createRef("Namespace", "", "kube-system"));
  for (const item of buildCases(metadata.uid)) await context.step(item.name, () => runCase(cluster, item));
}, { ignore: !BINARY });
