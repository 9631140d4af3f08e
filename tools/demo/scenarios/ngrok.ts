import assert from "../../../tests/support/assert.ts";
import { type Cluster, createRef, type Json } from "../../../tests/support/mod.ts";
import { FakeNgrok } from "../../../tests/support/ngrok/mod.ts";
import type { ExampleResult, Scenario } from "../scenario.ts";

let ngrok: FakeNgrok;

export const scenario: Scenario = {
  controller: "ngrok",
  title: "a cloud endpoint for each TLSEdge, on a local fake of ngrok's API: no real account is used",
  prepare(_, cleanup) {
    ngrok = cleanup.use(new FakeNgrok());
    return Promise.resolve({ flags: ngrok.flags, env: ngrok.env });
  },
  verifyResults: (cluster) =>
    Promise.all([
      verifyPolicy(cluster),
      verifyEdge(cluster, "db", ["restrict-ips", "terminate-tls", "forward-internal"]),
      verifyEdge(cluster, "broker", ["deny", "forward-internal"]),
    ]),
  suggestions: [
    ["See the TLSEdges and their dependencies", "kubectl -n data get tlsedges,domains,ippolicies"],
    [
      "Name an IP policy that does not exist, and the open endpoint closes",
      `kubectl -n data patch tlsedge broker --type=merge -p '{"spec":{"ipRestriction":{"policies":["typo"]}}}' && sleep 1 && kubectl -n data events --for tlsedge/broker`,
    ],
  ],
};

async function verifyPolicy(cluster: Cluster): Promise<ExampleResult> {
  const source = await cluster.get(createRef("IPPolicy", "data", "office"));
  const rules = ngrok.getAll("rules").filter(({ ip_policy }) => ip_policy.id === source.status?.id)
    .map(({ action, cidr }) => `${action} ${cidr}`);
  assert.deepEqual(rules, ["deny 203.0.113.128/28", "allow 203.0.113.0/24"]);
  return { source, created: [[createRef("ngrok IP policy", "", "office"), rules.join(", ")]] };
}

async function verifyEdge(cluster: Cluster, name: string, expected: string[]): Promise<ExampleResult> {
  const source = await cluster.get(createRef("TLSEdge", "data", name));
  const host = source.spec.hostports[0].split(":")[0];
  const domain = await cluster.get(createRef("Domain", "data", host.replaceAll(".", "-")));
  const endpoint = ngrok.objects.endpoints.get(source.status?.id);
  assert.equal(endpoint?.hostport, `${host}:443`);
  assert.deepEqual(source.status.cnameTargets, { [host]: domain.status.cnameTarget });
  const actions = JSON.parse(endpoint.traffic_policy).on_tcp_connect.flatMap((rule: Json) => rule.actions);
  assert.deepEqual(actions.map(({ type }: Json) => type), expected);
  return {
    source,
    created: [
      [domain, `${host} CNAME ${domain.status.cnameTarget}`],
      [createRef("ngrok endpoint", "", endpoint.url), `${expected.join(" → ")} to ${actions.at(-1).config.url}`],
    ],
  };
}
