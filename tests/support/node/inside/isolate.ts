/** Sets up the node's mounts and network. Every change is confined to the namespaces of the calling process. */
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { NODE_ADDRESS, NODE_NAME } from "../addresses.ts";

/** The CPU count that the kubelet reports, which bounds the sum of the pods' CPU requests. */
const REPORTED_CPU_COUNT = 32;
/** The kubelet writes these machine-wide sysctls unless they already have these values. */
const KUBELET_SYSCTLS = {
  "vm/overcommit_memory": 1,
  "vm/panic_on_oom": 0,
  "kernel/panic": 10,
  "kernel/panic_on_oops": 1,
  "kernel/keys/root_maxkeys": 1_000_000,
  "kernel/keys/root_maxbytes": 25_000_000,
};

function execute(program: string, ...args: string[]): string {
  return execFileSync(program, args, { encoding: "utf8" });
}

function mountTmpfs(path: string): void {
  execute("mount", "--no-mtab", "-t", "tmpfs", "-o", "mode=755", "tmpfs", path);
}

function protectKernelSettings(): void {
  for (const { name } of Deno.readDirSync("/proc/sys")) {
    // The sysctls under net/ belong to the network namespace.
    if (name !== "net") execute("mount", "--bind", "-o", "ro", `/proc/sys/${name}`, `/proc/sys/${name}`);
  }
  for (const [name, value] of Object.entries(KUBELET_SYSCTLS)) {
    const copy = Deno.makeTempFileSync({ dir: "/run" });
    Deno.writeTextFileSync(copy, `${value}\n`);
    execute("mount", "--bind", copy, `/proc/sys/${name}`);
  }
  const mountPoints = execute("findmnt", "-nro", "TARGET", "-t", "sysfs,cgroup,cgroup2").trim().split("\n");
  for (const path of mountPoints) execute("mount", "-o", "remount,bind,ro", path);
}

/** Without NUMA information, the kubelet counts the `cpuN` directories. */
function overrideCpuCount(): void {
  const directory = "/sys/devices/system/cpu";
  const onlineCpus = Deno.readTextFileSync(`${directory}/online`);
  mountTmpfs("/sys/devices/system");
  for (let index = 0; index < REPORTED_CPU_COUNT; index++) {
    Deno.mkdirSync(`${directory}/cpu${index}`, { recursive: true });
  }
  Deno.writeTextFileSync(`${directory}/online`, onlineCpus);
}

function configureNetwork(): void {
  execute("ip", "link", "set", "lo", "up");
  // This bridge has no ports. The default route exists only so that packets to cluster IPs reach kube-proxy's rules.
  execute("ip", "link", "add", "node0", "up", "type", "bridge");
  execute("ip", "address", "add", `${NODE_ADDRESS}/24`, "dev", "node0");
  execute("ip", "route", "add", "default", "dev", "node0");
  Deno.writeTextFileSync("/proc/sys/net/ipv4/ip_forward", "1");
  const bridgeFilter = "/proc/sys/net/bridge/bridge-nf-call-iptables";
  if (!existsSync(bridgeFilter)) throw new Error("Cannot start the node: load the kernel module br_netfilter");
  Deno.writeTextFileSync(bridgeFilter, "1");
}

/** Throws, before any change, if the mount namespace is `parentMountNamespace`. */
export function isolateNode(parentMountNamespace: string): void {
  if (Deno.ppid !== 1 || Deno.readLinkSync("/proc/self/ns/mnt") === parentMountNamespace) {
    throw new Error("Cannot set up the node: this process is not in namespaces of its own");
  }
  // All state of containerd, the kubelet and the registry is in memory, and is released with the mount namespace.
  for (const path of ["/run", "/var/lib", "/var/log"]) mountTmpfs(path);
  Deno.writeTextFileSync("/proc/sys/kernel/hostname", NODE_NAME);
  protectKernelSettings();
  overrideCpuCount();
  execute("mount", "--make-rshared", "/");
  configureNetwork();
}
