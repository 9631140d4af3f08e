/** Tests standalone mode with Portico's CRD, in a cluster without Rancher. */
import assert from "../../support/assert.ts";
import { formatAuditEntry } from "../../support/audit.ts";
import {
  createRef,
  getManifests,
  type Json,
  type PorticoOptions,
  startPortico,
  test,
  useCluster,
  usePortico,
  waitUntil,
} from "../../support/mod.ts";
import { buildRolledOutStatus } from "../../support/dependencies/node.ts";
import {
  buildAlidnsSpec,
  buildCloudflareSpec,
  buildCredentialSecret,
  buildForeignDeployment,
  buildProvider,
  buildRoute53Spec,
  CONTROLLER,
  CREDENTIAL_PREFIX,
  decodeSecretData,
  getBindingSubjects,
  getChildRef,
  getContainer,
  isAllowed,
  NAMESPACE,
  runDiff,
  waitForArguments,
  waitForReadyReason,
} from "./fixtures.ts";

const WORKLOAD = ["ServiceAccount", "ClusterRoleBinding", "Secret", "Deployment"];
const LEAK = new RegExp(`${CREDENTIAL_PREFIX}|${btoa(CREDENTIAL_PREFIX).slice(0, 6)}`);
let clusterUid = "";

const cluster = useCluster({
  crds: await getManifests([CONTROLLER, "--crds-only"]),
  controllerManager: ["garbagecollector"],
  apiServerFlags: ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"],
}, async () => {
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await cluster.apply({ kind: "Namespace", metadata: { name: NAMESPACE, labels } });
  clusterUid = (await cluster.waitFor(createRef("Namespace", "", "kube-system"))).metadata.uid;
});
const portico = usePortico(cluster, [CONTROLLER, `--watch-namespace=${NAMESPACE},tenant`, "--log-level=debug"]);

const objectExists = async (object: Json) => await cluster.get(object) !== undefined;
const getResourceVersions = (provider: Json) =>
  Promise.all(WORKLOAD.map(async (kind) => (await cluster.get(getChildRef(kind, provider))).metadata.resourceVersion));

async function applyAndWaitForRollout(manifest: Json): Promise<Json> {
  await cluster.apply(manifest);
  return waitForReadyReason(cluster, manifest, "Progressing", /rolling out/);
}

/** Creates a separate provider namespace, for a test that needs other flags or another identity. */
async function createIsolatedNamespace() {
  const namespace = await cluster.createNamespace();
  const flags = [CONTROLLER, `--global-dns-namespace=${namespace}`, `--watch-namespace=${namespace}`];
  return {
    namespace,
    identity: createRef("ConfigMap", namespace, "portico-dns-identity"),
    addProvider: (name: string, spec?: Json) => cluster.apply(buildProvider(name, spec, { namespace })),
    startController: (extraFlags: string[] = [], options?: PorticoOptions) =>
      startPortico(cluster, [...flags, ...extraFlags], options),
  };
}

test("a provider creates one external-dns, which reads Ingresses and no Services", async () => {
  const created = await applyAndWaitForRollout(
    buildProvider("first", buildRoute53Spec({ region: "eu-west-1", roleArn: "arn:aws:iam::123456789012:role/dns" })),
  );
  const deployment = await cluster.get(getChildRef("Deployment", created));
  const { args, env, image } = getContainer(deployment);
  assert.deepEqual(args, [
    "--source=ingress",
    "--registry=txt",
    `--txt-owner-id=${clusterUid}_first`,
    "--policy=sync",
    "--annotation-prefix=external-dns.alpha.kubernetes.io/",
    "--interval=1m",
    "--events",
    "--log-level=info",
    "--domain-filter=first.test",
    "--provider=aws",
    "--aws-zone-type=public",
    "--aws-batch-change-size=100",
    "--aws-assume-role=arn:aws:iam::123456789012:role/dns",
    "--aws-zone-match-parent",
  ]);
  const buildSecretEnvVar = (key: string) => ({
    name: key,
    valueFrom: { secretKeyRef: { name: "external-dns-first", key } },
  });
  assert.deepEqual(env, [
    buildSecretEnvVar("AWS_ACCESS_KEY_ID"),
    buildSecretEnvVar("AWS_SECRET_ACCESS_KEY"),
    { name: "AWS_REGION", value: "eu-west-1" },
    { name: "AWS_DEFAULT_REGION", value: "eu-west-1" },
    { name: "AWS_EC2_METADATA_DISABLED", value: "true" },
  ]);
  assert.equal(image, "registry.k8s.io/external-dns/external-dns:v0.22.0");
  assert.partialDeepStrictEqual(deployment.spec, {
    replicas: 1,
    strategy: { type: "Recreate" },
    template: { spec: { serviceAccountName: "external-dns-first", enableServiceLinks: false } },
  });
  assert.partialDeepStrictEqual(created.status, { ownerId: `${clusterUid}_first`, policy: "sync" });
  assert.deepEqual((await cluster.get(createRef("ConfigMap", NAMESPACE, "portico-dns-identity"))).data, {
    installId: clusterUid,
    source: "kube-system",
    clusterUid,
  });
  await cluster.waitForEvent(created, /Warning InlineCredential: spec.route53ProviderConfig.secretKey/);
});

