/** Debian packages, unpacked into `.cache/`. They are never installed, because that would start their services. */
import { hash } from "node:crypto";
import { globSync } from "node:fs";
import { join } from "node:path";
import { installOnce } from "../binaries.ts";
import { runChecked } from "../process.ts";

export interface UnpackedPackages {
  /** The files of the requested packages. */
  readonly root: string;
  /** The files of those of their dependencies that this machine lacks. */
  readonly dependencyRoot: string;
  /** A value for `LD_LIBRARY_PATH` that covers both. */
  readonly libraryPath: string;
}

export const LIBRARY_DIRECTORY = "usr/lib/x86_64-linux-gnu";

/** Runs `action`. If it fails, updates apt's package lists, which may be missing or stale, and runs it again. */
export async function retryAfterAptUpdate<T>(action: () => Promise<T>): Promise<T> {
  try {
    return await action();
  } catch {
    await runChecked(["apt-get", "update"]);
    return action();
  }
}

async function listMissingDependencies(packages: readonly string[]): Promise<string[]> {
  const plan = await runChecked(["apt-get", "install", "--simulate", "--no-install-recommends", ...packages]);
  return Array.from(plan.matchAll(/^Inst (\S+)/gm), ([, name]) => name!).filter((name) => !packages.includes(name));
}

async function extractPackages(packages: readonly string[], directory: string): Promise<void> {
  await Deno.mkdir(directory, { recursive: true });
  if (packages.length === 0) return;
  await runChecked(["apt-get", "download", ...packages], { cwd: directory });
  for (const archive of globSync(join(directory, "*.deb"))) {
    await runChecked(["dpkg-deb", "--extract", archive, directory]);
    await Deno.remove(archive);
  }
}

/** Downloads and unpacks `packages` on first use. */
export async function unpackPackages(packages: readonly string[]): Promise<UnpackedPackages> {
  const name = `debian-${packages[0]}-${hash("sha256", packages.join()).slice(0, 8)}`;
  const directory = await installOnce(name, (directory) =>
    retryAfterAptUpdate(async () => {
      await extractPackages(packages, join(directory, "root"));
      await extractPackages(await listMissingDependencies(packages), join(directory, "dependencies"));
    }));
  const [root, dependencyRoot] = [join(directory, "root"), join(directory, "dependencies")];
  const libraryPath = [root, dependencyRoot]
    .flatMap((prefix) => [join(prefix, LIBRARY_DIRECTORY), join(prefix, "lib/x86_64-linux-gnu")]).join(":");
  return { root, dependencyRoot, libraryPath };
}
