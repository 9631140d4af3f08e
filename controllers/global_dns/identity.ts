/**
 * Resolves the install id, which is the prefix of every TXT owner id, and whether external-dns may delete records.
 *
 * Changing the id orphans records, and two clusters that share it delete each other's records. It is therefore stored
 * once and never read from a provider. Deletion is enabled by default only if the id is this cluster's uid.
 */
import {
  compareByCreationTime,
  ConfigMap,
  Deployment,
  getObjectKey,
  isSyntheticUid,
  Namespace,
  type StringMap,
} from "../../lib/kube/mod.ts";
import { type Child, child, defineIndex, type Execution, missing, type Problem, warning } from "../../lib/mod.ts";
import { quote } from "../../lib/util/mod.ts";
import { createMissingInputFailure, createTerminalFailure, loadObject } from "./failures.ts";
import type { Cache } from "./kinds.ts";
import { getWorkloadOwnerKey } from "./names.ts";
import { INSTALL_ID_FORMAT, isInstallId, type Settings } from "./options.ts";
import { getSetting, INSTALL_UUID } from "./rancher.ts";

export const IDENTITY_NAME = "portico-dns-identity";
export const KUBE_SYSTEM = "kube-system";
const UNAVAILABLE = "IdentityUnavailable";
/** Replaces the uid of `kube-system` when there is no cluster to read it from. */
const PLACEHOLDER_CLUSTER_UID = "unknown-cluster";

/** The annotations in which each Deployment stores a copy of the ConfigMap's keys. */
const IDENTITY_ANNOTATIONS = {
  installId: "portico/install-id",
  source: "portico/install-id-source",
  clusterUid: "portico/cluster-uid",
} as const;

/** The data of the identity ConfigMap. `source` is `operator`, `rancher` or `kube-system`. */
type StoredIdentity = Readonly<Record<keyof typeof IDENTITY_ANNOTATIONS, string>>;

export interface Identity {
  readonly installId: string;
  readonly policy: "sync" | "upsert-only";
  /** The annotations for the Deployment. */
  readonly annotations: StringMap;
  /** The identity ConfigMap, which must exist before `installId` is used. */
  readonly configMap: Child | undefined;
  readonly problems: readonly Problem[];
}

const deploymentsWithIdentity = defineIndex(
  Deployment,
  (deployment: Deployment) =>
    getWorkloadOwnerKey(deployment) && deployment.metadata.annotations?.[IDENTITY_ANNOTATIONS.installId]
      ? ["copy"]
      : [],
);

function readStoredIdentity(getValue: (key: keyof StoredIdentity) => unknown): StoredIdentity {
  const readString = (key: keyof StoredIdentity): string => String(getValue(key) ?? "").trim();
  return { installId: readString("installId"), source: readString("source"), clusterUid: readString("clusterUid") };
}

function validateInstallId(installId: string, origin: string): string {
  if (isInstallId(installId)) return installId;
  throw createTerminalFailure(UNAVAILABLE, `${origin} is ${quote(installId)}, which is not ${INSTALL_ID_FORMAT}`);
}

/** Returns the install id from the options or from Rancher's setting, or `undefined` if neither has one. */
export function getConfiguredInstallId({ installId }: Settings, cache: Cache): string | undefined {
  const configuredId = installId ?? getSetting(cache, INSTALL_UUID);
  return configuredId && validateInstallId(configuredId, `Rancher's setting ${INSTALL_UUID}`);
}

function recoverIdentity(cache: Cache): StoredIdentity | undefined {
  const [oldest] = cache.find(deploymentsWithIdentity, "copy").sort(compareByCreationTime);
  return oldest && readStoredIdentity((key) => oldest.metadata.annotations?.[IDENTITY_ANNOTATIONS[key]]);
}

function createIdentity(settings: Settings, cache: Cache, clusterUid: string): StoredIdentity {
  const configuredId = getConfiguredInstallId(settings, cache);
  const source = settings.installId ? "operator" : configuredId ? "rancher" : KUBE_SYSTEM;
  return { installId: configuredId ?? clusterUid, source, clusterUid };
}

/** Returns the identity from the ConfigMap, else from the oldest Deployment, else a new one. Throws a `Failure`. */
export async function resolveIdentity(settings: Settings, cache: Cache, execution: Execution): Promise<Identity> {
  const ref = { namespace: settings.namespace, name: IDENTITY_NAME };
  const configMapRef = `ConfigMap ${getObjectKey(ref)}`;
  const uid = cache.get(Namespace, { name: KUBE_SYSTEM })?.metadata.uid;
  // A synthetic uid is ignored, because it would be the same for every cluster.
  const clusterUid = uid && !isSyntheticUid(uid) ? uid : undefined;
  const missingUidMessage = `The uid of Namespace ${KUBE_SYSTEM}, which identifies the cluster, is not known`;
  if (!clusterUid) execution.requireClusterData(createMissingInputFailure(UNAVAILABLE, missingUidMessage));

  const configMap = await loadObject(cache, ConfigMap, ref, UNAVAILABLE);
  const stored = configMap
    ? readStoredIdentity((key) => configMap.data?.[key])
    : recoverIdentity(cache) ?? createIdentity(settings, cache, clusterUid ?? PLACEHOLDER_CLUSTER_UID);
  const installId = validateInstallId(stored.installId, `The installId of ${configMapRef}`);

  const problems: Problem[] = [];
  const configuredId = settings.installId ?? getSetting(cache, INSTALL_UUID);
  if (configuredId && configuredId !== installId) {
    const message = `The install id ${quote(configuredId)} is not used, ` +
      `since records are owned under ${quote(installId)}`;
    problems.push(warning("InstallIdChanged", `${message}. To change it, edit ${configMapRef}`));
  }
  const isSameCluster = stored.clusterUid === clusterUid;
  if (!clusterUid) {
    const consequence = `the install id is shown as ${quote(installId)} and the policy as upsert-only`;
    problems.push(missing(UNAVAILABLE, `${missingUidMessage}, so ${consequence}`));
  } else if (!isSameCluster) {
    const message =
      `${configMapRef} comes from another cluster, so no record is deleted. Once no other cluster uses its ` +
      `installId, set its clusterUid to ${clusterUid}`;
    problems.push(warning("ClusterChanged", message));
  }
  const isUnique = stored.source === KUBE_SYSTEM && installId === clusterUid;
  return {
    installId,
    policy: isSameCluster ? settings.policy ?? (isUnique ? "sync" : "upsert-only") : "upsert-only",
    annotations: {
      [IDENTITY_ANNOTATIONS.installId]: installId,
      [IDENTITY_ANNOTATIONS.source]: stored.source,
      [IDENTITY_ANNOTATIONS.clusterUid]: stored.clusterUid,
    },
    configMap: clusterUid ? child(ConfigMap, { metadata: ref, data: stored }) : undefined,
    problems,
  };
}
