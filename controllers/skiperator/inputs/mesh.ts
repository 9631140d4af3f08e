/** Detects a cluster without Istio, on which the default router cannot work. */
import type { Kind } from "../../../lib/kube/mod.ts";
import { missing, type Problem, type Reader } from "../../../lib/mod.ts";
import type { Settings } from "../config/options.ts";

/** Returns a problem that names the flags to set, if no flag excludes Istio and the cluster does not serve its `kind`. */
export function checkIstioIsInstalled<K extends Kind>(
  { routing, mesh }: Settings,
  cache: Reader<NoInfer<K>>,
  kind: K,
): Problem[] {
  if (routing !== undefined || mesh === "none" || cache.isServed(kind)) return [];
  return [
    missing("IstioMissing", "The cluster has no Istio. Give --routing=gateway, --routing=contour or --routing=ingress"),
  ];
}
