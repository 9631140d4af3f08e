/**
 * Distinguishes a watched namespace that has been deleted from one in which a permission is missing. Both return 403,
 * because a Role is deleted with its namespace, but only a missing permission should block a rollout.
 *
 * The Namespace object decides this if Portico may read it. Otherwise a namespace is considered deleted if no kind in
 * it has been readable since the process started.
 */
import type { Store } from "../cache/store.ts";
import type { Client } from "../kube/client.ts";
import { hasStatusCode } from "../kube/errors.ts";
import { Namespace } from "../kube/kinds.ts";
import type { Log } from "../telemetry/log.ts";
import { sleep } from "../util/clock.ts";

const CHECK_INTERVAL_MS = 2000;

export class DeletedNamespaces {
  readonly #deleted = new Set<string>();

  constructor(
    private readonly candidates: readonly string[],
    private readonly stores: readonly Store[],
    private readonly client: Pick<Client, "get">,
    private readonly log: Log,
  ) {}

  has(namespace: string): boolean {
    return this.#deleted.has(namespace);
  }

  async run(signal: AbortSignal): Promise<void> {
    while (this.candidates.length > 0 && !signal.aborted) {
      await sleep(CHECK_INTERVAL_MS, signal);
      await Promise.all(this.candidates.map((namespace) => this.#checkNamespace(namespace)));
    }
  }

  async #checkNamespace(namespace: string): Promise<void> {
    if (!await this.#isDeleted(namespace)) return void this.#deleted.delete(namespace);
    if (this.has(namespace)) return;
    this.#deleted.add(namespace);
    this.log.warn(
      `Namespace ${namespace} is not served: it has been deleted, or Portico has no Role in it. ` +
        "Remove it from --watch-namespace, or create it and apply the roles that `portico manifests` prints",
      { namespace },
    );
  }

  async #isDeleted(name: string): Promise<boolean> {
    const stores = this.stores.filter(({ partitions }) => partitions.includes(name));
    if (!stores.some((store) => store.isForbidden(name))) return false;
    try {
      const live = await this.client.get(Namespace, { name });
      return !live || live.metadata.deletionTimestamp !== undefined;
    } catch (error) {
      return hasStatusCode(error, 403) ? stores.every((store) => store.wasNeverRead(name)) : this.has(name);
    }
  }
}
