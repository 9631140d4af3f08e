import { Buffer } from "node:buffer";
import { getOwn } from "../util/json.ts";
import type { Secret } from "./kinds.ts";

/** Returns the decoded value of `key` in the Secret. Only a Secret that was read from a file has `stringData`. */
export function getSecretValue({ data, stringData }: Secret, key: string): string | undefined {
  const encoded = getOwn(data, key);
  return getOwn(stringData, key) ??
    (typeof encoded === "string" ? Buffer.from(encoded, "base64").toString() : undefined);
}
