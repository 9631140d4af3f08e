/** Tests the reflector and its client against a scripted server that fails in each known way. */
import assert from "../support/assert.ts";
import { Reflector } from "../../lib/cache/reflector.ts";
import { Store } from "../../lib/cache/store.ts";
import { Client } from "../../lib/kube/client.ts";
import { ApiError } from "../../lib/kube/errors.ts";
import { DNSEndpoint, Service } from "../../lib/kube/kinds.ts";
import { Transport } from "../../lib/kube/transport.ts";
import { silentLog } from "../support/log.ts";
import { FakeClock } from "../support/clock.ts";
import { type Json, sleep, waitUntil } from "../support/mod.ts";

const buildItem = (name: string, version: number) => ({
  metadata: { namespace: "ns", name, uid: name, resourceVersion: `${version}` },
});
const createListResponse = (version: number, items: Json[], next?: string) =>
  Response.json({ metadata: { resourceVersion: `${version}`, continue: next }, items });
const createStatusResponse = (code: number, headers = {}) =>
  Response.json({ kind: "Status", code, message: "no" }, { status: code, headers });
const formatEvent = (type: string, object: Json) => `${JSON.stringify({ type, object })}\n`;
const createIdleResponse = () =>
  new Response(new ReadableStream({ start: (stream) => stream.enqueue(Uint8Array.of(10)) }));

/** Runs a reflector against a server that returns `responses` in order. Resolves after one further request. */
async function runReflector(responses: Response[], { watchSeconds = 30, kind = Service as Json } = {}) {
  const requests: string[] = [];
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, ({ url }) => {
    const { pathname, searchParams: query } = new URL(url);
    if (query.has("watch")) requests.push(`watch ${query.get("resourceVersion")}`);
    else {
      requests.push(
        query.has("limit") ? `list ${query.get("limit")} ${query.get("continue") ?? ""}`.trim() : pathname,
      );
    }
    return responses[requests.length - 1] ?? (query.has("watch") ? createIdleResponse() : createStatusResponse(503));
  });
  const cluster = { name: "", server: `http://127.0.0.1:${server.addr.port}`, skipTLSVerify: false };
  const client = new Client(new Transport({ cluster, user: { name: "" }, namespace: "", inCluster: false }));
  const store = new Store(kind);
  const stop = new AbortController();
  const running = new Reflector(store, "", { client, log: silentLog, watchSeconds }).run(stop.signal);
  await waitUntil(() => requests.length > responses.length);
  stop.abort();
  await running;
  await client.transport.close();
  await server.shutdown();
  return { requests, store, names: store.values().map(({ metadata }) => metadata.name) };
}

Deno.test("a list is paged, and the watch starts from the list's version and resumes from a bookmark", async () => {
  const events = formatEvent("ADDED", buildItem("c", 8)) + formatEvent("DELETED", buildItem("a", 9)) +
    formatEvent("BOOKMARK", buildItem("", 12));
  const { requests, names, store } = await runReflector([
    createListResponse(7, [buildItem("a", 1)], "more"),
    createListResponse(7, [buildItem("b", 2)]),
    new Response(events),
  ]);
  assert.deepEqual([requests, names], [["list 20", "list 500 more", "watch 7", "watch 12"], ["b", "c"]]);
  assert.equal(store.get("ns/b")?.kind, "Service");
});

Deno.test("an expired version causes a relist, whether it is reported as an HTTP status or as an event", async () => {
  const expired = new Response(formatEvent("ERROR", { kind: "Status", code: 410 }));
  const { requests, names } = await runReflector([
    createListResponse(1, [buildItem("a", 1)]),
    createStatusResponse(410),
    createListResponse(2, []),
    expired,
    createListResponse(3, [buildItem("b", 3)]),
  ]);
  assert.deepEqual([requests, names], [["list 20", "watch 1", "list 20", "watch 2", "list 20", "watch 3"], ["b"]]);
});

