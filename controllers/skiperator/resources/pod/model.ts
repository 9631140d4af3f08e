/** The inputs of the pod builders, and the values that are derived from them. */
import { normalizePort, type StringMap } from "../../../../lib/kube/mod.ts";
import { getOwn } from "../../../../lib/util/mod.ts";
import type { ContainerSpec, Port } from "../../api/container.ts";
import type { PodSpec } from "../../api/pod.ts";
import { VERSION_LABEL } from "../metadata.ts";
import { getVersionLabel } from "../names.ts";
import type { Owner } from "../owner.ts";
import type { ScrapeMode } from "../profile.ts";

export interface ExtraContainer extends ContainerSpec {
  readonly name: string;
  /** An `init` container starts before the main one, and keeps running. */
  readonly type?: "standard" | "init" | undefined;
}

export interface PodInput extends Owner {
  readonly spec: PodSpec;
  /** The name of the main container and of the ServiceAccount, and the value of the pods' label `app`. */
  readonly app: string;
  readonly mainPort: number | undefined;
  readonly extraContainers: readonly ExtraContainer[];
}

export interface GcpIdentity {
  readonly pool: string;
  readonly provider: string;
}

export interface PodModel extends PodInput {
  /** Set if the spec has `gcp.auth` and the cluster's identity settings exist. */
  readonly gcp: GcpIdentity | undefined;
}

export function getScrapeMode({ profile, mesh, spec }: PodInput): ScrapeMode | undefined {
  return profile.getScrapeMode(mesh, spec.prometheus !== undefined);
}

/** Returns the ports on which the main container listens. */
export function getMainContainerPorts({ mainPort, spec }: PodInput): Port[] {
  const main: Port[] = mainPort === undefined ? [] : [{ name: "main", port: mainPort, protocol: "TCP" }];
  return [...main, ...spec.additionalPorts ?? []];
}

/**
 * Returns the number of the port that `prometheus.port` names, or `undefined`. The Service's name for the main port is
 * accepted too.
 */
export function getMetricsPortNumber(owner: PodInput): number | undefined {
  const specPort = normalizePort(owner.spec.prometheus?.port);
  if (typeof specPort !== "string") return specPort;
  const ports = [
    ...getMainContainerPorts(owner),
    ...owner.extraContainers.flatMap(({ additionalPorts = [] }) => additionalPorts),
  ];
  const isMain = owner.mainPort !== undefined && specPort === owner.profile.getMainPortName(owner.mainPort);
  return ports.find(({ name }) => name === specPort)?.port ?? (isMain ? owner.mainPort : undefined);
}

/**
 * Returns the port to scrape without a sidecar: the value in the spec, or the number if that value is the Service's
 * port name.
 */
export function getDirectMetricsPort(owner: PodInput): string | number {
  const specPort = normalizePort(owner.spec.prometheus?.port ?? "");
  const isServiceName = owner.mainPort !== undefined && specPort === owner.profile.getMainPortName(owner.mainPort);
  return isServiceName ? getMetricsPortNumber(owner) ?? specPort : specPort;
}

/** Returns the version and team labels, or no labels if the compatibility profile has none. */
export function buildDescriptiveLabels({ profile, spec, settings, namespaceLabels }: PodInput): StringMap {
  const team = spec.team || getOwn(namespaceLabels, settings.teamLabel);
  return profile.hasStandardLabels ? { ...team && { team }, [VERSION_LABEL]: getVersionLabel(spec.image) } : {};
}
