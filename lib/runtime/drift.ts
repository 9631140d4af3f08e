/**
 * Uses field ownership to determine whether a child is unchanged since Portico applied it, and which fields must be
 * transferred between managers before an apply can remove them.
 *
 * Comparing values would be unreliable, because the server adds defaults and normalises quantities. Neither affects
 * ownership.
 */
import { getManagerFields } from "../cache/trim.ts";
import type { ChildPolicy, FieldPath } from "../contract/source.ts";
import { APPLIED_ANNOTATION, getAppliedHash } from "../kube/annotations.ts";
import type { KubeObject, ManagedFieldsEntry, Manifest } from "../kube/objects.ts";
import { matchesPattern } from "../util/strings.ts";
import { coversFields, type FieldSet, findExtraPaths, getStepName, type Steps, toFieldSet } from "./field_sets.ts";

export interface ApplyRequest {
  readonly desired: Manifest;
  readonly manager: string;
  readonly policy: Pick<ChildPolicy, "exclusiveFields" | "releasedFields" | "sharedFields">;
}

interface FieldManager {
  readonly name: string;
  readonly operation: string;
  readonly fields: FieldSet;
}

interface FieldTransfers {
  /** The fields to transfer to Portico, at the index of their current manager. */
  readonly taken: Steps[][];
  /** The fields that Portico stops setting, but whose values must be retained. */
  readonly released: Steps[];
}

/** The manager that receives released fields. A field with no manager is reset by the apply that omits it. */
const HANDOVER_MANAGER = "portico-handover";
const APPLIED_HASH_PATH: Steps = ["f:metadata", "f:annotations", `f:${APPLIED_ANNOTATION}`];

const getPathId = (path: Steps): string => path.join("\n");
const overlapsField = (path: Steps, field: FieldPath): boolean =>
  field.every((pattern, i) => path[i] === undefined || matchesPattern(getStepName(path[i]), pattern));
const isBelow = (path: Steps, field: FieldPath): boolean => path.length >= field.length && overlapsField(path, field);
const isOwnManager = (fieldManager: Omit<FieldManager, "fields">, manager: string): boolean =>
  fieldManager.name === manager && fieldManager.operation === "Apply";

function getFieldManagers(live: KubeObject): FieldManager[] {
  return (live.metadata.managers ?? []).map((manager) => ({
    ...manager,
    fields: getManagerFields(live, manager) as FieldSet,
  }));
}

/**
 * Returns the paths of `obsolete` that are neither below one of `sharedFields` nor above such a path. An obsolete list
 * item is removed with all of its content.
 */
function omitSharedFields(obsolete: readonly Steps[][], sharedFields: readonly FieldPath[]): Steps[][] {
  const items = new Set(obsolete.flat().filter((path) => path.at(-1)?.startsWith("k:")).map(getPathId));
  const getPrefixIds = (path: Steps, depth: number): string[] =>
    path.slice(0, depth).map((_, i) => getPathId(path.slice(0, i + 1)));
  const retained = obsolete.flat().filter((path) =>
    sharedFields.some((field) =>
      isBelow(path, field) && !getPrefixIds(path, field.length - 1).some((id) => items.has(id))
    )
  );
  const retainedIds = new Set(retained.flatMap((path) => getPrefixIds(path, path.length)));
  return obsolete.map((paths) => paths.filter((path) => !retainedIds.has(getPathId(path))));
}

/**
 * Returns the transfers that `request` needs. An obsolete field is taken over if it is below an exclusive field, or if
 * Portico set it and an `Update` manager only co-owns it.
 */
function findFieldTransfers(
  fieldManagers: readonly FieldManager[],
  { desired, manager, policy: { exclusiveFields = [], releasedFields = [], sharedFields = [] } }: ApplyRequest,
): FieldTransfers {
  const dropped = findExtraPaths(
    fieldManagers.find((fieldManager) => isOwnManager(fieldManager, manager))?.fields ?? {},
    desired,
  );
  const droppedIds = new Set(dropped.map(getPathId));
  const obsolete = fieldManagers.map((fieldManager) =>
    isOwnManager(fieldManager, manager) ? [] : findExtraPaths(fieldManager.fields, desired)
  );
  const removable = new Set(omitSharedFields(obsolete, sharedFields).flat());
  const taken = obsolete.map((paths, i) =>
    paths.filter((path) => {
      if (releasedFields.some((field) => overlapsField(path, field))) return false;
      const wasOwned = droppedIds.has(getPathId(path));
      if (wasOwned && fieldManagers[i]?.operation === "Update") return true;
      return (wasOwned || removable.has(path)) && exclusiveFields.some((field) => isBelow(path, field));
    })
  );
  return { taken, released: dropped.filter((path) => releasedFields.some((field) => isBelow(path, field))) };
}

