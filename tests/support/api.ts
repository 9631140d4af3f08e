/**
 * A minimal Kubernetes client for plain JSON objects, independent of Portico's client.
 *
 * If an object omits `apiVersion`, its kind is resolved through discovery, at the preferred version.
 */
import { assertCheckPasses } from "./assert.ts";
import { waitUntil } from "./wait.ts";

// deno-lint-ignore no-explicit-any
export type Json = any;

/**
 * Returns an object with only `kind`, `namespace` and `name`, for methods that identify an object. Those methods also
 * accept a complete object. `namespace` is empty for a cluster-scoped kind.
 */
export function createRef(kind: string, namespace: string, name: string): Json {
  return { kind, metadata: { ...(namespace && { namespace }), name } };
}

export class ApiError extends Error {
  constructor(readonly code: number, message: string) {
    super(message);
  }
}

interface Resource {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
}

const DISCOVERY_MEDIA_TYPE = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

export class Api {
  #resources: Resource[] = [];
  #namespaceCount = 0;

  /** `send` calls `fetch` with the server's address and the credentials added. */
  constructor(readonly send: (path: string, init?: RequestInit) => Promise<Response>) {}

  /** Resolves to the parsed response body. Throws an `ApiError` unless the status is 2xx. */
  async request(method: string, path: string, body?: Json, headers: Record<string, string> = {}): Promise<Json> {
    const response = await this.send(path, {
      method,
      body: body === undefined ? null : JSON.stringify(body),
      headers: { "content-type": "application/json", ...headers },
    });
    if (response.ok) return response.json();
    throw new ApiError(response.status, `${method} ${path}: ${response.status} ${await response.text()}`);
  }

  /** Resolves to the stored version of `object`, or to `undefined` if it does not exist. */
  async get(object: Json): Promise<Json> {
    return this.request("GET", await this.getPath(object)).catch(ignoreNotFound);
  }

  /**
   * Resolves to the objects of `kind` in `namespace`, or in all namespaces. `query` may set `labelSelector` and
   * `fieldSelector`.
   */
  async list(kind: string, namespace = "", query: Record<string, string> = {}): Promise<Json[]> {
    const list = await this.request(
      "GET",
      `${await this.getPath(createRef(kind, namespace, ""))}?${new URLSearchParams(query)}`,
    );
    return list.items.map((item: Json) => ({ apiVersion: list.apiVersion, kind, ...item }));
  }

  /** Waits until `object` exists and `check` passes, as defined by `waitUntil`. Resolves to the stored object. */
  waitFor(object: Json, check: (found: Json) => unknown = () => true): Promise<Json> {
    return waitUntil(async () => {
      const found = await this.get(object);
      if (!found) throw new Error(`${formatRef(object)} does not exist`);
      await assertCheckPasses(
        () => check(found),
        () => `The check is still false: ${check}\n${JSON.stringify(omitManagedFields(found))}`,
      );
      return found;
    });
  }

  async waitForDeletion(object: Json): Promise<void> {
    await waitUntil(async () => {
      const found = await this.get(object);
      if (found) throw new Error(`${formatRef(object)} still exists: ${JSON.stringify(omitManagedFields(found))}`);
      return true;
    });
  }

