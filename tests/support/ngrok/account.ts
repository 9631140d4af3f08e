/** The items and constraints of one fake ngrok account. It shares no code with Portico's client. */
import { BlockList, isIP } from "node:net";
import type { Json } from "../api.ts";
import { assertRequest, NgrokApiError } from "./api_error.ts";
import { checkFields, COLLECTION_SCHEMAS, type CollectionName, type CollectionSchema, MODULES } from "./schemas.ts";
import { checkPolicyDocument, checkRules, type IdLookup } from "./traffic_policy.ts";

const NGROK_OWNED = /\.ngrok(-free)?\.(app|dev|io)$/;
const HOST = /^(\*\.)?([a-z0-9]([-a-z0-9]*[a-z0-9])?\.)+[a-z][-a-z0-9]*$/;

export class Account implements IdLookup {
  /** The items of each collection by id, oldest first, in response format. A test may modify them directly. */
  readonly objects = Object.fromEntries(Object.keys(COLLECTION_SCHEMAS).map((name) => [name, new Map()])) as Record<
    CollectionName,
    Map<string, Json>
  >;
  /** The ids of the existing certificate authorities. */
  readonly authorities = new Set<string>();
  /** Whether edges are writable, read-only (error 7196) or unavailable (error 7008). */
  edgeAccess: "full" | "read-only" | "none" = "full";
  /** Whether an edge prevents an endpoint from using its hostport. ngrok does not document this. */
  edgesBlockEndpoints = true;
  pageSize = 100;
  /** The prefix of `uri` and `next_page_uri`. */
  origin = "";
  #serial = 0;

  getAll(name: CollectionName): Json[] {
    return [...this.objects[name].values()];
  }

  hasPolicy = (id: string) => this.objects.policies.has(id);
  hasAuthority = (id: string) => this.authorities.has(id);

