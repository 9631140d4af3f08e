import assert from "../../support/assert.ts";
import { type Cluster, type Json, waitUntil } from "../../support/mod.ts";
import { FakeNgrok } from "../../support/ngrok/mod.ts";
import { assertDocumented } from "./openapi.ts";

export const FINALIZER = "k8s.ngrok.com/finalizer";
export const AUTHORITY = "ca_32ELIEv4dr3d6k9kkjbgBoexJM2";

function createFakeNgrok(): FakeNgrok {
  const ngrok = new FakeNgrok({ rateLimit: 1_000_000 });
  ngrok.authorities.add(AUTHORITY);
  ngrok.afterEachCall.add(assertDocumented);
  return ngrok;
}

/**
 * Returns one fake for the test file. After each test, errors from its hooks fail that test and injected faults are
 * reset.
 */
export function useFakeNgrok(): FakeNgrok {
  const ngrok = createFakeNgrok();
  Deno.test.afterEach(() => {
    ngrok.intercept = undefined;
    ngrok.edgeAccess = "full";
    ngrok.edgesBlockEndpoints = true;
    for (const hook of ngrok.afterEachCall) if (hook !== assertDocumented) ngrok.afterEachCall.delete(hook);
    assert.deepEqual([...new Set(ngrok.errors.splice(0).map(String))], []);
  });
  Deno.test.afterAll(() => ngrok[Symbol.asyncDispose]());
  return ngrok;
}

/** Waits until every cached collection has been relisted twice. */
export async function waitForResyncs(ngrok: FakeNgrok): Promise<void> {
  const countListRequests = () => ngrok.calls.filter(({ path }) => path === "/reserved_domains?limit=100").length;
  const before = countListRequests();
  await waitUntil(() => countListRequests() >= before + 3);
}

/** Returns a function that lists the writes to `ngrok` since this call, each as `METHOD /collection`. */
export function recordWrites(ngrok: FakeNgrok): () => string[] {
  const before = ngrok.getWrites().length;
  return () =>
    ngrok.getWrites().slice(before).map(({ method, path }) => `${method} ${path.replace(/\/\w+_\w{27}/, "")}`);
}

/** Creates a namespace and returns builders and lookups for its objects. Its hosts are unique to the namespace. */
export async function createTenant(cluster: Cluster, ngrok: FakeNgrok) {
  const namespace = await cluster.createNamespace();
  const buildObject = (kind: string, name: string, spec: Json, metadata?: Json): Json => ({
    kind,
    metadata: { namespace, name, ...metadata },
    spec,
  });
  const getHost = (name: string) => `${name}.${namespace}.example.com`;
  return {
    namespace,
    getHost,
    buildEdge: (name: string, spec: Json = {}, metadata?: Json) =>
      buildObject("TLSEdge", name, { hostports: [`${getHost(name)}:443`], ...spec }, metadata),
    buildDomain: (name: string, spec: Json = {}, metadata?: Json) =>
      buildObject("Domain", name, { domain: getHost(name), ...spec }, metadata),
    /** Each of `rules` has the format `allow 10.0.0.0/8`. */
    buildPolicy: (name: string, rules: string[], metadata?: Json) =>
      buildObject("IPPolicy", name, { rules: rules.map(parseRule) }, metadata),
    findEndpoint: (name: string): Json =>
      ngrok.getAll("endpoints").find(({ hostport }) => hostport === `${getHost(name)}:443`),
    findReservation: (name: string): Json => ngrok.getAll("domains").find(({ domain }) => domain === getHost(name)),
  };
}

export function parseRule(rule: string): Json {
  const [action, cidr] = rule.split(" ");
  return { action, cidr };
}

export const listActions = (endpoint: Json): Json[] =>
  JSON.parse(endpoint.traffic_policy).on_tcp_connect.flatMap((rule: Json) => rule.actions);
export const listActionTypes = (endpoint: Json): string[] => listActions(endpoint).map(({ type }) => type);
export const listPolicyRules = (ngrok: FakeNgrok, policyId: string): Json[] =>
  ngrok.getAll("rules").filter(({ ip_policy }) => ip_policy.id === policyId);
export const filterByOwner = (objects: Json[], { metadata }: Json): Json[] =>
  objects.filter((object) => object.metadata?.includes(`"portico-owner":"${metadata.uid}"`));

/** Waits until `object` has a current Ready condition with `reason`, and returns the object. */
export function waitForReadyReason(cluster: Cluster, object: Json, reason = "Synced"): Promise<Json> {
  return cluster.waitFor(object, ({ metadata, status }) => {
    assert.equal(status?.observedGeneration, metadata.generation);
    assert.equal(status.conditions[0].reason, reason, status.conditions[0].message);
  });
}

export async function removeAll(cluster: Cluster, ...objects: Json[]): Promise<void> {
  await Promise.all(objects.map((object) => cluster.remove(object)));
  for (const object of objects) await cluster.waitForDeletion(object);
}
