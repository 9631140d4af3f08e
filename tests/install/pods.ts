/** A fake of the kubelet, which the test cluster does not have. */
import { type Cluster, type Json, type Portico, startPortico } from "../support/mod.ts";

export const getContainer = (deployment: Json): Json => deployment.spec.template.spec.containers[0];

/**
 * Returns the arguments and variables of `container` after the kubelet's expansion. `secrets` maps Secret names to
 * their values.
 */
export function expandContainer(container: Json, secrets: Record<string, Record<string, string>> = {}) {
  const env: Record<string, string> = {};
  const expandVariables = (text: string) =>
    text.replace(/\$\$|\$\(([^)]*)\)/g, (all, name) => name ? env[name] ?? all : "$");
  for (const { name, value, valueFrom } of container.env ?? []) {
    env[name] = valueFrom ? secrets[valueFrom.secretKeyRef.name]![valueFrom.secretKeyRef.key]! : expandVariables(value);
  }
  return { args: container.args.map(expandVariables) as string[], env };
}

/** Runs a stored Deployment's container as its service account, with the listeners moved to loopback. */
export async function startPod(cluster: Cluster, deployment: Json, secrets?: Json): Promise<Portico> {
  const { namespace } = deployment.metadata;
  const user = `system:serviceaccount:${namespace}:${deployment.spec.template.spec.serviceAccountName}`;
  const { args: [, ...args], env } = expandContainer(getContainer(deployment), secrets);
  const flags = ["--leader-election=true", ...args.filter((arg) => !/^--(metrics-addr|health-probe)/.test(arg))];
  // The harness's ServiceAccount is unused, because KUBECONFIG selects the pod's.
  const KUBECONFIG = await cluster.writeKubeconfig({ user, namespace });
  const portico = await startPortico(cluster, flags, { permissions: "admin", env: { ...env, KUBECONFIG } });
  return Object.assign(portico, { user });
}
