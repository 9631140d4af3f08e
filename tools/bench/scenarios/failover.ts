import { BASE_FLAGS, buildProxy, CRDS, setEnvoy } from "../../../tests/controllers/httpproxy/fixtures.ts";
import { waitUntil } from "../../../tests/support/mod.ts";
import { getTimestampMs } from "../observer.ts";
import type { MonitoredProcess } from "../monitored_process.ts";
import type { Measurements, Scenario } from "../scenario.ts";
import type { Trial } from "../trial.ts";

const LEADER_ELECTION_FLAGS = ["--leader-election=true", "--leader-election-namespace=default"];

const SHARED_SETTINGS = {
  controller: "httpproxy",
  crds: CRDS,
  flags: BASE_FLAGS.slice(1),
  size: 1000,
} satisfies Partial<Scenario>;

export const scenarios: Scenario[] = [{
  ...SHARED_SETTINGS,
  name: "failover-stop",
  method:
    "From SIGTERM to the leader of a converged pair until the standby has written the DNSEndpoint of an HTTPProxy " +
    "that is created as soon as the leader has exited. The Lease has its default timing.",
  run: (trial) => measureFailover(trial, "SIGTERM"),
}, {
  ...SHARED_SETTINGS,
  name: "failover-kill",
  method: "The same after SIGKILL, sent just after a renewal of the Lease, which is the worst moment.",
  run: (trial) => measureFailover(trial, "SIGKILL"),
}];

async function measureFailover(trial: Trial, signal: Deno.Signal): Promise<Measurements> {
  const { cluster, size } = trial;
  // The upstream controllers use leader election only inside a pod.
  if (trial.contender.type !== "portico") return {};
  await setEnvoy(cluster);
  await trial.create(Array.from({ length: size }, (_, index) => buildProxy("shop", `site-${index}`)));
  const records = await trial.observe("DNSEndpoint");
  const leader = await trial.start({ flags: LEADER_ELECTION_FLAGS });
  await leader.waitForCounts([records, size]);
  await leader.waitUntilIdle();
  const standby = await trial.start({ flags: LEADER_ELECTION_FLAGS });
  await waitUntil(() => hasLogged(standby, "Standing by"));
  await standby.waitUntilIdle();

  await leader.waitForCounts([
    await trial.observe("Lease", { predicate: ({ metadata }) => metadata.namespace === "default" }),
    1,
  ]);
  const signalledAt = getTimestampMs();
  leader.process.signal(signal);
  await leader.process.exited;
  await cluster.create(buildProxy("shop", "new"));
  const { last } = await standby.waitForCounts([records, size + 1]);
  await standby.waitUntilIdle();
  return { "time (s)": (last - signalledAt) / 1000, "standby's writes": standby.getWriteCount() };
}

const hasLogged = ({ process }: MonitoredProcess, message: string) =>
  process.output.some((line) => line.includes(message));
