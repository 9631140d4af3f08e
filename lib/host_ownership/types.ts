/** The types with which a controller declares its host names and queries their ownership. */
import type { Problem } from "../contract/plan.ts";
import type { DNSRecord } from "../kube/kinds.ts";
import type { Kind, KubeObject } from "../kube/objects.ts";

/** An object's request to be served under a host name. */
export interface HostRequest {
  /** The host name as the user wrote it, not normalized. */
  readonly host: string;
  /** Another controller reports that it routes the host for this object. */
  readonly isRouted?: boolean;
  /** The request does not conflict with shared requests of other namespaces, as with a shared Routing. */
  readonly isShared?: boolean;
  /** The object's own controller has reported it as invalid. */
  readonly isInvalid?: boolean;
  /** Returns whether the object could be served. It is called only if another object requests the host. @default true */
  isEligible?(): boolean;
}

/** The functions must depend only on `object`, not on options, so that every process reaches the same decision. */
export interface HostRule<T extends KubeObject = KubeObject> {
  readonly kind: Kind<T>;
  getRequests?(object: T): readonly HostRequest[];
  /** Returns the hosts that a generated object, such as a DNS record or a route, serves. */
  getServedHosts?(object: T): readonly string[];
  /** Returns the namespace for which `object` was generated. @default that of its owner annotation, or else its own */
  getOwnerNamespace?(object: T): string | undefined;
}

export function defineHostRule<T extends KubeObject>(
  kind: Kind<T>,
  rule: Omit<HostRule<NoInfer<T>>, "kind">,
): HostRule {
  return { ...rule, kind } as HostRule;
}

export interface HostDecision {
  /** A `contested` host is also served for another namespace. Existing children are updated, and none is created. */
  readonly state: "granted" | "contested" | "refused";
  /** `HostConflict` if the host is refused, or `HostShared` if two namespaces serve it. */
  readonly problem?: Problem | undefined;
  /** The requester of another namespace that has the highest precedence. It is set together with `problem`. */
  readonly conflictingObject?: KubeObject | undefined;
  /** The other objects of the same namespace that request the host. */
  readonly sameNamespaceRequesters: readonly KubeObject[];
  /** Whether a generated object of any namespace serves the host. */
  readonly isServed: boolean;
}

/**
 * The client of one reconcile. `host` must be normalized. Queries are tracked, so a change to any object that requests
 * or serves `host` enqueues the reconcile again. Only the `reserve` methods change state. Call each directly after its
 * query, with no `await` between them.
 */
export interface HostOwnership {
  /** Returns whether the namespace of `object` may serve `host`. */
  decide(object: KubeObject, host: string): HostDecision;
  /**
   * Reserves `host` for the namespace of `object` if `decision` grants it and nothing serves it yet. Releases the
   * reservation if the host is served. Call it with every decision on which a plan is based.
   */
  reserveHost(object: KubeObject, host: string, decision: HostDecision): void;
  /**
   * Returns the object with whose address record for `host` a first record of `object` would conflict, if any.
   * If `records` is provided, a DNSEndpoint that has the same targets does not conflict.
   */
  findRecordConflict(object: KubeObject, host: string, records?: readonly DNSRecord[]): KubeObject | undefined;
  /**
   * Reserves the address record of `host` for `object`, unless another eligible object has reserved it. Releases the
   * reservation if a record exists. Call it after every `findRecordConflict` on which a plan is based.
   */
  reserveRecord(object: KubeObject, host: string): void;
  /** Returns every object that requests `host`. */
  listRequesters(host: string): KubeObject[];
}
