/** Defines the collections of ngrok's API: their response schemas, index keys and normalization for comparison. */
import * as v from "valibot";
import { isRecord, type JsonRecord, parseYaml } from "../../../lib/util/mod.ts";
import { parseMarker } from "../marker.ts";

export interface Item {
  readonly id: string;
  readonly uri: string;
  readonly description: string;
  readonly metadata: string;
}

export interface Collection<T extends Item = Item> {
  readonly path: string;
  readonly listKey: string;
  /** The singular name of an item, for messages. */
  readonly displayName: string;
  readonly schema: v.GenericSchema<unknown, T>;
  /** Set if ngrok creates a second item when the same POST is repeated. */
  readonly allowsDuplicates?: boolean;
  /** Returns the keys under which `item` is indexed, in addition to its id and its owner marker. */
  getIndexKeys(item: T): readonly string[];
  /** Converts `item` to the format of a request body. Omitted if the formats are the same. */
  toRequestBody?(item: T): JsonRecord;
}

// ngrok returns an unset value as null, as an empty value or not at all.
const optionalString = v.nullish(v.string(), "");
const defineOptionalArray = <S extends v.GenericSchema>(item: S) => v.nullish(v.array(item), []);
const reference = v.pipe(v.object({ id: v.string() }), v.transform(({ id }) => id));
const anyRecord = v.custom<JsonRecord>(isRecord);
const requiredString = v.pipe(v.string(), v.nonEmpty());
const commonEntries = {
  id: requiredString,
  uri: optionalString,
  description: optionalString,
  metadata: optionalString,
};
const defineEdgeModule = <E extends v.ObjectEntries>(entries: E) =>
  v.nullish(v.object({ enabled: v.nullish(v.boolean(), true), ...entries }));

const reservation = v.object({
  ...commonEntries,
  domain: requiredString,
  region: optionalString,
  cname_target: optionalString,
});
const policy = v.object(commonEntries);
const rule = v.object({ ...commonEntries, cidr: requiredString, action: requiredString, ip_policy: reference });
const endpoint = v.pipe(
  v.object({
    ...commonEntries,
    type: optionalString,
    url: optionalString,
    proto: optionalString,
    hostport: optionalString,
    traffic_policy: optionalString,
    bindings: defineOptionalArray(v.string()),
    pooling_enabled: v.nullish(v.boolean(), false),
  }),
  // ngrok plans to remove `hostport`, but it is needed as a fallback because the endpoint of an edge has no `url`.
  v.transform(({ proto, hostport, ...rest }) => ({ ...rest, url: normalizeUrl(rest.url || `${proto}://${hostport}`) })),
  // A marked endpoint without a URL or type is rejected, because it would otherwise be treated as obsolete.
  v.forward(v.check((item) => item.url !== "" || !parseMarker(item)), ["url"]),
  v.forward(v.check((item) => item.type !== "" || !parseMarker(item)), ["type"]),
);
const backend = v.object({ ...commonEntries, labels: v.nullish(anyRecord, {}) });
const edge = v.object({
  ...commonEntries,
  hostports: defineOptionalArray(v.string()),
  backend: defineEdgeModule({ backend: v.nullish(reference) }),
  ip_restriction: defineEdgeModule({ ip_policies: defineOptionalArray(reference) }),
  mutual_tls: defineEdgeModule({ certificate_authorities: defineOptionalArray(reference) }),
  tls_termination: defineEdgeModule({ terminate_at: optionalString, min_version: optionalString }),
  policy: defineEdgeModule({ inbound: defineOptionalArray(anyRecord), outbound: defineOptionalArray(anyRecord) }),
  traffic_policy: defineEdgeModule({ value: optionalString }),
});

export type Reservation = v.InferOutput<typeof reservation>;
export type Policy = v.InferOutput<typeof policy>;
export type Rule = v.InferOutput<typeof rule>;
export type Endpoint = v.InferOutput<typeof endpoint>;
export type Backend = v.InferOutput<typeof backend>;
export type Edge = v.InferOutput<typeof edge>;

export const isPolicyId = (entry: string): boolean => /^ipp_[0-9A-Za-z]+$/.test(entry);
const extractPolicyIds = (value: unknown): string[] => JSON.stringify(value).match(/ipp_\w+/g) ?? [];

