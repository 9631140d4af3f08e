/** Tests the chart with Helm: its agreement with `portico manifests`, and its lifecycle on a control plane. */
import { loadAll } from "js-yaml";
import { registry } from "../../controllers/registry.ts";
import { VERSION } from "../../lib/util/mod.ts";
import { generateChartFiles } from "../../tools/generators/chart.ts";
import { buildApplication, getChildRef, waitForReadyCondition } from "../controllers/skiperator/fixtures.ts";
import { formatRef } from "../support/api.ts";
import assert from "../support/assert.ts";
import { resolveCondaProgram } from "../support/binaries.ts";
import {
  createRef,
  getManifests,
  getProjectPath,
  type Json,
  loadCrds,
  readManifests,
  runProcess,
  test,
  useCluster,
  waitUntil,
} from "../support/mod.ts";
import type { RunResult } from "../support/process.ts";
import { getContainer, startPod } from "./pods.ts";

const CHART = getProjectPath("deploy/chart");
const program = await resolveCondaProgram("helm", "kubernetes-helm=4").catch(() => undefined);
const withHelm = { ignore: !program };
const cluster = useCluster({ crds: loadCrds("skiperator-2").filter(({ spec }) => spec.names.kind === "Routing") });

async function runHelm(args: string[], values: Json = {}): Promise<RunResult> {
  const home = cluster.writeFile("helm", "") + "-home";
  const env = {
    KUBECONFIG: await cluster.writeKubeconfig(),
    HELM_CACHE_HOME: home,
    HELM_CONFIG_HOME: home,
    HELM_DATA_HOME: home,
  };
  const takesValues = /^(lint|template|install|upgrade)$/.test(args[0]!);
  return runProcess([program!, ...args, "--namespace=portico-system", ...takesValues ? ["--values=-"] : []], {
    env,
    stdin: JSON.stringify(values),
  });
}

async function runHelmChecked(args: string[], values?: Json): Promise<string> {
  const { code, stdout, stderr } = await runHelm(args, values);
  assert.equal(code, 0, stdout + stderr);
  return stdout;
}

const renderChart = async (values: Json): Promise<Json[]> =>
  loadAll(await runHelmChecked(["template", "portico", CHART], values)).filter(Boolean);

/** Returns each granted verb and resource in `objects`, without the grants that another implies. */
function listGrants(objects: Json[]): string[] {
  const all = objects.flatMap(({ metadata, rules = [] }) =>
    rules.flatMap(({ apiGroups, resources, resourceNames = [""], verbs }: Json) =>
      verbs.flatMap((verb: string) =>
        resourceNames.map((
          name: string,
        ) => [metadata.name, `${resources}.${apiGroups}`, verb, name, metadata.namespace ?? ""])
      )
    )
  );
  const grantKeys = new Set(all.map((grant) => grant.join(" ")));
  const isCovered = ([role, resource, verb, name, namespace]: string[]) =>
    [verb, "*"].some((v) =>
      [name, ""].some((n) =>
        [namespace, ""].some((ns) =>
          `${v} ${n} ${ns}` !== `${verb} ${name} ${namespace}` && grantKeys.has([role, resource, v, n, ns].join(" "))
        )
      )
    );
  return [...new Set(all.filter((grant) => !isCovered(grant)).map((grant) => grant.join(" ")))].sort();
}

function normalizeInstallation(objects: Json[]): Json {
  const others = objects.filter(({ kind }) => !/^(Namespace|(Cluster)?Role)$/.test(kind)).map((object) => {
    if (object.kind !== "Deployment") return object;
    const { imagePullPolicy: _, args, ...container } = getContainer(object);
    object.spec.template.spec.containers = [{ ...container, args: args.toSorted() }];
    return object;
  });
  return { grants: listGrants(objects), ...Object.fromEntries(others.map((object) => [formatRef(object), object])) };
}

