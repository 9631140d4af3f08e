/** The Kubernetes types and validation rules that controllers use. */
export * from "./creation_order.ts";
export * from "./conditions.ts";
export * from "./dns_records.ts";
export * from "./host_names.ts";
export * from "./kinds.ts";
export * from "./annotations.ts";
export * from "./names.ts";
export * from "./objects.ts";
export * from "./pod_failures.ts";
export * from "./ports.ts";
export { getProxyFromEnvironment } from "./proxy.ts";
export * from "./quantities.ts";
export * from "./rollout.ts";
export * from "./secrets.ts";
export * from "./selectors.ts";
export { isSyntheticUid } from "./uids.ts";
