/** Observes one kind through a single watch, so that waiting for thousands of objects adds little server load. */
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type { Api } from "../../tests/support/api.ts";
import { createRef, type Json } from "../../tests/support/mod.ts";

/** Returns the time in milliseconds, on a clock that all processes on this machine share. */
export const getTimestampMs = (): number => performance.timeOrigin + performance.now();

export interface ObserverOptions {
  /**
   * An object matches only while this returns `true`. By default every object matches, and only metadata is watched.
   */
  predicate?: (object: Json) => boolean;
}

export class Observer implements Disposable {
  /** The time at which each object, keyed by `namespace/name`, started to match. */
  readonly matchedAt = new Map<string, number>();
  /** The error that ended the watch, if any. */
  failure: unknown;
  readonly #stop = new AbortController();

  /** Starts an observer for `kind`, which receives only the changes after this call. */
  static async start(api: Api, kind: string, { predicate }: ObserverOptions = {}): Promise<Observer> {
    const observer = new Observer();
    const path = await api.getPath(createRef(kind, "", ""));
    const { metadata } = await api.request("GET", `${path}?limit=1`);
    observer.#watch(api, path, metadata.resourceVersion, predicate).catch((error) => observer.failure = error);
    return observer;
  }

  async #watch(api: Api, path: string, version: string, predicate: ObserverOptions["predicate"]): Promise<void> {
    const accept = predicate ? "application/json" : "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    while (!this.#stop.signal.aborted) {
      const init = { headers: { accept }, signal: this.#stop.signal };
      const response = await api.send(`${path}?watch=1&resourceVersion=${version}`, init);
      if (!response.ok) throw new Error(`Cannot watch ${path}: ${await response.text()}`);
      for await (const line of createInterface({ input: Readable.from(response.body!) })) {
        const { type, object } = JSON.parse(line);
        if (type === "ERROR") throw new Error(`Cannot watch ${path}: ${object.message}`);
        version = object.metadata.resourceVersion;
        const key = `${object.metadata.namespace}/${object.metadata.name}`;
        if (type === "DELETED" || (predicate && !predicate(object))) this.matchedAt.delete(key);
        else if (!this.matchedAt.has(key)) this.matchedAt.set(key, getTimestampMs());
      }
    }
  }

  [Symbol.dispose](): void {
    this.#stop.abort();
  }
}
