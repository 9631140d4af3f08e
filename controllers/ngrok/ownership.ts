/**
 * Determines which items at ngrok a Kubernetes object owns: those with its marker, and those whose id is in its status,
 * as after a takeover from the ngrok operator. A matching label, host or description does not prove ownership.
 */
import { compareByCreationTime, getObjectKey } from "../../lib/kube/mod.ts";
import type { Collection, Item } from "./api/resources.ts";
import { findOwnerCandidates, getStatusIds } from "./owner_index.ts";
import { listAcceptedMarkers } from "./identity.ts";
import type { Owner } from "./kinds.ts";
import { getMarkerOwnerKey, parseMarker, RETAINED } from "./marker.ts";
import type { Remote } from "./remote.ts";

export function hasOwnerMarker(owner: Owner, item: Item): boolean {
  return listAcceptedMarkers(owner).includes(parseMarker(item) ?? "");
}

/** Sorts objects that are being deleted last, and otherwise by creation time. */
export function compareByPrecedence(a: Owner, b: Owner): number {
  const getDeletionRank = ({ metadata }: Owner): number => metadata.deletionTimestamp ? 1 : 0;
  return getDeletionRank(a) - getDeletionRank(b) || compareByCreationTime(a, b);
}

export interface OwnershipQuery {
  /** @default remote.owner */
  readonly owner?: Owner;
  /** Returns whether `candidate` may adopt an item through the id in its status. @default () => true */
  readonly canAdopt?: (candidate: Owner) => boolean;
}

/**
 * Returns the items of `collection` that the owner in `query` owns. The item whose id is in the status is last: until
 * its marker is updated, it is the only way to find the other items with the previous marker.
 */
export function findOwnedItems<T extends Item>(
  remote: Remote,
  collection: Collection<T>,
  query: OwnershipQuery = {},
): T[] {
  const { owner = remote.owner, canAdopt = () => true } = query;
  const { uid } = owner.metadata;
  const findCandidates = (key: string): Owner[] => findOwnerCandidates(remote.context.cache, owner.kind, key);
  const markedItems = listAcceptedMarkers(owner).flatMap((marker) => remote.findByMarker(collection, marker));
  const [statusItem] = getStatusIds(owner).flatMap((id) => remote.get(collection, id) ?? []);
  if (!statusItem) return markedItems;
  const appendStatusItem = (items: T[]): T[] => [...items.filter((item) => item !== statusItem), statusItem];
  const marker = parseMarker(statusItem);
  if (hasOwnerMarker(owner, statusItem)) return appendStatusItem(markedItems);
  if (marker === RETAINED || findCandidates(marker ?? "").some((other) => hasOwnerMarker(other, statusItem))) {
    return markedItems;
  }
  // An owner with another name may be absent only until it is restored, so its item is not adopted.
  if (marker && getMarkerOwnerKey(marker) && getMarkerOwnerKey(marker) !== getObjectKey(owner.metadata)) {
    return markedItems;
  }
  // The ngrok operator allowed several objects to record the same id.
  const [adopter] = findCandidates(statusItem.id).filter(canAdopt).sort(compareByPrecedence);
  if (adopter?.metadata.uid !== uid) return markedItems;
  return appendStatusItem([...markedItems, ...marker ? remote.findByMarker(collection, marker) : []]);
}
