/** Child processes and temporary directories that never outlive this process, even after SIGKILL. */
import { createInterface } from "node:readline";
import { Readable } from "node:stream";

/**
 * Starts a shell that runs `script` with `argument` when this process exits. The shell waits on a pipe, which the
 * kernel closes on any exit. Returns a function that cancels the cleanup.
 */
function registerExitCleanup(script: string, argument: string): () => Promise<void> {
  const watchdog = new Deno.Command("sh", {
    args: ["-c", `trap '' INT TERM HUP; read -r _ || { ${script}; }`, "guard", argument],
    stdin: "piped",
    stdout: "null",
    stderr: "null",
  }).spawn();
  watchdog.unref();
  return async () => {
    watchdog.ref();
    watchdog.kill("SIGKILL");
    await watchdog.status;
    await watchdog.stdin.close();
  };
}

export interface TempDir extends AsyncDisposable {
  readonly path: string;
}

export function createTempDir(): TempDir {
  const path = Deno.makeTempDirSync({ prefix: "portico-" });
  const cancelCleanup = registerExitCleanup('sleep 1; rm -rf "$1"', path);
  return {
    path,
    async [Symbol.asyncDispose]() {
      await Deno.remove(path, { recursive: true });
      await cancelCleanup();
    },
  };
}

const PORTS = { first: 10_000, count: 22_000 };
/** Each test file increments its own random offset, so a port that is not yet bound is not returned twice. */
let nextPortOffset = Math.floor(Math.random() * PORTS.count);

/** Returns a free loopback port below the ephemeral range, in which an outgoing connection could bind it first. */
export function findFreePort(): number {
  while (true) {
    const port = PORTS.first + nextPortOffset++ % PORTS.count;
    try {
      Deno.listen({ hostname: "127.0.0.1", port }).close();
      return port;
    } catch (error) {
      if (!(error instanceof Deno.errors.AddrInUse)) throw error;
    }
  }
}

export interface ProcessOptions {
  env?: Record<string, string> | undefined;
  cwd?: string | undefined;
  onLine?: (line: string) => void;
}

/** A long-running child process, which is killed on disposal. */
export class Process implements AsyncDisposable {
  /** The latest lines of standard output and standard error. */
  readonly output: string[] = [];
  /** Resolves to the exit code once all output is read. */
  readonly exited: Promise<number>;
  readonly pid: number;
  isRunning = true;
  readonly #child: Deno.ChildProcess;

  constructor([program, ...args]: readonly string[], { env = {}, cwd = Deno.cwd(), onLine }: ProcessOptions = {}) {
    this.#child = new Deno.Command(program!, { args, env, cwd, stdin: "null", stdout: "piped", stderr: "piped" })
      .spawn();
    this.pid = this.#child.pid;
    const cancelCleanup = registerExitCleanup('kill -9 "$1"', String(this.pid));
    const readLines = async (stream: ReadableStream<Uint8Array>) => {
      for await (const line of createInterface({ input: Readable.from(stream) })) {
        if (this.output.push(line) > 2000) this.output.splice(0, 1000);
        onLine?.(line);
      }
    };
    const reading = Promise.all([readLines(this.#child.stdout), readLines(this.#child.stderr)]);
    this.exited = this.#child.status.then(async ({ code }) => {
      await Promise.all([cancelCleanup(), reading]);
      this.isRunning = false;
      return code;
    });
  }

  getOutputTail(lines = 30): string {
    return this.output.slice(-lines).join("\n");
  }

  signal(signal: Deno.Signal): void {
    try {
      this.#child.kill(signal);
    } catch { /* The process has already exited. */ }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.signal("SIGKILL");
    await this.exited;
  }
}

export interface RunOptions {
  stdin?: string | Uint8Array;
  env?: Record<string, string> | undefined;
  cwd?: string | undefined;
}

export interface RunResult {
  code: number;
  stdout: string;
  stderr: string;
}

/** Runs a command until it exits, and resolves to its exit code and output. */
export async function runProcess([program, ...args]: readonly string[], options: RunOptions = {}): Promise<RunResult> {
  const { stdin = "", env = {}, cwd = Deno.cwd() } = options;
  const child = new Deno.Command(program!, { args, env, cwd, stdin: "piped", stdout: "piped", stderr: "piped" })
    .spawn();
  const cancelCleanup = registerExitCleanup('kill -9 "$1"', String(child.pid));
  // A command may exit without reading its input.
  const stdinWritten = new Blob([stdin as BlobPart]).stream().pipeTo(child.stdin).catch(() => {});
  const { code, stdout, stderr } = await child.output();
  await Promise.all([stdinWritten, cancelCleanup()]);
  return { code, stdout: new TextDecoder().decode(stdout), stderr: new TextDecoder().decode(stderr) };
}

/** Runs a command and resolves to its standard output. Throws unless the exit code is 0. */
export async function runChecked(command: readonly string[], options: RunOptions = {}): Promise<string> {
  const { code, stdout, stderr } = await runProcess(command, options);
  if (code !== 0) throw new Error(`"${command.join(" ")}" exited with code ${code}: ${stderr || stdout}`);
  return stdout;
}
