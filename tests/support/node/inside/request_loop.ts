/** Sends requests to addresses on the node, and counts them by outcome. */
import http from "node:http";
import https from "node:https";
import { BlockList } from "node:net";
import { text } from "node:stream/consumers";
import { NODE_ADDRESS, SERVICE_CIDR } from "../addresses.ts";

const INTERVAL_MS = 50;
const REQUEST_TIMEOUT_MS = 5000;
const MAX_DURATION_MS = 15 * 60_000;
const MAX_REQUEST_COUNT = MAX_DURATION_MS / INTERVAL_MS;
/** Counting starts after this many consecutive successes. */
const WARM_UP_REQUEST_COUNT = 20;

const allowedAddresses = new BlockList();
const [serviceNetwork, prefixLength] = SERVICE_CIDR.split("/");
allowedAddresses.addSubnet(serviceNetwork!, Number(prefixLength));
allowedAddresses.addAddress(NODE_ADDRESS);

export interface Endpoint {
  address: string;
  port: number;
  path: string;
  /** Selects HTTPS, with a certificate that must be valid for `host` under `ca`. */
  tls?: { host: string; ca: string };
}

export interface RequestCounts {
  total: number;
  /** The number of requests without a 2xx response. */
  failed: number;
  /** Keys are a 2xx status with the first line of the body (`200 v1`), another status, an error code or `timeout`. */
  outcomes: Record<string, number>;
}

export interface LoopStatus {
  state: "warming-up" | "counting" | "expired";
  counts: RequestCounts;
}

export function assertAllowedEndpoint({ address }: Endpoint): void {
  if (!allowedAddresses.check(address)) throw new Error(`Address "${address}" is not on the node`);
}

/** Resolves to the outcome. Without `agent`, the request uses a new connection. It is never retried. */
export function sendRequest(
  { address, port, path, tls }: Endpoint,
  agent: https.Agent | false = false,
): Promise<string> {
  const { promise, resolve } = Promise.withResolvers<string>();
  const onError = (error: NodeJS.ErrnoException): void => resolve(error.code ?? error.message);
  const tlsOptions = tls && { servername: tls.host, ca: tls.ca, headers: { host: tls.host } };
  const request = (tls ? https : http).get({ host: address, port, path, agent, ...tlsOptions }, (response) => {
    const status = String(response.statusCode);
    text(response).then(
      (body) => resolve(status.startsWith("2") ? `${status} ${body.split("\n")[0]!.slice(0, 60)}`.trim() : status),
      onError,
    );
  }).on("error", onError);
  const timer = setTimeout(() => {
    resolve("timeout");
    request.destroy();
  }, REQUEST_TIMEOUT_MS);
  return promise.finally(() => clearTimeout(timer));
}

/** Sends at a fixed rate, so that a slow response does not reduce the number of requests during an outage. */
export class RequestLoop {
  readonly status: LoopStatus = { state: "warming-up", counts: { total: 0, failed: 0, outcomes: {} } };
  readonly #pending = new Set<Promise<void>>();
  readonly #deadline = performance.now() + MAX_DURATION_MS;
  readonly #timer = setInterval(() => this.#sendNext(), INTERVAL_MS);
  readonly #agent: https.Agent | false;
  #sentCount = 0;
  #consecutiveSuccessCount = 0;

  constructor(private readonly endpoint: Endpoint) {
    this.#agent = endpoint.tls ? new https.Agent({ keepAlive: true }) : false;
  }

  #sendNext(): void {
    if (++this.#sentCount > MAX_REQUEST_COUNT || performance.now() > this.#deadline) {
      this.status.state = "expired";
      return clearInterval(this.#timer);
    }
    const stateAtStart = this.status.state;
    const pending = sendRequest(this.endpoint, this.#agent).then((outcome) => {
      this.#pending.delete(pending);
      if (stateAtStart === this.status.state) this.#recordOutcome(outcome);
    });
    this.#pending.add(pending);
  }

  #recordOutcome(outcome: string): void {
    const { counts, state } = this.status;
    const isSuccess = /^2\d\d\b/.test(outcome);
    counts.total++;
    if (!isSuccess) counts.failed++;
    counts.outcomes[outcome] = (counts.outcomes[outcome] ?? 0) + 1;
    this.#consecutiveSuccessCount = isSuccess ? this.#consecutiveSuccessCount + 1 : 0;
    if (state === "warming-up" && this.#consecutiveSuccessCount === WARM_UP_REQUEST_COUNT) {
      Object.assign(this.status, { state: "counting", counts: { total: 0, failed: 0, outcomes: {} } });
    }
  }

  /** Stops sending, and waits for the requests in flight. */
  async stop(): Promise<LoopStatus> {
    clearInterval(this.#timer);
    await Promise.all(this.#pending);
    if (this.#agent) this.#agent.destroy();
    return this.status;
  }
}
