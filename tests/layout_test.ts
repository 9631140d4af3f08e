/** The rules on imports and on the purity of builders. Type imports count too, because a reader must follow them. */
import assert from "node:assert/strict";
import { dirname, relative } from "node:path";
import { fileURLToPath } from "node:url";
import * as contract from "../lib/mod.ts";
import { runProcess } from "./support/process.ts";
import { getProjectPath } from "./support/project.ts";

type Edge = readonly [from: string, to: string];

/** The fields of `deno info --json` that describe the module graph. */
interface ModuleInfo {
  readonly specifier: string;
  readonly dependencies?: readonly Partial<Record<"code" | "type", { readonly specifier?: string }>>[];
}

const SKIPERATOR = "controllers/skiperator/";
/** Skiperator's directories from the lowest layer to the highest. A directory imports no higher layer. */
const SKIPERATOR_LAYERS: readonly (readonly string[])[] = [
  ["oci"],
  ["api"],
  ["config"],
  ["resources"],
  ["inputs", "status", "rollout", "routers", "compat"],
  ["application", "routing", "job", "namespace"],
];

/** Returns the path of a `file:` specifier relative to the project, as a list that is empty for other specifiers. */
function toProjectPaths(specifier = ""): string[] {
  return specifier.startsWith("file:") ? [relative(getProjectPath(""), fileURLToPath(specifier))] : [];
}

const { stdout } = await runProcess([Deno.execPath(), "info", "--json", getProjectPath("main.ts")]);
const modules: readonly ModuleInfo[] = JSON.parse(stdout).modules;
const files = modules.flatMap(({ specifier }) => toProjectPaths(specifier));
const imports = modules.flatMap(({ specifier, dependencies = [] }) =>
  toProjectPaths(specifier).flatMap((from) =>
    dependencies.flatMap(({ code, type }) => toProjectPaths((code ?? type)?.specifier)).map((to): Edge => [from, to])
  )
);

function findCycles(edges: readonly Edge[]): string[] {
  const outgoing = Map.groupBy(edges.filter(([from, to]) => from !== to), ([from]) => from);
  const [visited, cycles] = [new Set<string>(), new Set<string>()];
  function visitNode(node: string, path: string[]): void {
    if (path.includes(node)) return void cycles.add([...path.slice(path.indexOf(node)), node].join(" -> "));
    if (visited.has(node)) return;
    for (const [, to] of outgoing.get(node) ?? []) visitNode(to, [...path, node]);
    visited.add(node);
  }
  for (const node of outgoing.keys()) visitNode(node, []);
  return [...cycles];
}

function assertNoImport(isForbidden: (from: string, to: string) => boolean): void {
  assert.deepEqual(imports.filter(([from, to]) => isForbidden(from, to)).map((edge) => edge.join(" -> ")), []);
}

/** Asserts that no file in `directory` imports from `dependency`, and that both directories contain source files. */
function assertIndependent(directory: string, dependency: string): void {
  for (const prefix of [directory, dependency]) assert(files.some((file) => file.startsWith(prefix)), prefix);
  assertNoImport((from, to) => from.startsWith(directory) && to.startsWith(dependency));
}

/** Asserts that `paths` is not empty, and that no line of these files matches `pattern`, except in a comment. */
function assertNoMatch(paths: readonly string[], pattern: RegExp): void {
  assert(paths.length > 0);
  const matches = paths.flatMap((path) =>
    Deno.readTextFileSync(getProjectPath(path)).split("\n").flatMap((line, index) =>
      pattern.test(line) && !/^\s*(\/\/|\/?\*)/.test(line) ? [`${path}:${index + 1}: ${line.trim()}`] : []
    )
  );
  assert.deepEqual(matches, []);
}

Deno.test("findCycles detects a cycle, and the import graph is loaded", () => {
  assert.deepEqual(findCycles([["a", "b"], ["b", "c"], ["c", "b"], ["a", "a"]]), ["b -> c -> b"]);
  assert(imports.length > 500);
});

Deno.test("there is no import cycle between files", () => assert.deepEqual(findCycles(imports), []));

Deno.test("there is no import cycle between sibling directories", () => {
  // A directory and its subdirectories form one module, so only siblings are compared.
  const siblingImports = imports.flatMap((edge): Edge[] => {
    const [from, to] = edge.map((file) => dirname(file).split("/")) as [string[], string[]];
    const depth = from.findIndex((part, i) => part !== to[i]);
    return depth >= 0 && to[depth] && from[0] !== "."
      ? [[from.slice(0, depth + 1).join("/"), to.slice(0, depth + 1).join("/")]]
      : [];
  });
  assert.deepEqual(findCycles(siblingImports), []);
});

Deno.test("only main.ts imports the command-line interface", () => {
  assertNoImport((from, to) => to.startsWith("lib/cli/") && !/^(lib\/cli\/|main\.ts)/.test(from));
});

Deno.test("a controller imports only the public modules of lib, and no other controller", () => {
  const getFamily = (file: string): string => file.split("/").slice(0, 2).join("/");
  assertNoImport((from, to) =>
    /^controllers\/.*\//.test(from) && getFamily(from) !== getFamily(to) &&
    !/^lib\/((kube|schema|util|host_ownership|diagnostics)\/)?mod\.ts$/.test(to)
  );
  assertIndependent("lib/", "controllers/");
});

Deno.test("the runtime and the contract do not import host ownership", () => {
  assertIndependent("lib/runtime/", "lib/host_ownership/");
  assertIndependent("lib/contract/", "lib/host_ownership/");
});

Deno.test("the fake API server does not import the previews", () => {
  assertIndependent("lib/fake_apiserver/", "lib/preview/");
});

Deno.test("a directory of Skiperator's controllers imports no higher layer", () => {
  const getDirectory = (file: string): string | undefined =>
    file.startsWith(SKIPERATOR) ? /^([^/]+)\//.exec(file.slice(SKIPERATOR.length))?.[1] : undefined;
  const getLayer = (file: string): number =>
    SKIPERATOR_LAYERS.findIndex((layer) => layer.includes(getDirectory(file) ?? ""));
  assert.deepEqual(files.filter((file) => getDirectory(file) && getLayer(file) < 0), []);
  assertNoImport((from, to) => getLayer(from) >= 0 && getLayer(to) > getLayer(from));
});

Deno.test("Skiperator's resource builders read neither the cache nor the clock", () => {
  const directory = `${SKIPERATOR}resources/`;
  assertNoMatch(
    files.filter((file) => file.startsWith(directory) && file !== `${directory}planner.ts`),
    /\bReader\b|Date\.now|new Date\(\)|performance\.now|[tT]imestamp\(/,
  );
});

Deno.test("Skiperator's controllers bypass typed reads with neither `never` nor a disabled source", () => {
  assertNoMatch(files.filter((file) => file.startsWith(SKIPERATOR)), /<never>|\bas never\b|\benabled: false\b/);
});

Deno.test("only Istio's router and the mesh modules import Istio's kinds", () => {
  assertNoImport((from, to) => to.endsWith("/mesh/kinds.ts") && !/\/(mesh\/|routers\/istio)/.test(from));
});

Deno.test("lib/mod.ts exports at most 50 names", () => {
  const lists = Deno.readTextFileSync(getProjectPath("lib/mod.ts")).matchAll(/^export (?:type )?\{([^}]*)\}/gm);
  const names = [...lists].flatMap(([, list]) => list!.split(",").map((name) => name.trim()).filter(Boolean));
  assert.deepEqual(Object.keys(contract).filter((name) => !names.includes(name)), []);
  assert(names.length <= 50, `lib/mod.ts exports ${names.length} names`);
});
