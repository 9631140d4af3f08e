import assert from "../../../tests/support/assert.ts";
import {
  applyAll,
  createRef,
  getProjectPath,
  type Json,
  readManifests,
  sleep,
  waitUntil,
} from "../../../tests/support/mod.ts";
import { getTimestampMs } from "../observer.ts";
import { computePercentile } from "../report.ts";
import type { MonitoredProcess } from "../monitored_process.ts";
import type { Measurements, Scenario } from "../scenario.ts";
import type { Trial } from "../trial.ts";

const NAMESPACE_COUNT = 20;
const EDIT_INTERVAL_MS = 50;

const SHARED_SETTINGS = {
  controller: "httpproxy",
  crds: ["contour", "external-dns", "cert-manager"],
  flags: ["--service-name=projectcontour/envoy", "--default-issuer-name=letsencrypt"],
} satisfies Partial<Scenario>;

/** The distribution of the proxies over namespaces, and the size of each. */
interface ProxyOptions {
  namespaces?: number;
  routes?: number;
  annotations?: Json;
}

function createConvergenceScenario(
  name: string,
  method: string,
  overrides: Partial<Scenario>,
  proxyOptions?: ProxyOptions,
): Scenario {
  return {
    ...SHARED_SETTINGS,
    name,
    method,
    size: 2000,
    ...overrides,
    async run(trial) {
      const { monitored, waitForChildren } = await startContender(trial, proxyOptions);
      const { first, last } = await waitForChildren();
      await monitored.waitUntilIdle();
      const measurements = {
        "time (s)": monitored.getElapsedSeconds(last),
        "writing (s)": (last - first) / 1000,
        ...monitored.getResourceUsage(),
      };
      await verifyEndState(trial);
      return measurements;
    },
  };
}

