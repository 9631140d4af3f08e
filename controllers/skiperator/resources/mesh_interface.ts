/** The interface through which all code outside mesh/ uses a service mesh. */
import type { StringMap } from "../../../lib/kube/mod.ts";

/** A mesh as it applies to one namespace. */
export interface Mesh {
  /** The value that is recorded in `portico/served-mesh`. */
  readonly name: "istio" | "none";
  /** The mesh enforces the rules on paths, tokens and external hosts. Otherwise routes and NetworkPolicies must. */
  readonly enforcesPolicies: boolean;
  /** The cluster has a mesh, but the namespace lacks the label that enrols it. */
  readonly excludesNamespace: boolean;
  /** Each pod has a proxy container, which serves the pod's metrics too. */
  readonly hasSidecar: boolean;
  /** The TCP ports on which requests reach a pod through a tunnel. */
  readonly tunnelPorts: readonly number[];
  /** The address ranges from which the mesh forwards the kubelet's probes. */
  readonly probeRanges: readonly string[];
  /** Returns the annotations to add to `podAnnotations`, so that the proxy outlasts a drain of `drainSeconds`. */
  buildDrainAnnotations(podAnnotations: StringMap | undefined, drainSeconds: number): StringMap;
}
