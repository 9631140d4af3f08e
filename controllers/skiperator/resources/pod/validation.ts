/** Validates the rules for a pod that involve several fields, and warns of valid values that are probably mistakes. */
import { isPortNumber, parseQuantity } from "../../../../lib/kube/mod.ts";
import { type Problem, warning } from "../../../../lib/mod.ts";
import { type FieldError, validatePort } from "../../../../lib/schema/mod.ts";
import { getOwn, quote } from "../../../../lib/util/mod.ts";
import type { ContainerSpec, Port } from "../../api/container.ts";
import { MERGED_METRICS } from "../../api/pod.ts";
import { getSpecLabels } from "../metadata.ts";
import { getProbePort } from "./container.ts";
import { GCP_MOUNT } from "./gcp.ts";
import {
  type ExtraContainer,
  getMainContainerPorts,
  getMetricsPortNumber,
  getScrapeMode,
  type PodInput,
} from "./model.ts";
import { listVariableWarnings } from "./variables.ts";
import { buildFileVolume, TMP_MOUNT } from "./volumes.ts";

const PROBES = ["liveness", "readiness", "startup"] as const;
/** Kubernetes and Portico act on annotations with these prefixes, so a tenant must not set them. */
const RESERVED_ANNOTATION = /^(portico|(.*\.)?kubernetes\.io|(.*\.)?k8s\.io)\//i;

/** Yields an error for each value in `entries` that equals an earlier one or one in `reserved`. */
export function* findDuplicates(
  entries: Iterable<[field: string, value: string]>,
  reserved: readonly string[] = [],
): Generator<FieldError> {
  const seen = new Set(reserved);
  for (const [field, value] of entries) {
    if (seen.has(value)) yield { field, value, rule: "is already in use" };
    seen.add(value);
  }
}

interface ContainerField {
  readonly path: string;
  readonly spec: ContainerSpec & { readonly name?: string };
  readonly ports: readonly Port[];
}

/** Returns each container with its field path, starting with the main container. */
function listContainers(owner: PodInput): ContainerField[] {
  const listField = (field: string, containers: readonly ExtraContainer[] = []): ContainerField[] =>
    containers.map((spec, index) => ({ path: `spec.${field}[${index}]`, spec, ports: spec.additionalPorts ?? [] }));
  return [
    { path: "spec", spec: owner.spec, ports: getMainContainerPorts(owner) },
    ...listField("extraContainers", owner.extraContainers),
    ...listField("initContainers", owner.spec.initContainers),
  ];
}

/** Yields the errors of one container. No message quotes a variable's value, which may be a credential. */
function* findContainerErrors(
  { path, spec, ports }: ContainerField,
  reservedPaths: readonly string[],
): Generator<FieldError> {
  const { env = [], filesFrom = [], resources = {} } = spec;
  for (const [index, { name, value, valueFrom }] of env.entries()) {
    const field = `${path}.env[${index}]`;
    if (valueFrom && (value || Object.keys(valueFrom).length !== 1)) {
      yield { field, value: name, rule: "needs either a value or exactly one source under valueFrom" };
    }
    const reference = valueFrom?.configMapKeyRef ?? valueFrom?.secretKeyRef;
    if (reference && !reference.name) yield { field: `${field}.valueFrom`, value: reference, rule: "has no name" };
  }
  const mountPaths = filesFrom.map((
    { mountPath },
    index,
  ): [string, string] => [`${path}.filesFrom[${index}].mountPath`, mountPath]);
  yield* findDuplicates(mountPaths, [TMP_MOUNT.mountPath, ...reservedPaths]);
  for (const [index, file] of filesFrom.entries()) {
    const rule = "names no configMap, secret, emptyDir or persistentVolumeClaim";
    if (!buildFileVolume(file)) yield { field: `${path}.filesFrom[${index}]`, value: file, rule };
  }
  for (const [resource, value] of Object.entries(resources.requests ?? {})) {
    const limit = getOwn(resources.limits, resource);
    const rule = `is above the limit of ${quote(limit)}`;
    if (parseQuantity(value) > parseQuantity(limit)) {
      yield { field: `${path}.resources.requests.${resource}`, value, rule };
    }
  }
  for (const name of PROBES) {
    const probe = spec[name];
    if (probe && name !== "readiness" && probe.successThreshold > 1) {
      yield { field: `${path}.${name}.successThreshold`, value: probe.successThreshold, rule: "is not 1" };
    }
    const port = probe && getProbePort(probe, ports);
    const isUnknown = port === undefined ||
      (probe?.grpc && typeof port === "string" && !ports.some((candidate) => candidate.name === port));
    if (probe && !probe.exec && isUnknown) {
      yield { field: `${path}.${name}.port`, rule: "is required, and must be a port of the container" };
    }
  }
}

