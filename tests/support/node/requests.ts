/** The test process's interface to the request loops, which run in the node's agent. */
import assert from "../assert.ts";
import { waitUntil } from "../wait.ts";
import type { AgentProcedures } from "./inside/agent.ts";
import type { Endpoint, LoopStatus, RequestCounts } from "./inside/request_loop.ts";

/** One second of requests. */
const MIN_REQUEST_COUNT = 20;

export class AgentClient {
  constructor(private readonly url: string) {}

  async call<Name extends keyof AgentProcedures>(
    name: Name,
    argument: Parameters<AgentProcedures[Name]>[0],
  ): Promise<Awaited<ReturnType<AgentProcedures[Name]>>> {
    const response = await fetch(`${this.url}/${name}`, { method: "POST", body: JSON.stringify(argument) });
    if (!response.ok) throw new Error(`The agent's ${name} failed: ${await response.text()}`);
    return response.json();
  }
}

function extractCounts({ state, counts }: LoopStatus): RequestCounts {
  if (state === "expired") throw new Error(`The request loop reached its time limit: ${JSON.stringify(counts)}`);
  return counts;
}

/** A running request loop. */
export class Requests implements AsyncDisposable {
  #finalStatus: Promise<LoopStatus> | undefined;

  private constructor(private readonly agent: AgentClient, private readonly index: number) {}

  /** Resolves once requests succeed consecutively. The earlier ones are not counted. */
  static async start(agent: AgentClient, endpoint: Endpoint): Promise<Requests> {
    const requests = new Requests(agent, await agent.call("startLoop", endpoint));
    try {
      await waitUntil(async () => {
        const { state, counts } = await agent.call("getLoopStatus", requests.index);
        const target = endpoint.tls?.host ?? `${endpoint.address}:${endpoint.port}`;
        assert(state === "counting", `Requests to ${target} do not succeed: ${JSON.stringify(counts.outcomes)}`);
      });
      return requests;
    } catch (error) {
      await requests[Symbol.asyncDispose]();
      throw error;
    }
  }

  async getCounts(): Promise<RequestCounts> {
    return extractCounts(await this.agent.call("getLoopStatus", this.index));
  }

  /** Waits for the requests in flight, and resolves to the final counts. */
  async stop(): Promise<RequestCounts> {
    return extractCounts(await this.#stopLoop());
  }

  #stopLoop(): Promise<LoopStatus> {
    return this.#finalStatus ??= this.agent.call("stopLoop", this.index);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#stopLoop();
  }
}

/** Fails if a request failed, or if there were too few requests to detect an outage. */
export function assertNoFailedRequests({ total, failed, outcomes }: RequestCounts): void {
  assert(failed === 0, `${failed} of ${total} requests failed: ${JSON.stringify(outcomes)}`);
  assert(total >= MIN_REQUEST_COUNT, `Expected at least ${MIN_REQUEST_COUNT} requests, but counted ${total}`);
}
