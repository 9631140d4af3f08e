/**
 * The process that `isolation_test.ts` kills. It starts a node with a pod, runs each argument there as a shell script,
 * prints the outputs as a JSON array, and waits.
 */
import { createRef, sleep } from "../support/mod.ts";
import { Node } from "../support/node/node.ts";

await using node = await new Node().start();
const spec = { containers: [{ name: "web", image: "registry.example.com/web:1" }] };
const pod = await node.cluster.create({ ...createRef("Pod", "default", "web"), spec });
await node.cluster.waitFor(pod, ({ status }) => status.phase === "Running");
const results = await Promise.all(Deno.args.map((script) => node.runCommand(["sh", "-c", script])));
console.log(JSON.stringify(results.map(({ stdout, stderr }) => (stdout + stderr).trim())));
await sleep(120_000);
