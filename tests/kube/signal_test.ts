/** Tests SIGTERM while the first connection to the cluster is pending. */
import assert from "../support/assert.ts";
import { createTempDir, Process, runProcess, test, waitUntil } from "../support/mod.ts";
import { SOURCE_COMMAND } from "../support/project.ts";

const PID_1_WRAPPER = ["unshare", "--map-root-user", "--pid", "--kill-child"];
const canRunAsPid1 = await runProcess([...PID_1_WRAPPER, "true"]).then(({ code }) => code === 0, () => false);
const RUN = ["run", "--controllers=ingress-merge"];

/**
 * Runs Portico with `args` under `wrapper`, sends SIGTERM once it connects, and resolves to the exit code. Without the
 * signal, the connection would time out and the code would be 1 or 2.
 */
async function stopWhileConnecting(args: string[], wrapper: string[] = []): Promise<number> {
  await using directory = createTempDir();
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const KUBECONFIG = `${directory.path}/config`;
  Deno.writeTextFileSync(
    KUBECONFIG,
    JSON.stringify({
      "current-context": "c",
      clusters: [{ name: "c", cluster: { server: `http://127.0.0.1:${listener.addr.port}` } }],
      contexts: [{ name: "c", context: { cluster: "c" } }],
    }),
  );
  await using process = new Process([...wrapper, ...SOURCE_COMMAND, ...args], { env: { KUBECONFIG } });
  using _connection = await Promise.race([
    listener.accept(),
    process.exited.then(() => assert.fail(process.getOutputTail())),
  ]);
  const pid = wrapper.length > 0 ? Number((await runProcess(["pgrep", "-P", `${process.pid}`])).stdout) : process.pid;
  assert(pid > 1);
  Deno.kill(pid, "SIGTERM");
  await waitUntil(() => !process.isRunning);
  return await process.exited;
}

test("run stops cleanly while its first connection hangs", async () => {
  assert.equal(await stopWhileConnecting(RUN), 0);
});

test("as PID 1, every command that connects exits on SIGTERM", async () => {
  assert.equal(await stopWhileConnecting(RUN, PID_1_WRAPPER), 0);
  for (const args of [["diff"], ["hosts"], ["trace", "example.com"], ["release", "--controllers=httpproxy"]]) {
    assert.equal(await stopWhileConnecting(args, PID_1_WRAPPER), 143, args[0]);
  }
}, { ignore: !canRunAsPid1 });
