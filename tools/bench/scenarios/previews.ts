import assert from "../../../tests/support/assert.ts";
import { formatYaml } from "../../../lib/util/yaml.ts";
import { applyAll, getProjectPath, type Json, Process, readManifests, sleep } from "../../../tests/support/mod.ts";
import { getTimestampMs } from "../observer.ts";
import type { Measurements, Scenario } from "../scenario.ts";
import type { Trial } from "../trial.ts";

const NAMESPACE_COUNT = 20;
const MEMORY_POLL_MS = 10;

const createRange = (from: number, to: number) => Array.from({ length: to - from }, (_, i) => from + i);
const buildMetadata = (i: number) => ({ namespace: `team-${i % NAMESPACE_COUNT}`, name: `web-${i}` });

const buildApplication = (i: number): Json => ({
  apiVersion: "skiperator.kartverket.no/v1alpha1",
  kind: "Application",
  metadata: buildMetadata(i),
  spec: { image: `registry.example.com/web:${i}`, port: 8080, ingresses: [`web-${i}.example.com`] },
});

const buildProxy = (i: number): Json => ({
  kind: "HTTPProxy",
  metadata: { ...buildMetadata(i), annotations: { "kubernetes.io/tls-acme": "true" } },
  spec: {
    virtualhost: { fqdn: `web-${i}.example.com`, tls: { secretName: `web-${i}` } },
    routes: [{ services: [{ name: "web", port: 8080 }] }],
  },
});

/**
 * Runs Portico with `args`, and asserts the exit code `code`. The output goes to a file, so that no reader slows it.
 */
async function measureCommand(trial: Trial, args: string[], code: number) {
  const { cluster, contender } = trial;
  assert(contender.type === "portico");
  const path = cluster.writeFile("output", "");
  const env = { KUBECONFIG: await cluster.writeKubeconfig(), OUTPUT: path };
  const startedAt = getTimestampMs();
  await using process = new Process(["sh", "-c", 'exec "$@" >"$OUTPUT"', "sh", ...contender.command, ...args], { env });
  const endedAt = process.exited.then(getTimestampMs);
  let kilobytes = 0;
  for (; process.isRunning; await sleep(MEMORY_POLL_MS)) {
    const status = await Deno.readTextFile(`/proc/${process.pid}/status`).catch(() => "");
    kilobytes = Number(/VmHWM:\s+(\d+)/.exec(status)?.[1] ?? kilobytes);
  }
  assert.equal(await process.exited, code, process.getOutputTail());
  return {
    seconds: (await endedAt - startedAt) / 1000,
    megabytes: kilobytes / 1024,
    output: Deno.readTextFileSync(path),
  };
}

type CommandMeasurement = Awaited<ReturnType<typeof measureCommand>>;

function computeGrowth(name: string, small: CommandMeasurement, large: CommandMeasurement): Measurements {
  return {
    [`${name} (s)`]: small.seconds,
    [`${name}, peak memory (MB)`]: small.megabytes,
    [`${name}, time at ten times the size (×)`]: large.seconds / small.seconds,
    [`${name}, memory at ten times the size (×)`]: large.megabytes / small.megabytes,
  };
}

export const scenarios: Scenario[] = [{
  name: "previews-render",
  controller: "previews",
  method:
    "`render` to YAML, from spawning to exit, of one Application with an ingress, of N, and of ten times as many.",
  size: 1000,
  async run(trial) {
    const measureRender = async (count: number) => {
      const file = trial.cluster.writeFile(
        "input.yaml",
        createRange(0, count).map(buildApplication).map(formatYaml).join("---\n"),
      );
      const measured = await measureCommand(trial, ["render", "-f", file], 0);
      assert.equal(measured.output.match(/^kind: Deployment$/gm)?.length, count);
      return measured;
    };
    const single = await measureRender(1);
    return {
      "one object (s)": single.seconds,
      ...computeGrowth("render", await measureRender(trial.size), await measureRender(10 * trial.size)),
    };
  },
}, {
  name: "previews-cluster",
  controller: "previews",
  method:
    "`diff`, `hosts`, `trace` and `doctor`, from spawning to exit, on N HTTPProxies that have no children yet, then " +
    "on ten times as many. `diff` asks for a dry run of each child. The list is one bare request for all the proxies.",
  size: 1000,
  crds: ["contour", "external-dns", "cert-manager"],
  async run(trial) {
    await applyAll(trial.cluster, readManifests(getProjectPath("examples/httpproxy/envoy.yaml")));
    const measureCommands = async (from: number, count: number) => {
      await trial.create(createRange(from, count).map(buildProxy));
      const diff = await measureCommand(trial, [
        "diff",
        "--service-name=projectcontour/envoy",
        "--default-issuer-name=ca",
      ], 1);
      const hosts = await measureCommand(trial, ["hosts"], 0);
      const trace = await measureCommand(trial, ["trace", "web-0.example.com"], 1);
      assert(diff.output.includes(`\n${2 * count} to create`) && hosts.output.includes(`\n${count} host`));
      assert.match(trace.output, /HTTPProxy team-0\/web-0/);
      const doctor = await measureCommand(
        trial,
        ["doctor", "--controllers=httpproxy", "--service-name=projectcontour/envoy"],
        0,
      );
      const startedAt = getTimestampMs();
      await trial.cluster.list("HTTPProxy");
      return { diff, hosts, trace, doctor, listSeconds: (getTimestampMs() - startedAt) / 1000 };
    };
    const [small, large] = [await measureCommands(0, trial.size), await measureCommands(trial.size, 10 * trial.size)];
    return Object.assign(
      { "hosts over the list, at ten times the size (×)": large.hosts.seconds / large.listSeconds },
      ...(["diff", "hosts", "trace", "doctor"] as const).map((name) => computeGrowth(name, small[name], large[name])),
    );
  },
}];
