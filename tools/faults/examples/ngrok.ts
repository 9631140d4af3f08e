import assert from "node:assert/strict";
import { createRef, type Json } from "../../../tests/support/mod.ts";
import { isAddressAllowed } from "../../../tests/support/ngrok/account.ts";
import { FakeNgrok } from "../../../tests/support/ngrok/mod.ts";
import { NgrokApiError } from "../../../tests/support/ngrok/api_error.ts";
import { COLLECTION_SCHEMAS, type CollectionName } from "../../../tests/support/ngrok/schemas.ts";
import type { Examples, ExternalService, Scope } from "../examples.ts";

export const AUTHORITY = `ca_${"1".repeat(27)}`;
/** Every variant of the policy denies these addresses. */
const DENIED_ADDRESSES = ["203.0.113.130", "198.51.100.1"];

const buildAllowRule = (cidr: string) => ({ cidr, action: "allow" });
const buildDenyRule = (cidr: string) => ({ cidr, action: "deny" });
const OFFICE_RULES = [buildAllowRule("203.0.113.0/24"), buildDenyRule("203.0.113.128/28")];

function buildPolicy({ namespace, tag }: Scope, rules: Json[], description = "The office"): Json {
  const name = `office-${tag}`;
  return {
    ...createRef("IPPolicy", namespace, name),
    spec: { rules, description, metadata: JSON.stringify({ name }) },
  };
}

function buildEdge({ namespace, tag }: Scope, name: string, hosts: string[], spec: Json = {}): Json {
  const hostports = hosts.map((host) => `${host}.${tag}.example.com:443`);
  return { ...createRef("TLSEdge", namespace, `${name}-${tag}`), spec: { hostports, ...spec } };
}

/**
 * Returns a TLSEdge with an IP restriction and mutual TLS. Every variant has both, so its endpoints must never lack
 * them.
 */
const buildProtectedEdge = (scope: Scope, hosts: string[], spec: Json = {}) =>
  buildEdge(scope, "db", hosts, {
    ipRestriction: { policies: [`office-${scope.tag}`] },
    tlsTermination: { terminateAt: "edge" },
    mutualTls: { certificateAuthorities: [AUTHORITY] },
    ...spec,
  });

function buildSpareDomain({ namespace, tag }: Scope, description: string, domain = `spare.${tag}.example.com`): Json {
  return { ...createRef("Domain", namespace, `spare-${tag}`), spec: { domain, description } };
}

