/** A Kubernetes API client that works on plain JSON objects. */
import { toUnicodeEscape } from "../util/strings.ts";
import { getApiGroup, type Kind, type KubeObject, type Manifest, type ObjectRef } from "./objects.ts";
import type { Api, FieldSchema, GetOptions, Patch, Query } from "./api.ts";
import { ApiError, ConnectionError, hasStatusCode, ObjectNotFoundError } from "./errors.ts";
import type { Request, RequestOptions, Transport } from "./transport.ts";

/** Selects the objects of a kind that one list or watch covers. */
export interface Selection extends Omit<Query, "namespace"> {
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
  readonly metadataOnly?: boolean | undefined;
}

export interface Page<T> {
  readonly items: T[];
  readonly resourceVersion: string;
  readonly next: string | undefined;
  /** The length of the response body in characters. */
  readonly length: number;
}

export interface ListOptions extends RequestOptions {
  /** The maximum number of objects per page. 0 disables pagination. */
  readonly limit?: number;
  /** The target length of a page's response body in characters. */
  readonly pageLength?: number;
  /** If set, a 404 response is not verified through discovery, because the kind was not served at the previous list. */
  readonly wasAbsent?: boolean;
}

export interface WatchEvent {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  readonly object: KubeObject;
}

export interface WatchOptions {
  readonly resourceVersion: string;
  readonly seconds: number;
  readonly signal: AbortSignal;
  onEvent(event: WatchEvent): void;
}

interface OpenApiDocument {
  readonly paths?: Readonly<Record<string, unknown>>;
  readonly components?: {
    readonly schemas?: Record<string, FieldSchema & { "x-kubernetes-group-version-kind"?: { kind: string }[] }>;
  };
}

export const PAGE_SIZE = 500;
/**
 * A page stays in memory while it is parsed, so a list starts with a small page and derives the size of later pages
 * from the observed object size.
 */
const FIRST_PAGE_SIZE = 20;
const PAGE_LENGTH = 500_000;
/**
 * Disables the server's second parse, which only detects duplicate keys. Server-side apply still rejects unknown
 * fields.
 */
const SKIP_FIELD_VALIDATION = "fieldValidation=Ignore";
/** The time that a watch may stay open beyond its server-side timeout before the connection counts as dead. */
export const WATCH_GRACE_MS = 5000;
const getMetadataMediaType = (type: string): string => `application/json;as=${type};g=meta.k8s.io;v=v1`;

function getCollectionPath(kind: Kind, namespace: string | undefined): string {
  const scope = namespace && !kind.clusterScoped ? `/namespaces/${encodeURIComponent(namespace)}` : "";
  return `${getApiGroup(kind) ? "/apis" : "/api"}/${kind.apiVersion}${scope}/${kind.plural}`;
}

