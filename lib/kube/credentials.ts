/** Loads the HTTP headers and TLS credentials of a connection, and reloads them when they rotate. */
import { Buffer } from "node:buffer";
import { type ChildProcess, spawn, type SpawnOptionsWithoutStdio } from "node:child_process";
import { readFileSync } from "node:fs";
import process from "node:process";
import { ExecAuth } from "@kubernetes/client-node/dist/exec_auth.js";
import { type Clock, systemClock } from "../util/clock.ts";
import { decodeText } from "../util/encoding.ts";
import { getErrorMessage, quote, truncate } from "../util/strings.ts";
import { ConfigError, describeFileError } from "./errors.ts";
import type { Connection, ExecPlugin } from "./kubeconfig.ts";

export interface Identity {
  readonly headers: Readonly<Record<string, string | string[]>>;
  readonly tls: {
    readonly ca?: string | undefined;
    readonly cert?: string | undefined;
    readonly key?: string | undefined;
  };
}

interface PluginResult {
  headers: Record<string, string>;
  cert?: string;
  key?: string;
}

/**
 * The interval at which credential files are reloaded. A 401 response also reloads them, so this only limits how long a
 * rotated but still valid credential is used.
 */
const RELOAD_INTERVAL_MS = 10_000;
const PLUGIN_TIMEOUT_MS = 120_000;

/**
 * Returns the decoded `base64`, or else the content of `file`. An error names `field` but never quotes `file`, because
 * users sometimes put the credential itself there.
 */
function readCredential(field: string, file: string | undefined, base64?: string): string | undefined {
  if (base64) return Buffer.from(base64, "base64").toString();
  try {
    return file ? decodeText(readFileSync(file)) : undefined;
  } catch (error) {
    throw new ConfigError(
      `Cannot read the file that ${field} names: ${
        describeFileError(error)
      }. Check that this kubeconfig field contains a path`,
    );
  }
}

export function readCaCertificate({ cluster }: Connection): string | undefined {
  return readCredential("certificate-authority", cluster.caFile, cluster.caData);
}

/**
 * Creates an `ExecAuth` that forwards a plugin's standard error to the terminal. client-node discards it, but plugins
 * print their login instructions there.
 */
function createExecAuth(): ExecAuth {
  const execFn = (command: string, args: string[], options: SpawnOptionsWithoutStdio): ChildProcess => {
    const plugin = spawn(command, args, options);
    // Close standard input, or a plugin that reads it would block indefinitely.
    plugin.stdin?.on("error", () => {}).end();
    if (Deno.stderr.isTerminal()) plugin.stderr.on("data", (text) => process.stderr.write(text));
    return plugin;
  };
  return Object.assign(new ExecAuth() as object, { execFn }) as unknown as ExecAuth;
}

export class Credentials {
  #cached: Promise<Identity> | undefined;
  #expiresAt = 0;
  /** Caches the exec plugin's credential until it expires. */
  #execAuth = createExecAuth();

  constructor(private readonly connection: Connection, private readonly clock: Clock = systemClock) {}

  /** Resolves to the cached identity, and reloads it if it has expired. A failure is cached for one second. */
  getIdentity(): Promise<Identity> {
    if (this.#cached && this.clock.now() < this.#expiresAt) return this.#cached;
    this.#expiresAt = Infinity;
    return this.#cached = this.#load().finally(() => this.#expiresAt = this.clock.now() + RELOAD_INTERVAL_MS).catch(
      (error) => {
        this.#expiresAt = this.clock.now() + 1000;
        throw error;
      },
    );
  }

  /**
   * Discards `identity` after the server rejected it. Does nothing if it was already replaced, because concurrent
   * requests report the same identity.
   */
  invalidate(identity: Promise<Identity>): void {
    if (identity !== this.#cached) return;
    this.#cached = undefined;
    this.#execAuth = createExecAuth();
  }

  async #load(): Promise<Identity> {
    const { user } = this.connection;
    const ca = readCaCertificate(this.connection);
    const token = (readCredential("tokenFile", user.tokenFile) ?? user.token ?? user.authProvider?.config?.["id-token"])
      ?.trim();
    const plugin = user.exec && !token ? await this.#runPlugin(user.exec, ca) : undefined;
    const headers: Record<string, string | string[]> = { ...plugin?.headers };
    if (token) headers.Authorization = `Bearer ${token}`;
    else if (user.username) {
      headers.Authorization = `Basic ${Buffer.from(`${user.username}:${user.password}`).toString("base64")}`;
    }
    if (user.impersonateUser) headers["Impersonate-User"] = user.impersonateUser;
    if (user.impersonateGroups?.length) headers["Impersonate-Group"] = user.impersonateGroups.map(String);
    if (user.impersonateUid) headers["Impersonate-Uid"] = String(user.impersonateUid);
    for (const [key, values] of Object.entries(user.impersonateExtra ?? {})) {
      headers[`Impersonate-Extra-${encodeURIComponent(key)}`] = [values].flat().map(String);
    }
    if (Object.values(headers).flat().some((value) => /[^\x20-\x7e]/.test(value))) {
      throw new ConfigError(
        `Cannot use the credentials of ${
          quote(user.name)
        }: they contain a line break or another character that is invalid in a header`,
      );
    }
    const cert = plugin?.cert ?? readCredential("client-certificate", user.certFile, user.certData);
    const key = plugin?.key ?? readCredential("client-key", user.keyFile, user.keyData);
    return { headers, tls: { ca, cert, key } };
  }

  async #runPlugin(exec: ExecPlugin, ca: string | undefined): Promise<PluginResult> {
    const env = [...exec.env ?? [], { name: "KUBERNETES_EXEC_INFO", value: this.#buildExecInfo(exec, ca) }];
    const result: PluginResult = { headers: {} };
    const timeout = Promise.withResolvers<never>();
    const cancel = this.clock.schedule(PLUGIN_TIMEOUT_MS, () => timeout.reject(new Error("it did not finish")));
    try {
      const user = { name: this.connection.user.name, exec: { ...exec, args: exec.args ?? [], env } };
      await Promise.race([this.#execAuth.applyAuthentication(user, result), timeout.promise]);
      return result;
    } catch (error) {
      this.#execAuth = createExecAuth();
      // If `command` mistakenly contains a whole command line, its arguments may include a password.
      const program = exec.command.replace(/\s.*/s, " ...");
      // The parser's message would quote the plugin's output, which is the credential.
      const isParseError = error instanceof SyntaxError || error instanceof TypeError;
      const reason = isParseError
        ? "it printed no ExecCredential"
        : truncate(getErrorMessage(error).replaceAll(exec.command, program).trim().replace(/\s+/g, " "), 300);
      const hint = exec.installHint?.trim().replace(/\s+/g, " ") ?? "Run it manually to log in";
      throw new ConfigError(`Cannot get credentials from ${quote(program)}: ${reason || "it failed"}. ${hint}`);
    } finally {
      cancel();
    }
  }

  #buildExecInfo(exec: ExecPlugin, ca: string | undefined): string {
    const { server, tlsServerName, skipTLSVerify, proxyUrl } = this.connection.cluster;
    const cluster = {
      server,
      "tls-server-name": tlsServerName,
      "insecure-skip-tls-verify": skipTLSVerify || undefined,
      "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
      "proxy-url": proxyUrl,
    };
    const spec = { interactive: false, cluster: exec.provideClusterInfo ? cluster : undefined };
    return JSON.stringify({ apiVersion: exec.apiVersion, kind: "ExecCredential", spec });
  }
}
