/** Checks that the cluster serves the kinds in a controller's watch spec, in the declared versions. */
import { type Diagnosis, diagnosis } from "../../contract/checks.ts";
import type { Client } from "../../kube/client.ts";
import { getApiGroup, getResourceName, type Kind } from "../../kube/objects.ts";
import type { Binding } from "../../runtime/binding.ts";

interface Group {
  readonly name: string;
  readonly versions: readonly { readonly groupVersion: string }[];
}

export class Discovery {
  readonly #responses = new Map<string, Promise<unknown>>();

  constructor(private readonly client: Client) {}

  /** Resolves to the `apiVersion` values in which `kind` is served. */
  async getServedVersions(kind: Kind): Promise<string[]> {
    if (!getApiGroup(kind)) return [kind.apiVersion];
    const { groups } = await this.#read<{ groups: Group[] }>("/apis");
    const served: string[] = [];
    for (const { groupVersion } of groups.find(({ name }) => name === getApiGroup(kind))?.versions ?? []) {
      const { resources } = await this.#read<{ resources: { name: string }[] }>(`/apis/${groupVersion}`);
      if (resources.some(({ name }) => name === kind.plural)) served.push(groupVersion);
    }
    return served;
  }

  #read<T>(path: string): Promise<T> {
    return this.#responses.getOrInsertComputed(path, () => this.client.request({ method: "GET", path })) as Promise<T>;
  }
}

/**
 * Yields a diagnosis for each required or owned kind of `binding` that is not served. Optional kinds that are only read
 * are skipped.
 */
export async function* diagnoseKinds(binding: Binding, discovery: Discovery): AsyncGenerator<Diagnosis> {
  const { watch, primary, owned, sources } = binding;
  const unserved: Kind[] = [];
  for (const source of sources) {
    const { kind, optional } = source;
    if (optional && !owned.some((ownedSource) => ownedSource === source)) continue;
    const versions = await discovery.getServedVersions(kind);
    if (versions.includes(kind.apiVersion)) continue;
    const summary = `The cluster does not serve ${getResourceName(kind)}`;
    if (versions.length > 0) {
      yield diagnosis.blocking(`${summary} as ${kind.apiVersion}, only as ${versions.join(", ")}`, "Upgrade its CRD");
    } else if (source === primary && watch.install?.crds) {
      yield diagnosis.blocking(
        summary,
        `portico manifests --controllers=${watch.name} --crds-only | kubectl apply --server-side -f -`,
      );
    } else if (!optional) yield diagnosis.blocking(summary, "Install its CRD and its controller");
    else unserved.push(kind);
  }
  for (const [group, kinds] of Map.groupBy(unserved, getApiGroup)) {
    const message = `The cluster does not serve ${kinds.map(({ plural }) => plural).join(", ")} of ${group}`;
    yield diagnosis.warning(
      message,
      "Install them if your objects need them. Objects that do not use them are unaffected",
    );
  }
}
