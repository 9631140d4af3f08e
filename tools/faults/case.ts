import type { Random } from "./random.ts";
import type { Harness } from "./harness.ts";

export interface Trial {
  readonly harness: Harness;
  readonly random: Random;
  /** Whether this is a `--quick` run, as in CI. */
  readonly quick: boolean;
  /** Waits until the trials of all controllers have called this, and then runs `action` once for all of them. */
  runOnceForAll(action: (harnesses: readonly Harness[]) => Promise<unknown>): Promise<void>;
  /** Runs `action` while no other controller's trial is inside `runExclusively`. */
  runExclusively(action: () => Promise<void>): Promise<void>;
  /** Adds `line` to the printed result. */
  report(line: string): void;
}

/**
 * One fault injection test. It starts with Portico running and no objects, and the suite deletes the objects that
 * remain.
 */
export interface FaultCase {
  /** The fault, or the rule that the case checks. */
  readonly name: string;
  /** The flags that select the case, if `--only` with its name does not. */
  readonly flags?: string;
  /** Includes the case in `--quick`. */
  readonly quick?: boolean;
  /** The case affects the whole cluster, or is sensitive to its load, so all controllers run it at the same time. */
  readonly isSynchronized?: boolean;
  /** The case deletes or restores the objects that own the children. */
  readonly needsOwners?: boolean;
  /** Resolves to `"n/a"` if the fault does not apply to the controller. */
  run(trial: Trial): Promise<void | "n/a">;
}
