/**
 * Tracks the edge and backend that a TLSEdge had before it migrated to endpoints. The account may be unable to write a
 * marker to them, and the ngrok operator's CRD has no unused field, so `status.backend.id` refers to them until they
 * are deleted.
 */
import { type EventMessage, warning } from "../../../lib/mod.ts";
import { BACKENDS, type Edge, EDGES, ENDPOINTS } from "../api/resources.ts";
import { parseHost } from "../hosts.ts";
import { isRestored } from "../identity.ts";
import type { TLSEdge } from "../kinds.ts";
import { parseMarker } from "../marker.ts";
import { findOwnedItems } from "../ownership.ts";
import type { Remote } from "../remote.ts";
import { EDGE_LEFT_BEHIND_REASON, removeEdges, tryLoadEdges } from "./edge_removal.ts";
import { formatEndpointUrl } from "./spec.ts";
import { getAnnotatedUrl, getDefaultUrl, INTERNAL_URL } from "./traffic_policy.ts";

export interface LegacyEdge {
  readonly deferral: EventMessage | undefined;
  /** Reports the edge and backend, or deletes them if `--prune-leftovers` is set and `isReplaced` is true. */
  reportOrPrune(isReplaced: boolean): void;
  remove(): void;
  /** Returns the status fields that are needed to find the edge and backend again. */
  getStatus(hasEndpoint: boolean): Pick<NonNullable<TLSEdge["status"]>, "id" | "uri" | "backend">;
}

const NO_LEGACY_EDGE: LegacyEdge = { deferral: undefined, reportOrPrune() {}, remove() {}, getStatus: () => ({}) };

/** Loads the legacy edge of `remote.owner`, and adds a warning if the account cannot read edges. */
export async function loadLegacyEdge(remote: Remote<TLSEdge>): Promise<LegacyEdge> {
  const { owner, context: { config } } = remote;
  const { id, uri, backend } = owner.status?.id ? owner.status : await recoverStatus(remote);
  const isEdgeId = id?.startsWith("edgtls_") ?? false;
  if (!isEdgeId && !backend?.id) return NO_LEGACY_EDGE;
  if (isEdgeId && !getAnnotatedUrl(owner) && remote.verb !== "Delete") {
    const message = `Edge ${id} is not modified. To migrate to an endpoint, run an ngrok agent for an internal URL ` +
      `such as ${getDefaultUrl(owner)}, and set that URL in the annotation ${INTERNAL_URL}`;
    return { ...NO_LEGACY_EDGE, deferral: { reason: "MigrationNeeded", message } };
  }
  if (!await tryLoadEdges(remote)) return NO_LEGACY_EDGE;

  const findEdges = (): Edge[] => [...new Set([...findOwnedItems(remote, EDGES), ...findEdgesByBackend(remote)])];
  const listRemainingIds = (): string[] => [...findEdges(), ...findOwnedItems(remote, BACKENDS)].map((item) => item.id);
  const removeItems = (): void => removeEdges(remote, findEdges(), findOwnedItems(remote, BACKENDS));
  return {
    deferral: undefined,
    remove: removeItems,
    reportOrPrune(isReplaced) {
      if (listRemainingIds().length === 0) return;
      if (!config.pruneLeftovers || !isReplaced) {
        const message =
          `${listRemainingIds().join(" and ")} remain from before the migration to endpoints, and are not updated. ` +
          "They are deleted with the TLSEdge, or with --prune-leftovers";
        return void remote.problems.push(warning("Leftover", message));
      }
      removeItems();
      // The edge is deleted last, unless it blocks the creation of the endpoint.
      remote.rejectionHandlers.push((error) => error.isHostportConflict && removeItems());
    },
    getStatus(hasEndpoint) {
      if (listRemainingIds().length === 0 || remote.problems.some(({ reason }) => reason === EDGE_LEFT_BEHIND_REASON)) {
        return {};
      }
      const [edge] = findEdges();
      const isReachable = backend?.id && (!edge || findEdgesByBackend(remote).includes(edge) || parseMarker(edge));
      return isEdgeId && !(hasEndpoint && isReachable) ? { id, uri, backend } : { backend };
    },
  };
}

/**
 * Returns the status that a restored TLSEdge had, based on its marked edge. ngrok includes edges in the endpoint list,
 * so the edges API is called only if one appears there.
 */
async function recoverStatus(remote: Remote<TLSEdge>): Promise<NonNullable<TLSEdge["status"]>> {
  const { owner } = remote;
  const status = owner.status ?? {};
  if (!isRestored(owner)) return status;
  const conflictingItems =
    owner.spec?.hostports?.flatMap((hostport) => remote.find(ENDPOINTS, formatEndpointUrl(parseHost(hostport)))) ?? [];
  if (!conflictingItems.some(({ type }) => type === "edge") || !await tryLoadEdges(remote)) return status;
  const [edge, backend] = [findOwnedItems(remote, EDGES).at(-1), findOwnedItems(remote, BACKENDS).at(-1)];
  return edge ? { id: edge.id, uri: edge.uri, backend: backend && { id: backend.id } } : status;
}

/**
 * Returns the unmarked edges that use an owned backend. A foreign edge could share the backend, so an edge must also
 * serve one of the owner's hosts.
 */
function findEdgesByBackend(remote: Remote<TLSEdge>): Edge[] {
  const { spec, status } = remote.owner;
  const hostports = new Set([spec?.hostports, status?.hostports].flat());
  return findOwnedItems(remote, BACKENDS).flatMap(({ id }) => remote.find(EDGES, id))
    .filter((edge) => !parseMarker(edge) && edge.hostports.some((hostport) => hostports.has(hostport)));
}
