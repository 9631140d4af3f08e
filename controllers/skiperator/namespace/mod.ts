/**
 * Gives each namespace a default-deny policy, a Sidecar and a pull secret, as Skiperator's Namespace controller does.
 */
import { ConfigMap, Namespace, NetworkPolicy, Secret } from "../../../lib/kube/mod.ts";
import {
  type ChildPolicy,
  type Context,
  defineWatch,
  guardCreations,
  ownedSource,
  type Plan,
  source,
} from "../../../lib/mod.ts";
import { buildNamespaceSidecar, getSidecarSources } from "../resources/mesh/sidecar.ts";
import { CONTROLLER_LABEL, isIgnored, isManagedBySkiperator } from "../resources/metadata.ts";
import { sharedOptions, upstream } from "../watch.ts";
import { buildDefaultDenyPolicy, DEFAULT_DENY_NAME } from "./default_deny.ts";
import { buildExclusionsMissingProblem, getExclusionsRef, isExcluded } from "./exclusions.ts";
import { getClusterDefaults, readInputs } from "./inputs.ts";
import { resolveModel } from "./model.ts";
import { buildPullSecret } from "./pull_secret.ts";

/** An object that has a child's name but not Skiperator's labels was created manually, and is not adopted. */
const CHILD_POLICY: ChildPolicy = {
  canAdopt: (live) => isManagedBySkiperator(live) && live.metadata.labels?.[CONTROLLER_LABEL] === "namespace",
  isIgnored,
  exclusiveFields: [["spec"], ["data"]],
};

export const watch = defineWatch({
  ...sharedOptions,
  name: "namespace",
  summary: "A default-deny policy, a Sidecar and a pull secret in every namespace (replaces Skiperator's)",
  for: source(Namespace, {
    predicate: ({ metadata }) => [metadata.labels, metadata.annotations, metadata.deletionTimestamp],
  }),
  owns(settings) {
    const { imagePullSecret: name } = getClusterDefaults(settings);
    return [
      ownedSource(NetworkPolicy, { name: DEFAULT_DENY_NAME }, CHILD_POLICY),
      ownedSource(Secret, { name, enabled: name !== "" }, CHILD_POLICY),
      ...getSidecarSources(settings, {}, CHILD_POLICY),
    ];
  },
  reads: (settings) => [
    source(ConfigMap, { namespaces: [settings.configNamespace] }),
    source(Secret, { namespaces: [settings.configNamespace] }),
  ],
  service: (_, { log }) => ({ log }),
  upstream,
});

export async function reconcile(namespace: Namespace, context: Context<typeof watch>): Promise<Plan> {
  const { cache, options: settings, service: { log } } = context;
  const { name } = namespace.metadata;
  if (!cache.isInScope(NetworkPolicy, { namespace: name, name: DEFAULT_DENY_NAME })) return {};
  const exclusions = await cache.load(ConfigMap, getExclusionsRef(settings));
  if (!exclusions) return { problems: [buildExclusionsMissingProblem(settings)] };
  if (isExcluded(exclusions, name)) return {};

  const inputs = await readInputs(namespace, settings, cache, log);
  const { sidecar, defaultDeny, pullSecret, problems } = resolveModel(inputs);
  return {
    children: [
      sidecar && buildNamespaceSidecar(sidecar),
      defaultDeny && buildDefaultDenyPolicy(defaultDeny),
      pullSecret && buildPullSecret(pullSecret),
    ],
    problems,
    // An exclusion deletes nothing, so a policy that is created from stale exclusions would restrict the namespace
    // permanently.
    preconditions: [guardCreations(exclusions)],
  };
}
