import { loadAll } from "js-yaml";
import { join } from "node:path";
import type { Api, Json } from "./api.ts";

/** Returns the objects in the YAML file `path`, or in the YAML files of the directory `path`, sorted by file name. */
export function readManifests(path: string): Json[] {
  if (Deno.statSync(path).isFile) return loadAll(Deno.readTextFileSync(path)).filter(Boolean);
  const names = Array.from(Deno.readDirSync(path), ({ name }) => name).filter((name) => /\.ya?ml$/.test(name));
  return names.sort().flatMap((name) => readManifests(join(path, name)));
}

/** Applies `objects` in order. If an object has a `status`, that is also written, as its controller would do. */
export async function applyAll(api: Api, objects: Json[]): Promise<void> {
  for (const { status, ...object } of objects) {
    await api.apply(object);
    if (status) await api.putStatus(object, status);
  }
}
