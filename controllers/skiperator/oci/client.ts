/** Resolves a tag to a digest, following the OCI distribution spec and Docker's token authentication. */
import { hash } from "node:crypto";
import { type Resolver, resolveWithSystemDns } from "./address_policy.ts";
import { type NetworkOptions, type RegistryRequest, type RegistryResponse, sendRequest } from "./http.ts";
import type { Mirror } from "./mirrors.ts";
import { parseJsonObject } from "./pull_secrets.ts";
import { DOCKER_HUB, type ImageReference } from "./reference.ts";

/**
 * Includes the index types, so that a multi-platform image is pinned by its index and each node selects its platform.
 */
const MANIFEST_TYPES = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");
const DIGEST_PATTERN = /^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/;
const MAX_CREDENTIALS = 8;

export interface LookupOptions {
  readonly mirrors: readonly Mirror[];
  /** Returns base64 `user:password` credentials. Called only if the registry responds with 401. */
  loadCredentials(): Promise<readonly string[]>;
  readonly signal: AbortSignal;
  readonly resolve?: Resolver;
}

/** A registry or its token server responded with a status other than 200. */
export class StatusError extends Error {
  override readonly name = "StatusError";
  readonly status: number;
  /** Whether a retry of the same request may succeed. */
  readonly isRetryable: boolean;
  /** The delay from the `Retry-After` header, or 0 if there is none. */
  readonly retryAfterMs: number;

  constructor({ url, status, headers }: RegistryResponse) {
    super(`${url.host} responded with status ${status}`);
    this.status = status;
    this.isRetryable = isRetryableStatus(status);
    const retryAfter = headers["retry-after"] ?? "";
    this.retryAfterMs = (/^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now()) ||
      0;
  }
}

function isRetryableStatus(status: number): boolean {
  return status === 408 || status === 429 || status >= 500;
}

function buildManifestUrl({ registry, repository, tag }: ImageReference, mirrors: readonly Mirror[]): URL {
  const base = mirrors.findLast((mirror) => mirror.registry === registry)?.url ??
    `https://${registry === DOCKER_HUB ? "registry-1.docker.io" : registry}`;
  return new URL(`${base}/v2/${repository}/manifests/${tag}`);
}

/** Returns the parameters of the `Bearer` challenge in `header`, or `undefined` if it has none. */
function parseBearerChallenge(header = ""): Map<string, string> | undefined {
  const start = header.search(/(^|,) ?bearer /i);
  if (start < 0) return undefined;
  const pairs = header.slice(start).matchAll(/\b(\w+) ?= ?(?:"([^"]*)"|([^\s,]*))/g);
  return new Map(
    Array.from(pairs, ([, key = "", quoted, unquoted]) => [key.toLowerCase(), quoted ?? unquoted ?? ""] as const)
      .reverse(),
  );
}

/**
 * Returns the `Authorization` header for the challenge in `unauthorizedResponse`, or `undefined` if none can be
 * obtained. If `credential` is `undefined`, it requests an anonymous token.
 */
async function getAuthorization(
  unauthorizedResponse: RegistryResponse,
  credential: string | undefined,
  { repository }: ImageReference,
  network: NetworkOptions,
): Promise<string | undefined> {
  const basic = credential && `Basic ${credential}`;
  const challenge = parseBearerChallenge(unauthorizedResponse.headers["www-authenticate"]);
  if (!challenge) return basic;
  const url = URL.parse(challenge.get("realm") ?? "");
  if (!url) throw new Error(`${unauthorizedResponse.url.host} sent a Bearer challenge without a valid realm`);
  const service = challenge.get("service");
  if (service) url.searchParams.set("service", service);
  url.searchParams.set("scope", challenge.get("scope") ?? `repository:${repository}:pull`);
  const response = await sendRequest({ method: "GET", url, accept: "application/json", authorization: basic }, network);
  if (isRetryableStatus(response.status)) throw new StatusError(response);
  const tokenResponse = response.status === 200 ? parseJsonObject(response.body) : undefined;
  const token = tokenResponse?.token || tokenResponse?.access_token;
  return typeof token === "string" && /^[!-~]+$/.test(token) ? `Bearer ${token}` : undefined;
}

function getDigestHeader({ status, headers }: RegistryResponse): string | undefined {
  const digest = String(headers["docker-content-digest"]);
  return status === 200 && DIGEST_PATTERN.test(digest) ? digest : undefined;
}

/** Returns the digest of the tag in `reference`. Throws `StatusError` if the final response is not 200. */
export async function fetchDigest(reference: ImageReference, options: LookupOptions): Promise<string> {
  const { mirrors, signal, resolve = resolveWithSystemDns } = options;
  const trustedOrigins = new Set(mirrors.map(({ url }) => new URL(url).origin));
  const network = { trustedOrigins, resolve, signal };
  // Docker Hub does not count a HEAD as a pull.
  let request: RegistryRequest = { method: "HEAD", url: buildManifestUrl(reference, mirrors), accept: MANIFEST_TYPES };
  let response = await sendRequest(request, network);
  if (response.status === 405) response = await sendRequest(request = { ...request, method: "GET" }, network);
  if (response.status === 401) {
    const unauthorizedResponse = response;
    // Credentials are for the registry's origin only, and are not sent to the target of a redirect.
    const credentials = unauthorizedResponse.url.origin === request.url.origin ? await options.loadCredentials() : [];
    for (const credential of [...credentials.slice(0, MAX_CREDENTIALS), undefined]) {
      const authorization = await getAuthorization(unauthorizedResponse, credential, reference, network);
      if (authorization) {
        response = await sendRequest(request = { ...request, url: unauthorizedResponse.url, authorization }, network);
      }
      if (![401, 403, 404].includes(response.status)) break;
    }
  }
  if (request.method === "HEAD" && !getDigestHeader(response) && [200, 405].includes(response.status)) {
    response = await sendRequest({ ...request, method: "GET" }, network);
  }
  if (response.status !== 200) throw new StatusError(response);
  const headerDigest = getDigestHeader(response);
  if (headerDigest) return headerDigest;
  if (parseJsonObject(response.body)?.schemaVersion !== 2) {
    throw new Error(`${response.url.host} sent no image manifest`);
  }
  return `sha256:${hash("sha256", response.body)}`;
}
