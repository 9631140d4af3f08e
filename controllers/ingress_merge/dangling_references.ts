/**
 * Delays the removal of a result's owner references to deleted sources, so that the garbage collector removes them
 * first.
 *
 * The garbage collector reads a result's owners sequentially, and then removes the references to deleted ones without a
 * resource version. If Portico had removed in the meantime the reference to an owner that still existed when it was
 * read, the result would have no owner and would never be collected.
 */
import type { Ingress, OwnerReference } from "../../lib/kube/mod.ts";
import type { Execution } from "../../lib/mod.ts";
import { Reservations, systemClock } from "../../lib/util/mod.ts";
import { getSourceReferences } from "./takeover.ts";

export const GARBAGE_COLLECTOR_DELAY_MS = 5000;
const MAX_ENTRIES = 100_000;

export class DanglingReferences {
  /** Maps the uid of a deleted source to the time at which its references were reserved for the garbage collector. */
  readonly #reservations = new Reservations<number>(MAX_ENTRIES);

  constructor(private readonly execution: Execution) {}

  /**
   * Returns the source references of `result` that identify none of `owners` and whose delay has not elapsed. A preview
   * shows the converged state, which has none.
   */
  getRetained(result: Ingress, owners: readonly Ingress[]): OwnerReference[] {
    const ownerUids = new Set(owners.map(({ metadata }) => metadata.uid));
    const now = systemClock.now();
    const isRetained = ({ uid }: OwnerReference): boolean =>
      !ownerUids.has(uid) && now - (this.#reservations.getOwner(uid) ?? now) < GARBAGE_COLLECTOR_DELAY_MS;
    return this.execution.observeConvergence(() => getSourceReferences(result).filter(isRetained), []);
  }

  /** Starts the delay of each of `references` for which it has not started yet. */
  reserveReferences(references: readonly OwnerReference[]): void {
    for (const { uid } of references) {
      if (this.#reservations.getOwner(uid) === undefined) this.#reservations.reserve(uid, systemClock.now());
    }
  }
}
