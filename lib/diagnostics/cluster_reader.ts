/**
 * The `ClusterReader` of `hosts`, `trace` and `doctor`. It fetches each list once, and records the kinds that are
 * forbidden.
 */
import type { Index } from "../cache/store.ts";
import { type ClusterReader, type TraceNode, traceNode } from "../contract/tracing.ts";
import type { Client } from "../kube/client.ts";
import { hasStatusCode } from "../kube/errors.ts";
import { listAll, type Listing } from "../kube/listing.ts";
import {
  formatObjectRef,
  getObjectKey,
  getResourceName,
  type Kind,
  type KubeObject,
  type ObjectOf,
  type ObjectRef,
} from "../kube/objects.ts";
import { traceService } from "./service.ts";

/** A listing, with indexes that are built on first use. */
class IndexedList {
  readonly #indexes = new Map<Index | undefined, Map<string, KubeObject[]>>();

  constructor(readonly listing: Listing) {}

  /**
   * Returns the objects in `namespace` that have `value` in `index`. Without `index`, `value` is a `namespace/name`
   * key.
   */
  find(index: Index | undefined, value: string, namespace = ""): readonly KubeObject[] {
    let objectsByKey = this.#indexes.get(index);
    if (!objectsByKey) {
      this.#indexes.set(index, objectsByKey = new Map());
      for (const object of this.listing.objects) {
        for (const key of new Set(index?.keys(object) ?? [getObjectKey(object.metadata)])) {
          for (const id of new Set([` ${key}`, `${object.metadata.namespace ?? ""} ${key}`])) {
            objectsByKey.getOrInsert(id, []).push(object);
          }
        }
      }
    }
    return objectsByKey.get(`${namespace} ${value}`) ?? [];
  }
}

export interface ClusterReaderOptions {
  /** The namespaces that `list` covers. Empty for the whole cluster. */
  readonly namespaces: readonly string[];
  /** Set if many namespaces will be read, so that one cluster-wide list is cheaper than one list per namespace. */
  readonly prefersClusterLists: boolean;
}

export class CachingClusterReader implements ClusterReader {
  /** The resources for which `list` was forbidden. Results may be incomplete unless this is empty. */
  readonly unlisted: Set<string> = new Set();
  readonly #lists = new Map<string, Promise<IndexedList>>();
  readonly #fetched = new Map<string, Promise<IndexedList>>();

  constructor(private readonly client: Client, private readonly options: ClusterReaderOptions) {}

  async list<K extends Kind>(kind: K, namespace?: string): Promise<readonly ObjectOf<K>[]> {
    const lists = namespace ? [await this.#listCached(kind, namespace)] : await this.#listAllScopes(kind);
    return lists.flatMap(({ listing }) => listing.objects) as ObjectOf<K>[];
  }

  async get<K extends Kind>(kind: K, ref: ObjectRef): Promise<ObjectOf<K> | undefined> {
    return (await this.#listCoveringObject(kind, ref)).find(undefined, getObjectKey(ref))[0] as ObjectOf<K> | undefined;
  }

  async find<K extends Kind>(index: Index<K>, value: string, namespace?: string): Promise<readonly ObjectOf<K>[]> {
    if (!namespace) {
      return (await this.#listAllScopes(index.kind)).flatMap((listed) => listed.find(index, value)) as ObjectOf<K>[];
    }
    return (await this.#listCoveringNamespace(index.kind, namespace)).find(index, value, namespace) as ObjectOf<K>[];
  }

  async getAvailability(kind: Kind, namespace: string | undefined): Promise<Listing["availability"]> {
    return (await this.#listCoveringNamespace(kind, namespace)).listing.availability;
  }

  async traceMissingObject(kind: Kind, ref: ObjectRef, remediation: string): Promise<TraceNode> {
    const title = formatObjectRef({ kind: kind.kind, metadata: ref });
    const { availability } = (await this.#listCoveringObject(kind, ref)).listing;
    if (availability === "forbidden") {
      return traceNode.unknown(title, `you may not read ${getResourceName(kind)} there`);
    }
    return availability === "absent"
      ? traceNode.broken(
        title,
        `the cluster does not serve ${getResourceName(kind)}`,
        "Install its CRD and its controller",
      )
      : traceNode.broken(title, "does not exist", remediation);
  }

  traceService(ref: ObjectRef, port: string | number | undefined): Promise<TraceNode> {
    return traceService(this, ref, port);
  }

  traceServices(
    backends: readonly (ObjectRef & { readonly port: string | number | undefined })[],
  ): Promise<TraceNode[]> {
    const distinct = new Map(backends.map((backend) => [`${getObjectKey(backend)}:${backend.port}`, backend]));
    return Promise.all([...distinct.values()].map(({ port, ...ref }) => this.traceService(ref, port)));
  }

  async #listAllScopes(kind: Kind): Promise<IndexedList[]> {
    const { namespaces } = this.options;
    const scopes = namespaces.length > 0 && !kind.clusterScoped ? namespaces : [undefined];
    const lists = await Promise.all(scopes.map((namespace) => this.#listCached(kind, namespace)));
    if (lists.some(({ listing }) => listing.availability === "forbidden")) this.unlisted.add(getResourceName(kind));
    return lists;
  }

  async #listCoveringNamespace(kind: Kind, namespace: string | undefined): Promise<IndexedList> {
    const { prefersClusterLists, namespaces } = this.options;
    const usesClusterList = (prefersClusterLists && namespaces.length === 0) ||
      this.#lists.has(`${getResourceName(kind)} `);
    const clusterList = usesClusterList ? await this.#listCached(kind, undefined) : undefined;
    return clusterList && clusterList.listing.availability !== "forbidden"
      ? clusterList
      : this.#listCached(kind, namespace);
  }

  #listCached(kind: Kind, namespace: string | undefined): Promise<IndexedList> {
    const id = `${getResourceName(kind)} ${namespace ?? ""}`;
    return this.#lists.getOrInsertComputed(
      id,
      async () => new IndexedList(await listAll(this.client, kind, { namespace })),
    );
  }

  /**
   * Resolves to a list that contains `ref` if it exists. On-demand kinds (Secrets, ConfigMaps) are fetched by name and
   * never listed.
   */
  #listCoveringObject(kind: Kind, ref: ObjectRef): Promise<IndexedList> {
    if (!kind.onDemand) return this.#listCoveringNamespace(kind, ref.namespace);
    const id = `${getResourceName(kind)} ${getObjectKey(ref)}`;
    const listed = this.#fetched.get(id) ?? this.client.get(kind, ref).then(
      (object) => new IndexedList({ availability: "ready", objects: object ? [object] : [] }),
      (error) =>
        hasStatusCode(error, 403) ? new IndexedList({ availability: "forbidden", objects: [] }) : Promise.reject(error),
    );
    this.#fetched.set(id, listed);
    return listed;
  }
}
