/** The cluster operations that executing a plan requires. `run` uses the API server, and a preview uses a fake. */
import type { Operation } from "rfc6902";
import type { JsonRecord } from "../util/json.ts";
import type { Kind, KubeObject, Manifest, ObjectRef } from "./objects.ts";
import type { RequestOptions } from "./transport.ts";

export type JsonPatchOperation = Readonly<Extract<Operation, { op: "add" | "replace" | "remove" }>>;

/** A JSON Patch (RFC 6902) or a JSON merge patch (RFC 7386). */
export type Patch = readonly JsonPatchOperation[] | JsonRecord;

/** The subset of an OpenAPI schema that determines which fields the API server prunes. */
export interface FieldSchema {
  readonly properties?: Readonly<Record<string, FieldSchema>>;
  readonly additionalProperties?: FieldSchema | boolean;
  readonly items?: FieldSchema;
  readonly "x-kubernetes-preserve-unknown-fields"?: boolean;
}

export interface GetOptions extends RequestOptions {
  /** If set, a 404 response that does not name the object is an error, because the kind is known to be served. */
  readonly isKindServed?: boolean;
}

/** Selects objects in one namespace. The selectors use the API server's syntax. */
export interface Query {
  readonly namespace: string;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
}

export interface Api {
  /** Resolves to the object that `ref` names, or to `undefined` if it does not exist. */
  get<T extends KubeObject>(kind: Kind<T>, ref: ObjectRef, options?: GetOptions): Promise<T | undefined>;
  /** Resolves to the objects that match `query`, or to `undefined` if the list request is forbidden. */
  query<T extends KubeObject>(kind: Kind<T>, query: Query): Promise<T[] | undefined>;
  /** Sends a forced server-side apply of `object` with the field manager `manager`. Resolves to the stored object. */
  apply(kind: Kind, object: Manifest, manager: string, options?: RequestOptions): Promise<KubeObject>;
  patch<T extends KubeObject>(
    kind: Kind<T>,
    ref: ObjectRef,
    patch: Patch,
    options?: RequestOptions & { readonly subresource?: "status" },
  ): Promise<T>;
  /**
   * Deletes `object`, with its uid and resource version as preconditions. Resolves to the stored object if finalizers
   * delay the deletion, and otherwise to `undefined`.
   */
  delete(kind: Kind, object: KubeObject, options?: RequestOptions): Promise<KubeObject | undefined>;
  /**
   * Resolves to the status schema of `kind`, to `null` if it has no status subresource, or to `undefined` if the API
   * server does not publish the schema.
   */
  getStatusSchema(kind: Kind): Promise<FieldSchema | null | undefined>;
}
