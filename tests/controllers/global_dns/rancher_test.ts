/** Tests both modes with Rancher's CRD, which has no schema and no status. */
import assert from "../../support/assert.ts";
import { formatAuditEntry } from "../../support/audit.ts";
import { createRef, type Json, startPortico, test, useCluster, usePortico, waitUntil } from "../../support/mod.ts";
import {
  buildAlidnsSpec,
  buildCloudflareSpec,
  buildCredentialSecret,
  buildForeignDeployment,
  buildProvider,
  buildRoute53Spec,
  CONTROLLER,
  CREDENTIAL_PREFIX,
  getBindingSubjects,
  getChildRef,
  NAMESPACE,
  runDiff,
  waitForArguments,
} from "./fixtures.ts";

const PROJECT = "p-system";
const CHART = "catalog://?catalog=system-library&template=rancher-external-dns&version=0.0.1";
const installUuid = { ...createRef("Setting", "", "install-uuid"), value: "uuid", default: "" };
const buildUser = (name: string, ...principalIds: string[]) => ({ ...createRef("User", "", name), principalIds });
const systemUser = buildUser("u-system", "system://local");

function buildProject(name: string, system: boolean): Json {
  const labels = { "authz.management.cattle.io/system-project": String(system) };
  return {
    kind: "Project",
    metadata: { namespace: "local", name, labels },
    spec: { clusterName: "local", displayName: name },
  };
}

const cluster = useCluster({ crds: ["rancher", "rancher-global-dns"] }, async () => {
  for (const namespace of [NAMESPACE, "local", PROJECT]) await cluster.createNamespace(namespace);
  for (
    const object of [
      buildProject("p-default", false),
      buildProject(PROJECT, true),
      buildProject("p-younger", true),
      installUuid,
      systemUser,
    ]
  ) {
    await cluster.apply(object);
  }
});
const portico = usePortico(cluster, [CONTROLLER, "--global-dns-mode=catalog", `--watch-namespace=${NAMESPACE}`]);

const getAppRef = ({ metadata }: Json) => createRef("App", PROJECT, `systemapp-${metadata.name}`);
const buildCommonAnswers = (name: string) => ({
  "txtOwnerId": `uuid_${name}`,
  "rbac.create": "true",
  "policy": "sync",
  "domainFilters[0]": `${name}.test`,
});
const AWS = {
  "provider": "aws",
  "aws.zoneType": "public",
  "aws.accessKey": "KEYID",
  "aws.secretKey": `${CREDENTIAL_PREFIX}aws`,
};
const waitForAnswers = (provider: Json, answers: Json) =>
  cluster.waitFor(getAppRef(provider), ({ spec }) => assert.deepEqual(spec.answers, answers));

/** Creates an App as Rancher's launcher would. */
function createRancherApp(
  name: string,
  answers: Json,
  metadata: Json = {},
  targetNamespace = NAMESPACE,
): Promise<Json> {
  return cluster.create({
    kind: "App",
    metadata: { namespace: PROJECT, name: `systemapp-${name}`, ...metadata },
    spec: {
      projectName: `local:${PROJECT}`,
      targetNamespace,
      externalId: "older",
      answers: { ...buildCommonAnswers(name), ...answers },
    },
  }, "rancher");
}

test("an App is installed as the system account, in the oldest system project, with no owner", async () => {
  await cluster.apply(buildCredentialSecret("key", `${CREDENTIAL_PREFIX}aws`, "aws"));
  const metadata = { annotations: { "field.cattle.io/creatorId": "u-ordinary" } };
  const created = await cluster.apply(
    buildProvider("aws", buildRoute53Spec({ secretKey: `${NAMESPACE}:key` }), metadata),
  );
  const app = await cluster.waitFor(getAppRef(created));
  assert.deepEqual(app.spec, {
    projectName: `local:${PROJECT}`,
    targetNamespace: NAMESPACE,
    externalId: CHART,
    answers: { ...buildCommonAnswers("aws"), ...AWS },
  });
  assert.equal(app.metadata.annotations["field.cattle.io/creatorId"], "u-system");
  assert.equal(app.metadata.labels["portico/provider-uid"], created.metadata.uid);
  assert.equal(app.metadata.ownerReferences, undefined);
  await cluster.waitForEvent(created, /Normal Created: Created App p-system\/systemapp-aws/);
  assert.deepEqual(await getBindingSubjects(cluster, "aws-gp-a"), ["User u-ordinary"]);
  assert.equal((await cluster.get(created)).status, undefined);
  assert.deepEqual(await cluster.list("Deployment", NAMESPACE), []);
});

