/** Builds the NetworkPolicy that denies a namespace's traffic unless another policy allows it. */
import { type DesiredMeta, NetworkPolicy } from "../../../lib/kube/mod.ts";
import { type Child, child } from "../../../lib/mod.ts";
import { omitIfEmpty } from "../../../lib/util/mod.ts";
import type { ClusterDefaults } from "../config/cluster_defaults.ts";
import type { Settings } from "../config/options.ts";
import type { Mesh } from "../resources/mesh_interface.ts";
import {
  buildDnsRule,
  buildPodPeer,
  buildRangePeer,
  buildTcpPort,
  type EgressRule,
  PRIVATE_RANGES,
} from "../resources/network/peers.ts";

export const DEFAULT_DENY_NAME = "default-deny";

const ISTIOD_PORT = 15012;
const COLLECTOR_PORTS = [4317, 4318];

export interface DefaultDenyModel {
  readonly metadata: DesiredMeta;
  readonly settings: Settings;
  readonly cluster: ClusterDefaults;
  readonly mesh: Mesh;
  /** The subnets of the first of `cluster.privateRanges` to which egress stays denied. */
  readonly excludedRanges: readonly string[];
}

function buildEgressRules({ settings, cluster, mesh, excludedRanges }: DefaultDenyModel): EgressRule[] {
  const { privateRanges, scraperNamespace, scraperLabels } = cluster;
  const privatePeers = privateRanges.map((cidr, index) => ({
    ipBlock: { cidr, except: index === 0 ? omitIfEmpty(excludedRanges) : undefined },
  }));
  return [
    { to: [...privatePeers, { ipBlock: { cidr: "0.0.0.0/0", except: PRIVATE_RANGES } }] },
    buildDnsRule(settings),
    ...mesh.enforcesPolicies
      ? [{ to: [buildPodPeer(settings.istioNamespace, settings.istiodLabels)], ports: [buildTcpPort(ISTIOD_PORT)] }]
      : [],
    ...scraperNamespace
      ? [{ to: [buildPodPeer(scraperNamespace, scraperLabels)], ports: COLLECTOR_PORTS.map(buildTcpPort) }]
      : [],
  ];
}

export function buildDefaultDenyPolicy(model: DefaultDenyModel): Child {
  const { metadata, mesh: { probeRanges } } = model;
  const spec = {
    podSelector: {},
    policyTypes: ["Ingress", "Egress"],
    ingress: probeRanges.length > 0 ? [{ from: probeRanges.map(buildRangePeer) }] : undefined,
    egress: buildEgressRules(model),
  };
  return child(NetworkPolicy, { metadata, spec }, { isOwnerless: true });
}
