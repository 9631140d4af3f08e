import assert from "node:assert/strict";
import * as fc from "fast-check";
import { applyMergePatch, isJsonEqual, toCanonicalJson } from "../../lib/util/json.ts";

const smallJson = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    fc.constantFrom(null, 0, "", true),
    fc.array(tie("value"), { maxLength: 2 }),
    fc.dictionary(fc.constantFrom("a", "b", "constructor"), tie("value")),
  ),
})).value;

Deno.test("two values have the same canonical JSON if and only if they are equal as JSON", async () => {
  await fc.assert(
    fc.property(smallJson, smallJson, (a, b) => isJsonEqual(a, b) === (toCanonicalJson(a) === toCanonicalJson(b))),
    {
      seed: 1,
      numRuns: 2000,
    },
  );
  assert.equal(toCanonicalJson({ b: 1, a: { d: undefined, c: [2] } }), '{"a":{"c":[2]},"b":1}');
});

Deno.test("applying a merge patch is idempotent", async () => {
  const property = fc.property(smallJson, smallJson, (target, patch) => {
    const patched = applyMergePatch(target, patch);
    return isJsonEqual(patched, applyMergePatch(patched, patch));
  });
  await fc.assert(property, { seed: 1 });
  assert.deepEqual(applyMergePatch({ a: { b: 1, c: 2 } }, { a: { b: null, d: [3] } }), { a: { c: 2, d: [3] } });
});