function startFakeAccount(): ExternalService {
  const ngrok = new FakeNgrok({ rateLimit: 1_000_000 });
  ngrok.authorities.add(AUTHORITY);
  ngrok.pageSize = 5;
  const reserveDomain = (domain: string) => ngrok.sendDashboardRequest("POST", "/reserved_domains", { domain });
  const traffic_policy = JSON.stringify({ on_tcp_connect: [{ actions: [{ type: "deny" }] }] });
  const publishEndpoint = (host: string) =>
    ngrok.sendDashboardRequest("POST", "/endpoints", { type: "cloud", url: `tls://${host}`, traffic_policy });
  const buildForeignEdge = (host: string) => ({
    hostports: [`${host}:443`],
    metadata: JSON.stringify({ name: `by-hand ${host}` }),
  });
  reserveDomain("by-hand.example.com");
  publishEndpoint("by-hand.example.com");
  ngrok.sendDashboardRequest("POST", "/ip_policies", { description: "The office", metadata: '{"name":"by-hand"}' });

  const getMetadataName = (item: Json) => JSON.parse(item?.metadata ?? "{}").name;
  const names: Record<string, (item: Json) => string> = {
    domains: ({ domain }) => domain,
    policies: getMetadataName,
    rules: ({ ip_policy, action, cidr }) =>
      `${getMetadataName(ngrok.objects.policies.get(ip_policy.id))} ${action} ${cidr}`,
    endpoints: ({ hostport }) => hostport,
    edges: getMetadataName,
    backends: getMetadataName,
  };
  const listObjects = () =>
    Object.entries(names).flatMap(([collection, getName]) =>
      ngrok.getAll(collection as CollectionName).map((item) => (
        { kind: `ngrok-${collection}`, metadata: { name: getName(item), uid: item.id }, item }
      ))
    );
  const deleteItem = (collection: CollectionName, id: string) => ngrok.objects[collection].delete(id);
  return {
    url: ngrok.url,
    getEnv: (url) => ({ ...ngrok.env, NGROK_API_ADDR: url }),
    listObjects,
    createNameCollision({ kind, item }) {
      const before = new Set(listObjects().map(({ item }) => item.id));
      const listHosts = (other: Json) => other.hostports ?? [other.hostport ?? other.domain];
      const isFree = (host: string) => !listObjects().some(({ item }) => listHosts(item).includes(host));
      for (const name of listHosts(item)) {
        const host = name.replace(":443", "");
        if (isFree(host)) reserveDomain(host);
        if (!isFree(name)) continue;
        if (kind === "ngrok-edges") ngrok.sendDashboardRequest("POST", "/edges/tls", buildForeignEdge(host));
        else publishEndpoint(host);
      }
      return listObjects().filter(({ item }) => !before.has(item.id));
    },
    // Portico waits for minutes after any other error in ngrok's format, and for one minute after a 429 without
    // Retry-After.
    buildErrorResponse: (status) => ({
      body: status === 429 || status >= 500
        ? new NgrokApiError(undefined, "Not now", status).toResponseBody("op_1")
        : "Not now",
      headers: status === 429 ? { "retry-after": "1" } : {},
    }),
    modifyObject({ kind, item }, operation) {
      const collection: CollectionName = kind.replace("ngrok-", "");
      if (operation === "edit") {
        const rerouted = item.traffic_policy && { traffic_policy: item.traffic_policy.replace("://", "://other-") };
        ngrok.sendDashboardRequest(
          "PATCH",
          `${COLLECTION_SCHEMAS[collection].path}/${item.id}`,
          rerouted || { description: "Edited" },
        );
        return;
      }
      // Dependent objects are deleted too, so that this deletion never leaves an endpoint unprotected.
      const policyId = item.action === "deny" ? item.ip_policy.id : item.id;
      for (const rule of ngrok.getAll("rules")) if (rule.ip_policy.id === policyId) deleteItem("rules", rule.id);
      for (const { id, domain } of ngrok.getAll("endpoints")) if (domain.id === item.id) deleteItem("endpoints", id);
      for (const { id, hostports, backend } of ngrok.getAll("edges")) {
        if (backend?.backend.id === item.id || hostports.includes(`${item.domain}:443`)) deleteItem("edges", id);
      }
      deleteItem(collection, item.id);
    },
    [Symbol.asyncDispose]: () => ngrok[Symbol.asyncDispose](),
  };
}

export const listItems = (objects: Json[], collection: CollectionName): Json[] =>
  objects.filter(({ kind }) => kind === `ngrok-${collection}`).map(({ item }) => item);

export function isAccessRestricted(policyIds: string[], rules: Json[]): boolean {
  const activeRules = rules.filter(({ ip_policy }) => policyIds.includes(ip_policy.id));
  return !DENIED_ADDRESSES.some((address) => isAddressAllowed(activeRules, address));
}

function assertProtected({ hostport, traffic_policy }: Json, rules: Json[]): void {
  const [first, second] = JSON.parse(traffic_policy).on_tcp_connect.flatMap(({ actions }: Json) => actions);
  if (first.type === "deny") return;
  const isRestricted = first.type === "restrict-ips" && isAccessRestricted(first.config?.ip_policies ?? [], rules);
  assert(isRestricted, `The endpoint ${hostport} is open without its IP restriction`);
  const authorities = second.config?.mutual_tls_certificate_authorities;
  assert(authorities?.includes(AUTHORITY), `The endpoint ${hostport} is open without mutual TLS`);
}

