/** The kinds of Gateway API, and the interpretation of their statuses. */
import type { IGateway } from "@kubernetes-models/gateway-api/gateway.networking.k8s.io/v1/Gateway";
import type { IHTTPRoute } from "@kubernetes-models/gateway-api/gateway.networking.k8s.io/v1/HTTPRoute";
import type { IListenerSet } from "@kubernetes-models/gateway-api/gateway.networking.k8s.io/v1/ListenerSet";
import {
  type BuiltIn,
  findCurrentCondition,
  type ForeignCondition,
  type Kind,
  type KubeObject,
} from "../../../../lib/kube/mod.ts";

export const GATEWAY_GROUP = "gateway.networking.k8s.io";
const apiVersion = "gateway.networking.k8s.io/v1";

export type Gateway = BuiltIn<"Gateway", IGateway> & KubeObject<"Gateway", typeof apiVersion>;
export const Gateway: Kind<Gateway> = { apiVersion, kind: "Gateway", plural: "gateways" };

export type ListenerSet = BuiltIn<"ListenerSet", IListenerSet>;
export const ListenerSet: Kind<ListenerSet> = { apiVersion, kind: "ListenerSet", plural: "listenersets" };

export type HTTPRoute = BuiltIn<"HTTPRoute", IHTTPRoute>;
export const HTTPRoute: Kind<HTTPRoute> = { apiVersion, kind: "HTTPRoute", plural: "httproutes" };

export type ParentRef = NonNullable<NonNullable<HTTPRoute["spec"]>["parentRefs"]>[number];
export type Listener = NonNullable<Gateway["spec"]>["listeners"][number];

/**
 * Returns the end of a sentence about `object`, such as `is not Accepted yet`, or `undefined` if the condition `type`
 * is true for its current generation.
 */
export function describeUnmetCondition(
  object: KubeObject,
  conditions: readonly ForeignCondition[] | undefined,
  type: string,
): string | undefined {
  const condition = findCurrentCondition(object, conditions, type);
  if (condition?.status === "True") return undefined;
  return `is not ${type}${condition ? `: ${condition.message || condition.reason}` : " yet"}`;
}

/** Returns why `gateway` is not programmed, or `undefined` if it is. */
export function describeGatewayError(gateway: Gateway): string | undefined {
  return describeUnmetCondition(gateway, gateway.status?.conditions, "Programmed");
}

/** Returns why `route` does not serve, or `undefined` if every parent has accepted its current generation. */
export function describeRouteError(route: HTTPRoute): string | undefined {
  const parents = route.status?.parents ?? [];
  const isReported = ({ name, sectionName }: ParentRef): boolean =>
    parents.some(({ parentRef }) => parentRef.name === name && (parentRef.sectionName ?? sectionName) === sectionName);
  if (parents.length === 0 || !route.spec?.parentRefs?.every(isReported)) {
    return "has not been accepted by its Gateway yet";
  }
  return parents.flatMap(({ conditions }) =>
    ["Accepted", "ResolvedRefs"].map((type) => describeUnmetCondition(route, conditions, type))
  ).find(Boolean);
}

/** Returns whether some parent has accepted some generation of the route. */
export function isAccepted({ status }: HTTPRoute): boolean {
  return status?.parents.some(({ conditions }) =>
    conditions.some(({ type, status }) => type === "Accepted" && status === "True")
  ) ?? false;
}

/** Returns why `set` or one of its listeners does not serve, or `undefined` if all do. */
export function describeListenerSetError(set: ListenerSet): string | undefined {
  const setErrors = ["Accepted", "Programmed"].map((type) => describeUnmetCondition(set, set.status?.conditions, type));
  const listenerErrors = (set.spec?.listeners ?? []).map(({ name }) => {
    const { conditions } = set.status?.listeners?.find((listener) => listener.name === name) ?? {};
    const conflict = findCurrentCondition(set, conditions, "Conflicted");
    const error = conflict?.status === "True"
      ? `is Conflicted: ${conflict.message}`
      : describeUnmetCondition(set, conditions, "ResolvedRefs");
    return error && `has a listener ${name} that ${error}`;
  });
  return [...setErrors, ...listenerErrors].find(Boolean);
}

/** Returns the IP addresses and host names in the status of `gateway`. */
export function getGatewayAddresses(gateway: Gateway | undefined): string[] {
  return gateway?.status?.addresses?.filter(({ type = "IPAddress" }) => type === "IPAddress" || type === "Hostname")
    .map(({ value }) => value) ?? [];
}

/** Returns whether the listener accepts `host`. Its wildcard matches any number of labels. */
export function matchesHostname({ hostname }: Pick<Listener, "hostname">, host: string): boolean {
  return !hostname || hostname === host || (hostname.startsWith("*.") && host.endsWith(hostname.slice(1)));
}
