/** The ConfigMap `namespace-exclusions`, which lists the namespaces that the controller must not modify. */
import { type ConfigMap, formatObjectRef, getObjectKey, type ObjectRef } from "../../../lib/kube/mod.ts";
import { missing, type Problem } from "../../../lib/mod.ts";
import { createFieldError } from "../../../lib/schema/mod.ts";
import { getOwn } from "../../../lib/util/mod.ts";
import type { Settings } from "../config/options.ts";

export function getExclusionsRef({ configNamespace }: Settings): ObjectRef {
  return { namespace: configNamespace, name: "namespace-exclusions" };
}

export function buildExclusionsMissingProblem(settings: Settings): Problem {
  const key = getObjectKey(getExclusionsRef(settings));
  return missing("ExclusionsMissing", `ConfigMap ${key} does not exist, so no namespace is restricted yet`);
}

/**
 * Returns whether `exclusions` maps `namespaceName` to `true`. Throws `InvalidInput` for a value other than `true` or
 * `false`, so that a typo cannot restrict a namespace that was meant to be excluded.
 */
export function isExcluded(exclusions: ConfigMap, namespaceName: string): boolean {
  const value = getOwn(exclusions.data, namespaceName)?.trim().toLowerCase() ?? "false";
  if (value === "true" || value === "false") return value === "true";
  const field = `Key ${namespaceName} of ${formatObjectRef(exclusions)}`;
  throw createFieldError(field, value, 'is neither "true" nor "false"');
}