Deno.test("when a continue token expires, the pages are dropped and the list is requested unpaginated", async () => {
  const { requests, names } = await runReflector([
    createListResponse(1, [buildItem("a", 1)], "more"),
    createStatusResponse(410),
    createListResponse(2, [buildItem("b", 2)]),
  ]);
  assert.deepEqual([requests, names], [["list 20", "list 500 more", "list 0", "watch 2"], ["b"]]);
});

Deno.test("large objects are requested in small pages, and a page that times out is requested again", async () => {
  const large = { ...buildItem("a", 1), spec: { text: "x".repeat(300_000) } };
  const { requests } = await runReflector([
    createStatusResponse(504),
    createListResponse(1, [large], "more"),
    createListResponse(1, []),
  ]);
  assert.deepEqual(requests, ["list 20", "list 20", "list 2 more", "watch 1"]);
});

Deno.test("events are decoded across chunk boundaries, and a truncated or malformed line restarts the watch", async () => {
  const bytes = new TextEncoder().encode(
    formatEvent("ADDED", buildItem("æøå😀", 2)) + formatEvent("ADDED", buildItem("cut", 3)).slice(0, 30),
  );
  const slowStream = ReadableStream.from(async function* () {
    for (let i = 0; i < bytes.length; i += 3) yield await sleep(1, bytes.slice(i, i + 3));
  }());
  const malformed = new Response(`not json\n${formatEvent("ADDED", buildItem("after", 4))}`);
  const { requests, names } = await runReflector([createListResponse(1, []), new Response(slowStream), malformed]);
  assert.deepEqual([requests, names], [["list 20", "watch 1", "watch 2", "watch 2"], ["æøå😀"]]);
});

Deno.test("a throttled request is retried, and other errors resume the watch from its last version", async () => {
  const failed = new Response(formatEvent("ERROR", { kind: "Status", code: 500 }));
  const { requests } = await runReflector([
    createStatusResponse(429, { "Retry-After": "0" }),
    createListResponse(1, []),
    failed,
  ]);
  assert.deepEqual(requests, ["list 20", "list 20", "watch 1", "watch 1"]);
});

Deno.test("a 404 that discovery does not confirm is attributed to a gateway, and the objects are retained", async () => {
  const createGroupsResponse = () =>
    Response.json({ groups: [{ versions: [{ groupVersion: DNSEndpoint.apiVersion }] }] });
  const getOutcome = async (kind: Json, ...discovery: Response[]) => {
    const { store, names } = await runReflector([
      createListResponse(1, [buildItem("a", 1)]),
      createStatusResponse(404),
      createStatusResponse(404),
      ...discovery,
    ], { kind });
    return [store.availability, names];
  };
  const createResourcesResponse = (name: string) => Response.json({ resources: [{ name }] });
  assert.deepEqual(
    await Promise.all([
      getOutcome(Service),
      getOutcome(DNSEndpoint, createStatusResponse(404)),
      getOutcome(DNSEndpoint, createGroupsResponse(), createResourcesResponse("dnsendpoints")),
      getOutcome(DNSEndpoint, createGroupsResponse(), createResourcesResponse("others")),
      getOutcome(DNSEndpoint, Response.json({ groups: [] })),
      getOutcome(DNSEndpoint, createStatusResponse(403)),
    ]),
    [...Array(3).fill(["ready", ["a"]]), ...Array(3).fill(["absent", []])],
  );
});

Deno.test("a kind that stays absent costs one request each time", async () => {
  const { requests } = await runReflector([
    createStatusResponse(404),
    Response.json({ groups: [] }),
    createStatusResponse(404),
  ], {
    kind: DNSEndpoint,
  });
  assert.deepEqual(requests, ["list 20", "/apis", "list 20", "list 20"]);
});