const GATEWAYS = { "gateway": "edge/public", "internal-gateway": "inner/private" };
const SETTINGS: [controllers: string[], flags?: Json][] = [
  ...[...new Set(registry.map(({ watch }) => watch.name))].map((
    name,
  ): [string[], Json] => [[name], name === "httpproxy" ? { "service-name": "ingress/envoy" } : {}]),
  ...["gateway", "listener-sets", "contour", "ingress"].map((
    routing,
  ): [string[], Json] => [["application", "routing", "skipjob"], { routing, ...GATEWAYS }]),
  [["application", "namespace"], {
    "routing": "gateway",
    "gateway": "edge/public",
    "previous-routing": "istio",
    "gateway-namespace": "mesh-edge",
  }],
  [["application"], {
    "routing": "ingress",
    "mesh": "istio",
    "publish-dns": false,
    "route-annotations": ["a=$(B),c", "d=e"],
  }],
  [["httpproxy"], {
    "service-name": "a/b",
    "crds": ["Certificate"],
    "allowed-issuer-namespaces": ["certs", "more"],
    "leader-election": false,
  }],
  [["httpproxy", "ingress-merge"], {
    "service-name": "a/b",
    "allowed-dns-namespaces": "dns,zones",
    "leader-election-id": "ours",
    "leader-election-namespace": "locks",
    "workers": 1000,
  }],
  [["global-dns"], { "global-dns-mode": "catalog", "global-dns-namespace": "providers" }],
  [["global-dns"], { "global-dns-source-namespace": "public", "global-dns-install-id": "one" }],
];

Deno.test("the chart's generated files are what `deno task helm` writes, and its version is Portico's", async () => {
  for (const [path, content] of await generateChartFiles()) {
    assert(Deno.readTextFileSync(`${CHART}/${path}`) === content, path);
  }
  const [{ version, appVersion }] = readManifests(`${CHART}/Chart.yaml`);
  assert.deepEqual([version, appVersion], [VERSION, VERSION]);
});

test("the chart and manifests agree for each controller and router, with and without --watch-namespace", async () => {
  for (const [controllers, baseFlags] of SETTINGS) {
    for (const flags of [baseFlags, { ...baseFlags, "watch-namespace": ["shop", "blog"] }]) {
      const args = Object.entries(flags).flatMap(([flag, value]) => [value].flat().map((item) => `--${flag}=${item}`));
      const [printed, rendered] = await Promise.all([
        getManifests([`--controllers=${controllers}`, "--name=portico", ...args]),
        renderChart({ controllers, flags }),
      ]);
      for (const { metadata } of rendered) {
        if (metadata.annotations?.["helm.sh/resource-policy"]) delete metadata.annotations;
      }
      const ordered = rendered.find(({ kind }) => kind === "Deployment");
      getContainer(ordered).args[1] = getContainer(printed.find(({ kind }) => kind === "Deployment")).args[1];
      assert.deepEqual(
        { args, controllers, ...normalizeInstallation(rendered) },
        { args, controllers, ...normalizeInstallation(printed) },
      );
    }
  }
}, withHelm);

test("conversion gets the same Service, certificate and CRD as from manifests", async () => {
  const args = ["--controllers=skipjob", "--name=portico", "--webhook-cert-dir=/etc/portico/webhook"];
  const rendered = await renderChart({
    controllers: ["skipjob"],
    conversion: { enabled: true },
    crds: { install: true },
  });
  const [crd] = rendered.splice(rendered.findIndex(({ kind }) => kind === "CustomResourceDefinition"), 1);
  assert.deepEqual(normalizeInstallation(rendered), normalizeInstallation(await getManifests(args)));
  assert.partialDeepStrictEqual(crd, (await getManifests([...args, "--crds-only"]))[0]);
}, withHelm);

