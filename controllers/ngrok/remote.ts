/** One reconcile's view of the ngrok account: tracked reads of the shared caches, and the actions that it plans. */
import { formatObjectRef, getObjectKey } from "../../lib/kube/mod.ts";
import {
  type Action,
  Failure,
  type LeaderContext,
  type Problem,
  type ReconcileContext,
  StaleCacheError,
} from "../../lib/mod.ts";
import { isJsonEqual, type JsonRecord } from "../../lib/util/mod.ts";
import { type Account, formatTopic, type WriteRequest } from "./api/account.ts";
import { type NgrokError, RequestFailure } from "./api/errors.ts";
import { formatIdKey, formatOwnerKey } from "./api/collection_cache.ts";
import { type Collection, EDGES, ENDPOINTS, type Item, normalizeBody, RULES } from "./api/resources.ts";
import { getOwnerMarker, OWNER_ANNOTATION } from "./identity.ts";
import { getOwnerKind, type NgrokKind, type Owner } from "./kinds.ts";
import type { Settings } from "./options.ts";
import { redactKeys } from "./private_keys.ts";

export type NgrokContext = ReconcileContext<NgrokKind, Settings, Account>;
/** The operation on the Kubernetes object, as named in the ngrok operator's Events. */
export type Verb = "Create" | "Update" | "Delete";

/** Returns a request body. It is called again just before the request, when the ids of created items are known. */
export type BodyBuilder = () => JsonRecord;

export interface RemoveOptions {
  /** Called just before the request. Returns `true` to skip the deletion. */
  readonly shouldSkip?: () => boolean;
  /** Called if the request fails. Returns `true` to treat `error` as a successful deletion. */
  readonly handleError?: (error: NgrokError) => boolean;
}

export const formatPlaceholderId = (collection: Collection, name: string): string =>
  `<id of ${collection.displayName} ${name}>`;

const getItemPath = ({ path }: Collection, { id }: Item): string => `${path}/${encodeURIComponent(id)}`;
const normalizeRequestBody = (body: JsonRecord): JsonRecord => normalizeBody(body) as JsonRecord;
const toRequestBody = <T extends Item>(collection: Collection<T>, item: T): JsonRecord =>
  collection.toRequestBody?.(item) ?? { ...item as Item };

const isPublic = (collection: Collection): boolean => collection === ENDPOINTS || collection === EDGES;
const omitDescriptiveFields = ({ description: _description, metadata: _metadata, ...rest }: JsonRecord): JsonRecord =>
  rest;

export class Remote<O extends Owner = Owner> {
  readonly actions: Action[] = [];
  /** Problems found while planning or while the actions run. */
  readonly problems: Problem[] = [];
  hasFailed = false;
  /** Each handler plans the changes that must run immediately if ngrok rejects an action. */
  readonly rejectionHandlers: ((error: NgrokError) => unknown)[] = [];
  readonly #loadedCollections = new Set<Collection>();
  readonly #plannedRevision: unknown;

  constructor(readonly owner: O, readonly context: NgrokContext, readonly verb: Verb) {
    this.#plannedRevision = this.#getOwnerRevision();
  }

  /** Loads `collections`, which is required before reading them. Throws a `RequestFailure`. */
  async loadCollections(...collections: readonly Collection[]): Promise<void> {
    const { service, runDetached } = this.context;
    await runDetached(
      Promise.all(collections.map((collection) => service.loadCollection(collection, this.owner.metadata.uid))),
    );
    for (const collection of collections) this.#loadedCollections.add(collection);
  }

  /** The milliseconds for which a write without a response may still take effect, or `undefined` if there is none. */
  get uncertaintyMs(): number | undefined {
    const durationsMs = [...this.#loadedCollections].flatMap((collection) =>
      this.context.service.getCache(collection).getUncertaintyMs(this.owner.metadata.uid) ?? []
    );
    return durationsMs.length > 0 ? Math.max(...durationsMs) : undefined;
  }

  find<T extends Item>(collection: Collection<T>, key: string): T[] {
    this.context.track(formatTopic(collection, key));
    return this.context.service.getCache(collection).find(key);
  }

  get<T extends Item>(collection: Collection<T>, id: string | undefined): T | undefined {
    return id ? this.find(collection, formatIdKey(id))[0] : undefined;
  }

  findByMarker<T extends Item>(collection: Collection<T>, marker: string): T[] {
    return this.find(collection, formatOwnerKey(marker));
  }

