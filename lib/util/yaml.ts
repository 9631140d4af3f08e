/** Parses and serializes YAML, with kubectl's semantics for scalars and merge keys. */
import * as yaml from "js-yaml";
import { LRUCache } from "lru-cache";
import { isRecord } from "./json.ts";
import { escapeUnprintable, quote } from "./strings.ts";
import { findReplacedKeys, reverseMergedLists } from "./yaml_keys.ts";

const MAX_YAML_DEPTH = 100;
/** The maximum number of values that aliases may add, beyond one value per character of the source. */
const MAX_ALIAS_EXPANSION = 1_000_000;
/** In the expansion limit, a string counts as one additional value per this many characters. */
const CHARACTERS_PER_VALUE = 16;

const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

function defineNumberTag(name: string, read: (text: string) => number | undefined): yaml.ScalarTagDefinition<number> {
  return yaml.defineScalarTag(`tag:yaml.org,2002:${name}`, {
    implicit: true,
    implicitFirstChars: [..."+-.0123456789"],
    resolve(source) {
      const value = read(source.replaceAll("_", ""));
      return value !== undefined && Number.isFinite(value) ? value : yaml.NOT_RESOLVED;
    },
    identify: () => false,
  });
}

function parseInteger(text: string): number | undefined {
  const [, sign, digits] = INTEGER.exec(text) ?? [];
  if (digits === undefined) return undefined;
  const value = Number(/^0\d/.test(digits) ? `0o${digits}` : digits);
  return sign === "-" ? 0 - value : value;
}

/** Resolves YAML 1.1 booleans and octal numbers, but not timestamps or base-60 numbers. */
const KUBECTL_SCHEMA = yaml.FAILSAFE_SCHEMA.withTags(
  yaml.nullYaml11Tag,
  yaml.boolYaml11Tag,
  defineNumberTag("int", parseInteger),
  defineNumberTag("float", (text) => FLOAT.test(text) ? Number(text) : undefined),
  yaml.mergeTag,
  // js-yaml merges only the keys that a map lacks. In kubectl, a merge overrides the keys that precede it.
  { ...yaml.mapTag, has: () => false },
);

/** Throws if `documents` expand to more than `budget` values or exceed `MAX_YAML_DEPTH`, which also detects cycles. */
function checkExpansion(documents: unknown[], budget: number): void {
  const visit = (value: unknown, depth: number): void => {
    budget -= typeof value === "string" ? 1 + value.length / CHARACTERS_PER_VALUE : 1;
    if (budget < 0) throw new Error(`its aliases expand to more than ${MAX_ALIAS_EXPANSION} values`);
    if (depth > MAX_YAML_DEPTH) throw new Error(`it nests deeper than ${MAX_YAML_DEPTH} levels`);
    if (typeof value !== "object" || !value) return;
    if (!Array.isArray(value)) { for (const key in value) budget -= key.length / CHARACTERS_PER_VALUE; }
    for (const item of Object.values(value)) visit(item, depth + 1);
  };
  for (const document of documents) visit(document, 0);
}

