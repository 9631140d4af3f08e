/** Reads the objects of a harness, and normalises them so that two runs can be compared. */
import assert from "../../tests/support/assert.ts";
import { ApiError } from "../../tests/support/api.ts";
import type { Cluster, Json } from "../../tests/support/mod.ts";
import type { Examples } from "./examples.ts";

/** Objects by key, such as `certificates shop/web`. */
export type State = Map<string, Json>;

export const getExternalKey = ({ kind, metadata }: Json): string => `${kind} ${metadata.name}`;

/** Resolves to the URL path of each resource that `rules` allow Portico to write. */
export async function listWritablePaths(cluster: Cluster, rules: Json[]): Promise<string[]> {
  const { groups } = await cluster.request("GET", "/apis");
  // A group's preferred version may lack some of the group's resources.
  async function resolvePath(group: string, resource: string): Promise<string[]> {
    if (!group) return [`/api/v1/${resource}`];
    for (const { groupVersion } of groups.find(({ name }: Json) => name === group)?.versions ?? []) {
      const { resources } = await cluster.request("GET", `/apis/${groupVersion}`);
      if (resources.some(({ name }: Json) => name === resource)) return [`/apis/${groupVersion}/${resource}`];
    }
    return [];
  }
  const found = rules.filter(({ verbs }) => verbs.includes("patch") || verbs.includes("create")).flatMap((rule) =>
    rule.resources.map((resource: string) => resolvePath(rule.apiGroups[0], resource.split("/")[0]!))
  );
  const paths: string[] = (await Promise.all(found)).flat();
  return [...new Set(paths)].filter((path) => !/\/(events|leases)$/.test(path));
}

/** Resolves to the objects at `paths` whose namespace or name contains `prefix`. */
export async function readState(cluster: Cluster, paths: readonly string[], prefix: string): Promise<State> {
  const lists = await Promise.all(paths.map(async (path) => {
    const { apiVersion, kind, items = [] } = await cluster.request("GET", path).catch((error) => {
      if (error instanceof ApiError && error.code === 404) return {};
      throw error;
    });
    return items.map((item: Json): [string, Json] => [
      `${path.split("/").at(-1)} ${item.metadata.namespace ?? ""}/${item.metadata.name}`,
      { apiVersion, kind: kind.replace(/List$/, ""), ...item },
    ]);
  }));
  return new Map(lists.flat().filter(([key]) => key.includes(prefix) && !/^serviceaccounts .*\/default$/.test(key)));
}

/** The applied hash depends on uids. If it were incorrect, Portico would keep writing, which is detected separately. */
const NONDETERMINISTIC_FIELDS = new Set([
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "managedFields",
  "lastTransitionTime",
  "clusterIP",
  "clusterIPs",
  "portico/applied",
]);

/**
 * Returns `state` with each live uid replaced by its object's key, so that a reference to a deleted object differs. A
 * uid in `formerUids` is also replaced, except in a `uid` field.
 */
export function normalizeState(state: State, { normalize }: Examples, formerUids = new Map<string, string>()): State {
  const keys = new Map(state.entries().map(([key, { metadata }]) => [metadata.uid, key]));
  const liveUids = new Set(keys.keys());
  for (const [uid, key] of formerUids) keys.set(uid, key);
  const uids = new RegExp([...keys.keys(), "^$^"].join("|"), "g");
  return new Map(
    state.entries().map(([key, object]) => {
      const copy = JSON.parse(JSON.stringify(object), (field, value) => {
        if (NONDETERMINISTIC_FIELDS.has(field)) return undefined;
        if (field === "uid" && !liveUids.has(value)) return value;
        if (field === "observedGeneration") return value === object.metadata.generation ? "current" : "behind";
        return typeof value === "string" && value ? value.replace(uids, (uid) => `<${keys.get(uid)}>`) : value;
      });
      normalize?.(copy, state);
      return [key, copy];
    }),
  );
}

export function assertStatesEqual(actual: State, expected: State): void {
  const listExtraKeys = (subject: State, other: State) => [...subject.keys()].filter((key) => !other.has(key));
  const [unexpected, missing] = [listExtraKeys(actual, expected), listExtraKeys(expected, actual)];
  const stuck = unexpected.filter((key) => actual.get(key).metadata.deletionTimestamp);
  assert(stuck.length === 0, `A finalizer is stuck on ${stuck.join(", ")}`);
  const details = unexpected.map((key) => `\n${JSON.stringify(actual.get(key).metadata)}`).join("");
  assert(
    unexpected.length + missing.length === 0,
    `Compared with the baseline, the state has [${unexpected}] and lacks [${missing}]${details}`,
  );
  for (const [key, object] of expected) {
    try {
      assert.deepEqual(actual.get(key), object);
    } catch (error) {
      throw new Error(`${key} differs from the baseline: ${(error as Error).message}`);
    }
  }
}
