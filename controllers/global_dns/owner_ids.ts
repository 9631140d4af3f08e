/** Detects duplicate TXT owner ids. Two external-dns instances with the same id delete each other's records. */
import { compareByCreationTime, Deployment } from "../../lib/kube/mod.ts";
import { defineIndex } from "../../lib/mod.ts";
import { createNameConflictFailure } from "./failures.ts";
import { getContainerArguments, getFlagValues } from "./flags.ts";
import type { Cache } from "./kinds.ts";

const deploymentsByOwnerId = defineIndex(Deployment, (deployment: Deployment) => {
  const variables = deployment.spec?.template.spec?.containers.flatMap(({ env = [] }) => env) ?? [];
  return [
    ...getFlagValues(getContainerArguments(deployment), "txt-owner-id"),
    ...variables.flatMap(({ name, value }) => name === "EXTERNAL_DNS_TXT_OWNER_ID" && value ? [value] : []),
  ];
});

/** Throws a `Failure` if a Deployment other than `ownDeployment` uses `ownerId`. */
export function assertOwnerIdUnused(ownerId: string, cache: Cache, ownDeployment?: Deployment): void {
  const deployments = cache.find(deploymentsByOwnerId, ownerId).sort(compareByCreationTime);
  const other = deployments.find(({ metadata }) => metadata.name !== ownDeployment?.metadata.name);
  if (other) {
    throw createNameConflictFailure(
      other,
      `has the owner id ${ownerId}, and the two would delete each other's records`,
    );
  }
}
