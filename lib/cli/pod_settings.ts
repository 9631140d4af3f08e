/**
 * Converts the settings of `manifests` into container arguments and variables from which `run` reads the same values.
 */
import type { SecretVariable, Workload } from "../install/workload.ts";
import type { Address } from "../telemetry/server.ts";
import { UsageError } from "../util/usage_error.ts";
import type { Invocation } from "./command.ts";
import { processOptions } from "./settings.ts";
import { formatSettingName, getFlagName } from "./values.ts";

type PodInvocation = Invocation<typeof processOptions>;
type PodSettings = Pick<Workload, "args" | "variables" | "metricsPort" | "probePort">;

const METRICS_FLAG = getFlagName("metricsAddr", processOptions.metricsAddr);
const PROBE_FLAG = getFlagName("healthProbeBindAddress", processOptions.healthProbeBindAddress);

function getPort(address: Address | "off" | undefined, defaultPort: number): number | undefined {
  return address === "off" ? undefined : address?.port ?? defaultPort;
}

/**
 * Returns the listener flags and ports of the pod. Only ports are forwarded, because the pod's IP address is not known
 * in advance. Metrics that are bound to a loopback address stay on loopback.
 */
function resolveListeners(
  { metricsAddr, healthProbeBindAddress }: PodInvocation["options"],
): Omit<PodSettings, "variables"> {
  const [metricsPort, probePort] = [getPort(metricsAddr, 8080), getPort(healthProbeBindAddress, 8081)];
  if (metricsPort === 0 || probePort === 0 || (metricsPort && metricsPort === probePort)) {
    throw new UsageError(`Cannot use --${METRICS_FLAG} and --${PROBE_FLAG}: each needs a fixed port of its own`);
  }
  const isPrivate = typeof metricsAddr === "object" && /^(127\.|::1$|localhost$)/i.test(metricsAddr.hostname);
  const formatFlag = (flag: string, port: number | undefined, host = ""): string =>
    `--${flag}=${port ? `${host}:${port}` : "0"}`;
  return {
    args: [formatFlag(METRICS_FLAG, metricsPort, isPrivate ? "127.0.0.1" : ""), formatFlag(PROBE_FLAG, probePort)],
    metricsPort: isPrivate ? undefined : metricsPort,
    probePort,
  };
}

/**
 * Returns the arguments, variables and ports of the container, without `excludedFlags`. An environment variable is
 * forwarded as a variable, because lists in variables and in flags are split differently.
 */
export function resolvePodSettings(
  { controllers, providedSettings, options }: PodInvocation,
  excludedFlags: readonly string[],
): PodSettings {
  const forwarded = providedSettings.filter(({ flag }) => ![...excludedFlags, METRICS_FLAG, PROBE_FLAG].includes(flag));
  const listening = resolveListeners(options);
  return {
    ...listening,
    args: [
      "run",
      // The names are listed in place of `all`, so that a later release does not start a controller that these roles do
      // not cover.
      `--controllers=${controllers.map(({ name }) => name).join()}`,
      ...forwarded.flatMap(({ flag, values, variable }) => variable ? [] : values.map((value) => `--${flag}=${value}`)),
      ...listening.args,
    ],
    variables: forwarded.flatMap(({ variable, values: [value = ""] }) => variable ? [{ name: variable, value }] : []),
  };
}

/** Returns the environment variables that the pod reads from the Secret named `secret`. */
export function listSecretVariables({ controllers }: PodInvocation, secret: string): SecretVariable[] {
  const declared = controllers.flatMap(({ modules }) => modules.flatMap(({ watch }) => Object.entries(watch.options)));
  return [...new Map(declared)].filter(([, option]) => option.secret)
    .map(([key, option]) => ({ name: formatSettingName(key, option), secret, optional: !option.required }));
}
