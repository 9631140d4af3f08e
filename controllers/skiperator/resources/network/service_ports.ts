/** Reads from an Application's Service which port is the main one, and which ports of the pods are behind it. */
import type * as k8s from "@kubernetes/client-node";
import * as v from "valibot";
import type { Service, Wire } from "../../../../lib/kube/mod.ts";
import { portNumber } from "../../../../lib/schema/mod.ts";
import { readJsonAnnotation } from "../json_annotation.ts";

export type ServicePort = Wire<k8s.V1ServicePort>;

/**
 * The numbers behind the main port's `targetPort`. NetworkPolicies use these, since Cilium skips an egress rule whose
 * port name stands for different numbers in different pods.
 */
export const POD_PORTS_ANNOTATION = "portico/pod-ports";
/** The ports that the Service had when it was adopted, which its callers still use. */
export const ADOPTED_PORTS_ANNOTATION = "portico/adopted-ports";

const MAIN_PORT_NAMES = ["http", "tcp"];

const adoptedPortsSchema = v.object({
  /** `port` is absent once `spec.servicePort` has replaced it. */
  main: v.object({ name: v.optional(v.string()), port: v.optional(portNumber) }),
  others: v.array(v.object({
    name: v.optional(v.string()),
    port: portNumber,
    protocol: v.optional(v.string()),
    appProtocol: v.optional(v.string()),
    targetPort: v.optional(v.union([v.string(), portNumber])),
  })),
});

export type AdoptedPorts = v.InferOutput<typeof adoptedPortsSchema>;

export function readAdoptedPorts(service: Service | undefined): AdoptedPorts | undefined {
  return readJsonAnnotation(service, ADOPTED_PORTS_ANNOTATION, adoptedPortsSchema);
}

export function readPodPorts(service: Service | undefined): number[] | undefined {
  return readJsonAnnotation(service, POD_PORTS_ANNOTATION, v.array(portNumber));
}

/** The port that routes lead to. It follows the additional ports, which may have one of its names. */
export function findMainPort(service: Service | undefined): ServicePort | undefined {
  const adoptedName = readAdoptedPorts(service)?.main.name;
  return service?.spec?.ports?.findLast(({ name = "http" }) =>
    adoptedName === undefined ? MAIN_PORT_NAMES.includes(name) : name === adoptedName
  );
}

/** The ports of the pods that one port of the Service leads to. */
export function getPodPorts(service: Service, { port, targetPort }: ServicePort): (number | string)[] {
  const isMain = targetPort === findMainPort(service)?.targetPort;
  return (isMain ? readPodPorts(service) : undefined) ?? [targetPort || port];
}

/** All of a Service that the functions here read. */
export function getPortInputs({ metadata, spec }: Service): unknown {
  return [spec?.ports, metadata.annotations, metadata.ownerReferences];
}

export const POSTGRES_PORT = 5432;

/** Returns the `appProtocol` for `port`. Istio selects the protocol by it, and PostgreSQL never speaks HTTP. */
export function getAppProtocol(port: number, specProtocol: string): string {
  return port === POSTGRES_PORT ? "tcp" : specProtocol;
}

export const TRANSITION_ANNOTATION = "portico/transition";
