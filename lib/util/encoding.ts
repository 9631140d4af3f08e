import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

/** Decodes `bytes` in the encoding of their byte order mark, or as UTF-8 if there is none. Throws on invalid input. */
export function decodeText(bytes: Uint8Array): string {
  try {
    return new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Error("it is not UTF-8 text, nor UTF-16 with a byte order mark. Save it as UTF-8", { cause });
  }
}
