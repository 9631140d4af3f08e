/** Decides whether this machine can run a node. Run as a script, it installs the programs of a node and its images. */
import { spawnSync } from "node:child_process";
import { HAS_CONDA_BUILD, resolveBinary } from "../binaries.ts";
import { installCoreDns } from "./daemons.ts";
import { unpackPackages } from "./debian.ts";
import { getNginxImage, getPostgresImage } from "./images.ts";
import { TOOL_PACKAGES } from "./tools.ts";

function findSkipReason(): string | undefined {
  if (!HAS_CONDA_BUILD) return "needs Linux on x86-64";
  if (Deno.uid() !== 0) return "needs root";
  if (spawnSync("unshare", ["--mount", "--net", "true"]).status !== 0) return "needs permission to create namespaces";
  if (spawnSync("apt-get", ["--version"]).status !== 0) return "needs apt";
  return undefined;
}

/** Why this machine cannot run a node, or `undefined` if it can. */
export const SKIP_REASON = findSkipReason();

/** Registers a test that cannot run as skipped or, with `TEST_REQUIRE_NODE`, as failing. */
export function registerSkippedTest(name: string, reason: string): void {
  Deno.test({ name: `${name} (${reason})`, ignore: !Deno.env.get("TEST_REQUIRE_NODE") }, () => {
    throw new Error(`TEST_REQUIRE_NODE is set, but this test ${reason}`);
  });
}

if (import.meta.main) {
  if (SKIP_REASON) throw new Error(`The test node ${SKIP_REASON}`);
  await resolveBinary("kubelet");
  await installCoreDns();
  for (const packages of [TOOL_PACKAGES, getNginxImage("").packages!, (await getPostgresImage()).packages!]) {
    await unpackPackages(packages);
  }
}
