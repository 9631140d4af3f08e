/**
 * Finds why a workload's pods do not run or are not ready.
 *
 * Guarantees: a message names no pod and no counter, so it is stable for as long as its cause lasts. It contains no
 * output of a container: neither a log, a termination message nor a probe's response.
 */
import type * as k8s from "@kubernetes/client-node";
import { compareByCreationTime } from "./creation_order.ts";
import type { CoreEvent, Pod } from "./kinds.ts";
import type { Wire } from "./objects.ts";

type Container = Wire<k8s.V1Container>;
type ContainerStatus = Wire<k8s.V1ContainerStatus>;
type Termination = Wire<k8s.V1ContainerStateTerminated>;

export interface PodFailure {
  readonly reason:
    | "Unschedulable"
    | "ImagePullFailed"
    | "ContainerConfigInvalid"
    | "VolumeMountFailed"
    | "PodStartFailed"
    | "ContainerExited"
    | "OOMKilled"
    | "ProbeFailed";
  readonly message: string;
}

export interface PodDiagnosisOptions {
  /** Milliseconds since the epoch. */
  readonly now: number;
  /** Called only for a pod whose status does not have the cause. */
  listEvents(pod: Pod): Promise<readonly CoreEvent[]>;
}

const REVISION_LABELS = ["pod-template-hash", "controller-revision-hash"];
const PULL_REASONS = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];
const CONFIG_REASONS = ["CreateContainerConfigError", "CreateContainerError"];
const MOUNT_REASONS = ["FailedMount", "FailedAttachVolume"];
/** With these reasons, the termination message is the container runtime's. */
const START_REASONS = ["StartError", "ContainerCannotRun"];
/** A pod needs about this long for its sandbox and its volumes. */
const SANDBOX_TIMEOUT_MS = 4000;
/** A container that has restarted counts as crashing until it has been ready for this long. */
const STABLE_AFTER_MS = 15_000;
/** Twice the kubelet's longest restart back-off. An earlier exit does not explain why a container is unready. */
const MAX_EXIT_AGE_MS = 600_000;
/** A probe counts as failing after its initial delay and one more period, limited to this range. */
const PROBE_TIMEOUT_SECONDS = { min: 8, max: 11 };

export function isPodReady({ metadata, status }: Pod): boolean {
  return !metadata.deletionTimestamp &&
    (status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false);
}

/** Returns the key and value of the label that identifies the pod's template. */
export function getRevisionLabel({ metadata: { labels = {} } }: Pod): [key: string, value: string] | undefined {
  return Object.entries(labels).find(([key]) => REVISION_LABELS.includes(key));
}

function describeProbe({ httpGet, tcpSocket, grpc }: Wire<k8s.V1Probe>, { ports }: Container): string {
  const port = (httpGet ?? tcpSocket ?? grpc)?.port;
  if (port === undefined) return "a command";
  const portNumber = ports?.find(({ name }) => name === port)?.containerPort ?? port;
  const protocol = httpGet ? `HTTP GET ${httpGet.path?.split("?")[0] ?? "/"} on` : tcpSocket ? "TCP" : "gRPC";
  return `${protocol} port ${portNumber}`;
}

function createProbeFailure(container: Container, type: "liveness" | "readiness" | "startup"): PodFailure | undefined {
  const probe = container[`${type}Probe`];
  return probe && {
    reason: "ProbeFailed",
    message: `container ${container.name} fails its ${type} probe (${describeProbe(probe, container)})`,
  };
}

/** Returns the termination that explains why the container is not running at `now`, or has just restarted. */
function findRecentExit({ state, lastState, ready }: ContainerStatus, now: number): Termination | undefined {
  if (!state?.running) return state?.terminated ?? lastState?.terminated;
  const runningMs = now - Date.parse(state.running.startedAt ?? "");
  return runningMs < (ready ? STABLE_AFTER_MS : MAX_EXIT_AGE_MS) ? lastState?.terminated : undefined;
}

async function diagnoseExit(
  pod: Pod,
  container: Container,
  { reason = "", exitCode, message }: Termination,
  options: PodDiagnosisOptions,
): Promise<PodFailure | undefined> {
  const subject = `container ${container.name}`;
  if (reason === "OOMKilled") {
    const limit = container.resources?.limits?.memory;
    return { reason, message: `${subject} is OOMKilled${limit ? ` at its memory limit of ${limit}` : ""}` };
  }
  if (START_REASONS.includes(reason)) {
    return { reason: "PodStartFailed", message: `${subject} cannot start: ${message}` };
  }
  const events = container.livenessProbe || container.startupProbe ? await options.listEvents(pod) : [];
  // Every such Event has the reason `Killing`. Only the kubelet's message identifies the probe.
  const killedBy = (["liveness", "startup"] as const).find((type) =>
    events.some(({ message }) => message?.startsWith(`Container ${container.name} failed ${type} probe`))
  );
  return (killedBy && createProbeFailure(container, killedBy)) ??
    { reason: "ContainerExited", message: `${subject} exits with code ${exitCode}` };
}

