/**
 * The compatibility profiles of Skiperator 1 and Skiperator 2. Generation 1 exists so that a switch from Skiperator 1
 * restarts no pod.
 */
import { appendHash, isDnsLabel } from "../../../lib/kube/mod.ts";
import { appendChecksum } from "../resources/names.ts";
import { POSTGRES_PORT } from "../resources/network/service_ports.ts";
import type { CompatibilityProfile } from "../resources/profile.ts";

const GRAFANA_AGENT = "grafana-agent";

export const SKIPERATOR_1: CompatibilityProfile = {
  hasStandardLabels: false,
  getPodAnnotations: () => ({}),
  getSecurityContext: () => ({}),
  spreadsPods: false,
  getVolumeName(_prefix, source, id, isTaken) {
    let name = source;
    while (!isDnsLabel(name) || isTaken(name)) {
      name = appendHash(name.toLowerCase().replace(/[^a-z0-9]+/g, "-").replace(/^-/, "") || "volume", id + name, 63);
    }
    return name;
  },
  getMainPortName: (port) => port === POSTGRES_PORT ? "tcp" : "http",
  getScrapeMode: (mesh, hasPrometheus) => hasPrometheus ? mesh.hasSidecar ? "merged" : "direct" : undefined,
  scraper: {
    namespace: GRAFANA_AGENT,
    labels: { "app.kubernetes.io/instance": GRAFANA_AGENT, "app.kubernetes.io/name": GRAFANA_AGENT },
  },
  configuresScraping: false,
  hasTelemetry: false,
  annotatesServiceAccount: false,
  denyPolicySuffix: "-deny",
  obsoleteDenyPolicySuffix: "-default-deny",
  isExemptFromDenyPolicy: (path) => path !== "",
  defaultMemoryTarget: undefined,
  hasBudgetAtZeroReplicas: true,
  exemptsAcmeFromRedirect: true,
  selectsEgressByApp: false,
  reportsInvalidAccessRules: false,
  acceptsUpperCaseHosts: false,
  isPausedByIgnoreLabel: false,
  reasons: {
    failedWrite: "ControllerFault",
    missingTarget: "MissingApplication",
    invalidExternal: "ServiceEntryError",
    invalidReplicas: "InvalidApplication",
    finished: "ReconcileEnd",
  },
};

export const SKIPERATOR_2: CompatibilityProfile = {
  hasStandardLabels: true,
  getPodAnnotations: (isOnlySidecarScraped) => ({
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
    ...isOnlySidecarScraped && { "prometheus.istio.io/merge-metrics": "false" },
  }),
  getSecurityContext: (bindsLowPorts) => ({
    runAsNonRoot: true,
    seccompProfile: { type: "RuntimeDefault" },
    capabilities: { drop: ["ALL"], add: bindsLowPorts ? ["NET_BIND_SERVICE"] : undefined },
  }),
  spreadsPods: true,
  getVolumeName(prefix, source) {
    const name = (prefix + source).toLowerCase();
    if (name === "ed-tmp") return "tmp";
    return isDnsLabel(name) ? name : appendChecksum(name).replace(/[^a-z0-9-]+/g, "-").replace(/^-+|-+$/g, "");
  },
  getMainPortName: () => "http",
  getScrapeMode: (mesh, hasPrometheus) =>
    mesh.hasSidecar ? "merged" : !mesh.enforcesPolicies && hasPrometheus ? "direct" : undefined,
  configuresScraping: true,
  hasTelemetry: true,
  annotatesServiceAccount: true,
  denyPolicySuffix: "-default-deny",
  obsoleteDenyPolicySuffix: "-deny",
  isExemptFromDenyPolicy: (path) => path.startsWith("/actuator"),
  defaultMemoryTarget: 80,
  hasBudgetAtZeroReplicas: false,
  exemptsAcmeFromRedirect: false,
  selectsEgressByApp: true,
  reportsInvalidAccessRules: true,
  acceptsUpperCaseHosts: true,
  isPausedByIgnoreLabel: true,
  reasons: {
    failedWrite: "ReconcileEndFail",
    missingTarget: "InvalidAccessPolicy",
    invalidExternal: "InternalError",
    invalidReplicas: "InternalError",
    finished: "ReconcileEndSuccess",
  },
};

/** The profile of every Routing, SKIPJob and Namespace, and of a new Application. */
export const DEFAULT_PROFILE = SKIPERATOR_2;
