/** The shared service that assigns each host name to one namespace. Start with `useHostOwnership`. */
export { hostOptions, isAcmeSolver, isGenerated } from "./rules.ts";
export { getHostRules, useHostOwnership, usesHostOwnership } from "./service.ts";
export { defineHostRule, type HostDecision, type HostOwnership, type HostRequest, type HostRule } from "./types.ts";
