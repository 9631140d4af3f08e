import assert from "node:assert/strict";
import { type Json, loadCrds } from "../../../tests/support/mod.ts";
import { FakeNgrok } from "../../../tests/support/ngrok/mod.ts";
import type { MonitoredProcess } from "../monitored_process.ts";
import type { Scenario } from "../scenario.ts";
import type { Trial } from "../trial.ts";

const NAMESPACE_COUNT = 20;
const RAISED_LIMIT = 1_000_000;

/** The ngrok operator does not start without its other CRDs. They have no objects, so any schema is sufficient. */
const otherCrds = ["HTTPSEdge", "TCPEdge", "Tunnel", "NgrokModuleSet", "NgrokTrafficPolicy"].map((kind) => {
  const [{ spec, ...crd }] = loadCrds("ngrok");
  const group = kind === "NgrokTrafficPolicy" ? "ngrok.k8s.ngrok.com" : spec.group;
  const plural = `${kind.toLowerCase().replace(/y$/, "ie")}s`;
  return { ...crd, metadata: { name: `${plural}.${group}` }, spec: { ...spec, group, names: { kind, plural } } };
});

const SHARED_SETTINGS = { controller: "ngrok", crds: otherCrds, ownCrds: true, size: 1000 } satisfies Partial<Scenario>;
const METHOD_PREFIX = "On a fake ngrok API on loopback, with its rate limit and Portico's both raised.";

export const scenarios: Scenario[] = [
  ...(["endpoints", "edges"] as const).map((api): Scenario => ({
    ...SHARED_SETTINGS,
    name: `ngrok-${api}`,
    method:
      `${METHOD_PREFIX} All TLSEdges but one, each with a new host and an IP restriction, are published through ngrok's ` +
      `${api}. Then the last is added, and every call that follows is counted. The ngrok operator always uses edges.`,
    porticoFlags: [`--ngrok-api=${api}`],
    async run(trial) {
      const { ngrok, monitored, published, last } = await runUntilConverged(trial, trial.size - 1);
      const measurements = {
        "time (s)": monitored.getElapsedSeconds(last),
        ...monitored.getResourceUsage(),
        "calls": ngrok.calls.length,
      };
      await trial.create([buildTlsEdge(trial.size - 1)]);
      await monitored.waitForCounts([published, trial.size]);
      await monitored.waitUntilIdle();
      verifyEndState(ngrok, trial);
      return { ...measurements, "calls for the last": ngrok.calls.length - measurements.calls };
    },
  })),
  {
    ...SHARED_SETTINGS,
    name: "ngrok-restart",
    method:
      `${METHOD_PREFIX} A second start on converged TLSEdges, until it stops writing and using CPU. Its reads are the ` +
      "shared listings, which are also all that a resync costs.",
    async run(trial) {
      const { ngrok, monitored: first, start } = await runUntilConverged(trial, trial.size);
      await first.stop();
      ngrok.calls.length = 0;
      const monitored = await start();
      const time = monitored.getElapsedSeconds(await monitored.waitUntilIdle());
      verifyEndState(ngrok, trial);
      const writes = ngrok.getWrites().length;
      return {
        "time (s)": time,
        ...monitored.getResourceUsage(),
        "ngrok reads": ngrok.calls.length - writes,
        "ngrok writes": writes,
      };
    },
  },
];

async function runUntilConverged(trial: Trial, count: number) {
  const ngrok = trial.cleanup.use(new FakeNgrok({ rateLimit: RAISED_LIMIT }));
  await trial.create(Array.from({ length: Math.min(NAMESPACE_COUNT, trial.size) }, (_, index) => buildIpPolicy(index)));
  await trial.create(Array.from({ length: count }, (_, index) => buildTlsEdge(index)));
  const published = await trial.observe("TLSEdge", { predicate: ({ status }) => Boolean(status?.id) });
  const env = { ...ngrok.env, POD_NAMESPACE: "default" };
  const start = (): Promise<MonitoredProcess> => trial.start({ flags: getContenderFlags(trial, ngrok), env });
  const monitored = await start();
  const { last } = await monitored.waitForCounts([published, count]);
  await monitored.waitUntilIdle();
  return { ngrok, monitored, published, last, start };
}

function verifyEndState(ngrok: FakeNgrok, { size }: Trial): void {
  const restricted = [
    ...ngrok.getAll("edges").filter(({ ip_restriction }) => ip_restriction),
    ...ngrok.getAll("endpoints").filter(({ traffic_policy }) => traffic_policy.includes("restrict-ips")),
  ];
  assert.equal(restricted.length, size);
}

/**
 * Returns the flags that point the contender at `ngrok`. Without `--server-addr`, the operator's agent would connect to
 * the real service.
 */
function getContenderFlags({ contender }: Trial, ngrok: FakeNgrok): string[] {
  if (contender.type === "portico") return ngrok.flags;
  const listenerFlags = ["--election-id=", "--metrics-bind-address=0", "--health-probe-bind-address=0"];
  return [`--api-url=${ngrok.url}`, `--server-addr=${new URL(ngrok.url).host}`, ...listenerFlags];
}

const getNamespace = (index: number) => `team-${index % NAMESPACE_COUNT}`;

export function buildIpPolicy(index: number): Json {
  const rules = [{ action: "allow", cidr: "203.0.113.0/24" }];
  return { kind: "IPPolicy", metadata: { namespace: getNamespace(index), name: "office" }, spec: { rules } };
}

export function buildTlsEdge(index: number): Json {
  return {
    kind: "TLSEdge",
    metadata: { namespace: getNamespace(index), name: `db-${index}` },
    spec: {
      hostports: [`db-${index}.example.com:443`],
      backend: { labels: { app: `db-${index}` } },
      ipRestriction: { policies: ["office"] },
      tlsTermination: { terminateAt: "edge" },
    },
  };
}