test("DNSEndpoints become a source once their CRD is served, and remain one after it is deleted", async () => {
  const created = await applyAndWaitForRollout(buildProvider("sources"));
  assert(!getContainer(await waitForArguments(cluster, created)).args.includes("--source=crd"));
  await cluster.installCrds("external-dns");
  await waitForArguments(cluster, created, "--source=crd");
  await cluster.remove(createRef("CustomResourceDefinition", "", "dnsendpoints.externaldns.k8s.io"));
  const probe = await applyAndWaitForRollout(buildProvider("sources-probe"));
  await waitUntil(async () => {
    await cluster.remove(getChildRef("Deployment", probe));
    return !getContainer(await waitForArguments(cluster, probe)).args.includes("--source=crd");
  });
  await cluster.patch(created, { spec: { rootDomain: "moved.test" } });
  await waitForArguments(cluster, created, "--domain-filter=moved.test", "--source=crd");
});

test("children are deleted with the provider, through same-namespace owner references to its kind", async () => {
  const created = await applyAndWaitForRollout(buildProvider("owned"));
  const owner = {
    apiVersion: "management.cattle.io/v3",
    kind: "GlobalDnsProvider",
    name: "owned",
    uid: created.metadata.uid,
  };
  const roles = ["Role", "RoleBinding"].map((kind) => createRef(kind, NAMESPACE, "owned-gp-a"));
  for (const object of [...WORKLOAD.map((kind) => getChildRef(kind, created)), ...roles]) {
    const { metadata } = await cluster.get(object);
    assert.equal(metadata.labels["portico/provider-uid"], owner.uid);
    if (metadata.namespace) assert.partialDeepStrictEqual(metadata.ownerReferences, [owner]);
    else assert.equal(metadata.ownerReferences, undefined);
  }
  await cluster.remove(created);
  await cluster.waitForDeletion(created);
  assert(!await objectExists(getChildRef("ClusterRoleBinding", created)), "The finalizer should remove the binding");
  for (const object of [...WORKLOAD.map((kind) => getChildRef(kind, created)), ...roles]) {
    await cluster.waitForDeletion(object);
  }
});

test("the pod meets the restricted Pod Security level, and its account reads only Ingresses and DNSEndpoints", async () => {
  const created = await applyAndWaitForRollout(buildProvider("confined", buildAlidnsSpec()));
  const { template } = (await cluster.get(getChildRef("Deployment", created))).spec;
  await cluster.create({ ...createRef("Pod", NAMESPACE, "confined"), spec: template.spec });
  assert.deepEqual(template.spec.volumes[0].secret, { secretName: "external-dns-confined", defaultMode: 0o440 });
  const canAccess = (verb: string, resource: string, group = "") =>
    isAllowed(cluster, `system:serviceaccount:${NAMESPACE}:external-dns-confined`, { verb, resource, group });
  await waitUntil(() => canAccess("watch", "ingresses", "networking.k8s.io"));
  assert(await canAccess("watch", "dnsendpoints", "externaldns.k8s.io"));
  assert(!await canAccess("update", "dnsendpoints", "externaldns.k8s.io"));
  for (const resource of ["secrets", "services", "pods", "nodes"]) assert(!await canAccess("list", resource), resource);
});

test("Ready follows the rollout", async () => {
  const created = await applyAndWaitForRollout(buildProvider("ready"));
  const deployment = getChildRef("Deployment", created);
  const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
  await cluster.putStatus(deployment, { observedGeneration: 1, ...counts });
  await waitForReadyReason(cluster, created, "Available");
  await cluster.patch(created, { spec: { rootDomain: "ready-2.test" } });
  await waitForReadyReason(cluster, created, "Progressing", /rolling out/);
  const conditions = [{ type: "Progressing", status: "False", message: "timed out" }];
  await cluster.putStatus(deployment, { observedGeneration: 2, conditions });
  const stuck = await waitForReadyReason(cluster, created, "Progressing", /is stuck: timed out/);
  assert.equal(stuck.status.conditions[1].type, "Stalled");
});