test(
  "the chart lints with only controllers set, rejects a misspelt or missing value, and accepts the common settings",
  async () => {
    for (
      const controllers of [
        [],
        ["application", "routing", "skipjob", "namespace", "ingress-merge", "ngrok", "global-dns"],
      ]
    ) {
      await runHelmChecked(
        ["lint", "--strict", CHART, `--set=controllers={${controllers}}`].slice(0, controllers.length ? 4 : 3),
      );
    }
    for (
      const [values, cause] of [
        [{ flags: { ruoting: "a" } }, /ruoting/],
        [{ replica: 1 }, /replica/],
        [{
          controllers: ["httpproxy"],
        }, /needs flags.service-name/],
      ] as const
    ) {
      assert.match((await runHelm(["template", "portico", CHART], values)).stderr, cause);
    }
    const scheduling = { tolerations: [{ key: "a" }], priorityClassName: "high", imagePullSecrets: [{ name: "pull" }] };
    const objects = await renderChart({
      controllers: ["ngrok"],
      image: { repository: "own", digest: "sha256:1" },
      existingSecret: "keys",
      extraEnv: [{ name: "HTTPS_PROXY", value: "proxy" }],
      commonLabels: { team: "a" },
      podAnnotations: { b: "c" },
      monitoring: { serviceMonitor: true, alerts: true, labels: { release: "prometheus" } },
      ...scheduling,
    });
    const findByKind = (expectedKind: string) => objects.find(({ kind }) => kind === expectedKind);
    const env = [{ valueFrom: { secretKeyRef: { name: "keys", key: "NGROK_API_KEY" } } }, { name: "HTTPS_PROXY" }];
    assert.partialDeepStrictEqual(findByKind("Deployment").spec.template, {
      metadata: { labels: { team: "a" }, annotations: { b: "c" } },
      spec: { ...scheduling, containers: [{ image: `own:${VERSION}@sha256:1`, env }] },
    });
    assert(objects.every(({ metadata }) => metadata.labels.team === "a"));
    assert.deepEqual(
      [findByKind("ServiceMonitor").metadata.labels.release, findByKind("PrometheusRule").spec.groups.length > 0],
      ["prometheus", true],
    );
  },
  withHelm,
);

test(
  "an install, an upgrade, a rollback and an uninstall lose no user's object and replace no upstream controller's CRD",
  async () => {
    const upstreamCrd = await cluster.get(
      createRef("CustomResourceDefinition", "", "routings.skiperator.kartverket.no"),
    );
    const values = {
      controllers: ["application", "routing"],
      flags: { "routing": "ingress", "resolve-digests": false },
      crds: { install: true },
    };
    async function assertRollsOut(app: Json, image: string): Promise<void> {
      await using pod = await startPod(
        cluster,
        await cluster.get(createRef("Deployment", "portico-system", "portico")),
      );
      await pod.waitUntilCaughtUp("application");
      await cluster.update({ ...app, spec: { ...app.spec, image } });
      await cluster.waitFor(getChildRef(app, "Deployment"), (found) => getContainer(found).image === image);
      await waitForReadyCondition(cluster, app, "False", /RollingOut/);
      await pod.stop();
    }
    await runHelmChecked(["install", "portico", CHART, "--create-namespace"], values);
    const app = buildApplication(await cluster.createNamespace());
    await waitUntil(() => cluster.list("Application"));
    await assertRollsOut(app, "registry.test/web:1");
    const created = [await cluster.get(app), await cluster.get(getChildRef(app, "Deployment"))];

    await runHelmChecked(["upgrade", "portico", CHART], {
      ...values,
      crds: { install: false },
      controllers: ["application", "ingress-merge"],
    });
    await assertRollsOut(app, "registry.test/web:2");
    await runHelmChecked(["rollback", "portico", "1"]);
    await assertRollsOut(app, "registry.test/web:3");
    await runHelmChecked(["uninstall", "portico"]);
    assert.equal(await cluster.get(createRef("Deployment", "portico-system", "portico")), undefined);
    for (const object of created) assert.equal((await cluster.get(object)).metadata.uid, object.metadata.uid);
    assert.deepEqual(await cluster.get(upstreamCrd), upstreamCrd);
  },
  withHelm,
);
