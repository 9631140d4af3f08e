/** Generates the names of results, and derives a result's capacity from its name. */
import { sha256 } from "../../lib/util/mod.ts";
import { DEFAULT_MAX_SLOTS } from "./options.ts";
import type { Bucket } from "./placement.ts";
import { WILDCARD_SUFFIX } from "./tls.ts";

const HASH_LENGTH = 7;
/** The maximum length of a result's name, such that the name of its wildcard Secret is valid too. */
export const MAX_NAME_LENGTH = 253 - WILDCARD_SUFFIX.length;

const getNamePrefix = (group: string): string => group.slice(0, MAX_NAME_LENGTH - HASH_LENGTH - 1).replace(/\.$/, "");

/**
 * Returns the name of result number `index` of `group`. It is deterministic, so a repeated create request conflicts
 * with the first and creates no second load balancer.
 */
export function generateResultName(group: string, index: number): string {
  return `${getNamePrefix(group)}-${sha256(`${group}/${index}`).slice(0, HASH_LENGTH)}`;
}

function isGenerated(name: string, group: string): boolean {
  return /-[0-9a-f]{7}$/.test(name) && [group, getNamePrefix(group)].includes(name.slice(0, -HASH_LENGTH - 1));
}

/**
 * Returns the slot limit of result `name`. If `maxSlots` is unset, a result whose name is not generated has no limit,
 * as in jakubkulhan/ingress-merge.
 */
export function getCapacity(name: string, group: string, maxSlots: number | undefined): number {
  return maxSlots ?? (isGenerated(name, group) ? DEFAULT_MAX_SLOTS : Infinity);
}

/**
 * Returns a function that creates empty buckets. The first is named `firstName`, if provided. The others have the
 * generated names with the lowest indexes for which `isTaken` is false.
 */
export function createBucketFactory(
  group: string,
  maxSlots: number | undefined,
  isTaken: (name: string) => boolean,
  firstName?: string,
): () => Bucket {
  let index = 0;
  let createdCount = 0;
  return () => {
    let name = createdCount++ === 0 ? firstName : undefined;
    while (name === undefined) {
      const candidate = generateResultName(group, index++);
      if (candidate !== firstName && !isTaken(candidate)) name = candidate;
    }
    return { name, capacity: getCapacity(name, group, maxSlots), sources: [] };
  };
}
