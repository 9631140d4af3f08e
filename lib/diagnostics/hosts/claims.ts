/** Collects the host claims of all controllers, and finds conflicts between them. */
import type { Controller, SelectedController } from "../../contract/controller.ts";
import type { HostDecision } from "../../host_ownership/types.ts";
import { type ClusterReader, describeRequiredRecord, type HostClaim, traceNode } from "../../contract/tracing.ts";
import { getHostRules } from "../../host_ownership/mod.ts";
import { connect } from "../../kube/connect.ts";
import { normalizeHostName } from "../../kube/host_names.ts";
import { findConnection, type FindConnectionOptions } from "../../kube/kubeconfig.ts";
import { formatObjectRef, getControllerRef } from "../../kube/objects.ts";
import { compareStrings } from "../../util/strings.ts";
import { collectHostFacts, getHostIndex, getSharedHosts } from "../../host_ownership/rules.ts";
import { CachingClusterReader } from "../cluster_reader.ts";
import { decideHostOwnership } from "../../host_ownership/decision.ts";

export interface HostsRequest extends FindConnectionOptions {
  readonly controllers: readonly SelectedController[];
  readonly registry: readonly Controller[];
  readonly watchNamespace: readonly string[];
}

export interface ControllerClaim extends HostClaim {
  readonly controller: string;
  /** The claims of the routes that were generated for the claimant. */
  readonly generated: readonly HostClaim[];
}

export interface Conflict {
  readonly claims: readonly ControllerClaim[];
  /** The host ownership decision for each claim that is not granted. */
  readonly decisions: ReadonlyMap<ControllerClaim, HostDecision>;
}

export async function createClusterReader(
  request: HostsRequest,
  prefersClusterLists: boolean,
): Promise<CachingClusterReader> {
  const { client } = await connect(findConnection(request));
  return new CachingClusterReader(client, { namespaces: request.watchNamespace, prefersClusterLists });
}

/**
 * Resolves to the claims of the selected `controllers`, and of those in `registry` that describe their generated
 * routes.
 */
async function collectClaims(
  reader: ClusterReader,
  { controllers, registry }: HostsRequest,
): Promise<ControllerClaim[]> {
  const isDelegating = controllers.some(({ modules }) => modules.some(({ links }) => links?.generatesRoutes));
  const claimsByController = await Promise.all(registry.map(async ({ watch: { name: controller }, links }) => {
    const selected = controllers.find(({ name }) => name === controller);
    if (!selected && !(isDelegating && links?.describesRoutes)) return [];
    const claims = await links?.listClaims?.(reader, (selected?.options ?? {}) as never) ?? [];
    return claims.map((claim) => ({ ...claim, controller, host: normalizeHostName(claim.host), generated: [] }));
  }));
  return claimsByController.flat();
}

/** Returns `claims` with the claim of each generated route merged into the claim of its owner. */
function mergeIntoOwners(claims: readonly ControllerClaim[]): ControllerClaim[] {
  if (claims.length === 1) return [...claims];
  const uids = new Set(claims.map(({ claimant }) => claimant.metadata.uid));
  const byOwner = Map.groupBy(claims, ({ claimant }) => {
    const uid = getControllerRef(claimant)?.uid;
    return uid && uids.has(uid) ? uid : undefined;
  });
  return (byOwner.get(undefined) ?? []).map((claim) => {
    const generated = byOwner.get(claim.claimant.metadata.uid) ?? [];
    if (generated.length === 0) return claim;
    const addresses = [...new Set([claim, ...generated].flatMap((other) => other.addresses))];
    const tls = claim.tls ?? generated.find((other) => other.tls)?.tls;
    return { ...claim, generated, addresses, tls, dns: traceNode.unknown("DNS", describeRequiredRecord(addresses)) };
  });
}

/** Resolves to the claims of the selected controllers, grouped and sorted by host name. */
export async function groupClaimsByHost(
  reader: ClusterReader,
  request: HostsRequest,
): Promise<Map<string, ControllerClaim[]>> {
  const distinct = new Map(
    (await collectClaims(reader, request)).map((claim) => [`${claim.host} ${formatObjectRef(claim.claimant)}`, claim]),
  );
  const sorted = [...distinct].sort(([a], [b]) => compareStrings(a, b)).map(([, claim]) => claim);
  const names = new Set(request.controllers.map(({ name }) => name));
  return new Map([...Map.groupBy(sorted, ({ host }) => host)].flatMap(([host, claims]) => {
    const selectedClaims = mergeIntoOwners(claims).filter(({ controller }) => names.has(controller));
    return selectedClaims.length > 0 ? [[host, selectedClaims]] : [];
  }));
}

/** Returns the `claims` that conflict within one namespace, because their router cannot serve them together. */
function findLocalConflicts(claims: readonly ControllerClaim[]): ControllerClaim[] {
  const groups = Map.groupBy(
    claims,
    ({ claimant, routerClass }) => `${claimant.metadata.namespace} ${claimant.kind} ${routerClass}`,
  );
  return [...groups.values()].filter((group) => new Set(group.map((claim) => claim.sharingKey ?? claim)).size > 1)
    .flat();
}

async function decideOwnership(
  reader: ClusterReader,
  claims: readonly ControllerClaim[],
  request: HostsRequest,
): Promise<Conflict["decisions"]> {
  const [{ host }] = claims as [ControllerClaim];
  const rules = getHostRules(request.registry);
  const found = await Promise.all(
    rules.map(async (rule) => [rule, await reader.find(getHostIndex(rule), host)] as const),
  );
  const facts = collectHostFacts(host, found);
  const sharedHosts = request.controllers.flatMap(({ options }) => getSharedHosts(options));
  const decisions = claims.map((claim) => [claim, decideHostOwnership(claim.claimant, facts, sharedHosts)] as const);
  return new Map(decisions.filter(([, { state }]) => state !== "granted"));
}

/** Resolves to the conflict among `claims`, which all have the same host, or to `undefined` if all can be served. */
export async function findConflict(
  reader: ClusterReader,
  claims: readonly ControllerClaim[],
  request: HostsRequest,
): Promise<Conflict | undefined> {
  if (claims.length < 2) return undefined;
  const spansNamespaces = new Set(claims.map(({ claimant }) => claimant.metadata.namespace)).size > 1;
  const decisions = spansNamespaces ? await decideOwnership(reader, claims, request) : new Map();
  const involved = decisions.size > 0 ? claims : findLocalConflicts(claims);
  return involved.length > 0 ? { claims: involved, decisions } : undefined;
}
