import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import * as fc from "fast-check";
import { Client } from "../../../controllers/ngrok/api/client.ts";
import { NgrokError } from "../../../controllers/ngrok/api/errors.ts";
import { CollectionCache } from "../../../controllers/ngrok/api/collection_cache.ts";
import { RateLimiter } from "../../../controllers/ngrok/api/rate_limiter.ts";
import { ENDPOINTS, POLICIES, type Policy } from "../../../controllers/ngrok/api/resources.ts";
import { options } from "../../../controllers/ngrok/options.ts";
import { Metrics } from "../../../lib/telemetry/metrics.ts";
import { FakeClock } from "../../support/clock.ts";
import { type Json, test } from "../../support/mod.ts";
import { FakeNgrok, NgrokApiError } from "../../support/ngrok/mod.ts";

const leaderContext = { signal: new AbortController().signal, assertLeader() {} };
const CREATE_REQUEST = { method: "POST", path: POLICIES.path, body: {} } as const;

function createClient(ngrok: Pick<FakeNgrok, "url" | "key">, settings: Json = {}): Client {
  const log: Json = { info() {}, warn() {} };
  const defaults = { apiUrl: ngrok.url, ngrokApiKey: ngrok.key, ngrokRateLimit: 100_000, ngrokTimeout: 60_000 };
  return new Client({ ...defaults, ...settings }, { log, metrics: new Metrics() });
}

test("every page is read, and the API key never follows next_page_uri or a redirect to another host", async () => {
  await using ngrok = new FakeNgrok();
  await using other = new FakeNgrok();
  const ids = Array.from({ length: 250 }, () => ngrok.sendDashboardRequest("POST", POLICIES.path, {}).id).reverse();
  for (const origin of [ngrok.url, "", other.url, other.url.replace("http:", "")]) {
    ngrok.origin = origin;
    assert.deepEqual((await createClient(ngrok).list(POLICIES, leaderContext)).map(({ id }) => id), ids);
  }
  assert.equal(ngrok.calls.length, 12);
  ngrok.intercept = () => Response.redirect(other.url + POLICIES.path, 307);
  await assert.rejects(createClient(ngrok).list(POLICIES, leaderContext), /HTTP 307/);
  assert.deepEqual(other.calls, []);
});

test("an unparsable response or a repeated page is an error, not a truncated list", async () => {
  await using ngrok = new FakeNgrok();
  const responseBodies = [
    "<html>",
    "{}",
    '{"ip_policies":[{}]}',
    '{"ip_policies":[],"next_page_uri":"/ip_policies?limit=100"}',
  ];
  for (const responseBody of responseBodies) {
    ngrok.intercept = () => new Response(responseBody);
    await assert.rejects(createClient(ngrok).list(POLICIES, leaderContext), NgrokError, responseBody);
  }
});

test("a request that hangs times out with an unknown outcome", async () => {
  await using ngrok = new FakeNgrok();
  ngrok.intercept = () => new Promise(() => {});
  const pendingWrite = createClient(ngrok, { ngrokTimeout: 100 }).write(POLICIES, CREATE_REQUEST, leaderContext);
  await assert.rejects(pendingWrite, {
    message: /No response from .* in 0.1 s/,
    isRejected: false,
    retryPolicy: "wait",
  });
});

