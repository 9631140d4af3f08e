/** Holds one instance of each shared service for all controllers of a process or a preview. */
import type { SharedClientFactory, SharedService, SharedServiceReader } from "../contract/shared_service.ts";
import type { Binding } from "./binding.ts";
import { tokens } from "./triggers.ts";

export class SharedServices {
  readonly #instances = new Map<SharedService, SharedClientFactory<unknown>>();

  /** Returns the clients for one reconcile of `binding`, by their key in `uses`. `track` receives each read's token. */
  createClients(binding: Binding, track: (token: string) => void): Record<string, unknown> {
    return Object.fromEntries(binding.sharedUses.map(({ key, service, contributions, sources }) => {
      const createClient = this.#instances.getOrInsertComputed(service, () => service.createInstance(contributions));
      const reader: SharedServiceReader = {
        find(index, value) {
          const source = sources.find(({ kind }) => kind === index.kind);
          if (!source) throw new Error(`Cannot read ${index.kind.kind}: ${service.name} declares no such source`);
          return source.store.find(index, value);
        },
        track: (topic) => track(tokens.forSharedTopic(service, topic)),
      };
      return [key, createClient(reader, binding.options)];
    }));
  }
}