Deno.test("an idle connection is closed after its deadline, and the store is stale until it is relisted", async () => {
  const { requests, store } = await runReflector([createListResponse(1, []), createIdleResponse()], {
    watchSeconds: 0.5,
  });
  assert.deepEqual([requests, store.stale], [["list 20", "watch 1", "list 20"], true]);
});

const createDelayedResponse = (ms: number, text = "\n") =>
  new Response(ReadableStream.from(async function* () {
    yield await sleep(ms, new TextEncoder().encode(text));
  }()));

Deno.test("a server that was restored to an earlier version is listed again", async () => {
  const responses = [
    createListResponse(90, [buildItem("lost", 90)]),
    createDelayedResponse(2500),
    createListResponse(5, []),
    createListResponse(5, [buildItem("old", 5)]),
  ];
  const { requests, names } = await runReflector(responses, { watchSeconds: 0.5 });
  assert.deepEqual([requests, names], [["list 20", "watch 90", "list 1", "list 20", "watch 5"], ["old"]]);
});

Deno.test("a watch that ends on time is resumed, and one that the server ends early leads to a list", async () => {
  const createResponses = () => [
    createListResponse(1, []),
    createDelayedResponse(3500, formatEvent("ADDED", buildItem("a", 2))),
  ];
  const [onTime, early] = await Promise.all([
    runReflector(createResponses(), { watchSeconds: 0.5 }),
    runReflector(createResponses()),
  ]);
  assert.deepEqual([onTime.requests.at(-1), onTime.store.stale], ["watch 2", false]);
  assert.deepEqual([early.requests.at(-1), early.store.stale], ["list 20", true]);
});

Deno.test("a list that contradicts the watch is a restore, and replaces other content under the same version", () => {
  const detectsRestore = (version: number, ...items: Json[]) => {
    const store = new Store<Json>(Service);
    store.beginList("")([buildItem("a", 5)] as Json, "10");
    let restored = false;
    store.beginList("", () => restored = true)(items, `${version}`);
    assert.deepEqual(store.values(), items);
    return restored;
  };
  assert.deepEqual(
    [
      detectsRestore(20, buildItem("a", 5), buildItem("b", 11)),
      detectsRestore(20, buildItem("a", 15)),
      detectsRestore(20),
    ],
    [false, false, false],
  );
  assert.deepEqual(
    [
      detectsRestore(9, buildItem("a", 5)),
      detectsRestore(20, buildItem("a", 4)),
      detectsRestore(20, buildItem("a", 5), buildItem("b", 8)),
      detectsRestore(20, { ...buildItem("a", 5), spec: {} }),
    ],
    [true, true, true, true],
  );
});

Deno.test("a watch that receives no response for ten timeouts is stalled", async () => {
  const clock = new FakeClock();
  const fail = () => Promise.reject(new Error("down"));
  const reflector = new Reflector(new Store(Service), "", {
    client: { list: fail, listPage: fail, watch: fail },
    log: silentLog,
    watchSeconds: 3,
    clock,
  });
  const stop = new AbortController();
  const running = reflector.run(stop.signal);
  await clock.advance(29_000);
  assert(!reflector.isStalled);
  await clock.advance(2000);
  assert(reflector.isStalled);
  stop.abort();
  await running;
});

Deno.test("a forbidden kind that is not required is retried quickly at first, and then rarely", async () => {
  const clock = new FakeClock();
  let attempts = 0;
  const reject = () => (attempts++, Promise.reject(new ApiError(403, "forbidden")));
  const reflector = new Reflector(new Store(Service), "", {
    client: { list: reject, listPage: reject, watch: reject },
    log: silentLog,
    watchSeconds: 30,
    forbiddenWarning: "Portico works without them",
    clock,
  });
  const stop = new AbortController();
  const running = reflector.run(stop.signal);
  await clock.advance(1000);
  assert(attempts >= 3, `${attempts} attempts in the first second`);
  await clock.advance(299_000);
  assert(attempts <= 20, `${attempts} attempts in five minutes`);
  stop.abort();
  await running;
});
