/** The name and labels that distinguish installations in one cluster. */
import { appendHash } from "../kube/names.ts";
import type { StringMap } from "../kube/objects.ts";

export interface Identity {
  /** The name of the ServiceAccount, Deployment, PodDisruptionBudget and Service. */
  readonly name: string;
  readonly namespace: string;
}

const MAX_NAME_LENGTH = 63;

/**
 * Returns a name that is unique to the shard, which is the combination of `controllers` and `watchNamespaces`, so that
 * applying one shard never replaces another.
 */
export function getDefaultName(controllers: readonly string[] | "all", watchNamespaces: readonly string[]): string {
  const name = ["portico", ...controllers === "all" ? [] : controllers].join("-");
  if (watchNamespaces.length === 0 && name.length <= MAX_NAME_LENGTH) return name;
  return appendHash(name, [name, ...watchNamespaces.toSorted()].join(), MAX_NAME_LENGTH);
}

/** Returns the labels of every object that belongs only to this installation. An uninstall selects by them. */
export function getInstallationLabels({ name, namespace }: Identity): StringMap {
  return { "app.kubernetes.io/name": "portico", "app.kubernetes.io/instance": name, "portico/namespace": namespace };
}
