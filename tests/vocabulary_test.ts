/**
 * The part of the vocabulary rule that a program can check, in paths, identifiers, comments, messages and the manual.
 * Words that also have a technical meaning, such as "pass" and "refused", are left to review.
 */
import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { getProjectPath } from "./support/project.ts";

const DIRECTORIES = ["controllers", "deploy", "docs", "examples", "lib", "tests", "tools"];
const ROOT_FILES = ["main.ts", "README.md", "CONTRIBUTING.md"];
const THIS_FILE = "tests/vocabulary_test.ts";

/** Each pattern matches whole lower-case words, and is listed with the term to use in its place. */
const REPLACEMENTS: Readonly<Record<string, string>> = {
  "afresh|anew": "uncached, relist or recreate",
  "arbiters?": "host ownership",
  "duty|duties": "resource builder",
  "eventually(?=\\()": "waitUntil",
  "flavours?": "CRD variant",
  "(sub)?folders?": "directory",
  "hopeless": "TerminalError",
  "hurry|hurries|hurried": "promote",
  "intact": "up to date",
  "journeys?": "migration test",
  "lanes?": "priority",
  "namesakes?": "name collision",
  "neighbours?": "dependency",
  "patience": "timeout",
  "rests on": "precondition",
  "rights": "RBAC permissions",
  "rivals?": "conflicting object",
  "scenes?": "scenario",
  "seniors?": "preceding leader",
  "slim": "transform",
  "stand ins?": "fake or stub",
  "strangers?": "foreign object",
  "surveys?": "ClusterReader",
  "troops?": "replica set",
  "verdicts?": "decision",
  "wakes?|woken?|awake": "enqueue",
  "(un)?wanted": "desired, obsolete or expected",
  "whole numbers?": "integer",
};
const WORD_RULES = Object.entries(REPLACEMENTS).map(([words, term]) => ({
  pattern: new RegExp(`\\b(${words})\\b`),
  term,
}));

/**
 * Names that contain a listed word but are part of an interface: two environment variables, a JSON key of `hosts`, a
 * scenario family of the fault suite, and a check of `/readyz`. Each is accepted only in this exact notation.
 */
const FIXED_NAMES =
  /TEST_STAND_IN_CRDS|TEST_NEIGHBOURS|`(verdict|strangers|rights)`|\b(verdict|strangers|rights): |claimedBy, verdict\b/g;

/** Names from JavaScript and JSON Schema, and the conventional `waitFor`. */
const STANDARD_NAMES =
  /^(indexOf|lastIndexOf|valueOf|(get|set|is)PrototypeOf|is(Sub|Super)setOf|oneOf|anyOf|allOf|waitFor)$/;

/** Returns a message for each violation in `line`. Identifiers are split into words at capitals, `_` and `-`. */
function findViolations(line: string): string[] {
  const words = line.replace(FIXED_NAMES, "").replace(/([a-z\d])([A-Z])/g, "$1 $2").replace(/[_-]/g, " ").toLowerCase();
  return [
    ...(line.match(/\b[a-z]\w*[a-z\d](Of|For)\b/g) ?? []).filter((name) => !STANDARD_NAMES.test(name))
      .map((name) => `${name}: use a verb and a noun`),
    ...(line.match(/\b(LONGEST|SHORTEST)_\w+/g) ?? []).map((name) => `${name}: use MAX_ or MIN_`),
    ...WORD_RULES.flatMap(({ pattern, term }) => {
      const word = pattern.exec(words)?.[0];
      return word ? [`"${word}": use ${term}`] : [];
    }),
  ];
}

function listFiles(): string[] {
  const nested = DIRECTORIES.flatMap((directory) =>
    readdirSync(getProjectPath(directory), { recursive: true }).map((name) => join(directory, String(name)))
  );
  return [...ROOT_FILES, ...nested].filter((path) =>
    /\.(ts|md|ya?ml|json|tpl|txt)$/.test(path) && path !== THIS_FILE && statSync(getProjectPath(path)).isFile()
  );
}

Deno.test("findViolations detects names and words in every letter case, and accepts standard names", () => {
  const invalid = [
    "keyOf(a)",
    "const rolesFor =",
    "LONGEST_NAME",
    "isWanted",
    "OUTPUT_FOLDER",
    "a stand-in",
    "Duty<T>",
  ];
  assert.deepEqual(invalid.filter((line) => findViolations(line).length !== 1), []);
  assert.deepEqual(["list.indexOf(a)", "getObjectKey", "control plane", "copyrights"].flatMap(findViolations), []);
});

Deno.test("no file uses a function name that ends in Of or For, or an everyday word for a technical term", () => {
  const paths = listFiles();
  assert(paths.length > 300);
  const violations = paths.flatMap((path) =>
    // The path is checked as line 0.
    [path, ...Deno.readTextFileSync(getProjectPath(path)).split("\n")].flatMap((line, lineNumber) =>
      findViolations(line).map((message) => `${path}:${lineNumber}: ${message}`)
    )
  );
  assert(violations.length === 0, `Found ${violations.length} violations:\n${violations.join("\n")}`);
});
