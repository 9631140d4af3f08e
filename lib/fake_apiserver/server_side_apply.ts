/**
 * An in-memory implementation of server-side apply.
 *
 * The API server reads from a schema which lists are merged by key and which maps are atomic. This module infers the
 * same from the live object's `managedFields`. If they have no entry for a field, a map is merged and a list is
 * replaced.
 */
import type { ManagedFieldsEntry } from "../kube/objects.ts";
import { createStepResolver, type FieldSet, getSteps } from "../runtime/field_sets.ts";
import { getOwn, isJsonEqual, isRecord, type JsonRecord, toCanonicalJson } from "../util/json.ts";

interface Merged {
  readonly value: unknown;
  /** The fields of `value` that the applier owns. */
  readonly fields: FieldSet;
}

const ATOMIC: FieldSet = {};
const getFieldSet = (entry: ManagedFieldsEntry): FieldSet => (entry.fieldsV1 ?? {}) as FieldSet;
const selectChildSets = (sets: readonly FieldSet[], step: string): FieldSet[] => sets.flatMap((set) => set[step] ?? []);
const isAtomic = (set: FieldSet): boolean => Object.keys(set).length === 0;

function mergeRecord(live: JsonRecord | undefined, desired: JsonRecord, shapes: readonly FieldSet[]): Merged {
  if (live && Object.keys(live).length > 0 && shapes.length > 0 && shapes.every(isAtomic)) {
    return { value: desired, fields: ATOMIC };
  }
  const entries = live ? Object.entries(live) : [];
  const fields: Record<string, FieldSet> = {};
  for (const [key, item] of Object.entries(desired)) {
    if (item === undefined || item === null) continue;
    const merged = mergeValue(getOwn(live, key), item, selectChildSets(shapes, `f:${key}`));
    entries.push([key, merged.value]);
    fields[`f:${key}`] = merged.fields;
  }
  return { value: Object.fromEntries(entries), fields };
}

/**
 * Merges `desired` into `live`. Desired items keep their order, and each other live item stays after the item that
 * preceded it.
 */
function mergeList(live: readonly unknown[], desired: readonly unknown[], shapes: readonly FieldSet[]): Merged {
  const [sample] = shapes.flatMap(getSteps);
  if (!sample) return { value: desired, fields: ATOMIC };
  const names = sample.startsWith("k:") ? Object.keys(JSON.parse(sample.slice(2))) : undefined;
  const getItemStep = (item: unknown): string => {
    if (!names || !isRecord(item)) return `v:${toCanonicalJson(item)}`;
    const key = names.map((name) => [name, item[name] ?? (name === "protocol" ? "TCP" : undefined)]);
    return `k:${toCanonicalJson(Object.fromEntries(key))}`;
  };
  const liveItems = new Map(live.map((item) => [getItemStep(item), item]));
  const fields: Record<string, FieldSet> = {};
  const applied = new Map(desired.map((item) => {
    const step = getItemStep(item);
    const merged = mergeValue(liveItems.get(step), item, selectChildSets(shapes, step));
    fields[step] = names ? { ".": ATOMIC, ...merged.fields } : ATOMIC;
    return [step, [merged.value]];
  }));
  const first: unknown[] = [];
  let run = first;
  for (const [step, item] of liveItems) {
    if (applied.has(step)) run = applied.get(step) ?? run;
    else run.push(item);
  }
  return { value: [first, ...applied.values()].flat(), fields };
}

function mergeValue(live: unknown, desired: unknown, shapes: readonly FieldSet[]): Merged {
  if (isRecord(desired)) return mergeRecord(isRecord(live) ? live : undefined, desired, shapes);
  if (Array.isArray(desired) && Array.isArray(live)) return mergeList(live, desired, shapes);
  return { value: desired, fields: ATOMIC };
}

/**
 * Returns `value` without the fields that are in the applier's previous set `before` and in none of the sets `kept`.
 */
function pruneFields(value: unknown, before: FieldSet, kept: readonly FieldSet[]): unknown {
  const steps = getSteps(before);
  if (steps.length === 0) return value;
  const into = createStepResolver(value);
  const pruneStep = (step: string): unknown => {
    const ownerSets = selectChildSets(kept, step);
    return ownerSets.length === 0 ? undefined : pruneFields(into(step), before[step] ?? ATOMIC, ownerSets);
  };
  if (Array.isArray(value)) {
    const prunedItems = new Map(steps.map((step) => [into(step), pruneStep(step)]));
    return value.map((item) => prunedItems.has(item) ? prunedItems.get(item) : item).filter((item) =>
      item !== undefined
    );
  }
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, `f:${key}` in before ? pruneStep(`f:${key}`) : item])
      .filter(([, item]) => item !== undefined),
  );
}

/** Returns the subset of `set` whose values are equal in `before` and `after`, or `undefined` if it is empty. */
function filterUnchangedFields(set: FieldSet, before: unknown, after: unknown): FieldSet | undefined {
  if (before === after) return set;
  if (after === undefined) return undefined;
  const steps = getSteps(set);
  if (steps.length === 0) return "." in set || isJsonEqual(before, after) ? set : undefined;
  const [intoBefore, intoAfter] = [createStepResolver(before), createStepResolver(after)];
  const remaining = Object.entries(set).flatMap(([step, part]) => {
    const kept = step === "." ? part : filterUnchangedFields(part, intoBefore(step), intoAfter(step));
    return kept ? [[step, kept]] : [];
  });
  return remaining.length > 0 ? Object.fromEntries(remaining) : undefined;
}

/**
 * Returns `entries` without the fields that differ between `before` and `after`: a manager loses a field that another
 * writer changes.
 */
export function releaseChangedFields(
  entries: readonly ManagedFieldsEntry[],
  before: object,
  after: object,
): ManagedFieldsEntry[] {
  return entries.flatMap((entry) => {
    const fieldsV1 = filterUnchangedFields(getFieldSet(entry), before, after);
    return fieldsV1 ? [{ ...entry, fieldsV1 }] : [];
  });
}

export interface ApplyResult {
  readonly content: JsonRecord;
  readonly managedFields: ManagedFieldsEntry[];
}

/**
 * Force-applies `desired` to `live` as `applier`, and returns the new content and managed fields. `entries` are the
 * managed fields of `live`. `desired` must contain only fields that a manager can own.
 */
export function applyServerSide(
  live: JsonRecord | undefined,
  entries: readonly ManagedFieldsEntry[],
  desired: JsonRecord,
  applier: ManagedFieldsEntry,
): ApplyResult {
  const applierEntry = entries.find(({ manager, operation, subresource }) =>
    manager === applier.manager && operation === "Apply" && !subresource
  );
  const others = entries.filter((entry) => entry !== applierEntry);
  const { value, fields } = mergeValue(live, desired, entries.map(getFieldSet));
  const content =
    (applierEntry
      ? pruneFields(value, getFieldSet(applierEntry), [fields, ...others.map(getFieldSet)])
      : value) as JsonRecord;
  return {
    content,
    managedFields: [{ ...applier, fieldsV1: fields }, ...releaseChangedFields(others, live ?? {}, content)],
  };
}
