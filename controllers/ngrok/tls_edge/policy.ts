/** Parses the user's traffic policy and the internal URLs that a TLSEdge may forward to. */
import * as v from "valibot";
import { isHostName } from "../../../lib/kube/mod.ts";
import { createFieldError, mapField, parseInput } from "../../../lib/schema/mod.ts";
import type { JsonRecord } from "../../../lib/util/mod.ts";

const MAX_POLICY_CHARACTERS = 256 * 1024;
const MAX_INTERNAL_LABELS = 5;

const actionSchema = v.strictObject({
  type: v.pipe(v.string(), v.trim(), v.toLowerCase()),
  config: v.optional(mapField()),
});
const rulesSchema = v.optional(
  v.array(v.strictObject({
    name: v.optional(v.string()),
    expressions: v.optional(v.array(v.string())),
    actions: v.array(actionSchema),
  })),
  [],
);
const policySchema = v.strictObject({
  enabled: v.optional(v.boolean(), true),
  inbound: rulesSchema,
  outbound: rulesSchema,
  on_tcp_connect: rulesSchema,
});

export type UserPolicy = v.InferOutput<typeof policySchema>;
export type PolicyRule = UserPolicy["inbound"][number];

export const listActions = (rules: readonly PolicyRule[]): PolicyRule["actions"] =>
  rules.flatMap((rule) => rule.actions);

/**
 * Returns `value` as a normalized internal URL, which must be in `namespace` if that is provided. Throws `InvalidInput`
 * for `field`.
 */
export function parseInternalUrl(field: string, value: unknown, namespace: string | undefined): string {
  const url = typeof value === "string" ? value.trim().toLowerCase() : "";
  const [, scheme, name = "", port] = /^(tcp|tls):\/\/([^:/]+)\.internal(?::([1-9]\d{0,4}))?$/.exec(url) ?? [];
  const hasPort = port ? Number(port) <= 65535 : scheme === "tls";
  if (!hasPort || !isHostName(`${name}.internal`) || name.split(".").length > MAX_INTERNAL_LABELS) {
    throw createFieldError(
      field,
      value ?? "",
      `is not an internal URL such as tcp://db.${namespace ?? "shop"}.internal:443`,
    );
  }
  if (namespace && !name.endsWith(`.${namespace}`)) {
    const violation = `must end in .${namespace}.internal, unless Portico runs with --ngrok-any-internal-url`;
    throw createFieldError(field, value, violation);
  }
  return url;
}

export function parseUserPolicy(value: JsonRecord, namespace: string | undefined): UserPolicy {
  if (JSON.stringify(value).length > MAX_POLICY_CHARACTERS) {
    throw createFieldError("spec.policy", undefined, `is longer than ${MAX_POLICY_CHARACTERS} characters`);
  }
  const parsed = parseInput(policySchema, value, "spec.policy");
  if (!parsed.enabled || !namespace) return parsed;
  for (const phase of ["inbound", "outbound", "on_tcp_connect"] as const) {
    for (const { config = {} } of listActions(parsed[phase]).filter(({ type }) => type === "forward-internal")) {
      // Go's JSON decoder matches keys case-insensitively.
      for (const key of new Set(["url", ...Object.keys(config).filter((key) => key.toLowerCase() === "url")])) {
        parseInternalUrl(`The url of forward-internal in spec.policy.${phase}`, config[key], namespace);
      }
    }
  }
  return parsed;
}

/** Returns whether `rules` terminate every connection. ngrok rejects a policy that has an unreachable action. */
export function isTerminalRuleList(rules: readonly PolicyRule[]): boolean {
  const last = rules.at(-1);
  const { type, config } = last?.actions.at(-1) ?? {};
  if (last?.expressions?.length) return false;
  return type === "deny" || type === "close-connection" ||
    (type === "forward-internal" && config?.on_error !== "continue");
}