test("a changed credential is written to the Secret first, and restarts the pod exactly once", async () => {
  await cluster.apply(buildCredentialSecret("token", `${CREDENTIAL_PREFIX}old\r\n`, "rotated"));
  const created = await applyAndWaitForRollout(
    buildProvider("rotated", buildCloudflareSpec({ apiKey: `${NAMESPACE}:token` })),
  );
  assert.deepEqual(decodeSecretData(await cluster.get(getChildRef("Secret", created))), {
    CF_API_TOKEN: `${CREDENTIAL_PREFIX}old`,
  });
  const before = await cluster.get(getChildRef("Deployment", created));
  const writes = await portico.recordWrites(async () => {
    await cluster.apply(buildCredentialSecret("token", `${CREDENTIAL_PREFIX}new`, "rotated"));
    await cluster.waitFor(before, ({ metadata }) => metadata.generation > 1);
  });
  assert.deepEqual(writes.map(({ resource }) => resource).filter((name) => name !== "events"), [
    "secrets",
    "deployments",
  ]);
  assert.notDeepEqual((await cluster.get(before)).spec.template.metadata, before.spec.template.metadata);
  assert.deepEqual(decodeSecretData(await cluster.get(getChildRef("Secret", created))), {
    CF_API_TOKEN: `${CREDENTIAL_PREFIX}new`,
  });
  await portico.assertNoWrites(() =>
    cluster.apply(buildCredentialSecret("token", `${CREDENTIAL_PREFIX}new\n`, "rotated"))
  );
});

test("the Secret contains only the current vendor's keys", async () => {
  const created = await applyAndWaitForRollout(
    buildProvider("mover", buildCloudflareSpec({ apiEmail: "ops@mover.test" })),
  );
  const waitForSecretData = (data: Json) =>
    cluster.waitFor(getChildRef("Secret", created), (secret) => assert.deepEqual(decodeSecretData(secret), data));
  await waitForSecretData({ CF_API_KEY: `${CREDENTIAL_PREFIX}cf`, CF_API_EMAIL: "ops@mover.test" });
  await cluster.apply(buildProvider("mover", buildAlidnsSpec()));
  const file = {
    "alibaba-cloud.json":
      `{"accessKeyId":"KEYID","accessKeySecret":"${CREDENTIAL_PREFIX}ali","regionId":"cn-hangzhou"}`,
  };
  await waitForSecretData(file);
  assert.equal(getContainer(await waitForArguments(cluster, created, "--provider=alibabacloud")).env, undefined);
  await cluster.patch(getChildRef("Secret", created), { stringData: { stray: "x" } });
  await waitForSecretData(file);
});

test("a Secret is used only by the provider that it names, and only from the provider namespace", async () => {
  await cluster.apply(buildCredentialSecret("theirs", `${CREDENTIAL_PREFIX}theirs`, "someone-else"));
  const created = await cluster.apply(
    buildProvider("borrower", buildRoute53Spec({ secretKey: `${NAMESPACE}:theirs` })),
  );
  await waitForReadyReason(
    cluster,
    created,
    "CredentialsUnavailable",
    /annotate it with portico\/dns-provider=borrower/,
  );
  assert(!await objectExists(getChildRef("Secret", created)));

  const elsewhere = await cluster.createNamespace();
  await cluster.apply(buildCredentialSecret("far", `${CREDENTIAL_PREFIX}far`, "borrower", elsewhere));
  await applyAndWaitForRollout(buildProvider("borrower", buildRoute53Spec({ secretKey: `${elsewhere}:far` })));
  assert.equal(
    decodeSecretData(await cluster.get(getChildRef("Secret", created))).AWS_SECRET_ACCESS_KEY,
    `${elsewhere}:far`,
  );
  const secretRequests = cluster.listRequests(portico.user).filter(({ resource }) => resource === "secrets");
  assert.deepEqual(new Set(secretRequests.map(({ namespace }) => namespace)), new Set([NAMESPACE]));
});

