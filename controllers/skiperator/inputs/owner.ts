/** Reads the inputs that an Application, a Routing and a SKIPJob have in common. */
import { type ConfigMap, Namespace } from "../../../lib/kube/mod.ts";
import { type Execution, type Log, type Reader, type Source, source, StaleCacheError } from "../../../lib/mod.ts";
import type { SkiperatorObject } from "../api/kinds.ts";
import { DEFAULT_PROFILE } from "../compat/profiles.ts";
import { resolveClusterDefaults } from "../config/cluster_defaults.ts";
import { type Config, getConfigSource, readConfig } from "../config/config_map.ts";
import type { Settings } from "../config/options.ts";
import { getMesh } from "../resources/mesh/mesh.ts";
import type { Owner } from "../resources/owner.ts";
import type { CompatibilityProfile } from "../resources/profile.ts";

type OwnerKind = typeof Namespace | typeof ConfigMap;

export interface OwnerContext {
  readonly execution: Execution;
  readonly cache: Reader<OwnerKind>;
  readonly options: Settings;
  readonly service: { readonly log: Log };
}

/** An owner, and the content of `skiperator-config` if that exists. */
export interface ConfiguredOwner extends Owner {
  readonly config: Config | undefined;
}

/** Returns the sources that `readOwner` reads. */
export function getOwnerSources(settings: Settings): Source<OwnerKind>[] {
  return [source(Namespace, { predicate: ({ metadata }) => metadata.labels }), getConfigSource(settings)];
}

export async function readOwner(
  object: SkiperatorObject,
  { cache, options: settings, execution, service: { log } }: OwnerContext,
  { profile = DEFAULT_PROFILE, isMeshed }: { readonly profile?: CompatibilityProfile; readonly isMeshed: boolean },
): Promise<ConfiguredOwner> {
  const { name, namespace = "default" } = object.metadata;
  const namespaceObject = cache.get(Namespace, { name: namespace });
  // The Namespace's labels decide the mesh, and a wrong guess would cause a second rollout.
  if (!namespaceObject) {
    execution.observeConvergence(() => {
      throw new StaleCacheError(`Namespace ${namespace} has not been seen yet`);
    }, undefined);
  }
  const namespaceLabels = namespaceObject && (namespaceObject.metadata.labels ?? {});
  const config = await readConfig(settings, cache, log);
  const cluster = resolveClusterDefaults(settings, isMeshed, profile.scraper, config);
  const mesh = getMesh(namespaceLabels, isMeshed);
  return { object, name, namespace, settings, cluster, profile, mesh, namespaceLabels, config };
}