export function getObjectPath(kind: Kind, { namespace, name }: ObjectRef): string {
  // An empty name, `.`, `..` or a name with a slash would address a different path than the object's.
  if (/^\.{0,2}$|\//.test(name)) throw new ObjectNotFoundError(`${JSON.stringify(name)} is not an object's name`);
  return `${getCollectionPath(kind, namespace)}/${encodeURIComponent(name)}`;
}

function getSelectionPath(kind: Kind, selection: Selection, query: Record<string, string>): string {
  const { namespace, name, labelSelector, fieldSelector = name && `metadata.name=${name}` } = selection;
  const parameters = new URLSearchParams({
    ...query,
    ...labelSelector && { labelSelector },
    ...fieldSelector && { fieldSelector },
  });
  return `${getCollectionPath(kind, namespace)}?${parameters}`;
}

/** Parses the response body `text`. The error omits the parser's message, which could quote the data of a Secret. */
function parseResponse<T>(text: string): T {
  try {
    return JSON.parse(text);
  } catch {
    throw new ConnectionError("the server's response is not JSON");
  }
}

export class Client implements Api {
  constructor(readonly transport: Transport) {}

  async request<T>(request: Request): Promise<T> {
    return parseResponse(await this.transport.send(request));
  }

  async get<T extends KubeObject>(kind: Kind<T>, ref: ObjectRef, options?: GetOptions): Promise<T | undefined> {
    try {
      return await this.request<T>({ ...options, method: "GET", path: getObjectPath(kind, ref) });
    } catch (error) {
      if (!(options?.isKindServed ? error instanceof ObjectNotFoundError : hasStatusCode(error, 404))) throw error;
    }
  }

  /**
   * Resolves to one page of a consistent list of `selection`. Sets `apiVersion` and `kind` on each item, because lists
   * of built-in kinds omit them.
   */
  async listPage<T extends KubeObject>(
    kind: Kind<T>,
    selection: Selection,
    { next, limit = PAGE_SIZE, ...options }: RequestOptions & { next?: string | undefined; limit?: number } = {},
  ): Promise<Page<T>> {
    const text = await this.transport.send({
      ...options,
      method: "GET",
      path: getSelectionPath(kind, selection, { limit: String(limit), ...next && { continue: next } }),
      accept: selection.metadataOnly ? getMetadataMediaType("PartialObjectMetadataList") : undefined,
    });
    const { items, metadata } = parseResponse<{ items: T[] | null; metadata: Record<string, string> }>(text);
    for (const item of items ?? []) Object.assign(item, { apiVersion: kind.apiVersion, kind: kind.kind });
    return {
      items: items ?? [],
      resourceVersion: metadata.resourceVersion ?? "",
      next: metadata.continue || undefined,
      length: text.length,
    };
  }

  /**
   * Lists all pages of `selection`, and retains only the result of `transform` for each item.
   *
   * A 404 `ApiError` means that the cluster does not serve `kind`. A 404 response that contradicts discovery may come
   * from a gateway, and is thrown as a `ConnectionError`.
   */
  async list<T extends KubeObject>(
    kind: Kind<T>,
    selection: Selection,
    { wasAbsent, limit: maxPageSize = PAGE_SIZE, pageLength = PAGE_LENGTH, ...options }: ListOptions = {},
    transform: (item: T) => T = (item) => item,
  ): Promise<Pick<Page<T>, "items" | "resourceVersion">> {
    const items: T[] = [];
    try {
      for (let next: string | undefined, limit = Math.min(maxPageSize, FIRST_PAGE_SIZE);;) {
        const page = await this.listPage(kind, selection, { ...options, next, limit });
        limit = Math.min(maxPageSize, Math.ceil(pageLength * (page.items.length || 1) / page.length));
        for (const item of page.items) items.push(transform(item));
        if (!(next = page.next)) return { items, resourceVersion: page.resourceVersion };
      }
    } catch (cause) {
      if (!hasStatusCode(cause, 404) || wasAbsent || await this.#isUnserved(kind, options)) throw cause;
      throw new ConnectionError("the response was 404, which the server's discovery does not confirm", { cause });
    }
  }

  async query<T extends KubeObject>(kind: Kind<T>, query: Query): Promise<T[] | undefined> {
    try {
      return (await this.list(kind, query, {}, (item) => kind.transform?.(item) ?? item)).items;
    } catch (error) {
      if (!hasStatusCode(error, 403)) throw error;
    }
  }

  async #isUnserved(kind: Kind, options: RequestOptions): Promise<boolean> {
    if (!getApiGroup(kind)) return false;
    const { apiVersion, plural } = kind;
    const read = <T>(path: string): Promise<T> => this.request({ ...options, method: "GET", path });
    try {
      const { groups } = await read<{ groups: { versions: { groupVersion: string }[] }[] }>("/apis");
      if (!groups.some(({ versions }) => versions.some(({ groupVersion }) => groupVersion === apiVersion))) return true;
      const { resources } = await read<{ resources: { name: string }[] }>(`/apis/${apiVersion}`);
      return !resources.some(({ name }) => name === plural);
    } catch (error) {
      // If discovery is forbidden, the 403 response still shows that the API server is reachable.
      return hasStatusCode(error, 403);
    }
  }

  /**
   * Calls `onEvent` for each watch event, and resolves when the server closes the watch. Throws an `ERROR` event as an
   * `ApiError` with the event's status code.
   */
  async watch(
    kind: Kind,
    selection: Selection,
    { resourceVersion, seconds, signal, onEvent }: WatchOptions,
  ): Promise<void> {
    const query = { watch: "true", allowWatchBookmarks: "true", resourceVersion, timeoutSeconds: String(seconds) };
    let partial = "";
    await this.transport.send({
      method: "GET",
      path: getSelectionPath(kind, selection, query),
      accept: selection.metadataOnly ? getMetadataMediaType("PartialObjectMetadata") : undefined,
      timeoutMs: seconds * 1000 + WATCH_GRACE_MS,
      signal,
      onChunk(text) {
        const lines = text.split("\n");
        lines[0] = partial + lines[0];
        partial = lines.pop() ?? "";
        for (const line of lines) {
          if (!line) continue;
          const event = parseResponse<WatchEvent | { type: "ERROR"; object: { code: number } }>(line);
          if (event.type === "ERROR") throw ApiError.from(event.object.code, event.object);
          onEvent(event);
        }
      },
    });
    if (partial) throw new ConnectionError("the watch ended in the middle of an event");
  }

  create<T extends KubeObject>(kind: Kind<T>, object: Manifest, options?: RequestOptions): Promise<T> {
    const body = { type: "application/json", text: JSON.stringify(object) };
    return this.request({ ...options, method: "POST", path: getCollectionPath(kind, object.metadata.namespace), body });
  }

  async apply(kind: Kind, object: Manifest, manager: string, options?: RequestOptions): Promise<KubeObject> {
    const path = `${getObjectPath(kind, object.metadata)}?force=true&${SKIP_FIELD_VALIDATION}&fieldManager=${
      encodeURIComponent(manager)
    }`;
    // The server parses this body as YAML, which rejects or folds some characters that JSON leaves unescaped.
    const text = JSON.stringify(object).replace(/[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, toUnicodeEscape);
    return await this.request({
      ...options,
      method: "PATCH",
      path,
      body: { type: "application/apply-patch+yaml", text },
    });
  }

  async patch<T extends KubeObject>(
    kind: Kind<T>,
    ref: ObjectRef,
    patch: Patch,
    options?: RequestOptions & { readonly subresource?: "status" },
  ): Promise<T> {
    const path = getObjectPath(kind, ref) + (options?.subresource ? `/${options.subresource}` : "") +
      `?${SKIP_FIELD_VALIDATION}`;
    const type = `application/${Array.isArray(patch) ? "json" : "merge"}-patch+json`;
    return await this.request({ ...options, method: "PATCH", path, body: { type, text: JSON.stringify(patch) } });
  }

  async delete(kind: Kind, object: KubeObject, options?: RequestOptions): Promise<KubeObject | undefined> {
    const { uid, resourceVersion } = object.metadata;
    const text = JSON.stringify({ preconditions: { uid, resourceVersion }, propagationPolicy: "Background" });
    try {
      const path = getObjectPath(kind, object.metadata);
      const response = await this.request<KubeObject>({
        ...options,
        method: "DELETE",
        path,
        body: { type: "application/json", text },
      });
      return response.metadata.deletionTimestamp && response.metadata.finalizers?.length ? response : undefined;
    } catch (error) {
      if (!(error instanceof ObjectNotFoundError)) throw error;
    }
  }

  /**
   * Reads the schema from the OpenAPI document, which every authenticated user may read. Reading the CRD would require
   * a ClusterRole.
   */
  async getStatusSchema(kind: Kind): Promise<FieldSchema | null | undefined> {
    const { paths = {}, components } = await this.request<OpenApiDocument>({
      method: "GET",
      path: `/openapi/v3/apis/${kind.apiVersion}`,
    });
    const isServed = (suffix: string): boolean =>
      Object.keys(paths).some((path) => path.endsWith(`/${kind.plural}/{name}${suffix}`));
    if (!isServed("")) return undefined;
    if (!isServed("/status")) return null;
    return Object.values(components?.schemas ?? {})
      .find((schema) => schema["x-kubernetes-group-version-kind"]?.some((type) => type.kind === kind.kind))
      ?.properties?.status;
  }
}
