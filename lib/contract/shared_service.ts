/**
 * A service that all controllers of a process share. It declares its own sources, which the runtime watches for each
 * controller that uses it, and its reads are tracked by topic. A controller lists it under `uses` in its watch spec.
 */
import type { Index } from "../cache/store.ts";
import type { KubeObject } from "../kube/objects.ts";
import type { Source } from "./source.ts";

export interface SharedSource extends Source {
  /** Returns the topics that a change to `object` affects. The reconciles that tracked one of them are enqueued. */
  getTopics(object: KubeObject): readonly string[];
}

/** The access of one reconcile to the sources of a shared service. */
export interface SharedServiceReader {
  /** Returns the objects that have `value` in `index`. The read is not tracked unless `track` is called too. */
  find(index: Index, value: string): KubeObject[];
  /** Enqueues the current reconcile again when an object that has `topic` changes. */
  track(topic: string): void;
}

/** Creates the client for one reconcile. `options` are the option values of the calling controller. */
export type SharedClientFactory<Client> = (reader: SharedServiceReader, options: object) => Client;

/** `contributions` are those of every controller in the registry, so that all processes behave alike. */
export interface SharedService<Contribution = unknown, Client = unknown> {
  /** Must be unique among shared services. */
  readonly name: string;
  getSources(contributions: readonly Contribution[]): readonly SharedSource[];
  /** Called once per process or preview. The returned function's closure holds the shared state. */
  createInstance(contributions: readonly Contribution[]): SharedClientFactory<Client>;
}

export interface SharedServiceUse<Contribution = unknown, Client = unknown> {
  readonly service: SharedService<Contribution, Client>;
  readonly contributions: readonly Contribution[];
}

/** Each key becomes a field of the reconcile context, whose value is the service's client. */
export type SharedServiceUses = Readonly<Record<string, SharedServiceUse>>;

export type SharedClients<Uses> = {
  readonly [Key in keyof Uses]: Uses[Key] extends SharedServiceUse<infer _Contribution, infer Client> ? Client : never;
};

type ServiceUser = { readonly watch: { readonly uses?: SharedServiceUses } };

/** Returns the distinct contributions of `modules` to `service`. */
export function getContributions<Contribution>(
  service: SharedService<Contribution>,
  modules: readonly ServiceUser[],
): Contribution[] {
  const uses = modules.flatMap(({ watch }) => Object.values(watch.uses ?? {}));
  const matching = uses.filter((use): use is SharedServiceUse<Contribution> => use.service === service);
  return [...new Set(matching.flatMap(({ contributions }) => contributions))];
}
