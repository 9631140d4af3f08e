/** The types of an Application's model. The builders read nothing else. */
import type * as k8s from "@kubernetes/client-node";
import type { Deployment, Service, ServiceAccount, StatefulSet, StringMap, Wire } from "../../../../lib/kube/mod.ts";
import type { Problem } from "../../../../lib/mod.ts";
import type { ApplicationSpec } from "../../api/application.ts";
import type { Application } from "../../api/kinds.ts";
import type { AuthorizationModel } from "../mesh/authorization.ts";
import type { NetworkInput, Traffic } from "../network/model.ts";
import type { AdoptedPorts } from "../network/service_ports.ts";
import type { GcpIdentity } from "../pod/model.ts";
import type { PodTemplate } from "../pod/template.ts";

export type LiveWorkload = Deployment | StatefulSet;

/** An Application whose spec matches the schema, with its existing objects. */
export interface ParsedApplication extends NetworkInput {
  readonly object: Application;
  readonly spec: ApplicationSpec;
  /** The Application's own Deployment or StatefulSet, if it exists. */
  readonly live: LiveWorkload | undefined;
  /** The Application's own Service, if it exists. */
  readonly liveService: Service | undefined;
  /** The Application was first served under a CRD that has `spec.rollout`, or has had the default probe before. */
  readonly qualifiesForProbe: boolean;
  /** Another program created `live`, and Portico is adopting it. */
  readonly isAdopting: boolean;
}

/** An Application whose pod template has been compared with that of its workload. */
export interface ComparedApplication extends ParsedApplication {
  /** The pod template differs from the one that was last applied, apart from digests and defaults. */
  readonly isTemplateChanged: boolean;
}

export interface RolloutDefaults {
  readonly drainSeconds: number;
  readonly hasProbe: boolean;
  /** Under Skiperator's CRDs, the strategy, the target port, the grace period and the autoscaler stay as in Skiperator. */
  readonly keepsSkiperatorValues: boolean;
  readonly requests?: StringMap | undefined;
  readonly limits?: StringMap | undefined;
  /** The resources for which a LimitRange gives each container a request. */
  readonly limitRangeResources?: readonly string[] | undefined;
}

/** The container port on which requests for the main port arrive. */
export interface TargetPort {
  readonly container: string;
  readonly name: string;
  readonly port: number;
  readonly protocol: string;
}

/** The desired state of the Service, in which both the old and the new pods are reachable. */
export interface ServicePlan {
  readonly selector: StringMap;
  /** The port of the Service that routes lead to. */
  readonly port: number;
  /** A second port with the same target. It exists only while `port` changes. */
  readonly secondPort?: number | undefined;
  readonly targetPort: string | number;
  /** The port numbers that `targetPort` resolves to in the old and the new pods. */
  readonly podPorts: readonly number[];
  readonly adopted: AdoptedPorts | undefined;
  readonly transition?: {
    readonly annotation: string;
    /** The Service selects the old pods, or routers may not have observed the cutover yet. */
    readonly keepsOldPods: boolean;
    readonly requeueAfter: number;
  };
  readonly warnings: readonly Problem[];
}

export interface Replicas {
  /** The fixed count, unless `autoscaling` is set. */
  readonly min: number;
  /** Each target is a resource and a percentage of its request. */
  readonly autoscaling?: {
    readonly max: number;
    readonly targets: readonly (readonly [resource: string, percent: number])[];
  };
}

/** One Deployment or StatefulSet of an Application. */
export interface Workload {
  readonly name: string;
  readonly live: LiveWorkload | undefined;
  readonly replicas: Replicas;
  readonly template: PodTemplate;
  readonly selector: Wire<k8s.V1LabelSelector>;
  /** `undefined` until the first rollout of a workload that was created without defaults. */
  readonly defaults: RolloutDefaults | undefined;
  /** The state that later reconciles read from the workload. */
  readonly annotations: StringMap;
  /** `template` differs from the one in the cluster, and will be applied. */
  readonly isTemplateChanged: boolean;
  /** The update of the pod template is deferred, so the workload is patched and not applied. */
  readonly isDeferred: boolean;
  /** If set, a write waits this many milliseconds for an image lookup. */
  readonly delayMs: number | undefined;
}

/** All that the builders of an Application receive. */
export interface ApplicationModel extends ParsedApplication, Traffic, Omit<AuthorizationModel, keyof NetworkInput> {
  /** The first is the stable workload, which has the Application's name. The autoscaler and the budget apply to it. */
  readonly workloads: readonly [stable: Workload, ...others: Workload[]];
  /** `undefined` for a worker. */
  readonly service: ServicePlan | undefined;
  /** The hosts that a router serves. */
  readonly hosts: readonly { readonly name: string }[];
  readonly gcp: GcpIdentity | undefined;
  readonly livePod: Wire<k8s.V1PodSpec> | undefined;
  readonly sharedAccount: ServiceAccount | undefined;
  readonly minorVersion: number;
}

export const isStateful = ({ spec }: Pick<ParsedApplication, "spec">): boolean => spec.stateful?.enabled ?? false;

/**
 * Returns whether the workload has the defaults that differ from the values that Skiperator's end-to-end tests require.
 */
export const hasPorticoDefaults = ({ defaults }: Workload): boolean => defaults?.keepsSkiperatorValues === false;

export function getTargetPort({ app, spec }: ParsedApplication): TargetPort | undefined {
  if (spec.port === undefined) return undefined;
  const protocol = spec.appProtocol === "udp" ? "UDP" : "TCP";
  const proxy = spec.extraContainers?.find(({ ingressPort }) => ingressPort);
  const proxyPort = proxy?.additionalPorts?.find(({ port }) => port === proxy.ingressPort);
  return proxy && proxyPort
    ? { container: proxy.name, name: proxyPort.name, port: proxyPort.port, protocol }
    : { container: app, name: "main", port: spec.port, protocol };
}
