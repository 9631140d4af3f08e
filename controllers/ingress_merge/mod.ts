/** Merges many Ingresses into a few, to reduce the number of load balancers. Compatible with tsuru's ingress-merge. */
import { useHostOwnership } from "../../lib/host_ownership/mod.ts";
import { ConfigMap, Ingress, isSuspended } from "../../lib/kube/mod.ts";
import {
  child,
  type Context,
  defineWatch,
  type Group,
  guardDeletions,
  ownedSource,
  type Plan,
  source,
  type StatusUpdate,
} from "../../lib/mod.ts";
import { admitSources } from "./admission.ts";
import { CONFIG, getAnnotation } from "./annotations.ts";
import { DanglingReferences, GARBAGE_COLLECTOR_DELAY_MS } from "./dangling_references.ts";
import { registerGauges } from "./gauges.ts";
import { readGroup } from "./group.ts";
import { hostRules, reserveSourceHosts } from "./hosts.ts";
import { IgnoreHistory } from "./ignore_history.ts";
import { isReadOnly, type MembershipHistory, recordMembership, resolveMembership } from "./membership.ts";
import { createBucketFactory } from "./names.ts";
import { options } from "./options.ts";
import { OrphanedSources } from "./orphans.ts";
import { assignToBuckets } from "./placement.ts";
import { buildResult } from "./result.ts";
import { isSource } from "./source.ts";
import { buildSourceStatuses } from "./status.ts";
import { createChildPolicy, getSourceReferences, isUnclaimed } from "./takeover.ts";
import { reportAbandoned, reportGroupProblems, reportOrphans } from "./warnings.ts";

export { links } from "./trace.ts";

interface Report {
  /** The statuses of the group's sources. */
  readonly statuses: readonly StatusUpdate[];
  /** The object that gets the Events of failed writes. Undefined while the group is frozen. */
  readonly eventSubject?: ConfigMap | undefined;
}

export const watch = defineWatch({
  name: "ingress-merge",
  summary: "Many Ingresses merged into a few load balancers (replaces ingress-merge)",
  options,
  for: source(Ingress, { statusWritten: true }),
  // The sources that name no ConfigMap form the group "", whose reconcile only reports them.
  groupBy(ingress, { ingressClass }) {
    if (isUnclaimed(ingress)) return [ingress.metadata.name];
    return isSource(ingress, ingressClass) ? [getAnnotation(ingress, CONFIG) ?? ""] : [];
  },
  owns: ({ ingressClass }) => [ownedSource(Ingress, {}, createChildPolicy(ingressClass))],
  reads: () => [ConfigMap],
  service({ ingressClass, ingressWatchIgnore }, context): MembershipHistory {
    registerGauges(context, ingressClass);
    const orphaned = new OrphanedSources();
    context.observe(Ingress, (ingress) => orphaned.recordVersion(ingress));
    return {
      ignored: new IgnoreHistory(ingressWatchIgnore),
      dangling: new DanglingReferences(context.execution),
      orphaned,
    };
  },
  uses: { hosts: useHostOwnership(hostRules) },
  getStatuses: (_group, _outcome, report: Report | undefined) => report?.statuses ?? [],
  getEventSubject: (report: Report) => report.eventSubject,
  upstream: { ignoredFlags: ["--apiserver <url>"], metricsName: "ingress", images: ["ingress-merge"] },
});

export async function reconcile(
  { namespace, name, members }: Group<Ingress>,
  context: Context<typeof watch>,
): Promise<Plan<Report>> {
  const { cache, options: settings } = context;
  const group = await readGroup(namespace, name, cache, settings);
  const { configMap, config } = group;
  if (configMap && isSuspended(configMap)) return {};

  const membership = resolveMembership(group, members.filter((member) => !isUnclaimed(member)), context);
  recordMembership(membership, context.service);
  const filtered = reserveSourceHosts(membership.buckets, membership.candidates, context.hosts);
  const statuses = buildSourceStatuses(membership.buckets, filtered.rejected);
  const problems = [
    ...group.problems,
    ...membership.problems,
    ...filtered.problems,
    ...reportOrphans(group),
    ...reportAbandoned(members.filter(isUnclaimed), cache, settings.ingressClass),
  ];
  if (!config) return { report: { statuses }, problems };

  const isTaken = (name: string): boolean => cache.get(Ingress, { namespace, name }) !== undefined;
  const createBucket = createBucketFactory(name, settings.ingressMaxSlots, isTaken, group.firstName);
  const admitted = admitSources(filtered.buckets, filtered.candidates, config);
  const placement = assignToBuckets(admitted.buckets, admitted.candidates, createBucket);
  const writable = placement.buckets.filter((bucket) => !isReadOnly(bucket));
  const merged = writable.flatMap((bucket) => buildResult(bucket, config, group, settings.ingressClass) ?? []);
  const nonEmpty = new Set(merged.map(({ bucket }) => bucket));
  const emptied = writable.flatMap((bucket) => nonEmpty.has(bucket) ? [] : bucket.live ?? []);
  return {
    children: merged.map(({ result }) => child(Ingress, result)),
    prune: (result) => emptied.some(({ metadata }) => metadata.uid === result.metadata.uid),
    preconditions: [
      guardDeletions(ConfigMap, { namespace, name }),
      ...emptied.flatMap(getSourceReferences).map(({ name }) => guardDeletions(Ingress, { namespace, name })),
    ],
    report: { statuses, eventSubject: configMap },
    problems: [
      ...problems,
      ...admitted.problems,
      ...reportGroupProblems(group, placement, merged, settings.ingressClass),
    ],
    requeueAfter: merged.some(({ bucket }) => bucket.dangling?.length) ? GARBAGE_COLLECTOR_DELAY_MS : undefined,
  };
}
