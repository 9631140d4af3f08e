import assert from "node:assert/strict";
import * as v from "valibot";
import { InvalidInput, mapField, parseInput } from "../../lib/schema/mod.ts";
import { quote } from "../../lib/util/strings.ts";

Deno.test("quote masks every credential that has a recognizable format", () => {
  const cases: [unknown, string][] = [
    ["https://me:p@ss@proxy.example.com/a", '"https://(masked)@proxy.example.com/a"'],
    ["DB_PASSWORD=hunter2 b", '"DB_PASSWORD=(masked) b"'],
    [{ token: "hunter2", a: 1 }, '{"token":"(masked)","a":1}'],
    ['{"client-key-data": "hunter2"}', String.raw`"{\"client-key-data\": \"(masked)\"}"`],
    ["users:\n- user:\n    token: hunter2\n", "a string of 3 lines"],
    ["app:1@sha256:ab\n", String.raw`"app:1@sha256:ab\n"`],
  ];
  for (const [value, quoted] of cases) assert.equal(quote(value), quoted);
});

Deno.test("a field error includes its value only if that cannot be a credential", () => {
  const schema = v.partial(v.object({
    env: v.array(v.object({ value: v.string() })),
    command: v.array(v.string()),
    labels: mapField(),
    port: v.number(),
  }));
  const sensitiveSpecs = [
    { env: { A: "x" } },
    { env: ["A=x"] },
    { env: [{ value: 1234 }] },
    { command: "a -p x" },
    { labels: "x" },
  ];
  const hasErrorValue = (value: unknown) => (error: unknown) =>
    error instanceof InvalidInput && error.errors.length === 1 && error.errors[0]?.value === value;
  for (const spec of sensitiveSpecs) assert.throws(() => parseInput(schema, spec, "spec"), hasErrorValue(undefined));
  assert.throws(() => parseInput(schema, { port: "http" }, "spec"), hasErrorValue("http"));
});
