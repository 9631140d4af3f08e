/** Manages an IP policy at ngrok, with its rules, for each IPPolicy. */
import { formatObjectRef, getObjectKey } from "../../../lib/kube/mod.ts";
import { collectProblems, type Context, defineIndex, defineWatch, pending, source } from "../../../lib/mod.ts";
import { compareStrings } from "../../../lib/util/mod.ts";
import { type Collection, EDGES, ENDPOINTS, isPolicyId, POLICIES, type Policy, RULES } from "../api/resources.ts";
import { Domain, IPPolicy, ipPolicySpec, ipPolicyStatus, TLSEdge } from "../kinds.ts";
import { findOwnedItems } from "../ownership.ts";
import { buildPlan, type NgrokPlan } from "../plan.ts";
import type { BodyBuilder, Remote } from "../remote.ts";
import { findDeletionBlocker } from "../unknown_fields.ts";
import { buildCrds, sharedWatchSpec, upstreamController } from "../watch.ts";
import { type DesiredRule, getNormalizedCidr, getPolicySpec, planRuleChanges } from "./rules.ts";

/** Indexes the published TLSEdges by the `namespace/name` or ngrok id of each policy that they refer to. */
const publishedEdgesByPolicy = defineIndex(TLSEdge, ({ metadata, spec, status }: TLSEdge) => {
  if (!status?.id) return [];
  const entries = spec?.ipRestriction?.policies?.map((entry) => entry.trim()) ?? [];
  return entries.map((entry) => isPolicyId(entry) ? entry : `${metadata.namespace}/${entry.toLowerCase()}`);
});

export const watch = defineWatch({
  ...sharedWatchSpec,
  for: source(IPPolicy, { statusWritten: true }),
  reads: () => [source(TLSEdge, { optional: true }), source(Domain, { optional: true })],
  upstream: { ...upstreamController, metricsName: "ippolicy", eventSource: "ip-policy-controller" },
  install: {
    crds: () =>
      buildCrds(IPPolicy, {
        description: "Address ranges that ngrok allows or denies",
        spec: ipPolicySpec,
        status: ipPolicyStatus,
        columns: {},
      }),
  },
});

export function reconcile(policy: IPPolicy, context: Context<typeof watch>): Promise<NgrokPlan> {
  return buildPlan(policy, context, async (remote) => {
    const spec = collectProblems(remote.problems, () => getPolicySpec(policy));
    if (!spec) return;
    await remote.loadCollections(POLICIES, RULES);

    const name = getObjectKey(policy.metadata);
    const duplicates = findOwnedItems(remote, POLICIES);
    const live = duplicates.pop();
    const buildBody: BodyBuilder = () => ({ ...spec.descriptiveFields });
    syncRules(remote, live ?? remote.create(POLICIES, name, buildBody), spec.rules);
    if (live) {
      remote.update(POLICIES, name, live, buildBody);
      remote.rejectionHandlers.push(() => revokeAllowRules(remote, live, spec.rules));
    }
    await removeUnusedPolicies(remote, duplicates);
    return { finalizer: true, getStatusFields: () => buildStatus(remote, spec.rules) };
  });
}

export function finalize(policy: IPPolicy, context: Context<typeof watch>): Promise<NgrokPlan> {
  return buildPlan(policy, context, async (remote) => {
    await remote.loadCollections(POLICIES, RULES);
    const owned = findOwnedItems(remote, POLICIES);
    if (owned.length === 0) return;
    const blocker = findDeletionBlocker(policy);
    if (blocker) {
      remote.problems.push(blocker);
      return { finalizer: true };
    }
    const references = [getObjectKey(policy.metadata), ...owned.map(({ id }) => id)];
    const [referencingEdge] = references.flatMap((reference) => context.cache.find(publishedEdgesByPolicy, reference))
      .map(formatObjectRef).sort();
    if (!referencingEdge && await removeUnusedPolicies(remote, owned)) return;
    const dependent = referencingEdge ?? "An endpoint or edge at ngrok";
    const message = `${dependent} still uses this policy, so its deletion is deferred`;
    remote.problems.push(pending("InUse", message));
    return { finalizer: true };
  });
}

const formatRuleName = ({ owner }: Remote, cidr: string): string => `${getObjectKey(owner.metadata)} ${cidr}`;

function syncRules(remote: Remote, policy: { readonly id: string }, desired: readonly DesiredRule[]): void {
  const live = remote.find(RULES, policy.id);
  for (const change of planRuleChanges(desired, live)) {
    if (change.verb === "delete") {
      remote.remove(RULES, formatRuleName(remote, change.live.cidr), change.live);
    } else {
      remote.create(RULES, formatRuleName(remote, change.desired.cidr), () => ({
        ip_policy_id: policy.id,
        ...change.desired,
      }));
    }
  }
  const liveByRange = new Map(live.map((rule) => [getNormalizedCidr(rule), rule]));
  for (const { cidr, action, ...buildBody } of desired) {
    const rule = liveByRange.get(cidr);
    if (rule?.action === action) remote.update(RULES, formatRuleName(remote, cidr), rule, () => buildBody);
  }
}

/**
 * Plans to delete the allow rules of `policy` that are not in `desired`. A rejected new rule, for example because of a
 * quota, must not block revocation.
 */
function revokeAllowRules(remote: Remote, policy: Policy, desired: readonly DesiredRule[]): void {
  for (const change of planRuleChanges(desired, remote.find(RULES, policy.id))) {
    if (change.verb === "delete" && change.live.action === "allow") {
      remote.remove(RULES, formatRuleName(remote, change.live.cidr), change.live);
    }
  }
}

/**
 * Plans to delete the unused `policies`, and returns whether all were unused. ngrok does not document what happens to
 * endpoints and rules when their policy is deleted, so a policy in use is kept and rules are deleted first.
 */
async function removeUnusedPolicies(remote: Remote, policies: readonly Policy[]): Promise<boolean> {
  if (policies.length === 0) return true;
  const referencingCollection: Collection = remote.context.options.ngrokApi === "edges" ? EDGES : ENDPOINTS;
  await remote.loadCollections(referencingCollection);
  const unused = policies.filter(({ id }) => remote.find(referencingCollection, id).length === 0);
  for (const policy of unused) {
    syncRules(remote, policy, []);
    remote.remove(POLICIES, getObjectKey(remote.owner.metadata), policy);
  }
  return unused.length === policies.length;
}

/** Returns the status. Clients may use a new id immediately, so it is omitted until the rules match `desired`. */
function buildStatus(remote: Remote, desired: readonly DesiredRule[]): NonNullable<IPPolicy["status"]> {
  const id = findOwnedItems(remote, POLICIES).at(-1)?.id;
  const live = id ? remote.find(RULES, id) : [];
  if (id !== remote.owner.status?.id && planRuleChanges(desired, live).length > 0) return {};
  const rules = live.map(({ id, cidr, action }) => ({ id, cidr, action })).sort((a, b) =>
    compareStrings(a.cidr, b.cidr)
  );
  return { id, rules: rules.length > 0 ? rules : undefined };
}
