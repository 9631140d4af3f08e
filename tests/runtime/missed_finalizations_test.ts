import assert from "node:assert/strict";
import { Store } from "../../lib/cache/store.ts";
import { Service } from "../../lib/kube/kinds.ts";
import { MissedFinalizations } from "../../lib/runtime/missed_finalizations.ts";
import type { Json } from "../support/mod.ts";

/** Returns whether an object that is deleted while it has `metadata` is recorded for cleanup. */
function isFinalizationMissed(metadata: Json, { isFinalizerNew = true } = {}): boolean {
  const store = new Store(Service);
  const missed = new MissedFinalizations(store, ({ metadata }) => metadata.finalizers?.includes("ours") ?? false);
  missed.subscribe();
  const object: Json = { metadata: { namespace: "ns", name: "a", uid: "1", resourceVersion: "1", ...metadata } };
  if (isFinalizerNew) missed.recordFinalizerWrite(object);
  for (const deleted of [false, true]) store.observe(object, deleted);
  return missed.list("ns/a").length > 0;
}

Deno.test("only an object that is deleted with no deletionTimestamp just after it gained the finalizer is cleaned up", () => {
  assert(isFinalizationMissed({ finalizers: ["ours"] }));
  assert(!isFinalizationMissed({ finalizers: ["ours"] }, { isFinalizerNew: false }), "It was lost in a restore");
  assert(
    !isFinalizationMissed({ finalizers: ["ours"], deletionTimestamp: "2026-01-01T00:00:00Z" }),
    "Its finalizer was removed by force",
  );
  assert(!isFinalizationMissed({ finalizers: [] }), "It was released");
});