export const scenarios: Scenario[] = [
  createConvergenceScenario(
    "httpproxy-settle",
    "Until every HTTPProxy has its DNSEndpoint and Certificate. A controller's time runs from its spawning, so it " +
      "includes start-up and the first lists; the floor's runs from its first request, and it lists and watches " +
      'nothing. "Writing" runs from the first child to the last, for all alike.',
    { floor: true },
  ),
  createConvergenceScenario("httpproxy-distant", "Convergence, with 20 ms added to each round trip.", {
    size: 1000,
    floor: true,
    roundTripMs: 20,
  }),
  createConvergenceScenario(
    "httpproxy-one-namespace",
    "Convergence, with every proxy in one namespace.",
    {},
    { namespaces: 1 },
  ),
  createConvergenceScenario(
    "httpproxy-many-namespaces",
    "Convergence, with a namespace for each proxy.",
    {},
    { namespaces: Infinity },
  ),
  createConvergenceScenario(
    "httpproxy-large",
    "Convergence, with 1,000 routes (about 90 kB) in each proxy.",
    { size: 300 },
    { routes: 1000 },
  ),
  {
    ...SHARED_SETTINGS,
    name: "httpproxy-new-address",
    method: "From a change of Envoy's address until every DNSEndpoint shows it. Certificates are off.",
    flags: [...SHARED_SETTINGS.flags, "--crds=DNSEndpoint"],
    size: 10_000,
    async run(trial) {
      const { monitored, records } = await startContender(trial);
      await monitored.waitForCounts([records, trial.size]);
      await monitored.waitUntilIdle();
      const moved = await trial.observe("DNSEndpoint", {
        predicate: ({ spec }) => spec.endpoints[0].targets[0] === "192.0.2.1",
      });
      const [startedAt, writes, cpu] = [getTimestampMs(), monitored.getWriteCount(), monitored.getCpuSeconds()];
      await trial.cluster.putStatus(createRef("Service", "projectcontour", "envoy"), {
        loadBalancer: { ingress: [{ ip: "192.0.2.1" }] },
      });
      const { last } = await monitored.waitForCounts([moved, trial.size]);
      await monitored.waitUntilIdle();
      return {
        "time (s)": (last - startedAt) / 1000,
        ...monitored.getResourceUsage(),
        "writes": monitored.getWriteCount() - writes,
        "CPU (s)": monitored.getCpuSeconds() - cpu,
      };
    },
  },
  {
    ...SHARED_SETTINGS,
    name: "httpproxy-mass-deletion",
    method: "Every proxy has its DNSEndpoint in another namespace, so the controller must clean up. From the first " +
      "request to delete the proxies until the last is gone.",
    flags: [...SHARED_SETTINGS.flags, "--crds=DNSEndpoint", "--allowed-dns-namespaces=projectcontour"],
    size: 1000,
    async run(trial) {
      const { cluster } = trial;
      const { monitored, records } = await startContender(trial, {
        annotations: { "contour-plus.cybozu.com/dns-namespace": "projectcontour" },
      });
      await monitored.waitForCounts([records, trial.size]);
      await monitored.waitUntilIdle();
      const [startedAt, writes, cpu] = [getTimestampMs(), monitored.getWriteCount(), monitored.getCpuSeconds()];
      await Promise.all(
        Array.from(
          { length: NAMESPACE_COUNT },
          (_, index) => cluster.remove(createRef("HTTPProxy", `team-${index}`, "")),
        ),
      );
      await waitUntil(async () => (await cluster.list("HTTPProxy", "", { limit: "1" })).length === 0, {
        seconds: 900,
      });
      const time = (getTimestampMs() - startedAt) / 1000;
      assert.deepEqual(await cluster.list("DNSEndpoint"), []);
      return {
        "time (s)": time,
        "writes": monitored.getWriteCount() - writes,
        "CPU (s)": monitored.getCpuSeconds() - cpu,
      };
    },
  },
  {
    ...SHARED_SETTINGS,
    name: "httpproxy-restart",
    method: "A restart on a converged cluster: from spawning until it stops writing and using CPU, and " +
      "until Portico logs that it has caught up.",
    size: 5000,
    async run(trial) {
      await (await runUntilConverged(trial)).monitored.stop();
      const monitored = await trial.start();
      const idleAt = await monitored.waitUntilIdle();
      const caughtUp = monitored.process.output.find((line) => line.includes('"Caught up"'));
      const measurements = {
        "time (s)": monitored.getElapsedSeconds(idleAt),
        ...(caughtUp && { "caught up (s)": monitored.getElapsedSeconds(Date.parse(JSON.parse(caughtUp).time)) }),
        ...monitored.getResourceUsage(),
      };
      await verifyEndState(trial);
      return measurements;
    },
  },
  {
    ...SHARED_SETTINGS,
    name: "httpproxy-idle",
    method: "Resident memory after ten idle seconds on a converged cluster, and what those seconds cost.",
    size: 10,
    async run(trial) {
      const { monitored } = await runUntilConverged(trial);
      const [writes, cpu] = [monitored.getWriteCount(), monitored.getCpuSeconds()];
      await sleep(10_000);
      await verifyEndState(trial);
      return {
        "memory (MB)": monitored.getMemoryMegabytes("VmRSS"),
        "writes": monitored.getWriteCount() - writes,
        "CPU (s)": monitored.getCpuSeconds() - cpu,
      };
    },
  },
  {
    ...SHARED_SETTINGS,
    name: "httpproxy-edit-at-rest",
    method:
      "From sending a new host name to seeing it in the DNSEndpoint, at 20 edits a second on a converged cluster.",
    size: 2000,
    async run(trial) {
      const { monitored, proxies } = await runUntilConverged(trial);
      const measurements = await measureEditLatency(trial, monitored, proxies, (edits) => edits < 300);
      await monitored.waitUntilIdle();
      await verifyEndState(trial);
      return measurements;
    },
  },
  {
    ...SHARED_SETTINGS,
    name: "httpproxy-edit-in-backlog",
    method:
      "From sending a new host name to seeing it in the DNSEndpoint, at 20 edits a second, from the first child " +
      "of a first start to the last.",
    size: 2000,
    async run(trial) {
      const { monitored, proxies, records, waitForChildren } = await startContender(trial);
      await monitored.waitForCounts([records, 1]);
      const measurements = await measureEditLatency(
        trial,
        monitored,
        proxies,
        () => records.matchedAt.size < trial.size,
      );
      await waitForChildren();
      await monitored.waitUntilIdle();
      await verifyEndState(trial);
      return measurements;
    },
  },
];

/** Creates Envoy's Service and the proxies, then starts the contender. */
async function startContender(trial: Trial, proxyOptions?: ProxyOptions) {
  await applyAll(trial.cluster, readManifests(getProjectPath("examples/httpproxy/envoy.yaml")));
  const proxies = await trial.create(Array.from({ length: trial.size }, (_, index) => buildProxy(index, proxyOptions)));
  const [records, certificates] = [await trial.observe("DNSEndpoint"), await trial.observe("Certificate")];
  const monitored = await trial.start({
    buildNecessaryWrites: () => proxies.flatMap((p) => [buildDnsEndpoint(p), buildCertificate(p)]),
  });
  return {
    monitored,
    proxies,
    records,
    waitForChildren: () => monitored.waitForCounts([records, trial.size], [certificates, trial.size]),
  };
}

