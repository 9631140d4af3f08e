/** Finds the annotations of a source that its result does not have, and identifies those that restrict access. */
import type { Ingress, StringMap } from "../../lib/kube/mod.ts";
import { getOwn } from "../../lib/util/mod.ts";

/**
 * Matches the annotation prefixes of ingress controllers. The first entry also matches nginx, alb, traefik, appgw and
 * others.
 */
const CONTROLLER_PREFIX = new RegExp(`(^|\\.)(${
  [
    "ingress.kubernetes.io",
    "nginx.org",
    "nginx.com",
    "haproxy.org",
    "haproxy.com",
    "haproxy-ingress.github.io",
    "haproxy.router.openshift.io",
    "konghq.com",
    "apisix.apache.org",
    "projectcontour.io",
    "zalando.org",
    "ingress.cilium.io",
    "networking.gke.io",
    "ingress.pomerium.io",
    "ngrok.com",
    "higress.io",
    "ingress.citrix.com",
    "ingress.bluemix.net",
    "oraclecloud.com",
    "ingress.appscode.com",
  ].join("|").replaceAll(".", "\\.")
})/`);

/** Matches the names of annotations that restrict access. Controllers use similar names, so the prefix is ignored. */
const ACCESS_RESTRICTION = new RegExp(
  [
    // Client authentication.
    "auth(?!ority)|jwt|oidc|saml|csrf|mtls|client-(ca|cert)|verify-client|tls\\.options|^allowed[-_]",
    // Client address filters.
    "(allow|white|deny|black|block)-?list|source-range|cidrs|security-group|prefix-lists|access-control|acl",
    // Listeners and network exposure.
    "^scheme$|internal|private|entrypoints|^listen-ports|^protocols$|^allow-http$",
    // Request filters and rate limits.
    "waf|modsecurity|app-?protect|^conditions\\.|^methods$|^headers\\.|(allow|block)-methods|limit-(rp[sm]|conn|req)|rate-limit",
    // Generic configuration that can contain any of the above.
    "middlewares|plugin|snippet|^config-backend|polic(y|ies)$|^modules$|skipper-(filter|predicate|routes)|frontendconfig",
  ].join("|"),
  "i",
);
/** Matches the names that `ACCESS_RESTRICTION` matches although they do not restrict access. */
const NON_RESTRICTING = /^actions\.|cors|(ssl|retry|balancer|negotiation)-policy$|^auth-realm$|^(upstream|backend)-/i;
/** Matches the annotations whose value is a list to which the result may add items. */
const CUMULATIVE = /middlewares$|plugins$|policies$|(deny|black|block)-?list/;
const UNRESTRICTED_VALUES = new Set(["", "false", "off", "none", "internet-facing", "0.0.0.0/0", "::/0"]);

const getItems = (value = ""): string[] => value.split(",").map((item) => item.trim());

function isCovered(key: string, requested: string, provided: string | undefined): boolean {
  if (provided === undefined) return false;
  const [desired, present] = [new Set(getItems(requested)), new Set(getItems(provided))];
  return desired.isSubsetOf(present) && (CUMULATIVE.test(key) || desired.size === present.size);
}

function isAccessRestriction(key: string, value: string): boolean {
  const name = key.slice(key.indexOf("/") + 1).replace(/^ingress\./, "");
  if (name === "allow-http") return value.trim().toLowerCase() === "false";
  return ACCESS_RESTRICTION.test(name) && !NON_RESTRICTING.test(name) &&
    !getItems(value.toLowerCase()).every((item) => UNRESTRICTED_VALUES.has(item));
}

function isForController(key: string): boolean {
  if (key === "kubernetes.io/ingress.allow-http") return true;
  return CONTROLLER_PREFIX.test(key) && !key.startsWith("merge.ingress.kubernetes.io/");
}

/**
 * Returns the keys of the ingress controller annotations of `source` that `result` does not have with an equivalent
 * value. `limiting` has those that restrict access. Values are omitted, because they can contain credentials.
 */
export function findMissingAnnotations(source: Ingress, result: StringMap): { limiting: string[]; others: string[] } {
  const missingKeys = Object.entries(source.metadata.annotations ?? {})
    .filter(([key, value]) => isForController(key) && !isCovered(key, String(value), getOwn(result, key)));
  const { limiting = [], others = [] } = Object.groupBy(
    missingKeys,
    ([key, value]) => isAccessRestriction(key, String(value)) ? "limiting" : "others",
  );
  return { limiting: limiting.map(([key]) => key), others: others.map(([key]) => key) };
}
