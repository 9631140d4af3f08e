/** Applies the decision functions to the cache, taking into account writes that are still in flight. */
import type { Controller } from "../contract/controller.ts";
import {
  getContributions,
  type SharedService,
  type SharedServiceReader,
  type SharedServiceUse,
  type SharedSource,
} from "../contract/shared_service.ts";
import { formatOwnerAnnotation, getOwnerAnnotation } from "../kube/annotations.ts";
import { compareByCreationTime } from "../kube/creation_order.ts";
import type { DNSEndpoint, DNSRecord } from "../kube/kinds.ts";
import { getControllerRef, type KubeObject } from "../kube/objects.ts";
import { isJsonEqual } from "../util/json.ts";
import { Reservations } from "../util/reservations.ts";
import { decideHostOwnership, type HostFacts, isSharedHost } from "./decision.ts";
import {
  collectHostFacts,
  COMMON_RULES,
  getAddressRecords,
  getHostIndex,
  getSharedHosts,
  RECORD_RULE,
} from "./rules.ts";
import type { HostDecision, HostOwnership, HostRule } from "./types.ts";

/** The state that all controllers of a process share. */
interface SharedState {
  readonly rules: readonly HostRule[];
  /** Maps a host to the namespace whose first children for it are being written. */
  readonly hostReservations: Reservations;
  /** Maps a host to the uid of the object whose first address record for it is being written. */
  readonly recordReservations: Reservations;
}

/** Returns the topic for the objects that request or serve `host`, in `namespace` or in all namespaces. */
function getTopic(host: string, namespace = ""): string {
  return `${host}/${namespace}`;
}

function hasOwner(child: KubeObject, owner: KubeObject): boolean {
  return getOwnerAnnotation(child) === formatOwnerAnnotation(owner) ||
    getControllerRef(child)?.uid === owner.metadata.uid;
}

function getSortedTargets(records: readonly DNSRecord[]): string[] {
  return records.flatMap(({ targets }) => targets).sort();
}

class HostOwnershipClient implements HostOwnership {
  constructor(
    private readonly state: SharedState,
    private readonly reader: SharedServiceReader,
    private readonly sharedHosts: readonly string[],
  ) {}

  decide(object: KubeObject, host: string): HostDecision {
    // Other namespaces cannot affect the decision on a shared host, so their changes are not tracked.
    const namespace = isSharedHost(host, this.sharedHosts) ? object.metadata.namespace : undefined;
    const reservedNamespace = this.state.hostReservations.getOwner(host);
    return decideHostOwnership(object, { ...this.#readFacts(host, namespace), reservedNamespace }, this.sharedHosts);
  }

  reserveHost(object: KubeObject, host: string, { state, isServed }: HostDecision): void {
    if (isServed) this.state.hostReservations.release(host);
    else if (state === "granted") this.state.hostReservations.reserve(host, object.metadata.namespace ?? "");
  }

  findRecordConflict(object: KubeObject, host: string, desired?: readonly DNSRecord[]): KubeObject | undefined {
    const endpoints = this.#findEndpoints(host);
    if (endpoints.length === 0) return this.#findRecordReserver(object, host);
    if (endpoints.some((endpoint) => hasOwner(endpoint, object))) return undefined;
    return endpoints.sort(compareByCreationTime).find((endpoint) =>
      !desired || !isJsonEqual(getSortedTargets(getAddressRecords(endpoint)), getSortedTargets(desired))
    );
  }

  reserveRecord(object: KubeObject, host: string): void {
    const { recordReservations } = this.state;
    if (this.#findEndpoints(host).length > 0) recordReservations.release(host);
    else if (!this.#findRecordReserver(object, host)) recordReservations.reserve(host, object.metadata.uid);
  }

  listRequesters(host: string): KubeObject[] {
    return this.#readFacts(host).requests.map(({ object }) => object);
  }

  #findEndpoints(host: string): DNSEndpoint[] {
    this.reader.track(getTopic(host));
    return this.reader.find(getHostIndex(RECORD_RULE), host) as DNSEndpoint[];
  }

  /** Returns the object other than `object` that has reserved the record of `host` and is still eligible for it. */
  #findRecordReserver(object: KubeObject, host: string): KubeObject | undefined {
    const uid = this.state.recordReservations.getOwner(host);
    if (!uid || uid === object.metadata.uid) return undefined;
    const { requests } = this.#readFacts(host);
    return requests.find((request) => request.object.metadata.uid === uid && (request.isEligible?.() ?? true))?.object;
  }

  #readFacts(host: string, trackedNamespace?: string): HostFacts {
    const { reader, state: { rules } } = this;
    reader.track(getTopic(host, trackedNamespace));
    return collectHostFacts(host, rules.map((rule) => [rule, reader.find(getHostIndex(rule), host)]));
  }
}

function toSharedSource(rule: HostRule): SharedSource {
  return {
    kind: rule.kind,
    optional: true,
    predicate(object) {
      const { generation, deletionTimestamp, ownerReferences, annotations } = object.metadata;
      const requestStates = rule.getRequests?.(object).map(({ isRouted, isInvalid }) => [isRouted, isInvalid]);
      return [
        generation,
        deletionTimestamp,
        ownerReferences,
        annotations,
        requestStates,
        rule.getServedHosts?.(object),
      ];
    },
    getTopics: (object) =>
      getHostIndex(rule).keys(object).flatMap((host) => [getTopic(host), getTopic(host, object.metadata.namespace)]),
  };
}

const addCommonRules = (rules: readonly HostRule[]): HostRule[] => [...COMMON_RULES, ...rules];

const hostOwnershipService: SharedService<HostRule, HostOwnership> = {
  name: "host-ownership",
  getSources: (rules) => addCommonRules(rules).map(toSharedSource),
  createInstance(rules) {
    const state: SharedState = {
      rules: addCommonRules(rules),
      hostReservations: new Reservations(),
      recordReservations: new Reservations(),
    };
    return (reader, options) => new HostOwnershipClient(state, reader, getSharedHosts(options));
  },
};

/**
 * Returns an entry for a watch spec's `uses`. `rules` describe how the controller's kinds request and serve host names.
 * Every controller that uses the service is subject to the rules of all the others.
 */
export function useHostOwnership(rules: readonly HostRule[]): SharedServiceUse<HostRule, HostOwnership> {
  return { service: hostOwnershipService, contributions: rules };
}

export function usesHostOwnership({ watch }: Controller): boolean {
  return Object.values(watch.uses ?? {}).some(({ service }) => service === hostOwnershipService);
}

/** Returns the rules of all modules in `registry`, preceded by the common rules for DNS records and certificates. */
export function getHostRules(registry: readonly Controller[]): HostRule[] {
  return addCommonRules(getContributions(hostOwnershipService, registry));
}