  /** Executes one request and returns its HTTP status and body. Throws an `NgrokApiError`. */
  handleRequest(method: string, target: string, body?: Json): [number, Json] {
    const { pathname, searchParams } = new URL(target, "http://localhost");
    const found = Object.entries(COLLECTION_SCHEMAS).find(([, { path }]) => `${pathname}/`.startsWith(`${path}/`));
    assertRequest(found, undefined, "Not found", 404);
    const [name, shape] = found as [CollectionName, CollectionSchema];
    const [, id, module] = pathname.slice(shape.path.length).split("/");
    assertRequest(body === undefined || !["GET", "DELETE"].includes(method), 211, "This request takes no body");
    if (name === "edges" || name === "backends") {
      assertRequest(this.edgeAccess !== "none", 7008, "Edges are not available on this account", 403);
      assertRequest(this.edgeAccess === "full" || method === "GET", 7196, "Edges are read-only on this account", 403);
    }
    if (!id && method === "GET") return [200, this.#listPage(name, searchParams)];
    if (!id && method === "POST") return [201, this.#create(name, body)];
    const object = this.objects[name].get(id ?? "");
    assertRequest(object, undefined, "Resource not found", 404);
    if (module) return this.#handleModuleRequest(name, object, module, method, body);
    if (method === "GET") return [200, object];
    if (method === "DELETE") return [204, this.#delete(name, object)];
    assertRequest(method === "PATCH", undefined, "Method not allowed", 405);
    checkFields(body, shape.update);
    const emptyUpdateCode = { domains: 422, policies: 1400, rules: 1401, endpoints: 18004 }[name as string];
    assertRequest(Object.keys(body).length > 0 || !emptyUpdateCode, emptyUpdateCode, "The update changes nothing");
    return [200, this.#store(name, object, body)];
  }

  #listPage(name: CollectionName, query: URLSearchParams): Json {
    const { path, listKey } = COLLECTION_SCHEMAS[name];
    const limit = Number(query.get("limit") ?? 100);
    assertRequest(limit >= 1 && limit <= 100, undefined, "The limit must be from 1 to 100");
    const before = query.get("before_id");
    const remaining = [...this.getAll(name), ...name === "endpoints" ? this.#listEdgeEndpoints() : []]
      .filter(({ id }) => !before || id < before).sort((a, b) => a.id < b.id ? 1 : -1);
    const page = remaining.slice(0, Math.min(limit, this.pageSize));
    const uri = this.origin + path;
    const next = remaining.length > page.length ? `${uri}?before_id=${page.at(-1).id}&limit=${limit}` : null;
    return { [listKey]: page, uri, next_page_uri: next };
  }

  /** Returns the entries that edges add to the endpoint list. They have no `url` or `uri`. */
  #listEdgeEndpoints(): Json[] {
    return this.getAll("edges").flatMap(({ id, uri, created_at, hostports }) =>
      (hostports ?? []).map((hostport: string, index: number) => ({
        id: `ep_${id.slice(7, -3)}${String(index + 1).padStart(3, "0")}`,
        type: "edge",
        proto: "tls",
        hostport,
        edge: { id, uri },
        created_at,
      }))
    );
  }

  #create(name: CollectionName, body: Json): Json {
    const { prefix, create, required = [] }: CollectionSchema = COLLECTION_SCHEMAS[name];
    checkFields(body, create);
    for (const field of required) assertRequest(body[field], undefined, `${field} is required`);
    const id = `${prefix}_${String(++this.#serial).padStart(24, "0")}000`;
    const created_at = `${new Date().toISOString().slice(0, 19)}Z`;
    return this.#store(name, { ...this.#buildReference(name, id), created_at }, body);
  }

  /** Validates the whole item, then stores and returns it. An empty description or metadata is omitted. */
  #store(name: CollectionName, before: Json, { description, metadata, ...body }: Json): Json {
    const descriptiveFields = { description: description ?? before.description, metadata: metadata ?? before.metadata };
    const builders = {
      domains: () => this.#buildDomain(before, body),
      policies: () => ({}),
      rules: () => this.#buildRule(before, body),
      endpoints: () => this.#buildEndpoint(before, body),
      backends: () => ({ labels: body.labels ?? before.labels ?? {}, tunnels: [] }),
      edges: () => this.#buildEdge(before, body),
    };
    const object = { ...before, ...builders[name](), ...descriptiveFields };
    for (const field of Object.keys(descriptiveFields)) if (!object[field]) delete object[field];
    this.objects[name].set(object.id, object);
    return object;
  }

  #delete(name: CollectionName, { id, domain }: Json): null {
    const hostports = [...this.getAll("endpoints"), ...this.#listEdgeEndpoints()].map(({ hostport }) => hostport);
    assertRequest(name !== "domains" || !hostports.includes(`${domain}:443`), 446, `${domain} is still in use`);
    const isBackend = this.getAll("edges").some(({ backend }) => backend?.backend.id === id);
    assertRequest(!isBackend, undefined, "The backend is in use by an edge");
    this.objects[name].delete(id);
    return null;
  }

  #buildDomain(before: Json, { domain }: Json): Json {
    if (before.domain) return {};
    assertRequest(HOST.test(domain), undefined, `${domain} is not a valid domain`);
    assertRequest(!this.#findReservation(domain), 413, `${domain} is already reserved for your account`);
    return {
      domain,
      region: "",
      cname_target: NGROK_OWNED.test(domain) ? null : `${this.#serial}.cname.ngrok.example`,
      acme_challenge_cname_target: null,
      certificate: null,
      certificate_management_policy: null,
      certificate_management_status: null,
    };
  }

  #buildRule(before: Json, body: Json): Json {
    const { cidr, action, ip_policy_id = before.ip_policy?.id } = { ...before, ...body };
    assertRequest(this.hasPolicy(ip_policy_id), 229, `There is no IP policy ${ip_policy_id}`);
    assertRequest(["allow", "deny"].includes(action), 1422, `${action} is not an action`);
    checkCidr(cidr);
    const duplicate = this.getAll("rules").find((rule) => rule.ip_policy.id === ip_policy_id && rule.cidr === cidr);
    assertRequest(!duplicate || duplicate.id === before.id, 1408, `A rule for ${cidr} exists already`);
    return { cidr, action, ip_policy: this.#buildReference("policies", ip_policy_id) };
  }

  #buildEndpoint(before: Json, body: Json): Json {
    const { url, type, traffic_policy, bindings = ["public"], pooling_enabled = false } = { ...before, ...body };
    assertRequest(type === "cloud", undefined, "Only cloud endpoints can be created or updated");
    const [, proto, host = "", port = "443"] = /^(tls|https):\/\/([^:/]+)(?::(\d+))?$/.exec(url) ?? [];
    assertRequest(HOST.test(host), 18001, `${url} is not a valid URL`);
    assertRequest(port === "443", 18023, "The port must be 443");
    const domain = this.#findReservation(host);
    assertRequest(domain, 18006, `${host} is not reserved`);
    const hostport = `${host}:443`;
    this.#assertHostportUnused(hostport, before.id, { endpoint: 18016, edge: 18009 });
    const isTerminal = checkPolicyDocument(
      traffic_policy,
      proto === "tls" ? "on_tcp_connect" : "on_http_request",
      this,
    );
    assertRequest(isTerminal, 2235, "The traffic policy does not always handle the traffic");
    const publicUrl = `${proto}://${host}`;
    const addressFields = {
      url: publicUrl,
      public_url: publicUrl,
      proto,
      hostport,
      domain: this.#buildReference("domains", domain.id),
    };
    return { ...addressFields, type, traffic_policy, bindings, pooling_enabled, updated_at: before.created_at };
  }