/** Returns `value` in lower case with an explicit port (ngrok omits 443), or an empty string if it is not a URL. */
function normalizeUrl(value: string): string {
  const url = URL.parse(value.toLowerCase());
  return url?.hostname ? `${url.protocol}//${url.hostname}:${url.port || (url.protocol === "http:" ? 80 : 443)}` : "";
}

export const getEndpointHostport = ({ url }: Endpoint): string => url.replace(/^.*:\/\//, "");

export const RESERVATIONS: Collection<Reservation> = {
  path: "/reserved_domains",
  listKey: "reserved_domains",
  displayName: "reserved domain",
  schema: reservation,
  getIndexKeys: ({ domain }) => [domain.toLowerCase()],
};

export const POLICIES: Collection<Policy> = {
  path: "/ip_policies",
  listKey: "ip_policies",
  displayName: "IP policy",
  schema: policy,
  allowsDuplicates: true,
  getIndexKeys: () => [],
};

export const RULES: Collection<Rule> = {
  path: "/ip_policy_rules",
  listKey: "ip_policy_rules",
  displayName: "IP policy rule",
  schema: rule,
  getIndexKeys: ({ ip_policy }) => [ip_policy],
};

export const ENDPOINTS: Collection<Endpoint> = {
  path: "/endpoints",
  listKey: "endpoints",
  displayName: "endpoint",
  schema: endpoint,
  getIndexKeys: (item) => [item.url, ...extractPolicyIds(item.traffic_policy)],
};

export const BACKENDS: Collection<Backend> = {
  path: "/backends/tunnel_group",
  listKey: "backends",
  displayName: "backend",
  schema: backend,
  allowsDuplicates: true,
  getIndexKeys: () => [],
};

export const EDGES: Collection<Edge> = {
  path: "/edges/tls",
  listKey: "tls_edges",
  displayName: "edge",
  schema: edge,
  getIndexKeys: (item) => [
    ...item.hostports.map((hostport) => hostport.toLowerCase()),
    ...item.backend?.backend ? [item.backend.backend] : [],
    ...extractPolicyIds([item.ip_restriction, item.policy, item.traffic_policy]),
  ],
  toRequestBody: ({ backend, ip_restriction: restriction, mutual_tls: mutual, ...rest }) => ({
    ...rest,
    backend: backend && { enabled: backend.enabled, backend_id: backend.backend },
    ip_restriction: restriction && { enabled: restriction.enabled, ip_policy_ids: restriction.ip_policies },
    mutual_tls: mutual && { enabled: mutual.enabled, certificate_authority_ids: mutual.certificate_authorities },
  }),
};

export const COLLECTIONS: readonly Collection[] = [RESERVATIONS, POLICIES, RULES, ENDPOINTS, BACKENDS, EDGES];

/**
 * Parses a traffic policy, which ngrok stores as a JSON or YAML string. Returns `source` unchanged if it is neither.
 */
export function parsePolicy(source: string): unknown {
  try {
    return parseYaml(source);
  } catch {
    return source;
  }
}

const UNORDERED_FIELDS = ["hostports", "bindings", "ip_policy_ids", "certificate_authority_ids"];

/**
 * Returns `value` in the form used for comparison and display: policies are parsed, unordered lists are sorted and
 * unset fields are removed. `key` and `parent` are the names of the field and of its parent.
 */
export function normalizeBody(value: unknown, key = "", parent = ""): unknown {
  if (typeof value === "string" && (key === "traffic_policy" || (key === "value" && parent === "traffic_policy"))) {
    return normalizeBody(parsePolicy(value));
  }
  if (Array.isArray(value)) {
    const items = value.map((item) => normalizeBody(item) ?? item);
    return items.length === 0 ? undefined : UNORDERED_FIELDS.includes(key) ? items.sort() : items;
  }
  if (!isRecord(value) || key === "labels") return value === null || value === "" ? undefined : value;
  const entries = Object.entries(value).map(([name, field]) => [name, normalizeBody(field, name, key)]);
  return Object.fromEntries(entries.filter(([, field]) => field !== undefined));
}
