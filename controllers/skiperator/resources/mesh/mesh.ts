/** The implementations of `Mesh`: none, and Istio in each mode that a namespace can have. */
import type { StringMap } from "../../../../lib/kube/mod.ts";
import { isRecord, parseYaml } from "../../../../lib/util/mod.ts";
import type { Mesh } from "../mesh_interface.ts";

export const REVISION_LABEL = "istio.io/rev";
const PROXY_CONFIG_ANNOTATION = "proxy.istio.io/config";
/** Istio's default drain duration. The proxy keeps it for the application's shutdown, which follows the pod's drain. */
const PROXY_DRAIN_SECONDS = 5;

/** The user's proxy configuration takes precedence. One that is not a YAML map is left for Istio to reject. */
function buildProxyAnnotations(podAnnotations: StringMap | undefined, drainSeconds: number): StringMap {
  try {
    const config = parseYaml(podAnnotations?.[PROXY_CONFIG_ANNOTATION]?.trim() || "{}");
    const terminationDrainDuration = `${drainSeconds + PROXY_DRAIN_SECONDS}s`;
    return isRecord(config)
      ? { [PROXY_CONFIG_ANNOTATION]: JSON.stringify({ terminationDrainDuration, ...config }) }
      : {};
  } catch {
    return {};
  }
}

const NO_MESH: Mesh = {
  name: "none",
  enforcesPolicies: false,
  excludesNamespace: false,
  hasSidecar: false,
  tunnelPorts: [],
  probeRanges: [],
  buildDrainAnnotations: () => ({}),
};

const ISTIO: Mesh = { ...NO_MESH, name: "istio", enforcesPolicies: true };
const ISTIO_SIDECAR: Mesh = { ...ISTIO, hasSidecar: true, buildDrainAnnotations: buildProxyAnnotations };
const ISTIO_AMBIENT: Mesh = { ...ISTIO, tunnelPorts: [15008], probeRanges: ["169.254.7.127/32"] };
/** Istio may still inject a proxy, on the label `istio-injection` or on a label of the pod. */
const ISTIO_UNENROLLED: Mesh = { ...ISTIO, excludesNamespace: true, buildDrainAnnotations: buildProxyAnnotations };

export function getMesh(namespaceLabels: StringMap | undefined, usesIstio: boolean): Mesh {
  if (!usesIstio) return NO_MESH;
  if (namespaceLabels?.[REVISION_LABEL]) return ISTIO_SIDECAR;
  return namespaceLabels?.["istio.io/dataplane-mode"] === "ambient" ? ISTIO_AMBIENT : ISTIO_UNENROLLED;
}

/** Returns whether `namespaceLabels` are known, and make Istio inject no proxy. */
export function lacksProxyInjection(mesh: Mesh, namespaceLabels: StringMap | undefined): boolean {
  return mesh.excludesNamespace && namespaceLabels !== undefined && namespaceLabels["istio-injection"] !== "enabled";
}
