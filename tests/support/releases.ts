/**
 * Extracts earlier releases from the Git history, so that upgrade tests start from the state that those really write.
 */
import { installOnce } from "./binaries.ts";
import { runProcess } from "./process.ts";
import { getProjectPath, SOURCE_COMMAND } from "./project.ts";

const FIRST_RELEASE_COMMIT = "bdc8646";

/** Resolves to a directory with the source of `commit`, or to `undefined` in a clone that lacks the commit. */
export async function getReleaseDirectory(commit: string): Promise<string | undefined> {
  const options = { cwd: getProjectPath("") };
  if ((await runProcess(["sh", "-c", 'git cat-file -e "$1"', "check", commit], options)).code !== 0) return undefined;
  return installOnce(`release-${commit}`, async (directory) => {
    const script = 'mkdir "$1" && git archive "$2" | tar -xf - -C "$1"';
    const { code, stderr } = await runProcess(["sh", "-c", script, "unpack", directory, commit], options);
    if (code !== 0) throw new Error(`Cannot unpack commit ${commit}: ${stderr}`);
  });
}

/** Resolves to the command that runs Portico as of `commit`, or to `undefined` in a clone that lacks the commit. */
export async function getReleaseCommand(commit: string): Promise<string[] | undefined> {
  const directory = await getReleaseDirectory(commit);
  if (!directory) return undefined;
  return [...SOURCE_COMMAND.slice(0, -1), `--config=${directory}/deno.json`, `${directory}/main.ts`];
}

/** Resolves to the command that runs release 0.1, or to `undefined` in a clone that lacks its commit. */
export function getFirstReleaseCommand(): Promise<string[] | undefined> {
  return getReleaseCommand(FIRST_RELEASE_COMMIT);
}
