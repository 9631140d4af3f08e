/** Implements `portico trace`. */
import { getCoveringNames, type TraceNode, traceNode } from "../../contract/tracing.ts";
import { DNSEndpoint } from "../../kube/kinds.ts";
import { formatObjectRef, getResourceName } from "../../kube/objects.ts";
import { traceCertificate } from "./certificate.ts";
import {
  type Conflict,
  type ControllerClaim,
  createClusterReader,
  findConflict,
  groupClaimsByHost,
  type HostsRequest,
} from "./claims.ts";
import { findDnsRecords, traceDnsRecords } from "./dns.ts";
import type { CachingClusterReader } from "../cluster_reader.ts";

const MAX_LISTED_CLAIMS = 5;

async function traceDns(
  reader: CachingClusterReader,
  claim: ControllerClaim,
  { controllers }: HostsRequest,
): Promise<TraceNode[]> {
  const records = (await findDnsRecords(reader, claim.host)).map((item) => traceDnsRecords(item, claim));
  if (records.length === 0 && !claim.isPublished) {
    const isListForbidden = claim.dns.state === "broken" && reader.unlisted.has(getResourceName(DNSEndpoint));
    return [isListForbidden ? traceNode.unknown("DNS", `you may not list ${getResourceName(DNSEndpoint)}`) : claim.dns];
  }
  const publishers = await Promise.all(
    controllers.flatMap(({ modules, options }) =>
      modules.map(({ links }) => links?.tracePublishers?.(claim.host, reader, options as never) ?? [])
    ),
  );
  const [first = claim.dns, ...rest] = records;
  return [{ ...first, children: [...first.children ?? [], ...publishers.flat()] }, ...rest];
}

async function traceClaim(
  reader: CachingClusterReader,
  claim: ControllerClaim,
  host: string,
  request: HostsRequest,
): Promise<TraceNode[]> {
  const { tls } = claim;
  const [dns, certificate, route] = await Promise.all([
    traceDns(reader, claim, request),
    typeof tls === "object" ? traceCertificate(reader, tls, host) : tls ? traceNode.unknown("TLS", tls) : [],
    Promise.all(claim.generated.map((generatedClaim) => generatedClaim.traceRoute([]))).then(claim.traceRoute),
  ]);
  return [dns, certificate, route].flat();
}

function traceConflict(hostClaims: readonly ControllerClaim[], conflict: Conflict | undefined): TraceNode[] {
  if (hostClaims.length === 0) {
    return [
      traceNode.broken("Claim", "nothing in the cluster has this name", "Check its spelling against `portico hosts`"),
    ];
  }
  if (!conflict) return [];
  const { claims, decisions } = conflict;
  const names = claims.slice(0, MAX_LISTED_CLAIMS).map(({ claimant }) => formatObjectRef(claimant)).join(" and ");
  const more = claims.length > MAX_LISTED_CLAIMS ? ` and ${claims.length - MAX_LISTED_CLAIMS} more` : "";
  const [owner] = [...decisions.values()].flatMap(({ conflictingObject }) => conflictingObject ?? []);
  const remediation = owner
    ? `${formatObjectRef(owner)} owns it. Remove it from the other namespaces, or list it in --shared-hosts`
    : "Remove the host from all but one of them";
  return [traceNode.broken("Claim", `${names}${more} conflict`, remediation)];
}

function findFirstBrokenNode(links: readonly TraceNode[]): TraceNode | undefined {
  for (const item of links) {
    const broken = item.state === "broken" ? item : findFirstBrokenNode(item.children ?? []);
    if (broken) return broken;
  }
}

export interface Trace {
  /** The root nodes. Empty if no claim was found and some kinds could not be listed. */
  readonly links: readonly TraceNode[];
  readonly broken: TraceNode | undefined;
  readonly unlisted: readonly string[];
}

/** Traces every claim to `host`, or to its wildcard if it has none, from DNS to the endpoints. */
export async function traceHost(host: string, request: HostsRequest): Promise<Trace> {
  const reader = await createClusterReader(request, false);
  const byHost = await groupClaimsByHost(reader, request);
  const claims = getCoveringNames(host).map((name) => byHost.get(name)).find(Boolean) ?? [];
  if (claims.length === 0 && reader.unlisted.size > 0) {
    return { links: [], broken: undefined, unlisted: [...reader.unlisted].sort() };
  }
  const conflict = await findConflict(reader, claims, request);
  const chains = await Promise.all(claims.map((claim) => traceClaim(reader, claim, host, request)));
  // Remove duplicates: claims to the same host share its DNS record, and often its certificate.
  const links = [
    ...new Map([...traceConflict(claims, conflict), ...chains.flat()].map((item) => [JSON.stringify(item), item]))
      .values(),
  ];
  return { links, broken: findFirstBrokenNode(links), unlisted: [...reader.unlisted].sort() };
}
