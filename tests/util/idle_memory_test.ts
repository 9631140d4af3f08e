import assert from "node:assert/strict";
import { RUNTIME_FLAGS } from "../support/bundle.ts";
import { runProcess } from "../support/mod.ts";

const SCRIPT = `
  import { shrinkHeapWhenIdle } from "${import.meta.resolve("../../lib/util/idle_memory.ts")}";
  const getHeapMegabytes = () => Deno.memoryUsage().heapTotal / 2 ** 20;
  globalThis.burst = Array.from({ length: 2_000_000 }, (_, index) => ({ index }));
  const peak = getHeapMegabytes();
  globalThis.burst = undefined;
  const stop = new AbortController();
  void shrinkHeapWhenIdle(stop.signal);
  for (let attempt = 0; attempt < 60 && getHeapMegabytes() > peak / 2; attempt++) {
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
  stop.abort();
  console.log(JSON.stringify([peak, getHeapMegabytes()]));
`;

Deno.test("under the binary's flags, the heap shrinks when the process becomes idle", async () => {
  const flags = RUNTIME_FLAGS.filter((flag) => flag.startsWith("--v8-flags"));
  const { stdout, stderr } = await runProcess([Deno.execPath(), "eval", ...flags, SCRIPT]);
  const [peak, idle] = JSON.parse(stdout || stderr);
  assert(idle < peak / 2, `The heap went from ${peak} MB to ${idle} MB`);
});
