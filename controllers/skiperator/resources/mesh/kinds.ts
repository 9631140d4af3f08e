/** The kinds of Istio's mesh. Those that Skiperator 1 wrote use `v1beta1`, which every later Istio release serves. */
import type { ISidecar } from "@kubernetes-models/istio/networking.istio.io/v1/Sidecar";
import type { IServiceEntry } from "@kubernetes-models/istio/networking.istio.io/v1beta1/ServiceEntry";
import type { IRequestAuthentication } from "@kubernetes-models/istio/security.istio.io/v1/RequestAuthentication";
import type { IAuthorizationPolicy } from "@kubernetes-models/istio/security.istio.io/v1beta1/AuthorizationPolicy";
import type { IPeerAuthentication } from "@kubernetes-models/istio/security.istio.io/v1beta1/PeerAuthentication";
import type { ITelemetry } from "@kubernetes-models/istio/telemetry.istio.io/v1/Telemetry";
import type { BuiltIn, Kind } from "../../../../lib/kube/mod.ts";
import { defineStatuslessKind } from "../../api/kinds.ts";
import type { Settings } from "../../config/options.ts";

const SECURITY = "security.istio.io/v1beta1";

export const ServiceEntry = defineStatuslessKind<BuiltIn<"ServiceEntry", IServiceEntry>>(
  "networking.istio.io/v1beta1",
  "ServiceEntry",
  "serviceentries",
);
export const Sidecar = defineStatuslessKind<BuiltIn<"Sidecar", ISidecar>>(
  "networking.istio.io/v1",
  "Sidecar",
  "sidecars",
);
export const Telemetry = defineStatuslessKind<BuiltIn<"Telemetry", ITelemetry>>(
  "telemetry.istio.io/v1",
  "Telemetry",
  "telemetries",
);
export const PeerAuthentication = defineStatuslessKind<BuiltIn<"PeerAuthentication", IPeerAuthentication>>(
  SECURITY,
  "PeerAuthentication",
  "peerauthentications",
);
export const RequestAuthentication = defineStatuslessKind<BuiltIn<"RequestAuthentication", IRequestAuthentication>>(
  "security.istio.io/v1",
  "RequestAuthentication",
  "requestauthentications",
);

export type AuthorizationPolicy = BuiltIn<"AuthorizationPolicy", IAuthorizationPolicy>;
export const AuthorizationPolicy: Kind<AuthorizationPolicy> = {
  ...defineStatuslessKind<AuthorizationPolicy>(SECURITY, "AuthorizationPolicy", "authorizationpolicies"),
  getImpact: (before, after) => before && !after ? "lifts a restriction on paths" : undefined,
};

export function getMeshExports({ istioNamespace, gatewayNamespace }: Settings): string[] {
  return [...new Set([".", istioNamespace, gatewayNamespace])];
}
