/** A cluster with one node that runs real pods. */
import { createRef } from "../api.ts";
import { Cluster, type ClusterOptions } from "../cluster.ts";
import { startFakeIssuer } from "../dependencies/fakes.ts";
import { findFreePort, runChecked, runProcess, type RunResult } from "../process.ts";
import { AGENT_PORT, API_SERVICE_ADDRESS, NODE_ADDRESS, NODE_NAME, REGISTRY_HOST, REGISTRY_PORT } from "./addresses.ts";
import {
  PAUSE_IMAGE,
  prepareApiServer,
  startContainerd,
  startNodeComponents,
  startRegistry,
  VOLUME_PLUGIN_DIRECTORY,
} from "./daemons.ts";
import { getNginxImage, getPostgresImage, getWorkloadImage, ImageBuilder, type ImageOptions } from "./images.ts";
import type { Endpoint } from "./inside/request_loop.ts";
import { RegistryClient } from "./registry_client.ts";
import { AgentClient, Requests } from "./requests.ts";
import { Sandbox } from "./sandbox.ts";
import { startTraefik, type Traefik, TRAEFIK_PORTS } from "./traefik.ts";

export type NodeOptions = Pick<ClusterOptions, "crds" | "apiServerFlags">;

/** A host, requested over HTTPS through Traefik, or a Service's cluster IP, with a new connection for each request. */
export type RequestTarget =
  & ({ host: string } | { service: { namespace: string; name: string; port: number } })
  & { path?: string };

export class Node implements AsyncDisposable {
  readonly cluster: Cluster;
  readonly #registryPort = findFreePort();
  /** Lets a Portico child process resolve the digests of the node's images. Available before the node starts. */
  readonly registryFlags = [`--registry-mirror=${REGISTRY_HOST}=http://127.0.0.1:${this.#registryPort}`];
  /** The same for a Portico that runs in a pod. */
  readonly podRegistryMirror = `${REGISTRY_HOST}=http://${NODE_ADDRESS}:${REGISTRY_PORT}`;
  protected readonly sandbox = new Sandbox();
  readonly #stack = new AsyncDisposableStack();
  readonly #apiServerFlags: string[];
  #images!: ImageBuilder;
  #agent!: AgentClient;
  #traefik: Promise<Traefik> | undefined;
  #volumeCount = 0;

  /** Does not start the node. */
  constructor({ crds = [], apiServerFlags = [] }: NodeOptions = {}) {
    this.#apiServerFlags = [...apiServerFlags];
    this.cluster = new Cluster({
      crds,
      apiServerFlags: this.#apiServerFlags,
      controllerManager: ["*"],
      host: {
        addresses: [NODE_ADDRESS, API_SERVICE_ADDRESS],
        controllerManagerFlags: [`--flex-volume-plugin-dir=${VOLUME_PLUGIN_DIRECTORY}`],
        wrapCommand: (command) => this.sandbox.wrapCommand(command),
        forwardPort: (port) => this.sandbox.forwardPort(port, port),
      },
    });
  }

