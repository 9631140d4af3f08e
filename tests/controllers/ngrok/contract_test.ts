/** Tests the fake and the client separately against ngrok's schemas and examples, so that they cannot share a bug. */
import assert from "node:assert/strict";
import * as v from "valibot";
import * as resources from "../../../controllers/ngrok/api/resources.ts";
import type { Json } from "../../support/mod.ts";
import { Account } from "../../support/ngrok/account.ts";
import { COLLECTION_SCHEMAS, type CollectionSchema, MODULES } from "../../support/ngrok/schemas.ts";
import { getBodySchema, openapi, readReferenceFile, resolveSchema } from "./openapi.ts";

const ignore = !openapi;
const examples: Json[] = ["2024-05", "2025-09"].flatMap((date) => readReferenceFile(`examples-${date}.json`) ?? []);
const { BACKENDS, EDGES, ENDPOINTS, POLICIES, RESERVATIONS, RULES } = resources;
const collections: resources.Collection[] = [BACKENDS, EDGES, ENDPOINTS, POLICIES, RESERVATIONS, RULES];
const getIdPrefix = (id: string) => id.split("_")[0];

Deno.test(
  "the fake accepts the fields in the schemas, and those that appear only in the examples",
  { ignore },
  () => {
    const onlyInExamples = ["policy", "http_endpoint_configuration_id", "https_endpoint_configuration_id"];
    const getFieldTypes = ({ properties }: Json): Json =>
      Object.fromEntries(
        Object.entries(properties).filter(([name]) => name !== "id").map(([name, field]) => [
          name,
          Object.hasOwn(MODULES, name) && resolveSchema(field).properties
            ? getFieldTypes(resolveSchema(field))
            : resolveSchema(field).type,
        ]),
      );
    const filterDocumentedFields = (fields: Json) =>
      Object.fromEntries(Object.entries(fields).filter(([name]) => !onlyInExamples.includes(name)));
    for (
      const { path, create, update, required = [], listKey } of Object.values<CollectionSchema>(COLLECTION_SCHEMAS)
    ) {
      const { get, post } = openapi.paths[path];
      assert.deepEqual(filterDocumentedFields(create), getFieldTypes(getBodySchema(post.requestBody)), path);
      assert.deepEqual(
        filterDocumentedFields(update),
        getFieldTypes(getBodySchema(openapi.paths[`${path}/{id}`].patch.requestBody)),
        path,
      );
      assert.deepEqual(required, getBodySchema(post.requestBody).required ?? [], path);
      assert.equal(getBodySchema(get.responses[200]).properties[listKey].type, "array");
    }
  },
);

/** Returns an account with an item in every collection, and `example` with its ids replaced by that account's ids. */
function prepareExample(example: Json): [Account, Json] {
  const account = new Account();
  account.hasAuthority = () => true;
  const createItem = (path: string, body: Json) => account.handleRequest("POST", path, body)[1];
  const [rd] = ["spare", "edge", "ep"].map((name) =>
    createItem("/reserved_domains", { domain: `${name}.example.com` })
  );
  for (const domain of ["example.com", "endpoint-example2.com"]) createItem("/reserved_domains", { domain });
  const ipp = createItem("/ip_policies", {});
  const ipr = createItem("/ip_policy_rules", { ip_policy_id: ipp.id, cidr: "10.0.0.0/8", action: "allow" });
  const bkdtg = createItem("/backends/tunnel_group", {});
  const edgtls = createItem("/edges/tls", { hostports: ["edge.example.com:443"] });
  const traffic_policy = '{"on_http_request":[{"actions":[{"type":"deny"}]}]}';
  const ep = createItem("/endpoints", { type: "cloud", url: "https://ep.example.com", traffic_policy });
  const itemsByPrefix: Json = { rd, ipp, ipr, bkdtg, edgtls, ep };
  const serializedExample = JSON.stringify(example).replace(
    /\b[a-z]+_\w{27}\b/g,
    (id) => itemsByPrefix[getIdPrefix(id)!]?.id ?? id,
  );
  return [account, JSON.parse(serializedExample)];
}

