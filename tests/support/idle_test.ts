/** The idle signal must detect every kind of unfinished work, or "nothing was written" would prove nothing. */
import { BASE_FLAGS, buildProxy, CRDS, setEnvoy } from "../controllers/httpproxy/fixtures.ts";
import { Api } from "./api.ts";
import assert from "./assert.ts";
import { assertDrained, isRequeueDue } from "./idle.ts";
import { test, useCluster, usePortico } from "./mod.ts";

const cluster = useCluster({ crds: CRDS }, (cluster) => setEnvoy(cluster));
const portico = usePortico(cluster, BASE_FLAGS);

const WATCH_LABELS = '{api_version="v1",resource="services",watched_namespace="",watched_name=""}';
const IDLE_SAMPLES = {
  workqueue_depth: 0,
  [`portico_watch_resource_version${WATCH_LABELS}`]: 20,
  [`portico_watch_objects${WATCH_LABELS}`]: 2,
};

/** Calls `assertDrained` with `IDLE_SAMPLES` and `overrides`, for an API server whose objects have `versions`. */
function assertFakeDrained(versions: number[], overrides: Record<string, number> = {}): Promise<unknown> {
  const items = versions.map((version) => ({ metadata: { resourceVersion: String(version) } }));
  const api = new Api(() => Promise.resolve(Response.json({ items })));
  return assertDrained(api, () => Promise.resolve(new Map(Object.entries({ ...IDLE_SAMPLES, ...overrides }))));
}

test("a watch that has not received an update, a create or a deletion is not drained", async () => {
  await assertFakeDrained([10, 20]);
  for (const versions of [[10, 21], [10, 20, 21], [20]]) {
    await assert.rejects(assertFakeDrained(versions), /is at version 20 with 2 objects/);
  }
});

test("a queued reconcile, a running reconcile and an unsent Event are pending work", async () => {
  for (const metric of ["workqueue_depth", "workqueue_unfinished_work_seconds", "portico_pending_events"]) {
    await assert.rejects(assertFakeDrained([10, 20], { [metric]: 1 }), new RegExp(`pending work: ${metric}`));
  }
});

test("a delayed reconcile counts only if it is due within the horizon", () => {
  const samples = new Map([['portico_next_requeue_seconds{controller="a"}', 0.4]]);
  assert.deepEqual([isRequeueDue(samples, 500), isRequeueDue(samples, 300)], [true, false]);
});

test("after waitUntilIdle, the audit log has every write that an earlier change caused", async () => {
  const namespace = await cluster.createNamespace();
  for (let index = 0; index < 10; index++) {
    const writes = await portico.recordWrites(() => cluster.create(buildProxy(namespace, `web-${index}`)));
    const created = writes.filter(({ code, resource }) => code === 201 && resource !== "events");
    assert.deepEqual(created.map(({ resource }) => resource).sort(), ["certificates", "dnsendpoints"]);
  }
  assert(await portico.getMetric("portico_watch_objects", { resource: "httpproxies" }) === 10);
});
