/**
 * Decides which namespace may serve a host name. It is a pure function of its arguments.
 *
 * A host belongs to one namespace. A namespace for which a generated object serves the host has the highest precedence,
 * ordered by the age of the oldest such object. A namespace with a reservation follows, and then one for which another
 * controller routes the host. Among the others, the oldest object has precedence. Classes and set identifiers are
 * ignored, because a tenant can choose them freely.
 */
import type { HostDecision, HostRequest } from "./types.ts";
import { invalid, warning } from "../contract/plan.ts";
import { compareByCreationTime } from "../kube/creation_order.ts";
import { isSuspended } from "../kube/annotations.ts";
import { formatObjectRef, type KubeObject } from "../kube/objects.ts";
import { quote } from "../util/strings.ts";

export interface ObjectHostRequest extends HostRequest {
  readonly object: KubeObject;
}

/** A generated object that serves the host, and the namespace for which it was generated. */
export interface ServingChild {
  readonly object: KubeObject;
  readonly namespace: string;
}

export interface HostFacts {
  readonly host: string;
  readonly requests: readonly ObjectHostRequest[];
  readonly children: readonly ServingChild[];
  /** The namespace that has reserved the host, and whose first children may not be cached yet. */
  readonly reservedNamespace?: string | undefined;
}

interface RankedRequest {
  readonly request: ObjectHostRequest;
  readonly rank: number;
  /** The object whose creation time orders requests of equal rank. */
  readonly ageObject: KubeObject;
}

const RANKS = { served: 3, reserved: 2, routed: 1, unserved: 0 };

function rankRequest(
  request: ObjectHostRequest,
  { children, reservedNamespace }: HostFacts,
): RankedRequest {
  const { object, isRouted } = request;
  const { namespace } = object.metadata;
  const [oldest] = children.filter((child) => child.namespace === namespace).map((child) => child.object)
    .sort(compareByCreationTime);
  if (oldest) return { request, rank: RANKS.served, ageObject: oldest };
  const isReserved = reservedNamespace === namespace && isEligible(request);
  return { request, rank: isReserved ? RANKS.reserved : isRouted ? RANKS.routed : RANKS.unserved, ageObject: object };
}

function isEligible({ object, isInvalid, isEligible }: ObjectHostRequest): boolean {
  return !isInvalid && !object.metadata.deletionTimestamp && !isSuspended(object) && (isEligible?.() ?? true);
}

const compareByPrecedence = (a: RankedRequest, b: RankedRequest): number =>
  b.rank - a.rank || compareByCreationTime(a.ageObject, b.ageObject) ||
  compareByCreationTime(a.request.object, b.request.object);

/**
 * Returns whether `local` precedes `foreign`. The time at which a routed object took the host is not recorded, so its
 * age counts only if it has never been edited.
 */
function hasPrecedence(local: RankedRequest, foreign: RankedRequest): boolean {
  const isUncertain = local.rank === RANKS.routed && foreign.rank === RANKS.routed &&
    (local.ageObject.metadata.generation ?? 1) > 1;
  return !isUncertain && compareByPrecedence(local, foreign) < 0;
}

export const isSharedHost = (host: string, sharedHosts: readonly string[]): boolean =>
  sharedHosts.some((shared) => shared.startsWith("*.") ? host.endsWith(shared.slice(1)) : host === shared);

export function decideHostOwnership(
  object: KubeObject,
  facts: HostFacts,
  sharedHosts: readonly string[],
): HostDecision {
  const { host, requests, children } = facts;
  const { namespace, uid } = object.metadata;
  const own = requests.find((request) => request.object.metadata.uid === uid) ?? { host, object };
  const siblings = requests.filter((request) => request !== own && request.object.metadata.namespace === namespace);
  const common = { sameNamespaceRequesters: siblings.map((request) => request.object), isServed: children.length > 0 };
  const [foreign] = requests
    .filter((other) => other.object.metadata.namespace !== namespace && !(other.isShared && own.isShared))
    .map((other) => rankRequest(other, facts))
    .filter(({ rank, request }) => rank > RANKS.unserved || isEligible(request)).sort(compareByPrecedence);
  if (!foreign || isSharedHost(host, sharedHosts)) return { state: "granted", ...common };

  const [local = rankRequest(own, facts)] = [own, ...siblings.filter(isEligible)]
    .map((request) => rankRequest(request, facts)).sort(compareByPrecedence);
  const conflictingObject = foreign.request.object;
  const conflictingRef = formatObjectRef(conflictingObject);
  if (local.rank === RANKS.served && foreign.rank === RANKS.served) {
    const problem = warning("HostShared", `${quote(host)} is also served by ${conflictingRef}`);
    return { state: hasPrecedence(local, foreign) ? "granted" : "contested", problem, conflictingObject, ...common };
  }
  if (hasPrecedence(local, foreign)) return { state: "granted", ...common };
  const problem = invalid("HostConflict", `${quote(host)} is taken by ${conflictingRef}`);
  return { state: "refused", problem, conflictingObject, ...common };
}
