/** A temporary real cluster with RBAC and an audit log. The methods inherited from `Api` run as its administrator. */
import { Api, type Json } from "./api.ts";
import { type AuditEntry, isWrite } from "./audit.ts";
import type { CertificateAuthority } from "./authority.ts";
import { resolveBinary } from "./binaries.ts";
import { ControlPlane, type ControlPlaneHost } from "./control_plane.ts";
import { loadCrds, type Vendor } from "./crds.ts";
import { type RunOptions, runProcess, type RunResult } from "./process.ts";
import { waitUntil } from "./wait.ts";

export interface ClusterOptions {
  /** The CRDs to install, as vendor names or CRD objects. */
  crds?: readonly (Vendor | object)[];
  /** `true` enables the garbage collector and the namespace controller. An array names the controllers to enable. */
  controllerManager?: boolean | string[];
  apiServerFlags?: string[];
  host?: ControlPlaneHost;
}

export interface KubeconfigOptions {
  /**
   * `admin`, the default, and `system:serviceaccount:NAMESPACE:NAME` get a token, which also works through a proxy. Any
   * other name gets a client certificate, and has only the permissions of `groups` and of its own bindings.
   */
  user?: string;
  groups?: string[];
  /** An alternative API server URL, such as a proxy's. `cluster.authority` can issue its certificate. */
  server?: string | undefined;
  namespace?: string;
}

export class Cluster extends Api implements AsyncDisposable {
  #controlPlane: ControlPlane | undefined;
  #kubeconfigCount = 0;

  /** Does not start the cluster. Call `start`, or use `useCluster` in tests. */
  constructor(private readonly options: ClusterOptions = {}) {
    super((path, init) => this.#plane.send(path, init));
  }

  static start(options: ClusterOptions = {}): Promise<Cluster> {
    return new Cluster(options).start();
  }

  async start(): Promise<this> {
    const { crds = [], controllerManager = false, apiServerFlags = [], host } = this.options;
    this.#controlPlane = await ControlPlane.start(apiServerFlags, host);
    try {
      await this.installCrds(...crds);
      // It starts after the CRDs are installed, because the garbage collector discovers kinds only every 30 seconds.
      if (controllerManager) {
        const controllers = controllerManager === true ? ["garbagecollector", "namespace"] : controllerManager;
        await this.#plane.startControllerManager(await this.writeKubeconfig(), controllers);
      }
      return this;
    } catch (error) {
      await this[Symbol.asyncDispose]();
      throw error;
    }
  }

  get #plane(): ControlPlane {
    if (!this.#controlPlane) throw new Error("The cluster is not running: use it inside a test or a hook");
    return this.#controlPlane;
  }

  /** The URL `https://127.0.0.1:PORT`. The certificate is also valid for `localhost` and `kubernetes.default.svc`. */
  get server(): string {
    return this.#plane.server;
  }

  /** The authority that signed the server's certificate, and whose client certificates the server accepts. */
  get authority(): CertificateAuthority {
    return this.#plane.authority;
  }

  /** An HTTP client for `fetch` that trusts the server's certificate and sends no credentials. */
  get client(): Deno.HttpClient {
    return this.#plane.client;
  }

  /** The process ids of etcd, the API server and any controller manager. */
  get pids(): number[] {
    return this.#plane.pids;
  }

  /** Writes `content` to a file `name` that is deleted with the cluster, and returns its path. */
  writeFile(name: string, content: string): string {
    return this.#plane.writeFile(name, content);
  }

  /** Creates or replaces CRDs, and waits until they are served. */
  async installCrds(...sources: (Vendor | object)[]): Promise<void> {
    const crds: Json[] = sources.flatMap((source) => typeof source === "string" ? loadCrds(source) : source);
    await Promise.all(crds.map((crd) => this.update({ ...crd, status: undefined })));
    for (const { spec } of crds) await waitUntil(() => this.list(spec.names.kind, "", { limit: "1" }));
  }

  /** Resolves to a bearer token for `user`, which is `admin` or an existing `system:serviceaccount:NAMESPACE:NAME`. */
  async createToken(user = "admin"): Promise<string> {
    if (user === "admin") return this.#plane.adminToken;
    const [, , namespace, name] = user.split(":");
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
    return (await this.request("POST", path, { spec: { expirationSeconds: 86_400 } })).status.token;
  }

  /** Resolves to a client that authenticates as the service account `user`. */
  async createClientAs(user: string): Promise<Api> {
    const token = await this.createToken(user);
    return new Api((path, init) => this.#plane.send(path, init, token));
  }

  /** Writes a kubeconfig, as JSON, and resolves to its path. */
  async writeKubeconfig(options: KubeconfigOptions = {}): Promise<string> {
    const { user = "admin", groups, server = this.server, namespace = "default" } = options;
    const pair = user === "admin" || user.startsWith("system:serviceaccount:")
      ? undefined
      : await this.authority.issueClientCertificate(user, groups);
    const credentials = pair
      ? { "client-certificate-data": btoa(pair.cert), "client-key-data": btoa(pair.key) }
      : { token: await this.createToken(user) };
    const config = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "test",
      clusters: [{ name: "test", cluster: { server, "certificate-authority-data": btoa(this.authority.cert) } }],
      users: [{ name: "test", user: credentials }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test", namespace } }],
    };
    return this.writeFile(`kubeconfig-${++this.#kubeconfigCount}`, JSON.stringify(config, null, 2));
  }

  async runKubectl(args: string[], options: RunOptions = {}): Promise<RunResult> {
    const flags = [`--kubeconfig=${await this.writeKubeconfig()}`, `--cache-dir=${this.#plane.directory}/kubectl`];
    return runProcess([await resolveBinary("kubectl"), ...flags, ...args], options);
  }

  /** Returns the audit entries of `user`, or by default those of every user except the administrator. */
  listRequests(user?: string): AuditEntry[] {
    return this.#plane.audit.readEntries().filter((entry) => !user || entry.user === user);
  }

  /** Returns the entries of `listRequests` that satisfy `isWrite`, including rejected requests. */
  listWrites(user?: string): AuditEntry[] {
    return this.listRequests(user).filter(isWrite);
  }

  /** Creates a backup of etcd, and resolves to a function that restores it. */
  createBackup(): Promise<() => Promise<void>> {
    return this.#plane.createBackup();
  }

  /** Kills the API server, runs `whileDown`, and starts it again on the same port and data. */
  async restartApiServer(whileDown?: () => unknown): Promise<void> {
    await this.#plane.stopApiServer();
    try {
      await whileDown?.();
    } finally {
      await this.#plane.startApiServer();
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#controlPlane?.[Symbol.asyncDispose]();
    this.#controlPlane = undefined;
  }
}
