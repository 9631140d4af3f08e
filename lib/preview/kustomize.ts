/**
 * Detects kustomizations in the input. Portico does not build them, and reports when reading their files directly gives
 * a different result.
 */
import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { isRecord } from "../util/json.ts";
import type { Finding } from "./findings.ts";

/** The fields of a kustomization that change no object. */
const LISTING_FIELDS = ["apiVersion", "kind", "metadata", "resources"];

export interface Kustomization {
  readonly path: string;
  readonly origin: string;
  readonly value: unknown;
}

/** Returns whether Kustomize recognises `path` by its file name, in which case the file needs no `kind`. */
export function hasKustomizationName(path: string): boolean {
  return /^(kustomization\.ya?ml|Kustomization)$/.test(basename(path));
}

/**
 * Returns whether `value`, read from `path`, configures Kustomize. Flux's Kustomization is an ordinary object of
 * another API group.
 */
export function isKustomization(path: string, value: unknown): boolean {
  if (!isRecord(value)) return false;
  return value.apiVersion
    ? String(value.apiVersion).startsWith("kustomize.config.k8s.io/")
    : hasKustomizationName(path);
}

/**
 * Returns a note if the kustomization only lists resources that were read, and a failure otherwise. `readPaths`
 * contains the real paths of the files and directories that were read.
 */
export function checkKustomization({ path, origin, value }: Kustomization, readPaths: ReadonlySet<string>): Finding {
  const directory = dirname(path);
  const { resources, ...fields } = isRecord(value) ? value : {};
  const wasRead = (path: string): boolean => existsSync(path) && readPaths.has(Deno.realPathSync(path));
  const onlyLists = Object.keys(fields).every((field) => LISTING_FIELDS.includes(field)) &&
    [resources ?? []].flat().every((resource) => wasRead(resolve(directory, String(resource))));
  const remediation = `Pipe the output of \`kubectl kustomize ${directory}\` to -f -`;
  return onlyLists
    ? {
      level: "note",
      origin,
      message: `All files are read, whether or not this kustomization lists them. ${remediation}`,
    }
    : { level: "failed", origin, message: `Portico does not build a kustomization. ${remediation}` };
}