test("an invalid spec or an unusable Secret is reported and leaves the workload unchanged, but roles are still updated", async () => {
  const validSecret = buildCredentialSecret("kept", `${CREDENTIAL_PREFIX}kept`, "kept");
  await cluster.apply(validSecret);
  const created = await applyAndWaitForRollout(
    buildProvider("kept", buildCloudflareSpec({ apiKey: `${NAMESPACE}:kept` })),
  );
  const before = await getResourceVersions(created);
  for (
    const [invalidateSecret, message] of [
      [() => cluster.apply({ ...validSecret, data: { other: btoa("x") } }), /has no key "kept"/],
      [() => cluster.apply(buildCredentialSecret("kept", "\n", "kept")), /is empty/],
      [() => cluster.apply(buildCredentialSecret("kept", "file:/token", "kept")), /starts with "file:"/],
      [() => cluster.remove(validSecret), /Secret cattle-global-data\/kept does not exist/],
    ] as const
  ) {
    await invalidateSecret();
    await waitForReadyReason(cluster, created, "CredentialsUnavailable", message);
  }
  const invalid = buildCloudflareSpec({ additionalOptions: { "image.name": "mine" } });
  await cluster.apply(buildProvider("kept", { ...invalid, members: [{ userName: "ann" }] }));
  const rejected = await waitForReadyReason(cluster, created, "InvalidSpec", /"image.name"\] is not allowed/);
  await cluster.waitForEvent(created, /Warning InvalidSpec: .*image.name/);
  assert.equal(rejected.status.ownerId, `${clusterUid}_kept`);
  assert.deepEqual(await getBindingSubjects(cluster, "kept-gp-a"), ["User ann"]);
  assert.deepEqual(await getResourceVersions(created), before);
});

test("a provider of the same name in another namespace gets only a status", async () => {
  await applyAndWaitForRollout(buildProvider("twin"));
  const foreignProvider = buildProvider(
    "twin",
    { ...buildRoute53Spec(), members: [{ userName: "eve" }] },
    { namespace: await cluster.createNamespace("tenant") },
  );
  const writes = await portico.recordWrites(async () => {
    await cluster.apply(foreignProvider);
    await waitForReadyReason(cluster, foreignProvider, "WrongNamespace", /only in namespace cattle-global-data/);
  });
  assert.deepEqual(writes.filter(({ resource }) => resource !== "events").map(formatAuditEntry), [
    "patch globaldnsproviders/status tenant/twin: 200",
  ]);
});

test("deleted or edited children are restored, but a manual restart is not reverted", async () => {
  const created = await applyAndWaitForRollout(buildProvider("mended"));
  for (
    const object of [...WORKLOAD.map((kind) => getChildRef(kind, created)), createRef("Role", NAMESPACE, "mended-gp-a")]
  ) {
    await cluster.remove(object);
    await cluster.waitFor(object);
  }
  const deployment = getChildRef("Deployment", created);
  const { spec } = await cluster.get(deployment);
  await cluster.patch(deployment, [
    { op: "replace", path: "/spec/replicas", value: 2 },
    { op: "replace", path: "/spec/strategy", value: { type: "RollingUpdate" } },
    { op: "add", path: "/spec/template/spec/containers/0/args/-", value: "--source=service" },
    { op: "add", path: "/spec/template/spec/containers/0/env/-", value: { name: "EXTERNAL_DNS_DRY_RUN", value: "1" } },
  ]);
  await cluster.waitFor(deployment, (current) => assert.deepEqual(current.spec, spec));
  await cluster.patch(createRef("RoleBinding", NAMESPACE, "mended-gp-a"), {
    subjects: [{ kind: "User", name: "eve" }],
  });
  await waitUntil(async () => assert.deepEqual(await getBindingSubjects(cluster, "mended-gp-a"), []));
  const restart = { metadata: { annotations: { "kubectl.kubernetes.io/restartedAt": "now" } } };
  await portico.assertNoWrites(() => cluster.patch(deployment, { spec: { template: restart } }));
});

test("removing the vendor block deletes the workload and the finalizer, and keeps the roles", async () => {
  const created = await applyAndWaitForRollout(buildProvider("emptied"));
  await cluster.apply(buildProvider("emptied", {}));
  const emptied = await waitForReadyReason(cluster, created, "NoProviderConfig");
  for (const kind of WORKLOAD) await cluster.waitForDeletion(getChildRef(kind, created));
  await cluster.waitFor(created, ({ metadata }) => metadata.finalizers === undefined);
  assert.equal(emptied.status.ownerId, undefined);
  assert(await objectExists(createRef("Role", NAMESPACE, "emptied-gp-a")));
});

test("a foreign object of the same name is neither adopted nor used", async () => {
  for (const kind of ["ServiceAccount", "Secret", "Deployment"]) {
    const manifest = buildProvider(`taken-${kind.toLowerCase()}`);
    const name = getChildRef(kind, manifest).metadata.name;
    const foreign = await cluster.create(
      kind === "Deployment" ? buildForeignDeployment(name) : getChildRef(kind, manifest),
    );
    await cluster.apply(manifest);
    await waitForReadyReason(cluster, manifest, "NameConflict", new RegExp(`^${kind} .* has another owner`));
    for (const other of WORKLOAD) {
      assert.deepEqual(await cluster.get(getChildRef(other, manifest)), other === kind ? foreign : undefined);
    }
    await cluster.remove(foreign);
    await waitForArguments(cluster, manifest);
  }
});

