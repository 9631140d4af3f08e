/** Creates the reconcilers of one named controller, and the service that they share. */
import type { Cached, ControllerService } from "../contract/context.ts";
import type { SelectedController } from "../contract/controller.ts";
import type { Kind } from "../kube/objects.ts";
import type { Log } from "../telemetry/log.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import { Binding } from "./binding.ts";
import { CacheReader } from "./cache_reader.ts";
import type { Environment } from "./environment.ts";
import { Reconciler } from "./reconciler.ts";

export interface Assembly {
  readonly name: string;
  readonly service: ControllerService;
  readonly reconcilers: readonly Reconciler[];
}

/** Adds the stores that `selected` needs to `environment.cache`. The caller must fill them. */
export function assembleController(
  selected: SelectedController,
  environment: Environment,
  log: Log,
  metrics: Metrics,
): Assembly {
  const { name, modules, options } = selected;
  const { cache, api, config, strategy } = environment;
  const bindings = modules.map((module) =>
    new Binding(module, selected, cache, config.watchNamespaces, (source) => strategy.toleratesForbidden(source))
  );
  const provider = bindings.find(({ watch }) => watch.service);
  const reconcilers: Reconciler[] = [];
  const service: ControllerService = provider?.watch.service?.(options, {
    config,
    execution: strategy.execution,
    metrics,
    log: log.with({ controller: name }),
    cache: new CacheReader(provider, api),
    notifyChange: (topic) => reconcilers.forEach((reconciler) => reconciler.notifyTopicChange(topic)),
    observe<K extends Kind>(kind: K, listener: (object: Cached<K>) => void): void {
      provider.findSource(kind)?.store.subscribe({ onChange: (_, after) => after && listener(after as Cached<K>) });
    },
  }) ?? {};
  reconcilers.push(...bindings.map((binding) => new Reconciler(binding, service, environment)));
  return { name, service, reconcilers };
}
