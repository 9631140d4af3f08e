import assert from "node:assert/strict";
import * as fc from "fast-check";
import { defineIndex, Store } from "../../lib/cache/store.ts";
import { getManagerFields, trimObject } from "../../lib/cache/trim.ts";
import { ConfigMap, Service } from "../../lib/kube/kinds.ts";
import { isLaterVersion } from "../../lib/kube/objects.ts";
import type { Json } from "../support/mod.ts";

const buildObject = (version: number, uid = "u1", name = "a", namespace = "ns"): Json => (
  { metadata: { namespace, name, uid, resourceVersion: String(version) } }
);
const getVersion = (object: Json) => object && Number(object.metadata.resourceVersion);

function createStore(namespaces?: string[]) {
  const store = new Store(Service, { namespaces });
  const changes: unknown[] = [];
  store.subscribe({ onChange: (...pair) => changes.push(pair.map(getVersion)) });
  return { store, changes };
}

Deno.test("resource versions are ordered by length, then lexically, and only if they are numeric", () => {
  assert(isLaterVersion("10", "9") && isLaterVersion("90071992547409930", "90071992547409929"));
  assert(!isLaterVersion("9", "10") && !isLaterVersion("b", "a") && !isLaterVersion("5", "5"));
});

Deno.test("a relist reports deleted, changed and recreated objects, and no others", () => {
  const { store, changes } = createStore();
  store.beginList("")([
    buildObject(1, "1", "same"),
    buildObject(2, "2", "changed"),
    buildObject(3, "3", "deleted"),
    buildObject(4, "4", "recreated"),
  ], "4");
  changes.length = 0;
  store.beginList("")(
    [buildObject(1, "1", "same"), buildObject(5, "2", "changed"), buildObject(6, "new", "recreated")],
    "6",
  );
  assert.deepEqual(changes, [[2, 5], [3, undefined], [4, undefined], [undefined, 6]]);
});

Deno.test("a relist of one namespace does not affect the others", () => {
  const { store } = createStore(["ns", "ns2"]);
  store.beginList("ns2")([buildObject(1, "1", "a", "ns2")], "1");
  store.beginList("ns")([], "2");
  assert.deepEqual(store.keys(), ["ns2/a"]);
});

Deno.test("a write during a list survives that list, but not a later one", () => {
  const { store } = createStore();
  const commitList = store.beginList("");
  store.record(buildObject(9));
  commitList([], "5");
  assert.equal(getVersion(store.get("ns/a")), 9);
  store.beginList("")([], "3");
  assert.equal(store.get("ns/a"), undefined);
});

Deno.test("for any interleaving of responses and watch events, reads are monotonic and converge to the server's state", async () => {
  const step = fc.constantFrom(
    "foreign write",
    "foreign delete",
    "own write",
    "own delete",
    "event",
    "event",
    "respond",
    "list",
    "commit",
  );
  const property = fc.property(fc.array(step, { maxLength: 40, size: "max" }), (steps) => {
    const store = new Store(Service);
    let [version, live]: [number, Json] = [1, undefined];
    let events: { version: number; deliver(): void }[] = [];
    let [respond, commit]: ((() => void) | undefined)[] = [];
    let minVersion = 0;
    const write = () => {
      const object = live = buildObject(++version, live?.metadata.uid ?? `uid${version}`);
      events.push({ version, deliver: () => store.observe(object, false) });
    };
    const remove = () => {
      const last = buildObject(++version, live.metadata.uid);
      events.push({ version, deliver: () => store.observe(last, true) });
      live = undefined;
    };
    for (const operation of [...steps, "respond", "commit"]) {
      // The server rejects Portico's write unless the cache has the current version.
      const canWrite = !respond && getVersion(store.get("ns/a")) === getVersion(live);
      if (operation === "foreign write") write();
      if (operation === "foreign delete" && live) remove();
      if (operation === "own write" && canWrite) {
        write();
        const [written, writtenAt] = [live, version];
        respond = () => (store.record(written), minVersion = Math.max(minVersion, writtenAt));
      }
      if (operation === "own delete" && canWrite && live) {
        const deleted = live;
        remove();
        const deletedAt = version;
        respond = () => (store.recordDeletion(deleted), minVersion = Math.max(minVersion, deletedAt));
      }
      if (operation === "event" && !commit) events.shift()?.deliver();
      if (operation === "respond") [respond] = [void respond?.()];
      if (operation === "list" && !commit) {
        const [commitList, items, listedAt] = [store.beginList(""), live ? [live] : [], version];
        commit =
          () => (commitList(items, String(listedAt)), events = events.filter((event) => event.version > listedAt));
      }
      if (operation === "commit") [commit] = [void commit?.()];
      const cached = getVersion(store.get("ns/a"));
      assert(cached === undefined || cached >= minVersion, `read ${cached} after ${minVersion}`);
      minVersion = Math.max(minVersion, cached ?? 0);
    }
    for (const { deliver } of events) deliver();
    assert.equal(getVersion(store.get("ns/a")), getVersion(live));
  });
  await fc.assert(property, { seed: 1, numRuns: 5000 });
});

Deno.test("an index follows changes, and an object for which it throws affects no other", () => {
  const { store } = createStore();
  const byType = defineIndex(Service, (service) => [service.spec!.type!]);
  store.observe({ ...buildObject(1), spec: { type: "old" } }, false);
  store.observe(buildObject(2, "2", "bare"), false);
  assert.equal(store.find(byType, "old").length, 1);
  store.observe({ ...buildObject(3), spec: { type: "new" } }, false);
  assert.deepEqual([store.getIndexValues(byType), store.keys().length], [["new"], 2]);
});

Deno.test("the cache stores no managed fields, no last-applied copy and no body of an on-demand kind", () => {
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "secret", kept: "yes" };
  const managedFields = [{ manager: "kubectl", operation: "Update", fieldsV1: { "f:data": { "f:secret": {} } } }];
  const trimmed = trimObject(
    ConfigMap,
    { metadata: { ...buildObject(1).metadata, annotations, managedFields }, data: { a: "secret" } } as Json,
  );
  assert(!JSON.stringify(trimmed).includes("secret"));
  assert.deepEqual(
    [trimmed.kind, trimmed.metadata.annotations, trimmed.metadata.managers?.[0]?.name],
    ["ConfigMap", {
      kept: "yes",
    }, "kubectl"],
  );
});

Deno.test("children that differ in name and owner share one field summary, from which each one's fields are restored", () => {
  const children = ["web", "f"].map((name) => {
    const fieldsV1 = {
      "f:metadata": { "f:ownerReferences": { [`k:{"uid":"owner-${name}"}`]: {} } },
      "f:spec": { "f:ports": { [`k:{"name":"${name}"}`]: {} } },
    };
    const metadata = {
      ...buildObject(1, name, name).metadata,
      annotations: { "portico/applied": name },
      ownerReferences: [{ controller: true, uid: `owner-${name}` }],
      managedFields: [{ manager: "portico", operation: "Apply", fieldsV1 }],
    };
    const cached = trimObject(Service, { metadata } as Json);
    assert.deepEqual(getManagerFields(cached, cached.metadata.managers![0]!), fieldsV1);
    return cached;
  });
  assert.equal(children[0]!.metadata.managers, children[1]!.metadata.managers);
});