test("no subject is bound to a foreign Role, and the workload is created after the roles", async () => {
  await cluster.create({
    ...createRef("Role", NAMESPACE, "squat-gp-a"),
    rules: [{ apiGroups: [""], resources: ["secrets"], verbs: ["get"] }],
  });
  const created = await cluster.apply(
    buildProvider("squat", { ...buildRoute53Spec(), members: [{ userName: "eve" }] }),
  );
  const { status } = await waitForReadyReason(cluster, created, "NameConflict", /Role cattle-global-data\/squat-gp-a/);
  assert.equal(status.conditions[1].type, "Stalled");
  assert.equal(await getBindingSubjects(cluster, "squat-gp-a"), undefined);
  for (const kind of WORKLOAD) assert(!await objectExists(getChildRef(kind, created)), kind);
  await cluster.remove(createRef("Role", NAMESPACE, "squat-gp-a"));
  await waitForArguments(cluster, created);
});

test("a role that cannot be written does not block updates of an existing workload", async () => {
  const created = await applyAndWaitForRollout(buildProvider("held"));
  await cluster.create(createRef("Role", NAMESPACE, "held-gp-u"));
  const members = [{ userName: "max", accessType: "member" }];
  await cluster.patch(created, {
    spec: { members, ...buildRoute53Spec({ additionalOptions: { policy: "upsert-only" } }) },
  });
  await waitForArguments(cluster, created, "--policy=upsert-only");
  await waitForReadyReason(cluster, created, "NameConflict", /held-gp-u/);
});

test("a permanently rejected write stalls the provider, and does not restart the pod", async () => {
  const created = await applyAndWaitForRollout(buildProvider("frozen-secret"));
  await cluster.patch(getChildRef("Secret", created), { immutable: true });
  await cluster.apply(buildProvider("frozen-secret", buildRoute53Spec({ secretKey: `${CREDENTIAL_PREFIX}next` })));
  assert.equal(
    (await waitForReadyReason(cluster, created, "WriteFailed", /Secret/)).status.conditions[1].type,
    "Stalled",
  );
  assert.equal((await cluster.get(getChildRef("Deployment", created))).metadata.generation, 1);
  await cluster.remove(created);
  await cluster.waitForDeletion(created);
});

test("no workload is created while another Deployment has the owner id", async () => {
  const id = `${clusterUid}_shared`;
  const others = [
    buildForeignDeployment("a-joined", { args: [`--txt-owner-id=${id}`] }),
    buildForeignDeployment("b-apart", { command: ["external-dns", "--txt-owner-id", id] }),
    buildForeignDeployment("c-variable", { env: [{ name: "EXTERNAL_DNS_TXT_OWNER_ID", value: id }] }),
  ];
  for (const other of others) await cluster.create(other);
  await portico.waitUntilIdle();
  const created = await cluster.apply(buildProvider("shared"));
  for (const other of others) {
    await waitForReadyReason(cluster, created, "NameConflict", new RegExp(`${other.metadata.name} has the owner id`));
    assert(!await objectExists(getChildRef("Deployment", created)));
    await cluster.remove(other);
  }
  await waitForArguments(cluster, created);
});

test("txtPrefix cannot change under a running Deployment", async () => {
  const created = await applyAndWaitForRollout(
    buildProvider("prefixed", buildRoute53Spec({ additionalOptions: { txtPrefix: "one-" } })),
  );
  for (const additionalOptions of [{ txtPrefix: "two-" }, { interval: "2m" }]) {
    await cluster.apply(buildProvider("prefixed", buildRoute53Spec({ additionalOptions })));
    await waitForReadyReason(cluster, created, "InvalidSpec", /txtPrefix cannot change from "one-"/);
  }
  await waitForArguments(cluster, created, "--txt-prefix=one-", "--interval=1m");
});

