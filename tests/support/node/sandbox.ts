/**
 * The node's network, mount, PID, IPC and UTS namespaces.
 *
 * The kernel kills every process in a PID namespace when its PID 1 exits, and then releases the other namespaces. That
 * PID 1 dies with `unshare`, which as a `Process` dies with the test process.
 */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { createTempDir, findFreePort, Process } from "../process.ts";
import { TerminalError, waitUntil } from "../wait.ts";
import { forwardPort } from "./relay.ts";
import { installTools, type NodeTools } from "./tools.ts";

const AGENT_PATH = fileURLToPath(new URL("inside/agent.ts", import.meta.url));

export class Sandbox implements AsyncDisposable {
  /** A temporary directory with the same path on the machine and on the node. */
  directory = "";
  tools!: NodeTools;
  readonly #stack = new AsyncDisposableStack();
  readonly #daemons = new Map<string, Process>();
  #unshare: Process | undefined;

  async start(): Promise<void> {
    this.directory = this.#stack.use(createTempDir()).path;
    this.tools = await installTools(join(this.directory, "bin"));
    const unshare = ["unshare", "--net", "--mount", "--pid", "--ipc", "--uts", "--mount-proc", "--kill-child"];
    // A shell is PID 1 because it reaps the orphans that containerd's shims become.
    const init = ["sh", "-c", '"$@" & wait $!', "init"];
    const agent = [Deno.execPath(), "run", "--allow-all", "--no-config", AGENT_PATH];
    this.#unshare = this.#stack.use(
      new Process([
        ...unshare,
        ...this.#buildEnvCommand({ DENO_DIR: join(this.directory, "deno"), DENO_NO_UPDATE_CHECK: "1" }),
        ...init,
        ...agent,
        Deno.readLinkSync("/proc/self/ns/mnt"),
        this.#socketPath,
      ]),
    );
    this.#daemons.set("agent", this.#unshare);
    await this.waitUntil(() => existsSync(this.#socketPath));
  }

  get #socketPath(): string {
    return join(this.directory, "relay.sock");
  }

  #buildEnvCommand(env: Record<string, string>): string[] {
    return ["env", "-i", ...Object.entries({ ...this.tools.env, ...env }).map((entry) => entry.join("="))];
  }

  /** Returns the command line that runs `command` on the node. It inherits no environment variable. */
  wrapCommand(command: readonly string[], env: Record<string, string> = {}): string[] {
    if (!this.#unshare?.isRunning) throw new Error(`Cannot run "${command[0]}": the node is not running`);
    const files = { net: "net", mount: "mnt", pid: "pid_for_children", ipc: "ipc", uts: "uts" };
    const flags = Object.entries(files).map(([flag, file]) => `--${flag}=/proc/${this.#unshare!.pid}/ns/${file}`);
    // nsenter forks, so its child needs the parent-death signal to end when nsenter is killed.
    return ["nsenter", ...flags, "setpriv", "--pdeathsig=KILL", ...this.#buildEnvCommand(env), ...command];
  }

  /** Starts a program that must run for as long as the node does. */
  startDaemon(name: string, command: readonly string[], env: Record<string, string> = {}): void {
    this.#daemons.set(name, this.#stack.use(new Process(this.wrapCommand(command, env))));
  }

  /** Throws if a daemon has exited. */
  assertHealthy(): void {
    for (const [name, daemon] of this.#daemons) {
      if (!daemon.isRunning) throw new TerminalError(`The node's ${name} has exited:\n${daemon.getOutputTail(15)}`);
    }
  }

  /** Like `waitUntil`, but it fails as soon as a daemon exits, and reports the daemons' logs on a timeout. */
  async waitUntil(check: () => unknown): Promise<void> {
    try {
      await waitUntil(() => {
        this.assertHealthy();
        return check();
      }, { seconds: 120 });
    } catch (cause) {
      if (cause instanceof TerminalError) throw cause;
      const logs = Array.from(this.#daemons, ([name, daemon]) => `--- ${name}\n${daemon.getOutputTail(10)}`);
      throw new Error(`Timed out waiting for the node\n${logs.join("\n")}`, { cause });
    }
  }

  /** Forwards `localPort` on this machine's loopback interface to `nodePort` on the node's. */
  forwardPort(localPort: number, nodePort: number): Disposable {
    return forwardPort(this.#socketPath, localPort, nodePort);
  }

  /** Returns a loopback URL for the HTTP server at `nodePort`, valid until the node stops. */
  exposeHttpPort(nodePort: number): string {
    const localPort = findFreePort();
    this.#stack.use(this.forwardPort(localPort, nodePort));
    return `http://127.0.0.1:${localPort}`;
  }

  /** Writes a file into `directory`, an object as JSON, and returns its path. */
  writeFile(name: string, content: string | object): string {
    const path = join(this.directory, name);
    Deno.mkdirSync(dirname(path), { recursive: true });
    Deno.writeTextFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
    return path;
  }

  /** Kills every process on the node. */
  async kill(): Promise<void> {
    await this.#unshare?.[Symbol.asyncDispose]();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.kill();
    await this.#stack.disposeAsync();
  }
}
