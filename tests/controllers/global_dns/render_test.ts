/** Tests `render`, which has no cluster to read the install id from. */
import assert from "../../support/assert.ts";
import { getProjectPath, type Json, runPortico } from "../../support/mod.ts";
import { buildProvider, buildRoute53Spec, CONTROLLER, CREDENTIAL_PREFIX, getContainer } from "./fixtures.ts";

const buildKubeSystemNamespace = (uid?: string) => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name: "kube-system", uid },
});

async function runRender(objects: Json[], ...flags: string[]) {
  const stdin = objects.map((object) => JSON.stringify(object)).join("\n---\n");
  const result = await runPortico(["render", CONTROLLER, "-o", "json", "-f", "-", ...flags], { stdin });
  const listByKind = (kind: string): Json[] =>
    JSON.parse(result.stdout).items.filter((item: Json) => item.kind === kind);
  return { ...result, all: listByKind };
}

Deno.test("without the uid of kube-system, the workload is rendered with a placeholder id and upsert-only", async () => {
  for (const namespaces of [[], [buildKubeSystemNamespace()]]) {
    const { code, stderr, all: listByKind } = await runRender(
      [...namespaces, buildProvider("p")],
      "--global-dns-policy=sync",
    );
    assert.equal(code, 0, stderr);
    assert.match(stderr, /missing: .*uid of Namespace kube-system/);
    const { args } = getContainer(listByKind("Deployment")[0]);
    assert.partialDeepStrictEqual(args, ["--txt-owner-id=unknown-cluster_p", "--policy=upsert-only"]);
    assert.deepEqual(listByKind("ConfigMap"), []);
  }
});

Deno.test("with the uid of kube-system, the examples are rendered as they would run, without credentials", async () => {
  const examples = ["-f", getProjectPath("examples/global-dns")];
  const { code, stdout, stderr, all: listByKind } = await runRender([
    buildKubeSystemNamespace("uid"),
    buildProvider("p"),
  ], ...examples);
  assert.equal(code, 0, stderr);
  assert.equal(listByKind("Deployment").length, 4);
  const deployment = listByKind("Deployment").find(({ metadata }) => metadata.name === "external-dns-route53");
  assert.partialDeepStrictEqual(getContainer(deployment).args, ["--txt-owner-id=uid_route53", "--policy=sync"]);
  for (const credential of [CREDENTIAL_PREFIX, "replace-with"]) {
    assert.doesNotMatch(stdout + stderr, new RegExp(`${credential}|${btoa(credential).slice(0, 6)}`));
  }
});

Deno.test("render fails and names an invalid provider, and still prints the valid ones", async () => {
  const overlappingProviders = ["a", "b"].map((name) =>
    buildProvider(name, { rootDomain: "same.test", ...buildRoute53Spec() })
  );
  const { code, stderr, all: listByKind } = await runRender([
    ...overlappingProviders,
    buildProvider("c", buildRoute53Spec({ region: "$(X)" })),
  ]);
  assert.notEqual(code, 0);
  assert.match(stderr, /cattle-global-data\/b: .*overlaps the domain of provider a/);
  assert.match(stderr, /cattle-global-data\/c: spec.route53ProviderConfig.region/);
  assert.deepEqual(listByKind("Deployment").map(({ metadata }) => metadata.name), ["external-dns-a"]);
});
