/** Derives the leader election settings that `run` uses and that the roles of `manifests` must permit. */
import type { SelectedController } from "../contract/controller.ts";
import type { OptionValues } from "../contract/options.ts";
import { appendHash } from "../kube/names.ts";
import type { Invocation } from "./command.ts";
import type { processOptions, runtimeOptions } from "./settings.ts";

type RunInvocation = Invocation<typeof processOptions & typeof runtimeOptions>;

/** Returns whether leader election is enabled. An empty `--election-id` disables it, as in ngrok's operator. */
export function isElectionEnabled({ options, providedSettings }: RunInvocation): boolean {
  return options.leaderElection &&
    !(options.leaderElectionId === undefined && providedSettings.some(({ flag }) => flag === "leader-election-id"));
}

/**
 * Returns the name of a controller's Lease. The default name includes a hash of `--watch-namespace`, so that processes
 * that watch different namespaces can lead concurrently.
 */
export function getLeaseName({ name, modules }: SelectedController, { options, controllers }: RunInvocation): string {
  const { leaderElectionId: id, watchNamespace }: OptionValues<typeof processOptions & typeof runtimeOptions> = options;
  if (id) return controllers.length > 1 ? `${id}-${name}` : id;
  const lease = modules[0].watch.upstream?.lease ?? `portico-${name}`;
  return watchNamespace.length > 0 ? appendHash(lease, watchNamespace.toSorted().join(), 253) : lease;
}