test("an update preserves foreign answers, removes obsolete ones, and respects letter case and proxySetting", async () => {
  const overrides = { zoneType: "private", region: "eu-west-1", additionalOptions: { interval: "5m" } };
  const created = await cluster.apply(buildProvider("edit", buildRoute53Spec(overrides)));
  await waitForAnswers(created, {
    ...buildCommonAnswers("edit"),
    ...AWS,
    "aws.zoneType": "private",
    "aws.region": "eu-west-1",
    "interval": "5m",
  });
  await cluster.patch(getAppRef(created), {
    spec: { externalId: "upgraded", answers: { "resources.limits.cpu": "1" } },
  });
  const { "domainFilters[0]": _, ...retainedAnswers } = { ...buildCommonAnswers("edit"), "resources.limits.cpu": "1" };

  await cluster.apply(
    buildProvider("edit", { rootDomain: "", ...buildCloudflareSpec({ apiEmail: "a@b.test", proxySetting: false }) }),
  );
  const answers = {
    ...retainedAnswers,
    "provider": "cloudflare",
    "cloudflare.apiKey": `${CREDENTIAL_PREFIX}cf`,
    "cloudflare.email": "a@b.test",
    "cloudflare.proxied": "false",
  };
  await waitForAnswers(created, answers);
  await cluster.patch(created, { spec: buildCloudflareSpec({ apiKey: `${CREDENTIAL_PREFIX}CF` }) });
  await waitForAnswers(created, { ...answers, "cloudflare.apiKey": `${CREDENTIAL_PREFIX}CF` });

  await cluster.update(buildProvider("edit", { rootDomain: "", ...buildAlidnsSpec() }));
  const app = await waitForAnswers(created, {
    ...retainedAnswers,
    "provider": "alibabacloud",
    "alibabacloud.zoneType": "public",
    "alibabacloud.accessKey": "KEYID",
    "alibabacloud.secretKey": `${CREDENTIAL_PREFIX}ali`,
  });
  assert.equal(app.spec.externalId, "upgraded");
});

test("an App with up-to-date answers is not written, whichever launcher created it", async () => {
  const defaults = { "aws.region": "us-east-1", "aws.roleArn": "", "aws.credentialsPath": "/.aws" };
  const apps = [
    await createRancherApp("original", { ...AWS, txtOwnerId: "earlier_original" }),
    await createRancherApp("final", { ...AWS, ...defaults, "domainFilters[0]": "Final.test." }),
  ];
  await portico.waitUntilIdle();
  const created = [
    await cluster.apply(buildProvider("original")),
    await cluster.apply(buildProvider("final", { rootDomain: "Final.test.", ...buildRoute53Spec() })),
  ];
  for (const item of created) await cluster.waitFor(item, ({ metadata }) => metadata.finalizers !== undefined);
  await portico.waitUntilIdle();
  for (const app of apps) assert.deepEqual(await cluster.get(app), app);

  // An App keeps its owner id after an update, and is deleted with its provider.
  await cluster.patch(created[0], { spec: buildRoute53Spec({ accessKey: "OTHER" }) });
  await waitForAnswers(created[0], {
    ...buildCommonAnswers("original"),
    ...AWS,
    "txtOwnerId": "earlier_original",
    "aws.accessKey": "OTHER",
  });
  await cluster.remove(created[1]);
  await cluster.waitForDeletion(created[1]);
  assert.equal(await cluster.get(apps[1]), undefined);
});

