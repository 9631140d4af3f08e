/**
 * Locates the programs that tests run, and installs them on first use. As a script, it prints the control plane's
 * directory.
 */
import { existsSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { downloadEnvtest } from "./envtest.ts";
import { getProjectPath } from "./project.ts";

export type Binary =
  | "etcd"
  | "kube-apiserver"
  | "kube-controller-manager"
  | "kube-proxy"
  | "kube-scheduler"
  | "kubectl"
  | "kubelet";

const CONTROL_PLANE_PACKAGES = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"];
/** conda-forge builds the control plane only for Linux on x86-64. */
export const HAS_CONDA_BUILD = Deno.build.os === "linux" && Deno.build.arch === "x86_64";

function findOnPath(name: string): string | undefined {
  return (Deno.env.get("PATH") ?? "").split(delimiter).map((directory) => join(directory, name)).find(existsSync);
}

/**
 * Runs `install` for `.cache/NAME` unless it has already succeeded, and resolves to that directory. A file lock
 * serialises the test files, which start concurrently.
 */
export async function installOnce(name: string, install: (directory: string) => Promise<void>): Promise<string> {
  const directory = getProjectPath(`.cache/${name}`);
  const markerPath = join(directory, "installed");
  if (existsSync(markerPath)) return directory;
  await Deno.mkdir(dirname(directory), { recursive: true });
  using lock = await Deno.open(`${directory}.lock`, { create: true, write: true });
  await lock.lock(true);
  if (existsSync(markerPath)) return directory;
  if (existsSync(directory)) await Deno.remove(directory, { recursive: true });
  console.error(`Installing ${name} into ${directory}, once`);
  await install(directory);
  await Deno.writeTextFile(markerPath, "");
  return directory;
}

async function installFromConda(directory: string, packages: string[]): Promise<void> {
  const conda = ["micromamba", "mamba", "conda"].map(findOnPath).find(Boolean);
  if (!conda) {
    throw new Error(
      `Cannot install ${packages.join(", ")}: install micromamba, mamba or conda, or put the programs on PATH`,
    );
  }
  const args = [
    "create",
    "--yes",
    "--quiet",
    "--prefix",
    directory,
    "--override-channels",
    "--channel",
    "conda-forge",
    ...packages,
  ];
  const { success } = await new Deno.Command(conda, { args, stdin: "null" }).spawn().status;
  if (!success) throw new Error(`Cannot install ${packages.join(", ")}: "${conda} ${args.join(" ")}" failed`);
}

/**
 * Resolves to the path of the program `name` on PATH, or else installs the conda-forge package `spec` and uses that.
 */
export async function resolveCondaProgram(name: string, spec: string): Promise<string> {
  return findOnPath(name) ??
    join(await installOnce(name, (directory) => installFromConda(directory, [spec])), "bin", name);
}

export async function resolveBinary(name: Binary): Promise<string> {
  const assets = Deno.env.get("KUBEBUILDER_ASSETS");
  if (assets && existsSync(join(assets, name))) return resolve(assets, name);
  // A kubectl on PATH may have any version, so PATH is used only if a control plane is installed too.
  const found = (assets || (findOnPath("etcd") && findOnPath("kube-apiserver"))) && findOnPath(name);
  if (found) return found;
  const directory = await installOnce(
    "control-plane",
    (directory) =>
      HAS_CONDA_BUILD ? installFromConda(directory, CONTROL_PLANE_PACKAGES) : downloadEnvtest(join(directory, "bin")),
  );
  return join(directory, "bin", name);
}

/** Returns whether kube-controller-manager is available. The envtest archive does not include it. */
export function hasControllerManager(): boolean {
  const name = "kube-controller-manager";
  return HAS_CONDA_BUILD || findOnPath(name) !== undefined ||
    existsSync(join(Deno.env.get("KUBEBUILDER_ASSETS") ?? "", name));
}

if (import.meta.main) console.log(dirname(await resolveBinary("kube-apiserver")));
