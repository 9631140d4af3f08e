/**
 * Builds containers. Empty and zero values are omitted, as the API server omits them, so that drift detection finds no
 * difference.
 */
import type * as k8s from "@kubernetes/client-node";
import { normalizePort, type StringMap, type Wire } from "../../../../lib/kube/mod.ts";
import { omitIfEmpty } from "../../../../lib/util/mod.ts";
import type { ContainerSpec, Port, Probe, Variable } from "../../api/container.ts";
import type { PodInput } from "./model.ts";
import { deduplicateVariables } from "./variables.ts";
import type { Mount } from "./volumes.ts";

export type Container = Wire<k8s.V1Container>;

/** The values that the pod's builder chooses for one container. */
export interface ContainerOptions {
  readonly name: string;
  readonly image: string;
  readonly pullPolicy: string;
  readonly ports: readonly Port[];
  readonly mounts: readonly Mount[];
  readonly bindsLowPorts: boolean;
}

const TERMINATION = { terminationMessagePath: "/dev/termination-log", terminationMessagePolicy: "File" };

function buildVariable({ name, value, valueFrom }: Variable): Wire<k8s.V1EnvVar> {
  if (!valueFrom) return { name, value: value || undefined };
  const { fieldRef, resourceFieldRef: resource, configMapKeyRef, secretKeyRef, fileKeyRef } = valueFrom;
  return {
    name,
    valueFrom: {
      fieldRef: fieldRef && { ...fieldRef, apiVersion: "v1" },
      resourceFieldRef: resource && { ...resource, divisor: resource.divisor?.toString() },
      configMapKeyRef,
      secretKeyRef,
      fileKeyRef,
    },
  };
}

/** Returns the port that the probe connects to, or `undefined` for an `exec` probe. */
export function getProbePort(
  { port, tcpSocket, grpc, exec }: Probe,
  ports: readonly Port[],
): string | number | undefined {
  return exec ? undefined : normalizePort(tcpSocket?.port ?? grpc?.port ?? port ?? ports[0]?.port);
}

function buildProbe(spec: Probe | undefined, ports: readonly Port[]): Wire<k8s.V1Probe> | undefined {
  if (!spec) return undefined;
  const port = getProbePort(spec, ports) ?? 0;
  const number = typeof port === "number" ? port : ports.find(({ name }) => name === port)?.port ?? 0;
  return {
    httpGet: spec.path === undefined ? undefined : { path: spec.path || "/", port, scheme: "HTTP" },
    tcpSocket: spec.tcpSocket && { port },
    exec: spec.exec,
    grpc: spec.grpc && { port: number, service: spec.grpc.service ?? "" },
    initialDelaySeconds: spec.initialDelay || undefined,
    timeoutSeconds: spec.timeout || undefined,
    periodSeconds: spec.period || undefined,
    successThreshold: spec.successThreshold || undefined,
    failureThreshold: spec.failureThreshold || undefined,
  };
}

export function stringifyQuantities(spec: Readonly<Record<string, string | number>> = {}): StringMap | undefined {
  return omitIfEmpty(Object.fromEntries(Object.entries(spec).map(([name, amount]) => [name, String(amount)])));
}

export function getUser(
  { spec: { securityContext: buildSecurityContext }, settings }: PodInput,
): { runAsUser: number; runAsGroup: number } {
  const runAsUser = buildSecurityContext?.runAsUser ?? settings.runAsUser;
  return { runAsUser, runAsGroup: buildSecurityContext?.runAsGroup ?? runAsUser };
}

function buildSecurityContext(owner: PodInput, bindsLowPorts: boolean): Wire<k8s.V1SecurityContext> {
  return {
    privileged: false,
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    ...getUser(owner),
    ...owner.profile.getSecurityContext(bindsLowPorts),
  };
}

export function buildContainer(owner: PodInput, spec: ContainerSpec, options: ContainerOptions): Container {
  const { name, image, pullPolicy, ports, mounts, bindsLowPorts } = options;
  const [limits, requests] = [
    stringifyQuantities(spec.resources?.limits),
    stringifyQuantities(spec.resources?.requests),
  ];
  const envFrom = (spec.envFrom ?? []).flatMap(({ configMap, secret }): Wire<k8s.V1EnvFromSource>[] =>
    configMap ? [{ configMapRef: { name: configMap } }] : secret ? [{ secretRef: { name: secret } }] : []
  );
  return {
    name,
    image,
    imagePullPolicy: pullPolicy,
    command: omitIfEmpty(spec.command),
    args: omitIfEmpty(spec.args),
    ports: omitIfEmpty(ports.map(({ name, port, protocol }) => ({ name, containerPort: port, protocol }))),
    env: omitIfEmpty(deduplicateVariables(spec.env ?? []).map(buildVariable)),
    envFrom: omitIfEmpty(envFrom),
    resources: (limits || requests) && { limits, requests },
    volumeMounts: mounts,
    livenessProbe: buildProbe(spec.liveness, ports),
    readinessProbe: buildProbe(spec.readiness, ports),
    startupProbe: buildProbe(spec.startup, ports),
    securityContext: buildSecurityContext(owner, bindsLowPorts),
    ...TERMINATION,
  };
}

export function buildCloudSqlProxy(owner: PodInput): (Container & { readonly image: string }) | undefined {
  const { spec: { gcp }, settings } = owner;
  if (!gcp?.cloudSqlProxy) return undefined;
  const { connectionName, version, publicIP } = gcp.cloudSqlProxy;
  const flags = ["--auto-iam-authn", "--structured-logs", "--port=5432", "--quitquitquit", "--prometheus"];
  const user = settings.cloudSqlProxyUser;
  return {
    name: "cloudsql-proxy",
    image: `${settings.cloudSqlProxyImage}:${version || settings.cloudSqlProxyVersion}`,
    imagePullPolicy: "Always",
    args: [connectionName, ...flags, ...publicIP ? [] : ["--private-ip"]],
    resources: { requests: { cpu: "100m", memory: "64Mi" } },
    securityContext: { ...buildSecurityContext(owner, false), runAsUser: user, runAsGroup: user },
    ...TERMINATION,
  };
}
