/** Translates a TLSEdge's spec into the traffic policy of a cloud endpoint. */
import { type EventMessage, type Problem, warning } from "../../../lib/mod.ts";
import { createFieldError } from "../../../lib/schema/mod.ts";
import type { TLSEdge } from "../kinds.ts";
import { isTerminalRuleList, listActions, parseInternalUrl, type PolicyRule } from "./policy.ts";
import { type EdgeSpec, isTerminatedAtEdge } from "./spec.ts";

export const INTERNAL_URL = "portico/internal-url";

export interface Translation {
  /** The rules that follow the IP restriction. */
  readonly rules: readonly PolicyRule[];
  readonly events: readonly EventMessage[];
  readonly problems: readonly Problem[];
}

const buildRule = (type: string, config: Record<string, unknown>): PolicyRule => ({ actions: [{ type, config }] });

export const getAnnotatedUrl = ({ metadata }: TLSEdge): string | undefined =>
  String(metadata.annotations?.[INTERNAL_URL] ?? "").trim() || undefined;
export const getDefaultUrl = ({ metadata }: TLSEdge): string =>
  `tcp://${metadata.name}.${metadata.namespace}.internal:443`;

export function serializeTrafficPolicy(policyIds: readonly string[], rules: readonly PolicyRule[]): string {
  const restriction = policyIds.length > 0
    ? [buildRule("restrict-ips", { enforce: true, ip_policies: policyIds })]
    : [];
  return JSON.stringify({ on_tcp_connect: [...restriction, ...rules] });
}

/** Returns the traffic policy rules for `spec`. Throws `InvalidInput` for features that endpoints lack. */
export function translateToRules(edge: TLSEdge, spec: EdgeSpec): Translation {
  const { termination, authorities } = spec;
  const { inbound = [], on_tcp_connect = [], outbound = [] } = spec.policy?.enabled ? spec.policy : {};
  const userRules = [...inbound, ...on_tcp_connect];
  const rules: PolicyRule[] = [];
  const events: EventMessage[] = [];

  if (listActions(userRules).some(({ type }) => type === "terminate-tls")) {
    const conflictingField = termination ? "spec.tlsTermination" : authorities && "spec.mutualTls";
    if (conflictingField) {
      throw createFieldError(
        conflictingField,
        undefined,
        "cannot be combined with a terminate-tls action in spec.policy",
      );
    }
  } else if (isTerminatedAtEdge(termination)) {
    const config = { min_version: termination?.minVersion, mutual_tls_certificate_authorities: authorities };
    rules.push(buildRule("terminate-tls", config));
    if (!termination?.at) {
      const message = "TLS terminates at ngrok. To pass it through, set spec.tlsTermination.terminateAt to upstream";
      events.push({ reason: "TerminatingAtEdge", message });
    }
  }
  rules.push(...userRules);
  if (!isTerminalRuleList(userRules)) {
    const url = resolveForwardingUrl(edge, spec);
    rules.push(buildRule("forward-internal", { url }));
    events.push({
      reason: "Forwarding",
      message: `Connections are forwarded to ${url}, which an ngrok agent must serve`,
    });
  }

  const unsupportedAction = listActions(outbound).find(({ type }) => type !== "log");
  if (unsupportedAction) {
    throw createFieldError(
      "spec.policy.outbound",
      unsupportedAction.type,
      "cannot run: endpoints have no outbound phase",
    );
  }
  const droppedWarning = warning(
    "OutboundDropped",
    "spec.policy.outbound is ignored: endpoints have no outbound phase",
  );
  return { rules, events, problems: outbound.length > 0 ? [droppedWarning] : [] };
}

function resolveForwardingUrl(edge: TLSEdge, { internalUrlNamespace: confinedTo, termination }: EdgeSpec): string {
  const annotatedUrl = getAnnotatedUrl(edge);
  const field = annotatedUrl ? `The annotation ${INTERNAL_URL}` : `The default for the annotation ${INTERNAL_URL}`;
  const url = parseInternalUrl(field, annotatedUrl ?? getDefaultUrl(edge), confinedTo);
  if (termination?.at === "agent" && !url.startsWith("tls:")) {
    throw createFieldError(field, url, "must be a tls:// URL, as spec.tlsTermination.terminateAt is agent");
  }
  return url;
}
