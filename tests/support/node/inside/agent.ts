/**
 * The first program on the node. It sets up the namespaces, and then serves the relay and the request loops.
 *
 * Usage: `agent.ts PARENT_MOUNT_NAMESPACE SOCKET_PATH`
 */
import { AGENT_PORT } from "../addresses.ts";
import { serveRelay } from "../relay.ts";
import { isolateNode } from "./isolate.ts";
import { assertAllowedEndpoint, type Endpoint, type LoopStatus, RequestLoop, sendRequest } from "./request_loop.ts";

const loops: RequestLoop[] = [];

/** Each is called with `POST /NAME`, with its argument and its result as JSON. */
const procedures = {
  sendRequest(endpoint: Endpoint): Promise<string> {
    assertAllowedEndpoint(endpoint);
    return sendRequest(endpoint);
  },
  startLoop(endpoint: Endpoint): number {
    assertAllowedEndpoint(endpoint);
    return loops.push(new RequestLoop(endpoint)) - 1;
  },
  getLoopStatus: (index: number): LoopStatus => loops[index]!.status,
  stopLoop: (index: number): Promise<LoopStatus> => loops[index]!.stop(),
};

export type AgentProcedures = typeof procedures;

const [parentMountNamespace, socketPath] = Deno.args;
isolateNode(parentMountNamespace!);
Deno.serve({
  hostname: "127.0.0.1",
  port: AGENT_PORT,
  onError: (error) => new Response(String(error), { status: 500 }),
}, async (request) => {
  const name = new URL(request.url).pathname.slice(1) as keyof AgentProcedures;
  return Response.json(await procedures[name](await request.json() as never));
});
await serveRelay(socketPath!);
