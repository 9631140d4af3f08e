/** Publishes a TLSEdge as the ngrok operator did: as a TLS edge and a tunnel group backend. ngrok has retired both. */
import { getObjectKey } from "../../../lib/kube/mod.ts";
import { type EventMessage, pending, type Problem } from "../../../lib/mod.ts";
import { createFieldError } from "../../../lib/schema/mod.ts";
import { isRecord, type JsonRecord } from "../../../lib/util/mod.ts";
import { BACKENDS, type Edge, EDGES, ENDPOINTS, parsePolicy } from "../api/resources.ts";
import { parseHost } from "../hosts.ts";
import { isRestored } from "../identity.ts";
import type { TLSEdge } from "../kinds.ts";
import { findOwnedItems } from "../ownership.ts";
import type { Remote } from "../remote.ts";
import { buildDescriptiveFields } from "../spec.ts";
import { removeEdges, tryLoadEdges } from "./edge_removal.ts";
import { findOwnedEndpoints, removeEndpoints } from "./endpoints.ts";
import { DENY_ALL_RULE, type RouteConfiguration } from "./fail_closed.ts";
import type { UserPolicy } from "./policy.ts";
import type { Publisher, ResolvedDependencies } from "./publisher.ts";
import { type EdgeSpec, formatHostport, isTerminatedAtEdge } from "./spec.ts";

/** The edge modules in deletion order. Mutual TLS depends on TLS termination. */
const MODULES = ["policy", "traffic_policy", "ip_restriction", "mutual_tls", "tls_termination"] as const;

export async function createEdgePublisher(remote: Remote<TLSEdge>): Promise<Publisher> {
  const { owner, context: { config } } = remote;
  if (remote.verb === "Delete") await tryLoadEdges(remote);
  else await remote.loadCollections(EDGES, BACKENDS);
  const wasOnEndpoints = owner.status?.id?.startsWith("ep_") ?? isRestored(owner);
  if (wasOnEndpoints) await remote.loadCollections(ENDPOINTS);
  const hasEndpoints = (): boolean => wasOnEndpoints && findOwnedEndpoints(remote).length > 0;
  const deferral: EventMessage = {
    reason: "MigrationNeeded",
    message: "The existing endpoints are not modified. Run with --prune-leftovers to replace them with an edge",
  };
  return {
    deferral: hasEndpoints() && !config.pruneLeftovers ? deferral : undefined,
    translateSpec(spec) {
      const backend = {
        ...buildDescriptiveFields("spec.backend", spec.backend, owner),
        labels: spec.backend.labels ?? {},
      };
      const policy = buildPolicyModule(spec.policy);
      return {
        events: [],
        problems: [],
        publish(dependencies) {
          if (hasEndpoints() && spec.hosts.every(dependencies.canAddHost)) removeEndpoints(remote);
          publishEdge(remote, spec, { backend, policy }, dependencies);
        },
      };
    },
    listRoutes: () => findOwnedItems(remote, EDGES).map((edge) => getRouteConfiguration(remote, edge)),
    unpublish() {
      if (hasEndpoints()) removeEndpoints(remote);
      removeEdges(remote, findOwnedItems(remote, EDGES), findOwnedItems(remote, BACKENDS));
    },
    getStatus() {
      const backend = findOwnedItems(remote, BACKENDS).at(-1);
      const { id, uri, hostports = [] } = (hasEndpoints() ? owner.status : findOwnedItems(remote, EDGES).at(-1)) ?? {};
      return { id, uri, hostports, backend: backend && { id: backend.id } };
    },
  };
}

/**
 * Returns the module for `policy`: the legacy `policy` module for `inbound` and `outbound`, or `traffic_policy` if
 * `on_tcp_connect` is used. Throws `InvalidInput`.
 */
function buildPolicyModule(policy: UserPolicy | undefined): JsonRecord {
  if (!policy) return {};
  const { enabled, inbound, outbound, on_tcp_connect } = policy;
  if (on_tcp_connect.length === 0) return { policy: { enabled, inbound, outbound } };
  if (outbound.length > 0) {
    throw createFieldError("spec.policy.outbound", undefined, "cannot be combined with on_tcp_connect");
  }
  return { traffic_policy: { enabled, value: JSON.stringify({ on_tcp_connect: [...inbound, ...on_tcp_connect] }) } };
}