test("the provider whose new spec causes an overlap is rejected, regardless of its age", async () => {
  const older = await applyAndWaitForRollout(
    buildProvider("lap-a", { rootDomain: "a.lap.test", ...buildRoute53Spec() }),
  );
  const younger = await applyAndWaitForRollout(
    buildProvider("lap-b", { rootDomain: "b.lap.test", ...buildRoute53Spec() }),
  );
  await cluster.patch(older, { spec: { rootDomain: "lap.test" } });
  await waitForReadyReason(cluster, older, "DomainConflict", /provider lap-b/);
  await waitForArguments(cluster, older, "--domain-filter=a.lap.test");

  // The rejected scope blocks neither the existing provider nor a new one.
  await cluster.patch(younger, { spec: buildRoute53Spec({ additionalOptions: { interval: "2m" } }) });
  await waitForArguments(cluster, younger, "--interval=2m");
  await applyAndWaitForRollout(buildProvider("lap-c", { rootDomain: "c.lap.test", ...buildRoute53Spec() }));

  const additionalOptions = { "excludeDomains[0]": "b.lap.test", "excludeDomains[1]": "c.lap.test" };
  await cluster.patch(older, { spec: buildRoute53Spec({ additionalOptions }) });
  await waitForArguments(cluster, older, "--domain-filter=lap.test", "--exclude-domains=b.lap.test");
});

test("of two overlapping providers without workloads, the newer waits until the older is deleted", async () => {
  const older = await cluster.apply(
    buildProvider("queue-a", { rootDomain: "queue.test", ...buildRoute53Spec({ secretKey: `${NAMESPACE}:none` }) }),
  );
  const younger = await cluster.apply(buildProvider("queue-b", { rootDomain: "x.queue.test", ...buildRoute53Spec() }));
  await waitForReadyReason(cluster, younger, "DomainConflict", /provider queue-a/);
  assert(!await objectExists(getChildRef("Deployment", younger)));
  await cluster.remove(older);
  await waitForArguments(cluster, younger);
});

test("each access type has a role, which is deleted with its last member", async () => {
  const members = [
    { userName: "zed" },
    { userName: "ann", accessType: "owner" },
    { groupPrincipalName: "ann", userPrincipalName: "local://ann" },
    { userName: "max", accessType: "member" },
    { groupPrincipalName: "audit", accessType: "read-only" },
  ];
  const metadata = { annotations: { "field.cattle.io/creatorId": "zed" } };
  const created = await applyAndWaitForRollout(buildProvider("team", { ...buildRoute53Spec(), members }, metadata));
  assert.deepEqual(await Promise.all(["a", "u", "r"].map((level) => getBindingSubjects(cluster, `team-gp-${level}`))), [
    ["Group ann", "User ann", "User zed"],
    ["User max"],
    ["Group audit"],
  ]);
  const read = ["get", "list", "watch"];
  for (const [level, verbs] of Object.entries({ a: ["*"], u: ["update", ...read], r: read })) {
    assert.deepEqual((await cluster.get(createRef("Role", NAMESPACE, `team-gp-${level}`))).rules, [
      { apiGroups: ["management.cattle.io"], resources: ["globaldnsproviders"], resourceNames: ["team"], verbs },
    ]);
  }
  await cluster.patch(created, { spec: { members: [] } });
  for (const kind of ["Role", "RoleBinding"]) {
    for (const level of ["u", "r"]) await cluster.waitForDeletion(createRef(kind, NAMESPACE, `team-gp-${level}`));
  }
  await waitUntil(async () => assert.deepEqual(await getBindingSubjects(cluster, "team-gp-a"), ["User zed"]));
});

test("an invalid member is skipped with a warning, and neither it nor a missing creator blocks the provider", async () => {
  const invalid = [
    [{ userName: "typo", accessType: "readonly" }, 'accessType is "readonly"'],
    [{ userName: "both", groupPrincipalName: "both" }, "has both"],
    [{ displayName: "Nobody" }, "names no user or group"],
    [{ userPrincipalName: "github_user://1" }, "no User has"],
  ] as const;
  const created = await applyAndWaitForRollout(
    buildProvider("mixed", {
      ...buildRoute53Spec(),
      members: [...invalid.map(([member]) => member), { userName: "ok" }],
    }),
  );
  assert.deepEqual(await getBindingSubjects(cluster, "mixed-gp-a"), ["User ok"]);
  for (const [i, [, expectedMessage]] of invalid.entries()) {
    await cluster.waitForEvent(
      created,
      new RegExp(`Warning MemberSkipped: spec.members\\[${i}\\].*${expectedMessage}`),
    );
  }
});

test("all users may be granted at most read-only access, and only while no credential is inline", async () => {
  await cluster.apply(buildCredentialSecret("public", `${CREDENTIAL_PREFIX}public`, "public"));
  const members = [
    { groupPrincipalName: "*", accessType: "read-only" },
    { userName: "*", accessType: "member" },
    { groupPrincipalName: "system:authenticated" },
  ];
  const created = await applyAndWaitForRollout(
    buildProvider("public", { ...buildRoute53Spec({ secretKey: `${NAMESPACE}:public` }), members }),
  );
  assert.deepEqual(
    await Promise.all(["a", "u", "r"].map((level) => getBindingSubjects(cluster, `public-gp-${level}`))),
    [
      [],
      undefined,
      ["Group system:authenticated"],
    ],
  );
  await cluster.patch(created, { spec: buildCloudflareSpec() });
  await cluster.waitForDeletion(createRef("RoleBinding", NAMESPACE, "public-gp-r"));
});

