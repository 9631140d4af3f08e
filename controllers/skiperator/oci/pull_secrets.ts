/** Finds a registry's credentials in pull secrets, with the kubelet's matching rules. */
import { Buffer } from "node:buffer";
import type { Secret } from "../../../lib/kube/mod.ts";
import { isRecord, type JsonRecord } from "../../../lib/util/mod.ts";
import { type ImageReference, normalizeRegistry } from "./reference.ts";

/**
 * Returns `undefined` unless `bytes` is a JSON object. A parse error is discarded, because it could quote a credential.
 */
export function parseJsonObject(bytes: Uint8Array): JsonRecord | undefined {
  try {
    const value: unknown = JSON.parse(new TextDecoder().decode(bytes));
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function getAuthEntries({ data }: Secret): [string, unknown][] {
  const parseKey = (key: string): JsonRecord | undefined => parseJsonObject(Buffer.from(data?.[key] ?? "", "base64"));
  const auths = parseKey(".dockerconfigjson")?.auths ?? parseKey(".dockercfg");
  return isRecord(auths) ? Object.entries(auths) : [];
}

/** Returns whether the DNS label `label` matches `pattern`, in which one `*` matches any substring. */
function matchesLabel(pattern: string, label = ""): boolean {
  const [start = "", end, ...rest] = pattern.split("*");
  if (end === undefined || rest.length > 0) return pattern === label;
  return label.startsWith(start) && label.slice(start.length).endsWith(end);
}

function matchesReference(key: string, { registry, repository }: ImageReference): boolean {
  const [host = "", ...path] = key.trim().replace(/^https?:\/\//i, "").split("/").filter(Boolean);
  const [patterns = [], labels = []] = [normalizeRegistry(host), registry].map((name) => name.split(/(?=:)|\./));
  if (/^v[12]$/.test(path[0] ?? "")) path.shift();
  return patterns.length === labels.length && patterns.every((pattern, i) => matchesLabel(pattern, labels[i])) &&
    repository.startsWith(path.join("/"));
}

function encodeCredential(entry: unknown): string[] {
  if (!isRecord(entry)) return [];
  const { auth, username, password = "" } = entry;
  if (typeof auth === "string" && auth) return [Buffer.from(auth, "base64").toString("base64")];
  return username ? [Buffer.from(`${username}:${password}`).toString("base64")] : [];
}

/** Returns the base64 `user:password` credentials in `secrets` that match `reference`, the most specific first. */
export function findCredentials(reference: ImageReference, secrets: readonly Secret[]): string[] {
  const entries = secrets.flatMap(getAuthEntries).filter(([key]) => matchesReference(key, reference));
  return [...new Set(entries.sort(([a], [b]) => b.length - a.length).flatMap(([, entry]) => encodeCredential(entry)))];
}
