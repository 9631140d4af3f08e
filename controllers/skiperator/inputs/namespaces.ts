/** Finds the namespaces that an access rule selects. */
import { Namespace, type StringMap } from "../../../lib/kube/mod.ts";
import { defineIndex, type Reader } from "../../../lib/mod.ts";
import { getOwn } from "../../../lib/util/mod.ts";

const namespacesByLabel = defineIndex(
  Namespace,
  ({ metadata }) => Object.entries(metadata.labels ?? {}).map((pair) => pair.join("=")),
);

/** Returns the sorted names of the namespaces that `namespaces`, a name or a label selector, refers to. */
export function findNamespaces(namespaces: string | StringMap, cache: Reader<typeof Namespace>): string[] {
  if (typeof namespaces === "string") return [namespaces];
  const requiredLabels = Object.entries(namespaces);
  return cache.find(namespacesByLabel, requiredLabels[0]?.join("=") ?? "")
    .filter(({ metadata }) => requiredLabels.every(([key, value]) => getOwn(metadata.labels, key) === value))
    .map(({ metadata }) => metadata.name).sort();
}
