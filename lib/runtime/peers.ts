/**
 * Prevents two leaders of one controller, with the same settings but different Leases, from serving the same namespace.
 *
 * Each leader publishes its shard on its own Lease, and watches the other Leases in that namespace.
 * Guarantees: the leader that acquired its Lease later does not serve the namespaces of the other, until the other's
 * Lease is released or expires. A leader that may not list Leases cannot yield, so it takes precedence.
 * Assumes that all Leases are in one namespace. Clock skew can change which leader yields, but both reach the same
 * result.
 */
import * as v from "valibot";
import { Store } from "../cache/store.ts";
import type { SelectedController } from "../contract/controller.ts";
import { Lease } from "../kube/kinds.ts";
import type { StringMap } from "../kube/objects.ts";
import { sha256 } from "../util/json.ts";

const SHARD_ANNOTATION = "portico/share";

const Shard = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({
    /** The annotation outlives its writer if an older release or an upstream controller acquires the Lease. */
    holder: v.string(),
    settings: v.string(),
    /** It is absent for all namespaces. */
    namespaces: v.optional(v.array(v.string())),
    watchesPeers: v.boolean(),
  }),
);
type Shard = v.InferOutput<typeof Shard>;

/** A leader whose namespaces this process does not serve. */
export interface PrecedingLeader {
  readonly lease: string;
  /** It is absent for all namespaces. */
  readonly namespaces: readonly string[] | undefined;
}

function serializeValue(value: unknown): string {
  if (Array.isArray(value)) return JSON.stringify(value.map(serializeValue).sort());
  return Deno.inspect(value, { depth: Infinity, iterableLimit: Infinity, strAbbreviateSize: Infinity, sorted: true });
}

/**
 * Returns a hash of the controller's name and options. Secrets are excluded. So are default values, so that a release
 * with a new option still recognises its peers.
 */
export function hashSettings({ name, modules, options }: SelectedController): string {
  const changed = Object.entries(modules[0].watch.options)
    .filter(([key, option]) =>
      !option.secret && serializeValue(options[key]) !== serializeValue(option.parse([], "flag"))
    )
    .map(([key]) => `${key}=${serializeValue(options[key])}`);
  return sha256(JSON.stringify([name, ...changed.sort()]));
}

function parseShard({ metadata, spec }: Lease): Shard | undefined {
  const parsed = v.safeParse(Shard, metadata.annotations?.[SHARD_ANNOTATION]);
  return parsed.success && parsed.output.holder === spec?.holderIdentity ? parsed.output : undefined;
}

/** Returns whether the holder of `lease` is a Portico process. */
export function isPorticoLease(lease: Lease): boolean {
  return parseShard(lease) !== undefined;
}

/** Returns a key by which the leader with the highest precedence sorts first. */
function getSortKey(lease: Lease): string {
  return `${Number(parseShard(lease)?.watchesPeers)} ${lease.spec?.acquireTime} ${lease.metadata.name}`;
}

export class Peers {
  /** It contains every Lease in the namespace. The caller must fill it. */
  readonly store: Store<Lease>;
  readonly #seenAt = new WeakMap<object, number>();

  constructor(
    private readonly namespace: string,
    private readonly identity: string,
    private readonly watchNamespaces: readonly string[] | undefined,
  ) {
    this.store = new Store(Lease, { namespaces: [namespace] });
    this.store.subscribe({
      onChange: (_, lease) => lease && this.#seenAt.set(lease, Date.now()),
    });
  }

  /** Returns the annotations for the Lease of a leader whose options have the hash `settings`. */
  getAnnotations(settings: string): StringMap {
    const watchesPeers = this.store.availability === "ready";
    const shard = { holder: this.identity, settings, namespaces: this.watchNamespaces, watchesPeers };
    return { [SHARD_ANNOTATION]: JSON.stringify(shard) };
  }

  /**
   * Returns the leaders that precede the holder of `leaseName`. Returns `undefined` until the watch shows this process
   * as that holder, and therefore shows every earlier leader too.
   */
  findPrecedingLeaders(leaseName: string, upstreamLease?: string): PrecedingLeader[] | undefined {
    if (this.store.availability !== "ready") return [];
    const own = this.store.get(`${this.namespace}/${leaseName}`);
    const ownShard = own && parseShard(own);
    if (!own || ownShard?.holder !== this.identity) return undefined;
    // The current time is this process's last renewal as the watch shows it, so a lagging watch expires no peer.
    const now = Date.parse(String(own.spec?.renewTime));
    return this.store.values().flatMap((lease): PrecedingLeader[] => {
      const shard = parseShard(lease);
      const expiresAt = (this.#seenAt.get(lease) ?? now) + (lease.spec?.leaseDurationSeconds ?? 0) * 1000;
      const isUpstream = lease.metadata.name === upstreamLease && lease.spec?.holderIdentity && !shard;
      if (isUpstream && expiresAt >= now) return [{ lease: lease.metadata.name, namespaces: undefined }];
      if (shard?.settings !== ownShard.settings || expiresAt < now || getSortKey(lease) >= getSortKey(own)) return [];
      const namespaces = shard.namespaces?.filter((name) => this.watchNamespaces?.includes(name) ?? true) ??
        this.watchNamespaces;
      return namespaces?.length === 0 ? [] : [{ lease: lease.metadata.name, namespaces }];
    });
  }
}

export function isServedByPrecedingLeader(precedingLeaders: readonly PrecedingLeader[], namespace: string): boolean {
  return precedingLeaders.some(({ namespaces }) => namespaces?.includes(namespace) ?? true);
}
