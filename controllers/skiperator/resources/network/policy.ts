/** Builds a workload's NetworkPolicy. */
import { NetworkPolicy } from "../../../../lib/kube/mod.ts";
import { type Problem, warning } from "../../../../lib/mod.ts";
import { omitIfEmpty } from "../../../../lib/util/mod.ts";
import { MERGED_METRICS } from "../../api/pod.ts";
import { defineBuilder } from "../builder.ts";
import type { Mesh } from "../mesh_interface.ts";
import { buildAppSelector } from "../metadata.ts";
import { getDirectMetricsPort, getMetricsPortNumber, getScrapeMode } from "../pod/model.ts";
import type { NetworkModel, Traffic } from "./model.ts";
import {
  addTunnelPorts,
  buildPodPeer,
  buildTcpPort,
  getRuleNamespaces,
  type IngressRule,
  type PolicyPort,
} from "./peers.ts";

/** Returns the ingress rules that allow `routerPeers` to reach `ports`. */
export function buildRouterRules(
  routerPeers: Traffic["routerPeers"],
  ports: readonly PolicyPort[],
  mesh: Mesh,
): IngressRule[] {
  return routerPeers.map((from) => ({ from: omitIfEmpty(from), ports: addTunnelPorts(ports, mesh) }));
}

function buildIngressRules(workload: NetworkModel): IngressRule[] {
  const { namespace, spec, cluster, mesh, routerPeers, targetPorts } = workload;
  const scraping = cluster.scraperNamespace ? getScrapeMode(workload) : undefined;
  const metricsPort = scraping === "merged" ? MERGED_METRICS.name : getDirectMetricsPort(workload);
  const callers = (spec.accessPolicy?.inbound?.rules ?? []).map((rule) =>
    buildPodPeer(getRuleNamespaces(rule, namespace), { app: rule.application })
  );
  return [
    ...targetPorts ? buildRouterRules(routerPeers, targetPorts, mesh) : [],
    ...scraping
      ? [{ from: [buildPodPeer(cluster.scraperNamespace, cluster.scraperLabels)], ports: [buildTcpPort(metricsPort)] }]
      : [],
    // A rule without peers would admit everyone.
    ...callers.length > 0 ? [{ from: callers, ports: targetPorts && addTunnelPorts(targetPorts, mesh) }] : [],
  ];
}

function limitsIngress({ spec, egress, mesh }: NetworkModel, rules: readonly IngressRule[]): boolean {
  // An empty list of inbound rules denies all ingress. Under Istio, the namespace's default-deny policy does that.
  return rules.length > 0 ||
    (spec.accessPolicy?.inbound !== undefined && (egress !== undefined || !mesh.enforcesPolicies));
}

export const networkPolicyBuilder = defineBuilder(NetworkPolicy, {
  status: { key: "NetworkPolicy", fields: ["spec.accessPolicy.inbound", "spec.accessPolicy.outbound.rules"] },
  getName: ({ app }: NetworkModel) => app,
  build(workload) {
    const { app, egress } = workload;
    const ingress = buildIngressRules(workload);
    const policyTypes = [...limitsIngress(workload, ingress) ? ["Ingress"] : [], ...egress ? ["Egress"] : []];
    const spec = {
      podSelector: buildAppSelector(app),
      policyTypes,
      ingress: omitIfEmpty(ingress),
      egress: omitIfEmpty(egress),
    };
    return policyTypes.length > 0 ? { spec } : undefined;
  },
});

/** Returns a warning for each part of the spec that the policy cannot implement because a flag is unset. */
export function listPolicyWarnings(workload: NetworkModel): Problem[] {
  const { spec, cluster, routerPeers, targetPorts } = workload;
  const isOpen = routerPeers.some((peers) => peers.length === 0);
  const isReachable = isOpen && targetPorts?.some(({ port }) => port === getMetricsPortNumber(workload));
  const isUnscraped = spec.prometheus && !cluster.scraperNamespace && !isReachable &&
    limitsIngress(workload, buildIngressRules(workload));
  const open =
    "spec.accessPolicy.inbound does not limit the main port, since the router must reach it and is not known. " +
    "Give --router-namespace or --router-ranges";
  const closed =
    "spec.prometheus: the NetworkPolicy keeps the scraper out, since that is not known. Give --scraper-namespace";
  return [
    ...isOpen && spec.accessPolicy?.inbound ? [warning("RouterUnknown", open)] : [],
    ...isUnscraped ? [warning("ScraperUnknown", closed)] : [],
  ];
}
