/** Serves the conversion webhook over TLS, and reloads the key pair when its files change. */
import { Buffer } from "node:buffer";
import { createPrivateKey, X509Certificate } from "node:crypto";
import { ConfigError } from "../kube/errors.ts";
import { InvalidInput } from "../schema/invalid_input.ts";
import type { Log } from "../telemetry/log.ts";
import { listenOnAllInterfaces } from "../telemetry/server.ts";
import { sleep } from "../util/clock.ts";
import { decodeText } from "../util/encoding.ts";
import { isJsonEqual } from "../util/json.ts";
import { getErrorMessage } from "../util/strings.ts";
import { CONVERSION_PATH, type Converter, handleConversionReview, MAX_REVIEW_BYTES } from "./conversion.ts";

export interface WebhookOptions {
  /** An empty string selects all interfaces. */
  readonly host: string;
  readonly port: number;
  readonly certFile: string;
  readonly keyFile: string;
  readonly converters: readonly Converter[];
  readonly log: Log;
}

const RELOAD_MS = 2000;

async function readKeyPair({ certFile, keyFile }: WebhookOptions): Promise<Deno.TlsCertifiedKeyPem> {
  const [cert, key] = [decodeText(await Deno.readFile(certFile)), decodeText(await Deno.readFile(keyFile))];
  // The two files are not replaced atomically.
  if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))) {
    throw new Error("the key is not the certificate's");
  }
  return { cert, key };
}

async function readBody({ body, headers }: Request): Promise<Uint8Array | undefined> {
  if (Number(headers.get("content-length")) > MAX_REVIEW_BYTES) return undefined;
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body ?? []) {
    if ((size += chunk.length) > MAX_REVIEW_BYTES) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

async function handleRequest(request: Request, converters: readonly Converter[]): Promise<Response> {
  const reject = (status: number, message: string): Response => new Response(`${message}\n`, { status });
  if (new URL(request.url).pathname !== CONVERSION_PATH) return reject(404, `Only ${CONVERSION_PATH} is served`);
  if (request.method !== "POST") return reject(405, "Send a ConversionReview with POST");
  const body = await readBody(request);
  if (!body) return reject(413, `The review is larger than ${MAX_REVIEW_BYTES} bytes`);
  try {
    return Response.json(handleConversionReview(converters, JSON.parse(decodeText(body))));
  } catch (error) {
    // The JSON parser's message would quote the body, which may contain credentials.
    return reject(400, error instanceof InvalidInput ? error.message : "The body is not JSON");
  }
}

/** Resolves once the server is listening. The server runs until the process exits. */
export async function serveWebhook(options: WebhookOptions): Promise<void> {
  const { host, port, converters, log } = options;
  const listen = (pair: Deno.TlsCertifiedKeyPem): Deno.HttpServer =>
    listenOnAllInterfaces(
      host,
      (hostname) =>
        Deno.serve({ hostname, port, ...pair, onListen() {} }, (request) => handleRequest(request, converters)),
    );
  let pair: Deno.TlsCertifiedKeyPem;
  let server: Deno.HttpServer;
  try {
    server = listen(pair = await readKeyPair(options));
  } catch (cause) {
    const remediation = "Check --webhook-cert-dir, --webhook-host and --webhook-port";
    throw new ConfigError(`Cannot serve conversion on ${host}:${port}: ${getErrorMessage(cause)}. ${remediation}`, {
      cause,
    });
  }
  log.info("Listening", { address: `${host}:${port}`, paths: [CONVERSION_PATH] });

  async function runReloadLoop(): Promise<never> {
    for (let isListening = true;;) {
      await sleep(isListening ? RELOAD_MS : 10);
      const next = await readKeyPair(options).catch(() => pair);
      if (isListening && isJsonEqual(next, pair)) continue;
      // A listener's key pair cannot be changed, so the listener is replaced. In-flight requests still complete.
      if (isListening) void server.shutdown();
      try {
        server = listen(pair = next);
        isListening = true;
        log.info("Reloaded the webhook's key pair");
      } catch {
        isListening = false;
      }
    }
  }
  void runReloadLoop();
}