async function diagnoseContainer(
  pod: Pod,
  container: Container,
  status: ContainerStatus,
  options: PodDiagnosisOptions,
): Promise<PodFailure | undefined> {
  const { reason = "", message = reason } = status.state?.waiting ?? {};
  if (PULL_REASONS.includes(reason)) {
    // During the back-off, the kubelet puts a prefix before the error of the last pull.
    const cause = message.replace(/^Back-off pulling image "[^"]*": \w+: /, "");
    return { reason: "ImagePullFailed", message: `container ${container.name} cannot pull its image: ${cause}` };
  }
  if (CONFIG_REASONS.includes(reason)) {
    return { reason: "ContainerConfigInvalid", message: `container ${container.name} cannot start: ${message}` };
  }
  const exit = findRecentExit(status, options.now);
  const runsToCompletion = pod.spec?.restartPolicy !== "Always" ||
    (pod.spec.initContainers?.includes(container) && container.restartPolicy !== "Always");
  if (exit) {
    return exit.exitCode === 0 && runsToCompletion ? undefined : await diagnoseExit(pod, container, exit, options);
  }

  if (status.ready || !status.state?.running) return undefined;
  const type = status.started ? "readiness" : "startup";
  const { initialDelaySeconds = 0, periodSeconds = 0 } = container[`${type}Probe`] ?? {};
  const timeoutSeconds = Math.min(Math.max(periodSeconds + 1, PROBE_TIMEOUT_SECONDS.min), PROBE_TIMEOUT_SECONDS.max);
  const runningMs = options.now - Date.parse(status.state.running.startedAt ?? "");
  return runningMs >= (initialDelaySeconds + timeoutSeconds) * 1000 ? createProbeFailure(container, type) : undefined;
}

/** Diagnoses volume and sandbox failures of `pod`, which the kubelet reports only in Events. */
async function diagnoseSandbox(pod: Pod, options: PodDiagnosisOptions): Promise<PodFailure | undefined> {
  const { startTime = "", conditions = [], phase } = pod.status ?? {};
  const hasSandbox = conditions.some(({ type, status }) => type === "PodReadyToStartContainers" && status === "True");
  if (phase !== "Pending" || hasSandbox || !(options.now - Date.parse(startTime) >= SANDBOX_TIMEOUT_MS)) {
    return undefined;
  }
  const events = await options.listEvents(pod);
  const mount = events.findLast(({ reason = "" }) => MOUNT_REASONS.includes(reason));
  if (mount) return { reason: "VolumeMountFailed", message: `a pod cannot start: ${mount.message}` };
  // That Event's message has a new sandbox id at each attempt.
  return events.some(({ reason }) => reason === "FailedCreatePodSandBox")
    ? { reason: "PodStartFailed", message: "the node cannot create a pod's sandbox; see the pod's Events" }
    : undefined;
}

export async function diagnosePod(pod: Pod, options: PodDiagnosisOptions): Promise<PodFailure | undefined> {
  const { spec, status } = pod;
  const scheduling = status?.conditions?.find(({ type, status }) => type === "PodScheduled" && status === "False");
  if (scheduling?.message) {
    return { reason: "Unschedulable", message: `a pod cannot be scheduled: ${scheduling.message}` };
  }
  const statuses = [...status?.initContainerStatuses ?? [], ...status?.containerStatuses ?? []];
  let probeFailure: PodFailure | undefined;
  for (const container of [...spec?.initContainers ?? [], ...spec?.containers ?? []]) {
    const containerStatus = statuses.find(({ name }) => name === container.name);
    const failure = containerStatus && await diagnoseContainer(pod, container, containerStatus, options);
    // A probe may fail only because another container does not run.
    if (failure && failure.reason !== "ProbeFailed") return failure;
    probeFailure ??= failure;
  }
  return probeFailure ?? await diagnoseSandbox(pod, options);
}

/** The maximum number of pods whose Events are listed in one diagnosis of a workload. */
const MAX_EVENT_LISTS = 3;

/**
 * Resolves to the first failure among the `pods` of the newest revision. Failures of earlier revisions are obsolete.
 */
export async function diagnosePods(
  pods: readonly Pod[],
  options: PodDiagnosisOptions,
): Promise<PodFailure | undefined> {
  const sorted = pods.filter(({ metadata }) => !metadata.deletionTimestamp).sort(compareByCreationTime);
  const revisions = sorted.map((pod) => getRevisionLabel(pod)?.[1]);
  let eventListCount = 0;
  const limited: PodDiagnosisOptions = {
    now: options.now,
    listEvents: (pod) => ++eventListCount > MAX_EVENT_LISTS ? Promise.resolve([]) : options.listEvents(pod),
  };
  for (const pod of sorted.filter((_, index) => revisions[index] === revisions.at(-1))) {
    const failure = await diagnosePod(pod, limited);
    if (failure) return failure;
  }
}
