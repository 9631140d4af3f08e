/**
 * Reports orphans: items at ngrok whose marker names an owner that does not exist. They are never deleted, because the
 * owner may have been deleted with `--cascade=orphan`, be about to be restored, or be in another cluster.
 */
import type { ServiceContext } from "../../lib/mod.ts";
import { BACKENDS, type Collection, EDGES, ENDPOINTS, type Item, POLICIES, RESERVATIONS } from "./api/resources.ts";
import { findOwnerCandidates } from "./owner_index.ts";
import { Domain, IPPolicy, type NgrokKind, TLSEdge } from "./kinds.ts";
import { getMarkerOwnerKey, parseMarker, RETAINED } from "./marker.ts";

const OWNER_KINDS = new Map<Collection, NgrokKind>([
  [RESERVATIONS, Domain],
  [POLICIES, IPPolicy],
  [ENDPOINTS, TLSEdge],
  [EDGES, TLSEdge],
  [BACKENDS, TLSEdge],
]);

export class OrphanReporter {
  readonly #reportedIds = new Map<Collection, ReadonlySet<string>>();

  constructor(private readonly context: ServiceContext<NgrokKind>) {
    const help = "Objects at ngrok whose marker names an owner that this cluster does not have";
    const collectSamples = () =>
      [...this.#reportedIds].map(([{ displayName }, ids]) => [{ resource: displayName }, ids.size] as const);
    context.metrics.registerGauge("portico_ngrok_objects_without_owner", help, ["resource"], collectSamples);
  }

  /** Updates the metric from `items`, and logs each orphan once for as long as its owner is absent. */
  reportOrphans(collection: Collection, items: readonly Item[]): void {
    const kind = OWNER_KINDS.get(collection);
    if (!kind || !this.context.cache.isServed(kind)) return;
    const orphans = items.filter((item) => this.#isOrphan(kind, item));
    for (const item of orphans.filter(({ id }) => !this.#reportedIds.get(collection)?.has(id))) {
      const message =
        `The ${kind.kind} that owns this ${collection.displayName} at ngrok does not exist. Nothing is deleted`;
      this.context.log.warn(message, { reason: "OwnerAbsent", id: item.id, owner: parseMarker(item) });
    }
    this.#reportedIds.set(collection, new Set(orphans.map(({ id }) => id)));
  }

  /** Returns whether `item` is an orphan. Owners outside the watched namespaces are assumed to exist. */
  #isOrphan(kind: NgrokKind, item: Item): boolean {
    const { cache, config: { watchNamespaces } } = this.context;
    const marker = parseMarker(item);
    if (!marker || marker === RETAINED) return false;
    if (
      watchNamespaces && !watchNamespaces.some((namespace) => getMarkerOwnerKey(marker).startsWith(`${namespace}/`))
    ) {
      return false;
    }
    return findOwnerCandidates(cache, kind.kind, marker).length === 0;
  }
}
