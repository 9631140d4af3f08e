/**
 * Deduplicates environment variables. Kubernetes uses the last of two with one name, but server-side apply rejects
 * duplicates.
 */
import { appendHash } from "../../../../lib/kube/mod.ts";
import { type Problem, warning } from "../../../../lib/mod.ts";
import { quote } from "../../../../lib/util/mod.ts";
import type { Variable } from "../../api/container.ts";
import type { PodSpec } from "../../api/pod.ts";
import { GCP_VARIABLE } from "./gcp.ts";

/**
 * Matches `$(NAME)`, which refers to the last earlier variable of that name, and `$$`, which is a literal dollar sign.
 */
const REFERENCE = /\$\$|\$\(([^)]*)(\)?)/g;

/** Returns the variables of the main container. */
export function getMainVariables({ env = [], gcp }: PodSpec): Variable[] {
  return gcp?.auth ? [...env, GCP_VARIABLE] : env;
}

export function findDuplicateNames(variables: readonly { readonly name: string }[]): string[] {
  return [...Map.groupBy(variables, ({ name }) => name)].filter(([, duplicates]) => duplicates.length > 1).map((
    [name],
  ) => name);
}

/**
 * Returns `variables` with unique names and the same final values. An overridden variable is kept under an alias if
 * another refers to it.
 */
export function deduplicateVariables(variables: readonly Variable[]): Variable[] {
  const lastIndexes = new Map(variables.map(({ name }, index) => [name, index]));
  const aliases = new Map<string, string>();
  const needed = new Set(lastIndexes.keys());

  function rewriteReference(reference: string, name: string, end: string): string {
    const alias = end && aliases.get(name);
    if (!alias) return reference;
    needed.add(alias);
    return `$(${alias})`;
  }

  const renamed = variables.map((variable, index) => {
    const { name } = variable;
    const value = variable.value?.replace(REFERENCE, rewriteReference);
    if (lastIndexes.get(name) === index) aliases.delete(name);
    else aliases.set(name, appendHash(name, String(index), 63));
    return { ...variable, name: aliases.get(name) ?? name, value };
  });
  return renamed.filter(({ name }) => needed.has(name));
}

export function listVariableWarnings(spec: PodSpec): Problem[] {
  const names = findDuplicateNames(getMainVariables(spec));
  if (names.length === 0) return [];
  return [warning("VariableRepeated", `spec.env: ${quote(names)} set more than once. The last value counts`)];
}
