/** Builds the peers and ports of a NetworkPolicy's rules. */
import { isIPv6 } from "node:net";
import type * as k8s from "@kubernetes/client-node";
import type { StringMap, Wire } from "../../../../lib/kube/mod.ts";
import { omitIfEmpty } from "../../../../lib/util/mod.ts";
import type { AccessRule } from "../../api/access_policy.ts";
import type { Settings } from "../../config/options.ts";
import type { Mesh } from "../mesh_interface.ts";

export type Peer = Wire<k8s.V1NetworkPolicyPeer>;
export type PolicyPort = Wire<k8s.V1NetworkPolicyPort>;
export type IngressRule = Wire<k8s.V1NetworkPolicyIngressRule>;
export type EgressRule = Wire<k8s.V1NetworkPolicyEgressRule>;

export const NAMESPACE_NAME = "kubernetes.io/metadata.name";
export const PRIVATE_RANGES = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"];

/**
 * Returns the name of the rule's namespace, or the labels that select several. An empty label map would select all
 * namespaces, so it is treated as unset.
 */
export function getRuleNamespaces(
  { namespace, namespacesByLabel }: AccessRule,
  ownNamespace: string,
): string | StringMap {
  return namespace || (omitIfEmpty(namespacesByLabel) ?? ownNamespace);
}

export function buildPodPeer(namespaces: string | StringMap, pods: StringMap | undefined): Peer {
  const matchLabels = typeof namespaces === "string" ? { [NAMESPACE_NAME]: namespaces } : namespaces;
  return { namespaceSelector: { matchLabels }, podSelector: omitIfEmpty(pods) && { matchLabels: pods } };
}

export const buildRangePeer = (cidr: string): Peer => ({ ipBlock: { cidr } });
export const buildAddressPeer = (ip: string): Peer => buildRangePeer(`${ip}/${isIPv6(ip) ? 128 : 32}`);
export const buildTcpPort = (port: string | number): PolicyPort => ({ port, protocol: "TCP" });

/** Returns `ports`, followed by the ports on which `mesh` tunnels requests to them. */
export function addTunnelPorts(ports: readonly PolicyPort[], mesh: Mesh): PolicyPort[] {
  return [...ports, ...mesh.tunnelPorts.map(buildTcpPort)];
}

export function buildDnsRule({ clusterDnsNamespace, clusterDnsLabels, clusterDnsRanges }: Settings): EgressRule {
  return {
    to: [buildPodPeer(clusterDnsNamespace, clusterDnsLabels), ...clusterDnsRanges.map(buildRangePeer)],
    ports: [buildTcpPort(53), { port: 53, protocol: "UDP" }],
  };
}
