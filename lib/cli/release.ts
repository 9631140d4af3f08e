/**
 * `portico release`: removes the controllers' finalizers, so that objects can be deleted after Portico is uninstalled.
 */
import { option } from "../contract/options.ts";
import { releaseFinalizers, type ReleaseOutcome } from "../install/finalizers.ts";
import { connect } from "../kube/connect.ts";
import { findConnection } from "../kube/kubeconfig.ts";
import { defineCommand, type Invocation } from "./command.ts";
import { print, printError } from "./output.ts";
import { clusterOptions, runtimeOptions } from "./settings.ts";

const options = {
  dryRun: option.boolean({ help: "List the objects, and change nothing" }),
  skipCleanUp: option.boolean({
    help: "Also release objects that are being deleted. Their deletion completes, and their external resources remain",
  }),
  ...clusterOptions,
  watchNamespace: runtimeOptions.watchNamespace,
};

async function releaseAll({ controllers, options: settings }: Invocation<typeof options>): Promise<number> {
  const { client } = await connect(findConnection(settings));
  const outcomes: ReleaseOutcome[] = [];
  for (const { watch } of controllers.flatMap(({ modules }) => modules)) {
    outcomes.push(...await releaseFinalizers(client, watch, settings));
  }
  for (const { subject, error } of outcomes) {
    if (error) printError(`Cannot release ${subject}: ${error}`);
    else print(`${settings.dryRun ? "Would release" : "Released"} ${subject}\n`);
  }
  if (outcomes.length === 0) print("No object has a finalizer of these controllers\n");
  return outcomes.some(({ error }) => error) ? 1 : 0;
}

export const release = defineCommand({
  name: "release",
  summary: "Remove the controllers' finalizers, after Portico has been stopped permanently",
  options,
  controllers: "named",
  getMissingSettingPolicy: () => ({ action: "ignore", online: false }),
  run: releaseAll,
});
