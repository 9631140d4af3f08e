/** Selects a proxy from environment variables with kubectl's rules, including CIDR ranges in `NO_PROXY`. */
import ipaddr from "ipaddr.js";

function isExempt(host: string, port: string, entry: string): boolean {
  if (entry === "*") return true;
  if (ipaddr.isValidCIDR(entry)) {
    const range = ipaddr.parseCIDR(entry);
    return ipaddr.isValid(host) && ipaddr.parse(host).kind() === range[0].kind() && ipaddr.parse(host).match(range);
  }
  const name = (entry.endsWith(`:${port}`) ? entry.slice(0, -port.length - 1) : entry).replace(/^\*|[[\]]/g, "");
  return name.startsWith(".") ? host.endsWith(name) : host === name || host.endsWith(`.${name}`);
}

/** Returns the URL of the proxy for `url`, or `undefined` for a direct connection. */
export function getProxyFromEnvironment(
  url: URL,
  env: (name: string) => string | undefined = Deno.env.get,
): string | undefined {
  const readVariable = (name: string): string => (env(name) || env(name.toLowerCase()) || "").trim();
  const isHttps = url.protocol === "https:";
  const proxy = readVariable(isHttps ? "HTTPS_PROXY" : "HTTP_PROXY");
  const host = url.hostname.replace(/[[\]]/g, "");
  if (!proxy || host === "localhost" || (ipaddr.isValid(host) && ipaddr.parse(host).range() === "loopback")) return;
  const exemptions = readVariable("NO_PROXY").toLowerCase().split(/[\s,]+/).filter(Boolean);
  if (exemptions.some((entry) => isExempt(host, url.port || (isHttps ? "443" : "80"), entry))) return;
  return proxy.includes("://") ? proxy : `http://${proxy}`;
}
