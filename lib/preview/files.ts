/** Reads YAML and JSON documents from files, directories and standard input. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { decodeText } from "../util/encoding.ts";
import { isRecord } from "../util/json.ts";
import { compareStrings, getErrorMessage } from "../util/strings.ts";
import { UsageError } from "../util/usage_error.ts";
import { parseYamlDocuments } from "../util/yaml.ts";
import type { Finding } from "./findings.ts";
import { checkKustomization, hasKustomizationName, isKustomization, type Kustomization } from "./kustomize.ts";

const MAX_INPUT_BYTES = 64 * 2 ** 20;

export interface Document {
  readonly value: unknown;
  /** The file and line, such as `shop.yaml:12`. */
  readonly origin: string;
  /** Whether the file was found by listing a directory. Such a file may not be a manifest, such as a chart's values. */
  readonly fromDirectory: boolean;
}

interface InputFile {
  readonly path: string;
  readonly fromDirectory: boolean;
}

const MANIFEST_NAME = /\.(ya?ml|json)$/i;
/** Aliases of standard input. Deno opens these paths only with `--allow-all`, so they are read as `-`. */
const STANDARD_INPUT = ["/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"];

/**
 * Returns the input files at or below `path`. `seen` collects real paths, so that each file is read once and a symlink
 * cycle terminates.
 */
function listFiles(path: string, seen: Set<string>, fromDirectory = false): InputFile[] {
  // An editor's lock file is a dangling symlink.
  if (fromDirectory && !existsSync(path)) return [];
  const info = path === "-" ? undefined : Deno.statSync(path);
  if (!info?.isFile && !info?.isDirectory) return fromDirectory ? [] : [{ path, fromDirectory }];
  const real = Deno.realPathSync(path);
  if (seen.has(real)) return [];
  if (info.isFile && fromDirectory && !MANIFEST_NAME.test(path) && !hasKustomizationName(path)) return [];
  seen.add(real);
  if (info.isFile) return [{ path, fromDirectory }];
  return [...Deno.readDirSync(path)]
    .filter(({ name }) => !name.startsWith("."))
    .sort((a, b) => compareStrings(a.name, b.name))
    .flatMap(({ name }) => listFiles(join(path, name), seen, true));
}

/**
 * Reads and decodes `path`, and subtracts its size from `budget`. Throws when the budget is exceeded, because a pipe
 * may be infinite.
 */
async function readText(path: string, budget: { bytes: number }): Promise<string> {
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  for await (const chunk of (path === "-" ? Deno.stdin : await Deno.open(path)).readable) {
    budget.bytes -= chunk.length;
    if (budget.bytes < 0) throw new Error(`the input is larger than ${MAX_INPUT_BYTES / 2 ** 20} MiB in total`);
    chunks.push(chunk);
  }
  // Concatenated files each keep their byte order mark.
  return decodeText(await new Blob(chunks).bytes()).replace(/^\ufeff/gm, "");
}

/**
 * Inserts a YAML document separator between consecutive JSON objects, as jq prints them. The separator shares a line
 * with the object, so that line numbers are preserved.
 */
function separateJsonObjects(content: string): string {
  return /^\s*\{/.test(content) ? content.replace(/(\}[ \t\r\n]*\n)\{/g, "$1--- {") : content;
}

/** Returns whether `value` is the report that Helm prints before a chart that it pulled from a registry. */
function isPullReport(value: unknown): boolean {
  return isRecord(value) && Object.keys(value).join() === "Pulled,Digest";
}

/**
 * Returns the documents in `value`, with arrays and lists flattened. The items of a typed list such as `PodList`
 * inherit its type.
 */
function unwrapLists(value: unknown, origin: string, fromDirectory: boolean): Document[] {
  if (value === null || value === undefined || isPullReport(value)) return [];
  const list = isRecord(value) && /List$/.test(String(value.kind)) && "items" in value ? value : undefined;
  const items = list ? list.items ?? [] : value;
  if (!Array.isArray(items)) return [{ value, origin, fromDirectory }];
  const type = list && list.kind !== "List" && { apiVersion: list.apiVersion, kind: String(list.kind).slice(0, -4) };
  return items.flatMap((item, i) =>
    unwrapLists(type && isRecord(item) ? { ...type, ...item } : item, `${origin} item ${i + 1}`, fromDirectory)
  );
}

/**
 * Returns the error for the unreadable input `name`. The path is removed from Deno's message, because it may be a
 * file's content that was passed by mistake.
 */
function createReadError(name: string, cause: unknown): UsageError {
  const reason = getErrorMessage(cause).replace(/ \(os error \d+\).*/s, "");
  if (!/\n|^\s*\{/.test(name)) return new UsageError(`Cannot read ${name}: ${reason}`, { cause });
  return new UsageError("Cannot use -f: it takes a file's name, not its content. Pipe the content to -f -", { cause });
}

export interface ReadResult {
  readonly documents: readonly Document[];
  readonly findings: readonly Finding[];
}

/**
 * Returns the documents in `paths` and the warnings about them. Throws a `UsageError` if a path cannot be read or
 * parsed.
 */
export async function readDocuments(paths: readonly string[]): Promise<ReadResult> {
  const seen = new Set<string>();
  const budget = { bytes: MAX_INPUT_BYTES };
  const documents: Document[][] = [];
  const findings: Finding[] = [];
  const kustomizations: Kustomization[] = [];
  for (const argument of new Set(paths.map((path) => STANDARD_INPUT.includes(path) ? "-" : path))) {
    let name = argument;
    try {
      for (const { path, fromDirectory } of listFiles(argument, seen)) {
        name = path === "-" ? "standard input" : path;
        const parsed = parseYamlDocuments(separateJsonObjects(await readText(path, budget)));
        for (const { line, message } of parsed.warnings) {
          findings.push({ level: "warning", origin: `${name}:${line}`, message });
        }
        const found = parsed.documents.flatMap(({ value, line }) =>
          unwrapLists(value, `${name}:${line}`, fromDirectory)
        );
        const { kustomize = [], other = [] } = Object.groupBy(
          found,
          ({ value }) => isKustomization(path, value) ? "kustomize" : "other",
        );
        for (const { origin, value } of kustomize) kustomizations.push({ path, origin, value });
        documents.push(other);
      }
    } catch (cause) {
      throw createReadError(name, cause);
    }
  }
  if (paths.length > 0 && documents.length === 0) {
    throw new UsageError(`Cannot read ${paths.join(", ")}: it contains no .yaml, .yml or .json file`);
  }
  return {
    documents: documents.flat(),
    findings: [...findings, ...kustomizations.map((item) => checkKustomization(item, seen))],
  };
}