test("a POST has a Content-Length, and is not resent automatically if its connection breaks", async () => {
  const lengths: unknown[] = [];
  const server = createServer((request, response) => {
    lengths.push(request.headers["transfer-encoding"] ?? request.headers["content-length"]);
    request.resume().on("end", () => lengths.length === 2 ? request.socket.end() : response.end('{"id":"ipp_1"}'));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    const client = createClient({ url: `http://127.0.0.1:${(server.address() as Json).port}`, key: "key" });
    await client.write(POLICIES, { ...CREATE_REQUEST, body: { description: "é".repeat(100_000) } }, leaderContext);
    await assert.rejects(client.write(POLICIES, CREATE_REQUEST, leaderContext), {
      message: /No response/,
      isRejected: false,
    });
    assert.deepEqual(lengths, ["200018", "2"]);
  } finally {
    server.close().closeAllConnections();
  }
});

test("a private key in ngrok's response is redacted from the error", async () => {
  await using ngrok = new FakeNgrok();
  ngrok.intercept = () => Promise.reject(new NgrokApiError(2201, "Bad key -----BEGIN EC PRIVATE KEY-----\nsecret"));
  await assert.rejects(createClient(ngrok).write(POLICIES, CREATE_REQUEST, leaderContext), {
    message: "HTTP 400: Bad key [a private key]",
  });
});

test("a rate-limited request pauses for a minute or for Retry-After, and a list resumes at the same page", async () => {
  await using ngrok = new FakeNgrok({ rateLimit: 1 });
  await createClient(ngrok).write(POLICIES, CREATE_REQUEST, leaderContext);
  const error: NgrokError = await createClient(ngrok).write(POLICIES, CREATE_REQUEST, leaderContext).catch((error) =>
    error
  );
  assert.deepEqual([error.details.code, error.getRetryDelayMs(1)], [226, 60_000]);

  Object.assign(ngrok, { rateLimit: 100, pageSize: 1 }).sendDashboardRequest("POST", POLICIES.path, {});
  ngrok.calls.length = 0;
  const isThrottled = () => new Response("", { status: 429, headers: { "retry-after": "1" } });
  ngrok.intercept = (_, proceed) => ngrok.calls.length === 2 ? isThrottled() : proceed();
  assert.equal((await createClient(ngrok).list(POLICIES, leaderContext)).length, 2);
  const [, rejected, repeated] = ngrok.calls;
  assert.equal(repeated!.path, rejected!.path);
  assert(repeated!.at - rejected!.at >= 1000);
});

test("the retry policy depends on the error code, not on the HTTP status", async () => {
  await using ngrok = new FakeNgrok();
  const codesByRetryPolicy = {
    pause: [225, 226, 432, 7071],
    wait: [7117, 18006, 7122, 7132, 18009, 18016, 18017, 413, 446, 511, 512, 1408],
    slow: [
      200,
      208,
      220,
      247,
      7008,
      7196,
      414,
      417,
      430,
      7118,
      401,
      1410,
      18008,
      229,
      2216,
      7007,
      228,
      7072,
      18002,
      99999,
    ],
    invalid: [1406, 1409, 1413, 1422, 224, 7025, 7062, 7104, 7116, 18001, 18023, 2200, 2207, 2230, 2235, 2236],
  };
  for (const [retryPolicy, codes] of Object.entries(codesByRetryPolicy)) {
    for (const code of codes) {
      ngrok.intercept = () => Promise.reject(new NgrokApiError(code, "No", 400 + code % 2 * 3));
      await assert.rejects(
        createClient(ngrok).write(POLICIES, CREATE_REQUEST, leaderContext),
        { retryPolicy },
        String(code),
      );
    }
  }
});

test("the default rate limit sends fewer than 120 requests in any minute, for any arrivals and pauses", async () => {
  const requestsPerMinute = options.ngrokRateLimit.parse([], "flag");
  const bursts = fc.array(fc.tuple(fc.nat(70_000), fc.nat(130), fc.boolean()), { minLength: 1, maxLength: 3 });
  await fc.assert(
    fc.asyncProperty(bursts, async (arrivals) => {
      const clock = new FakeClock();
      const rateLimiter = new RateLimiter(requestsPerMinute, clock);
      const times: number[] = [];
      const sendRequests = () =>
        rateLimiter.run(
          leaderContext.signal,
          { namespace: "a", isHighPriority: false },
          () => Promise.resolve(times.push(clock.now())),
        );
      const requests = Array.from({ length: 120 }, sendRequests);
      for (const [gapMs, count, isThrottled] of arrivals) {
        await clock.advance(gapMs);
        const sentCount = times.length;
        if (isThrottled) rateLimiter.pause(60_000);
        requests.push(...Array.from({ length: count }, sendRequests));
        await clock.advance(59_999);
        assert(!isThrottled || times.length === sentCount, "A request was sent during a pause");
      }
      await clock.advance(600_000);
      await Promise.all(requests);
      times.slice(requestsPerMinute + 1).forEach((time, index) => assert(time - times[index]! >= 60_000));
      assert(requestsPerMinute + 1 < 120);
    }),
    { seed: 1, numRuns: 2 },
  );
});

test("namespaces are served round-robin, and high-priority requests go first without starving the others", async () => {
  const clock = new FakeClock();
  const rateLimiter = new RateLimiter(110, clock);
  let order = "";
  const sendRequests = (namespace: string, isHighPriority: boolean, count: number) =>
    Array.from(
      { length: count },
      () =>
        rateLimiter.run(leaderContext.signal, { namespace, isHighPriority }, () => Promise.resolve(order += namespace)),
    );
  rateLimiter.pause(1000);
  const requests = [
    sendRequests("a", false, 5),
    sendRequests("b", false, 2),
    sendRequests("X", true, 4),
    sendRequests("Y", true, 1),
  ];
  await clock.advance(60_000);
  await Promise.all(requests.flat());
  assert.equal(order, "XYXaXXbabaaa");
});

test("an endpoint is identified by its url, and a marked endpoint without one fails the list", async () => {
  await using ngrok = new FakeNgrok();
  const marked = { id: "ep_1", type: "cloud", metadata: '{"portico-owner":"uid"}' };
  const listItems = (endpoint: Json) => {
    ngrok.intercept = () => Response.json({ endpoints: [endpoint] });
    return createClient(ngrok).list(ENDPOINTS, leaderContext);
  };
  for (const url of ["tls://*.Example.com", "tls://*.example.com:443"]) {
    assert.equal((await listItems({ ...marked, url }))[0]!.url, "tls://*.example.com:443");
  }
  await assert.rejects(listItems(marked), /Cannot parse ngrok's response at 0.url/);
  await assert.rejects(listItems({ ...marked, url: "tls://a.example.com", type: null }), /at 0.type/);
  assert.equal((await listItems({ id: "ep_2" })).length, 1);
});

function createCacheWithManualResponses() {
  const lists: PromiseWithResolvers<Policy[]>[] = [];
  const listItems = () => lists[lists.push(Promise.withResolvers()) - 1]!.promise;
  const cache = new CollectionCache({ ...POLICIES, getIndexKeys: () => ["all"] }, listItems, () => {});
  const buildPolicy = (id: string, description = "") => ({ id, description, uri: "", metadata: "" });
  return { lists, cache, buildPolicy };
}

test("a list that runs concurrently with writes overwrites none of them", async () => {
  const { lists, cache, buildPolicy } = createCacheWithManualResponses();
  const pendingLoads = Promise.all([cache.ensureFresh("a"), cache.ensureFresh("b")]);
  cache.recordWrite("created", buildPolicy("created"));
  cache.recordWrite("edited", buildPolicy("edited", "new"));
  cache.recordWrite("deleted", undefined);
  lists[0]!.resolve([buildPolicy("edited", "old"), buildPolicy("deleted"), buildPolicy("other")]);
  await pendingLoads;
  assert.deepEqual(cache.find("all"), [buildPolicy("created"), buildPolicy("edited", "new"), buildPolicy("other")]);
  assert.equal(lists.length, 1);
});

test("after a lost response, only the owner of the write waits for a later list", async () => {
  const { lists, cache, buildPolicy } = createCacheWithManualResponses();
  const earlyLoad = cache.ensureFresh("other-owner");
  // The clock must advance, so that the first list starts strictly before the uncertain write.
  await new Promise((resolve) => setTimeout(resolve, 5));
  cache.recordUncertainWrite("owner", 0);
  const observedItems = cache.ensureFresh("owner").then(() => cache.find("all"));
  lists[0]!.resolve([]);
  await earlyLoad;
  await cache.ensureFresh("other-owner");
  lists[1]!.resolve([buildPolicy("landed")]);
  assert.deepEqual(await observedItems, [buildPolicy("landed")]);
});

test("the API URL is reduced to its origin, and errors quote neither it nor the API key", () => {
  assert.equal(options.apiUrl.parse([" HTTP://127.0.0.1:9/v1/ "], "flag"), "http://127.0.0.1:9");
  assert.equal(options.ngrokApiKey.parse(["secret\r\n"], "variable"), "secret");
  const omitsSecret = (error: Error) => !error.message.includes("secret");
  assert.throws(() => options.apiUrl.parse(["http://me:secret@127.0.0.1:9"], "flag"), omitsSecret);
  assert.throws(() => options.ngrokApiKey.parse(["secret\nkey"], "variable"), omitsSecret);
});
