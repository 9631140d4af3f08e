import type { KubeObject } from "../../lib/kube/mod.ts";
import { type Child, collectProblems, type ObjectPatch, type Problem } from "../../lib/mod.ts";

/** The part of an HTTPProxy's plan for one type of child. Partial plans succeed or fail independently. */
export interface PartialPlan {
  readonly children: readonly Child[];
  readonly problems: readonly Problem[];
  /** The existing children that the HTTPProxy's spec and annotations no longer request. */
  readonly obsolete: readonly KubeObject[];
  readonly patch?: ObjectPatch | undefined;
}

export const EMPTY_PLAN: PartialPlan = { children: [], problems: [], obsolete: [] };

/**
 * Returns the result of `build` with the problems that it appended. If `build` throws `InvalidInput`, the plan has only
 * problems, so no child is written or deleted.
 */
export function collectPartialPlan(build: (problems: Problem[]) => Partial<PartialPlan> | undefined): PartialPlan {
  const problems: Problem[] = [];
  return { ...EMPTY_PLAN, ...collectProblems(problems, () => build(problems)), problems };
}
