/**
 * Finds spec fields that Portico does not know, which another CRD may preserve. Any of them might request retention or
 * access control, so they are never ignored.
 */
import { invalid, type Problem } from "../../lib/mod.ts";
import { isRecord, quote } from "../../lib/util/mod.ts";
import { domainSpec, ipPolicySpec, type Owner, tlsEdgeSpec } from "./kinds.ts";

/** The properties of a valibot schema that contain nested schemas. */
interface SchemaNode {
  readonly type: string;
  readonly wrapped?: SchemaNode;
  readonly item?: SchemaNode;
  readonly entries?: Readonly<Record<string, SchemaNode>>;
}

const SPECS = { TLSEdge: tlsEdgeSpec, Domain: domainSpec, IPPolicy: ipPolicySpec };

function listUnknownPaths({ wrapped, item, entries }: SchemaNode, value: unknown, path: string): string[] {
  if (wrapped) return listUnknownPaths(wrapped, value, path);
  if (item && Array.isArray(value)) {
    return value.flatMap((element, index) => listUnknownPaths(item, element, `${path}[${index}]`));
  }
  if (!entries || !isRecord(value)) return [];
  return Object.entries(value).flatMap(([key, field]) => {
    const fieldSchema = Object.hasOwn(entries, key) ? entries[key] : undefined;
    return fieldSchema
      ? listUnknownPaths(fieldSchema, field, `${path}.${key}`)
      : field === null
      ? []
      : [`${path}.${key}`];
  });
}

/** Returns the quoted path of the first unknown field in the spec, or `undefined` if there is none. */
export function findUnknownField({ kind, spec }: Owner): string | undefined {
  const [path] = listUnknownPaths(SPECS[kind], spec, "spec");
  return path && quote(path);
}

/** Returns the problem that prevents deleting the items of `owner` at ngrok, or `undefined` if there is none. */
export function findDeletionBlocker(owner: Owner): Problem | undefined {
  const field = findUnknownField(owner);
  if (!field) return undefined;
  return invalid(
    "UnknownField",
    `${field} is not a known field, so nothing is deleted at ngrok. Remove it to continue`,
  );
}
