/** Schemas, parsers and errors with which a controller declares and validates its input. */
export * from "./conditions.ts";
export * from "./crd.ts";
export * from "./fields.ts";
export * from "./invalid_input.ts";
export * from "./kubernetes_fields.ts";
export { parseInput } from "./parse.ts";
export * from "./parsers.ts";
