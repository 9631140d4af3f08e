/** The second stage of a reconcile: resolves the inputs into the plain model from which the children are built. */
import { type DesiredMeta, formatObjectRef, getAppliedHash, type KubeObject } from "../../../lib/kube/mod.ts";
import { missing, type Problem } from "../../../lib/mod.ts";
import { omitIfEmpty } from "../../../lib/util/mod.ts";
import { type Config, getExcludedRanges } from "../config/config_map.ts";
import { mayUseIstio } from "../config/options.ts";
import { getMesh } from "../resources/mesh/mesh.ts";
import { buildStandardLabels, isManagedBySkiperator } from "../resources/metadata.ts";
import { DEFAULT_DENY_NAME, type DefaultDenyModel } from "./default_deny.ts";
import type { NamespaceInputs } from "./inputs.ts";
import type { PullSecretModel } from "./pull_secret.ts";

/** Marks a child that was built from `skiperator-config`, so that it is not modified if that ConfigMap is deleted. */
const FROM_CONFIG_ANNOTATION = "portico/from-config";

/** A child whose model is `undefined` is neither written nor deleted. */
export interface NamespaceModel {
  readonly sidecar: Omit<DesiredMeta, "name"> | undefined;
  readonly defaultDeny: DefaultDenyModel | undefined;
  readonly pullSecret: PullSecretModel | undefined;
  readonly problems: readonly Problem[];
}

/** Returns whether `live` was written by Skiperator, or by Portico from `skiperator-config`. */
function isBuiltFromConfig(live: KubeObject): boolean {
  return isManagedBySkiperator(live) &&
    (!getAppliedHash(live) || Boolean(live.metadata.annotations?.[FROM_CONFIG_ANNOTATION]));
}

/**
 * Returns `metadata` with the annotation that records whether the child is built from `config`. Returns a problem
 * instead if `live` was built from it, `config` is now missing, and no flag replaces it.
 */
function resolveChildMetadata(
  metadata: DesiredMeta,
  live: KubeObject | undefined,
  config: Config | undefined,
  isSetByFlag: boolean,
): { readonly metadata?: DesiredMeta; readonly problem?: Problem } {
  if (isSetByFlag) return { metadata };
  if (config) return { metadata: { ...metadata, annotations: { [FROM_CONFIG_ANNOTATION]: "true" } } };
  if (!live || !isBuiltFromConfig(live)) return { metadata };
  const message = `${formatObjectRef(live)} came from skiperator-config, which does not exist, so it is left as it is`;
  return { problem: missing("ConfigurationMissing", message) };
}

export function resolveModel(inputs: NamespaceInputs): NamespaceModel {
  const { namespace, settings, config, cluster, credentials } = inputs;
  const mesh = getMesh(namespace.metadata.labels, mayUseIstio(settings));
  const metadata = { namespace: namespace.metadata.name, labels: buildStandardLabels(namespace) };
  const excludedRanges = omitIfEmpty(settings.excludedRanges) ?? (config ? getExcludedRanges(config) : []);
  const policy = resolveChildMetadata(
    { ...metadata, name: DEFAULT_DENY_NAME },
    inputs.livePolicy,
    config,
    settings.excludedRanges.length > 0,
  );
  const secret = resolveChildMetadata(
    { ...metadata, name: cluster.imagePullSecret },
    inputs.livePullSecret,
    config,
    settings.registrySecrets.length > 0,
  );
  return {
    sidecar: mesh.enforcesPolicies ? metadata : undefined,
    defaultDeny: policy.metadata && { metadata: policy.metadata, settings, cluster, mesh, excludedRanges },
    pullSecret: secret.metadata && credentials && { metadata: secret.metadata, credentials },
    problems: [policy.problem, secret.problem, ...inputs.credentialProblems].filter((problem) => problem !== undefined),
  };
}
