/** The trace provider of an Application or a Routing: its hosts, and the path of a request from each to its pods. */
import {
  type ClusterReader,
  describeRequiredRecord,
  formatDescribeCommand,
  formatEventsRemediation,
  type HostClaim,
  type TraceNode,
  traceNode,
  type TraceProvider,
} from "../../../lib/diagnostics/mod.ts";
import { formatObjectRef, type Kind } from "../../../lib/kube/mod.ts";
import { Routing, type SkiperatorObject } from "../api/kinds.ts";
import type { Settings } from "../config/options.ts";
import { extractHostNames } from "./host_entries.ts";
import { ALL_ROUTERS } from "./registry.ts";
import type { HostTrace } from "./router.ts";

/** Returns the trace node of `owner`, whose children are `routes`. */
function traceOwner(owner: SkiperatorObject, routes: readonly TraceNode[]): TraceNode {
  const title = formatObjectRef(owner);
  const { status, message = "" } = owner.status?.application ?? owner.status?.summary ?? {};
  const observedGeneration = owner.status?.conditions?.find(({ type }) => type === "Ready")?.observedGeneration;
  const isCurrent = (observedGeneration ?? owner.metadata.generation) === owner.metadata.generation;
  // A host that has routes is not broken by an error elsewhere in the spec.
  if (routes.length === 0) {
    return status === "Error" && isCurrent
      ? traceNode.broken(title, message, `Correct it: ${formatDescribeCommand(owner)}`)
      : traceNode.broken(title, "has no route for the host", formatEventsRemediation(owner, owner.kind.toLowerCase()));
  }
  if (status === "Synced" && isCurrent) return traceNode.ok(title, status, routes);
  const detail = status && isCurrent ? `${status}: ${message}` : "has no status for its current spec";
  return traceNode.unknown(title, detail, routes);
}

/** Returns the trace of the first router that has one for `host`. */
async function findHostTrace(
  reader: ClusterReader,
  owner: SkiperatorObject,
  host: string,
  settings: Partial<Settings>,
): Promise<HostTrace | undefined> {
  for (const { diagnostics } of ALL_ROUTERS) {
    const trace = await diagnostics.traceHost?.(reader, owner, host, settings);
    if (trace) return trace;
  }
}

async function listOwnerClaims(
  reader: ClusterReader,
  kind: Kind<SkiperatorObject>,
  hostField: string,
  settings: Partial<Settings>,
): Promise<HostClaim[]> {
  const claims: HostClaim[] = [];
  for (const owner of await reader.list(kind)) {
    for (const host of extractHostNames(owner.spec?.[hostField])) {
      const trace = await findHostTrace(reader, owner, host, settings);
      const addresses = trace?.addresses ?? [];
      claims.push({
        host,
        claimant: owner,
        // Routings share a host by path, whereas an Application matches every path.
        sharingKey: kind === Routing ? "paths" : undefined,
        addresses,
        dns: traceNode.unknown("DNS", describeRequiredRecord(addresses)),
        tls: trace?.tls,
        traceRoute: async (generated) =>
          traceOwner(owner, [...trace ? [await trace.traceRoute([])] : [], ...generated]),
      });
    }
  }
  return claims;
}

async function listRouterClaims(reader: ClusterReader): Promise<HostClaim[]> {
  const listFunctions = new Set(ALL_ROUTERS.flatMap(({ diagnostics }) => diagnostics.listClaims ?? []));
  return (await Promise.all([...listFunctions].map((listClaims) => listClaims(reader)))).flat();
}

/** Returns the trace provider for `kind`, whose spec has its host entries under the key `hostField`. */
export function createHostTracer(kind: Kind<SkiperatorObject>, hostField: string): TraceProvider<Settings> {
  return {
    generatesRoutes: true,
    listClaims: async (reader, settings) => [
      ...await listOwnerClaims(reader, kind, hostField, settings),
      ...await listRouterClaims(reader),
    ],
  };
}
