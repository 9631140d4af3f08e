/** The kinds of Istio's own routing, and Skiperator's names and selectors for their objects. */
import type { IGateway } from "@kubernetes-models/istio/networking.istio.io/v1beta1/Gateway";
import type { IVirtualService } from "@kubernetes-models/istio/networking.istio.io/v1beta1/VirtualService";
import { getLoadBalancerAddresses } from "../../../../lib/diagnostics/mod.ts";
import {
  appendHash,
  type BuiltIn,
  isDnsLabel,
  type Kind,
  type KubeObject,
  type Service,
  type StringMap,
} from "../../../../lib/kube/mod.ts";
import { getOwn, isJsonEqual } from "../../../../lib/util/mod.ts";
import { defineStatuslessKind, Routing } from "../../api/kinds.ts";
import type { Settings } from "../../config/options.ts";
import { hashHost } from "../../resources/names.ts";

const API_VERSION = "networking.istio.io/v1beta1";

export type Gateway = BuiltIn<"Gateway", IGateway> & KubeObject<"Gateway", typeof API_VERSION>;
export const Gateway: Kind<Gateway> = {
  ...defineStatuslessKind<Gateway>(API_VERSION, "Gateway", "gateways"),
  getImpact: (before, after) =>
    before && after && !isJsonEqual(before.spec?.selector, after.spec?.selector)
      ? "moves a host to another gateway"
      : undefined,
};

export type VirtualService = BuiltIn<"VirtualService", IVirtualService>;
export const VirtualService = defineStatuslessKind<VirtualService>(API_VERSION, "VirtualService", "virtualservices");

export function getVirtualServiceName({ kind, metadata: { name } }: KubeObject): string {
  return kind === Routing.kind ? `${name}-routing-ingress` : `${name}-ingress`;
}

/** Returns Skiperator's name for the Gateway of `host`, which may not be a DNS label. */
export function getFullGatewayName(owner: KubeObject, host: string): string {
  const prefix = getVirtualServiceName(owner);
  return owner.kind === Routing.kind ? prefix : `${prefix}-${hashHost(host)}`;
}

/** Returns the name for the Gateway of `host`. It is a DNS label, since a VirtualService can refer to no other. */
export function getGatewayName(owner: KubeObject, host: string): string {
  const name = getFullGatewayName(owner, host);
  return isDnsLabel(name) ? name : appendHash(name.replaceAll(".", "-"), name, 63);
}

export function getGatewayHosts({ spec }: Gateway): string[] {
  return [...new Set(spec?.servers?.flatMap(({ hosts }) => hosts))];
}

/** Returns the labels of the gateway pods for internal or for public hosts. */
export function getGatewayLabels(settings: Settings, isInternal: boolean): StringMap {
  return isInternal ? settings.internalGatewayLabels : settings.externalGatewayLabels;
}

/** Returns the addresses of the load balancers among `services` whose selector includes `podLabels`. */
export function findGatewayAddresses(services: readonly Service[], podLabels: StringMap): string[] {
  return services.filter(({ spec }) =>
    spec?.type === "LoadBalancer" &&
    Object.entries(podLabels).every(([key, value]) => getOwn(spec.selector, key) === value)
  ).flatMap(getLoadBalancerAddresses);
}
