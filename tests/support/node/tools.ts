/** The Debian programs that the node runs. */
import { globSync } from "node:fs";
import { join } from "node:path";
import { LIBRARY_DIRECTORY, unpackPackages } from "./debian.ts";

export const TOOL_PACKAGES = [
  "containerd",
  "runc",
  "containernetworking-plugins",
  "docker-registry",
  "busybox-static",
  "iptables",
  "iproute2",
  "conntrack",
];

export interface NodeTools {
  readonly cniDirectory: string;
  readonly busybox: string;
  /** The complete environment of a process on the node. */
  readonly env: Readonly<Record<string, string>>;
}

/** Unpacks the programs on first use, and writes wrappers for some of them into `wrapperDirectory`. */
export async function installTools(wrapperDirectory: string): Promise<NodeTools> {
  const { root, dependencyRoot, libraryPath } = await unpackPackages(TOOL_PACKAGES);
  const findProgram = (name: string): string => globSync(`${root}/{usr/,}{s,}bin/${name}`)[0]!;
  await Deno.mkdir(wrapperDirectory);
  for (const name of ["iptables", "ip6tables"].flatMap((name) => [name, `${name}-save`, `${name}-restore`])) {
    await Deno.symlink(findProgram("xtables-legacy-multi"), join(wrapperDirectory, name));
  }
  // Without --rootless, runc fails on a read-only cgroup hierarchy.
  const runcWrapper = `#!/bin/sh\nexec '${findProgram("runc")}' --rootless=true "$@"\n`;
  await Deno.writeTextFile(join(wrapperDirectory, "runc"), runcWrapper, { mode: 0o755 });
  const searchPath = [root, dependencyRoot, ""]
    .flatMap((prefix) => ["usr/bin", "usr/sbin", "bin", "sbin"].map((directory) => `${prefix}/${directory}`));
  return {
    cniDirectory: join(root, "usr/lib/cni"),
    busybox: findProgram("busybox"),
    env: {
      PATH: [wrapperDirectory, ...searchPath].join(":"),
      HOME: "/run",
      LD_LIBRARY_PATH: libraryPath,
      XTABLES_LIBDIR: join(root, LIBRARY_DIRECTORY, "xtables"),
    },
  };
}
