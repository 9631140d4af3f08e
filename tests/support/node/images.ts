/** The images that tests run. All include busybox. */
import { runChecked } from "../process.ts";
import { retryAfterAptUpdate } from "./debian.ts";
import { buildBusyboxLayer, buildDebianLayer, buildDenoLayer, buildFileLayer, type Layer } from "./layers.ts";
import type { Descriptor, ImageConfig, RegistryClient } from "./registry_client.ts";

export interface ImageOptions extends ImageConfig {
  /** File contents by absolute path. */
  files?: Record<string, string>;
  /** Adds `/bin/deno`. */
  includeDeno?: boolean;
  /** Debian packages. Of their dependencies, only the shared libraries are added. */
  packages?: readonly string[];
  /** Globs, relative to the root, of the packages' files to omit. */
  exclude?: readonly string[];
}

export class ImageBuilder {
  readonly #layers = new Map<string, Promise<Descriptor>>();

  constructor(private readonly registry: RegistryClient, private readonly busybox: string) {}

  async pushImage(name: string, options: ImageOptions): Promise<string> {
    const { files, includeDeno, packages, exclude, env } = options;
    const layers = [this.#getLayer("busybox", () => buildBusyboxLayer(this.busybox))];
    if (includeDeno) layers.push(this.#getLayer("deno", buildDenoLayer));
    if (packages) layers.push(this.#getLayer([packages, exclude], () => buildDebianLayer(packages, exclude)));
    if (files) layers.push(this.#getLayer(files, () => buildFileLayer(files)));
    const denoEnv = includeDeno && { DENO_DIR: "/tmp/deno", DENO_NO_UPDATE_CHECK: "1", NO_COLOR: "1" };
    return this.registry.pushImage(name, await Promise.all(layers), { ...options, env: { ...denoEnv, ...env } });
  }

  /** Builds and uploads a layer once for each value of `inputs`. */
  #getLayer(inputs: unknown, build: () => Promise<Layer>): Promise<Descriptor> {
    return this.#layers.getOrInsertComputed(
      JSON.stringify(inputs),
      async () => this.registry.uploadBlob(await build()),
    );
  }
}

export function getWorkloadImage(env: Record<string, string>): ImageOptions {
  return {
    includeDeno: true,
    files: { "/workload.ts": Deno.readTextFileSync(new URL("inside/workload.ts", import.meta.url)) },
    entrypoint: ["/bin/deno", "run", "--no-config", "--no-code-cache", "--allow-env", "--allow-net", "/workload.ts"],
    env,
  };
}

export function getNginxImage(responseBody: string): ImageOptions {
  const tempPaths = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"].map((name) =>
    `${name}_temp_path /tmp/${name};`
  );
  const config = `daemon off;
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      ${tempPaths.join(" ")}
      server { listen 8080; return 200 "${responseBody}"; }
    }`;
  return {
    packages: ["nginx"],
    files: { "/etc/nginx/nginx.conf": config },
    entrypoint: ["/usr/sbin/nginx", "-e", "stderr"],
  };
}

/** `initdb` needs a user name, and only user 999 has one. Clients connect as `postgres` without a password. */
export async function getPostgresImage(): Promise<ImageOptions> {
  const dependencies = await retryAfterAptUpdate(() => runChecked(["apt-cache", "depends", "postgresql"]));
  const version = dependencies.match(/Depends: postgresql-(\d+)/)![1];
  const script = `set -e
    if [ ! -f "$PGDATA/PG_VERSION" ]; then
      initdb --auth=trust --no-locale --no-sync
      echo "host all all all trust" >>"$PGDATA/pg_hba.conf"
    fi
    exec postgres -h '*' -k /tmp -c jit=off -c fsync=off`;
  return {
    packages: [`postgresql-${version}`, `postgresql-client-${version}`, "tzdata"],
    // The JIT compiler would add LLVM to the image.
    exclude: ["usr/lib/postgresql/*/lib/{bitcode,llvmjit*}"],
    files: {
      "/etc/passwd": "postgres:x:999:999::/var/lib/postgresql:/bin/sh\n",
      "/etc/group": "postgres:x:999:\n",
    },
    env: { PATH: `/usr/lib/postgresql/${version}/bin:/bin`, PGDATA: "/var/lib/postgresql/data", PGHOST: "/tmp" },
    entrypoint: ["/bin/sh", "-c", script],
  };
}
