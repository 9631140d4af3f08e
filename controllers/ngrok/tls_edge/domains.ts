/** Plans the Domains of a TLSEdge's hosts. A host belongs to the namespace whose Domain owns its reservation. */
import type { HostOwnership } from "../../../lib/host_ownership/mod.ts";
import { appendHash, isSuspended, isSyntheticUid, normalizeHostName, type StringMap } from "../../../lib/kube/mod.ts";
import {
  type Child,
  child,
  collectProblems,
  defineIndex,
  type EventMessage,
  type ObjectPatch,
  pending,
  type Problem,
} from "../../../lib/mod.ts";
import { RESERVATIONS } from "../api/resources.ts";
import { findPrimaryDomain } from "../domain/reservation_owners.ts";
import { claimHost, edgesByHost, parseHost } from "../hosts.ts";
import {
  buildMarkerPatches,
  getOwnerMarker,
  getRecordedMarker,
  isRestored,
  isValidMarker,
  OWNER_ANNOTATION,
} from "../identity.ts";
import { Domain, type TLSEdge } from "../kinds.ts";
import { getMarkerOwnerKey, parseMarker } from "../marker.ts";
import { compareByPrecedence } from "../ownership.ts";
import type { NgrokContext, Remote } from "../remote.ts";
import { parseSpec } from "./spec.ts";

const MAX_NAME_LENGTH = 253;
/**
 * Stores on a Domain the marker of the TLSEdge that serves its host. It survives an orphaning delete of the TLSEdge.
 */
const SERVED_BY = "portico/ngrok-served-by";

const domainsByNamespaceAndHost = defineIndex(
  Domain,
  ({ metadata, spec }: Domain) => spec ? [`${metadata.namespace}/${normalizeHostName(spec.domain)}`] : [],
);

function findNamespaceDomains({ metadata }: TLSEdge, { cache }: NgrokContext, host: string): Domain[] {
  return cache.find(domainsByNamespaceAndHost, `${metadata.namespace}/${host}`).sort(compareByPrecedence);
}

/** Returns the ngrok operator's name for the Domain of `host`, with a hash appended if it is too long or in use. */
export function generateDomainName(host: string, isNameInUse: (name: string) => boolean): string {
  const name = host.replace("*", "wildcard").replaceAll(".", "-");
  return name.length > MAX_NAME_LENGTH || isNameInUse(name) ? appendHash(name, host, MAX_NAME_LENGTH) : name;
}

/** Returns the marker of a previous TLSEdge of the same name in this cluster, if `edge` has not recorded its own. */
export function findPredecessorMarker(edge: TLSEdge, context: NgrokContext): string | undefined {
  if (getRecordedMarker(edge)) return undefined;
  return (edge.spec?.hostports ?? []).flatMap((hostport) =>
    findNamespaceDomains(edge, context, parseHost(String(hostport)))
  )
    .map(({ metadata }) => metadata.annotations?.[SERVED_BY] ?? "")
    .find((marker) => isValidMarker(edge, marker) && marker !== getOwnerMarker(edge));
}

export interface DomainsPlan {
  readonly children: readonly Child[];
  readonly patches: readonly ObjectPatch[];
  /** The hosts that belong to another namespace or controller. */
  readonly rejectedHosts: ReadonlySet<string>;
  /** One problem for each of `rejectedHosts`. */
  readonly problems: readonly Problem[];
  readonly waiting: EventMessage | undefined;
}

/**
 * Plans a Domain for each of `hosts`, and claims the new hosts in `hostOwnership`. A host in `liveHosts` is never
 * rejected, whichever Domain owns it.
 */
export function planDomains(
  remote: Remote<TLSEdge>,
  hosts: readonly string[],
  liveHosts: ReadonlySet<string>,
  hostOwnership: HostOwnership,
): DomainsPlan {
  const { owner, owner: { metadata: { namespace } }, context } = remote;
  const names = new Set<string>();
  const isNameInUse = (name: string): boolean =>
    names.has(name) || context.cache.get(Domain, { namespace, name }) !== undefined;
  const conflicts = new Map<string, Problem>();
  for (const host of hosts.filter((host) => !liveHosts.has(host))) {
    const claimProblem = claimHost(owner, host, hostOwnership);
    const conflict = claimProblem
      ? { ...claimProblem, message: `spec.hostports: ${claimProblem.message}` }
      : findNamespaceConflict(remote, host);
    if (conflict) conflicts.set(host, conflict);
  }
  const rejectedHosts = new Set(conflicts.keys());
  const unreservedHosts: string[] = [];
  const patches: ObjectPatch[] = [];
  const children = hosts.filter((host) => !rejectedHosts.has(host)).map((host) => {
    const [existing] = findNamespaceDomains(owner, context, host);
    const isReserved = context.execution.observeConvergence(() => remote.find(RESERVATIONS, host).length > 0, true);
    if (existing?.metadata.deletionTimestamp || !isReserved) unreservedHosts.push(host);
    if (existing && liveHosts.has(host)) {
      patches.push(...buildMarkerPatches(existing, SERVED_BY, getOwnerMarker(owner)));
    }
    const name = existing?.metadata.name ?? generateDomainName(host, isNameInUse);
    names.add(name);
    const annotations = buildDomainAnnotations(remote, host, name, liveHosts.has(host));
    return child(Domain, { metadata: { namespace, name, annotations }, spec: { domain: host } });
  });
  const message = `Waiting for ngrok to reserve ${unreservedHosts.join(", ")}. See the Domain of each host for details`;
  const waiting = unreservedHosts.length > 0 ? { reason: "DomainNotReady", message } : undefined;
  return { children, patches, rejectedHosts, problems: [...conflicts.values()], waiting };
}

/**
 * Returns the annotations of the Domain `name`. A TLSEdge that is restored before its Domain recreates the Domain,
 * which must then inherit the marker of its reservation.
 */
function buildDomainAnnotations(
  remote: Remote<TLSEdge>,
  host: string,
  name: string,
  isLive: boolean,
): StringMap | undefined {
  const { owner } = remote;
  if (isSyntheticUid(owner.metadata.uid)) return undefined;
  const [marker = ""] = remote.find(RESERVATIONS, host).map(parseMarker);
  const inheritsMarker = isLive && isRestored(owner) &&
    getMarkerOwnerKey(marker) === `${owner.metadata.namespace}/${name}`;
  return { [SERVED_BY]: getOwnerMarker(owner), ...inheritsMarker && { [OWNER_ANNOTATION]: marker } };
}

/**
 * Returns the problem if `host` belongs to another namespace. A host without a Domain belongs to the
 * oldest TLSEdge that will create one.
 */
function findNamespaceConflict(remote: Remote<TLSEdge>, host: string): Problem | undefined {
  const { cache, options } = remote.context;
  const canCreateDomains = (edge: TLSEdge): boolean =>
    !edge.metadata.deletionTimestamp && !isSuspended(edge) &&
    collectProblems([], () => parseSpec(edge, options)) !== undefined;
  const hostOwner = findPrimaryDomain(remote, host) ??
    cache.find(edgesByHost, host).sort(compareByPrecedence).find(canCreateDomains);
  if (!hostOwner || hostOwner.metadata.namespace === remote.owner.metadata.namespace) return undefined;
  const message =
    `${host} belongs to namespace ${hostOwner.metadata.namespace} while a Domain in that namespace owns it`;
  return pending("HostportTaken", message);
}
