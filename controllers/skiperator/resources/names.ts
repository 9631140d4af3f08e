/** Derives names as Skiperator does, so that each program finds the objects that the other created. */
import { crc32 } from "node:zlib";

/** Returns the 64-bit FNV-1 hash of `host`, in hexadecimal without leading zeros. */
export function hashHost(host: string): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(host)) hash = BigInt.asUintN(64, hash * 0x100000001b3n) ^ BigInt(byte);
  return hash.toString(16);
}

/** Returns the first 54 characters of `name` and the CRC-32 of all of it. The result fits in a DNS label. */
export function appendChecksum(name: string): string {
  return `${name.slice(0, 54)}-${crc32(name).toString(16).padStart(8, "0")}`;
}

/** Returns whether `name` is `prefix` followed by a result of `hashHost`. */
export function isPerHostName(name: string, prefix: string): boolean {
  return name.startsWith(prefix) && /^[0-9a-f]{1,16}$/.test(name.slice(prefix.length));
}

/** Returns the tag of `image` as a valid label value. */
export function getVersionLabel(image: string): string {
  const [reference = ""] = image.split("@");
  const tag = reference.includes(":") ? reference.slice(reference.lastIndexOf(":") + 1) : "";
  return (tag || "latest").replace(/^[^a-z0-9]+/i, "").replace(/[^\w.-]/g, "-").slice(0, 63).replace(/[-_.]+$/, "");
}
