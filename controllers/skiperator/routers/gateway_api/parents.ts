/** The parent Gateways, to which the listeners and routes of public and of internal hosts are attached. */
import { type Problem, type Reader, type Source, source } from "../../../../lib/mod.ts";
import type { NamespacedRef } from "../../config/flag_parsers.ts";
import type { Settings } from "../../config/options.ts";
import { VENDOR_KIND } from "../../resources/builder.ts";
import { filterInternalHosts, type RouteConfig } from "../route_config.ts";
import type { Router } from "../router.ts";
import { describeGatewayError, Gateway, getGatewayAddresses } from "./kinds.ts";

/** Returns the Gateway for internal or for public hosts, or `undefined` if none is configured. */
export type ParentSelector = (settings: Settings, isInternal: boolean) => NamespacedRef | undefined;

/** Selects the Gateways of `--gateway` and `--internal-gateway`. */
export const getGatewayRef: ParentSelector = ({ gateway, internalGateway }, isInternal) =>
  isInternal ? internalGateway : gateway;

/**
 * Returns the source of the parents. It ignores their counts of attached routes, which change with every Application.
 */
export function createGatewaySource(getParentRef: ParentSelector, settings: Settings): Source<typeof Gateway> {
  return source(Gateway, {
    ...VENDOR_KIND,
    optionalInDiff: true,
    namespaces: [false, true].flatMap((isInternal) => getParentRef(settings, isInternal)?.namespace ?? []),
    predicate: (gateway) => [gateway.spec, getGatewayAddresses(gateway), describeGatewayError(gateway)],
  });
}

/** Removes and reports the internal hosts if no Gateway is configured for them. */
export function filterHostsWithoutParent(
  getParentRef: ParentSelector,
  config: RouteConfig,
  problems: Problem[],
): RouteConfig {
  return filterInternalHosts(config, problems, "--internal-gateway", getParentRef(config.settings, true) !== undefined);
}

/** Returns the functions of a router that depend only on its parents. */
export function createParentFunctions(
  getParentRef: ParentSelector,
): Pick<Router<typeof Gateway>, "validateOptions" | "getAddresses"> {
  return {
    validateOptions: (settings) => getParentRef(settings, false) ? undefined : "needs --gateway=NAMESPACE/NAME",
    getAddresses({ isInternal }, { settings }, cache: Reader<typeof Gateway>) {
      const ref = getParentRef(settings, isInternal);
      return getGatewayAddresses(ref && cache.get(Gateway, ref));
    },
  };
}
