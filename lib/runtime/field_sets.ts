/** Compares the field sets of `managedFields` with plain objects, without knowing the kind's schema. */
import { getOwn, isRecord, type JsonRecord, toCanonicalJson } from "../util/json.ts";

/** A step is `f:<field>`, `k:<key fields of a list item>` or `v:<list value>`. The step `.` is the node itself. */
export interface FieldSet {
  readonly [step: string]: FieldSet;
}
export type Steps = readonly string[];

export function getSteps(set: FieldSet): string[] {
  return Object.keys(set).filter((step) => step !== ".");
}

/** Returns the name of the field or list item that `step` selects, or an empty string for an item with no name. */
export function getStepName(step: string): string {
  if (step.startsWith("f:")) return step.slice(2);
  return step.startsWith("k:") ? String(JSON.parse(step.slice(2)).name ?? "") : "";
}

/** Returns a function that resolves one step within `value`. */
export function createStepResolver(value: unknown): (step: string) => unknown {
  if (!Array.isArray(value)) return (step) => isRecord(value) ? getOwn(value, step.slice(2)) : undefined;
  let byKey: Map<string, unknown> | undefined;
  return (step) => {
    if (step.startsWith("f:")) return undefined;
    const key = JSON.parse(step.slice(2));
    if (!step.startsWith("k:")) return value.find((item) => toCanonicalJson(item) === toCanonicalJson(key));
    const names = Object.keys(key);
    const getItemKey = (item: JsonRecord | undefined): string => JSON.stringify(names.map((name) => item?.[name]));
    byKey ??= new Map(value.map((item) => [getItemKey(item), item]));
    // The server sets a key field that has a default, such as the protocol of a port.
    return byKey.get(getItemKey(key)) ??
      value.find((item) => names.every((name) => (item?.[name] ?? key[name]) === key[name]));
  };
}

/** Returns whether `live` contains every value of `desired`. The server omits zero values, so they count as present. */
function containsValues(live: unknown, desired: unknown): boolean {
  if (typeof desired !== "object" || desired === null) {
    return (desired || undefined) === (live || undefined) || desired == null;
  }
  return Object.entries(desired).every(([key, value]) =>
    containsValues((live as JsonRecord | undefined)?.[key], value)
  );
}

/**
 * Returns whether `items` occur in `list` in the same order. Reordering changes no ownership, but can be significant,
 * as for an environment variable that refers to another.
 */
function isInOrder(items: readonly unknown[], list: unknown): boolean {
  if (items.length < 2 || !Array.isArray(list)) return true;
  const indexes = new Map(list.map((item, index) => [item, index]));
  const found = items.flatMap((item) => indexes.get(item) ?? []);
  return found.every((index, i) => index >= (found[i - 1] ?? 0));
}

/**
 * Returns whether `set` contains every field of `desired`. A manager loses a field when another one edits or removes
 * it.
 */
export function coversFields(set: FieldSet, desired: unknown, live: unknown): boolean {
  const steps = getSteps(set);
  // An atomically owned map and a map that has lost all its fields have the same field set, so the values are compared.
  if (steps.length === 0) return !isRecord(desired) || containsValues(live, desired);
  const resolveLive = createStepResolver(live);
  if (Array.isArray(desired)) {
    const resolveDesired = createStepResolver(desired);
    const covered = steps.filter((step) => coversFields(set[step] ?? {}, resolveDesired(step), resolveLive(step)));
    const counterparts = new Map(covered.map((step) => [resolveDesired(step), resolveLive(step)]));
    return desired.every((item) => counterparts.has(item)) &&
      isInOrder(desired.map((item) => counterparts.get(item)), live);
  }
  return !isRecord(desired) || Object.entries(desired).every(([field, value]) => {
    if (value === undefined || value === null || (Array.isArray(value) && value.length === 0)) return true;
    const below = set[`f:${field}`];
    const liveValue = resolveLive(`f:${field}`);
    // An empty map can be significant, as in a Sidecar, so a `spec` that was emptied does not cover a desired map.
    const isEmptied = field === "spec" && isRecord(liveValue) && Object.keys(liveValue).length === 0 &&
      Object.values(value).some(isRecord);
    return below !== undefined && !isEmptied && coversFields(below, value, liveValue);
  });
}

/** Returns the paths in `set` that `desired` lacks, or all of them if `desired` is absent. */
export function findExtraPaths(set: FieldSet, desired?: unknown, above: Steps = []): Steps[] {
  const resolveStep = createStepResolver(desired);
  return getSteps(set).flatMap((step) => {
    const [below = {}, value, path] = [set[step], resolveStep(step), [...above, step]];
    const isMember = "." in below || getSteps(below).length === 0;
    return [...isMember && value === undefined ? [path] : [], ...findExtraPaths(below, value, path)];
  });
}

export function toFieldSet(members: readonly Steps[]): FieldSet {
  const set: Record<string, FieldSet> = {};
  for (const [step, paths] of Map.groupBy(members, (path) => path[0] ?? ".")) {
    const below = paths.map((path) => path.slice(1));
    set[step] = below.every((path) => path.length === 0) ? {} : toFieldSet(below);
  }
  return set;
}
