/** Measures whether time, CPU and memory grow at most linearly with ten times as many objects. */
import { applyAll, getProjectPath, readManifests } from "../../../tests/support/mod.ts";
import type { Scenario } from "../scenario.ts";
import type { Trial } from "../trial.ts";
import { buildProxy } from "./httpproxy.ts";

export const scenarios: Scenario[] = [{
  name: "growth",
  method: "Convergence of N HTTPProxies in one namespace, and then ten times as many in another, each by a process " +
    "that watches only that namespace. The values are the ratios of the second to the first.",
  controller: "httpproxy",
  crds: ["contour", "external-dns", "cert-manager"],
  flags: ["--service-name=projectcontour/envoy", "--default-issuer-name=letsencrypt"],
  porticoOnly: true,
  size: 500,
  async run(trial) {
    await applyAll(trial.cluster, readManifests(getProjectPath("examples/httpproxy/envoy.yaml")));
    const [small, large] = [
      await runUntilConverged(trial, "few", trial.size),
      await runUntilConverged(trial, "many", 10 * trial.size),
    ];
    return {
      "time (×)": large.seconds / small.seconds,
      "CPU (×)": large.cpu / small.cpu,
      "peak memory (×)": large.megabytes / small.megabytes,
    };
  },
}];

async function runUntilConverged(trial: Trial, namespace: string, count: number) {
  const proxies = Array.from({ length: count }, (_, index) => buildProxy(index));
  await trial.create(proxies.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } })));
  const [records, certificates] = [await trial.observe("DNSEndpoint"), await trial.observe("Certificate")];
  const monitored = await trial.start({ flags: [`--watch-namespace=${namespace}`] });
  const { last } = await monitored.waitForCounts([records, count], [certificates, count]);
  const measurements = {
    seconds: monitored.getElapsedSeconds(last),
    cpu: monitored.getCpuSeconds(),
    megabytes: monitored.getMemoryMegabytes("VmHWM"),
  };
  await monitored.stop();
  for (const observer of [records, certificates]) observer[Symbol.dispose]();
  return measurements;
}
