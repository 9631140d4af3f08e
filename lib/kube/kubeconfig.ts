/**
 * Resolves the cluster and the user with kubectl's rules.
 *
 * Entries are parsed by the parsers of client-node's `KubeConfig`. The class itself is not loaded: it imports the whole
 * generated client (about 60 MB), and its merge rejects the duplicate names that kubectl allows.
 */
import { existsSync, readFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import { delimiter, dirname, join, resolve } from "node:path";
import * as entries from "@kubernetes/client-node/dist/config_types.js";
import { decodeText } from "../util/encoding.ts";
import { isRecord, type JsonRecord } from "../util/json.ts";
import { getErrorMessage, quote } from "../util/strings.ts";
import { parseYaml } from "../util/yaml.ts";
import { ConfigError } from "./errors.ts";

export interface ExecPlugin {
  readonly apiVersion?: string;
  readonly command: string;
  readonly args?: readonly string[] | null;
  readonly env?: readonly { readonly name: string; readonly value: string }[] | null;
  readonly provideClusterInfo?: boolean;
  readonly installHint?: string;
}

export interface User extends Omit<entries.User, "exec"> {
  readonly impersonateGroups?: readonly string[];
  readonly impersonateUid?: string | undefined;
  readonly impersonateExtra?: Readonly<Record<string, readonly string[]>> | undefined;
  readonly tokenFile?: string | undefined;
  readonly exec?: ExecPlugin | undefined;
}

export interface Connection {
  readonly cluster: entries.Cluster;
  readonly user: User;
  readonly namespace: string;
  readonly inCluster: boolean;
}

export interface FindConnectionOptions {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  /** Reads an environment variable. @default Deno.env.get */
  readonly env?: (name: string) => string | undefined;
  /** @default the directory in which the kubelet mounts the service account */
  readonly serviceAccountDirectory?: string;
}

interface ConfigFile {
  readonly currentContext: string | undefined;
  readonly clusters: entries.Cluster[];
  readonly users: User[];
  readonly contexts: entries.Context[];
}

const SKIP_INVALID = { onInvalidEntry: entries.ActionOnInvalid.FILTER };

/** Returns `entry` with the paths in `fields` resolved against `directory`, which contains the kubeconfig. */
function resolvePaths<T extends object>(directory: string, entry: T, ...fields: (keyof T)[]): T {
  const paths = fields.filter((field) => entry[field]).map((
    field,
  ) => [field, resolve(directory, String(entry[field]))]);
  return { ...entry, ...Object.fromEntries(paths) };
}

/**
 * Throws `ConfigError` if a field of the user has the wrong type, which client-node's parsers do not check. The message
 * never quotes the value, which may be a credential.
 */
function validateUserTypes({ name, token, exec }: entries.User): void {
  const isString = (value: unknown): boolean => typeof value === "string";
  const error = !isString(token ?? "")
    ? "token must be a string, in quotes"
    : exec && !isString(exec.command)
    ? "exec.command must be a string"
    : ![exec?.args ?? [], exec?.env ?? []].every(Array.isArray) && "exec.args and exec.env must be lists";
  if (error) throw new ConfigError(`Cannot use the user ${quote(name)}: its ${error}. Check the kubeconfig`);
}

function readUsers(directory: string, list: unknown): User[] {
  return (Array.isArray(list) ? list : []).flatMap((raw) =>
    entries.newUsers([raw], SKIP_INVALID).map((parsed) => {
      const exec: ExecPlugin | undefined = String(parsed.exec?.command).includes("/")
        ? resolvePaths(directory, parsed.exec, "command")
        : parsed.exec;
      return resolvePaths<User>(
        directory,
        {
          ...parsed,
          exec,
          tokenFile: raw.user?.tokenFile,
          impersonateGroups: [raw.user?.["as-groups"] ?? []].flat(),
          impersonateUid: raw.user?.["as-uid"],
          impersonateExtra: raw.user?.["as-user-extra"],
        },
        "certFile",
        "keyFile",
        "tokenFile",
      );
    })
  );
}

function readConfigFile(path: string): ConfigFile {
  let document: JsonRecord;
  try {
    const parsed = parseYaml(decodeText(readFileSync(path))) ?? {};
    if (!isRecord(parsed)) throw new Error("it is not a kubeconfig");
    document = parsed;
  } catch (cause) {
    const reason = existsSync(path) ? getErrorMessage(cause) : "there is no such file";
    throw new ConfigError(`Cannot read kubeconfig ${quote(path)}: ${reason}. Check --kubeconfig and KUBECONFIG`, {
      cause,
    });
  }
  const directory = dirname(path);
  return {
    currentContext: document["current-context"] ? String(document["current-context"]) : undefined,
    clusters: entries.newClusters(document.clusters, SKIP_INVALID).map((cluster) =>
      resolvePaths(directory, cluster, "caFile")
    ),
    users: readUsers(directory, document.users),
    contexts: entries.newContexts(document.contexts, SKIP_INVALID),
  };
}

/** Returns the connection for `contextName`. If several `files` define a name, the first takes precedence. */
function resolveContext(files: ConfigFile[], contextName: string): Connection {
  const find = <T extends { name: string }>(entryType: string, name: string, candidates: T[]): T => {
    const found = candidates.find((entry) => String(entry.name) === String(name));
    if (found) return found;
    const knownNames = candidates.map((entry) => entry.name).join(", ") || "none";
    throw new ConfigError(
      `Cannot find ${entryType} ${quote(name)} in the kubeconfig, which has: ${knownNames}. Check --context`,
    );
  };
  const context = find("context", contextName, files.flatMap((file) => file.contexts));
  const cluster = find("cluster", context.cluster, files.flatMap((file) => file.clusters));
  const user = context.user ? find("user", context.user, files.flatMap((file) => file.users)) : { name: "anonymous" };
  validateUserTypes(user);
  return { cluster, user, namespace: context.namespace ?? "default", inCluster: false };
}

function createInClusterConnection(directory: string, host: string, port: string): Connection {
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    cluster: { name: "in-cluster", server, caFile: join(directory, "ca.crt"), skipTLSVerify: false },
    user: { name: "service account", tokenFile: join(directory, "token") },
    namespace: readFileSync(join(directory, "namespace"), "utf8").trim(),
    inCluster: true,
  };
}

