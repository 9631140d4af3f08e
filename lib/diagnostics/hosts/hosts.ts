/** Implements `portico hosts`. */
import type { HostDecision } from "../../host_ownership/types.ts";
import type { ClusterReader } from "../../contract/tracing.ts";
import { formatObjectRef, getObjectKey } from "../../kube/objects.ts";
import { findManagedCertificate } from "./certificate.ts";
import {
  type Conflict,
  type ControllerClaim,
  createClusterReader,
  findConflict,
  groupClaimsByHost,
  type HostsRequest,
} from "./claims.ts";
import { findDnsRecords } from "./dns.ts";

/** One claim in the output of `hosts`. The keys are part of the JSON output. */
export interface HostRow {
  readonly host: string;
  readonly controller: string;
  readonly claimedBy: string;
  readonly addresses: readonly string[];
  readonly certificate: string | null;
  readonly conflict: boolean;
  /** The host ownership decision for this claim. */
  readonly verdict: HostDecision["state"];
}

async function buildHostRow(
  reader: ClusterReader,
  claim: ControllerClaim,
  conflict: Conflict | undefined,
): Promise<HostRow> {
  const { host, controller, claimant, tls } = claim;
  const addresses = claim.addresses.length > 0
    ? claim.addresses
    : [...new Set((await findDnsRecords(reader, host)).flatMap(({ targets }) => targets))];
  const certificate = typeof tls === "object"
    ? (await findManagedCertificate(reader, tls, host))?.summary ?? `Secret ${getObjectKey(tls)}`
    : tls ?? null;
  return {
    host,
    controller,
    claimedBy: formatObjectRef(claimant),
    addresses,
    certificate,
    conflict: conflict?.claims.includes(claim) ?? false,
    verdict: conflict?.decisions.get(claim)?.state ?? "granted",
  };
}

/** Resolves to one row per claim, and to the resources that could not be listed. */
export async function listHosts(request: HostsRequest): Promise<{ rows: HostRow[]; unlisted: string[] }> {
  const reader = await createClusterReader(request, true);
  const rows: HostRow[] = [];
  for (const claims of (await groupClaimsByHost(reader, request)).values()) {
    const conflict = await findConflict(reader, claims, request);
    for (const claim of claims) rows.push(await buildHostRow(reader, claim, conflict));
  }
  return { rows, unlisted: [...reader.unlisted].sort() };
}
