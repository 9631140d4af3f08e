/** Determines which Domain owns a reservation, and therefore which namespace may serve its host. */
import { normalizeHostName } from "../../../lib/kube/mod.ts";
import { type Reservation, RESERVATIONS } from "../api/resources.ts";
import { domainsByHost } from "../hosts.ts";
import { type Domain, FINALIZER, type Owner } from "../kinds.ts";
import { parseMarker } from "../marker.ts";
import { compareByPrecedence, findOwnedItems } from "../ownership.ts";
import type { Remote } from "../remote.ts";

export function findOwnedReservations(remote: Remote, owner: Domain): Reservation[] {
  const canAdopt = ({ metadata }: Owner): boolean => metadata.finalizers?.includes(FINALIZER) ?? false;
  return findOwnedItems(remote, RESERVATIONS, { owner, canAdopt });
}

export function findDomainsByHost({ context }: Remote, host: string): Domain[] {
  return context.cache.find(domainsByHost, normalizeHostName(host)).sort(compareByPrecedence);
}

export function findReservationOwner(remote: Remote, reservation: Reservation): Domain | undefined {
  return findDomainsByHost(remote, reservation.domain).find((domain) =>
    findOwnedReservations(remote, domain).includes(reservation)
  );
}

/**
 * Returns the Domain that owns the reservation of `host`. If none does, returns a Domain in the namespace that the
 * marker names, or else the oldest Domain for `host`.
 */
export function findPrimaryDomain(remote: Remote, host: string): Domain | undefined {
  const domains = findDomainsByHost(remote, host);
  const [reservation] = remote.find(RESERVATIONS, host);
  if (!reservation) return domains[0];
  return findReservationOwner(remote, reservation) ??
    domains.find(({ metadata }) => parseMarker(reservation)?.startsWith(`${metadata.namespace}/`)) ?? domains[0];
}
