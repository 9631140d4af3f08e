import assert from "node:assert/strict";
import type { Json } from "../../../tests/support/mod.ts";
import type { Examples } from "../examples.ts";
import { AUTHORITY, examples as endpoints, isAccessRestricted, listItems } from "./ngrok.ts";

/**
 * Returns `object` with its name in its ngrok metadata. That identifies an edge, whose hosts change, and a backend,
 * which has none.
 */
function addNameMetadata(object: Json): Json {
  if (object.kind !== "TLSEdge") return object;
  const { name } = object.metadata;
  const metadata = JSON.stringify({ name });
  return { ...object, spec: { ...object.spec, metadata, backend: { metadata, labels: { app: name } } } };
}

function assertProtected({ hostports, ip_restriction, mutual_tls, policy }: Json, rules: Json[]): void {
  const [first] = policy?.enabled && policy.inbound || [];
  if (first?.actions[0].type === "deny" && !first.expressions?.length) return;
  const listIds = (module: Json, key: string) => module?.enabled ? module[key].map(({ id }: Json) => id) : [];
  const policies = listIds(ip_restriction, "ip_policies");
  const isRestricted = policies.length > 0 && isAccessRestricted(policies, rules);
  assert(isRestricted, `The edge for ${hostports} is open without its IP restriction`);
  const authorities = listIds(mutual_tls, "certificate_authorities");
  assert(authorities.includes(AUTHORITY), `The edge for ${hostports} is open without mutual TLS`);
}

function getCounts(stage: "created" | "changed", edges: number): Record<string, number> {
  const { "ngrok-endpoints": _, ...others } = endpoints.counts[stage];
  return { ...others, "ngrok-edges": edges, "ngrok-backends": edges };
}

export const examples: Examples = {
  ...endpoints,
  mode: "edges",
  getFlags: (scope) => [...endpoints.getFlags!(scope), "--ngrok-api=edges"],
  created: (scope) => endpoints.created(scope).map(addNameMetadata),
  changed: (scope) => endpoints.changed(scope).map(addNameMetadata),
  valid: (scope) => endpoints.valid(scope).map(addNameMetadata),
  invalid: (scope) => endpoints.invalid(scope).map(addNameMetadata),
  large: (scope, size) => endpoints.large!(scope, size).map(addNameMetadata),
  counts: { created: getCounts("created", 1), changed: getCounts("changed", 2) },
  assertInvariants(objects) {
    const protectedEdges = listItems(objects, "edges").filter(({ hostports }) => hostports?.[0]?.startsWith("db"));
    for (const edge of protectedEdges) assertProtected(edge, listItems(objects, "rules"));
  },
};