test("a configured install id starts as upsert-only, survives a changed flag, and is recovered from a Deployment", async () => {
  const { identity, addProvider, startController } = await createIsolatedNamespace();
  const [defaultProvider, upsertOnlyProvider] = [
    await addProvider("plain"),
    await addProvider("careful", buildRoute53Spec({ additionalOptions: { policy: "upsert-only" } })),
  ];
  const first = await startController(["--global-dns-install-id=given"]);
  await waitForArguments(cluster, defaultProvider, "--txt-owner-id=given_plain", "--policy=upsert-only");
  await waitForArguments(cluster, upsertOnlyProvider);
  await first.stop();

  await cluster.remove(identity);
  await cluster.putStatus(defaultProvider, { ownerId: "forged_plain" });
  await startController(["--global-dns-install-id=other", "--global-dns-policy=sync"]);
  assert.deepEqual((await cluster.waitFor(identity)).data, { installId: "given", source: "operator", clusterUid });
  await waitForArguments(cluster, defaultProvider, "--txt-owner-id=given_plain", "--policy=sync");
  await cluster.waitForEvent(upsertOnlyProvider, /Warning InstallIdChanged: The install id "other" is not used/);
  await waitForArguments(cluster, upsertOnlyProvider, "--txt-owner-id=given_careful", "--policy=upsert-only");

  await cluster.patch(identity, { data: { installId: "" } });
  await waitForReadyReason(cluster, defaultProvider, "IdentityUnavailable", /installId of ConfigMap .* is ""/);
  await cluster.patch(identity, { data: { installId: "by-hand\n" } });
  const { args } = getContainer(await waitForArguments(cluster, defaultProvider, "--txt-owner-id=by-hand_plain"));
  assert.doesNotMatch(args.join(" "), /migrate/);
});

test("objects restored into another cluster use upsert-only until the operator updates clusterUid", async () => {
  const { identity, addProvider, startController } = await createIsolatedNamespace();
  const created = await addProvider("restored");
  await startController(["--global-dns-policy=sync"]);
  const deployment = await waitForArguments(cluster, created, "--policy=sync");
  // A restore keeps annotations, and may drop owner references.
  await cluster.patch(deployment, { metadata: { ownerReferences: null } });
  await cluster.patch(identity, { data: { installId: "old-uid", clusterUid: "old-uid" } });
  await waitForArguments(cluster, created, "--txt-owner-id=old-uid_restored", "--policy=upsert-only");
  await cluster.waitForEvent(created, /Warning ClusterChanged/);
  await cluster.remove(identity);
  assert.equal((await cluster.waitFor(identity)).data.clusterUid, "old-uid");
  await cluster.patch(identity, { data: { clusterUid } });
  await waitForArguments(cluster, created, "--txt-owner-id=old-uid_restored", "--policy=sync");
});

test("a restored provider switches to upsert-only even while its spec is invalid", async () => {
  const { identity, addProvider, startController } = await createIsolatedNamespace();
  const created = await addProvider("frozen");
  const instance = await startController();
  await waitForArguments(cluster, created, "--policy=sync");
  await cluster.patch(created, { spec: { rootDomain: "not a name" } });
  await waitForReadyReason(cluster, created, "InvalidSpec");
  await cluster.patch(identity, { data: { clusterUid: "old-uid" } });
  await waitForArguments(cluster, created, "--policy=upsert-only", "--domain-filter=frozen.test");
  await instance.assertNoWrites(() => cluster.patch(identity, { data: { clusterUid } }));
  await addProvider("frozen");
  await waitForArguments(cluster, created, "--policy=sync");
});