/** Hints for syntax errors that are hard to see, and that the parser reports at a later position. */
const SYNTAX_HINTS: readonly (readonly [RegExp, string])[] = [
  [/:\u00a0|^ *\u00a0/m, "It has a no-break space (U+00A0) where a regular space is required"],
  [/^```/m, "Remove the Markdown fence"],
  [/(^|:) *\{\{/m, "If it is a template, pass the output of helm template"],
];

/**
 * Returns the message for a parse error in `source`. Omits the alias or tag that js-yaml quotes, because it may be a
 * password that starts with `*` or `!`.
 */
function describeYamlError({ reason, mark }: yaml.YAMLException, source: string): string {
  // js-yaml's errors have no code, so only `reason` identifies them.
  const location = mark ? ` at line ${mark.line + 1}, column ${mark.column + 1}` : "";
  if (reason.includes("maxDepth")) return `it nests deeper than ${MAX_YAML_DEPTH} levels${location}`;
  if (reason.includes("maxTotalMergeKeys")) return `its aliases expand to more than ${MAX_ALIAS_EXPANSION} values`;
  const redacted = reason.replace(/(?<=alias|handle) ".*| !<.*|(?<=such characters):.*/s, "");
  if (redacted !== reason) return `${redacted}${location}. Quote a value that starts with * or !`;
  const [, hint] = SYNTAX_HINTS.find(([pattern]) => pattern.test(source)) ?? [];
  return reason + location + (hint ? `. ${hint}` : "");
}

/** Returns a function that converts an offset in `text` to a 1-based line number. */
function createLineLookup(text: string): (offset: number) => number {
  let [line, position] = [1, 0];
  return (offset) => {
    for (; position < offset; position++) if (text[position] === "\n") line++;
    for (; position > offset; position--) if (text[position - 1] === "\n") line--;
    return line;
  };
}

function getDocumentOffsets(events: readonly yaml.Event[]): number[] {
  return events.filter((_, i) => events[i - 1]?.type === yaml.EVENT_ID.DOCUMENT)
    .map((event) => "start" in event ? event.start : "valueStart" in event ? event.valueStart : -1);
}

/** Each re-indented line requires another parse. This limits the total number of characters that are parsed again. */
const MAX_REPARSED_CHARACTERS = 32 * 1024 * 1024;
const PADDING = " ".repeat(64);

/**
 * Parses `input` and returns the events with the source that their offsets refer to.
 *
 * kubectl accepts any indentation on the continuation lines of a quoted scalar or a flow collection, such as JSON
 * pasted into an annotation. js-yaml does not. Leading whitespace on such a line is insignificant, so this function
 * indents the line and parses again.
 */
function parseLikeKubectl(input: string): { source: string; events: yaml.Event[] } {
  let firstError: unknown;
  for (let source = input, budget = MAX_REPARSED_CHARACTERS;;) {
    try {
      return { source, events: yaml.parseEvents(source, { maxDepth: MAX_YAML_DEPTH }) };
    } catch (error) {
      firstError ??= error;
      const isUnderIndented = error instanceof yaml.YAMLException && error.reason === "deficient indentation";
      if (!isUnderIndented || !error.mark || (budget -= error.mark.position) < 0) throw firstError;
      const start = source.lastIndexOf("\n", error.mark.position - 1) + 1;
      // The input or the document ends inside an unclosed quote or bracket.
      if (/^(---|\.\.\.|\s*$)/.test(source.slice(start))) throw firstError;
      source = source.slice(0, start) + PADDING + source.slice(start);
    }
  }
}

export interface YamlDocument {
  readonly value: unknown;
  /** The 1-based line at which the document's content starts. */
  readonly line: number;
}

/** Reports a value that a duplicate key or a merge overrides. */
export interface YamlWarning {
  readonly line: number;
  readonly message: string;
}

const MAX_WARNINGS = 20;

/**
 * Parses all documents in `text`. An error has the cause and the position, and never quotes `text`, which may contain a
 * credential.
 */
function parseDocuments(text: string): { source: string; events: yaml.Event[]; values: unknown[] } {
  try {
    const { source, events } = parseLikeKubectl(text);
    const values = yaml.constructFromEvents(reverseMergedLists(source, events), {
      source,
      schema: KUBECTL_SCHEMA,
      json: true,
      maxTotalMergeKeys: MAX_ALIAS_EXPANSION,
    });
    if (events.some(({ type }) => type === yaml.EVENT_ID.ALIAS)) {
      checkExpansion(values, source.length + MAX_ALIAS_EXPANSION);
    }
    return { source, events, values };
  } catch (error) {
    throw error instanceof yaml.YAMLException ? new Error(describeYamlError(error, text)) : error;
  }
}

/**
 * Returns every document of the YAML or JSON in `text`, and warnings about overridden values. An empty document has the
 * value `null`. The last of several duplicate keys takes precedence.
 */
export function parseYamlDocuments(text: string): { documents: YamlDocument[]; warnings: YamlWarning[] } {
  const { source, events, values } = parseDocuments(text);
  const getLine = createLineLookup(source);
  const lines = getDocumentOffsets(events).map((offset) => offset < 0 ? 1 : getLine(offset));
  const warnings = findReplacedKeys(source, events).slice(0, MAX_WARNINGS).map((
    { key, offset, replacementOffset, isMerge },
  ) => ({
    line: getLine(replacementOffset),
    message: isMerge
      ? `The merge replaces ${quote(key)} of line ${
        getLine(offset)
      }, as it does for kubectl. Put << first to keep that value`
      : `The key ${quote(key)} is repeated, so its value at line ${getLine(offset)} is lost, as it is for kubectl`,
  }));
  return { documents: values.map((value, i) => ({ value, line: lines[i] ?? 1 })), warnings };
}

/** Returns the only non-empty document in `text`, or `undefined` if there is none. Throws if there are several. */
export function parseYaml(text: string): unknown {
  const documents = parseDocuments(text).values.filter((document) => document !== null && document !== undefined);
  if (documents.length > 1) throw new Error(`it contains ${documents.length} documents, not one`);
  return documents[0];
}

/**
 * Sets `layout.style` to double quotes for a string that needs escapes, which no other style supports, and to single
 * quotes for a string that kubectl would parse as a number. kubectl accepts more number formats than YAML does.
 */
function selectQuoteStyle(layout: yaml.ScalarLayout): void {
  const { value, tag } = layout.node;
  if (tag !== yaml.strTag.tagName) return;
  if (/[^\n -~]/.test(value) && escapeUnprintableLines(value) !== value) layout.style = yaml.SCALAR_STYLE.DOUBLE_QUOTED;
  else if (/^[-+.\d]/.test(value) && KUBECTL_SCHEMA.resolveImplicitScalarTag(value).value !== value) {
    layout.style = yaml.SCALAR_STYLE.SINGLE_QUOTED;
  }
}

const STYLE_RULES = [selectQuoteStyle, ...Object.values(yaml.DEFAULT_SCALAR_STYLE_RULES)];

function escapeUnprintableLines(text: string): string {
  return text.replace(/[^\n -~]+/g, escapeUnprintable);
}

function dumpYaml(value: unknown): string {
  return escapeUnprintableLines(
    yaml.dump(value, { noRefs: true, lineWidth: -1, skipInvalid: true, scalarStyleRules: STYLE_RULES }),
  );
}

/**
 * Caches formatted scalars. Style selection dominates js-yaml's run time, and manifests repeat the same keys and
 * values.
 */
const scalarCache = new LRUCache<string | number | boolean, string>({ maxSize: 16_384, sizeCalculation: () => 1 });
const MAX_CACHED_SCALAR_LENGTH = 256;

/** Returns `scalar` as single-line YAML, or `undefined` for a string that may need several lines. */
function formatScalar(scalar: unknown): string | undefined {
  if (typeof scalar === "string" && (scalar.length > MAX_CACHED_SCALAR_LENGTH || scalar.includes("\n"))) {
    return undefined;
  }
  // `null` is not a valid key type, and its representation is constant.
  if (scalar === null) return "null";
  const key = scalar as string | number | boolean;
  const cached = scalarCache.get(key);
  if (cached !== undefined) return cached;
  const formatted = dumpYaml([scalar]).slice("- ".length, -1);
  scalarCache.set(key, formatted);
  return formatted;
}

/**
 * Returns the YAML for `value` that follows a key's colon, or an item's dash if `afterDash` is set. Returns `undefined`
 * if `formatScalar` cannot format one of its scalars.
 */
function formatNode(value: unknown, indent: string, afterDash: boolean): string | undefined {
  if (typeof value !== "object" || value === null) {
    const formatted = formatScalar(value);
    return formatted && ` ${formatted}`;
  }
  const isList = Array.isArray(value);
  let text = "";
  for (const [key, item] of Object.entries(value)) {
    if (item === undefined && !isList) continue;
    const [name, rest] = [isList ? "-" : formatScalar(key), formatNode(item ?? null, `${indent}  `, isList)];
    if (!name || !rest) return undefined;
    text += `${afterDash && !text ? " " : `\n${indent}`}${name}${isList ? "" : ":"}${rest}`;
  }
  return text || (isList ? " []" : " {}");
}

/** Serializes `value` as YAML that parses to an equal value and contains no terminal control characters. */
export function formatYaml(value: unknown): string {
  const text = isRecord(value) ? formatNode(value, "", true) : undefined;
  return text ? `${text.slice(1)}\n` : dumpYaml(value);
}
