import { hostOptions } from "../../lib/host_ownership/mod.ts";
import { option, type OptionValues } from "../../lib/mod.ts";

/**
 * Returns the origin of the URL `value`. Like `parseApiKey`, it never quotes `value`, which may contain a credential.
 */
function parseOrigin(value: string): string {
  const url = URL.parse(value);
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new Error("it is not an http or https URL without a user name, such as https://api.ngrok.com");
  }
  return url.origin;
}

function parseApiKey(value: string): string {
  if (!/^[!-~]+$/.test(value)) throw new Error("it contains a space or a character that is not printable ASCII");
  return value;
}

export const options = {
  ...hostOptions,
  ngrokApiKey: option.custom(parseApiKey, {
    secret: true,
    required: "online",
    env: ["NGROK_API_KEY"],
    help: "An API key of the ngrok account",
  }),
  apiUrl: option.custom(parseOrigin, {
    default: "https://api.ngrok.com",
    placeholder: "url",
    env: ["NGROK_API_ADDR"],
    help: "ngrok's API. The key is sent nowhere else",
  }),
  ngrokApi: option.choice(["endpoints", "edges"], {
    default: "endpoints",
    help: "Serve TLSEdges through cloud endpoints, or through the edges that ngrok has retired",
  }),
  ngrokRateLimit: option.integer({
    default: "110",
    min: 5,
    help: "The maximum number of requests to ngrok per minute. ngrok's limit is 120 per account",
  }),
  ngrokTimeout: option.duration({ default: "15s", help: "The timeout of each request to ngrok" }),
  ngrokResync: option.duration({
    default: "5m",
    help: "The interval at which the account is listed and drift is corrected",
  }),
  ngrokAnyInternalUrl: option.boolean({
    help: "Let a TLSEdge forward to internal URLs outside .<its namespace>.internal",
  }),
};

export type Settings = OptionValues<typeof options>;

export function validateOptions({ ngrokTimeout, ngrokResync }: Settings): string | undefined {
  if (ngrokTimeout < 100) return "--ngrok-timeout must be at least 100ms";
  return ngrokResync < 100 ? "--ngrok-resync must be at least 100ms" : undefined;
}
