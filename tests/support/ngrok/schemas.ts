/** The fields that each request may have. Like ngrok, the fake rejects any other field. */
import type { Json } from "../api.ts";
import { assertRequest } from "./api_error.ts";

const descriptiveFields = { description: "string", metadata: "string" };
const enabled = "boolean";

export const MODULES = {
  backend: { enabled, backend_id: "string" },
  ip_restriction: { enabled, ip_policy_ids: "array" },
  mutual_tls: { enabled, certificate_authority_ids: "array" },
  tls_termination: { enabled, terminate_at: "string", min_version: "string" },
  policy: { enabled, inbound: "array", outbound: "array" },
  traffic_policy: { enabled, value: "string" },
};

const certificate = {
  certificate_id: "string",
  certificate_management_policy: "object",
  http_endpoint_configuration_id: "string",
  https_endpoint_configuration_id: "string",
};
const endpoint = {
  ...descriptiveFields,
  url: "string",
  traffic_policy: "string",
  bindings: "array",
  pooling_enabled: "boolean",
};
const backend = { ...descriptiveFields, labels: "object" };
const edge = { ...descriptiveFields, hostports: "array", ...MODULES };

export interface CollectionSchema {
  path: string;
  listKey: string;
  prefix: string;
  create: Json;
  update: Json;
  required?: string[];
}

export const COLLECTION_SCHEMAS = {
  domains: {
    path: "/reserved_domains",
    listKey: "reserved_domains",
    prefix: "rd",
    create: { ...descriptiveFields, ...certificate, domain: "string", region: "string" },
    update: { ...descriptiveFields, ...certificate },
  },
  policies: {
    path: "/ip_policies",
    listKey: "ip_policies",
    prefix: "ipp",
    create: descriptiveFields,
    update: descriptiveFields,
  },
  rules: {
    path: "/ip_policy_rules",
    listKey: "ip_policy_rules",
    prefix: "ipr",
    create: { ...descriptiveFields, cidr: "string", ip_policy_id: "string", action: "string" },
    update: { ...descriptiveFields, cidr: "string" },
    required: ["cidr", "ip_policy_id", "action"],
  },
  endpoints: {
    path: "/endpoints",
    listKey: "endpoints",
    prefix: "ep",
    create: { ...endpoint, type: "string" },
    update: endpoint,
    required: ["url", "type", "traffic_policy"],
  },
  backends: { path: "/backends/tunnel_group", listKey: "backends", prefix: "bkdtg", create: backend, update: backend },
  edges: { path: "/edges/tls", listKey: "tls_edges", prefix: "edgtls", create: edge, update: edge },
} satisfies Record<string, CollectionSchema>;

export type CollectionName = keyof typeof COLLECTION_SCHEMAS;

export function checkFields(body: Json, fields: Json, pathPrefix = ""): void {
  const getJsonType = (value: Json) => Array.isArray(value) ? "array" : value === null ? "null" : typeof value;
  assertRequest(
    getJsonType(body) === "object",
    undefined,
    `The request's ${pathPrefix || "body"} is not a JSON object`,
  );
  for (const [name, value] of Object.entries(body)) {
    assertRequest(Object.hasOwn(fields, name), 214, `The request has an unknown field: ${pathPrefix}${name}`);
    if (value === null) continue;
    if (typeof fields[name] === "object") checkFields(value, fields[name], `${pathPrefix}${name}.`);
    else {
      assertRequest(
        getJsonType(value) === fields[name],
        undefined,
        `${pathPrefix}${name} should be of type ${fields[name]}`,
      );
    }
  }
  const countBytes = (content: Json) => new TextEncoder().encode(content ?? "").length;
  assertRequest(countBytes(body.description) <= 255, undefined, "The description is longer than 255 bytes");
  assertRequest(countBytes(body.metadata) <= 4096, undefined, "The metadata is longer than 4096 bytes");
}
