/** Runs one external-dns for each GlobalDnsProvider, as Rancher's Global DNS did. */
import type { KubeObject } from "../../lib/kube/mod.ts";
import {
  buildStandardStatus,
  type Child,
  type Context,
  defineWatch,
  Failure,
  invalid,
  missing,
  type Plan,
  source,
  toProblems,
} from "../../lib/mod.ts";
import { planAccess } from "./access.ts";
import { parseAccount } from "./account.ts";
import { planCatalogApp } from "./catalog.ts";
import { loadCredential } from "./credentials.ts";
import { App, Provider, RoleBinding } from "./kinds.ts";
import type { WorkloadPlan } from "./workload_plan.ts";
import { getAccessRoleProviderName, isProviderApp, isProviderWorkload } from "./names.ts";
import { options, validateOptions } from "./options.ts";
import { listOwnedSources, listPermissions, listReadSources } from "./sources.ts";
import { buildUpsertOnlyPatches, planStandaloneWorkload } from "./standalone.ts";
import { buildCrds, buildEvents, buildStatus, getProgress, type Report } from "./status.ts";
import { VENDORS } from "./vendors.ts";
import { READER_ROLE } from "./workload.ts";

export { links } from "./links.ts";

export const watch = defineWatch({
  name: "global-dns",
  summary: "A running external-dns for each GlobalDnsProvider (replaces Rancher's Global DNS)",
  options,
  validateOptions,
  for: source(Provider, {
    statusWritten: true,
    predicate({ metadata: { generation, annotations, finalizers, deletionTimestamp } }) {
      return [generation, annotations, finalizers, deletionTimestamp];
    },
  }),
  owns: listOwnedSources,
  reads: listReadSources,
  finalizer: "portico/global-dns",
  getStatuses: (provider, outcome, report: Report | undefined) => [
    buildStandardStatus(provider, outcome, report?.getStatusFields()),
  ],
  getEvents: (_report: Report, outcome) => buildEvents(outcome),
  install: {
    crds: buildCrds,
    permissions: listPermissions,
    objects: ({ mode }) => mode === "standalone" ? [READER_ROLE] : [],
  },
});

export async function reconcile(provider: Provider, context: Context<typeof watch>): Promise<Plan<Report>> {
  const { cache, options: { namespace } } = context;
  if (provider.metadata.namespace !== namespace) {
    return { problems: [invalid("WrongNamespace", `Providers are served only in namespace ${namespace}`)] };
  }
  const access = planAccess(provider, cache, cache.listOwned(RoleBinding));
  const workloadPlan = await planWorkload(provider, access.children, context)
    .catch((error) => planAfterFailure(error, provider, context));
  return {
    finalizer: workloadPlan.finalizer,
    patches: workloadPlan.patches,
    children: [...access.children, ...workloadPlan.children ?? []],
    prune: (child) =>
      getAccessRoleProviderName(child) === provider.metadata.name
        ? access.children.length > 0
        : workloadPlan.isObsolete?.(child) ?? false,
    problems: [...workloadPlan.problems ?? [], ...access.problems],
    report: { getStatusFields: () => buildStatus(provider, cache) },
    progress: () => getProgress(provider, cache),
    requeueAfter: workloadPlan.requeueAfter,
  };
}

async function planWorkload(
  provider: Provider,
  roles: readonly Child[],
  { cache, options: settings, execution }: Context<typeof watch>,
): Promise<WorkloadPlan> {
  const account = parseAccount(provider);
  if (!account) return planWorkloadRemoval(provider);
  const credential = await loadCredential(provider, account, cache);
  const request = { provider, account, credential: credential.value, roles, settings, cache, execution };
  const workloadPlan = settings.mode === "catalog" ? planCatalogApp(request) : await planStandaloneWorkload(request);
  return { ...workloadPlan, problems: [...account.problems, ...credential.problems, ...workloadPlan.problems ?? []] };
}

/** Returns a plan that reports `error` and leaves the workload unchanged, except for a change to `upsert-only`. */
async function planAfterFailure(
  error: unknown,
  provider: Provider,
  { options, cache, execution }: Context<typeof watch>,
): Promise<WorkloadPlan> {
  const problems = toProblems(error);
  const requeueAfter = error instanceof Failure && typeof error.retry === "number" ? error.retry : undefined;
  return { problems, patches: await buildUpsertOnlyPatches(provider, options, cache, execution), requeueAfter };
}

/** Returns a plan that deletes the workload of a provider with no vendor block. Its DNS records are not deleted. */
function planWorkloadRemoval({ metadata }: Provider): WorkloadPlan {
  const blocks = VENDORS.map(({ block }) => block).join(", ");
  return {
    problems: [missing("NoProviderConfig", `The spec has none of ${blocks}`)],
    finalizer: false,
    isObsolete: (child: KubeObject) =>
      child.kind === App.kind ? isProviderApp(child as App, metadata) : isProviderWorkload(child, metadata),
  };
}
