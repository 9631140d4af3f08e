/** A Namespace outlives every case, so the user's objects here are the ConfigMaps that determine its children. */
import type { Scope } from "../examples.ts";
import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { Examples } from "../examples.ts";

const buildExclusions = ({ otherNamespace }: Scope): Json => ({
  ...createRef("ConfigMap", otherNamespace, "namespace-exclusions"),
  data: { [otherNamespace]: "true" },
});

function buildConfigMap({ otherNamespace }: Scope, ...ranges: string[]): Json {
  const clusters = [{ name: "here", controlPlaneCIDRs: ranges, workerNodeCIDRs: ranges }];
  const json = JSON.stringify({ clusterCIDRExclusionEnabled: true, clusterCIDRMap: { clusters } });
  return { ...createRef("ConfigMap", otherNamespace, "skiperator-config"), data: { "config.json": json } };
}

const COUNTS = { networkpolicies: 1, secrets: 1, sidecars: 1 };

export const examples: Examples = {
  controller: "namespace",
  hasNoOwnObjects: true,
  crds: ["istio-extra"],
  getFlags: ({ otherNamespace }) => [`--config-namespace=${otherNamespace}`],
  created: (scope) => [buildConfigMap(scope, "10.40.1.0/24"), buildExclusions(scope)],
  changed: (scope) => [buildConfigMap(scope, "10.40.2.0/24"), buildExclusions(scope)],
  counts: { created: COUNTS, changed: COUNTS },
  valid: (scope) => [buildConfigMap(scope, "10.40.3.0/24", "10.40.4.0/24")],
  invalid: (scope) => [buildConfigMap(scope, "not a range")],
  isRetained: ({ metadata }) => metadata.labels?.["skiperator.kartverket.no/controller"] === "namespace",
};