test("a cross-namespace owner reference is removed from the App, and plural kinds in role references are corrected", async () => {
  const created = await cluster.apply(
    buildProvider("legacy", buildRoute53Spec(), { annotations: { "portico/suspend": "true" } }),
  );
  const { name, uid } = created.metadata;
  const app = await createRancherApp(name, AWS, {
    ownerReferences: [{ apiVersion: "v3", kind: created.kind, name, uid, controller: true }],
  });
  const ownerReferences = [{ apiVersion: created.apiVersion, kind: "globaldnsproviders", name, uid }];
  const roles = ["legacy-gp-a", "legacy-gp-u"].flatMap((name) => [
    { kind: "Role", metadata: { namespace: NAMESPACE, name, ownerReferences } },
    {
      kind: "RoleBinding",
      metadata: { namespace: NAMESPACE, name, ownerReferences },
      roleRef: { kind: "Role", name },
      subjects: [{ kind: "User", name: "former" }],
    },
  ]);
  for (const role of roles) await cluster.create(role, "rancher");
  await cluster.patch(created, { metadata: { annotations: null } });
  await cluster.waitFor(app, ({ metadata }) => metadata.ownerReferences === undefined);
  for (const role of roles.slice(0, 2)) {
    await cluster.waitFor(
      role,
      ({ metadata }) => assert.deepEqual(metadata.ownerReferences.map(({ kind }: Json) => kind), [created.kind]),
    );
  }
  assert.deepEqual(await getBindingSubjects(cluster, "legacy-gp-a"), []);
  for (const role of roles.slice(2)) await cluster.waitForDeletion(role);
});

test("a deleted App is recreated immediately, and is deleted when the vendor block is removed", async () => {
  const created = await cluster.apply(buildProvider("watched"));
  await cluster.remove(await cluster.waitFor(getAppRef(created)));
  await cluster.waitFor(getAppRef(created));
  await cluster.apply(buildProvider("watched", {}));
  await cluster.waitForDeletion(getAppRef(created));
  await cluster.waitFor(created, ({ metadata }) => metadata.finalizers === undefined);
});

test("a foreign App is neither updated nor deleted", async () => {
  const app = await createRancherApp("foreign", { txtOwnerId: "theirs" });
  const created = await cluster.apply(buildProvider("foreign"));
  await cluster.waitForEvent(created, /Warning NameConflict: App p-system\/systemapp-foreign/);
  await cluster.apply(buildProvider("foreign", {}));
  await cluster.waitForEvent(created, /NoProviderConfig/);
  await cluster.remove(created);
  await cluster.waitForDeletion(created);
  assert.deepEqual(await cluster.get(app), app);
});

test("no value can set another chart value, and a spec that the CRD accepted is still validated", async () => {
  const cases = [
    [{ rootDomain: "a.test,image.name=mine", ...buildRoute53Spec() }, "rootDomain"],
    [buildRoute53Spec({ secretKey: `${CREDENTIAL_PREFIX}a,image.name=mine` }), "aws.secretKey to a value with a comma"],
    [
      buildRoute53Spec({ additionalOptions: { annotationFilter: "a=b,image.name=mine" } }),
      "annotationFilter to a value with a comma",
    ],
    [buildRoute53Spec({ additionalOptions: { "extraArgs.registry": "noop" } }), "extraArgs.registry"],
    [buildRoute53Spec({ additionalOptions: { policy: "upsert-only" } }), "policy is not allowed in catalog mode"],
    [buildCloudflareSpec(), "apiEmail is required"],
    [{ route53ProviderConfig: [CREDENTIAL_PREFIX] }, "route53ProviderConfig is not a map"],
  ] as const;
  for (const [i, [spec, expectedMessage]] of cases.entries()) {
    const created = await cluster.apply(buildProvider(`bad-${i}`, spec));
    await cluster.waitForEvent(created, new RegExp(`Warning InvalidSpec: .*${expectedMessage}`));
    assert.equal(await cluster.get(getAppRef(created)), undefined);
  }
  assert.doesNotMatch(JSON.stringify([await cluster.list("Event"), portico.logs]), new RegExp(CREDENTIAL_PREFIX));
});

test("a preview of an App shows no credential", async () => {
  await cluster.waitFor(getAppRef(await cluster.apply(buildProvider("previewed"))));
  const output = await runDiff(cluster, ["--global-dns-mode=catalog"], [buildProvider("previewed", buildAlidnsSpec())]);
  assert.match(output, /^\+ +alibabacloud.secretKey/m);
  assert.doesNotMatch(output, new RegExp(CREDENTIAL_PREFIX));
});