function* findPortErrors(owner: PodInput, containers: readonly ContainerField[]): Generator<FieldError> {
  const { mainPort, profile, spec: { prometheus } } = owner;
  const scraping = getScrapeMode(owner);
  const sidecar = scraping === "merged" ? [MERGED_METRICS] : [];
  const main = mainPort === undefined
    ? []
    : [{ name: profile.getMainPortName(mainPort), port: mainPort, protocol: "TCP" }];
  const formatPort = ({ port, protocol }: { port: number; protocol: string }): string => `${port}/${protocol}`;
  const additionalPorts = containers.flatMap(({ path, spec }) =>
    (spec.additionalPorts ?? []).map((port, index) => ({ field: `${path}.additionalPorts[${index}]`, port }))
  );
  if (sidecar.length > 0 && mainPort === MERGED_METRICS.port) {
    yield { field: "spec.port", value: mainPort, rule: "is the Istio sidecar's" };
  }
  // Only the main container's ports are also ports of the Service.
  const mainContainerPorts = additionalPorts.slice(0, owner.spec.additionalPorts?.length ?? 0);
  yield* findDuplicates(mainContainerPorts.map(({ field, port }) => [`${field}.name`, port.name]), [
    "main",
    ...[...main, ...sidecar].map(({ name }) => name),
  ]);
  yield* findDuplicates(
    additionalPorts.map(({ field, port }) => [`${field}.port`, formatPort(port)]),
    [...main, ...sidecar].map(formatPort),
  );
  if (!prometheus || !scraping) return;
  // Istio rejects a pod whose scrape annotation is not a number.
  const rule = scraping === "direct"
    ? validatePort(prometheus.port)
    : !isPortNumber(getMetricsPortNumber(owner)) && "is neither a port's number nor the name of one of the pod's ports";
  if (rule) yield { field: "spec.prometheus.port", value: prometheus.port, rule };
}

/**
 * Yields all errors of the pod. `reservedPaths` are the paths at which Portico mounts volumes in the main container.
 */
export function* findPodErrors(owner: PodInput, reservedPaths: readonly string[] = []): Generator<FieldError> {
  const { app, spec, settings } = owner;
  const containers = listContainers(owner);
  yield* findPortErrors(owner, containers);
  for (const [index, containerField] of containers.entries()) {
    yield* findContainerErrors(
      containerField,
      index > 0 ? [] : [...reservedPaths, ...spec.gcp?.auth ? [GCP_MOUNT.mountPath] : []],
    );
  }
  yield* findDuplicates(containers.slice(1).map(({ path, spec }) => [`${path}.name`, spec.name ?? ""]), [app]);
  for (const [index, { key, operator, value, effect, tolerationSeconds }] of (spec.tolerations ?? []).entries()) {
    const field = `spec.tolerations[${index}]`;
    if (!settings.allowedTolerations.includes(key)) {
      yield { field: `${field}.key`, value: key, rule: "is not in --allowed-tolerations" };
    }
    if (operator === "Exists" && value) {
      yield { field: `${field}.value`, rule: "must be empty with the operator Exists" };
    }
    if (tolerationSeconds !== undefined && effect !== "NoExecute") {
      yield { field: `${field}.effect`, rule: "must be NoExecute with tolerationSeconds" };
    }
  }
  for (
    const value of Object.keys(spec.serviceAccountAnnotations ?? {}).filter((key) => RESERVED_ANNOTATION.test(key))
  ) {
    yield { field: "spec.serviceAccountAnnotations", value, rule: "is a reserved key" };
  }
}

export function listPodWarnings(owner: PodInput): Problem[] {
  const probes = listContainers(owner).flatMap(({ path, spec, ports }) =>
    PROBES.flatMap((name) => {
      const port = spec[name] && getProbePort(spec[name], ports);
      if (
        typeof port !== "string" || port === MERGED_METRICS.name || ports.some((candidate) => candidate.name === port)
      ) return [];
      const known = ports.map((candidate) => candidate.name).join(", ") || "none";
      const message = `${path}.${name}.port: the container has no port ${
        quote(port)
      }, so the probe fails. It has ${known}`;
      return [warning("ProbePortUnknown", message)];
    })
  );
  const specLabel = getSpecLabels(owner.spec, "Pod").app ?? owner.app;
  const reserved = `The pod label app cannot be ${quote(specLabel)}: Services and policies select by it`;
  return [
    ...probes,
    ...listVariableWarnings(owner.spec),
    ...specLabel === owner.app ? [] : [warning("ReservedLabel", reserved)],
  ];
}
