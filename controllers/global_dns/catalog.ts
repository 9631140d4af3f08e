/** Catalog mode: manages the App from which Rancher installs external-dns. Rancher's launcher may also write it. */
import type { StringMap } from "../../lib/kube/mod.ts";
import { type Child, child, type Failure, type ObjectPatch } from "../../lib/mod.ts";
import { createFieldError } from "../../lib/schema/mod.ts";
import { getOwn, isRecord, type JsonRecord, omitIfEmpty } from "../../lib/util/mod.ts";
import { createMissingInputFailure, createNameConflictFailure } from "./failures.ts";
import { getConfiguredInstallId } from "./identity.ts";
import { App } from "./kinds.ts";
import type { WorkloadPlan, WorkloadRequest } from "./workload_plan.ts";
import { formatOwnerId, getAppName, isProviderApp, isProviderReference, PROVIDER_UID } from "./names.ts";
import { assertOwnerIdUnused } from "./owner_ids.ts";
import {
  CATALOG_ID,
  CREATOR,
  findUsersByPrincipal,
  getSetting,
  INSTALL_UUID,
  listSystemProjects,
  LOCAL_CLUSTER,
  SYSTEM_PROJECT,
} from "./rancher.ts";
import { normalizeDomain } from "./schema.ts";
import { VENDORS } from "./vendors.ts";

const MANAGED_ANSWERS = "portico/managed-answers";
const DEFAULT_CATALOG_ID = "catalog://?catalog=system-library&template=rancher-external-dns&version=0.0.1";
const SYSTEM_PRINCIPAL = `system://${LOCAL_CLUSTER}`;
const DOMAIN_FILTER = "domainFilters[0]";
/** The answer keys that any launcher may have written. They are deleted when they become obsolete. */
const LAUNCHER_KEYS = [DOMAIN_FILTER, ...VENDORS.flatMap((vendor) => Object.keys(vendor.buildAnswers({}, "")))];

/** Returns a plan that creates the provider's App or patches the existing one. Throws `Failure` or `InvalidInput`. */
export function planCatalogApp(request: WorkloadRequest): WorkloadPlan {
  const { provider, cache } = request;
  const answers = buildAnswers(request);
  const projects = listSystemProjects(cache);
  const [project] = projects;
  if (!project) {
    throw createNotReadyFailure(`No Project in namespace ${LOCAL_CLUSTER} has the label ${SYSTEM_PROJECT}=true`);
  }
  // Rancher used an arbitrary system project if there were several, so all of them are searched.
  const [app] = projects.flatMap((namespace) =>
    cache.get(App, { namespace, name: getAppName(provider.metadata) }) ?? []
  );
  if (!app) return { finalizer: true, children: [buildApp(request, project, answers)] };
  if (!isProviderApp(app, provider.metadata)) throw createNameConflictFailure(app);
  return { finalizer: true, patches: buildAppPatches(request, app, answers) };
}

function createNotReadyFailure(message: string): Failure {
  return createMissingInputFailure("RancherNotReady", message);
}

/** Returns the desired chart answers except `txtOwnerId`, which is set only once. Throws `InvalidInput`. */
function buildAnswers({ account, credential }: WorkloadRequest): StringMap {
  const { vendor, config, path, rootDomain, additional } = account;
  const missingField = vendor.requiredChartFields?.find((field) => !config[field]);
  if (missingField) throw createFieldError(`${path}.${missingField}`, undefined, "is required in catalog mode");
  const [unsupportedKey] = additional.standaloneOnly;
  if (unsupportedKey) {
    throw createFieldError(`${path}.additionalOptions.${unsupportedKey}`, undefined, "is not allowed in catalog mode");
  }
  const answers = Object.entries({
    ...additional.answers,
    "provider": vendor.provider,
    "rbac.create": "true",
    "policy": "sync",
    [DOMAIN_FILTER]: rootDomain || undefined,
    ...vendor.buildAnswers(config, credential),
  }).filter((entry): entry is [string, string] => entry[1] !== undefined);
  // Rancher versions before 2.3 join the answers with commas and do not escape them.
  const [unsafeKey] = answers.find(([, value]) => /[,\\]/.test(value)) ?? [];
  if (unsafeKey) {
    throw createFieldError(
      path,
      undefined,
      `sets the answer ${unsafeKey} to a value with a comma or a backslash, which could set other chart values`,
    );
  }
  return Object.fromEntries(answers);
}

