/** The process-level options, in the groups that commands share. */
import type { RuntimeConfig } from "../contract/context.ts";
import { option, type OptionValues } from "../contract/options.ts";
import { isDnsSubdomain } from "../kube/names.ts";
import { MAX_PORT } from "../kube/ports.ts";
import { createEnumParser, createStringParser, parseDuration, parseNamespaceName } from "../schema/parsers.ts";
import { LOG_LEVELS, type LogLevel } from "../telemetry/log.ts";
import type { Address } from "../telemetry/server.ts";
import { omitIfEmpty } from "../util/json.ts";
import { quote } from "../util/strings.ts";

function parseAddress(value: string): Address | "off" {
  if (value === "0") return "off";
  const [, hostname = "", port] = /^(?:\[?([^\s[\]]*)\]?:)?(\d{1,5})$/.exec(value) ?? [];
  if (!port || Number(port) > 65535) {
    throw new Error(`${quote(value)} is not an address such as :8080 or 127.0.0.1:8080, or 0`);
  }
  return { hostname, port: Number(port) };
}

/** Parses a log level. zap's levels are accepted too, and any numeric verbosity means `debug`. */
function parseLevel(value: string): LogLevel {
  if (/^\d+$/.test(value)) return "debug";
  return /^(d?panic|fatal)$/i.test(value) ? "error" : createEnumParser(LOG_LEVELS)(value.replace(/^warning$/i, "warn"));
}

function parseAtLeastOneSecond(value: string): number {
  const ms = parseDuration(value);
  if (ms < 1000) throw new Error(`${quote(value)} is below 1s`);
  return ms;
}

export const clusterOptions = {
  kubeconfig: option.string({
    placeholder: "file",
    help: "Otherwise KUBECONFIG, ~/.kube/config, then the pod's service account",
  }),
  context: option.string({ placeholder: "name", help: "The kubeconfig context to use in place of the current one" }),
};

/** The options that affect which objects Portico creates or deletes. */
export const runtimeOptions = {
  watchNamespace: option.list(parseNamespaceName, {
    help: "Work in these namespaces only, and need permissions only there",
  }),
  pruneLeftovers: option.boolean({
    help: "Also delete obsolete children that an upstream controller created and Portico never wrote",
  }),
};

export function getRuntimeConfig(
  { watchNamespace, pruneLeftovers }: OptionValues<typeof runtimeOptions>,
): Omit<RuntimeConfig, "minorVersion"> {
  return { watchNamespaces: omitIfEmpty(watchNamespace), pruneLeftovers };
}

export const processOptions = {
  metricsAddr: option.custom(parseAddress, {
    placeholder: "address",
    aliases: ["metrics-bind-address"],
    help: "Serves /metrics; 0 is off (default: :8080, on loopback outside a cluster)",
  }),
  healthProbeBindAddress: option.custom(parseAddress, {
    placeholder: "address",
    help: "Serves /healthz and /readyz; 0 is off (default: :8081, on loopback outside a cluster)",
  }),
  leaderElection: option.boolean({
    default: "true",
    aliases: ["leader-elect"],
    help: "Write only while holding the controller's Lease",
  }),
  leaderElectionNamespace: option.custom(parseNamespaceName, {
    placeholder: "name",
    help: "The namespace of the Leases (default: the pod's or the context's namespace)",
  }),
  leaderElectionId: option.custom(createStringParser(isDnsSubdomain, "a Lease's name"), {
    placeholder: "name",
    aliases: ["election-id"],
    help: "The Lease's name; with several controllers, its prefix",
  }),
  leaseDuration: option.custom(parseAtLeastOneSecond, {
    placeholder: "duration",
    default: "15s",
    help: "How long a standby waits for a Lease that is not renewed. The leader stops writing after two thirds of it",
  }),
  webhookCertDir: option.string({
    placeholder: "directory",
    help: "Serve CRD conversion over TLS, with the key pair in this directory. It is read again when it changes",
  }),
  webhookCertName: option.string({
    default: "tls.crt",
    placeholder: "file",
    help: "The certificate in that directory",
  }),
  webhookKeyName: option.string({ default: "tls.key", placeholder: "file", help: "The key in that directory" }),
  webhookHost: option.string({
    placeholder: "address",
    help: "The conversion webhook's listen address (default: every interface)",
  }),
  webhookPort: option.integer({ default: "9443", min: 1, max: MAX_PORT, help: "The conversion webhook's port" }),
  workers: option.integer({
    default: "32",
    min: 1,
    max: 1024,
    help: "The maximum number of concurrent reconciles for each controller",
  }),
  watchTimeout: option.custom(parseAtLeastOneSecond, {
    placeholder: "duration",
    default: "30s",
    help: "Each watch is restarted after about this long, which detects a dead connection",
  }),
  logLevel: option.custom(parseLevel, {
    default: "info",
    placeholder: LOG_LEVELS.join("|"),
    aliases: ["zap-log-level"],
    help: "The minimum log level",
  }),
  logFormat: option.custom((value) => createEnumParser(["text", "json"])(value.replace(/^console$/i, "text")), {
    placeholder: "text|json",
    aliases: ["zap-encoder"],
    help: "The log format (default: text on a terminal, otherwise json)",
  }),
};

/** The logging and server flags of zap, klog and Kubebuilder, which the upstream controllers' manifests pass. */
export const IGNORED_FLAGS: readonly string[] = [
  "-v, --v <level>",
  ...[
    "zap-devel",
    "logtostderr",
    "alsologtostderr",
    "add_dir_header",
    "one_output",
    "skip_headers",
    "skip_log_headers",
    "enable-http2",
  ]
    .map((name) => `--${name} [boolean]`),
  ...[
    "zap-stacktrace-level",
    "zap-time-encoding",
    "vmodule",
    "stderrthreshold",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
  ]
    .map((name) => `--${name} <value>`),
];
