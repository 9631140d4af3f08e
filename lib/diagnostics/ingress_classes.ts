/** Checks which IngressClasses exist. */
import type { ClusterReader } from "../contract/tracing.ts";
import type { Kind, KubeObject } from "../kube/objects.ts";

const IngressClass: Kind<KubeObject<"IngressClass">> = {
  apiVersion: "networking.k8s.io/v1",
  kind: "IngressClass",
  plural: "ingressclasses",
  clusterScoped: true,
};

export async function listIngressClassNames(reader: ClusterReader): Promise<string[]> {
  return (await reader.list(IngressClass)).map(({ metadata }) => metadata.name);
}

/**
 * Resolves to an error message if the IngressClass `name` does not exist, or if `name` is unset and there is no default
 * class. Resolves to `undefined` otherwise, and if IngressClasses cannot be listed.
 */
export async function validateIngressClass(
  reader: ClusterReader,
  name: string | undefined,
): Promise<string | undefined> {
  if (await reader.getAvailability(IngressClass, undefined) !== "ready") return undefined;
  const isFound = (await reader.list(IngressClass)).some(({ metadata }) =>
    name ? metadata.name === name : metadata.annotations?.["ingressclass.kubernetes.io/is-default-class"] === "true"
  );
  return isFound ? undefined : name ? `IngressClass ${name} does not exist` : "no IngressClass is the default";
}
