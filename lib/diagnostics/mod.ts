/** The types and functions with which a controller supports the `hosts`, `trace` and `doctor` commands. */
export * from "../contract/tracing.ts";
export * from "../contract/checks.ts";
export { listIngressClassNames, validateIngressClass } from "./ingress_classes.ts";
export { traceIssuer } from "./issuance.ts";
