/** Image registries on loopback: a fake with fault injection, and the real registry of the distribution project. */
import assert from "./assert.ts";
import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { createTempDir, findFreePort, Process } from "./process.ts";
import { waitUntil } from "./wait.ts";

export const computeDigest = (content: string): string => `sha256:${hash("sha256", content)}`;

export class FakeRegistry implements AsyncDisposable {
  /** Digests by `repository:tag`. */
  readonly tags = new Map<string, string>();
  /** All requests received so far. */
  readonly requests: { method: string; path: string; authorization: string | null }[] = [];
  /** If set, a bearer token is required. It is issued to any client, or only for `login`, which is `user:password`. */
  bearer: { login?: string; realm?: string } | undefined;
  /** Handles a request instead of the registry, unless it returns `undefined`. */
  intercept: ((request: Request) => Response | undefined | Promise<Response | undefined>) | undefined;
  readonly #token = crypto.randomUUID();
  readonly #server = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    (request) => this.#handleRequest(request),
  );
  readonly url = `http://127.0.0.1:${this.#server.addr.port}`;

  /** Allows the process to exit while the server is listening. */
  unref(): this {
    this.#server.unref();
    return this;
  }

  /** Assigns a new random digest to `image`, which is `repository:tag`, and returns the digest. */
  push(image: string): string {
    return this.tags.set(image, computeDigest(crypto.randomUUID())).get(image)!;
  }

  async #handleRequest(request: Request): Promise<Response> {
    const { pathname: path, searchParams } = new URL(request.url);
    const authorization = request.headers.get("authorization");
    this.requests.push({ method: request.method, path, authorization });
    const intercepted = await this.intercept?.(request);
    if (intercepted) return intercepted;
    if (path === "/token") {
      const isKnown = !this.bearer?.login || authorization === `Basic ${btoa(this.bearer.login)}`;
      return isKnown && searchParams.get("service") === "fake"
        ? Response.json({ token: this.#token + searchParams.get("scope") })
        : new Response(null, { status: 401 });
    }
    const [, repository, tag] = path.match(/^\/v2\/(.+)\/manifests\/([^/]+)$/) ?? [];
    const scope = `repository:${repository}:pull`;
    if (this.bearer && authorization !== `Bearer ${this.#token}${scope}`) {
      const challenge = `Bearer realm="${this.bearer.realm ?? `${this.url}/token`}",service="fake",scope="${scope}"`;
      return new Response(null, { status: 401, headers: { "www-authenticate": challenge } });
    }
    const digest = this.tags.get(`${repository}:${tag}`);
    return new Response(null, digest ? { headers: { "docker-content-digest": digest } } : { status: 404 });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#server.shutdown();
  }
}

export const hasRealRegistry = (): boolean =>
  (Deno.env.get("PATH") ?? "").split(":").some((directory) => existsSync(`${directory}/docker-registry`));

/** Debian's `docker-registry`. */
export class RealRegistry implements AsyncDisposable {
  readonly #directory = createTempDir();
  readonly #address = `127.0.0.1:${findFreePort()}`;
  readonly url = `http://${this.#address}`;
  #process: Process | undefined;

  /** Starts or restarts the registry, and keeps its storage. `auth` is the `auth` section of its configuration. */
  async start(auth?: object): Promise<this> {
    await this.#process?.[Symbol.asyncDispose]();
    const storage = { filesystem: { rootdirectory: `${this.#directory.path}/data` } };
    const config = this.writeFile(
      "config.yml",
      JSON.stringify({ version: "0.1", storage, http: { addr: this.#address }, auth }),
    );
    this.#process = new Process(["docker-registry", "serve", config]);
    await waitUntil(async () => (await fetch(`${this.url}/v2/`)).text());
    return this;
  }

  writeFile(name: string, content: string): string {
    Deno.writeTextFileSync(`${this.#directory.path}/${name}`, content);
    return `${this.#directory.path}/${name}`;
  }

  /** Pushes an image without layers, and resolves to its descriptor. */
  async pushImage(repository: string, tag: string, architecture = "amd64") {
    const platform = { architecture, os: "linux" };
    const config = JSON.stringify({ ...platform, rootfs: { type: "layers", diff_ids: [] } });
    const started = await this.#send("POST", `/v2/${repository}/blobs/uploads/`);
    await this.#send("PUT", `${started.get("location")}&digest=${computeDigest(config)}`, config);
    const descriptor = await this.#pushManifest(repository, tag, "application/vnd.oci.image.manifest.v1+json", {
      config: {
        mediaType: "application/vnd.oci.image.config.v1+json",
        digest: computeDigest(config),
        size: config.length,
      },
      layers: [],
    });
    return { ...descriptor, platform };
  }

  async pushIndex(repository: string, tag: string, architectures: string[]) {
    const manifests = await Promise.all(architectures.map((name) => this.pushImage(repository, name, name)));
    return this.#pushManifest(repository, tag, "application/vnd.oci.image.index.v1+json", { manifests });
  }

  async #pushManifest(repository: string, tag: string, mediaType: string, content: object) {
    const body = JSON.stringify({ schemaVersion: 2, mediaType, ...content });
    await this.#send("PUT", `/v2/${repository}/manifests/${tag}`, body, mediaType);
    return { mediaType, digest: computeDigest(body), size: body.length };
  }

  async #send(method: string, path: string, body = "", type = "application/octet-stream"): Promise<Headers> {
    const response = await fetch(new URL(path, this.url), { method, body, headers: { "content-type": type } });
    assert(response.ok, await response.text());
    return response.headers;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#process?.[Symbol.asyncDispose]();
    await this.#directory[Symbol.asyncDispose]();
  }
}