function createOwnerId({ provider, settings, cache }: WorkloadRequest): string {
  const installId = getConfiguredInstallId(settings, cache);
  if (!installId) {
    throw createNotReadyFailure(`Rancher's setting ${INSTALL_UUID} is empty, and the owner id is derived from it`);
  }
  return formatOwnerId(installId, provider.metadata);
}

function buildTrackingMetadata(
  { provider }: WorkloadRequest,
  answers: StringMap,
): { labels: StringMap; annotations: StringMap } {
  return {
    labels: { [PROVIDER_UID]: provider.metadata.uid },
    annotations: { [MANAGED_ANSWERS]: Object.keys(answers).sort().join(",") },
  };
}

function buildApp(request: WorkloadRequest, project: string, answers: StringMap): Child {
  const { provider, roles, settings, cache } = request;
  const txtOwnerId = createOwnerId(request);
  assertOwnerIdUnused(txtOwnerId, cache);
  const [creator] = findUsersByPrincipal(cache, SYSTEM_PRINCIPAL);
  if (!creator) {
    throw createNotReadyFailure(`No User has the principal ${SYSTEM_PRINCIPAL}, as whom the App is installed`);
  }
  const { labels, annotations } = buildTrackingMetadata(request, answers);
  return child(
    App,
    {
      metadata: {
        namespace: project,
        name: getAppName(provider.metadata),
        labels,
        annotations: { ...annotations, [CREATOR]: creator },
      },
      spec: {
        projectName: `${LOCAL_CLUSTER}:${project}`,
        targetNamespace: settings.namespace,
        externalId: settings.catalogId ?? getSetting(cache, CATALOG_ID) ?? DEFAULT_CATALOG_ID,
        answers: { ...answers, txtOwnerId },
      },
    },
    { after: roles },
  );
}

/**
 * Returns a merge patch that changes the answers of `app` to `desired`. Values that Rancher's launcher would
 * immediately restore are not treated as differences.
 */
function diffAnswers(request: WorkloadRequest, app: App, desired: StringMap): JsonRecord {
  const liveAnswers = isRecord(app.spec?.answers) ? app.spec.answers : {};
  const managedKeys = new Set(app.metadata.annotations?.[MANAGED_ANSWERS]?.split(","));
  const { defaultAnswers } = request.account.vendor;
  const isDefault = (key: string): boolean =>
    getOwn(defaultAnswers, key) !== undefined && [getOwn(defaultAnswers, key), ""].includes(liveAnswers[key]);
  const isUpToDate = (key: string, value: string): boolean =>
    (key === DOMAIN_FILTER ? normalizeDomain(String(liveAnswers[key] ?? "")) : liveAnswers[key]) === value;
  const obsoleteKeys = Object.keys(liveAnswers).filter((key) =>
    key !== "txtOwnerId" && !Object.hasOwn(desired, key) &&
    (managedKeys.has(key) || (LAUNCHER_KEYS.includes(key) && !isDefault(key)))
  );
  return Object.fromEntries([
    ...obsoleteKeys.map((key) => [key, null]),
    ...Object.entries(desired).filter(([key, value]) => !isUpToDate(key, value)),
    ...liveAnswers.txtOwnerId ? [] : [["txtOwnerId", createOwnerId(request)]],
  ]);
}

function buildAppPatches(request: WorkloadRequest, app: App, desired: StringMap): ObjectPatch[] {
  const answers = omitIfEmpty(diffAnswers(request, app, desired));
  // Owner references to the provider are removed, because the garbage collector deletes an object whose owner is in
  // another namespace.
  const { ownerReferences = [] } = app.metadata;
  const retainedReferences = ownerReferences.filter((reference) => !isProviderReference(reference));
  const ownerReferencesPatch = retainedReferences.length < ownerReferences.length &&
    { ownerReferences: omitIfEmpty(retainedReferences) ?? null };
  if (!answers && !ownerReferencesPatch) return [];
  const metadata = { ...buildTrackingMetadata(request, desired), ...ownerReferencesPatch };
  return [{ object: app, patch: { metadata, ...answers && { spec: { answers } } } }];
}
