import { fileURLToPath } from "node:url";

/** Returns the absolute path of `path`, which is relative to the project's root. */
export function getProjectPath(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

/** The command that runs Portico from its source. */
export const SOURCE_COMMAND = [Deno.execPath(), "run", "--quiet", "--no-check", "-A", getProjectPath("main.ts")];
