/** Reads back from a live result the routes that were merged from its sources. */
import type { Ingress } from "../../lib/kube/mod.ts";
import { isInPlaceChallenge, splitRules } from "./rules.ts";
import { getRoutes, type Routes, splitTls } from "./source.ts";
import { WILDCARD_SUFFIX } from "./tls.ts";

/**
 * Returns the routes of `result` with one rule for each path and one TLS entry for each host. Challenges that
 * cert-manager added and the wildcard TLS entry are excluded, because they belong to no source.
 */
export function getMergedRoutes(result: Ingress): Routes {
  const { rules, tls, defaultBackend } = getRoutes(result);
  return {
    rules: splitRules(rules).filter((rule) => !isInPlaceChallenge(rule, result)),
    tls: splitTls(tls).filter(({ secretName }) => secretName !== result.metadata.name + WILDCARD_SUFFIX),
    defaultBackend,
  };
}
