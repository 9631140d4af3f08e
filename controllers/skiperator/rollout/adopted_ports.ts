/** Resolves the ports that an adopted Service keeps, so that its callers and its existing routes need no change. */
import type * as k8s from "@kubernetes/client-node";
import type { Wire } from "../../../lib/kube/mod.ts";
import { isForeign } from "../compat/adoption.ts";
import type { ParsedApplication, TargetPort } from "../resources/application/model.ts";
import { type AdoptedPorts, readAdoptedPorts, type ServicePort } from "../resources/network/service_ports.ts";

/**
 * Returns the number that `targetPort` resolves to in `pod`, or `undefined` if no container has a port of that name.
 */
export function resolvePort(targetPort: string | number, pod: Wire<k8s.V1PodSpec> | undefined): number | undefined {
  if (typeof targetPort === "number") return targetPort;
  return [...pod?.containers ?? [], ...pod?.initContainers ?? []].flatMap(({ ports = [] }) => ports)
    .find(({ name }) => name === targetPort)?.containerPort;
}

function recordPorts({ spec, live, liveService }: ParsedApplication, target: TargetPort): AdoptedPorts | undefined {
  const resolveTarget = ({ port, targetPort = port }: ServicePort): string | number =>
    resolvePort(targetPort, live?.spec?.template.spec) ?? targetPort;
  const ports = liveService?.spec?.ports ?? [];
  const candidates = ports.filter(({ name, protocol = "TCP" }) =>
    protocol === target.protocol && !spec.additionalPorts?.some((additional) => additional.name === name)
  );
  const main = candidates.find(({ port }) => port === spec.servicePort) ??
    candidates.find((servicePort) => resolveTarget(servicePort) === target.port) ??
    candidates.find(({ name, port }) => port === spec.port || name === "http") ?? candidates[0];
  const others = ports.filter((servicePort) => servicePort !== main).map((servicePort) => {
    const { name, port, protocol, appProtocol } = servicePort;
    return { name, port, protocol, appProtocol, targetPort: resolveTarget(servicePort) };
  });
  return main && { main: { name: main.name, port: main.port }, others };
}

/** Returns `undefined` if the Service was not adopted. */
export function resolveAdoptedPorts(app: ParsedApplication, target: TargetPort): AdoptedPorts | undefined {
  const { object, spec, liveService } = app;
  const adopted = liveService && isForeign(liveService, object)
    ? recordPorts(app, target)
    : readAdoptedPorts(liveService);
  return adopted && spec.servicePort !== undefined ? { ...adopted, main: { name: adopted.main.name } } : adopted;
}
