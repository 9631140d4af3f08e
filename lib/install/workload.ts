/** Builds Portico's Deployment, PodDisruptionBudget and metrics Service. */
import type { Manifest } from "../kube/objects.ts";
import { getInstallationLabels, type Identity } from "./identity.ts";
import { buildWebhookObjects, getWebhookName } from "./webhook.ts";

export interface SecretVariable {
  /** The name of the environment variable, and also its key in the Secret. */
  readonly name: string;
  readonly secret: string;
  readonly optional: boolean;
}

export interface Workload extends Identity {
  readonly image: string;
  readonly args: readonly string[];
  readonly variables: readonly { readonly name: string; readonly value: string }[];
  readonly secretVariables: readonly SecretVariable[];
  /** `undefined` if the listener is disabled or bound to loopback. */
  readonly metricsPort: number | undefined;
  readonly probePort: number | undefined;
  /** Set if the pods serve CRD conversion. */
  readonly webhook: { readonly port: number; readonly certDir: string } | undefined;
  /** Whether leader election is enabled. Without it, two pods must never run concurrently. */
  readonly leaderElection: boolean;
}

/** The image's `nonroot` user. */
const USER_ID = 65532;

/** Escapes `$` in `value`. The kubelet expands `$(NAME)` to a variable, which may be a credential, and `$$` to `$`. */
const escapeExpansion = (value: string): string => value.replaceAll("$", () => "$$");

function buildContainer(
  { image, args, variables, secretVariables, metricsPort, probePort, webhook }: Workload,
): object {
  const env = [
    ...variables.map(({ name, value }) => ({ name, value: escapeExpansion(value) })),
    ...secretVariables.map(({ name, secret, optional }) => (
      { name, valueFrom: { secretKeyRef: { name: secret, key: name, optional } } }
    )),
  ];
  const buildProbe = (path: string, periodSeconds: number): object | undefined =>
    probePort ? { httpGet: { path, port: "probes" }, periodSeconds, timeoutSeconds: 5 } : undefined;
  return {
    name: "portico",
    image,
    args: args.map(escapeExpansion),
    env: env.length > 0 ? env : undefined,
    ports: Object.entries({ metrics: metricsPort, probes: probePort, webhook: webhook?.port })
      .flatMap(([name, containerPort]) => containerPort ? [{ name, containerPort }] : []),
    volumeMounts: webhook && [{ name: "webhook", mountPath: webhook.certDir, readOnly: true }],
    readinessProbe: buildProbe("/readyz", 5),
    livenessProbe: buildProbe("/healthz", 20),
    // No CPU limit: throttling would delay the renewal of Leases.
    resources: { requests: { cpu: "50m", memory: "128Mi" }, limits: { memory: "1Gi" } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    terminationMessagePolicy: "FallbackToLogsOnError",
  };
}

function buildPodSpec(workload: Workload): object {
  return {
    serviceAccountName: workload.name,
    // A Service called portico would otherwise set PORTICO_* variables, which are read as settings.
    enableServiceLinks: false,
    nodeSelector: { "kubernetes.io/os": "linux" },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: USER_ID,
      runAsGroup: USER_ID,
      seccompProfile: { type: "RuntimeDefault" },
    },
    topologySpreadConstraints: [{
      topologyKey: "kubernetes.io/hostname",
      maxSkew: 1,
      whenUnsatisfiable: "ScheduleAnyway",
      labelSelector: { matchLabels: getInstallationLabels(workload) },
    }],
    containers: [buildContainer(workload)],
    volumes: workload.webhook && [{ name: "webhook", secret: { secretName: getWebhookName(workload) } }],
  };
}

export function buildWorkloadObjects(workload: Workload): Manifest[] {
  const { name, namespace, leaderElection, metricsPort } = workload;
  const labels = getInstallationLabels(workload);
  const metadata = { name, namespace, labels };
  const selector = { matchLabels: labels };
  const deployment = {
    replicas: leaderElection ? 2 : 1,
    strategy: leaderElection
      ? { type: "RollingUpdate", rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } }
      : { type: "Recreate" },
    // A missing RBAC permission may be detected shortly after the initial lists, and must stop the rollout.
    minReadySeconds: 10,
    selector,
    template: { metadata: { labels }, spec: buildPodSpec(workload) },
  };
  const budget = { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector };
  // The Service is headless, because each pod has its own metrics.
  const service = {
    clusterIP: "None",
    publishNotReadyAddresses: true,
    selector: labels,
    ports: [{ name: "metrics", port: metricsPort, targetPort: "metrics" }],
  };
  return [
    { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: deployment },
    ...leaderElection ? [{ apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata, spec: budget }] : [],
    ...metricsPort ? [{ apiVersion: "v1", kind: "Service", metadata, spec: service }] : [],
    ...workload.webhook ? buildWebhookObjects(workload) : [],
  ];
}
