/**
 * Distinguishes a member that gained an annotation of `--ingress-watch-ignore`, and so leaves its result, from one that
 * already had it when Portico started.
 */
import { LRUCache } from "lru-cache";
import type { Ingress } from "../../lib/kube/mod.ts";
import { hasAnyAnnotation } from "./annotations.ts";

const MAX_ENTRIES = 100_000;

export class IgnoreHistory {
  /** The uids of the sources that were recorded without any of `keys`. */
  readonly #unannotatedUids = new LRUCache<string, true>({ maxSize: MAX_ENTRIES, sizeCalculation: () => 1 });

  constructor(private readonly keys: readonly string[]) {}

  recordSource(source: Ingress): void {
    if (this.keys.length === 0 || hasAnyAnnotation(source, this.keys)) return;
    this.#unannotatedUids.set(source.metadata.uid, true);
  }

  /** Returns whether `source` has one of `keys`, and was previously recorded without any. */
  hasGainedAnnotation(source: Ingress): boolean {
    return hasAnyAnnotation(source, this.keys) && this.#unannotatedUids.has(source.metadata.uid);
  }
}
