/** What Istio's own routing contributes to `portico doctor`, `hosts` and `trace`. */
import {
  type ClusterReader,
  type Diagnosis,
  diagnosis,
  formatEventsRemediation,
  type TraceNode,
  traceNode,
} from "../../../../lib/diagnostics/mod.ts";
import { Certificate, formatObjectRef, type KubeObject, Service } from "../../../../lib/kube/mod.ts";
import { defineIndex } from "../../../../lib/mod.ts";
import type { Settings } from "../../config/options.ts";
import { getCertificateName } from "../certificates.ts";
import type { HostTrace, RouterDiagnostics } from "../router.ts";
import {
  findGatewayAddresses,
  Gateway,
  getGatewayLabels,
  getGatewayName,
  getVirtualServiceName,
  VirtualService,
} from "./kinds.ts";

const servicesByType = defineIndex(Service, ({ spec }) => [spec?.type ?? ""]);
const certificatesByName = defineIndex(Certificate, ({ metadata }) => [metadata.name]);

async function* checkLoadBalancer(reader: ClusterReader, settings: Settings): AsyncGenerator<Diagnosis> {
  const { gatewayNamespace } = settings;
  if (await reader.getAvailability(Service, gatewayNamespace) !== "ready") return;
  const services = await reader.list(Service, gatewayNamespace);
  if (findGatewayAddresses(services, getGatewayLabels(settings, false)).length > 0) return;
  yield diagnosis.warning(
    `No Service in ${gatewayNamespace} has a load balancer address for Istio's public gateway`,
    "Set --gateway-namespace and --external-gateway-labels to match your gateway",
  );
}

async function traceVirtualService(reader: ClusterReader, owner: KubeObject, host: string): Promise<TraceNode> {
  const remediation = formatEventsRemediation(owner, owner.kind.toLowerCase());
  const { namespace } = owner.metadata;
  const ref = { namespace, name: getVirtualServiceName(owner) };
  const live = await reader.get(VirtualService, ref);
  if (!live) return reader.traceMissingObject(VirtualService, ref, remediation);
  const destinations = (live.spec?.http ?? []).flatMap(({ route = [] }) => route.map(({ destination }) => destination));
  const services = await reader.traceServices(
    destinations.map(({ host: name, port }) => ({ namespace, name, port: port?.number })),
  );
  return live.spec?.hosts?.includes(host)
    ? traceNode.ok(formatObjectRef(live), "routes the host", services)
    : traceNode.broken(formatObjectRef(live), "does not have the host", remediation, services);
}

/**
 * Returns how Istio serves `host`, or `undefined` if `owner` has no Gateway for it. The namespace of the host's
 * Certificate is taken as that of the gateway pods, so the result does not depend on `gatewayNamespace` being set
 * correctly.
 */
async function traceHost(
  reader: ClusterReader,
  owner: KubeObject,
  host: string,
  { gatewayNamespace }: Partial<Settings>,
): Promise<HostTrace | undefined> {
  const gateway = await reader.get(Gateway, { namespace: owner.metadata.namespace, name: getGatewayName(owner, host) });
  if (!gateway) return undefined;
  const name = gateway.spec?.servers?.find(({ tls }) => tls)?.tls?.credentialName ?? getCertificateName(owner, host);
  const certificate = await reader.get(Certificate, { namespace: gatewayNamespace, name }) ??
    (await reader.find(certificatesByName, name))[0];
  const namespace = certificate?.metadata.namespace ?? gatewayNamespace;
  const loadBalancers = await reader.find(servicesByType, "LoadBalancer", namespace);
  return {
    addresses: findGatewayAddresses(loadBalancers, gateway.spec?.selector ?? {}),
    tls: { namespace, name },
    traceRoute: async () =>
      traceNode.ok(formatObjectRef(gateway), "exists", [await traceVirtualService(reader, owner, host)]),
  };
}

export const istioDiagnostics: RouterDiagnostics = { product: "Istio", check: checkLoadBalancer, traceHost };