/**
 * Returns whether `field` of `live`, which has an applied hash, was edited after it was applied or restored. Its
 * manager then differs from that of `immutable`, a field that cannot be changed. Mutating admission changes no manager,
 * so it is not an edit.
 */
export function wasEdited(live: KubeObject, field: FieldPath, immutable: FieldPath): boolean {
  const hasField = (set: FieldSet, [name, ...rest]: FieldPath): boolean =>
    name === undefined ||
    Object.entries(set).some(([step, below]) => getStepName(step) === name && hasField(below, rest));
  const fieldManagers = getFieldManagers(live).filter(({ fields }) => hasField(fields, field));
  return fieldManagers.length > 0 && !fieldManagers.some(({ fields }) => hasField(fields, immutable));
}

const hasTransfers = ({ taken, released }: FieldTransfers): boolean =>
  released.length > 0 || taken.some((paths) => paths.length > 0);

/** Returns whether applying `request` would leave `live` unchanged. */
export function isUpToDate(live: KubeObject, request: ApplyRequest): boolean {
  const { apiVersion: _version, kind: _kind, metadata: { name: _name, namespace: _namespace, ...metadata }, ...body } =
    request.desired;
  if (getAppliedHash(live) !== metadata.annotations?.[APPLIED_ANNOTATION]) return false;
  const fieldManagers = getFieldManagers(live);
  const ownManager = fieldManagers.find((fieldManager) => isOwnManager(fieldManager, request.manager));
  if (!ownManager || !coversFields(ownManager.fields, { ...body, metadata }, live)) return false;
  // A released field that Portico still owns is an initial value. The next write transfers it.
  return fieldManagers.length === 1 || !request.policy.exclusiveFields ||
    !hasTransfers({ ...findFieldTransfers(fieldManagers, request), released: [] });
}

/**
 * Returns whether `reassignFields` may find a transfer. It uses the cached summary, so most applies need no extra read.
 */
export function mayNeedReassigning(live: KubeObject, request: ApplyRequest): boolean {
  if (getAppliedHash(live) !== undefined) return hasTransfers(findFieldTransfers(getFieldManagers(live), request));
  return request.policy.exclusiveFields !== undefined || request.policy.releasedFields !== undefined;
}

/**
 * Returns the `managedFields` with which applying `request` has its full effect, or `undefined` if `allEntries` needs
 * no change.
 */
export function reassignFields(
  allEntries: readonly ManagedFieldsEntry[],
  request: ApplyRequest,
): ManagedFieldsEntry[] | undefined {
  const entries = allEntries.filter((entry) => entry.subresource !== "status");
  const fieldManagers = entries.map(({ manager = "", operation, fieldsV1 = {} }) => ({
    name: manager,
    operation,
    fields: fieldsV1 as FieldSet,
  }));
  const transfers = findFieldTransfers(fieldManagers, request);
  if (!hasTransfers(transfers)) return undefined;

  const listPathsExcept = (fieldManager: FieldManager | undefined, paths: readonly Steps[]): Steps[] => {
    const ids = new Set(paths.map(getPathId));
    return findExtraPaths(fieldManager?.fields ?? {}).filter((path) => !ids.has(getPathId(path)));
  };
  const createEntry = (manager: string, operation: string, members: Steps[]): ManagedFieldsEntry => (
    {
      manager,
      operation,
      apiVersion: request.desired.apiVersion,
      fieldsType: "FieldsV1",
      fieldsV1: toFieldSet(members),
    }
  );
  const ownManager = fieldManagers.find((fieldManager) => isOwnManager(fieldManager, request.manager));
  const handover = fieldManagers.find((fieldManager) => fieldManager.name === HANDOVER_MANAGER);
  return [
    ...allEntries.filter((entry) => entry.subresource === "status"),
    ...entries.flatMap((entry, i) =>
      fieldManagers[i] === ownManager || fieldManagers[i] === handover
        ? []
        : [{ ...entry, fieldsV1: toFieldSet(listPathsExcept(fieldManagers[i], transfers.taken[i] ?? [])) }]
    ),
    // Giving up the applied hash makes the child outdated, in case the following apply fails.
    createEntry(request.manager, "Apply", [
      ...listPathsExcept(ownManager, [...transfers.released, APPLIED_HASH_PATH]),
      ...transfers.taken.flat(),
    ]),
    createEntry(HANDOVER_MANAGER, "Update", [
      ...listPathsExcept(handover, transfers.taken.flat()),
      ...transfers.released,
    ]),
  ].filter((entry) => Object.keys(entry.fieldsV1 ?? {}).length > 0);
}
