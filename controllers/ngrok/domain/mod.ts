/**
 * Reserves a domain at ngrok for each Domain.
 *
 * If the host was reserved outside the cluster, the Domain uses the reservation without owning it and has no finalizer.
 * The ngrok operator always added a finalizer, so `status.id` together with a finalizer identifies a reservation that
 * is to be adopted.
 */
import { useHostOwnership } from "../../../lib/host_ownership/mod.ts";
import { formatObjectRef, getObjectKey, normalizeHostName } from "../../../lib/kube/mod.ts";
import { collectProblems, type Context, defineWatch, invalid, pending, source, warning } from "../../../lib/mod.ts";
import { createFieldError, parseInput } from "../../../lib/schema/mod.ts";
import { quote } from "../../../lib/util/mod.ts";
import { type Reservation, RESERVATIONS } from "../api/resources.ts";
import { claimHost, edgesByHost, hostRules } from "../hosts.ts";
import { getOwnerMarker } from "../identity.ts";
import { Domain, domainSpec, domainStatus, IPPolicy, TLSEdge } from "../kinds.ts";
import { addMarker, RETAINED } from "../marker.ts";
import { buildPlan, type NgrokPlan, UNCERTAIN_WRITE_REASON } from "../plan.ts";
import type { Remote } from "../remote.ts";
import { buildDescriptiveFields, type DescriptiveFields, parseReservableHost, stringifyMetadata } from "../spec.ts";
import { findUnknownField } from "../unknown_fields.ts";
import { buildCrds, sharedWatchSpec, upstreamController } from "../watch.ts";
import { findDomainsByHost, findOwnedReservations, findReservationOwner } from "./reservation_owners.ts";

export const watch = defineWatch({
  ...sharedWatchSpec,
  for: source(Domain, { statusWritten: true }),
  // The shared service finds orphans of all three kinds through this module's cache.
  reads: () => [source(TLSEdge, { optional: true }), source(IPPolicy, { optional: true })],
  uses: { hosts: useHostOwnership(hostRules) },
  upstream: { ...upstreamController, metricsName: "domain", eventSource: "domain-controller" },
  install: {
    crds: () =>
      buildCrds(Domain, {
        description: "A host name that is reserved at ngrok",
        spec: domainSpec,
        status: domainStatus,
        columns: { "Region": ".status.region", "Domain": ".status.domain", "CNAME Target": ".status.cnameTarget" },
      }),
  },
});

export function reconcile(domain: Domain, context: Context<typeof watch>): Promise<NgrokPlan> {
  return buildPlan(domain, context, async (remote) => {
    const spec = collectProblems(remote.problems, () => parseSpec(domain));
    if (!spec) return;
    const { host, region, descriptiveFields } = spec;
    const unknownPath = findUnknownField(domain);
    if (unknownPath) {
      const message = `${unknownPath} is not a known field. It has no effect, and the reservation will not be released`;
      remote.problems.push(warning("UnknownField", message));
    }
    await remote.loadCollections(RESERVATIONS);

    const getCurrentReservation = (): Reservation | undefined =>
      findOwnedReservations(remote, domain).at(-1) ?? remote.get(RESERVATIONS, domain.status?.id) ??
        remote.find(RESERVATIONS, host)[0];
    const reservation = getCurrentReservation();
    const isOwned = findOwnedReservations(remote, domain).length > 0;
    const conflict = reservation ? undefined : claimHost(domain, host, context.hosts);
    if (conflict) return void remote.problems.push({ ...conflict, message: `spec.domain: ${conflict.message}` });
    if (!reservation) remote.create(RESERVATIONS, host, () => ({ domain: host, region, ...descriptiveFields }));
    else if (isOwned) remote.update(RESERVATIONS, reservation.domain, reservation, () => ({ ...descriptiveFields }));

    if (reservation && normalizeHostName(reservation.domain) !== host) {
      const message = `spec.domain is now ${quote(host)}, but ${quote(reservation.domain)} stays reserved. ` +
        "Create a new Domain for the new host";
      remote.problems.push(invalid("DomainChanged", message));
    }
    const finalizer = !reservation || isOwnedByCluster(remote, reservation);
    return {
      finalizer,
      getStatusFields(outcome) {
        // The id of a foreign reservation must never be stored while the finalizer is present, because the next
        // reconcile would adopt the reservation.
        const current = getCurrentReservation();
        const isFinalizerRemoved = !finalizer && outcome.succeeded && !remote.uncertaintyMs;
        return current && (isFinalizerRemoved || isOwnedByCluster(remote, current)) ? buildStatus(current) : {};
      },
      waiting: !finalizer && remote.uncertaintyMs ? UNCERTAIN_WRITE_REASON : undefined,
    };
  });
}

