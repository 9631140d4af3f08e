/** Detects misspelt field and kind names. */
import { diffChars } from "diff";

/** Allows one substitution, one transposition, or two insertions or deletions. TCPEdge does not match TLSEdge. */
const MAX_EDITS = 2;
/** Shorter names must match exactly, because unrelated ones are within `MAX_EDITS` of each other. */
const MIN_LENGTH = 4;

/** Returns whether `actual` equals `known`, ignoring case, surrounding whitespace and up to `MAX_EDITS` edits. */
export function isSimilar(actual: string, known: string): boolean {
  const [a, b] = [actual.trim().toLowerCase(), known.toLowerCase()];
  if (a === b) return true;
  if (b.length < MIN_LENGTH || Math.abs(a.length - b.length) > MAX_EDITS) return false;
  return diffChars(a, b, { maxEditLength: MAX_EDITS }) !== undefined;
}
