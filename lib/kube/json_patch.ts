import { createPatch, type Operation, type Pointer } from "rfc6902";
import { applyMergePatch, type JsonRecord } from "../util/json.ts";
import type { JsonPatchOperation } from "./api.ts";

/** Sets a changed array as a whole, as a merge patch does. Returns `undefined` to use the library's diff otherwise. */
function diffArrayAtomically(before: unknown, after: unknown, pointer: Pointer): Operation[] | undefined {
  if (before === after) return [];
  return Array.isArray(after) ? [{ op: "add", path: pointer.toString(), value: after }] : undefined;
}

/** Returns the JSON Patch operations that change `target` in the same way as the JSON merge patch `mergePatch`. */
export function toJsonPatch(target: object, mergePatch: JsonRecord): JsonPatchOperation[] {
  // `createPatch` produces only `add`, `replace` and `remove` operations.
  return createPatch(target, applyMergePatch(target, mergePatch), diffArrayAtomically) as JsonPatchOperation[];
}