export const examples: Examples = {
  controller: "ngrok",
  getFlags: () => ["--ngrok-rate-limit=100000", "--ngrok-resync=3s", "--ngrok-timeout=3s"],
  startExternalService: startFakeAccount,
  created: (scope) => [
    buildSpareDomain(scope, "Spare"),
    buildPolicy(scope, OFFICE_RULES),
    buildProtectedEdge(scope, ["db1", "db2"]),
  ],
  changed: (scope) => [
    buildSpareDomain(scope, "Still spare"),
    buildPolicy(scope, [buildAllowRule("192.0.2.0/24")], "The new office"),
    buildProtectedEdge(scope, ["db2"], { tlsTermination: { terminateAt: "edge", minVersion: "1.3" } }),
    buildEdge(scope, "broker", ["mqtt"], { tlsTermination: { terminateAt: "upstream" } }),
  ],
  counts: {
    created: {
      "domains": 2,
      "ngrok-domains": 3,
      "ngrok-policies": 1,
      "ngrok-rules": 2,
      "ngrok-endpoints": 2,
    },
    changed: {
      "domains": 3,
      "ngrok-domains": 4,
      "ngrok-policies": 1,
      "ngrok-rules": 1,
      "ngrok-endpoints": 2,
    },
  },
  valid: (scope) => [
    buildPolicy(scope, [
      buildAllowRule("203.0.113.0/25"),
      buildDenyRule("203.0.113.0/28"),
      buildDenyRule("192.0.2.0/24"),
    ]),
    buildPolicy(scope, [buildAllowRule("203.0.112.0/23"), buildDenyRule("203.0.113.128/25")]),
    buildProtectedEdge(scope, ["db3", "db1"], { description: "Reordered" }),
    buildEdge(scope, "broker", ["mqtt", "amqp"], {
      policy: { inbound: [{ expressions: ["conn.client_ip == '192.0.2.1'"], actions: [{ type: "deny" }] }] },
    }),
  ],
  invalid: (scope) => [
    buildPolicy(scope, [buildAllowRule("0.0.0.0/0"), buildDenyRule("not a range")]),
    buildProtectedEdge(scope, ["db1", "db3"], { ipRestriction: { policies: ["absent"] } }),
    buildProtectedEdge(scope, ["db1"], { tlsTermination: { terminateAt: "upstream" } }),
    buildEdge(scope, "broker", [], { hostports: ["mqtt.example.com:1883"] }),
  ],
  large(scope, size) {
    const buildRule = (i: number) => ({ expressions: [`conn.client_port == ${i}`], actions: [{ type: "deny" }] });
    return [
      buildEdge(scope, "broker", ["mqtt"], {
        policy: { inbound: Array.from({ length: size }, (_, i) => buildRule(i)) },
      }),
    ];
  },
  assertInvariants(objects) {
    for (const endpoint of listItems(objects, "endpoints")) {
      if (endpoint.hostport.startsWith("db")) assertProtected(endpoint, listItems(objects, "rules"));
    }
  },
  /** A released reservation may be impossible to recover, so a TLSEdge's Domains are retained. */
  isRetained: ({ kind, metadata }) => ["Domain", "ngrok-domains"].includes(kind) && !metadata.name.startsWith("spare"),
  isCollisionFree: ({ kind }) => ["ngrok-policies", "ngrok-rules", "ngrok-backends"].includes(kind),
  isDependency: ({ kind }) => kind === "IPPolicy",
  normalize(object) {
    // A TLSEdge that is recreated while its Domain exists keeps the ownership marker of its predecessor.
    const marker = /(harness\d+\/[\w-]+\/|portico-owner\\":\\")([\da-f-]{36}|<[^>]+>)/g;
    Object.assign(object, JSON.parse(JSON.stringify(object).replace(marker, "$1uid")));
    const varying = ["created_at", "updated_at", "cname_target", "cnameTarget"];
    for (const part of [object.item, object.status]) for (const key of varying) if (part?.[key]) part[key] = "set";
    for (const host of Object.keys(object.status?.cnameTargets ?? {})) object.status.cnameTargets[host] = "set";
  },
};
