/** Traces a Service and its ready endpoints, which are the leaves of most traces. */
import { defineIndex } from "../cache/store.ts";
import { type ClusterReader, type TraceNode, traceNode } from "../contract/tracing.ts";
import { Service } from "../kube/kinds.ts";
import { formatObjectRef, type Kind, type KubeObject, type ObjectRef, type Wire } from "../kube/objects.ts";
import { formatSelector } from "../kube/selectors.ts";
import { findPodFailure } from "./pods.ts";

interface EndpointSlice extends KubeObject<"EndpointSlice"> {
  readonly ports?: Wire<{ name?: string }[]> | null;
  readonly endpoints?:
    | Wire<{ addresses: string[]; conditions?: { ready?: boolean }; targetRef?: { name?: string } }[]>
    | null;
}

const EndpointSlice: Kind<EndpointSlice> = {
  apiVersion: "discovery.k8s.io/v1",
  kind: "EndpointSlice",
  plural: "endpointslices",
};
const byService = defineIndex(EndpointSlice, ({ metadata }) => [metadata.labels?.["kubernetes.io/service-name"] ?? ""]);

async function traceEndpoints(
  reader: ClusterReader,
  service: Service,
  portName: string | undefined,
): Promise<TraceNode> {
  const { name, namespace } = service.metadata;
  if (await reader.getAvailability(EndpointSlice, namespace) !== "ready") {
    return traceNode.unknown("Endpoints", "you may not read endpointslices there");
  }
  const slices = await reader.find(byService, name, namespace);
  const serving = slices.filter(({ ports }) =>
    portName === undefined || ports?.some((port) => (port.name ?? "") === portName)
  );
  // A dual-stack pod appears in two EndpointSlices.
  const pods = new Map(
    serving.flatMap(({ endpoints }) => endpoints ?? [])
      .map(({ addresses, conditions, targetRef }) => [targetRef?.name ?? addresses[0], conditions?.ready !== false]),
  );
  const readyCount = [...pods.values()].filter(Boolean).length;
  const selector = formatSelector(service.spec?.selector);
  const failure = selector ? await findPodFailure(reader, service, readyCount > 0) : undefined;
  if (readyCount > 0) return traceNode.ok("Endpoints", `${readyCount} of ${pods.size} ready`, failure && [failure]);

  if (!selector) {
    return traceNode.broken("Endpoints", "none is ready", "Give the Service a selector, or an EndpointSlice");
  }
  if (failure) return failure;
  const command = `kubectl -n ${namespace} get pods -l ${selector}`;
  if (pods.size > 0) {
    return traceNode.broken("Endpoints", `0 of ${pods.size} ready`, `See why no pod is ready: ${command}`);
  }
  return slices.some(({ endpoints }) => endpoints?.length)
    ? traceNode.broken("Endpoints", "no pod has the port", "Make the Service's targetPort name a port of its pods")
    : traceNode.broken("Endpoints", "none", `Start the pods, or correct the Service's selector: ${command}`);
}

export async function traceService(
  reader: ClusterReader,
  ref: ObjectRef,
  port: string | number | undefined,
): Promise<TraceNode> {
  const service = await reader.get(Service, ref);
  if (!service) return reader.traceMissingObject(Service, ref, "Create the Service, or correct its name in the route");
  const title = formatObjectRef(service);
  const { type, externalName, ports = [] } = service.spec ?? {};
  if (type === "ExternalName") return traceNode.unknown(title, `leads out of the cluster, to ${externalName}`);
  const servicePort = ports.find(({ name, port: number }) => name === port || number === port);
  if (port !== undefined && !servicePort) {
    const availablePorts = ports.map(({ name, port }) => name ? `${port} (${name})` : port).join(", ") || "none";
    return traceNode.broken(
      title,
      `has no port ${port}`,
      `Add that port, or route to one that it has: ${availablePorts}`,
    );
  }
  const endpoints = await traceEndpoints(reader, service, servicePort && (servicePort.name ?? ""));
  return traceNode.ok(title, servicePort ? `port ${servicePort.port}` : "exists", [endpoints]);
}
