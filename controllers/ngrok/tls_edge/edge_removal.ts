/** Deletes edges and backends, tolerating accounts on which ngrok has disabled the edges API. */
import { getObjectKey } from "../../../lib/kube/mod.ts";
import { warning } from "../../../lib/mod.ts";
import { type NgrokError, RequestFailure } from "../api/errors.ts";
import { type Backend, BACKENDS, type Edge, EDGES } from "../api/resources.ts";
import type { TLSEdge } from "../kinds.ts";
import type { Remote } from "../remote.ts";

export const EDGE_LEFT_BEHIND_REASON = "EdgeLeftBehind";

/** Adds a warning that `subject` was not deleted. A disabled edges API must not block the deletion of a TLSEdge. */
function warnEdgeNotDeleted(remote: Remote, subject: string): void {
  const message = `ngrok no longer allows this account to manage edges, so ${subject} is not deleted`;
  remote.problems.push(warning(EDGE_LEFT_BEHIND_REASON, message));
}

/** Plans to delete `edges`, and then each of `backends` that no remaining edge uses. */
export function removeEdges(remote: Remote, edges: readonly Edge[], backends: readonly Backend[]): void {
  const name = getObjectKey(remote.owner.metadata);
  const createErrorHandler = (id: string) => (error: NgrokError): boolean => {
    if (error.isEdgesRetired) warnEdgeNotDeleted(remote, id);
    return error.isEdgesRetired;
  };
  for (const edge of edges) remote.remove(EDGES, name, edge, { handleError: createErrorHandler(edge.id) });
  for (const backend of backends) {
    const findReferencingEdges = (): Edge[] => remote.find(EDGES, backend.id);
    if (findReferencingEdges().some((edge) => !edges.includes(edge))) continue;
    remote.remove(BACKENDS, name, backend, {
      handleError: createErrorHandler(backend.id),
      shouldSkip: () => findReferencingEdges().length > 0,
    });
  }
}

/** Loads edges and backends. Returns `false` and adds a warning if the account cannot read edges. */
export async function tryLoadEdges(remote: Remote<TLSEdge>): Promise<boolean> {
  try {
    await remote.loadCollections(EDGES, BACKENDS);
    return true;
  } catch (error) {
    if (!(error instanceof RequestFailure && (error.cause.isEdgesRetired || error.cause.isNotFound))) throw error;
    warnEdgeNotDeleted(remote, "any edge of this TLSEdge");
    return false;
  }
}
