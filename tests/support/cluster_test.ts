import assert from "./assert.ts";
import { listStubCrds } from "./crds.ts";
import { isPermissionDenied } from "./audit.ts";
import { createRef, test, useCluster, waitUntil } from "./mod.ts";
import { ADMIN_RBAC_MANIFESTS, grantPermissions } from "./rbac.ts";

const cluster = useCluster({ crds: ["contour", "rancher"], controllerManager: true });

test("the audit log contains a service account's writes, and not the administrator's", async () => {
  const namespace = await cluster.createNamespace();
  const { user } = await grantPermissions(cluster, "writer", ADMIN_RBAC_MANIFESTS);
  await cluster.create(createRef("ConfigMap", namespace, "by-admin"));
  await (await cluster.createClientAs(user)).apply(createRef("ConfigMap", namespace, "by-writer"));
  await waitUntil(() =>
    assert.deepEqual(cluster.listWrites().map(({ user, verb, name, code }) => [user, verb, name, code]), [
      [user, "patch", "by-writer", 201],
    ])
  );
});

test("a user with a client certificate has no permissions without a binding", async () => {
  const kubeconfig = await cluster.writeKubeconfig({ user: "unprivileged" });
  const { stderr } = await cluster.runKubectl(["get", "secrets", `--kubeconfig=${kubeconfig}`]);
  assert.match(stderr, /User "unprivileged" cannot list/);
});

test("an update is recorded under its field manager, and garbage is collected", async () => {
  const namespace = await cluster.createNamespace();
  const { apiVersion, kind, metadata } = await cluster.create({
    ...createRef("HTTPProxy", namespace, "owner"),
    spec: {},
  });
  const child = createRef("ConfigMap", namespace, "child");
  child.metadata.ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
  await cluster.update({ ...child, data: { a: "1" } }, "original");
  const { data, metadata: { managedFields } } = await cluster.update({ ...child, data: { b: "2" } }, "original");
  assert.deepEqual(data, { b: "2" });
  assert.partialDeepStrictEqual(managedFields, [{ manager: "original", operation: "Update" }]);
  await cluster.remove({ kind, metadata });
  await cluster.waitForDeletion(child);
});

test("every stub CRD is accepted, even where the real ones are used", async () => {
  await cluster.installCrds(...listStubCrds());
  assert.equal((await cluster.list("CustomResourceDefinition")).length, listStubCrds().length);
});

test("a 403 counts as a denied permission, unless its cause is a terminating namespace", async () => {
  const { user } = await grantPermissions(cluster, "terminating", ADMIN_RBAC_MANIFESTS);
  const namespace = await cluster.createNamespace();
  await cluster.patch(createRef("Namespace", "", namespace), { metadata: { finalizers: ["example.com/test"] } });
  await cluster.remove(createRef("Namespace", "", namespace));
  await cluster.create(createRef("ServiceAccount", "default", "unprivileged"));
  for (const [name, expected] of [[user, false], ["system:serviceaccount:default:unprivileged", true]] as const) {
    const client = await cluster.createClientAs(name);
    await waitUntil(() =>
      assert.rejects(client.create({ kind: "ConfigMap", metadata: { namespace, generateName: "a-" } }), /403/)
    );
    await waitUntil(() =>
      assert.deepEqual(cluster.listWrites(name).filter(({ code }) => code === 403).map(isPermissionDenied), [expected])
    );
  }
});
