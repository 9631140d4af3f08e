import assert from "node:assert/strict";
import * as fc from "fast-check";
import { shareStructure, StructuralSharing } from "../../lib/cache/sharing.ts";
import { Secret, Service } from "../../lib/kube/kinds.ts";

const smallValue = fc.jsonValue({ maxDepth: 2, stringUnit: fc.constantFrom("a", "b") });

Deno.test("sharing with a model changes neither value, nor the order of keys", async () => {
  const property = fc.property(smallValue, smallValue, (model, value) => {
    const before = JSON.stringify([model, value]);
    assert.equal(JSON.stringify([model, shareStructure(model, value)]), before);
    assert.equal(JSON.stringify([model, value]), before);
  });
  await fc.assert(property, { seed: 1, numRuns: 5000 });
  const withProtoKey = '{"__proto__":{"a":1},"b":2}';
  assert.equal(JSON.stringify(shareStructure({ b: 2 }, JSON.parse(withProtoKey))), withProtoKey);
});

Deno.test("the subtrees that a value has in common with its model are the model's instances", () => {
  const model = { name: "a", ports: [{ port: 80 }], limits: { cpu: "1" } };
  const shared = shareStructure(model, { name: "b", ports: [{ port: 80 }, { port: 443 }], limits: { cpu: "1" } });
  assert.equal(shared.limits, model.limits);
  assert.equal(shared.ports[0], model.ports[0]);
  assert.equal(shareStructure(model, structuredClone(model)), model);
});

Deno.test("values that nest as deeply as the API server allows do not overflow the stack", () => {
  const buildNested = () => JSON.parse(`${'{"a":'.repeat(10_000)}1${"}".repeat(10_000)}`);
  let part = shareStructure(buildNested(), buildNested());
  for (let depth = 0; depth < 10_000; depth++) part = part.a;
  assert.equal(part, 1);
});

Deno.test("a child shares its owner reference with its siblings, and keeps sharing the rest with its kind", () => {
  const sharing = new StructuralSharing();
  const shareChild = (kind, owner) =>
    sharing.share(kind, {
      metadata: { name: owner, labels: { kind: kind.kind }, ownerReferences: [{ uid: owner, controller: true }] },
    });
  const [a, b] = [
    [shareChild(Service, "a"), shareChild(Secret, "a")],
    [shareChild(Service, "b"), shareChild(Secret, "b")],
  ];
  assert.equal(b[1].metadata.ownerReferences, b[0].metadata.ownerReferences);
  assert.equal(b[1].metadata.labels, a[1].metadata.labels);
  assert.equal(b[1].metadata.ownerReferences[0].uid, "b");
});
