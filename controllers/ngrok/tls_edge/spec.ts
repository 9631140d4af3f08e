/** Parses and validates a TLSEdge's spec once for both of ngrok's APIs. */
import type { InferOutput } from "valibot";
import { createFieldError, parseInput } from "../../../lib/schema/mod.ts";
import type { JsonRecord } from "../../../lib/util/mod.ts";
import { type TLSEdge, tlsEdgeSpec } from "../kinds.ts";
import type { Settings } from "../options.ts";
import {
  assertMaxLength,
  buildDescriptiveFields,
  type DescriptiveFields,
  parseReservableHost,
  rejectUnknownFields,
} from "../spec.ts";
import { parseUserPolicy, type UserPolicy } from "./policy.ts";

const MAX_HOSTPORTS = 200;
const MAX_REFERENCES = 100;
const TERMINATION_POINTS = ["edge", "upstream", "agent"] as const;
const TLS_VERSIONS = { endpoints: ["1.2", "1.3"], edges: ["1.0", "1.1", "1.2", "1.3"] };

type ParsedSpec = InferOutput<typeof tlsEdgeSpec>;

export interface Termination {
  /** `undefined` if the spec does not set it. TLS then terminates at the edge. */
  readonly at: typeof TERMINATION_POINTS[number] | undefined;
  readonly minVersion: string | undefined;
}

export interface EdgeSpec {
  readonly hosts: readonly string[];
  readonly descriptiveFields: DescriptiveFields;
  readonly backend: DescriptiveFields & { readonly labels?: JsonRecord | undefined };
  readonly termination: Termination | undefined;
  readonly authorities: readonly string[] | undefined;
  /** IPPolicy names or ngrok ids. */
  readonly ipPolicies: readonly string[];
  readonly policy: UserPolicy | undefined;
  /** The namespace that internal URLs must be in, or `undefined` if any is allowed. */
  readonly internalUrlNamespace: string | undefined;
}

export const formatHostport = (host: string): string => `${host}:443`;
export const formatEndpointUrl = (host: string): string => `tls://${formatHostport(host)}`;
export const isTerminatedAtEdge = (termination: Termination | undefined): boolean =>
  (termination?.at ?? "edge") === "edge";

export function parseSpec(edge: TLSEdge, { ngrokApi, ngrokAnyInternalUrl }: Settings): EdgeSpec {
  rejectUnknownFields(edge);
  const spec = parseInput(tlsEdgeSpec, { backend: {}, ...edge.spec });
  const termination = spec.tlsTermination && parseTermination(spec.tlsTermination, TLS_VERSIONS[ngrokApi]);
  const internalUrlNamespace = ngrokAnyInternalUrl ? undefined : edge.metadata.namespace;
  return {
    hosts: parseHostports(spec.hostports ?? []),
    descriptiveFields: buildDescriptiveFields("spec", spec, edge),
    backend: spec.backend ?? spec,
    termination,
    authorities: spec.mutualTls && parseAuthorities(spec.mutualTls.certificateAuthorities ?? [], termination),
    ipPolicies: parseReferences("spec.ipRestriction.policies", spec.ipRestriction?.policies ?? []),
    policy: spec.policy && parseUserPolicy(spec.policy, internalUrlNamespace),
    internalUrlNamespace,
  };
}

function parseHostports(hostports: readonly string[]): string[] {
  if (hostports.length === 0) {
    throw createFieldError("spec.hostports", undefined, "needs an entry such as db.example.com:443");
  }
  assertMaxLength(MAX_HOSTPORTS, "spec.hostports", hostports);
  const hosts = hostports.map((hostport, index) => {
    const field = `spec.hostports[${index}]`;
    const [, name = "", port] = /^([^:]*):(\d+)$/.exec(hostport.trim()) ?? [];
    const host = parseReservableHost(name);
    if (!host) {
      throw createFieldError(field, hostport, "is not a DNS name and a port, as in db.example.com:443");
    }
    if (port !== "443") {
      throw createFieldError(field, hostport, "must have port 443, the only one on which ngrok serves TLS");
    }
    return host;
  });
  return [...new Set(hosts)];
}

function parseTermination(input: NonNullable<ParsedSpec["tlsTermination"]>, versions: readonly string[]): Termination {
  const [location, minVersion] = [input.terminateAt?.trim().toLowerCase(), input.minVersion?.trim() || undefined];
  const at = TERMINATION_POINTS.find((point) => point === location);
  if (location && !at) {
    throw createFieldError(
      "spec.tlsTermination.terminateAt",
      input.terminateAt,
      `is not one of ${TERMINATION_POINTS.join(", ")}`,
    );
  }
  const termination = { at, minVersion };
  if (minVersion && !(versions.includes(minVersion) && isTerminatedAtEdge(termination))) {
    const violation = isTerminatedAtEdge(termination)
      ? `is not one of ${versions.join(", ")}`
      : "needs terminateAt: edge";
    throw createFieldError("spec.tlsTermination.minVersion", minVersion, violation);
  }
  return termination;
}

function parseAuthorities(input: readonly string[], termination: Termination | undefined): string[] {
  const field = "spec.mutualTls.certificateAuthorities";
  const ids = parseReferences(field, input);
  const invalidId = ids.find((id) => !/^ca_\w+$/.test(id));
  if (ids.length === 0) throw createFieldError(field, undefined, "needs the id of at least one authority");
  if (invalidId) throw createFieldError(field, invalidId, "is not ngrok's id of an authority, which starts with ca_");
  if (!isTerminatedAtEdge(termination)) throw createFieldError("spec.mutualTls", undefined, "needs terminateAt: edge");
  return ids;
}

function parseReferences(field: string, input: readonly string[]): string[] {
  assertMaxLength(MAX_REFERENCES, field, input);
  const entries = input.map((entry) => entry.trim());
  if (entries.includes("")) throw createFieldError(`${field}[${entries.indexOf("")}]`, undefined, "is empty");
  return [...new Set(entries)].sort();
}
