/**
 * Plans the Service, so that requests reach a ready pod at every step of a change of ports or an adoption.
 *
 * Routers and kube-proxy read the Service, its EndpointSlices and the routes through separate watches. So each step
 * leaves every combination of the previous and the next state valid, and lasts at least `STEP_MS`:
 *
 * - The target is a name or a number that is right for both the old and the new pods. If there is none, the Service
 *   cuts over: it selects the old pods until new ones are ready, and the workload keeps the old pods until then.
 * - A new port number is added under a second name. The two numbers then swap names, which moves the routes, and the
 *   old number is removed last.
 *
 * The state is in the Service's annotations.
 */
import type * as k8s from "@kubernetes/client-node";
import * as v from "valibot";
import {
  formatSelector,
  getPendingRollout,
  getRevisionLabel,
  getTimestamp,
  isPodReady,
  matchesLabels,
  Pod,
  type StringMap,
  type Wire,
} from "../../../lib/kube/mod.ts";
import { type Problem, type Reader, warning } from "../../../lib/mod.ts";
import { portNumber } from "../../../lib/schema/mod.ts";
import { isJsonEqual, toCanonicalJson } from "../../../lib/util/mod.ts";
import { isForeign } from "../compat/adoption.ts";
import { listPods } from "../inputs/pods.ts";
import {
  getTargetPort,
  hasPorticoDefaults,
  type ParsedApplication,
  type ServicePlan,
  type TargetPort,
  type Workload,
} from "../resources/application/model.ts";
import { readJsonAnnotation } from "../resources/json_annotation.ts";
import { APP_LABEL } from "../resources/metadata.ts";
import {
  findMainPort,
  getAppProtocol,
  readPodPorts,
  type ServicePort,
  TRANSITION_ANNOTATION,
} from "../resources/network/service_ports.ts";
import { resolveAdoptedPorts, resolvePort } from "./adopted_ports.ts";

/** Well above the 2 s by which Traefik delays a change of its configuration. */
const STEP_MS = 5000;
/** A cutover waits this long after the first new pod is ready, for the others. */
const CUTOVER_TIMEOUT_MS = 10_000;
const POLL_INTERVAL_MS = 2000;

const backendSchema = v.object({
  selector: v.record(v.string(), v.string()),
  targetPort: v.union([v.string(), portNumber]),
});
const transitionSchema = v.object({
  changedAt: v.string(),
  /** The port number that is being added or removed. */
  secondPort: v.optional(portNumber),
  /** How the old pods are reached, if the Service cuts over. */
  oldBackend: v.optional(backendSchema),
});

type Backend = v.InferOutput<typeof backendSchema>;
type PodSpec = Wire<k8s.V1PodSpec>;

interface Transition {
  readonly app: ParsedApplication;
  readonly workload: Workload;
  readonly target: TargetPort;
  /** What the Service selects now. */
  readonly backend: Backend;
  readonly cache: Reader<typeof Pod>;
}

function isNewPod({ app, target }: Transition, { metadata, spec }: Pod): boolean {
  return metadata.labels?.app === app.app && resolvePort(target.name, spec) === target.port;
}

function listOwnPods({ app, workload, cache }: Transition): Promise<Pod[]> {
  return listPods(cache, app.namespace, workload.selector.matchLabels);
}

/** Terminating pods count, since they serve until their drain period ends. */
async function areOldPodsGone(transition: Transition): Promise<boolean> {
  const { app: { live }, workload } = transition;
  if (!live || workload.isTemplateChanged || getPendingRollout(live)) return false;
  const isFinished = ({ status }: Pod): boolean => status?.phase === "Failed" || status?.phase === "Succeeded";
  return (await listOwnPods(transition)).every((pod) => isFinished(pod) || isNewPod(transition, pod));
}

/** A target that leads to the right port in both the workload's present pods and its next ones. */
function findSharedTarget({ app, workload, target, backend }: Transition): string | number | undefined {
  const livePod: PodSpec | undefined = app.live?.spec?.template.spec;
  return [backend.targetPort, target.name, target.port].find((candidate) =>
    resolvePort(candidate, workload.template.spec) === target.port &&
    resolvePort(candidate, livePod) === resolvePort(backend.targetPort, livePod)
  );
}

/** Resolves to `undefined` if the pods cannot be listed, or if the Service has endpoints in place of a selector. */
async function listReadyPods({ app, cache }: Transition, selector: StringMap): Promise<Pod[] | undefined> {
  const labelSelector = formatSelector(selector);
  return (labelSelector ? await cache.query(Pod, { namespace: app.namespace, labelSelector }) : undefined)?.filter(
    isPodReady,
  );
}

/** The new pods may have every label of the selector, so it is narrowed to the revision of the pods that serve now. */
async function pinOldBackend(transition: Transition): Promise<Backend | undefined> {
  const { backend } = transition;
  const pods = await listReadyPods(transition, backend.selector);
  if (pods?.length === 0) return undefined;
  const revision = Object.fromEntries(
    (pods?.slice(0, 1) ?? []).map(getRevisionLabel).filter((label) => label !== undefined),
  );
  const isShared = pods?.every(({ metadata }) => matchesLabels(revision, metadata.labels));
  return { ...backend, selector: { ...backend.selector, ...isShared && revision } };
}

