/** Builds image layers, as uncompressed tar archives, from programs on this machine. */
import { globSync } from "node:fs";
import { dirname, join } from "node:path";
import { createTempDir, runChecked, runProcess } from "../process.ts";
import { unpackPackages } from "./debian.ts";

export type Layer = Uint8Array<ArrayBuffer>;

async function buildLayer(populate: (root: string) => Promise<void>): Promise<Layer> {
  await using directory = createTempDir();
  const [root, archive] = [join(directory.path, "root"), join(directory.path, "layer.tar")];
  await Deno.mkdir(root);
  await populate(root);
  await runChecked(["tar", "--create", `--file=${archive}`, "--mode=a+rX", `--directory=${root}`, "."]);
  return await Deno.readFile(archive);
}

async function copyFile(source: string, destination: string): Promise<void> {
  await Deno.mkdir(dirname(destination), { recursive: true });
  await Deno.copyFile(source, destination);
}

/** Copies the shared libraries that `programs` load, and the dynamic loader, into `root`. */
async function copyLibraries(programs: string[], root: string, libraryPath = ""): Promise<void> {
  // ldd fails for scripts and static executables, and still lists the libraries of the other files.
  const { stdout } = await runProcess(["ldd", ...programs], { env: { LD_LIBRARY_PATH: libraryPath } });
  const missing = stdout.match(/\S+(?= => not found)/g);
  if (missing) throw new Error(`Cannot find the shared libraries ${[...new Set(missing)].join(", ")}`);
  for (const [, name, path] of stdout.matchAll(/^\t(?:(\S+) => )?(\/.*) \(0x/gm)) {
    await copyFile(path!, join(root, name && !name.startsWith("/") ? `lib/x86_64-linux-gnu/${name}` : name ?? path!));
  }
}

/** A layer with `busybox` and its applets in `/bin`, and a world-writable `/tmp`. */
export function buildBusyboxLayer(busybox: string): Promise<Layer> {
  return buildLayer(async (root) => {
    await copyFile(busybox, join(root, "bin/busybox"));
    for (const applet of (await runChecked([busybox, "--list"])).trim().split("\n")) {
      if (applet !== "busybox") await Deno.symlink("busybox", join(root, "bin", applet));
    }
    await Deno.mkdir(join(root, "tmp"));
    await Deno.chmod(join(root, "tmp"), 0o1777);
  });
}

/** A layer with the running Deno as `/bin/deno`. */
export function buildDenoLayer(): Promise<Layer> {
  return buildLayer(async (root) => {
    await copyFile(Deno.execPath(), join(root, "bin/deno"));
    await copyLibraries([Deno.execPath()], root);
  });
}

/** A layer with the contents of `files`, whose keys are absolute paths. */
export function buildFileLayer(files: Record<string, string>): Promise<Layer> {
  return buildLayer(async (root) => {
    for (const [path, content] of Object.entries(files)) {
      await Deno.mkdir(dirname(join(root, path)), { recursive: true });
      await Deno.writeTextFile(join(root, path), content, { mode: 0o755 });
    }
  });
}

/** A layer with the files of `packages`, except documentation and the globs in `exclude`, and their shared libraries. */
export async function buildDebianLayer(packages: readonly string[], exclude: readonly string[] = []): Promise<Layer> {
  const unpacked = await unpackPackages(packages);
  return buildLayer(async (root) => {
    await runChecked(["cp", "--archive", `${unpacked.root}/.`, root]);
    for (const path of globSync(["usr/share/{doc,locale,man}", ...exclude], { cwd: root })) {
      await Deno.remove(join(root, path), { recursive: true });
    }
    const programs = await runChecked(["find", root, "-type", "f", "(", "-executable", "-o", "-name", "*.so", ")"]);
    await copyLibraries(programs.trim().split("\n"), root, unpacked.libraryPath);
  });
}