function publishEdge(
  remote: Remote,
  spec: EdgeSpec,
  bodies: { readonly backend: JsonRecord; readonly policy: JsonRecord },
  { policyIds, canAddHost }: ResolvedDependencies,
): void {
  const { hosts, descriptiveFields } = spec;
  const name = getObjectKey(remote.owner.metadata);
  const duplicateEdges = findOwnedItems(remote, EDGES);
  const duplicateBackends = findOwnedItems(remote, BACKENDS);
  const edge = duplicateEdges.pop();
  const liveBackend = duplicateBackends.pop();
  const { hostports, problems } = filterAvailableHostports(remote, hosts.map(formatHostport), edge, canAddHost);
  remote.problems.push(...problems);
  if (!edge && hostports.length === 0) return;

  const backend = liveBackend
    ? remote.update(BACKENDS, name, liveBackend, () => bodies.backend)
    : remote.create(BACKENDS, name, () => bodies.backend);
  const modules = { ...bodies.policy, ...buildProtectionModules(spec, policyIds) };
  const buildBody = (): JsonRecord => ({
    ...descriptiveFields,
    hostports: hostports.length > 0 ? hostports : edge?.hostports,
    backend: { enabled: true, backend_id: backend.id },
    ...edge && disableConflictingModule(edge, spec),
    ...modules,
  });

  removeEdges(remote, duplicateEdges, []);
  if (edge) {
    remote.update(EDGES, name, edge, buildBody);
    for (const moduleName of MODULES) {
      if (edge[moduleName] && !modules[moduleName]) remote.removeModule(EDGES, name, edge, moduleName);
    }
  } else remote.create(EDGES, name, buildBody);
  removeEdges(remote, [], duplicateBackends);
}

function buildProtectionModules({ termination, authorities }: EdgeSpec, policyIds: readonly string[]): JsonRecord {
  const { at = "edge", minVersion } = termination ?? {};
  return {
    ...policyIds.length > 0 && { ip_restriction: { enabled: true, ip_policy_ids: policyIds } },
    ...authorities && { mutual_tls: { enabled: true, certificate_authority_ids: authorities } },
    ...termination && { tls_termination: { enabled: true, terminate_at: at, min_version: minVersion } },
  };
}

/**
 * Returns the PATCH fields that disable an obsolete module which conflicts with the spec. Modules are deleted after the
 * PATCH, so that the edge is never unprotected, but ngrok rejects mutual TLS combined with TLS passthrough.
 */
function disableConflictingModule(
  { mutual_tls, tls_termination }: Edge,
  { termination, authorities }: EdgeSpec,
): JsonRecord {
  if (mutual_tls && !isTerminatedAtEdge(termination)) {
    return { mutual_tls: { enabled: false, certificate_authority_ids: mutual_tls.certificate_authorities } };
  }
  return tls_termination && authorities ? { tls_termination: { enabled: true, terminate_at: "edge" } } : {};
}

/** Returns the hostports in `desired` that `edge` has or may add, and a problem for each that another edge uses. */
function filterAvailableHostports(
  remote: Remote,
  desired: readonly string[],
  edge: Edge | undefined,
  canAddHost: ResolvedDependencies["canAddHost"],
): { hostports: string[]; problems: Problem[] } {
  const problems: Problem[] = [];
  const hostports = desired.filter((hostport) => {
    const liveEdges = remote.find(EDGES, hostport);
    if (edge && liveEdges.includes(edge)) return true;
    for (const { id } of liveEdges) {
      problems.push(pending("HostportTaken", `${hostport} is in use by edge ${id}, which is not modified`));
    }
    return canAddHost(parseHost(hostport)) && liveEdges.length === 0;
  });
  return { hostports, problems };
}

function getRouteConfiguration(remote: Remote, edge: Edge): RouteConfiguration {
  const { ip_restriction, mutual_tls, policy, traffic_policy } = edge;
  const phases = traffic_policy?.enabled ? parsePolicy(traffic_policy.value) : undefined;
  const denyAllBody = traffic_policy
    ? { traffic_policy: { enabled: true, value: JSON.stringify({ on_tcp_connect: [DENY_ALL_RULE] }) } }
    : { policy: { enabled: true, inbound: [DENY_ALL_RULE] } };
  return {
    policyIds: ip_restriction?.enabled ? ip_restriction.ip_policies : [],
    mutualTls: mutual_tls?.enabled ?? false,
    rules: [isRecord(phases) ? phases.on_tcp_connect ?? [] : [], policy?.enabled ? policy.inbound : []].flat(),
    denyAll: () => remote.update(EDGES, getObjectKey(remote.owner.metadata), edge, () => denyAllBody),
  };
}
