import assert from "node:assert/strict";
import * as fc from "fast-check";
import { normalizeQuantity, parseQuantity } from "../../lib/kube/mod.ts";

Deno.test("normalizeQuantity returns the usual notation", () => {
  const quantities = ["0.1", "131072Ki", "1000m", "1.5Gi", "128M", "1e3", 2, "0", "0Mi"];
  assert.deepEqual(quantities.map(normalizeQuantity), ["100m", "128Mi", "1", "1536Mi", "128M", "1k", "2", "0", "0"]);
});

Deno.test("normalizeQuantity keeps the value, and is idempotent", async () => {
  const suffixes = fc.constantFrom("", "m", "k", "M", "G", "Ki", "Mi", "Gi");
  const property = fc.property(fc.nat(9999), suffixes, (count, suffix) => {
    const normalized = normalizeQuantity(`${count}${suffix}`);
    assert.equal(parseQuantity(normalized), parseQuantity(`${count}${suffix}`));
    assert.equal(normalizeQuantity(normalized), normalized);
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});
