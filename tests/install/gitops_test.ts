/** Tests the integration with Argo CD, Flux and editors. The health checks are read from the manual. */
import { evaluate } from "@marcbachmann/cel-js";
import { Ajv } from "ajv";
import { load } from "js-yaml";
import { LuaFactory } from "wasmoon";
import { buildApplication, getChildRef, waitForReadyCondition } from "../controllers/skiperator/fixtures.ts";
import { FLAGS, installExamples, readExamples, VENDOR_CRDS } from "../preview/fixtures.ts";
import assert from "../support/assert.ts";
import { getProjectPath, type Json, runPortico, runProcess, startPortico, test, useCluster } from "../support/mod.ts";
import { buildRolledOutStatus } from "../support/dependencies/node.ts";
import { FakeNgrok } from "../support/ngrok/mod.ts";

const ngrok = new FakeNgrok({ rateLimit: 1_000_000 });
const cluster = useCluster({ crds: VENDOR_CRDS! }, installExamples);
Deno.test.afterAll(() => ngrok[Symbol.asyncDispose]());
const startAllControllers = () =>
  startPortico(cluster, ["--controllers=all", ...FLAGS, ...ngrok.flags], { env: ngrok.env });

const blocks: Json[] = Array.from(
  Deno.readTextFileSync(getProjectPath("docs/gitops.md")).matchAll(/```yaml\n([^]*?)```/g),
  ([, text]) => load(text!),
);
const lua = blocks.find(({ data }) => data).data["resource.customizations"];
const [cel] = blocks.find(({ spec }) => spec?.healthCheckExprs).spec.healthCheckExprs;

async function getArgoHealth(object: Json): Promise<string> {
  const engine = await new LuaFactory().createEngine({ enableProxy: false });
  engine.global.set("obj", object);
  const { status } = await engine.doString((load(lua) as Json)["skiperator.kartverket.no/*"]["health.lua"]);
  engine.global.close();
  return status;
}

/** Flux first waits for a top-level `observedGeneration` to catch up, and then tries the expressions in this order. */
function getFluxHealth(object: Json): string {
  const { observedGeneration = object.metadata.generation } = object.status ?? {};
  if (observedGeneration !== object.metadata.generation) return "inProgress";
  return ["inProgress", "failed", "current"].find((state) => cel[state] && evaluate(cel[state], object)) ??
    "inProgress";
}

test("the manual's health checks evaluate real statuses correctly", async () => {
  const app = await cluster.create(buildApplication(await cluster.createNamespace(), { replicas: 1 }));
  const assertHealth = async (...expected: string[]) => {
    const live = await cluster.get(app);
    assert.deepEqual([await getArgoHealth(live), getFluxHealth(live)], expected, JSON.stringify(live.status));
  };
  await assertHealth("Progressing", "inProgress");
  await using portico = await startAllControllers();
  await waitForReadyCondition(cluster, app, "False", /RollingOut/);
  await assertHealth("Progressing", "inProgress");
  const deployment = await cluster.get(getChildRef(app, "Deployment"));
  await cluster.putStatus(deployment, buildRolledOutStatus(deployment));
  await waitForReadyCondition(cluster, app, "True");
  await assertHealth("Healthy", "current");
  portico.signal("SIGSTOP");
  await cluster.patch(app, { spec: { image: "not an image" } });
  await assertHealth("Progressing", "inProgress");
  portico.signal("SIGCONT");
  await waitForReadyCondition(cluster, app, "False", /InvalidApplication/);
  await assertHealth("Degraded", "failed");
  await cluster.remove(app);
  await cluster.waitForDeletion(app);
});

test("applying every example again server-side causes no conflict and no write", async () => {
  const applyExamples = async () => {
    const { code, stderr } = await cluster.runKubectl([
      "apply",
      "--server-side",
      "--field-manager=test",
      "--recursive",
      "-f",
      getProjectPath("examples"),
    ]);
    assert.equal(code, 0, stderr);
    return (await Promise.all(readExamples().map((object) => cluster.get(object)))).map(({ metadata }) =>
      metadata.resourceVersion
    );
  };
  await applyExamples();
  await using portico = await startAllControllers();
  await portico.waitUntilIdle();
  const versions = (await Promise.all(readExamples().map((object) => cluster.get(object)))).map(({ metadata }) =>
    metadata.resourceVersion
  );
  await portico.assertNoWrites(async () => assert.deepEqual(await applyExamples(), versions));
});

Deno.test("the JSON Schema accepts every example, and rejects a misspelt or mistyped field", async () => {
  const isValid = new Ajv({ strict: false }).compile(JSON.parse((await runPortico(["schemas"])).stdout));
  for (const object of readExamples()) assert(isValid(object), JSON.stringify([object.metadata, isValid.errors]));
  assert.deepEqual(
    [{ prot: 80 }, { port: "80" }, { liveness: { port: true } }, { liveness: { path: "/", port: "main" } }].map((
      spec,
    ) => isValid(buildApplication("a", spec))),
    [false, false, false, true],
  );
  assert.equal(JSON.parse((await runPortico(["schemas", "skipjob"])).stdout).allOf.length, 2);
  assert.match((await runPortico(["schemas", "Pod"])).stderr, /The kinds are: Application/);
});

Deno.test("bash completes commands, flags and choices", async () => {
  const { stdout: script } = await runPortico(["completion", "bash"]);
  async function completeLine(line: string): Promise<string> {
    const setting = "COMP_LINE=$1; COMP_POINT=${#1}; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))";
    return (await runProcess(["bash", "-c", `${script}\n${setting}; _portico; echo "\${COMPREPLY[@]}"`, "bash", line]))
      .stdout
      .trim();
  }
  assert.deepEqual(
    await Promise.all(
      ["portico do", "portico run --route-c", "portico diff --routing=co", "portico run --ngrok-api-k"].map(
        completeLine,
      ),
    ),
    ["doctor", "--route-class=", "contour", ""],
  );
  assert.equal((await runPortico(["completion", "cmd"])).code, 2);
});