  async create(object: Json, manager = "test"): Promise<Json> {
    const collection = await this.getPath({ ...object, metadata: { namespace: object.metadata.namespace } });
    return this.request("POST", `${collection}?fieldManager=${manager}`, await this.#addApiVersion(object));
  }

  /**
   * Sends a forced server-side apply of `object` with the field manager `manager`, and resolves to the stored object.
   */
  async apply(object: Json, manager = "test"): Promise<Json> {
    const path = `${await this.getPath(object)}?fieldManager=${manager}&force=true`;
    return this.request("PATCH", path, await this.#addApiVersion(object), buildPatchHeaders("apply-patch+yaml"));
  }

  /**
   * Creates or replaces `object` as a Go controller does, so that `manager` owns its fields with the operation Update.
   */
  async update(object: Json, manager = "test"): Promise<Json> {
    while (true) {
      const live = await this.get(object);
      if (!live) return this.create(object, manager);
      const metadata = { ...live.metadata, ...object.metadata, resourceVersion: live.metadata.resourceVersion };
      const body = { ...await this.#addApiVersion(object), metadata: { ...metadata, managedFields: undefined } };
      try {
        return await this.request("PUT", `${await this.getPath(object)}?fieldManager=${manager}`, body);
      } catch (error) {
        if (!(error instanceof ApiError && error.code === 409)) throw error;
      }
    }
  }

  /** Sends `patch` as a JSON patch if it is an array, and otherwise as a merge patch, in which `null` removes a key. */
  async patch(object: Json, patch: Json, manager = "test"): Promise<Json> {
    const type = buildPatchHeaders(Array.isArray(patch) ? "json-patch+json" : "merge-patch+json");
    return this.request("PATCH", `${await this.getPath(object)}?fieldManager=${manager}`, patch, type);
  }

  /** Replaces the entire status of `object` with `status`. */
  async putStatus(object: Json, status: Json, manager = "test"): Promise<Json> {
    const path = `${await this.getPath(object)}/status?fieldManager=${manager}`;
    return this.request(
      "PATCH",
      path,
      [{ op: "add", path: "/status", value: status }],
      buildPatchHeaders("json-patch+json"),
    );
  }

  /** Requests the deletion of `object` with the DeleteOptions `options`. A 404 response is ignored. */
  async remove(object: Json, options: Json = {}): Promise<void> {
    await this.request("DELETE", await this.getPath(object), options).catch(ignoreNotFound);
  }

  /** Creates the namespace `name` unless it exists, and resolves to its name. The default is a new unique name. */
  async createNamespace(name = `test-${++this.#namespaceCount}`): Promise<string> {
    await this.apply(createRef("Namespace", "", name), "test-namespace");
    return name;
  }

  /** Resolves to the core/v1 Events of an object, which have `type`, `reason`, `message` and `count`. */
  listEvents({ kind, metadata }: Json): Promise<Json[]> {
    const fieldSelector = `involvedObject.kind=${kind},involvedObject.name=${metadata.name}`;
    return this.list("Event", metadata.namespace, { fieldSelector });
  }

  /** Waits for an Event of `object` whose `type reason: message` matches `pattern`, and resolves to that Event. */
  waitForEvent(object: Json, pattern: RegExp): Promise<Json> {
    return waitUntil(async () => {
      const events = await this.listEvents(object);
      const lines = events.map(({ type, reason, message }) => `${type} ${reason}: ${message}`);
      const found = events[lines.findIndex((line) => pattern.test(line))];
      if (!found) throw new Error(`No Event on ${formatRef(object)} matches ${pattern}: ${JSON.stringify(lines)}`);
      return found;
    });
  }

  /** Resolves to the URL path of `object`, or to that of its collection if it has no name. */
  async getPath(object: Json): Promise<string> {
    const { apiVersion, plural, namespaced } = await this.#resolveResource(object);
    const { namespace, name } = object.metadata ?? {};
    const root = apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`;
    return [root, namespaced && namespace && `namespaces/${namespace}`, plural, name && encodeURIComponent(name)]
      .filter(Boolean).join("/");
  }

  async #addApiVersion(object: Json): Promise<Json> {
    return { ...object, apiVersion: (await this.#resolveResource(object)).apiVersion };
  }

  async #resolveResource({ apiVersion, kind }: Json): Promise<Resource> {
    const findResource = () =>
      this.#resources.find((r) => r.kind === kind && (!apiVersion || r.apiVersion === apiVersion));
    if (!findResource()) await this.#discoverResources();
    const resource = findResource();
    if (!resource) throw new Error(`The server does not serve ${apiVersion ?? "the kind"} ${kind}`);
    return resource;
  }

  async #discoverResources(): Promise<void> {
    const roots = ["/api", "/apis"].map((root) =>
      this.request("GET", root, undefined, { accept: DISCOVERY_MEDIA_TYPE })
    );
    this.#resources = (await Promise.all(roots)).flatMap((root) => root.items).flatMap((group) =>
      group.versions.flatMap(({ version, resources = [] }: Json) =>
        resources.map((resource: Json) => ({
          apiVersion: [group.metadata?.name, version].filter(Boolean).join("/"),
          kind: resource.responseKind?.kind,
          plural: resource.resource,
          namespaced: resource.scope === "Namespaced",
        }))
      )
    );
  }
}

const buildPatchHeaders = (type: string) => ({ "content-type": `application/${type}` });
const omitManagedFields = (object: Json) => ({ ...object, metadata: { ...object.metadata, managedFields: undefined } });

export function formatRef({ kind, metadata }: Json): string {
  return `${kind} ${[metadata.namespace, metadata.name].filter(Boolean).join("/")}`;
}

function ignoreNotFound(error: unknown): undefined {
  if (!(error instanceof ApiError && error.code === 404)) throw error;
}
