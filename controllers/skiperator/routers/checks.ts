/** What `portico doctor` checks of the active router, and which routers it suggests if that one is not installed. */
import { type ClusterReader, type Diagnosis, diagnosis, traceIssuer } from "../../../lib/diagnostics/mod.ts";
import { Certificate, getResourceName, type Kind } from "../../../lib/kube/mod.ts";
import type { Settings } from "../config/options.ts";
import { getEnabledBuilders } from "../resources/builder.ts";
import { ALL_ROUTERS, getActiveRouter } from "./registry.ts";

/** Returns the remediation for a router that is not installed, with the flags of the routers that are. */
async function suggestRouters(reader: ClusterReader): Promise<string> {
  const flags = (await Promise.all(ALL_ROUTERS.map(({ diagnostics }) => diagnostics.suggestFlags?.(reader) ?? [])))
    .flat();
  return flags.length > 0
    ? `Install it, or set the flags that match this cluster: ${flags.join(", or ")}`
    : "Install it, or install a Gateway, Contour or an ingress controller and name that in --routing";
}

export async function* checkActiveRouter(reader: ClusterReader, settings: Settings): AsyncGenerator<Diagnosis> {
  const { builders, diagnostics } = getActiveRouter(settings, "Legacy");
  const kinds: Kind[] = getEnabledBuilders(builders, settings).map(({ kind }) => kind);
  const namespace = settings.gatewayNamespace;
  for (const kind of kinds) {
    if (kind === Certificate || await reader.getAvailability(kind, namespace) !== "absent") continue;
    return yield diagnosis.blocking(
      `The cluster has no ${diagnostics.product}: it does not serve ${getResourceName(kind)}`,
      await suggestRouters(reader),
    );
  }
  yield* diagnostics.check(reader, settings);
  if (!kinds.includes(Certificate)) return;
  if (await reader.getAvailability(Certificate, namespace) === "absent") {
    yield diagnosis.blocking("The cluster has no cert-manager, so no host gets a certificate", "Install cert-manager");
  } else {
    yield* diagnosis.fromTraceNode(await traceIssuer(reader, { kind: "ClusterIssuer", name: settings.clusterIssuer }));
  }
}
