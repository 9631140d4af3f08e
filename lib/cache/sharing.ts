/**
 * Deduplicates equal subtrees of cached objects. Objects of one kind are similar, as is the metadata of one owner's
 * children, so each object needs little more memory than its differences do.
 */
import { LRUCache } from "lru-cache";
import { getControllerRef, type Kind, type KubeObject, type ObjectMeta } from "../kube/objects.ts";
import { getOwn } from "../util/json.ts";

/** Nothing is shared below this depth, because a tenant's object may be nested deeply enough to overflow the stack. */
const MAX_SHARED_DEPTH = 64;

/**
 * Returns `model` if it equals `value`. Otherwise returns `value`, in which each subtree that equals the one at the
 * same path in `model` is replaced by it. The replacement is not observable, because the subtrees are equal.
 */
export function shareStructure<T>(model: unknown, value: T, depth = 0): T {
  if (value === model) return model as T;
  if (typeof value !== "object" || typeof model !== "object" || !value || !model) return value;
  if (depth > MAX_SHARED_DEPTH || Array.isArray(value) !== Array.isArray(model)) return value;
  const [valueRecord, modelRecord] = [value as Record<string, unknown>, model as Record<string, unknown>];
  const [keys, modelKeys] = [Object.keys(valueRecord), Object.keys(modelRecord)];
  let isSame = keys.length === modelKeys.length;
  for (let i = 0; i < keys.length; i++) {
    const key = keys[i] as string;
    const isAligned = key === modelKeys[i];
    const part = isAligned ? modelRecord[key] : getOwn(modelRecord, key);
    if (shareStructure(part, valueRecord[key], depth + 1) === part) valueRecord[key] = part;
    else isSame = false;
    isSame &&= isAligned;
  }
  return isSame ? model as T : value;
}

export class StructuralSharing {
  readonly #latestByKind = new WeakMap<Kind, KubeObject>();
  /** Maps the uid of a controller to the metadata of one of its children. */
  readonly #siblings = new LRUCache<string, ObjectMeta>({ max: 4096 });

  /** Returns an object that equals `object` and shares subtrees with earlier objects. */
  share<T extends KubeObject>(kind: Kind, object: T): T {
    const shared = shareStructure(this.#latestByKind.get(kind), object);
    this.#latestByKind.set(kind, shared);
    const uid = getControllerRef(shared)?.uid;
    if (!uid) return shared;
    const sibling = this.#siblings.get(uid);
    if (sibling) shareStructure(sibling, shared.metadata);
    else this.#siblings.set(uid, shared.metadata);
    return shared;
  }
}
