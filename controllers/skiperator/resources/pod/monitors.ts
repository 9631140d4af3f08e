/** Builds the ServiceMonitor and the PodMonitor with which the Prometheus operator scrapes a workload. */
import type { IPodMonitor } from "@kubernetes-models/prometheus-operator/monitoring.coreos.com/v1/PodMonitor";
import type { IServiceMonitor } from "@kubernetes-models/prometheus-operator/monitoring.coreos.com/v1/ServiceMonitor";
import type { BuiltIn } from "../../../../lib/kube/mod.ts";
import { defineStatuslessKind, SKIPJob } from "../../api/kinds.ts";
import { MERGED_METRICS } from "../../api/pod.ts";
import { defineBuilder, RARE_VENDOR_KIND, VENDOR_KIND } from "../builder.ts";
import { buildAppSelector } from "../metadata.ts";
import { getDirectMetricsPort, getScrapeMode, type PodInput } from "./model.ts";

const API_VERSION = "monitoring.coreos.com/v1";
const ServiceMonitor = defineStatuslessKind<BuiltIn<"ServiceMonitor", IServiceMonitor>>(
  API_VERSION,
  "ServiceMonitor",
  "servicemonitors",
);
const PodMonitor = defineStatuslessKind<BuiltIn<"PodMonitor", IPodMonitor>>(API_VERSION, "PodMonitor", "podmonitors");

interface Endpoint {
  readonly targetPort: string | number;
  readonly path: string | undefined;
  readonly interval?: string;
  readonly metricRelabelings?: readonly { action: "drop"; sourceLabels: string[]; regex: string }[] | undefined;
}

function buildEndpoint(owner: PodInput, isMerged: boolean): Endpoint {
  const { spec: { prometheus }, cluster: { droppedMetrics }, profile } = owner;
  const target = isMerged
    ? { targetPort: MERGED_METRICS.name, path: "/stats/prometheus" }
    : { targetPort: getDirectMetricsPort(owner), path: prometheus?.path || undefined };
  if (!profile.configuresScraping) return target;
  const drops = droppedMetrics.length > 0 && !prometheus?.allowAllMetrics;
  return {
    ...target,
    interval: prometheus?.scrapeInterval || "60s",
    metricRelabelings: drops
      ? [{ action: "drop", sourceLabels: ["__name__"], regex: droppedMetrics.join("|") }]
      : undefined,
  };
}

export const serviceMonitorBuilder = defineBuilder(ServiceMonitor, {
  status: { key: "ServiceMonitor", fields: ["spec.prometheus"] },
  watch: () => VENDOR_KIND,
  build(owner: PodInput) {
    const scraping = getScrapeMode(owner);
    if (!scraping || owner.mainPort === undefined) return undefined;
    return {
      metadata: { defaultLabels: owner.cluster.monitorLabels },
      spec: {
        selector: buildAppSelector(owner.app),
        namespaceSelector: { matchNames: [owner.namespace] },
        endpoints: [buildEndpoint(owner, scraping === "merged")],
      },
    };
  },
});

/** Builds the monitor of a workload that has no Service. */
export const podMonitorBuilder = defineBuilder(PodMonitor, {
  watch: () => RARE_VENDOR_KIND,
  getName: ({ name }: PodInput) => `${name}-monitor`,
  build(owner) {
    if (!owner.spec.prometheus || owner.mainPort !== undefined) return undefined;
    // Under Istio, a SKIPJob's monitor equals Skiperator's, whose selector matches none of the Job's pods.
    const usesSkiperatorSelector = owner.object.kind === SKIPJob.kind && owner.mesh.enforcesPolicies;
    return {
      metadata: { defaultLabels: owner.cluster.monitorLabels },
      spec: {
        selector: buildAppSelector(usesSkiperatorSelector ? owner.name : owner.app),
        namespaceSelector: { matchNames: [owner.namespace] },
        podMetricsEndpoints: [buildEndpoint(owner, usesSkiperatorSelector || getScrapeMode(owner) === "merged")],
      },
    };
  },
});
