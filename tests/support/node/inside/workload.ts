/**
 * The test workload: an HTTP server that exits immediately on SIGTERM. `/ready` always responds with 200.
 *
 * | Variable | Default | Effect |
 * |---|---|---|
 * | `VERSION` | `v1` | The response body |
 * | `PORT` | 8080 | The port to listen on |
 * | `STATUS` | 200 | The status of every path but `/ready` |
 * | `START_DELAY` | 0 | Seconds before it listens |
 * | `CRASH_AFTER` | | Seconds before it prints `LOG-MARKER` and exits. With 0 it never listens |
 * | `EXIT_CODE` | 1 | The exit code after `CRASH_AFTER` |
 */
const { VERSION = "v1", PORT = 8080, STATUS = 200, START_DELAY = 0, CRASH_AFTER, EXIT_CODE = 1 } = Deno.env.toObject();

function crash(): never {
  console.log("LOG-MARKER");
  console.error("LOG-MARKER");
  Deno.exit(Number(EXIT_CODE));
}

function handleRequest({ url }: Request): Response {
  return new Response(VERSION, { status: new URL(url).pathname === "/ready" ? 200 : Number(STATUS) });
}

// The kernel does not apply a signal's default action to PID 1.
Deno.addSignalListener("SIGTERM", () => Deno.exit(0));
if (CRASH_AFTER === "0") crash();
if (CRASH_AFTER) setTimeout(crash, Number(CRASH_AFTER) * 1000);
setTimeout(() => Deno.serve({ port: Number(PORT) }, handleRequest), Number(START_DELAY) * 1000);
