/** Parses host names for all fields, annotations and flags. */
import { isIP } from "node:net";
import { domainToASCII } from "node:url";
import { isHostName } from "./names.ts";

export interface HostNameOptions {
  /** Whether the name may start with `*.`. @default false */
  readonly wildcard?: boolean;
}

/** `error` completes a sentence whose subject is the value, such as "is an IP address, not a host name". */
export type HostNameResult =
  | { readonly name: string; readonly error?: undefined }
  | { readonly name?: undefined; readonly error: string };

const MAX_LENGTH = 253;
/** Longer input is rejected without IDNA conversion. The limit is well above the longest valid name in any script. */
const MAX_INPUT_LENGTH = 2048;

function validateHostName(name: string, wildcard: boolean): string | undefined {
  if (name === "") return "must not be empty";
  if (name.length > MAX_LENGTH) return `is longer than ${MAX_LENGTH} characters`;
  if (isIP(name.replace(/^\[|\]$/g, ""))) return "is an IP address, not a host name";
  if (/[/:]/.test(name)) return "is not a DNS name: leave out the scheme, port and path";
  const isWildcard = name.startsWith("*.");
  if (isWildcard && !wildcard) return "is a wildcard, which is not allowed here";
  if (!isHostName(isWildcard ? name.slice(2) : name)) return "is not a DNS name";
  return /(^|\.)\d+$/.test(name) ? "is not a DNS name: its last label is a number" : undefined;
}

/**
 * Returns `input` as a lower-case ASCII DNS name, without surrounding whitespace or a trailing dot, or the reason why
 * it is invalid.
 */
export function tryParseHostName(input: string, { wildcard = false }: HostNameOptions = {}): HostNameResult {
  const lowerCased = input.trim().toLowerCase();
  // `domainToASCII` would also decode percent escapes and remove a path, so input with either is not converted.
  const isUnicode = lowerCased.length <= MAX_INPUT_LENGTH && /[^ -~]/.test(lowerCased) &&
    !/[\s%/\\?#:@]/.test(lowerCased);
  const name = ((isUnicode && domainToASCII(lowerCased)) || lowerCased).replace(/\.$/, "");
  const error = validateHostName(name, wildcard);
  return error ? { error } : { name };
}

/** Returns the normalized form of `input` for use as a lookup key, or `input` unchanged if it is not a host name. */
export function normalizeHostName(input: string = ""): string {
  if (/^[-a-z\d.*]*[a-z\d]$/.test(input)) return input;
  return tryParseHostName(input, { wildcard: true }).name ?? input;
}
