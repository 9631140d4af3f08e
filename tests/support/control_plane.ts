/** Runs the processes of a control plane on the loopback interface, with their files in a temporary directory. */
import { generateKeyPairSync } from "node:crypto";
import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { AUDIT_POLICY, AuditLog } from "./audit.ts";
import { CertificateAuthority } from "./authority.ts";
import { type Binary, resolveBinary } from "./binaries.ts";
import { createTempDir, findFreePort, Process } from "./process.ts";
import { TerminalError, waitUntil } from "./wait.ts";

/** A network namespace in which the control plane runs instead of this machine's. */
export interface ControlPlaneHost {
  /** Additional addresses for the API server's certificate. */
  readonly addresses: readonly string[];
  readonly controllerManagerFlags: readonly string[];
  /** Returns the command line that runs `command` in the namespace. */
  wrapCommand(command: readonly string[]): string[];
  /** Forwards `port` on this machine's loopback interface to the same port in the namespace. */
  forwardPort(port: number): Disposable;
}

export class ControlPlane implements AsyncDisposable {
  readonly adminToken = crypto.randomUUID();
  readonly #stack = new AsyncDisposableStack();
  readonly directory = this.#stack.use(createTempDir()).path;
  readonly audit = new AuditLog(join(this.directory, "audit.log"));
  readonly #port = findFreePort();
  readonly server = `https://127.0.0.1:${this.#port}`;
  readonly client: Deno.HttpClient;
  readonly #processes = new Map<Binary, Process>();
  #apiServerFlags: string[] = [];
  #etcdFlags: string[] = [];

  private constructor(readonly authority: CertificateAuthority, private readonly host?: ControlPlaneHost) {
    this.client = this.#stack.use(Deno.createHttpClient({ caCerts: [authority.cert] }));
  }

  static async start(apiServerFlags: string[], host?: ControlPlaneHost): Promise<ControlPlane> {
    for (let attempt = 1;; attempt++) {
      const plane = new ControlPlane(await CertificateAuthority.create(), host);
      try {
        await plane.#startProcesses(apiServerFlags);
        return plane;
      } catch (error) {
        await plane[Symbol.asyncDispose]();
        // Another control plane can bind a port between `findFreePort` and its use here.
        if (attempt === 3 || !/address already in use/i.test(String(error))) throw error;
      }
    }
  }

  get pids(): number[] {
    return [...this.#processes.values()].map(({ pid }) => pid);
  }

  /** Writes `content` to the file `name` in the temporary directory, and returns its path. */
  writeFile(name: string, content: string): string {
    const path = join(this.directory, name);
    Deno.writeTextFileSync(path, content);
    return path;
  }

  send(path: string, init: RequestInit = {}, token: string = this.adminToken): Promise<Response> {
    const headers = { authorization: `Bearer ${token}`, ...init.headers };
    return fetch(this.server + path, { ...init, headers, client: this.client });
  }

  async #startProcesses(extraFlags: string[]): Promise<void> {
    this.#stack.use(this.host?.forwardPort(this.#port));
    const etcd = `http://127.0.0.1:${findFreePort()}`;
    this.#etcdFlags = [
      `--data-dir=${join(this.directory, "etcd")}`,
      `--listen-client-urls=${etcd}`,
      `--advertise-client-urls=${etcd}`,
      `--listen-peer-urls=http://127.0.0.1:${findFreePort()}`,
      "--unsafe-no-fsync",
    ];
    await this.#spawn("etcd", this.#etcdFlags);
    const names = ["127.0.0.1", "localhost", "kubernetes.default.svc", ...this.host?.addresses ?? []];
    const serving = await this.authority.issueServerCertificate(names);
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    const accountsKey = this.writeFile("accounts.key", privateKey.export({ type: "sec1", format: "pem" }).toString());
    this.#apiServerFlags = [
      `--etcd-servers=${etcd}`,
      "--bind-address=127.0.0.1",
      "--advertise-address=127.0.0.1",
      `--secure-port=${this.#port}`,
      "--endpoint-reconciler-type=none",
      "--service-cluster-ip-range=10.96.0.0/16",
      `--tls-cert-file=${this.writeFile("server.crt", serving.cert)}`,
      `--tls-private-key-file=${this.writeFile("server.key", serving.key)}`,
      `--client-ca-file=${this.writeFile("ca.crt", this.authority.cert)}`,
      `--token-auth-file=${this.writeFile("tokens.csv", `${this.adminToken},admin,admin,system:masters\n`)}`,
      `--service-account-key-file=${accountsKey}`,
      `--service-account-signing-key-file=${accountsKey}`,
      "--service-account-issuer=https://kubernetes.default.svc",
      "--authorization-mode=RBAC",
      "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
      `--audit-policy-file=${this.writeFile("audit.json", JSON.stringify(AUDIT_POLICY))}`,
      `--audit-log-path=${this.audit.path}`,
      "--audit-log-maxsize=100000",
      ...extraFlags,
    ];
    await this.startApiServer();
  }

  async startApiServer(): Promise<void> {
    await this.#spawn("kube-apiserver", this.#apiServerFlags);
    await this.waitUntilServed("/readyz");
    await this.waitUntilServed("/api/v1/namespaces/default");
  }

  async stopApiServer(): Promise<void> {
    await this.#processes.get("kube-apiserver")?.[Symbol.asyncDispose]();
    this.#processes.delete("kube-apiserver");
  }

  /** Copies etcd's data, and resolves to a function that restores the copy. Both restart etcd and the API server. */
  async createBackup(): Promise<() => Promise<void>> {
    const [data, copy] = [join(this.directory, "etcd"), join(this.directory, "etcd-backup")];
    const replaceDirectory = async (target: string, source: string) => {
      await this.stopApiServer();
      const etcd = this.#processes.get("etcd")!;
      etcd.signal("SIGTERM");
      await etcd.exited;
      rmSync(target, { recursive: true, force: true });
      cpSync(source, target, { recursive: true });
      await this.#spawn("etcd", this.#etcdFlags);
      await this.startApiServer();
    };
    await replaceDirectory(copy, data);
    return () => replaceDirectory(data, copy);
  }

  async startControllerManager(kubeconfig: string, controllers: string[]): Promise<void> {
    await this.#spawn("kube-controller-manager", [
      `--kubeconfig=${kubeconfig}`,
      `--controllers=${["serviceaccount", ...controllers]}`,
      "--leader-elect=false",
      "--secure-port=0",
      "--kube-api-qps=500",
      "--kube-api-burst=500",
      ...this.host?.controllerManagerFlags ?? [],
    ]);
    await this.waitUntilServed("/api/v1/namespaces/default/serviceaccounts/default");
  }

  async waitUntilServed(path: string): Promise<void> {
    await waitUntil(async () => {
      for (const [name, process] of this.#processes) {
        if (!process.isRunning) throw new TerminalError(`${name} has exited:\n${process.getOutputTail(10)}`);
      }
      const response = await this.send(path, { signal: AbortSignal.timeout(5000) });
      const text = await response.text();
      if (!response.ok) throw new Error(`The API server does not serve ${path}: ${text}`);
      return true;
    }, { seconds: 180 });
  }

  async #spawn(name: Binary, flags: string[]): Promise<void> {
    // etcd 3.4 does not start on Arm without this variable.
    const env = Deno.build.arch === "aarch64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {};
    const command = [await resolveBinary(name), ...flags];
    this.#processes.set(name, this.#stack.use(new Process(this.host?.wrapCommand(command) ?? command, { env })));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#stack.disposeAsync();
  }
}
