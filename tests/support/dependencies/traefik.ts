/** A real Traefik on one loopback address, and a client for it. */
import { request as http } from "node:http";
import { request as https } from "node:https";
import { text } from "node:stream/consumers";
import { resolveCondaProgram } from "../binaries.ts";
import { type Cluster, createRef, Process } from "../mod.ts";
import { putTlsSecret } from "./fakes.ts";

export interface Ports {
  readonly http: number;
  readonly https: number;
}

export const GATEWAY = "edge/public";
export const TRAEFIK_CRDS = ["gateway-api", "gateway-api-extra"] as const;

export function findTraefikProgram(): Promise<string | undefined> {
  return resolveCondaProgram("traefik", "traefik=3.7").catch(() => undefined);
}

/** Creates the IngressClass, or the GatewayClass and the Gateway. */
export async function createRouterObjects(
  cluster: Cluster,
  provider: "ingress" | "gateway",
  ports: Ports,
): Promise<void> {
  if (provider === "ingress") {
    return void await cluster.apply({
      ...createRef("IngressClass", "", "traefik"),
      spec: { controller: "traefik.io/ingress-controller" },
    });
  }
  const [namespace, name] = GATEWAY.split("/") as [string, string];
  await putTlsSecret(cluster, await cluster.createNamespace(namespace), "wildcard", ["*.example.com"]);
  await cluster.apply({
    ...createRef("GatewayClass", "", "traefik"),
    spec: { controllerName: "traefik.io/gateway-controller" },
  });
  const allowedRoutes = { namespaces: { from: "All" } };
  const tls = { mode: "Terminate", certificateRefs: [{ group: "", kind: "Secret", name: "wildcard" }] };
  const listeners = [
    { name: "web", protocol: "HTTP", port: ports.http, allowedRoutes },
    { name: "websecure", protocol: "HTTPS", port: ports.https, hostname: "*.example.com", tls, allowedRoutes },
  ];
  const apiVersion = "gateway.networking.k8s.io/v1";
  await cluster.apply({
    apiVersion,
    ...createRef("Gateway", namespace, name),
    spec: { gatewayClassName: "traefik", listeners },
  });
}

/**
 * Starts Traefik for the IngressClass `traefik` or the Gateway `edge/public`. It publishes `address` in their status.
 */
export async function startTraefik(
  cluster: Cluster,
  provider: "ingress" | "gateway",
  address: string,
  ports: Ports,
): Promise<Process> {
  await createRouterObjects(cluster, provider, ports);
  const flags = provider === "ingress"
    ? [`--providers.kubernetesingress.ingressendpoint.ip=${address}`, "--entrypoints.websecure.http.tls=true"]
    : [`--providers.kubernetesgateway.statusaddress.ip=${address}`];
  return new Process([
    (await findTraefikProgram())!,
    "--global.checknewversion=false",
    "--global.sendanonymoususage=false",
    "--providers.providersthrottleduration=10ms",
    `--entrypoints.web.address=${address}:${ports.http}`,
    `--entrypoints.websecure.address=${address}:${ports.https}`,
    ...flags,
  ], { env: { KUBECONFIG: await cluster.writeKubeconfig(), KUBERNETES_SERVICE_HOST: "" } });
}

/**
 * Requests `url` from `address`, and resolves to the status code followed by the redirect location or the body. The
 * server's certificate must be valid under the root certificate `root`.
 */
export function sendGetRequest(url: string, address: string, ports: Ports, root: string): Promise<string> {
  const { protocol, hostname, pathname: path } = new URL(url);
  const isSecure = protocol === "https:";
  const options = {
    host: address,
    port: isSecure ? ports.https : ports.http,
    path,
    headers: { host: hostname },
    agent: false,
  };
  return new Promise((resolve, reject) => {
    const send = isSecure ? https : http;
    send({ ...options, ...isSecure && { servername: hostname, ca: root } }, (response) => {
      text(response).then(
        (body) => resolve(`${response.statusCode} ${response.headers.location ?? body.trim()}`),
        reject,
      );
    }).on("error", reject).end();
  });
}
