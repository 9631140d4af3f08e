/** Matches control characters, bidirectional controls, and the Unicode line and paragraph separators. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

export function toUnicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** Returns `input` with each character that a terminal would interpret replaced by a `\uXXXX` escape. */
export function escapeUnprintable(input: string): string {
  return input.replace(UNPRINTABLE, toUnicodeEscape);
}

/** Returns `input` limited to `maxLength` characters. A truncated result ends in `...`. */
export function truncate(input: string, maxLength: number): string {
  return input.length <= maxLength ? input : `${input.slice(0, maxLength - 3).toWellFormed()}...`;
}

export const MASK = "(masked)";

const URL_USER = /(?<=:\/\/)[^\s/"]+(?=@)/g;
const SECRET_NAME = String.raw`(?:password|passwd|secret|token|(?:api|access|secret|private)[-_]?key|key-data)`;
/** Matches assignments such as `DB_PASSWORD=x` and `"token":"x"`, also inside a JSON-encoded string. */
const SECRET_SETTING = new RegExp(String.raw`(${SECRET_NAME}(?:=|\\?": ?\\?"))[^\s"\\]+`, "gi");

export const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)/gs;

/** Returns `input` with private keys, URL user information, and the values of credential-like keys masked. */
export function maskCredentials(input: string): string {
  return input.replace(PRIVATE_KEY, MASK).replace(URL_USER, MASK).replace(SECRET_SETTING, `$1${MASK}`);
}

/**
 * Formats the user-provided `value` for a message: JSON-encoded, with credentials masked, and truncated. For a string
 * of more than two lines, returns only the line count, because such a string is usually the content of a kubeconfig or
 * key file that was passed instead of its path.
 */
export function quote(value: unknown): string {
  const lineCount = typeof value === "string" ? value.trim().split("\n").length : 1;
  if (lineCount > 2) return `a string of ${lineCount} lines`;
  return truncate(maskCredentials(JSON.stringify(value) ?? "nothing"), 300);
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Compares `a` and `b` by UTF-16 code unit, independently of the locale. */
export function compareStrings(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** Returns `count` followed by the singular or plural of `noun`, such as `1 host` or `2 hosts`. */
export function formatCount(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Returns whether `name` matches `pattern`, in which a trailing `*` matches any suffix. */
export function matchesPattern(name: string, pattern: string): boolean {
  return pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern;
}
