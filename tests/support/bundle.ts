/** Builds Portico as it is released. The options come from the `bundle` and `compile` tasks in deno.json. */
import { join, resolve } from "node:path";
import config from "../../deno.json" with { type: "json" };
import { runChecked } from "./process.ts";
import { getProjectPath } from "./project.ts";

function getRuntimeFlags({ tasks }: typeof config): string[] {
  return tasks.compile.command.split(" ").filter((argument) => /^--(allow-|deny-|v8-flags|no-prompt)/.test(argument));
}

/** The permissions and V8 flags that are compiled into the binary. */
export const RUNTIME_FLAGS = getRuntimeFlags(config);

/**
 * Bundles the source in `sourceDirectory` into `outputPath`. Resolves to the arguments of `deno` that precede the
 * bundle's path: the binary's flags, with no way to load anything else.
 */
export async function buildBundle(outputPath: string, sourceDirectory = getProjectPath("")): Promise<string[]> {
  const sourceConfig: typeof config = JSON.parse(await Deno.readTextFile(join(sourceDirectory, "deno.json")));
  const args = sourceConfig.tasks.bundle.split(" ").slice(1)
    .map((argument) => argument.replace(/(?<=^--output=).*/, () => outputPath));
  await runChecked([Deno.execPath(), ...args], { cwd: sourceDirectory });
  return ["run", "--no-config", "--no-npm", "--no-remote", ...getRuntimeFlags(sourceConfig)];
}

/** Resolves to the command that runs the binary named in `TEST_BINARY` or, without one, a new bundle in `directory`. */
export async function buildShippedCommand(directory: string): Promise<string[]> {
  const binary = Deno.env.get("TEST_BINARY");
  if (binary) return [resolve(binary)];
  const bundle = join(directory, "portico.js");
  return [Deno.execPath(), ...await buildBundle(bundle), bundle];
}
