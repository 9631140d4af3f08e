import * as fc from "fast-check";
import assert from "node:assert/strict";
import { escapeUnprintable } from "../../lib/util/strings.ts";
import { formatYaml, parseYaml, parseYamlDocuments } from "../../lib/util/yaml.ts";
import { resolveBinary } from "../support/binaries.ts";
import { runProcess, test } from "../support/mod.ts";

const SCALARS = `yes No on OFF y n True ~ null 0644 0o17 089 0x1F 0X1f 0b11 -0 +12 1_000 1e3 1E-2 .5 1. 1.10 2024-01-02
  2024-01-02T03:04:05Z 12:30 1:2:3 1.2.3 0x 1e _1 = e3`.split(/\s+/);

async function parseWithKubectl(spec: string) {
  const stdin = `apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a}\n${spec}`;
  const command = [await resolveBinary("kubectl"), "label", "--local", "-f", "-", "-o", "json", "a=b"];
  const { stdout, stderr } = await runProcess(command, { stdin, env: { KUBECONFIG: "/dev/null" } });
  assert.equal(stderr, "");
  return JSON.parse(stdout).spec;
}

test("scalars, keys and merges are parsed as kubectl parses them", async () => {
  const values = SCALARS.map((scalar) => `  "${scalar}": ${scalar}\n`).join("");
  const text = `spec:\n${values}  keys: {on: 1, 010: 2}\n  base: &base {a: 1, b: 2}\n  merged: {<<: *base, b: 3}\n`;
  assert.deepEqual(parseYaml(text), { spec: await parseWithKubectl(text) });
});

test("a merge overrides preceding keys, and the first map of a merged list takes precedence, as in kubectl", async () => {
  const text = `spec:
  a: &a {x: 1, y: 1}
  b: &b {x: 2, z: 2}
  late: &late {x: 0, w: 0, <<: *a}
  list: {x: 0, <<: [*a, *b], z: 3}
  twice: {<<: *a, <<: *b}
  nested: {w: 5, <<: [{<<: [*b, *a]}, *late]}
  tagged: {x: 0, !!merge <<: [*b, *a]}
  quoted: {"<<": [1, 2]}
  repeated: {x: {a: 1}, x: {b: 2}}
`;
  assert.deepEqual(parseYaml(text), { spec: await parseWithKubectl(text) });
});

test("an overridden value produces a warning with both line numbers, unless it came from a merge", () => {
  const text = "a: &a {x: 1}\nb:\n  <<: *a\n  x: 2\nc:\n  x: 3\n  <<: [*a]\n---\nenv: 1\nb: 2\n'env': 3\n";
  const { warnings: remarks } = parseYamlDocuments(text);
  assert.deepEqual(remarks.map(({ line }) => line), [7, 11]);
  assert.match(remarks[0]!.message, /merge replaces "x" of line 6/);
  assert.match(remarks[1]!.message, /"env" is repeated, so its value at line 9 is lost/);
});

test("a quoted scalar or flow collection may continue at any indentation, as in kubectl", async () => {
  const text = `spec:\n  json: '{\n    "a": 1\n  }'\n  text: "x\ny"\n  args: [\n  a,\n  {b: c\n}\n  ]\n  last: 1\n`;
  for (const saved of [text, text.replaceAll("\n", "\r\n")]) {
    assert.deepEqual(parseYaml(saved), { spec: await parseWithKubectl(text) });
  }
  for (const open of ["a: 'x\nb: y\n", "a: 'x\n---\nb: y'\n", "a: [x\n"]) {
    assert.throws(() => parseYaml(open), /at line 2/);
  }
});

test("kubectl parses serialized strings as strings", async () => {
  const spec = [...SCALARS, "<<", "a\u202eb", "a\tb\nc\n", "\x1b[2J"];
  assert.deepEqual(await parseWithKubectl(formatYaml({ spec })), spec);
});

test("serialized strings round-trip and contain no terminal control characters", async () => {
  const text = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.string({ unit: fc.constantFrom(..."01.e_x-\n :\u202e\x9b") }),
  );
  await fc.assert(
    fc.property(fc.array(fc.tuple(text, text)), (pairs) => {
      const value = Object.fromEntries(pairs);
      const written = formatYaml(value);
      assert(written.split("\n").every((line) => escapeUnprintable(line) === line));
      assert.deepEqual(parseYaml(written), value);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("nested lists and maps round-trip", async () => {
  const key = fc.oneof(fc.string(), fc.constantFrom("<<", "---", "...", "? a", "yes", "__proto__"));
  await fc.assert(
    fc.property(key, fc.json(), (key, json) => {
      const value = JSON.parse(JSON.stringify({ [key]: JSON.parse(json), last: key }));
      assert.deepEqual(parseYaml(formatYaml(value)), value);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("each document has the line number of its first content", () => {
  const documents = parseYamlDocuments("# note\na: 1\n---\n---\n\n# note\nb: 2\n").documents.filter(({ value }) =>
    value
  );
  assert.deepEqual(documents, [{ value: { a: 1 }, line: 2 }, { value: { b: 2 }, line: 7 }]);
});

test("__proto__ is an ordinary key", () => {
  assert.equal(JSON.stringify(parseYaml("__proto__: {a: 1}")), '{"__proto__":{"a":1}}');
});

test("nesting and aliases are rejected beyond their limits", () => {
  const levels = Array.from({ length: 30 }, (_, i) => `l${i + 1}: &l${i + 1} [*l${i}, *l${i}]\n`).join("");
  assert.throws(() => parseYaml(`l0: &l0 [x]\n${levels}`), /aliases expand to more than/);
  assert.throws(() => parseYaml(`a: &a ${"x".repeat(100_000)}\nb: [${"*a,".repeat(1000)}]`), /aliases expand/);
  assert.throws(() => parseYaml("a: &a [*a]"), /nests deeper than 100/);
  assert.throws(() => parseYaml("[".repeat(100_000)), /nests deeper than 100/);
});

test("many objects may share one anchor", () => {
  const { items } = parseYaml(`base: &b {a: 1, b: 2}\nitems:\n${"- {<<: *b}\n".repeat(20_000)}`) as { items: object[] };
  assert.deepEqual(items.at(-1), { a: 1, b: 2 });
});

test("an error has the position and never quotes the input", () => {
  for (const value of ["*hunter2", "!hunter2", "!hunter2! x", '"hunter2', "hunter2: x", "!!int hunter2"]) {
    assert.throws(() => parseYaml(`a: 1\npassword: ${value}`), ({ message }: Error) => {
      assert.doesNotMatch(message, /hunter2/);
      return /at line [23]/.test(message);
    });
  }
});

test("an error names a cause that is hard to see", () => {
  assert.throws(() => parseYaml("a:\u00a01\nb: 2\nc: 3"), /no-break space/);
  assert.throws(() => parseYaml("```yaml\na: 1\n```"), /Markdown fence/);
});
