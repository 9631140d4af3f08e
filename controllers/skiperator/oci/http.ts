/**
 * An HTTP client for registries, with limits on size, redirects and time. It uses `node:https`, because `fetch` cannot
 * connect to a pre-resolved address.
 */
import { Buffer } from "node:buffer";
import http from "node:http";
import https from "node:https";
import { isIP, type LookupFunction } from "node:net";
import { getProxyFromEnvironment } from "../../../lib/kube/mod.ts";
import { VERSION, waitForAbort } from "../../../lib/util/mod.ts";
import { ForbiddenDestinationError, resolvePermittedAddresses, type Resolver } from "./address_policy.ts";

/** The manifest size that the distribution spec recommends clients to support. */
const MAX_BODY_BYTES = 4 * 1024 * 1024;
const MAX_REDIRECTS = 5;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];

export interface NetworkOptions {
  /** The origins from `--registry-mirror`. They are exempt from the address policy and may use plain HTTP. */
  readonly trustedOrigins: ReadonlySet<string>;
  readonly resolve: Resolver;
  readonly signal: AbortSignal;
}

export interface RegistryRequest {
  readonly method: "GET" | "HEAD";
  readonly url: URL;
  readonly accept: string;
  readonly authorization?: string | undefined;
}

export interface RegistryResponse {
  /** The final URL, after redirects. */
  readonly url: URL;
  readonly status: number;
  readonly headers: http.IncomingHttpHeaders;
  readonly body: Uint8Array;
}

async function getConnectionOptions(
  url: URL,
  { trustedOrigins, resolve }: NetworkOptions,
): Promise<https.RequestOptions> {
  const proxy = url.protocol === "https:" ? getProxyFromEnvironment(url) : undefined;
  const agent = proxy ? new (await import("https-proxy-agent")).HttpsProxyAgent(proxy) : false;
  if (trustedOrigins.has(url.origin)) return { agent };
  // External names often resolve only on the proxy, so a local DNS failure is ignored if there is a proxy.
  const resolver: Resolver = proxy ? (host) => resolve(host).catch(() => []) : resolve;
  const permittedAddresses = await resolvePermittedAddresses(url.hostname.replace(/[[\]]/g, ""), resolver);
  if (url.protocol !== "https:") {
    throw new ForbiddenDestinationError(
      `${url.origin} does not use HTTPS, which is allowed only for a --registry-mirror`,
    );
  }
  const addresses = permittedAddresses.map((address) => ({ address, family: isIP(address) }));
  const lookup: LookupFunction = (_host, { all }, callback) =>
    all ? callback(null, addresses) : callback(null, addresses[0]?.address ?? "", addresses[0]?.family);
  return proxy ? { agent } : { agent, lookup };
}

async function sendSingleRequest(
  { method, url, accept, authorization }: RegistryRequest,
  network: NetworkOptions,
): Promise<RegistryResponse> {
  const { signal } = network;
  const connectionOptions = await getConnectionOptions(url, network);
  signal.throwIfAborted();
  const headers = { accept, "user-agent": `portico/${VERSION}`, ...authorization && { authorization } };
  const incoming = await new Promise<http.IncomingMessage>((resolve, reject) => {
    const client = url.protocol === "https:" ? https : http;
    client.request(url, { ...connectionOptions, method, headers, signal }, resolve).on("error", reject).end();
  });
  const chunks: Uint8Array[] = [];
  let byteCount = 0;
  for await (const chunk of incoming) {
    if ((byteCount += chunk.length) > MAX_BODY_BYTES) {
      throw new Error(`${url.host} sent more than ${MAX_BODY_BYTES} bytes`);
    }
    chunks.push(chunk);
  }
  return { url, status: incoming.statusCode ?? 0, headers: incoming.headers, body: Buffer.concat(chunks) };
}

/**
 * Sends `request`, follows redirects and returns the final response. `authorization` is sent only to the origin of
 * `request.url`.
 */
export async function sendRequest(request: RegistryRequest, network: NetworkOptions): Promise<RegistryResponse> {
  let { url } = request;
  for (let redirectCount = 0; redirectCount <= MAX_REDIRECTS; redirectCount++) {
    const authorization = url.origin === request.url.origin ? request.authorization : undefined;
    // DNS resolution cannot be aborted, so the request races against the signal.
    const response = await Promise.race([
      sendSingleRequest({ ...request, url, authorization }, network),
      waitForAbort(network.signal),
    ]);
    if (!response) throw new Error(`the request to ${url.host} timed out`);
    const nextUrl = response.headers.location && URL.parse(response.headers.location, url);
    if (!nextUrl || !REDIRECT_STATUSES.includes(response.status)) return response;
    url = nextUrl;
  }
  throw new Error(`${request.url.host} redirects more than ${MAX_REDIRECTS} times`);
}
