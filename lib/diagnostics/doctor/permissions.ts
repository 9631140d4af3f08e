/** Checks that the current credentials have the permissions that `portico manifests` grants. */
import pLimit from "p-limit";
import { type Diagnosis, diagnosis } from "../../contract/checks.ts";
import type { Permission } from "../../contract/watch.ts";
import type { Client } from "../../kube/client.ts";

interface Attributes {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string | undefined;
  readonly name?: string | undefined;
  readonly namespace?: string | undefined;
}

const MAX_CONCURRENT_REVIEWS = 16;
const MAX_LISTED_PERMISSIONS = 8;

/**
 * Resolves to whether `resourceAttributes` are authorized. The review stores nothing, and is sent as a dry run so that
 * audit logs do not count it as a write.
 */
async function isAllowed(client: Client, resourceAttributes: Attributes): Promise<boolean> {
  const review = {
    apiVersion: "authorization.k8s.io/v1",
    kind: "SelfSubjectAccessReview",
    spec: { resourceAttributes },
  };
  const { status } = await client.request<{ status: { allowed: boolean } }>({
    method: "POST",
    path: `/apis/${review.apiVersion}/selfsubjectaccessreviews?dryRun=All`,
    body: { type: "application/json", text: JSON.stringify(review) },
  });
  return status.allowed;
}

function formatResource({ group, resource, subresource, namespace }: Attributes): string {
  return [resource, group && `.${group}`, subresource && `/${subresource}`, namespace && ` in ${namespace}`].join("");
}

export async function diagnosePermissions(client: Client, permissions: readonly Permission[]): Promise<Diagnosis[]> {
  if (await isAllowed(client, { verb: "*", group: "*", resource: "*" })) return [];
  const required = permissions.flatMap(({ apiGroup: group, resource: path, verbs, name, namespaces = [""] }) => {
    const [resource = "", subresource = ""] = path.split("/");
    return namespaces.flatMap((namespace) =>
      verbs.map((verb) => ({ verb, group, resource, subresource, name, namespace }))
    );
  });
  const distinct = [...new Map(required.map((attributes) => [JSON.stringify(attributes), attributes])).values()];
  const allowed = await pLimit(MAX_CONCURRENT_REVIEWS).map(distinct, (attributes) => isAllowed(client, attributes));
  const missing = [...Map.groupBy(distinct.filter((_, i) => !allowed[i]), formatResource)]
    .map(([target, group]) => `${[...new Set(group.map(({ verb }) => verb))].join(", ")} ${target}`);
  if (missing.length === 0) return [];
  const more = missing.length > MAX_LISTED_PERMISSIONS ? `; and ${missing.length - MAX_LISTED_PERMISSIONS} more` : "";
  return [diagnosis.blocking(
    `These credentials may not ${missing.slice(0, MAX_LISTED_PERMISSIONS).join("; ")}${more}`,
    "Have an administrator apply what `portico manifests` prints for the same flags, and run under its ServiceAccount",
  )];
}