/**
 * Throws if `value` of the flag or variable `setting` is YAML, JSON or base64 instead of a path. Such content includes
 * credentials, so no message may quote it.
 */
function rejectInlineContent(setting: string, value: string): void {
  if (!/[\r\n]|^\s*\{|\w"?: |^[\w+/]{120,}={0,2}$/.test(value) || existsSync(value)) return;
  throw new ConfigError(
    `Cannot use ${setting}: it appears to contain a kubeconfig's content. Save it to a file, and pass the file's path`,
  );
}

/**
 * Returns the connection from the first available of `--kubeconfig`, `KUBECONFIG`, `~/.kube/config` and the pod's
 * service account. Throws `ConfigError` if there is none.
 */
export function findConnection(options: FindConnectionOptions = {}): Connection {
  const { env = Deno.env.get, serviceAccountDirectory = "/var/run/secrets/kubernetes.io/serviceaccount" } = options;
  if (options.kubeconfig) rejectInlineContent("--kubeconfig", options.kubeconfig);
  else rejectInlineContent("KUBECONFIG", env("KUBECONFIG") ?? "");
  const home = env("HOME") ?? env("USERPROFILE");
  const candidates = (env("KUBECONFIG") || (home ? join(home, ".kube", "config") : "")).split(delimiter).filter(
    Boolean,
  );
  const paths = options.kubeconfig ? [options.kubeconfig] : candidates.filter((path) => existsSync(path));
  const files = paths.map(readConfigFile);
  const context = options.context ?? files.find((file) => file.currentContext)?.currentContext;
  if (context) return resolveContext(files, context);

  const host = env("KUBERNETES_SERVICE_HOST");
  if (host && !options.kubeconfig && existsSync(join(serviceAccountDirectory, "token"))) {
    return createInClusterConnection(serviceAccountDirectory, host, env("KUBERNETES_SERVICE_PORT") ?? "443");
  }
  throw new ConfigError(
    files.length > 0
      ? `Cannot choose a cluster: ${paths.join(", ")} has no current context. Pass --context`
      : `Cannot find a cluster: there is no kubeconfig at ${candidates.join(", ") || "the default path"} and no ` +
        "service account. Pass --kubeconfig or set KUBECONFIG",
  );
}