  /** Plans to create an item. The returned `id` is a placeholder until the action has run. */
  create(collection: Collection, name: string, body: BodyBuilder): { readonly id: string } {
    const created = { id: formatPlaceholderId(collection, name) };
    this.#planAction(
      { verb: "create", kind: collection.displayName, name, after: normalizeRequestBody(body()) },
      async (leaderContext) => {
        const restrictsAccess = collection === RULES && this.verb === "Update" && body().action === "deny";
        const item = await this.#sendWrite(
          { collection, method: "POST", path: collection.path, body: body() },
          leaderContext,
          restrictsAccess,
        );
        created.id = item?.id ?? created.id;
      },
    );
    return created;
  }

  /**
   * Plans to patch `target`, unless it already matches `body`, and returns `target`. The whole body is sent, because
   * the cache may be stale.
   */
  update<T extends Item>(collection: Collection<T>, name: string, target: T, body: BodyBuilder): T {
    const [desired, live] = [body(), toRequestBody(collection, target)];
    const before = normalizeRequestBody(Object.fromEntries(Object.keys(desired).map((field) => [field, live[field]])));
    const after = normalizeRequestBody(desired);
    if (isJsonEqual(before, after) || this.context.service.isResultOfPatch(target, desired)) return target;
    // Any change to the configuration of a live host may restrict access.
    const restrictsAccess = isPublic(collection) &&
      !isJsonEqual(omitDescriptiveFields(before), omitDescriptiveFields(after));
    this.#planAction(
      { verb: "update", kind: collection.displayName, name, before, after },
      (leaderContext) =>
        this.#sendWrite(
          { collection, target, method: "PATCH", path: getItemPath(collection, target), body: body() },
          leaderContext,
          restrictsAccess,
        ),
    );
    return target;
  }

  /** Plans to delete `target`. */
  remove<T extends Item>(collection: Collection<T>, name: string, target: T, options: RemoveOptions = {}): void {
    const before = normalizeRequestBody(toRequestBody(collection, target));
    const restrictsAccess = isPublic(collection) || before.action === "allow";
    this.#planAction({ verb: "delete", kind: collection.displayName, name, before }, async (leaderContext) => {
      if (options.shouldSkip?.()) return;
      try {
        await this.#sendWrite(
          { collection, target, method: "DELETE", path: getItemPath(collection, target) },
          leaderContext,
          restrictsAccess,
        );
      } catch (error) {
        if (!(error instanceof RequestFailure && options.handleError?.(error.cause))) throw error;
      }
    });
  }

  /** Plans to delete the module `moduleName` of `target`. */
  removeModule<T extends Item>(collection: Collection<T>, name: string, target: T, moduleName: keyof T & string): void {
    const before = normalizeRequestBody({ [moduleName]: toRequestBody(collection, target)[moduleName] });
    const getRemainder = (): T | undefined => {
      const latest = this.get(collection, target.id);
      return latest && { ...latest, [moduleName]: null };
    };
    const path = `${getItemPath(collection, target)}/${moduleName}`;
    this.#planAction(
      { verb: "delete", kind: `${collection.displayName} module`, name: `${name} ${moduleName}`, before },
      (leaderContext) => this.#sendWrite({ collection, target, getRemainder, method: "DELETE", path }, leaderContext),
    );
  }

  /** Sets `hasFailed` and returns the `Failure` that reports a failed request to the user. */
  recordFailure({ message: cause, operationId, remainingMs }: RequestFailure): Failure {
    const { verb, owner: { kind, metadata } } = this;
    const reason = `${verb}Error`;
    const message = `Failed to ${verb.toLowerCase()} v1alpha1.${kind} ${getObjectKey(metadata)}: ${cause}`;
    const isTerminal = remainingMs === Infinity;
    this.hasFailed = true;
    const retry = isTerminal ? "never" : remainingMs + 1;
    return new Failure(reason, message, {
      retry,
      level: isTerminal ? "invalid" : "pending",
      detail: operationId && `Operation ID: ${operationId}`,
    });
  }

  #planAction(action: Omit<Action, "run">, execute: (leaderContext: LeaderContext) => Promise<unknown>): void {
    const run = async (leaderContext: LeaderContext): Promise<void> => {
      try {
        await execute(leaderContext);
      } catch (error) {
        if (!(error instanceof RequestFailure)) throw error;
        if (error.cause.isRejected && error.cause.retryPolicy !== "pause") {
          await this.#runRejectionHandlers(error.cause, leaderContext);
        }
        throw this.recordFailure(error);
      }
    };
    this.actions.push({ ...redactKeys(action), run });
  }

  async #runRejectionHandlers(error: NgrokError, leaderContext: LeaderContext): Promise<void> {
    const plannedCount = this.actions.length;
    for (const handleRejection of this.rejectionHandlers.splice(0)) handleRejection(error);
    for (const action of this.actions.splice(plannedCount)) await action.run(leaderContext);
  }

  /**
   * Returns a value that changes with the cached owner's uid, spec or annotations. It is empty if the owner was deleted
   * without finalization.
   */
  #getOwnerRevision(): unknown {
    const latest = this.context.cache.get(getOwnerKind(this.owner), this.owner.metadata);
    if (!latest) return [];
    // The reconcile itself may record the marker, which does not count as a change.
    const { uid, generation, annotations } = latest.metadata;
    return [uid, generation, { ...annotations, [OWNER_ANNOTATION]: getOwnerMarker(latest) }];
  }

  /**
   * Sends `write`. A request can be queued for a minute, so it throws `StaleCacheError` instead of being sent if the
   * owner has changed since the plan was built.
   */
  #sendWrite<T extends Item>(
    write: WriteRequest<T>,
    leaderContext: LeaderContext,
    restrictsAccess = false,
  ): Promise<T | undefined> {
    const { owner, context: { service, runDetached } } = this;
    const assertWritable = (): void => {
      leaderContext.assertLeader();
      if (!isJsonEqual(this.#getOwnerRevision(), this.#plannedRevision)) {
        throw new StaleCacheError(`${formatObjectRef(owner)} has changed`);
      }
    };
    const scheduling = { namespace: owner.metadata.namespace ?? "", isHighPriority: restrictsAccess };
    // Queued requests must not occupy all workers.
    return runDetached(
      service.write(owner, { ...write, scheduling }, { signal: leaderContext.signal, assertLeader: assertWritable }),
    );
  }
}
