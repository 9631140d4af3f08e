/** Failures that prevent writing a provider's workload. An existing workload is then left unchanged. */
import { formatObjectRef, getObjectKey, type KubeObject, type ObjectOf, type ObjectRef } from "../../lib/kube/mod.ts";
import { Failure } from "../../lib/mod.ts";
import { getErrorMessage } from "../../lib/util/mod.ts";
import type { Cache, GlobalDnsKind } from "./kinds.ts";

const RETRY_MS = 5000;

export function createMissingInputFailure(reason: string, message: string): Failure {
  return new Failure(reason, message, { retry: "never", level: "missing" });
}

export function createTerminalFailure(reason: string, message: string): Failure {
  return new Failure(reason, message, { retry: "never" });
}

export function createNameConflictFailure(
  other: KubeObject,
  explanation = "has another owner, so it is not modified",
): Failure {
  return createTerminalFailure("NameConflict", `${formatObjectRef(other)} ${explanation}`);
}

/**
 * Loads the object `ref` of `kind`. Returns `undefined` only if it does not exist: a failed read throws a retryable
 * `Failure` with `reason`.
 */
export async function loadObject<K extends GlobalDnsKind>(
  cache: Cache,
  kind: K,
  ref: ObjectRef,
  reason: string,
): Promise<ObjectOf<K> | undefined> {
  try {
    return await cache.load(kind, ref);
  } catch (cause) {
    const message = `Cannot read ${kind.kind} ${getObjectKey(ref)}: ${getErrorMessage(cause)}`;
    throw new Failure(reason, message, { cause, retry: RETRY_MS, level: "pending" });
  }
}