  /** Resolves once pods can be scheduled, and `registry.example.com/web:1` has been pushed. */
  async start(): Promise<this> {
    const { sandbox, cluster } = this;
    this.#stack.use(sandbox);
    this.#stack.use(cluster);
    this.#stack.defer(() => sandbox.kill());
    await sandbox.start();
    this.#agent = new AgentClient(sandbox.exposeHttpPort(AGENT_PORT));
    this.#apiServerFlags.unshift(...await prepareApiServer(sandbox));
    startRegistry(sandbox);
    startContainerd(sandbox);
    await Promise.all([this.#pushInitialImages(), cluster.start()]);
    await startNodeComponents(sandbox, cluster);
    await sandbox.waitUntil(async () => {
      const { spec, status } = await cluster.get(createRef("Node", "", NODE_NAME));
      return status.conditions.length > 0 && !spec.taints?.length;
    });
    return this;
  }

  async #pushInitialImages(): Promise<void> {
    this.#stack.use(this.sandbox.forwardPort(this.#registryPort, REGISTRY_PORT));
    const registry = new RegistryClient(`http://127.0.0.1:${this.#registryPort}`);
    this.#images = new ImageBuilder(registry, this.sandbox.tools.busybox);
    await this.sandbox.waitUntil(async () => (await fetch(`${registry.url}/v2/`)).json());
    await this.pushImage(PAUSE_IMAGE, { entrypoint: ["/bin/sleep", "inf"] });
    await this.pushWorkload("web:1");
  }

  /** Pushes `registry.example.com/NAME` with a new digest, which moves an existing tag. Resolves to the reference. */
  pushImage(name: string, options: ImageOptions): Promise<string> {
    return this.#images.pushImage(name, options);
  }

  /** Pushes the workload of `inside/workload.ts`, with `env` in the image's configuration. */
  pushWorkload(name: string, env: Record<string, string> = {}): Promise<string> {
    return this.pushImage(name, getWorkloadImage(env));
  }

  pushDebianImage(name: string, options: ImageOptions & { packages: readonly string[] }): Promise<string> {
    return this.pushImage(name, options);
  }

  /** Debian's nginx, which responds on port 8080 with status 200 and `responseBody`. */
  pushNginx(name = "nginx:1", responseBody = "nginx"): Promise<string> {
    return this.pushImage(name, getNginxImage(responseBody));
  }

  /** Debian's PostgreSQL and `psql`. It runs only as user 999, on port 5432, with data under `/var/lib/postgresql`. */
  async pushPostgres(name = "postgres:1"): Promise<string> {
    return this.pushImage(name, await getPostgresImage());
  }

  /** Creates a world-writable 1Gi ReadWriteOnce PersistentVolume without a storage class, and resolves to its name. */
  async createVolume(): Promise<string> {
    const name = `volume-${++this.#volumeCount}`;
    const path = `/var/lib/${name}`;
    await runChecked(this.sandbox.wrapCommand(["mkdir", "--mode=777", path]));
    const spec = { capacity: { storage: "1Gi" }, accessModes: ["ReadWriteOnce"], hostPath: { path } };
    await this.cluster.create({ ...createRef("PersistentVolume", "", name), spec });
    return name;
  }

  /** Starts Traefik and a fake cert-manager, once. The Gateway's HTTPS listener accepts `*.example.com`. */
  startTraefik(): Promise<Traefik> {
    return this.#traefik ??= startTraefik(this.sandbox, this.cluster).then((traefik) => {
      this.#stack.use(startFakeIssuer(this.cluster));
      return traefik;
    });
  }

  /** Sends 20 requests a second for at most 15 minutes. Resolves, and starts counting, after 20 consecutive successes. */
  async startRequests(target: RequestTarget): Promise<Requests> {
    return Requests.start(this.#agent, await this.#resolveTarget(target));
  }

  /** Sends one request, and resolves to its outcome. */
  async request(target: RequestTarget): Promise<string> {
    return this.#agent.call("sendRequest", await this.#resolveTarget(target));
  }

  async #resolveTarget({ path = "/", ...target }: RequestTarget): Promise<Endpoint> {
    if ("host" in target) {
      const tls = { host: target.host, ca: this.cluster.authority.cert };
      return { address: NODE_ADDRESS, port: TRAEFIK_PORTS.https, path, tls };
    }
    const { namespace, name, port } = target.service;
    const service = await this.cluster.waitFor(createRef("Service", namespace, name));
    return { address: service.spec.clusterIP, port, path };
  }

  /** Runs a command in the node's namespaces. */
  runCommand(command: readonly string[]): Promise<RunResult> {
    return runProcess(this.sandbox.wrapCommand(command));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#stack.disposeAsync();
  }
}
