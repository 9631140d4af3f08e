import assert from "node:assert/strict";
import * as fc from "fast-check";
import { coversFields, findExtraPaths, toFieldSet } from "../../lib/runtime/field_sets.ts";
import { pruneBySchema } from "../../lib/runtime/status_schema.ts";

const PORTS = { "f:ports": { 'k:{"port":80,"protocol":"TCP"}': { ".": {}, "f:port": {}, "f:name": {} } } };

Deno.test("a list item is matched by its key, even where the server supplied part of the key", () => {
  const desired = { ports: [{ port: 80, name: "http" }] };
  assert(coversFields(PORTS, desired, desired));
  assert(!coversFields(PORTS, { ports: [{ port: 81, name: "http" }] }, desired));
  assert(!coversFields(PORTS, { ports: [{ port: 80, name: "http", targetPort: 8080 }] }, desired));
  assert.deepEqual(findExtraPaths(PORTS, { ports: [{ port: 80 }] }), [[
    "f:ports",
    'k:{"port":80,"protocol":"TCP"}',
    "f:name",
  ]]);
});

Deno.test("a map that has lost its only field is distinguished from an atomically owned map", () => {
  assert(coversFields({ "f:spec": {} }, { spec: { a: 1, b: "" } }, { spec: { a: 1, defaulted: true } }));
  assert(!coversFields({ "f:spec": {} }, { spec: { a: 1 } }, { spec: { a: 2 } }));
});

Deno.test("converting paths to a field set and back preserves them", async () => {
  const path = fc.array(fc.constantFrom("f:a", "f:b", "f:__proto__", 'k:{"n":1}'), { minLength: 1, maxLength: 4 });
  const property = fc.property(fc.uniqueArray(path, { selector: String }), (paths) => {
    assert.deepEqual(findExtraPaths(toFieldSet(paths)).map(String).sort(), paths.map(String).sort());
  });
  await fc.assert(property, { seed: 1 });
});

Deno.test("status is pruned as a CRD would prune it", () => {
  const entry = { properties: { kept: {} } };
  const schema = {
    properties: {
      list: { items: entry },
      map: { additionalProperties: entry },
      free: { "x-kubernetes-preserve-unknown-fields": true },
    },
  };
  const full = { kept: 1, dropped: 1 };
  assert.deepEqual(pruneBySchema(schema, { list: [full], map: { key: full }, free: full, dropped: 1 }), {
    list: [{ kept: 1 }],
    map: { key: { kept: 1 } },
    free: full,
  });
});

Deno.test("a spec that has lost its only field has drifted, even if that was an empty map", () => {
  const desired = { spec: { outboundTrafficPolicy: {} } };
  assert.equal(coversFields({ "f:spec": {} }, desired, { spec: {} }), false);
  assert.equal(coversFields({ "f:spec": { "f:outboundTrafficPolicy": {} } }, desired, desired), true);
});