async function runUntilConverged(trial: Trial) {
  const launched = await startContender(trial);
  await launched.waitForChildren();
  await launched.monitored.waitUntilIdle();
  return launched;
}

/**
 * Measures the latency of edits while `shouldContinue` returns `true`. Edits are sent at a fixed rate, without waiting
 * for earlier ones, so that a stall is measured in full.
 */
async function measureEditLatency(
  trial: Trial,
  monitored: MonitoredProcess,
  proxies: Json[],
  shouldContinue: (editCount: number) => boolean,
) {
  const edited = await trial.observe("DNSEndpoint", {
    predicate: ({ spec }) => spec.endpoints[0].dnsName.startsWith("edited."),
  });
  const editor = await trial.createEditClient();
  await editor.get(proxies[0]);
  const sentAt = new Map<string, number>();
  const patches: Promise<unknown>[] = [];
  // A prime stride distributes the edits over the backlog, in whatever order a controller processes it.
  do {
    const target = proxies[sentAt.size * 104_729 % proxies.length];
    sentAt.set(getKey(target), getTimestampMs());
    const fqdn = `edited.${target.spec.virtualhost.fqdn}`;
    patches.push(editor.patch(target, { spec: { virtualhost: { fqdn } } }));
    await sleep(EDIT_INTERVAL_MS);
  } while (sentAt.size < proxies.length && shouldContinue(sentAt.size));
  await Promise.all(patches);
  await monitored.waitForCounts([edited, sentAt.size]);
  const delays = Array.from(sentAt, ([name, at]) => edited.matchedAt.get(name)! - at);
  return {
    "p50 (ms)": computePercentile(delays, 0.5),
    "p99 (ms)": computePercentile(delays, 0.99),
    "edits": delays.length,
  } satisfies Measurements;
}

async function verifyEndState({ cluster }: Trial): Promise<void> {
  const proxies = await cluster.list("HTTPProxy");
  for (const [kind, build] of [["DNSEndpoint", buildDnsEndpoint], ["Certificate", buildCertificate]] as const) {
    const children = new Map((await cluster.list(kind)).map((child) => [getKey(child), child]));
    assert.equal(children.size, proxies.length, `There should be one ${kind} for each HTTPProxy`);
    for (const proxy of proxies) assert.partialDeepStrictEqual(children.get(getKey(proxy)), build(proxy));
  }
}

const getKey = ({ metadata }: Json) => `${metadata.namespace}/${metadata.name}`;

export function buildProxy(
  index: number,
  { namespaces = NAMESPACE_COUNT, routes = 1, annotations }: ProxyOptions = {},
): Json {
  const name = `site-${index}`;
  return {
    kind: "HTTPProxy",
    metadata: {
      namespace: `team-${index % namespaces}`,
      name,
      annotations: { "kubernetes.io/tls-acme": "true", ...annotations },
    },
    spec: {
      virtualhost: { fqdn: `${name}.example.com`, tls: { secretName: `${name}-tls` } },
      routes: Array.from(
        { length: routes },
        (_, route) => ({ conditions: [{ prefix: `/route-${route}` }], services: [{ name, port: 8080 }] }),
      ),
    },
  };
}

function buildChildMetadata(proxy: Json): Json {
  const { apiVersion, kind, metadata: { namespace, name, uid } } = proxy;
  return {
    namespace,
    name,
    annotations: { "contour-plus.cybozu.com/owned-by": getKey(proxy) },
    ownerReferences: [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }],
  };
}

function buildDnsEndpoint(proxy: Json): Json {
  const entry = { dnsName: proxy.spec.virtualhost.fqdn, recordTTL: 3600 };
  return {
    apiVersion: "externaldns.k8s.io/v1alpha1",
    kind: "DNSEndpoint",
    metadata: buildChildMetadata(proxy),
    spec: {
      endpoints: [
        { ...entry, recordType: "A", targets: ["203.0.113.10"] },
        { ...entry, recordType: "AAAA", targets: ["2001:db8::10"] },
      ],
    },
  };
}

function buildCertificate(proxy: Json): Json {
  const { fqdn, tls } = proxy.spec.virtualhost;
  return {
    apiVersion: "cert-manager.io/v1",
    kind: "Certificate",
    metadata: buildChildMetadata(proxy),
    spec: {
      commonName: fqdn,
      dnsNames: [fqdn],
      secretName: tls.secretName,
      issuerRef: { name: "letsencrypt", kind: "ClusterIssuer" },
      usages: ["digital signature", "key encipherment", "server auth"],
    },
  };
}
