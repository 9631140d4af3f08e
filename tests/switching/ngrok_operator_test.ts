/**
 * In addition to the binary, this needs `TEST_NGROK_OPERATOR_CRDS`: the directory with all eight of the operator's
 * CRDs.
 */
import assert from "../support/assert.ts";
import { applyAll, createRef, findFreePort, type Json, waitUntil } from "../support/mod.ts";
import { FakeNgrok } from "../support/ngrok/mod.ts";
import { readState, runMigrationTest, testWithUpstream } from "./migration.ts";

const COLLECTIONS = ["edges", "backends", "domains", "policies", "rules"] as const;

const buildObject = (kind: string, name: string, spec: Json = {}) => ({ ...createRef(kind, "data", name), spec });
const buildEdge = (name: string, spec: Json = {}) =>
  buildObject("TLSEdge", name, { hostports: [`${name}.example.com:443`], backend: { labels: { app: name } }, ...spec });
const buildAllowRule = (cidr: string) => ({ cidr, action: "allow" });

const OBJECTS = [
  buildObject("IPPolicy", "office", {
    description: "The office",
    rules: [buildAllowRule("203.0.113.0/24"), { cidr: "203.0.113.128/28", action: "deny", description: "Guests" }],
  }),
  buildObject("IPPolicy", "spare", { rules: [buildAllowRule("2001:db8::/32")] }),
  buildObject("Domain", "reserved", { domain: "reserved.example.com", metadata: "plain text" }),
  buildEdge("plain"),
  buildEdge("going"),
  buildEdge("db", {
    ipRestriction: { policies: ["office"] },
    tlsTermination: { terminateAt: "edge", minVersion: "1.3" },
  }),
  buildEdge("pair", { hostports: ["b.example.com:443", "reserved.example.com:443"], metadata: '{"team":"data"}' }),
  buildEdge("broker", {
    tlsTermination: { terminateAt: "upstream" },
    policy: { enabled: true, inbound: [{ name: "Closed", expressions: ["true"], actions: [{ type: "deny" }] }] },
  }),
];

/** Returns `remote` without `metadata`, where Portico adds its owner marker and the operator sometimes removes it. */
const omitMetadata = (remote: Json) => ({ ...remote, metadata: undefined });

testWithUpstream(
  "TEST_NGROK_OPERATOR",
  "from ngrok's operator to Portico and back",
  [],
  async ({ binary, cluster }, t) => {
    await using ngrok = new FakeNgrok({ rateLimit: 100_000 });
    await cluster.createNamespace("data");
    await applyAll(cluster, OBJECTS);
    const remote = (name: string, check: (remote: Json) => unknown = () => true) =>
      cluster.waitFor(buildEdge(name), ({ status }) => {
        const found = ngrok.getAll("edges").find(({ id }) => id === status?.id);
        return found !== undefined && check(found);
      });
    const removeEdge = async (name: string) => {
      const { status } = await remote(name);
      await cluster.remove(buildEdge(name));
      await cluster.waitForDeletion(buildEdge(name));
      assert(!ngrok.getAll("edges").some(({ id }) => id === status.id));
    };
    const setOfficeRules = async (...rules: Json[]) => {
      await cluster.patch(buildObject("IPPolicy", "office"), { spec: { rules } });
      const cidrs = () => ngrok.getAll("rules").map(({ cidr }) => cidr).sort();
      await waitUntil(() => assert.deepEqual(cidrs(), [...rules.map(({ cidr }) => cidr), "2001:db8::/32"].sort()));
    };

    await runMigrationTest(t, {
      cluster,
      flags: [`--api-url=${ngrok.url}`, `--server-addr=127.0.0.1:${findFreePort()}`, "--election-id="],
      env: { ...ngrok.env, NGROK_AUTHTOKEN: "unused", POD_NAMESPACE: "data" },
      getUpstreamCommand: () => [
        binary,
        "--metrics-bind-address=0",
        "--health-probe-bind-address=0",
        "--zap-log-level=error",
      ],
      porticoFlags: ["--controllers=ngrok", "--ngrok-api=edges", ...ngrok.flags],
      readState: async () => ({
        ...await readState(cluster, ["TLSEdge", "Domain", "IPPolicy"]),
        ...Object.fromEntries(
          COLLECTIONS.flatMap((name) => structuredClone(ngrok.getAll(name))).map((
            remoteObject,
          ) => [remoteObject.id, omitMetadata(remoteObject)]),
        ),
      }),
      async assertConverged() {
        await remote("db", ({ ip_restriction }) => Boolean(ip_restriction));
        await remote("broker", ({ policy }) => Boolean(policy));
        for (const name of ["plain", "going", "pair"]) await remote(name);
      },
      async edit() {
        await cluster.patch(buildEdge("db"), { spec: { ipRestriction: null, tlsTermination: { minVersion: "1.2" } } });
        await remote("db", (db) => !db.ip_restriction && db.tls_termination.min_version === "1.2");
        await cluster.patch(buildEdge("broker"), { spec: { policy: null, ipRestriction: { policies: ["spare"] } } });
        await remote("broker", (broker) => !broker.policy && broker.ip_restriction?.ip_policies.length === 1);
        await cluster.patch(buildEdge("pair"), { spec: { hostports: ["c.example.com:443", "b.example.com:443"] } });
        await remote("pair", ({ hostports }) => hostports.toSorted().join() === "b.example.com:443,c.example.com:443");
        await setOfficeRules(buildAllowRule("198.51.100.0/24"));
        await removeEdge("going");
        await cluster.apply(buildEdge("new", { ipRestriction: { policies: ["office"] } }));
        await remote("new");
      },
      async editAfterRollback() {
        await cluster.patch(buildEdge("new"), { spec: { ipRestriction: null } });
        await remote("new", ({ ip_restriction }) => !ip_restriction);
        await setOfficeRules(buildAllowRule("192.0.2.0/24"));
        await removeEdge("new");
      },
    });
    assert.deepEqual(ngrok.errors, []);
  },
);
