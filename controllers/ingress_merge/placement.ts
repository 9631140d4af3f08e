/**
 * Assigns each candidate to a result.
 *
 * Guarantees: a member is never reassigned; a candidate never makes a result exceed its capacity, except that a
 * candidate larger than the capacity gets a dedicated result; no result is created without a rule; and the assignment
 * is independent of the order of the inputs.
 */
import type { Ingress, OwnerReference } from "../../lib/kube/mod.ts";
import { compareStrings } from "../../lib/util/mod.ts";
import { compareMergeOrder, countSlots, getHosts, getRoutes, type Source } from "./source.ts";

/** One result and the sources that are assigned to it. */
export interface Bucket {
  readonly name: string;
  /** The result Ingress. Undefined until it is created. */
  readonly live?: Ingress | undefined;
  readonly capacity: number;
  /** The assigned sources, in merge order. */
  readonly sources: readonly Source[];
  /** The owner references to deleted sources that the result must temporarily retain. */
  readonly dangling?: readonly OwnerReference[];
  /** Whether the bucket accepts no candidates. */
  readonly isClosed?: boolean | undefined;
}

export interface Placement {
  readonly buckets: readonly Bucket[];
  /** The candidates without rules for which no result has a free slot. */
  readonly unplaced: readonly Source[];
}

export const countBucketSlots = ({ sources }: Bucket): number =>
  sources.reduce((sum, source) => sum + countSlots(source), 0);
const hasRules = ({ rules }: Source): boolean => rules.length > 0;

class BucketBuilder {
  readonly sources: Source[];
  #usedSlots: number;

  constructor(readonly bucket: Bucket) {
    this.sources = [...bucket.sources];
    this.#usedSlots = countBucketSlots(bucket);
  }

  get freeSlots(): number {
    return Math.min(this.bucket.capacity, Number.MAX_SAFE_INTEGER) - this.#usedSlots;
  }

  hasRoom(source: Source): boolean {
    return this.#usedSlots === 0 || countSlots(source) <= this.freeSlots;
  }

  add(source: Source): void {
    this.sources.push(source);
    this.#usedSlots += countSlots(source);
  }
}

/**
 * Iterates over buckets in order of preference. Sources must be passed in ascending order of size, so a bucket that is
 * too full for one source is skipped permanently.
 */
class BucketCursor {
  #cursor = 0;

  constructor(private readonly builders: BucketBuilder[] = []) {}

  append(builder: BucketBuilder): BucketBuilder {
    if (this.builders.at(-1) !== builder) this.builders.push(builder);
    return builder;
  }

  findFirstFit(source: Source): BucketBuilder | undefined {
    while (this.builders[this.#cursor]?.hasRoom(source) === false) this.#cursor++;
    return this.builders[this.#cursor];
  }
}

/**
 * Adds each of `sources` to one of `builders` that serves one of its hosts, or else to the builder that `fallback`
 * returns. Returns the sources that remain unassigned.
 */
function assignSources(
  builders: readonly BucketBuilder[],
  sources: readonly Source[],
  fallback?: (source: Source) => BucketBuilder | undefined,
): Source[] {
  if (sources.length === 0) return [];
  const byHost = new Map<string, BucketCursor>();
  const indexHosts = (builder: BucketBuilder, hosts: readonly string[]): void => {
    for (const host of hosts) byHost.getOrInsertComputed(host, () => new BucketCursor()).append(builder);
  };
  // The live rules are indexed too, so that a recreated source is assigned to its previous result and address.
  for (const builder of builders) {
    indexHosts(builder, [getRoutes(builder.bucket.live), ...builder.sources].flatMap(getHosts));
  }
  return sources.filter((source) => {
    const hosts = getHosts(source);
    const builder = hosts.map((host) => byHost.get(host)?.findFirstFit(source)).find(Boolean) ?? fallback?.(source);
    if (!builder) return true;
    builder.add(source);
    indexHosts(builder, hosts);
    return false;
  });
}

function comparePlacementOrder(a: Source, b: Source): number {
  const getCreationTimestamp = ({ ingress }: Source): string => ingress.metadata.creationTimestamp ?? "";
  return countSlots(a) - countSlots(b) || compareStrings(getCreationTimestamp(b), getCreationTimestamp(a)) ||
    compareMergeOrder(a, b);
}

/** Assigns `candidates` to the `existing` buckets, and calls `createBucket` whenever it needs a new, empty one. */
export function assignToBuckets(
  existing: readonly Bucket[],
  candidates: readonly Source[],
  createBucket: () => Bucket,
): Placement {
  const builders = existing.filter(({ isClosed }) => !isClosed).map((bucket) => new BucketBuilder(bucket))
    .sort((a, b) => b.freeSlots - a.freeSlots || compareStrings(a.bucket.name, b.bucket.name));
  const sortedCandidates = candidates.toSorted(comparePlacementOrder);

  // Candidates that share a host with an existing result are assigned first, before others use its free slots.
  const unmatched = assignSources(builders, sortedCandidates.filter(hasRules));
  const allBuckets = new BucketCursor(builders);
  assignSources(
    builders,
    unmatched,
    (source) => allBuckets.findFirstFit(source) ?? allBuckets.append(new BucketBuilder(createBucket())),
  );
  const bucketsWithRules = new BucketCursor(builders.filter(({ sources }) => sources.some(hasRules)));
  const unplaced = assignSources(
    [],
    sortedCandidates.filter((source) => !hasRules(source)),
    (source) => bucketsWithRules.findFirstFit(source),
  );

  const filled = builders.map(({ bucket, sources }) => ({ ...bucket, sources: sources.sort(compareMergeOrder) }));
  const buckets = [...existing.filter(({ isClosed }) => isClosed), ...filled].sort((a, b) =>
    compareStrings(a.name, b.name)
  );
  return { buckets, unplaced };
}
