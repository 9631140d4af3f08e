/** Faults in individual requests, or in all requests for a period. */
import { sleep } from "../../../tests/support/mod.ts";
import type { FaultCase, Trial } from "../case.ts";
import { type Handler, isStateChange, type ProxyRequest } from "../proxy.ts";
import { type Harness, STAGES } from "../harness.ts";

const OUTAGE_MS = 3000;
type Fault = (trial: Trial) => Handler;

/** Returns a key for a request without its resource version and timestamps, which are all that differs in a retry. */
const getRequestSignature = ({ method, url, body }: ProxyRequest) =>
  `${method} ${url} ${body.replace(/"\d[\d:TZ-]*"/g, "")}`;

/**
 * Returns a handler that applies `fault` to the first attempt of each distinct write and to the first read of each
 * object. It stops after `durationMs`, because consecutive failures increase Portico's backoff to minutes.
 */
function failFirstAttempts(fault: Handler, durationMs: number): Handler {
  const [seen, deadline] = [new Set<string>(), performance.now() + durationMs];
  return (request, forward) => {
    const id = getRequestSignature(request);
    if (seen.has(id) || performance.now() > deadline || !(isStateChange(request) || request.verb === "get")) {
      return forward();
    }
    seen.add(id);
    return fault(request, forward);
  };
}

function createFirstAttemptCase(name: string, fault: Fault, quick = false): FaultCase {
  return {
    name,
    quick,
    async run(trial) {
      for (const stage of STAGES) {
        trial.harness.network.fault = failFirstAttempts(fault(trial), trial.quick ? 2000 : 12_000);
        await trial.harness.runStage(stage);
      }
    },
  };
}

/**
 * Returns a case that applies `fault` for `OUTAGE_MS`. With `watches`, it also applies to reads, and open watches are
 * aborted.
 */
function createOutageCase(name: string, fault: Fault, { watches }: { watches: boolean }): FaultCase {
  return {
    name,
    async run(trial) {
      const { harness } = trial;
      for (const stage of STAGES) {
        const handler = fault(trial);
        harness.network.fault = (request, forward) =>
          watches || request.verb === "write" ? handler(request, forward) : forward();
        if (watches) harness.network.watches.forEach((watch) => watch.abort());
        await harness.beginStage(stage);
        await sleep(OUTAGE_MS);
        harness.network.clearFaults();
        await harness.waitForConvergence(stage);
      }
    },
  };
}

const rejectWith = (status: number, headers?: Record<string, string>): Fault => ({ harness }) => (request) =>
  Promise.resolve(harness.network.buildRejection(request, status, headers));

const dropResponse = ({ network }: Harness): Handler => async (_request, forward) => {
  network.faultCount++;
  await forward();
  return undefined;
};

/** Returns a handler that injects a random fault into one in `oneIn` requests, except watches. */
export function injectRandomFaults({ harness, random }: Trial, oneIn = 4): Handler {
  const { network } = harness;
  const faults: Handler[] = [
    dropResponse(harness),
    (request) => Promise.resolve(network.buildRejection(request, 500)),
    (request) => Promise.resolve(network.buildRejection(request, 429, { "retry-after": "1" })),
    (request, forward) => forward().then(() => network.buildRejection(request, 504)),
    (_request, forward) => sleep(random.nextInt(500)).then(forward),
  ];
  return (request, forward) =>
    random.nextInt(oneIn) === 0 && request.verb !== "watch" ? random.pick(faults)(request, forward) : forward();
}

export const cases: FaultCase[] = [
  createFirstAttemptCase(
    "every write is executed and its response is lost",
    ({ harness }) => dropResponse(harness),
    true,
  ),
  createFirstAttemptCase(
    "every write is executed and gets a 500 response",
    ({ harness }) => (request, forward) => forward().then(() => harness.network.buildRejection(request, 500)),
  ),
  createFirstAttemptCase("every write is first rejected with 409", rejectWith(409)),
  createFirstAttemptCase(
    "every write is first rejected with 429 and Retry-After",
    rejectWith(429, { "retry-after": "1" }),
  ),
  createFirstAttemptCase("every write is first rejected with 500", rejectWith(500)),
  createFirstAttemptCase("every write is first rejected with 403", rejectWith(403)),
  createFirstAttemptCase(
    "every write has a delayed request or response",
    ({ harness, random }) => async (_request, forward) => {
      harness.network.faultCount++;
      await sleep(random.pick([0, 700]));
      return forward().finally(() => sleep(random.pick([0, 700])));
    },
  ),
  createFirstAttemptCase("every write first gets a gateway's 404", ({ harness }) => () => {
    harness.network.faultCount++;
    return Promise.resolve({ status: 404, headers: { "content-type": "text/plain" }, body: "404 page not found\n" });
  }),
  createOutageCase("all writes get 500 for a while", rejectWith(500), { watches: false }),
  createOutageCase("all writes get 409 for a while", rejectWith(409), { watches: false }),
  createOutageCase("all requests get 403 for a while", rejectWith(403), { watches: true }),
  createOutageCase("all requests get 429 with no Retry-After for a while", rejectWith(429), { watches: true }),
  {
    name: "one request in four fails, and the user does not wait",
    quick: true,
    async run(trial) {
      const { harness, random } = trial;
      harness.network.fault = injectRandomFaults(trial);
      while (harness.network.faultCount === 0) {
        for (const stage of ["created", "changed", "created", "changed"] as const) {
          await harness.jumpToStage(stage);
          await sleep(random.nextInt(600));
        }
      }
      harness.network.clearFaults();
      await harness.waitForConvergence("changed");
    },
  },
];
