/** Traefik on the node, with its default settings: no retries, and a provider throttle of two seconds. */
import { createRef } from "../api.ts";
import { resolveCondaProgram } from "../binaries.ts";
import type { Cluster } from "../cluster.ts";
import { loadCrds } from "../crds.ts";
import { createRouterObjects, GATEWAY, TRAEFIK_CRDS } from "../dependencies/traefik.ts";
import { NODE_ADDRESS } from "./addresses.ts";
import type { Sandbox } from "./sandbox.ts";

export const TRAEFIK_PORTS = { http: 80, https: 443 };

/** Portico's flags for each router. */
export const TRAEFIK_FLAGS = {
  ingress: ["--routing=ingress", "--route-class=traefik"],
  gateway: ["--routing=gateway", `--gateway=${GATEWAY}`],
};

export interface Traefik {
  readonly flags: typeof TRAEFIK_FLAGS;
}

/** Installs the Gateway API's and cert-manager's CRDs where they are missing, and starts Traefik. */
export async function startTraefik(sandbox: Sandbox, cluster: Cluster): Promise<Traefik> {
  const crds = ([...TRAEFIK_CRDS, "cert-manager"] as const).flatMap(loadCrds);
  const installed = await Promise.all(crds.map((crd) => cluster.get(crd)));
  await cluster.installCrds(...crds.filter((_, index) => !installed[index]));
  for (const provider of ["ingress", "gateway"] as const) await createRouterObjects(cluster, provider, TRAEFIK_PORTS);
  sandbox.startDaemon("traefik", [
    await resolveCondaProgram("traefik", "traefik=3.7"),
    "--global.checknewversion=false",
    "--global.sendanonymoususage=false",
    `--entrypoints.web.address=${NODE_ADDRESS}:${TRAEFIK_PORTS.http}`,
    `--entrypoints.websecure.address=${NODE_ADDRESS}:${TRAEFIK_PORTS.https}`,
    "--entrypoints.websecure.http.tls=true",
    `--providers.kubernetesingress.ingressendpoint.ip=${NODE_ADDRESS}`,
    `--providers.kubernetesgateway.statusaddress.ip=${NODE_ADDRESS}`,
  ], { KUBECONFIG: await cluster.writeKubeconfig() });
  const [namespace, name] = GATEWAY.split("/") as [string, string];
  const gateway = { apiVersion: "gateway.networking.k8s.io/v1", ...createRef("Gateway", namespace, name) };
  await sandbox.waitUntil(async () => (await cluster.get(gateway)).status?.addresses?.length > 0);
  return { flags: TRAEFIK_FLAGS };
}
