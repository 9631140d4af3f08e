/** The test node runs as root, so it must be unable to change the machine, and must not outlive its test. */
import { existsSync, globSync } from "node:fs";
import assert from "../support/assert.ts";
import { createTempDir, getProjectPath, Process, waitUntil } from "../support/mod.ts";
import { registerSkippedTest, SKIP_REASON } from "../support/node/prerequisites.ts";
import { TerminalError } from "../support/wait.ts";

const NAMESPACE_LINKS = ["net", "mnt", "pid", "ipc", "uts"].map((type) => `/proc/self/ns/${type}`);
/** Sysctls that a kubelet or kube-proxy sets, and that the node sets for itself. */
const SYSCTLS = ["vm/overcommit_memory", "kernel/{panic,panic_on_oops,hostname}", "net/ipv4/ip_forward"];
/** Directories and cgroups that the node's programs create by default. */
const STATE_PATHS = [
  "/var/lib/{kubelet,containerd,cni,registry}",
  "/var/log/{pods,containers}",
  "/{run,opt}/containerd",
  "/etc/cni",
  "/usr/libexec/kubernetes",
  "/sys/fs/cgroup/{,*/}{kubepods*,k8s.io}",
];

function readMachineState(): object {
  return {
    sysctls: globSync(SYSCTLS.map((name) => `/proc/sys/${name}`)).sort().map((path) => Deno.readTextFileSync(path)),
    paths: globSync(STATE_PATHS).sort(),
    mounts: Deno.readTextFileSync("/proc/self/mounts"),
    interfaces: globSync("/sys/class/net/*").sort(),
  };
}

/** Returns an empty string for a process that has exited. */
function readProcessFile(pid: number, name: string): string {
  try {
    return Deno.readTextFileSync(`/proc/${pid}/${name}`);
  } catch {
    return "";
  }
}

function listDescendants(ancestorPid: number): number[] {
  const pids = globSync("[0-9]*", { cwd: "/proc" }).map(Number);
  const children = Map.groupBy(pids, (pid) => Number(readProcessFile(pid, "status").match(/^PPid:\s*(\d+)/m)?.[1]));
  const collect = (parent: number): number[] => (children.get(parent) ?? []).flatMap((pid) => [pid, ...collect(pid)]);
  return collect(ancestorPid);
}

async function verifyIsolation(): Promise<void> {
  await using directory = createTempDir();
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const stateBefore = readMachineState();
  const scripts = [
    `readlink ${NAMESPACE_LINKS.join(" ")}`,
    "ip -oneline link | grep -v 'master cni0' | cut -d: -f2",
    "ls /proc/sys/net/ipv4/conf | grep -c veth",
    `busybox nc -w 1 127.0.0.1 ${listener.addr.port}`,
    "findmnt -nro VFS-OPTIONS -t cgroup,cgroup2 | cut -d, -f1 | sort -u",
    // The writable files on another file system are the private copies that the kubelet reads.
    "find /proc/sys -path /proc/sys/net -prune -o -type f -fstype proc -writable -print",
  ];
  await using subject = new Process(
    [Deno.execPath(), "run", "--allow-all", getProjectPath("tests/node/isolation_subject.ts"), ...scripts],
    { env: { TMPDIR: directory.path } },
  );
  const report = await waitUntil(() => {
    if (!subject.isRunning) throw new TerminalError(subject.getOutputTail());
    return subject.output.find((line) => line.startsWith("["));
  }, { seconds: 300 });
  const [namespaces, interfaces, vethCount, connection, cgroupModes, writableSysctls] = JSON.parse(report);

  for (const [index, link] of NAMESPACE_LINKS.entries()) {
    assert.match(namespaces.split("\n")[index], /^\w+:\[\d+\]$/);
    assert.notEqual(namespaces.split("\n")[index], Deno.readLinkSync(link));
  }
  // The only veth pair is the pod's, so no interface leads out of the node.
  assert.deepEqual([interfaces.split(/\s+/), vethCount], [["lo", "node0", "cni0"], "1"]);
  assert.match(connection, /Connection refused/);
  assert.deepEqual({ cgroupModes, writableSysctls }, { cgroupModes: "ro", writableSysctls: "" });
  assert.deepEqual(readMachineState(), stateBefore);

  const pids = listDescendants(subject.pid);
  const listCommands = (): string[] => pids.map((pid) => readProcessFile(pid, "cmdline")).filter(Boolean);
  for (const program of ["kubelet", "containerd-shim", "workload.ts"]) {
    assert.match(listCommands().join(), RegExp(program));
  }
  const nodeDirectories = globSync(`${directory.path}/portico-*`);
  assert(nodeDirectories.length > 0);

  subject.signal("SIGKILL");
  await waitUntil(() => assert.deepEqual([...listCommands(), ...nodeDirectories.filter(existsSync)], []));
  assert.deepEqual(readMachineState(), stateBefore);
}

const NAME = "the node has no route out, cannot change the machine, and leaves nothing after SIGKILL";
if (SKIP_REASON) registerSkippedTest(NAME, SKIP_REASON);
else Deno.test(NAME, verifyIsolation);
