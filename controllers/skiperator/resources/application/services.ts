/** Builds an Application's Service, and the headless Service that gives a StatefulSet's pods their DNS names. */
import { Service, type StringMap } from "../../../../lib/kube/mod.ts";
import { omitIfEmpty, toCanonicalJson } from "../../../../lib/util/mod.ts";
import type { Port } from "../../api/container.ts";
import { MERGED_METRICS } from "../../api/pod.ts";
import { defineBuilder } from "../builder.ts";
import { VERSION_LABEL } from "../metadata.ts";
import {
  ADOPTED_PORTS_ANNOTATION,
  getAppProtocol,
  POD_PORTS_ANNOTATION,
  type ServicePort,
  TRANSITION_ANNOTATION,
} from "../network/service_ports.ts";
import { buildDescriptiveLabels, getScrapeMode } from "../pod/model.ts";
import { type ApplicationModel, getTargetPort, isStateful, type ServicePlan } from "./model.ts";
import { getHeadlessServiceName } from "./workloads.ts";

const SECOND_PORT_NAME = "portico-second";

type MainPort = Pick<ServicePlan, "port" | "secondPort" | "targetPort"> & Partial<Pick<ServicePlan, "adopted">>;

function buildPorts(app: ApplicationModel, main: MainPort | undefined): ServicePort[] {
  const { spec: { port = 0, appProtocol, additionalPorts = [] }, profile } = app;
  const toServicePort = (additionalPort: Port): ServicePort => ({ ...additionalPort, targetPort: additionalPort.port });
  const additional = additionalPorts.map(toServicePort);
  const metrics = getScrapeMode(app) === "merged" ? [toServicePort(MERGED_METRICS)] : [];
  if (!main) return [...additional, ...metrics];
  const { targetPort, secondPort, adopted } = main;
  const shared = { protocol: getTargetPort(app)?.protocol, appProtocol: getAppProtocol(port, appProtocol), targetPort };
  const first = { ...shared, name: adopted?.main.name ?? profile.getMainPortName(port), port: main.port };
  const mainPorts = [first, ...secondPort ? [{ ...shared, name: SECOND_PORT_NAME, port: secondPort }] : []];
  const omitCollisions = (ports: readonly ServicePort[], taken: readonly ServicePort[]): ServicePort[] =>
    ports.filter(({ name, port, protocol }) =>
      !taken.some((other) => other.name === name || (other.port === port && other.protocol === protocol))
    );
  const declared = [...omitCollisions(additional, mainPorts), ...mainPorts, ...metrics];
  const ports = [...omitCollisions(adopted?.others ?? [], declared), ...declared];
  // Routers find a port's endpoints by its name, so a new name would interrupt requests.
  return adopted && ports.length === 1 ? [{ ...first, name: adopted.main.name }] : ports;
}

function buildAnnotations({ targetPort, podPorts, adopted, transition }: ServicePlan): StringMap {
  return {
    ...(typeof targetPort === "string" || transition) && { [POD_PORTS_ANNOTATION]: toCanonicalJson(podPorts) },
    ...adopted && { [ADOPTED_PORTS_ANNOTATION]: toCanonicalJson(adopted) },
    ...transition && { [TRANSITION_ANNOTATION]: transition.annotation },
  };
}

export const serviceBuilder = defineBuilder(Service, {
  status: { key: "Service" },
  build(app: ApplicationModel) {
    const plan = app.service;
    if (!plan) return undefined;
    const version = buildDescriptiveLabels(app)[VERSION_LABEL];
    return {
      metadata: {
        defaultLabels: version === undefined ? {} : { [VERSION_LABEL]: version },
        labels: { app: app.app },
        annotations: buildAnnotations(plan),
      },
      spec: { type: "ClusterIP", selector: omitIfEmpty(plan.selector), ports: buildPorts(app, plan) },
    };
  },
});

export const headlessServiceBuilder = defineBuilder(Service, {
  getName: getHeadlessServiceName,
  build(app: ApplicationModel) {
    if (!isStateful(app)) return undefined;
    const [port, targetPort] = [app.spec.port, getTargetPort(app)?.port];
    return {
      spec: {
        type: "ClusterIP",
        clusterIP: "None",
        publishNotReadyAddresses: true,
        selector: { app: app.app },
        ports: omitIfEmpty(buildPorts(app, port && targetPort ? { port, targetPort } : undefined)),
      },
    };
  },
});
