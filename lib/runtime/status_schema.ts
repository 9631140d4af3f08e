/**
 * Determines which status fields the installed CRD stores. An upstream CRD prunes some of the fields that Portico
 * writes, and that difference would otherwise cause a write at each start.
 */
import type { Api, FieldSchema } from "../kube/api.ts";
import type { Kind } from "../kube/objects.ts";
import { getOwn, isJsonEqual, isRecord } from "../util/json.ts";

type SchemaResult = FieldSchema | null | undefined;

/** Returns `value` as the server would store it under `schema`. */
export function pruneBySchema(schema: FieldSchema | boolean | undefined, value: unknown): unknown {
  if (typeof schema !== "object") return value;
  if (Array.isArray(value)) return value.map((item) => pruneBySchema(schema.items, item));
  if (!isRecord(value) || !(schema.properties || schema.additionalProperties)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, item]) => {
      const below = getOwn(schema.properties, key) ?? schema.additionalProperties ??
        schema["x-kubernetes-preserve-unknown-fields"];
      return below ? [[key, pruneBySchema(below, item)]] : [];
    }),
  );
}

export class StatusSchema {
  #cachedSchema: Promise<SchemaResult> | undefined;

  constructor(private readonly kind: Kind, private readonly api: Api) {}

  /**
   * Resolves to the schema, to `null` if the kind has no status, or to `undefined` if the server does not report it.
   */
  get(): Promise<SchemaResult> {
    return this.#cachedSchema ??= this.#fetch();
  }

  /** Fetches the schema again if `get` has been called. Resolves to whether it has changed. */
  async refresh(): Promise<boolean> {
    if (!this.#cachedSchema) return false;
    const [before, after] = await Promise.all([this.#cachedSchema, this.#fetch()]);
    if (after !== undefined) this.#cachedSchema = Promise.resolve(after);
    return after !== undefined && !isJsonEqual(before, after);
  }

  #fetch(): Promise<SchemaResult> {
    return this.api.getStatusSchema(this.kind).catch(() => undefined);
  }
}
