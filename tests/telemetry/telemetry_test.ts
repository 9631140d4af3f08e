import assert from "node:assert/strict";
import { createLog } from "../../lib/telemetry/log.ts";
import { createProbeRoutes, serveRoutes } from "../../lib/telemetry/server.ts";
import { silentLog } from "../support/log.ts";
import { findFreePort } from "../support/mod.ts";

Deno.test("user input stays on one log line and has its control characters escaped", () => {
  const hostile = "a\nb\x1b[2J\u009b\u202e%s";
  for (const format of ["text", "json"] as const) {
    const lines: string[] = [];
    const log = createLog({ level: "info", format, write: (line) => lines.push(line) }).with({ object: hostile });
    log.debug("hidden");
    log.warn(hostile);
    assert(lines.length === 1 && /^[ -~]*$/.test(lines[0]!), lines[0]);
    if (format === "json") assert.equal(JSON.parse(lines[0]!).msg, hostile);
  }
});

Deno.test("probes name the failing check, and accept verbose and exclude", async () => {
  const address = { hostname: "127.0.0.1", port: findFreePort() };
  await using _server = serveRoutes(
    address,
    createProbeRoutes({ fine: () => undefined }, { permissions: () => "no" }),
    "--flag",
    silentLog,
  );
  const get = (path: string) =>
    fetch(`http://127.0.0.1:${address.port}${path}`).then(async (response) => [response.status, await response.text()]);
  assert.deepEqual(await get("/healthz?verbose"), [200, "[+]fine ok\ncheck passed\n"]);
  assert.deepEqual(await get("/readyz"), [500, "[-]permissions failed: no\ncheck failed\n"]);
  assert.deepEqual(await get("/readyz?exclude=permissions"), [200, "ok"]);
  assert.throws(() => serveRoutes(address, {}, "--flag", silentLog), /Cannot listen on 127.0.0.1:\d+.*Change --flag/);
});
