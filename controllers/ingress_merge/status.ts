/** Copies each result's load balancer status to its members. */
import { type Ingress, isSuspended } from "../../lib/kube/mod.ts";
import type { StatusUpdate } from "../../lib/mod.ts";
import { isJsonEqual } from "../../lib/util/mod.ts";
import type { Bucket } from "./placement.ts";

/**
 * Returns the status of each member of `buckets` that is not in `excluded`. `buckets` must be the existing results,
 * oldest first and without candidates, so that a source gets an address only after that address serves it. An empty
 * status is never copied, because external-dns would delete the DNS record.
 */
export function buildSourceStatuses(
  buckets: readonly Bucket[],
  excluded: ReadonlySet<Ingress>,
): StatusUpdate[] {
  const statuses = new Map<Ingress, object>();
  for (const { live, sources } of buckets) {
    const status = live?.status;
    if (!status?.loadBalancer?.ingress?.length) continue;
    for (const { ingress, isRetained } of sources) {
      if (
        !isRetained && !excluded.has(ingress) && !isSuspended(ingress) &&
        (!statuses.has(ingress) || isJsonEqual(ingress.status, status))
      ) {
        statuses.set(ingress, status);
      }
    }
  }
  return Array.from(statuses, ([object, status]) => ({ object, status }));
}
