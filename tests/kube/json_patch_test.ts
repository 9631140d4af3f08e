import assert from "node:assert/strict";
import * as fc from "fast-check";
import { applyPatch } from "rfc6902";
import { toJsonPatch } from "../../lib/kube/json_patch.ts";
import { applyMergePatch, isJsonEqual } from "../../lib/util/json.ts";

Deno.test("a JSON Patch has the same effect as the merge patch that it was converted from", async () => {
  const { record } = fc.letrec<{ record: Record<string, unknown>; value: unknown }>((tie) => ({
    record: fc.dictionary(fc.constantFrom("a", "b/c", "~d"), tie("value"), { noNullPrototype: true }),
    value: fc.oneof({ maxDepth: 3 }, fc.constantFrom(null, 0, "", true, [], [1, 2], [2]), tie("record")),
  }));
  const property = fc.property(record, record, (target, mergePatch) => {
    const patched = JSON.parse(JSON.stringify(target));
    assert.deepEqual(applyPatch(patched, toJsonPatch(target, mergePatch)).filter(Boolean), []);
    assert(isJsonEqual(patched, applyMergePatch(target, mergePatch)));
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

Deno.test("a changed array is set as a whole, and unchanged fields produce no operations", () => {
  const metadata = { finalizers: ["a", "b"], ownerReferences: [{}], labels: undefined, annotations: { a: "1" } };
  const mergePatch = { metadata: { finalizers: ["b"], labels: { a: "1" }, annotations: { constructor: "2" } } };
  assert.deepEqual(
    new Set(toJsonPatch({ metadata }, mergePatch)),
    new Set([
      { op: "add", path: "/metadata/finalizers", value: ["b"] },
      { op: "add", path: "/metadata/labels", value: { a: "1" } },
      { op: "add", path: "/metadata/annotations/constructor", value: "2" },
    ]),
  );
});
