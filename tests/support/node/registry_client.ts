/** Pushes images to the node's registry with the OCI distribution API. */
import { hash } from "node:crypto";
import { REGISTRY_HOST } from "./addresses.ts";
import type { Layer } from "./layers.ts";

/** Each blob is uploaded to this repository once, and mounted from there into the repositories that use it. */
const BLOB_REPOSITORY = "blobs";
const MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json";

export interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
}

export interface ImageConfig {
  entrypoint: readonly string[];
  env?: Record<string, string> | undefined;
  /** The default is root. */
  user?: string | undefined;
}

export class RegistryClient {
  constructor(readonly url: string) {}

  async uploadBlob(content: Layer, mediaType = "application/vnd.oci.image.layer.v1.tar"): Promise<Descriptor> {
    const digest = `sha256:${hash("sha256", content)}`;
    const headers = await this.#sendRequest("POST", `/v2/${BLOB_REPOSITORY}/blobs/uploads/`);
    await this.#sendRequest("PUT", `${headers.get("location")}&digest=${digest}`, content);
    return { mediaType, digest, size: content.length };
  }

  /** Pushes `name`, as `repository:tag`, with a digest that no other push has. Resolves to the image reference. */
  async pushImage(name: string, layers: Descriptor[], { entrypoint, env, user }: ImageConfig): Promise<string> {
    const [repository, tag = "latest"] = name.replace(`${REGISTRY_HOST}/`, "").split(":");
    const variables = Object.entries({ PATH: "/usr/sbin:/usr/bin:/sbin:/bin", ...env }).map((entry) => entry.join("="));
    const configJson = JSON.stringify({
      architecture: "amd64",
      os: "linux",
      config: { Entrypoint: entrypoint, Env: variables, User: user, Labels: { build: crypto.randomUUID() } },
      rootfs: { type: "layers", diff_ids: layers.map(({ digest }) => digest) },
    });
    const configType = "application/vnd.oci.image.config.v1+json";
    const config = await this.uploadBlob(new TextEncoder().encode(configJson), configType);
    for (const { digest } of [config, ...layers]) {
      await this.#sendRequest("POST", `/v2/${repository}/blobs/uploads/?mount=${digest}&from=${BLOB_REPOSITORY}`);
    }
    const manifest = JSON.stringify({ schemaVersion: 2, mediaType: MANIFEST_TYPE, config, layers });
    await this.#sendRequest("PUT", `/v2/${repository}/manifests/${tag}`, manifest, MANIFEST_TYPE);
    return `${REGISTRY_HOST}/${repository}:${tag}`;
  }

  async #sendRequest(
    method: string,
    path: string,
    body: BodyInit | null = null,
    contentType = "application/octet-stream",
  ): Promise<Headers> {
    const response = await fetch(new URL(path, this.url), { method, body, headers: { "content-type": contentType } });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path} failed with status ${response.status}: ${text}`);
    return response.headers;
  }
}