Deno.test("the fake responds to each of ngrok's example requests as ngrok did", { ignore }, () => {
  const omitUris = (value: Json) =>
    JSON.parse(JSON.stringify(value, (key, field) => key === "uri" ? undefined : field));
  assert.equal(examples.length, 53);
  for (const example of examples) {
    const [account, { name, method, path, request, status, response }] = prepareExample(example);
    const isModule = name.includes("_module_");
    const replace = examples.find((other) => other.name === name.replace(/_get$/, "_replace"));
    if (isModule && method === "GET") account.handleRequest("PUT", path, prepareExample(replace)[1].request);
    const [actualStatus, responseBody] = account.handleRequest(method, path, request ?? undefined);
    assert.equal(actualStatus, status, name);
    if (isModule || !response) assert.deepEqual(omitUris(responseBody), omitUris(response), name);
    else if (name.endsWith("_list")) {
      assert.deepEqual(Object.keys(responseBody).sort(), Object.keys(response).sort(), name);
    } else assert.equal(getIdPrefix(responseBody.id), getIdPrefix(response.id), name);
    // ngrok clears `region` and adds default certificate settings.
    const echoed = Object.keys(request ?? {}).filter((key) => key in response && !/^(region|certificate)/.test(key));
    for (const key of echoed) assert.deepEqual(responseBody[key], response[key], `${name} ${key}`);
  }
});

Deno.test("the client parses every item in ngrok's example responses", { ignore }, () => {
  const parsedByName = new Map<string, Json>();
  for (
    const { name, path, response } of examples.filter(({ name, response }) => response && !name.includes("_module_"))
  ) {
    const { schema, listKey } = collections.find((collection) => path.startsWith(collection.path))!;
    const items = name.endsWith("_list") ? response[listKey] : [response];
    parsedByName.set(name, items.map((item: Json) => v.parse(schema, item)));
  }
  assert.deepEqual(parsedByName.get("endpoints_list").map(({ url }: Json) => url), [
    "https://endpoint-example2.com:443",
    "https://e3983d8a80a8.ngrok.paid:443",
    "tls://endpoint-example2.com:443",
  ]);
  assert.deepEqual(parsedByName.get("reserved_domains_list").map(({ cname_target }: Json) => cname_target !== ""), [
    true,
    true,
    false,
  ]);
  assert.match(parsedByName.get("ip_policy_rules_get")[0].ip_policy, /^ipp_/);
});

Deno.test(
  "each module in ngrok's responses normalizes to the same value as the request that set it",
  { ignore },
  () => {
    const replacements = examples.filter(({ name }) => name.endsWith("_module_replace"));
    assert.equal(replacements.length, 6);
    for (const { path, request, response } of replacements) {
      const module = path.split("/").at(-1);
      const live = EDGES.toRequestBody!(v.parse(EDGES.schema, { id: "edgtls_1", [module]: response }));
      assert.deepEqual(
        resources.normalizeBody({ [module]: live[module] }),
        resources.normalizeBody({ [module]: request }),
        module,
      );
    }
  },
);

Deno.test("the fake rejects the requests that ngrok documents as rejected", () => {
  const [account] = prepareExample({});
  const [policy, domain] = [account.getAll("policies")[0].id, account.getAll("domains")[2].id];
  const buildEndpoint = (host: string, ...actions: Json[]) => ({
    type: "cloud",
    url: `tls://${host}`,
    traffic_policy: JSON.stringify({ on_tcp_connect: [{ actions }] }),
  });
  const deny = { type: "deny" };
  const cases: [number, string, string, Json?][] = [
    [214, "POST", "/ip_policies", { name: "x" }],
    [211, "DELETE", `/ip_policies/${policy}`, {}],
    [1400, "PATCH", `/ip_policies/${policy}`, {}],
    [413, "POST", "/reserved_domains", { domain: "example.com" }],
    [446, "DELETE", `/reserved_domains/${domain}`],
    [1408, "POST", "/ip_policy_rules", { ip_policy_id: policy, cidr: "10.0.0.0/8", action: "deny" }],
    [1409, "POST", "/ip_policy_rules", { ip_policy_id: policy, cidr: "10.0.0.1/8", action: "deny" }],
    [18006, "POST", "/endpoints", buildEndpoint("other.example.com", deny)],
    [18016, "POST", "/endpoints", buildEndpoint("ep.example.com", deny)],
    [18023, "POST", "/endpoints", buildEndpoint("example.com:8443", deny)],
    [2207, "POST", "/endpoints", buildEndpoint("example.com", deny, deny)],
    [2235, "POST", "/endpoints", buildEndpoint("example.com", { type: "log" })],
    [7117, "POST", "/edges/tls", { hostports: ["other.example.com:443"] }],
    [7025, "POST", "/edges/tls", { ip_restriction: { ip_policy_ids: [] } }],
  ];
  for (const [code, method, path, body] of cases) {
    assert.throws(() => account.handleRequest(method, path, body), { code });
  }
});
