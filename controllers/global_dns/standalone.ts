/** Standalone mode: Portico manages the external-dns Deployment directly. */
import { Deployment, DNSEndpoint, getObjectKey, isAdoptable, type KubeObject } from "../../lib/kube/mod.ts";
import { type Child, type Execution, type ObjectPatch, toProblems } from "../../lib/mod.ts";
import { createFieldError } from "../../lib/schema/mod.ts";
import { isJsonEqual, quote } from "../../lib/util/mod.ts";
import { createNameConflictFailure, createTerminalFailure } from "./failures.ts";
import { getContainerArguments, getFlagValues } from "./flags.ts";
import { resolveIdentity } from "./identity.ts";
import type { Cache, GlobalDnsKind, Provider } from "./kinds.ts";
import type { WorkloadPlan, WorkloadRequest } from "./workload_plan.ts";
import { formatOwnerId, getAppName, getBindingName, getWorkloadName } from "./names.ts";
import type { Settings } from "./options.ts";
import { findConflictingProvider } from "./overlap.ts";
import { assertOwnerIdUnused } from "./owner_ids.ts";
import { findAppsByName, listSystemProjects } from "./rancher.ts";
import { buildArguments, buildWorkloadChildren, getOwnedDeployment, type Workload } from "./workload.ts";

const SYNC_POLICY_ARGUMENT = "--policy=sync";

/** Returns a plan with the objects that run external-dns. Throws `Failure` or `InvalidInput`. */
export async function planStandaloneWorkload(request: WorkloadRequest): Promise<WorkloadPlan> {
  const { provider, roles, settings, cache, execution } = request;
  const identity = await resolveIdentity(settings, cache, execution);
  const existing = cache.get(Deployment, { namespace: settings.namespace, name: getWorkloadName(provider.metadata) });
  const liveDeployment = existing && isOwnedOrAdoptable(request, Deployment, existing) ? existing : undefined;
  const liveArguments = getContainerArguments(liveDeployment);
  // external-dns exits if the CRD is missing. An existing `crd` source is never removed, because external-dns would
  // then delete the records of every DNSEndpoint.
  const readsDnsEndpoints = cache.isServed(DNSEndpoint) || getFlagValues(liveArguments, "source").includes("crd");
  const workload: Workload = { ...request, identity, readsDnsEndpoints, liveDeployment };
  const children = buildWorkloadChildren(workload, liveDeployment ? [] : roles);

  if (liveDeployment) assertTxtNamesUnchanged(request, liveArguments);
  assertNoRancherApp(request);
  assertOwnerIdUnused(formatOwnerId(identity.installId, provider.metadata), cache, liveDeployment);
  assertNoNameConflict(request, children);
  assertNoDomainConflict(request);
  return {
    children: [identity.configMap, ...children],
    // The binding for a previous source namespace is obsolete once the Deployment has the desired arguments.
    isObsolete: ({ metadata }) =>
      metadata.name === getBindingName(provider.metadata) && isJsonEqual(liveArguments, buildArguments(workload)),
    problems: identity.problems,
  };
}

/**
 * Returns a patch that changes the Deployment of `provider` from `sync` to `upsert-only`, if that policy now applies.
 * This is the only change that is made to a workload after a failure.
 */
export async function buildUpsertOnlyPatches(
  provider: Provider,
  settings: Settings,
  cache: Cache,
  execution: Execution,
): Promise<ObjectPatch[]> {
  const liveDeployment = getOwnedDeployment(provider, cache);
  if (
    settings.mode !== "standalone" || !liveDeployment ||
    !getContainerArguments(liveDeployment).includes(SYNC_POLICY_ARGUMENT)
  ) return [];
  const identity = await resolveIdentity(settings, cache, execution).catch((error) => void toProblems(error));
  if ((identity ?? settings).policy !== "upsert-only") return [];
  const containers = liveDeployment.spec?.template.spec?.containers.map((container) => (
    { ...container, args: container.args?.map((arg) => arg === SYNC_POLICY_ARGUMENT ? "--policy=upsert-only" : arg) }
  ));
  return [{ object: liveDeployment, patch: { spec: { template: { spec: { containers } } } } }];
}

/**
 * Throws `InvalidInput` if the spec changes the TXT record names in `liveArguments`. Adding a wildcard replacement is
 * allowed, because the vendors that need one could not store the TXT record without it.
 */
function assertTxtNamesUnchanged({ account }: WorkloadRequest, liveArguments: readonly string[]): void {
  for (
    const [key, flag] of [["txtPrefix", "txt-prefix"], ["txtWildcardReplacement", "txt-wildcard-replacement"]] as const
  ) {
    const desired = account.additional.flags[flag] ?? "";
    const [liveValue = ""] = getFlagValues(liveArguments, flag);
    if (desired === liveValue || (!liveValue && key !== "txtPrefix")) continue;
    const rule = `cannot change from ${quote(liveValue)} to ${quote(desired)}: ` +
      "the existing records would have no owner";
    throw createFieldError(`${account.path}.additionalOptions.${key}`, undefined, rule);
  }
}

/**
 * Throws a `Failure` if Rancher's App for `provider` still exists. A tenant's App of the same name is ignored, unless
 * there is no system project to distinguish them.
 */
function assertNoRancherApp({ provider, cache }: WorkloadRequest): void {
  const projects = listSystemProjects(cache);
  const app = findAppsByName(cache, getAppName(provider.metadata))
    .find(({ metadata: { namespace = "" } }) => projects.length === 0 || projects.includes(namespace));
  if (app) {
    throw createNameConflictFailure(
      app,
      "still exists, and its external-dns would delete the new records. Delete it first",
    );
  }
}

function isOwnedOrAdoptable({ provider, cache }: WorkloadRequest, kind: GlobalDnsKind, live: KubeObject): boolean {
  return isAdoptable(live, provider) ||
    cache.listOwned(kind).some(({ metadata }) => getObjectKey(metadata) === getObjectKey(live.metadata));
}

/**
 * Throws a `Failure` if a foreign object has the name of any of `children`. No child is written in that case, so that a
 * foreign Deployment cannot read the credential.
 */
function assertNoNameConflict(request: WorkloadRequest, children: readonly Child[]): void {
  for (const { kind, object } of children as readonly (Child & { kind: GlobalDnsKind })[]) {
    const live = request.cache.get(kind, object.metadata);
    if (live && !isOwnedOrAdoptable(request, kind, live)) throw createNameConflictFailure(live);
  }
}

function assertNoDomainConflict({ provider, account, cache }: WorkloadRequest): void {
  const conflictingProvider = findConflictingProvider(provider, cache);
  if (!conflictingProvider) return;
  const message =
    `spec.rootDomain is ${quote(account.rootDomain)}, which overlaps the domain of provider ${conflictingProvider}. ` +
    "Set excludeDomains or zoneIdFilters so that the domains do not overlap";
  throw createTerminalFailure("DomainConflict", message);
}