test("a principal is resolved among existing Users, and no User is created for it", async () => {
  for (const item of [buildUser("u-one", "gh://1"), buildUser("u-two", "gh://2"), buildUser("u-also-two", "gh://2")]) {
    await cluster.apply(item);
  }
  const members = [...[1, 2, 3].map((id) => ({ userPrincipalName: `gh://${id}` })), "junk", {
    userName: "x",
    accesstype: "member",
  }];
  const created = await cluster.apply(buildProvider("people", { ...buildRoute53Spec(), members }));
  for (const expectedMessage of ["several Users have", "no User has", "is not a map", "must be spelled accessType"]) {
    await cluster.waitForEvent(created, new RegExp(`MemberSkipped: .*${expectedMessage}`));
  }
  const waitForOwners = (...names: string[]) =>
    waitUntil(async () => assert.deepEqual(await getBindingSubjects(cluster, "people-gp-a"), names));
  await waitForOwners("User u-one");
  assert.equal((await cluster.list("User")).length, 4);
  await cluster.apply(buildUser("u-three", "gh://3"));
  await waitForOwners("User u-one", "User u-three");

  await cluster.patch(created, { spec: { members: "u-one" } });
  await cluster.waitForEvent(created, /InvalidSpec: spec.members is not of type array/);
  await waitForOwners("User u-one", "User u-three");
});

test("no App is created without an install id, the system account or a system project, or with a duplicate owner id", async () => {
  const projects = [buildProject(PROJECT, true), buildProject("p-younger", true)];
  for (const object of [...projects, systemUser]) await cluster.remove(object);
  await cluster.apply({ ...installUuid, value: "" });
  await cluster.apply({ ...createRef("Setting", "", "system-externaldns-catalog-id"), value: "", default: "newer" });
  const conflictingDeployment = await cluster.create(
    buildForeignDeployment("conflicting", { args: ["--txt-owner-id=uuid_early"] }),
  );
  await portico.waitUntilIdle();
  const created = await cluster.apply(buildProvider("early"));
  for (
    const [expectedMessage, repair] of [
      [/RancherNotReady: No Project/, () => cluster.apply(projects[0])],
      [/RancherNotReady: .*install-uuid is empty/, () => cluster.apply(installUuid)],
      [/NameConflict: Deployment .*conflicting/, () => cluster.remove(conflictingDeployment)],
      [/RancherNotReady: No User/, () => cluster.apply(systemUser)],
    ] as const
  ) {
    await cluster.waitForEvent(created, expectedMessage);
    assert.equal(await cluster.get(getAppRef(created)), undefined);
    await repair();
  }
  assert.equal((await waitForAnswers(created, { ...buildCommonAnswers("early"), ...AWS })).spec.externalId, "newer");
});

test("Apps that cannot be read are never treated as absent, and a restart writes nothing", async () => {
  await portico.waitUntilIdle();
  await portico.stop();
  const restrictPermissions = (objects: Json[]) =>
    objects.map((object) => ({
      ...object,
      rules: object.rules?.filter(({ resources }: Json) => resources[0] !== "apps"),
    }));
  const restrictedPortico = await startPortico(cluster, portico.args, {
    permissions: restrictPermissions,
    expectForbidden: true,
  });
  await restrictedPortico.waitForLog(/apps\.project\.cattle\.io/);
  await cluster.apply({
    ...createRef("ClusterRoleBinding", "", "repair"),
    roleRef: { kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "User", name: restrictedPortico.user }],
  });
  await restrictedPortico.waitUntilIdle();
  assert.deepEqual(
    restrictedPortico.listWrites().filter(({ resource }) => resource !== "events").map(formatAuditEntry),
    [],
  );
});

test("standalone mode waits until Rancher's App is deleted, then keeps its owner id and uses upsert-only", async () => {
  const namespace = await cluster.createNamespace();
  const app = await createRancherApp("over", AWS, {}, namespace);
  const created = await cluster.apply(buildProvider("over", buildRoute53Spec(), { namespace }));
  const standalone = await startPortico(cluster, [
    CONTROLLER,
    `--global-dns-namespace=${namespace}`,
    `--watch-namespace=${namespace}`,
  ]);
  await cluster.waitForEvent(created, /Warning NameConflict: App p-system\/systemapp-over still exists/);
  assert.equal(await cluster.get(getChildRef("Deployment", created)), undefined);

  // Without a system project, an App in any namespace still conflicts.
  await cluster.remove(buildProject(PROJECT, true));
  await standalone.waitUntilIdle();
  assert.equal(await cluster.get(getChildRef("Deployment", created)), undefined);
  await cluster.remove(app);
  await waitForArguments(cluster, created, "--txt-owner-id=uuid_over", "--policy=upsert-only");

  await cluster.apply({ ...installUuid, value: "reinstalled" });
  await cluster.waitForEvent(created, /Warning InstallIdChanged/);
  await waitForArguments(cluster, created, "--txt-owner-id=uuid_over");
});
