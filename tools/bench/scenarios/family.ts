/** Skiperator's controllers with Portico's own CRDs: each kind, each router, and a large cluster. */
import { createRef, type Json } from "../../../tests/support/mod.ts";
import { buildSkiperatorWrites } from "../skiperator_writes.ts";
import type { MonitoredProcess } from "../monitored_process.ts";
import type { Scenario } from "../scenario.ts";
import type { Trial } from "../trial.ts";
import { buildApplication } from "./application.ts";

const CRDS = [
  "istio",
  "istio-extra",
  "cert-manager",
  "prometheus-operator",
  "contour",
  "external-dns",
  "gateway-api",
] as const;
const GATEWAY = {
  apiVersion: "gateway.networking.k8s.io/v1",
  ...createRef("Gateway", "edge", "public"),
  spec: {
    gatewayClassName: "any",
    listeners: [{ name: "http", port: 80, protocol: "HTTP" }, { name: "https", port: 443, protocol: "HTTPS" }],
  },
};

interface Workload {
  readonly name: string;
  readonly controller: string;
  readonly flags?: string[];
  build(index: number): Json;
  /** Other objects that must exist first. */
  readonly dependencies?: Json[];
}

function buildApplicationWithHost(index: number): Json {
  const { spec, ...rest } = buildApplication(index);
  return { ...rest, spec: { ...spec, ingresses: [`web-${index}.example.com`] } };
}

async function runUntilConverged(
  trial: Trial,
  { controller, flags = [], build, dependencies = [] }: Workload,
): Promise<{ monitored: MonitoredProcess; last: number }> {
  const { cluster, size } = trial;
  await cluster.createNamespace("istio-gateways");
  const storedDependencies = await trial.create(dependencies);
  const owners = await trial.create(Array.from({ length: size }, (_, index) => build(index)));
  const writes = trial.contender.type === "floor"
    ? await buildSkiperatorWrites([`--controllers=${controller}`, ...flags], owners, storedDependencies)
    : [];
  const converged = controller === "namespace"
    ? await trial.observe("NetworkPolicy", { predicate: ({ metadata }) => metadata.namespace.startsWith("tenant-") })
    : await trial.observe(owners[0].kind, { predicate: ({ status }) => status?.summary?.status === "Synced" });
  const monitored = await trial.start({ buildNecessaryWrites: () => writes });
  const { last } = await monitored.waitForCounts([converged, size]);
  await monitored.waitUntilIdle();
  return { monitored, last };
}

function createConvergenceScenario(workload: Workload): Scenario {
  const { name, controller, flags = [] } = workload;
  return {
    name: `family-${name}`,
    method:
      "Until each object reads Synced, or each namespace has its policy. No pod starts. The floor sends each child, " +
      "and one patch and one status for each owner.",
    controller,
    flags,
    crds: [...CRDS],
    ownCrds: controller === "routing" ? "application,routing" : true,
    size: 500,
    floor: true,
    async run(trial) {
      const { monitored, last } = await runUntilConverged(trial, workload);
      return {
        "time (s)": monitored.getElapsedSeconds(last),
        "writes each": monitored.getWriteCount() / trial.size,
        ...monitored.getResourceUsage(),
      };
    },
  };
}

const WORKLOADS: Workload[] = [
  { name: "istio", controller: "application", build: buildApplicationWithHost },
  ...["ingress", "contour"].map((name): Workload => ({
    name,
    controller: "application",
    flags: [`--routing=${name}`],
    build: buildApplicationWithHost,
  })),
  {
    name: "gateway",
    controller: "application",
    flags: ["--routing=gateway", "--gateway=edge/public"],
    build: buildApplicationWithHost,
    dependencies: [GATEWAY],
  },
  {
    name: "routing",
    controller: "routing",
    dependencies: Array.from({ length: 20 }, (_, index) => buildApplication(index)),
    build: (index) => ({
      ...createRef("Routing", `team-${index % 20}`, `paths-${index}`),
      spec: { hostname: `paths-${index}.example.com`, routes: [{ pathPrefix: "/", targetApp: `web-${index % 20}` }] },
    }),
  },
  {
    name: "skipjob",
    controller: "skipjob",
    build: (index) => ({ ...createRef("SKIPJob", `team-${index % 20}`, `job-${index}`), spec: { image: "job:1" } }),
  },
  {
    name: "namespace",
    controller: "namespace",
    dependencies: [createRef("ConfigMap", "skiperator-system", "namespace-exclusions")],
    build: (index) => createRef("Namespace", "", `tenant-${index}`),
  },
];
const INGRESS_WORKLOAD = WORKLOADS[1]!;

export const scenarios: Scenario[] = [...WORKLOADS.map(createConvergenceScenario), {
  ...createConvergenceScenario(INGRESS_WORKLOAD),
  name: "site",
  method: "N Applications with a host each, under --routing=ingress: a first start, and then a second on the result.",
  size: 5000,
  floor: false,
  async run(trial) {
    const { monitored, last } = await runUntilConverged(trial, INGRESS_WORKLOAD);
    const measurements = { "time (s)": monitored.getElapsedSeconds(last), ...monitored.getResourceUsage() };
    await monitored.stop();
    const restarted = await trial.start();
    return {
      ...measurements,
      "restart (s)": restarted.getElapsedSeconds(await restarted.waitUntilIdle()),
      "restart writes": restarted.getWriteCount(),
      "restart peak (MB)": restarted.getMemoryMegabytes("VmHWM"),
    };
  },
}, {
  ...createConvergenceScenario(INGRESS_WORKLOAD),
  name: "lease",
  method:
    "A first start with leader election, on an API server that has so few seats that Portico's priority level is " +
    "saturated. The Lease is renewed every 2 s, and lost after 10 s without a renewal.",
  apiServerFlags: ["--max-requests-inflight=1", "--max-mutating-requests-inflight=1"],
  porticoFlags: ["--leader-election=true", "--leader-election-namespace=default"],
  floor: false,
  async run(trial) {
    const renewals = new Set<number>();
    await trial.observe("Lease", {
      predicate: ({ metadata, spec }) => metadata.name === "skiperator" && !renewals.add(Date.parse(spec.renewTime)),
    });
    const { monitored, last } = await runUntilConverged(trial, INGRESS_WORKLOAD);
    const times = [...renewals];
    const gaps = times.slice(1).map((time, index) => (time - times[index]!) / 1000);
    const losses = monitored.process.output.filter((line) => line.includes("Lost the Lease")).length;
    return { "time (s)": monitored.getElapsedSeconds(last), "longest gap (s)": Math.max(...gaps), "losses": losses };
  },
}];
