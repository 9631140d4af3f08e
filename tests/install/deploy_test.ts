/** The files under deploy/ and .github/. A check is skipped where its tool is not installed; CI has them all. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { loadAll } from "js-yaml";
import config from "../../deno.json" with { type: "json" };
import { resolveBinary } from "../support/binaries.ts";
import { createTempDir, getManifests, getProjectPath, type Json, readManifests, test } from "../support/mod.ts";
import { alerts, panelQueries, ruleFile } from "./queries.ts";
import { isInstalled, runChecked } from "./tools.ts";

const WORKFLOW = getProjectPath(".github/workflows/ci.yml");
const withPromtool = { ignore: !await isInstalled("promtool") };

async function runKustomize(directory: string): Promise<Json[]> {
  return loadAll(await runChecked([await resolveBinary("kubectl"), "kustomize", getProjectPath(directory)]));
}

async function runPromtool(args: string[], files: Record<string, Json>): Promise<void> {
  await using directory = createTempDir();
  for (const [name, content] of Object.entries(files)) {
    await Deno.writeTextFile(join(directory.path, name), JSON.stringify(content));
  }
  await runChecked(["promtool", ...args], { cwd: directory.path });
}

test("the Kustomize base is what manifests prints, or else run: deno task base", async () => {
  const printed = await getManifests(config.tasks.base.match(/ manifests (.*) >/)![1]!.split(" "));
  assert.deepEqual(readManifests(getProjectPath("deploy/base/portico.yaml")), printed);
  assert.deepEqual(new Set(await runKustomize("deploy/base")), new Set(printed));
});

test("the ServiceMonitor finds the metrics Service, and the dashboard is in a ConfigMap", async () => {
  const objects = [
    ...await runKustomize("deploy/monitoring"),
    ...readManifests(getProjectPath("deploy/base/portico.yaml")),
  ];
  const [service, monitor, configMap] = ["Service", "ServiceMonitor", "ConfigMap"]
    .map((expectedKind) => objects.find(({ kind }) => kind === expectedKind));
  assert.partialDeepStrictEqual(service, {
    metadata: { namespace: monitor.metadata.namespace, labels: monitor.spec.selector.matchLabels },
    spec: { ports: [{ name: monitor.spec.endpoints[0].port }] },
  });
  assert.equal(JSON.parse(configMap.data["portico.json"]).title, "Portico");
});

test("Prometheus accepts the dashboard's queries", async () => {
  const rules = panelQueries.map(({ expr }, index) => ({ record: `panel:query${index}`, expr }));
  await runPromtool(["check", "rules", "panels.json"], { "panels.json": { groups: [{ name: "panels", rules }] } });
}, withPromtool);

/** The series of a healthy Portico over one hour, with one sample a minute. */
const HEALTHY: Record<string, string> = {
  "portico_build_info{}": "1x60",
  'leader_election_master_status{name="lease"}': "1x60",
  "portico_controller_ready{}": "1x60",
  "process_start_time_seconds{}": "1x30 2x30",
  "controller_runtime_reconcile_errors_total{}": "0x20 0+1x15 15x24",
  "controller_runtime_reconcile_panics_total{}": "0x60",
  "workqueue_longest_running_processor_seconds{}": "1x60",
  'rest_client_requests_total{code="200"}': "0+30x60",
  'rest_client_requests_total{code="404"}': "0+30x60",
};

const ALERT_SCENARIOS: Record<string, Record<string, string>> = {
  PorticoAbsent: { "portico_build_info{}": "" },
  PorticoDown: { "portico_build_info{}": "1x30 stale" },
  PorticoNoLeader: { 'leader_election_master_status{name="lease"}': "0x60" },
  PorticoControllerNotReady: { "portico_controller_ready{}": "0x60" },
  PorticoRestarting: { "process_start_time_seconds{}": "0+1x60" },
  PorticoReconcilesFailing: { "controller_runtime_reconcile_errors_total{}": "0+1x60" },
  PorticoUnexpectedError: { "controller_runtime_reconcile_panics_total{}": "0x55 1x5" },
  PorticoQueueStuck: { "workqueue_longest_running_processor_seconds{}": "0+60x60" },
  PorticoApiServerRefusing: { 'rest_client_requests_total{code="403"}': "0+30x60" },
  PorticoProblems: { 'portico_problems{reason="Leftover"}': "2x60" },
};

test("each alert fires in its own scenario, and none fires on another program's metrics", async () => {
  assert.deepEqual(Object.keys(ALERT_SCENARIOS), alerts.map(({ alert }) => alert));
  const buildSeries = (job: string, samples: Record<string, string>) =>
    Object.entries(samples).filter(([, values]) => values).map(([series, values]) => (
      { series: series.replace("{", `{job="${job}",namespace="${job}",instance="${job}",`), values }
    ));
  const foreign = Object.values(ALERT_SCENARIOS).flatMap(Object.entries).filter(([series]) =>
    !series.startsWith("portico_")
  );
  const buildAlertTest = (samples: Record<string, string>, names: string[]) => ({
    input_series: [...buildSeries("portico", samples), ...buildSeries("other", Object.fromEntries(foreign))],
    interval: "1m",
    promql_expr_test: [{
      expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
      eval_time: "60m",
      exp_samples: names.map((name) => ({ labels: `{alertname="${name}"}`, value: 1 })),
    }],
  });
  const tests = [
    buildAlertTest(HEALTHY, []),
    ...Object.entries(ALERT_SCENARIOS).map(([name, scenario]) =>
      buildAlertTest({ ...HEALTHY, ...scenario }, name === "PorticoDown" ? [name, "PorticoAbsent"] : [name])
    ),
  ];
  const files = { "rules.json": ruleFile, "tests.json": { rule_files: ["rules.json"], tests } };
  await runPromtool(["test", "rules", "tests.json"], files);
}, withPromtool);

test("actionlint accepts the workflow", async () => {
  assert.equal(await runChecked(["actionlint", WORKFLOW]), "");
}, { ignore: !await isInstalled("actionlint") });

test("the workflow and the image build with the Deno that CI checks", () => {
  const version = Deno.readTextFileSync(getProjectPath(".ci/run")).match(/^DENO_VERSION=(.+)$/m)![1];
  assert.equal(readManifests(WORKFLOW)[0].env.DENO_VERSION, version);
  assert(Deno.readTextFileSync(getProjectPath("Containerfile")).includes(`/deno:${version} `));
});
