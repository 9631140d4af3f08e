/** Measures five controllers in one process. */
import { READER_ROLE } from "../../../controllers/global_dns/workload.ts";
import {
  buildCredentialSecret,
  buildProvider,
  buildRoute53Spec,
  NAMESPACE,
} from "../../../tests/controllers/global_dns/fixtures.ts";
import { buildConfigMap, buildSource, CONFIG } from "../../../tests/controllers/ingress_merge/fixtures.ts";
import { applyAll, getProjectPath, readManifests, sleep } from "../../../tests/support/mod.ts";
import { FakeNgrok } from "../../../tests/support/ngrok/mod.ts";
import type { Scenario } from "../scenario.ts";
import type { Trial } from "../trial.ts";
import { buildProxy } from "./httpproxy.ts";
import { buildIpPolicy, buildTlsEdge } from "./ngrok.ts";

const SHARED_SETTINGS = {
  controller: "httpproxy,ingress-merge,application,ngrok,global-dns",
  crds: ["contour", "external-dns", "cert-manager", "istio", "istio-extra", "prometheus-operator"],
  ownCrds: true,
  flags: ["--service-name=projectcontour/envoy", "--default-issuer-name=letsencrypt", "--global-dns-install-id=bench"],
} satisfies Partial<Scenario>;

export const scenarios: Scenario[] = [{
  ...SHARED_SETTINGS,
  name: "together-settle",
  method: "N objects for each of the five controllers, from spawning until all have their children and status. " +
    "Then a second start on the result, until it stops using CPU.",
  size: 1000,
  async run(trial) {
    const { monitored, last, start } = await runUntilConverged(trial);
    const measurements = { "time (s)": monitored.getElapsedSeconds(last), ...monitored.getResourceUsage() };
    await monitored.stop();
    const restarted = await start();
    return {
      ...measurements,
      "restart (s)": restarted.getElapsedSeconds(await restarted.waitUntilIdle()),
      "restart writes": restarted.getWriteCount(),
      "restart peak (MB)": restarted.getMemoryMegabytes("VmHWM"),
    };
  },
}, {
  ...SHARED_SETTINGS,
  name: "together-idle",
  controller: "all",
  method: "Resident memory of every controller in `all` after ten idle seconds on a converged cluster.",
  size: 10,
  async run(trial) {
    const { monitored } = await runUntilConverged(trial);
    const writes = monitored.getWriteCount();
    await sleep(10_000);
    return { "memory (MB)": monitored.getMemoryMegabytes("VmRSS"), "writes": monitored.getWriteCount() - writes };
  },
}];

/**
 * Returns an Application without a host, which would add a Certificate, a Gateway, a VirtualService and a
 * NetworkPolicy.
 */
const buildApplication = (index: number) => ({
  kind: "Application",
  metadata: { namespace: `team-${index % 20}`, name: `web-${index}` },
  spec: { image: `registry.example.com/web:1@sha256:${"0".repeat(64)}`, port: 8080 },
});

async function runUntilConverged(trial: Trial) {
  const { cluster, size } = trial;
  const buildMany = <T>(build: (index: number) => T, count = size) =>
    Array.from({ length: count }, (_, index) => build(index));
  const ngrok = trial.cleanup.use(new FakeNgrok({ rateLimit: 1_000_000 }));
  await applyAll(cluster, readManifests(getProjectPath("examples/httpproxy/envoy.yaml")));
  await trial.create([
    READER_ROLE,
    buildConfigMap("merged", { ingressClassName: "alb" }, { name: "lb" }),
    ...buildMany((index) => buildProxy(index)),
    ...buildMany((index) => buildSource("merged", `merged-${index}`, { annotations: { [CONFIG]: "lb" } })),
    ...buildMany(buildApplication),
    ...buildMany(buildIpPolicy, Math.min(size, 20)),
    ...buildMany(buildTlsEdge),
    ...buildMany((index) => buildCredentialSecret(`dns-${index}`, "key", `dns-${index}`)),
    ...buildMany((index) =>
      buildProvider(`dns-${index}`, buildRoute53Spec({ secretKey: `${NAMESPACE}:dns-${index}` }))
    ),
  ]);
  const observers = await Promise.all([
    trial.observe("Certificate"),
    trial.observe("DNSEndpoint"),
    trial.observe("Application", { predicate: ({ status }) => status?.application?.status === "Synced" }),
    trial.observe("TLSEdge", { predicate: ({ status }) => Boolean(status?.id) }),
    trial.observe("GlobalDnsProvider", { predicate: ({ status }) => status?.ownerId !== undefined }),
  ]);
  const results = await trial.observe("Ingress");
  const start = () => trial.start({ flags: ngrok.flags, env: ngrok.env });
  const monitored = await start();
  const { last } = await monitored.waitForCounts(
    [results, Math.ceil(size / 45)],
    ...observers.map((observer): [typeof observer, number] => [observer, size]),
  );
  await monitored.waitUntilIdle();
  return { monitored, last, start };
}
