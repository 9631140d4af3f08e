/** Helpers for the examples of Skiperator's controllers. */
import type { Vendor } from "../../tests/support/crds.ts";
import { createRef, type Json } from "../../tests/support/mod.ts";
import type { Examples, Scope } from "./examples.ts";

export function dropTimestamps({ status }: Json): void {
  const entries = [
    status?.application,
    status?.summary,
    ...Object.values({ ...status?.controllers, ...status?.subresources }),
  ];
  for (const entry of entries) delete entry?.timestamp;
}

/** Returns `base` for `router`, without a mesh. `routes` has the counts of the route's objects and its certificate. */
export function deriveRouterExamples(
  base: Examples,
  router: string,
  routes: Record<string, number>,
  crds: Vendor[],
): Examples {
  const omitIstioCounts = (
    {
      certificates: _c,
      gateways: _g,
      virtualservices: _v,
      peerauthentications: _p,
      authorizationpolicies: _a,
      telemetries: _t,
      serviceentries: _s,
      ...rest
    }: Record<string, number>,
  ) => rest;
  const listeners = [{ name: "http", port: 80, protocol: "HTTP" }, { name: "https", port: 443, protocol: "HTTPS" }];
  const buildGateway = ({ otherNamespace }: Scope): Json => (
    {
      apiVersion: "gateway.networking.k8s.io/v1",
      ...createRef("Gateway", otherNamespace, "public"),
      spec: { gatewayClassName: "any", listeners },
    }
  );
  return {
    ...base,
    mode: `--routing=${router}`,
    crds: [...base.crds ?? [], ...crds],
    getFlags: (
      scope,
    ) => [
      ...base.getFlags?.(scope) ?? [],
      `--routing=${router}`,
      `--gateway=${scope.otherNamespace}/public`,
      "--router-ranges=10.0.0.0/8",
      "--publish-dns=false",
    ],
    buildForeignObjects: (scope) => [
      ...base.buildForeignObjects?.(scope) ?? [],
      ...crds.includes("gateway-api") ? [buildGateway(scope)] : [],
    ],
    counts: {
      created: { ...omitIstioCounts(base.counts.created), ...routes },
      changed: { ...omitIstioCounts(base.counts.changed), ...routes },
    },
  };
}

/** Returns `false` for a topology key, which a workload keeps unless the cluster's configuration sets one. */
export const isWorkloadDriftCorrected = (_child: Json, path: string): boolean => !path.endsWith("/topologyKey");
