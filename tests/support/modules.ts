import { readdirSync } from "node:fs";
import type { Json } from "./api.ts";

/** Imports every module in the directory of `indexUrl` except `mod.ts`, sorted by file name. */
export function importSiblingModules(indexUrl: string): Promise<Json[]> {
  const names = readdirSync(new URL(".", indexUrl)).filter((name) => name.endsWith(".ts") && name !== "mod.ts").sort();
  return Promise.all(names.map((name) => import(new URL(name, indexUrl).href)));
}
