/** Builds a provider's status, Events and CRD. */
import * as v from "valibot";
import { Deployment, formatObjectRef, getPendingRollout, type Manifest } from "../../lib/kube/mod.ts";
import type { EventMessage, Outcome, Progress } from "../../lib/mod.ts";
import { buildCrd, createKStatusEntries, optional } from "../../lib/schema/mod.ts";
import { getContainerArguments, getFlagValues } from "./flags.ts";
import { App, type Cache, Provider } from "./kinds.ts";
import { getAppName } from "./names.ts";
import { Spec } from "./schema.ts";
import { getOwnedDeployment } from "./workload.ts";

export interface Report {
  /** Returns the status without conditions. The runtime calls it after the writes. */
  getStatusFields(): object;
}

export async function buildCrds(): Promise<Manifest[]> {
  const ready = '.status.conditions[?(@.type=="Ready")]';
  return [
    await buildCrd(Provider, {
      description: "One DNS account, for which Portico runs external-dns",
      spec: Spec,
      status: v.object({
        ...createKStatusEntries(),
        ownerId: optional(v.string(), "The id in the TXT records of the names that this provider owns"),
        policy: optional(
          v.string(),
          "sync if external-dns deletes obsolete records, or else upsert-only",
        ),
      }),
      columns: [
        { name: "Domain", type: "string", jsonPath: ".spec.rootDomain" },
        { name: "Policy", type: "string", jsonPath: ".status.policy" },
        { name: "Ready", type: "string", jsonPath: `${ready}.status` },
        { name: "Reason", type: "string", jsonPath: `${ready}.reason` },
        { name: "Owner id", type: "string", jsonPath: ".status.ownerId", priority: 1 },
        { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
      ],
    }),
  ];
}

function getOwnedApp({ metadata: provider }: Provider, cache: Cache): App | undefined {
  return cache.listOwned(App).find(({ metadata }) => metadata.name === getAppName(provider));
}

export function getProgress(provider: Provider, cache: Cache): Progress {
  const createProgressing = (message: string): Progress => ({ state: "reconciling", reason: "Progressing", message });
  const createAvailable = (message: string): Progress => ({ state: "ready", reason: "Available", message });
  const [deployment, app] = [getOwnedDeployment(provider, cache), getOwnedApp(provider, cache)];
  if (app?.metadata.deletionTimestamp) {
    return createProgressing(`${formatObjectRef(app)} is being deleted, and will be recreated`);
  }
  if (!deployment) {
    return app
      ? createAvailable(`${formatObjectRef(app)} is up to date`)
      : createProgressing("The workload has not been created yet");
  }
  const pendingRollout = getPendingRollout(deployment);
  return pendingRollout
    ? { ...pendingRollout, reason: "Progressing" }
    : createAvailable(`${formatObjectRef(deployment)} is rolled out`);
}

/**
 * Returns the owner id and policy of the live workload. Call it after the writes, so that a provider with a rejected
 * spec still shows the values that are in effect.
 */
export function buildStatus(provider: Provider, cache: Cache): object {
  const answers = getOwnedApp(provider, cache)?.spec?.answers;
  const args = getContainerArguments(getOwnedDeployment(provider, cache));
  return {
    ownerId: getFlagValues(args, "txt-owner-id")[0] ?? answers?.txtOwnerId,
    policy: getFlagValues(args, "policy")[0] ?? answers?.policy,
  };
}

/**
 * Returns a Normal Event for each write of the Deployment or App. Rancher's CRD has no status, so these are the only
 * report of success there.
 */
export function buildEvents({ steps }: Outcome): EventMessage[] {
  const reasons: Readonly<Record<string, string>> = { created: "Created", updated: "Updated", deleted: "Deleted" };
  return steps.filter(({ kind }) => kind === Deployment.kind || kind === App.kind).flatMap(({ kind, name, result }) => {
    const reason = reasons[result];
    return reason ? [{ reason, message: `${reason} ${kind} ${name}` }] : [];
  });
}
