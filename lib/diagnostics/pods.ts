/** Finds why the pods of a Service fail, and quotes the component that rejected or stopped them. */
import { type ClusterReader, formatDescribeCommand, type TraceNode, traceNode } from "../contract/tracing.ts";
import { CoreEvent, Deployment, Pod, type Service, StatefulSet } from "../kube/kinds.ts";
import { formatObjectRef, type KubeObject, type StringMap } from "../kube/objects.ts";
import { diagnosePods } from "../kube/pod_failures.ts";
import { getPendingRollout } from "../kube/rollout.ts";
import { formatSelector, matchesLabels } from "../kube/selectors.ts";

async function listEvents(reader: ClusterReader, { metadata: { namespace, uid } }: KubeObject): Promise<CoreEvent[]> {
  return (await reader.list(CoreEvent, namespace)).filter(({ involvedObject }) => involvedObject.uid === uid);
}

/**
 * Resolves to the message with which admission rejects the pods of `workload`. A StatefulSet reports it in an Event
 * instead of a condition.
 */
async function findRejection(reader: ClusterReader, workload: Deployment | StatefulSet): Promise<string | undefined> {
  if (workload.kind === "Deployment") {
    return workload.status?.conditions?.find(({ type, status }) => type === "ReplicaFailure" && status === "True")
      ?.message;
  }
  const events = workload.status?.replicas ? [] : await listEvents(reader, workload);
  return events.findLast(({ reason }) => reason === "FailedCreate")?.message;
}

/**
 * Resolves to a broken node for the first pod failure of `service`. If `hasReadyPods` is set, pods are read only while
 * one of its workloads has not rolled out.
 */
export async function findPodFailure(
  reader: ClusterReader,
  service: Service,
  hasReadyPods: boolean,
): Promise<TraceNode | undefined> {
  const { metadata: { namespace }, spec: { selector } = {} } = service;
  const isSelected = (labels: StringMap | undefined): boolean => matchesLabels(selector, labels);
  const workloads = [...await reader.list(Deployment, namespace), ...await reader.list(StatefulSet, namespace)]
    .filter((workload) => isSelected(workload.spec?.template.metadata?.labels) && getPendingRollout(workload));
  if (hasReadyPods && workloads.length === 0) return undefined;
  for (const workload of workloads) {
    const rejection = await findRejection(reader, workload);
    if (rejection) {
      return traceNode.broken(formatObjectRef(workload), rejection, `See why: ${formatDescribeCommand(workload)}`);
    }
  }
  const pods = (await reader.list(Pod, namespace)).filter(({ metadata }) => isSelected(metadata.labels));
  const failure = await diagnosePods(pods, { now: Date.now(), listEvents: (pod) => listEvents(reader, pod) });
  const remediation = `See why: kubectl -n ${namespace} describe pods -l ${formatSelector(selector)}`;
  return failure && traceNode.broken("Pods", `${failure.reason}: ${failure.message}`, remediation);
}
