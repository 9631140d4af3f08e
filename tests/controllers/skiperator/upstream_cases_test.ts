/** Runs Skiperator's end-to-end cases, if they are available. */
import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { dirname } from "node:path";
import { resolveBinary } from "../../support/binaries.ts";
import { findSharedPath, runProcess, test } from "../../support/mod.ts";
import { SOURCE_COMMAND } from "../../support/project.ts";
import { FakeRegistry } from "../../support/registry.ts";
import { requireControllerManager } from "../../support/suite.ts";
import { WAIT_SECONDS } from "../../support/wait.ts";

const casesDirectory = findSharedPath("upstream-cases");

async function assertCasesPass(runner: string, pattern: string, args: string[]): Promise<void> {
  // One case of each release expects quay.io's digest for a tag, so a fake registry returns that digest.
  // answer.
  await using registry = new FakeRegistry();
  for (const file of globSync(`${casesDirectory}/**/resolve-digest/*assert.yaml`)) {
    const [, image, digest] = Deno.readTextFileSync(file).match(/image: "?[^/]+\/(.+)@([\w:]+)/)!;
    registry.tags.set(image!, digest!);
  }
  const directories = globSync(`${casesDirectory}/${pattern}`).map(dirname);
  const cases = [...new Set(directories)].sort();
  const { code, stdout, stderr } = await runProcess([
    ...[Deno.execPath(), "run", "--allow-all", "--no-config", findSharedPath(`tools/${runner}`)!, ...cases, "--"],
    ...[...SOURCE_COMMAND, ...args, "--metrics-addr=0", "--health-probe-bind-address=0"],
    `--registry-mirror=${["quay.io", "docker.io", "gcr.io", "ghcr.io"].map((host) => `${host}=${registry.url}`)}`,
  ], {
    env: { KUBEBUILDER_ASSETS: dirname(await resolveBinary("kube-apiserver")), STEP_SECONDS: String(WAIT_SECONDS) },
  });

  assert.equal(code, 0, stdout + stderr);
  assert.match(stdout, new RegExp(`^${cases.length} passed, 0 failed`, "m"));
}

test(
  "every one of Skiperator 1's cases passes",
  () => assertCasesPass("cases.ts", "application/*/*.yaml", ["--controllers=application"]),
  { ignore: !casesDirectory },
);

requireControllerManager();

test(
  "every one of Skiperator 2's cases passes",
  () =>
    assertCasesPass("chainsaw.ts", "skiperator-2/*/*/chainsaw-test.yaml", [
      "--controllers=application,routing,skipjob,namespace",
      "--webhook-host=127.0.0.1",
      "--webhook-port={webhook-port}",
      "--webhook-cert-dir={webhook-cert-dir}",
    ]),
  { ignore: !casesDirectory },
);
