/** Validates a traffic policy against ngrok's documented constraints. Expressions are not evaluated. */
import { load } from "js-yaml";
import type { Json } from "../api.ts";
import { assertRequest, NgrokApiError } from "./api_error.ts";

const CONFIG_KEYS: Record<string, string[]> = {
  "deny": ["status_code"],
  "close-connection": [],
  "log": ["metadata"],
  "restrict-ips": ["enforce", "allow", "deny", "ip_policies"],
  "terminate-tls": [
    "min_version",
    "max_version",
    "server_private_key",
    "server_certificate",
    "mutual_tls_certificate_authorities",
    "mutual_tls_verification_strategy",
  ],
  "forward-internal": ["url", "binding", "on_error"],
};

export interface IdLookup {
  hasPolicy(id: string): boolean;
  hasAuthority(id: string): boolean;
}

const isTerminalAction = ({ type, config }: Json) =>
  type === "deny" || type === "close-connection" || (type === "forward-internal" && config?.on_error !== "continue");

/** Validates `rules` and returns whether they handle every connection. Throws an `NgrokApiError`. */
export function checkRules(rules: Json[], lookup: IdLookup): boolean {
  let isHandled = false;
  for (const { name: _, expressions, actions, ...unknownFields } of rules) {
    assertRequest(Object.keys(unknownFields).length === 0 && actions?.length > 0, 2201, "A rule is malformed");
    let isTerminated: boolean = isHandled;
    for (const action of actions) {
      assertRequest(!isTerminated, 2207, `The action ${action.type} can never be reached`);
      checkAction(action, lookup);
      isTerminated = isTerminalAction(action);
    }
    isHandled = isTerminated && !expressions?.length;
  }
  return isHandled;
}

function checkAction({ type, config }: Json, lookup: IdLookup): void {
  assertRequest(Object.hasOwn(CONFIG_KEYS, type), 2201, `There is no action of type ${type}`);
  const unknownKey = Object.keys(config ?? {}).find((key) => !CONFIG_KEYS[type]!.includes(key));
  assertRequest(!unknownKey, 2201, `The action ${type} has no setting ${unknownKey}`);
  for (const id of config?.ip_policies ?? []) assertRequest(lookup.hasPolicy(id), 2216, `There is no IP policy ${id}`);
  for (const id of config?.mutual_tls_certificate_authorities ?? []) {
    assertRequest(lookup.hasAuthority(id), 228, `There is no certificate authority ${id}`);
  }
  assertRequest([undefined, "1.2", "1.3"].includes(config?.min_version), 2201, "min_version is neither 1.2 nor 1.3");
  assertRequest(type !== "forward-internal" || /\.internal(:\d+)?$/.test(config?.url), 2201, "The URL is not internal");
}

export function checkPolicyDocument(content: string, phase: string, lookup: IdLookup): boolean {
  let policy: Json;
  try {
    policy = load(content);
  } catch {
    throw new NgrokApiError(18002, "The traffic policy is neither JSON nor YAML");
  }
  assertRequest(
    Object.keys(policy ?? {}).every((key) => key === phase),
    2230,
    `Only the phase ${phase} can be used here`,
  );
  return checkRules(policy?.[phase] ?? [], lookup);
}
