/** Utilities that are independent of Kubernetes. */
export * from "./clock.ts";
export * from "./json.ts";
export * from "./token_bucket.ts";
export * from "./memoize.ts";
export * from "./reservations.ts";
export * from "./strings.ts";
export * from "./version.ts";
export { parseYaml } from "./yaml.ts";
