/** What the Application and Routing controllers use of the routers. */
export { checkActiveRouter } from "./checks.ts";
export { buildGuardRoutes, type PathExceptions } from "./guards.ts";
export { isReportedInvalid } from "./host_eligibility.ts";
export {
  type ClaimedHosts,
  claimHosts,
  extractHostNames,
  parseHostEntries,
  requireMeshForStandard,
} from "./host_entries.ts";
export { resolveRouting, type RoutingContext, type RoutingModel } from "./model.ts";
export { planRouting } from "./plan.ts";
export {
  DEFAULT_ROUTING_BUILDERS,
  getRoutingBuilders,
  getRoutingSources,
  listHostSharing,
  ROUTER_NAMES,
  routerHostRules,
  type RouterKind,
  validateRouterOptions,
} from "./registry.ts";
export type { Backend, Host, Retries, Route, RouteConfig } from "./route_config.ts";
export { getSharedLabels } from "./router.ts";
export { checkTlsSecrets } from "./secrets.ts";
export { createHostTracer } from "./trace.ts";
