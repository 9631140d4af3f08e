/** The mesh's configuration for a whole namespace. */
import type { DesiredMeta } from "../../../../lib/kube/mod.ts";
import {
  type Child,
  child,
  type ChildPolicy,
  type OwnedSource,
  ownedSource,
  type SourceOptions,
} from "../../../../lib/mod.ts";
import { mayUseIstio, type Settings } from "../../config/options.ts";
import { Sidecar } from "./kinds.ts";

const SIDECAR_NAME = "sidecar";

/** The empty `outboundTrafficPolicy` means `REGISTRY_ONLY`: a pod reaches only the hosts that the mesh knows. */
export function buildNamespaceSidecar(metadata: Omit<DesiredMeta, "name">): Child {
  return child(
    Sidecar,
    { metadata: { ...metadata, name: SIDECAR_NAME }, spec: { outboundTrafficPolicy: {} } },
    { isOwnerless: true },
  );
}

/** Returns the source of the Sidecar with `policy`, or no source if `settings` exclude Istio. */
export function getSidecarSources(
  settings: Settings,
  options: SourceOptions,
  policy: ChildPolicy,
): OwnedSource<typeof Sidecar>[] {
  return mayUseIstio(settings)
    ? [ownedSource(Sidecar, { ...options, name: SIDECAR_NAME, optional: true }, policy)]
    : [];
}