async function chooseCutoverBackend(transition: Transition, oldBackend: Backend): Promise<Backend> {
  const { app, workload, target, backend } = transition;
  const appLabel = workload.template.metadata?.labels?.[APP_LABEL];
  const selector = { app: app.app, ...appLabel && { [APP_LABEL]: appLabel } };
  const newPods = (await listReadyPods(transition, selector))?.filter((pod) => isNewPod(transition, pod)) ?? [];
  const hasTimedOut = newPods.some(({ status }) => {
    const readySince = status?.conditions?.find(({ type }) => type === "Ready")?.lastTransitionTime ?? "";
    return Date.now() - Date.parse(readySince) > CUTOVER_TIMEOUT_MS;
  });
  const hasCutOver = !isJsonEqual(backend, oldBackend) && isJsonEqual(backend.selector, selector) &&
    backend.targetPort === target.name;
  const canServe = newPods.length > 0 &&
    (hasCutOver || hasTimedOut || newPods.length >= (app.live?.spec?.replicas ?? 1));
  const usesNewPods = canServe || (await listReadyPods(transition, oldBackend.selector))?.length === 0;
  return usesNewPods ? { selector, targetPort: target.name } : oldBackend;
}

interface PortNumbers {
  readonly port: number;
  readonly secondPort: number | undefined;
}

/** Returns the Service's port numbers after the next step towards `desired`. */
export function advancePortNumbers(
  live: PortNumbers,
  desired: number,
  isStepOver: boolean,
  areOldPodsGone: boolean,
): PortNumbers {
  const { port, secondPort } = live;
  if (desired !== port && desired !== secondPort) {
    return secondPort === undefined || isStepOver ? { port, secondPort: desired } : live;
  }
  if (!isStepOver || !areOldPodsGone) return live;
  return desired === port ? { port, secondPort: undefined } : { port: desired, secondPort: port };
}

function checkAppProtocol({ spec, live, liveService }: ParsedApplication, { appProtocol }: ServicePort): Problem[] {
  const desired = getAppProtocol(spec.port ?? 0, spec.appProtocol);
  if (!appProtocol || appProtocol === desired || !live?.status?.readyReplicas || !liveService) return [];
  const message = `spec.appProtocol changes from ${appProtocol} to ${desired}. A Service port has one protocol, so ` +
    "requests to the old pods may fail until those are replaced";
  return [warning("AppProtocolChanged", message)];
}

/** Resolves to `undefined` for a worker. Pods are read only during a transition. */
export async function planService(
  app: ParsedApplication,
  workload: Workload,
  cache: Reader<typeof Pod>,
): Promise<ServicePlan | undefined> {
  const { spec, live, liveService } = app;
  const target = getTargetPort(app);
  if (!target || spec.port === undefined) return undefined;
  const adopted = resolveAdoptedPorts(app, target);
  const desiredPort = spec.servicePort ?? adopted?.main.port ?? spec.port;
  const isAdoption = liveService !== undefined && isForeign(liveService, app.object);
  const livePort = isAdoption
    ? liveService.spec?.ports?.find(({ name }) => name === adopted?.main.name)
    : findMainPort(liveService);
  const final: ServicePlan = {
    adopted,
    selector: { app: app.app },
    targetPort: hasPorticoDefaults(workload) ? target.name : target.port,
    port: desiredPort,
    podPorts: [target.port],
    warnings: livePort ? checkAppProtocol(app, livePort) : [],
  };
  if (!livePort || (livePort.protocol ?? "TCP") !== target.protocol) return final;

  const record = readJsonAnnotation(liveService, TRANSITION_ANNOTATION, transitionSchema);
  const backend = { selector: liveService?.spec?.selector ?? {}, targetPort: livePort.targetPort ?? livePort.port };
  const livePod = live?.spec?.template.spec;
  const livePodPorts = readPodPorts(liveService) ?? [resolvePort(backend.targetPort, livePod) ?? target.port];
  const isCompatible = livePort.port === desiredPort && isJsonEqual(livePodPorts, final.podPorts) &&
    resolvePort(final.targetPort, livePod) === target.port;
  const needsCutover = isAdoption || app.isAdopting;
  if (!needsCutover && !record?.oldBackend && (!live?.status?.readyReplicas || (isCompatible && !record))) return final;

  const transition = { app, workload, target, backend, cache };
  const sharedTarget = findSharedTarget(transition);
  const startsCutover = !record?.oldBackend && (needsCutover || sharedTarget === undefined);
  const oldBackend = startsCutover ? await pinOldBackend(transition) : record?.oldBackend;
  if (startsCutover && !oldBackend) return final;
  const isOver = await areOldPodsGone(transition);
  const next = oldBackend
    ? await chooseCutoverBackend(transition, oldBackend)
    : { selector: final.selector, targetPort: sharedTarget ?? target.name };
  const liveNumbers = { port: livePort.port, secondPort: record?.secondPort };
  const isStepOver = !(Date.now() - Date.parse(record?.changedAt ?? "") < STEP_MS);
  const numbers = advancePortNumbers(liveNumbers, desiredPort, isStepOver, isOver);
  if (isOver && isStepOver && numbers.port === desiredPort && numbers.secondPort === undefined) return final;

  const isUnchanged = record && isJsonEqual([next, numbers], [backend, liveNumbers]);
  const changedAt = isUnchanged ? record.changedAt : getTimestamp();
  return {
    ...final,
    ...next,
    ...numbers,
    podPorts: [...new Set([...livePodPorts, target.port])].sort((a, b) => a - b),
    transition: {
      annotation: toCanonicalJson({ changedAt, secondPort: numbers.secondPort, oldBackend }),
      keepsOldPods: oldBackend !== undefined && (isJsonEqual(next, oldBackend) || !isUnchanged || !isStepOver),
      requeueAfter: POLL_INTERVAL_MS,
    },
  };
}