test("a failed read is retried, and never replaced by a fallback", async () => {
  const { namespace, identity, addProvider, startController } = await createIsolatedNamespace();
  await cluster.apply({ ...identity, data: { installId: "stored", source: "operator", clusterUid } });
  await cluster.apply(buildCredentialSecret("key", `${CREDENTIAL_PREFIX}key`, "referring", namespace));
  const [inline, referring] = [
    await addProvider("inline"),
    await addProvider("referring", buildRoute53Spec({ secretKey: `${namespace}:key` })),
  ];
  const restrictPermissions = (objects: Json[]) => {
    for (const rule of objects.flatMap(({ rules = [] }) => rules)) {
      if (/secrets|configmaps/.test(rule.resources)) rule.verbs = rule.verbs.filter((verb: string) => verb !== "get");
    }
    return objects;
  };
  const restrictedPortico = await startController([], { permissions: restrictPermissions, expectForbidden: true });
  await waitForReadyReason(cluster, inline, "IdentityUnavailable", /Cannot read ConfigMap/);
  await waitForReadyReason(cluster, referring, "CredentialsUnavailable", /Cannot read Secret/);
  assert.deepEqual(await cluster.list("Deployment", namespace), []);
  assert.equal((await cluster.list("Role", namespace, { labelSelector: "portico/provider-uid" })).length, 2);

  await cluster.apply({
    ...createRef("RoleBinding", namespace, "repair"),
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "User", name: restrictedPortico.user }],
  });
  await waitForArguments(cluster, inline, "--txt-owner-id=stored_inline");
  await waitForArguments(cluster, referring, "--txt-owner-id=stored_referring");
});

test("a source namespace and a label filter restrict both what is published and what may be read", async () => {
  const { namespace, addProvider, startController } = await createIsolatedNamespace();
  const created = await addProvider("narrow");
  const clusterWidePortico = await startController();
  await waitForArguments(cluster, created);
  await clusterWidePortico.stop();
  const source = await cluster.createNamespace();
  const scopedPortico = await startController([
    `--global-dns-source-namespace=${source}`,
    "--global-dns-label-filter=dns in (public)",
  ]);
  await waitForArguments(cluster, created, `--namespace=${source}`, "--label-filter=dns in (public)");
  await cluster.waitForDeletion(getChildRef("ClusterRoleBinding", created));
  const binding = await cluster.get(createRef("RoleBinding", source, `portico:${namespace}:external-dns-narrow`));
  assert.deepEqual(binding.subjects, [{ kind: "ServiceAccount", namespace, name: "external-dns-narrow" }]);
  await scopedPortico.waitUntilIdle();
  await cluster.remove(created);
  await cluster.waitForDeletion(binding);
});

test("a preview shows a pod restart and a rejection, but no credential", async () => {
  await applyAndWaitForRollout(buildProvider("previewed"));
  const output = await runDiff(
    cluster,
    [`--watch-namespace=${NAMESPACE}`],
    [
      buildProvider("previewed", buildRoute53Spec({ secretKey: `${CREDENTIAL_PREFIX}next` })),
      buildProvider("unwelcome", buildRoute53Spec({ additionalOptions: { registry: "noop" } })),
    ],
  );
  assert.match(output, /^\+ +portico\/config-hash/m);
  assert.match(output, /"registry"\] is not allowed/);
  assert.doesNotMatch(output, LEAK);
});

test("credentials appear only in Secrets", async () => {
  await applyAndWaitForRollout(buildProvider("last"));
  const kinds = ["Deployment", "ServiceAccount", "ConfigMap", "Role", "RoleBinding", "ClusterRoleBinding", "Event"];
  const serializedState = JSON.stringify([
    await Promise.all(kinds.map((kind) => cluster.list(kind))),
    (await cluster.list("GlobalDnsProvider")).map(({ metadata, status }) => [metadata, status]),
    (await cluster.list("Secret")).map(({ metadata }) => metadata),
    portico.logs,
  ]);
  assert.doesNotMatch(serializedState, LEAK);
});

test("a restart rewrites no role, workload or status", async () => {
  await portico.waitUntilIdle();
  await portico.stop();
  const restarted = await startPortico(cluster, portico.args);
  await restarted.waitUntilIdle();
  // An active problem is reported again at each start, so Events are excluded.
  assert.deepEqual(restarted.listWrites().filter(({ resource }) => resource !== "events").map(formatAuditEntry), []);
});

test("a provider whose Secret is being deleted is not Ready for a spec that could not be written", async () => {
  const manifest = buildProvider("terminating");
  await using _ = portico.process.isRunning ? undefined : await startPortico(cluster, portico.args);
  await applyAndWaitForRollout(manifest);
  const deployment = await cluster.get(getChildRef("Deployment", manifest));
  await cluster.putStatus(deployment, buildRolledOutStatus(deployment));
  await waitForReadyReason(cluster, manifest, "Available");
  await cluster.patch(getChildRef("Secret", manifest), { metadata: { finalizers: ["example.com/hold"] } });
  await cluster.remove(getChildRef("Secret", manifest));
  await cluster.patch(manifest, { spec: { route53ProviderConfig: { secretKey: "another" } } });
  await cluster.waitFor(
    manifest,
    ({ metadata, status }) =>
      assert.deepEqual([status.observedGeneration, status.conditions[0].status], [metadata.generation, "False"]),
  );
});