  #buildEdge(before: Json, body: Json): Json {
    const edge: Json = { hostports: body.hostports ?? before.hostports ?? null };
    for (const module of Object.keys(MODULES)) {
      edge[module] = body[module] ? this.#buildModuleResponse(module, body[module]) : before[module] ?? null;
    }
    for (const hostport of edge.hostports ?? []) {
      const [host, port] = hostport.split(":");
      assertRequest(HOST.test(host) && port, 7104, `${hostport} is not a valid hostport`);
      assertRequest(port === "443", 7116, "The port must be 443");
      assertRequest(this.#findReservation(host), 7117, `${host} is not reserved`);
      this.#assertHostportUnused(hostport, before.id, { endpoint: 7132, edge: 7122 });
    }
    const passesThrough = edge.tls_termination?.enabled && edge.tls_termination.terminate_at !== "edge";
    assertRequest(!(passesThrough && edge.mutual_tls?.enabled), 7062, "Mutual TLS needs termination at the edge");
    return edge;
  }

  #buildModuleResponse(module: string, { enabled, ...config }: Json): Json {
    const builders: Record<string, () => Json> = {
      backend: () => {
        assertRequest(
          this.objects.backends.has(config.backend_id),
          undefined,
          `There is no backend ${config.backend_id}`,
        );
        return { backend: this.#buildReference("backends", config.backend_id) };
      },
      ip_restriction: () => {
        assertRequest(config.ip_policy_ids?.length, 7025, "The list of IP policies is empty");
        for (const id of config.ip_policy_ids) assertRequest(this.hasPolicy(id), 7007, `There is no IP policy ${id}`);
        return { ip_policies: config.ip_policy_ids.map((id: string) => this.#buildReference("policies", id)) };
      },
      mutual_tls: () => {
        const ids: string[] = config.certificate_authority_ids ?? [];
        for (const id of ids) assertRequest(this.hasAuthority(id), 7072, `There is no certificate authority ${id}`);
        return {
          certificate_authorities: ids.map((id) => ({ id, uri: `${this.origin}/certificate_authorities/${id}` })),
        };
      },
      tls_termination: () => {
        const { terminate_at, min_version = null } = config;
        assertRequest(
          ["edge", "upstream", "agent"].includes(terminate_at),
          224,
          `${terminate_at} is not a TLS termination point`,
        );
        assertRequest(terminate_at === "edge" || !min_version, 224, "min_version needs termination at the edge");
        return { terminate_at, min_version };
      },
      policy: () => ({
        inbound: this.#buildLegacyRules(config.inbound),
        outbound: this.#buildLegacyRules(config.outbound),
      }),
      traffic_policy: () => (checkPolicyDocument(config.value, "on_tcp_connect", this), config),
    };
    return { enabled: enabled ?? true, ...builders[module]!() };
  }

  /** Returns `rules` in the response format of the legacy policy module, which uses `null` for unset fields. */
  #buildLegacyRules(rules: Json[] | undefined): Json {
    if (!rules?.length) return null;
    checkRules(rules, this);
    return rules.map(({ name = "", expressions = null, actions }) => ({
      name,
      expressions,
      actions: actions.map(({ type, config = null }: Json) => ({ type, config })),
    }));
  }

  #handleModuleRequest(name: CollectionName, edge: Json, module: string, method: string, body: Json): [number, Json] {
    assertRequest(name === "edges" && Object.hasOwn(MODULES, module), undefined, "Not found", 404);
    if (method === "GET") return [200, edge[module]];
    if (method === "DELETE") return [204, this.#store(name, { ...edge, [module]: null }, {})[module]];
    assertRequest(method === "PUT", undefined, "Method not allowed", 405);
    checkFields({ [module]: body }, MODULES);
    return [200, this.#store(name, edge, { [module]: body })[module]];
  }

  #assertHostportUnused(hostport: string, self: string, codes: { endpoint: number; edge: number }): void {
    const isOther = ({ id }: Json) => id !== self;
    const onEndpoint = this.getAll("endpoints").filter(isOther).some((other) => other.hostport === hostport);
    const onEdge = this.getAll("edges").filter(isOther).some(({ hostports }) => hostports?.includes(hostport));
    assertRequest(!onEndpoint, codes.endpoint, `${hostport} is in use by an endpoint`);
    assertRequest(
      !onEdge || (self.startsWith("ep_") && !this.edgesBlockEndpoints),
      codes.edge,
      `${hostport} is in use by an edge`,
    );
  }

  #findReservation(host: string): Json {
    return this.objects.domains.values().find(({ domain }) => domain === host);
  }

