import type { Scope } from "../examples.ts";
import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { Examples } from "../examples.ts";
import { dropTimestamps } from "../skiperator.ts";

function buildRouting({ namespace, tag }: Scope, host: string, routes: Json[], overrides: Json = {}): Json {
  return {
    ...createRef("Routing", namespace, `paths-${tag}`),
    spec: { hostname: `${host}.${tag}.example.net`, routes, ...overrides },
  };
}

const buildRoute = (targetApp: string, pathPrefix: string, overrides: Json = {}): Json => ({
  targetApp,
  pathPrefix,
  ...overrides,
});
/** Returns an Application with the ignore label, so that the application controller skips it if that runs too. */
const buildTargetApplication = (namespace: string, name: string): Json => ({
  kind: "Application",
  metadata: { namespace, name, labels: { "skiperator.kartverket.no/ignore": "true" } },
  spec: { image: "registry.example.com/app:1", port: 8080 },
});
const COMMON_COUNTS = { certificates: 1, gateways: 1, virtualservices: 1 };

export const examples: Examples = {
  controller: "routing",
  requires: "application",
  crds: ["istio", "cert-manager"],
  getFlags: ({ otherNamespace }) => [`--gateway-namespace=${otherNamespace}`],
  buildForeignObjects: ({ namespace }) => [
    buildTargetApplication(namespace, "front"),
    buildTargetApplication(namespace, "back"),
  ],
  created: (scope) => [
    buildRouting(scope, "paths", [buildRoute("back", "/api", { rewriteUri: true }), buildRoute("front", "/")]),
  ],
  changed: (scope) => [buildRouting(scope, "paths", [buildRoute("front", "/shop")], { redirectToHTTPS: false })],
  counts: { created: { ...COMMON_COUNTS, networkpolicies: 2 }, changed: { ...COMMON_COUNTS, networkpolicies: 1 } },
  valid: (
    scope,
  ) => [
    buildRouting(scope, "paths", [buildRoute("back", "/", { port: 9000 })]),
    buildRouting(scope, "paths", [buildRoute("front", "/a"), buildRoute("front", "/b")]),
  ],
  invalid: (scope) => [buildRouting(scope, "paths", [buildRoute("front", "/")], { routingProvider: "Standard" })],
  large: (scope, size) => [
    buildRouting(scope, "paths", Array.from({ length: size }, (_, i) => buildRoute("front", `/${i}`))),
  ],
  normalize: dropTimestamps,
};