export function finalize(domain: Domain, context: Context<typeof watch>): Promise<NgrokPlan> {
  return buildPlan(domain, context, async (remote) => {
    await remote.loadCollections(RESERVATIONS);
    const ownedReservations = findOwnedReservations(remote, domain);
    if (!ownedReservations.map((reservation) => releaseReservation(remote, reservation)).every(Boolean)) {
      return { finalizer: true };
    }
    // An owner that is also being deleted may be about to transfer its reservation to this Domain.
    const referencedReservation = ownedReservations.length === 0
      ? remote.get(RESERVATIONS, domain.status?.id)
      : undefined;
    const owningDomain = referencedReservation && findReservationOwner(remote, referencedReservation);
    if (!owningDomain?.metadata.deletionTimestamp) return;
    return {
      finalizer: true,
      waiting: { reason: "Shared", message: `Waiting for Domain ${getObjectKey(owningDomain.metadata)}` },
    };
  });
}

function shouldRetain(domain: Domain): boolean {
  return (domain.spec?.reclaimPolicy ?? "Delete") !== "Delete" || findUnknownField(domain) !== undefined;
}

/**
 * Plans to delete `reservation`, mark it as retained, or transfer it to another Domain. Returns `false` if this must be
 * deferred.
 */
function releaseReservation(remote: Remote<Domain>, reservation: Reservation): boolean {
  const { owner, context: { cache } } = remote;
  const isInSameNamespace = ({ metadata }: Domain | TLSEdge): boolean =>
    metadata.namespace === owner.metadata.namespace;
  const domains = findDomainsByHost(remote, reservation.domain);
  const remainingDomains = domains.filter(({ metadata }) => !metadata.deletionTimestamp);
  const successor = remainingDomains.find(isInSameNamespace) ?? remainingDomains[0];
  const edge = successor && !isInSameNamespace(successor) &&
    cache.find(edgesByHost, normalizeHostName(reservation.domain)).find(isInSameNamespace);
  if (edge) {
    const message = `${formatObjectRef(edge)} still uses this host, so its transfer to another namespace is deferred`;
    remote.problems.push(pending("InUse", message));
    return false;
  }
  const isRetained = shouldRetain(owner) || (!successor && domains.some(shouldRetain));
  const marker = isRetained ? RETAINED : successor && getOwnerMarker(successor);
  if (!marker) remote.remove(RESERVATIONS, reservation.domain, reservation);
  else {
    const metadata = addMarker(isRetained ? collectProblems([], () => parseSpec(owner))?.metadata ?? "" : "", marker);
    remote.update(RESERVATIONS, reservation.domain, reservation, () => ({ metadata }));
  }
  return true;
}

function parseSpec(
  domain: Domain,
): { host: string; region: string | undefined; descriptiveFields: DescriptiveFields; metadata: string } {
  const spec = parseInput(domainSpec, stringifyMetadata(domain.spec));
  const host = parseReservableHost(spec.domain);
  if (!host) throw createFieldError("spec.domain", spec.domain, "is not a DNS name");
  const region = spec.region?.trim().toLowerCase() || undefined;
  return { host, region, descriptiveFields: buildDescriptiveFields("spec", spec, domain), metadata: spec.metadata };
}

/** Returns whether a Domain in this cluster owns `reservation`, and so may eventually release it. */
function isOwnedByCluster(remote: Remote<Domain>, reservation: Reservation): boolean {
  return findOwnedReservations(remote, remote.owner).includes(reservation) ||
    findReservationOwner(remote, reservation) !== undefined;
}

function buildStatus({ id, uri, domain, region, cname_target }: Reservation): NonNullable<Domain["status"]> {
  return { id, uri: uri || undefined, domain, region: region || undefined, cnameTarget: cname_target || undefined };
}
