/** The floor's writes for Skiperator's kinds: each child, and each owner's metadata and status. */
import assert from "../../tests/support/assert.ts";
import { type Json, runPortico } from "../../tests/support/mod.ts";

export async function buildSkiperatorWrites(
  args: string[],
  owners: Json[],
  dependencies: Json[] = [],
): Promise<Json[]> {
  const stdin = JSON.stringify({ apiVersion: "v1", kind: "List", items: [...owners, ...dependencies] });
  const { code, stdout, stderr } = await runPortico(["render", ...args, "-f", "-", "-o", "json"], { stdin });
  assert.equal(code, 0, stderr);
  const rendered: Json[] = JSON.parse(stdout).items;
  if (owners[0].kind === "Namespace") {
    // `render` masks a Secret's value, and the server would reject the masked value.
    const data = { ".dockerconfigjson": btoa('{"auths":{}}') };
    return rendered.map((object) => object.kind === "Secret" ? { ...object, data } : object);
  }
  const byOwner = Map.groupBy(rendered, ({ metadata }) => metadata.annotations["portico/owner"]);
  const entry = { status: "Synced", message: "Up to date", timestamp: new Date().toISOString() };
  return owners.flatMap(({ apiVersion, kind, metadata: { namespace, name, uid } }) => {
    const children = byOwner.get(`${kind}/${namespace}/${name}`)!;
    const ownerReferences = [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }];
    const entries = Object.fromEntries(children.map((child) => [`${child.kind}[${child.metadata.name}]`, entry]));
    const ready = {
      type: "Ready",
      status: "True",
      reason: "Synced",
      message: "Up to date",
      lastTransitionTime: entry.timestamp,
    };
    const status = {
      application: entry,
      controllers: entries,
      summary: entry,
      subresources: entries,
      accessPolicies: "Ready",
      conditions: [ready],
    };
    return [
      { apiVersion, kind, metadata: { namespace, name, finalizers: ["example.com/floor"] } },
      ...children.map((child) =>
        child.metadata.namespace === namespace ? { ...child, metadata: { ...child.metadata, ownerReferences } } : child
      ),
      { apiVersion, kind, metadata: { namespace, name }, status },
    ];
  });
}