  #buildReference(name: CollectionName, id: string): Json {
    return { id, uri: `${this.origin}${COLLECTION_SCHEMAS[name].path}/${id}` };
  }
}

function checkCidr(cidr: string): void {
  const [address = "", mask] = cidr.split("/");
  const family = isIP(address);
  assertRequest(family, 1406, `${cidr} is not a CIDR`);
  assertRequest(mask, 1413, `${cidr} has no mask`);
  if (!/^\d+$/.test(mask) || Number(mask) > (family === 4 ? 32 : 128)) {
    throw new NgrokApiError(1406, `${cidr} is not a CIDR`);
  }
  const number = address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
  assertRequest(family === 6 || number % 2 ** (32 - Number(mask)) === 0, 1409, `${cidr} has host bits set`);
}

/** Returns whether at least one of `rules` allows `address` and none denies it. */
export function isAddressAllowed(rules: readonly Json[], address: string): boolean {
  const getFamily = (ip: string) => isIP(ip) === 4 ? "ipv4" : "ipv6";
  const matching = rules.filter(({ cidr }) => {
    const [network, bits] = cidr.split("/");
    const range = new BlockList();
    range.addSubnet(network, Number(bits), getFamily(network));
    return range.check(address, getFamily(address));
  });
  return matching.length > 0 && matching.every(({ action }) => action === "allow");
}
