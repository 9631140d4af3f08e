/** Merges and splits Ingress rules by host. */
import type { Ingress } from "../../lib/kube/mod.ts";
import { getAnnotation, MERGED_SOLVERS } from "./annotations.ts";
import { getPaths, getRoutes, type Path, type Rule } from "./source.ts";

/**
 * Returns one rule for each host of `rules`, in order of first occurrence. Paths are neither sorted nor deduplicated,
 * because an ingress controller may use the first match.
 */
export function mergeRules(rules: readonly Rule[]): Rule[] {
  return Array.from(Map.groupBy(rules, ({ host }) => host || undefined), ([host, hostRules]) => {
    const paths = hostRules.flatMap(getPaths);
    return { host, http: paths.length > 0 ? { paths } : undefined };
  });
}

/** Returns one rule for each path of `rules`. A rule without paths is returned unchanged. */
export function splitRules(rules: readonly Rule[]): Rule[] {
  return rules.flatMap((rule) =>
    getPaths(rule).length > 0 ? getPaths(rule).map((path) => ({ ...rule, http: { paths: [path] } })) : [rule]
  );
}

/** Returns the key of a single-path `rule`: its path type, host and path, without its backend. */
export function getRouteKey(rule: Rule): string {
  const [path] = getPaths(rule);
  return `${path?.pathType} ${rule.host ?? ""} ${path?.path ?? ""}`;
}

function getSolverName({ path, backend }: Path): string | undefined {
  const name = String(backend.service?.name);
  return path?.startsWith("/.well-known/acme-challenge/") && name.startsWith("cm-acme-http-solver-") ? name : undefined;
}

/** Returns the names of cert-manager's HTTP-01 solver Services in `rules`. */
export function listSolvers(rules: readonly Rule[]): string[] {
  return rules.flatMap(getPaths).flatMap((path) => getSolverName(path) ?? []);
}

/** Returns whether cert-manager added the single-path `rule` directly to `result`, as it does in edit-in-place mode. */
export function isInPlaceChallenge(rule: Rule, result: Ingress | undefined): boolean {
  return listSolvers([rule]).some((name) => !getAnnotation(result, MERGED_SOLVERS)?.split(",").includes(name));
}

/** Returns `rules` with the challenge paths that cert-manager added to `live`, each first for its host. */
export function preserveChallenges(rules: readonly Rule[], live: Ingress | undefined): readonly Rule[] {
  const present = getRoutes(live).rules;
  if (listSolvers(present).length === 0) return rules;
  const merged = new Set(listSolvers(rules));
  const challenges = splitRules(present)
    .filter((rule) => isInPlaceChallenge(rule, live) && !listSolvers([rule]).some((name) => merged.has(name)));
  // A host can have a second rule, which must remain after the first rules of all hosts.
  const firstRules = new Set([...Map.groupBy(rules, ({ host }) => host).values()].map(([first]) => first));
  const [leading, trailing] = [
    rules.filter((rule) => firstRules.has(rule)),
    rules.filter((rule) => !firstRules.has(rule)),
  ];
  return [...mergeRules([...leading.map(({ host }) => ({ host })), ...challenges, ...leading]), ...trailing];
}
