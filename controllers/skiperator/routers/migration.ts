/**
 * The state machine of a migration from a previous router to the active one. All its functions are pure.
 *
 * Guarantees: the previous router's objects are retained until the active router's are ready. If the address changes,
 * they are also retained until every DNS record has the new address and its TTL has expired, or until the operator sets
 * `--drop-previous-routing`. A migration needs the previous router's objects to exist, so deleted ones are never
 * recreated.
 *
 * The state is not stored. Each reconcile derives it from the cluster, so a restart continues in the same state.
 */
import { getTimestamp, type Readiness } from "../../../lib/kube/mod.ts";
import { type EventMessage, type Problem, warning } from "../../../lib/mod.ts";

const POLL_INTERVAL_MS = 10_000;
const STALL_TIMEOUT_MS = 600_000;
/** A timestamp is truncated, so the actual time can be later by up to this much. */
const TIMESTAMP_RESOLUTION_MS = 1000;
/** The `movedAt` of a record that was created during a migration, since the record that it replaces is unknown. */
const NEVER_MOVED = "never";

/** The live DNSEndpoint of one host. */
export interface RecordObservation {
  readonly exists: boolean;
  /** Whether it has the active router's addresses, and external-dns has observed that generation. */
  readonly hasActiveAddresses: boolean;
  /** The value that `getRecordMovedAt` returned in an earlier reconcile. */
  readonly movedAt: string | undefined;
}

export interface MigrationInputs {
  /**
   * Whether a previous router has routes for the owner and, if so, whether it serves them at the active router's
   * address.
   */
  readonly previousRouter: "none" | "sameAddress" | "otherAddress";
  /** Why the active router does not serve yet, or `undefined` if it does. */
  readonly unready: Readiness | undefined;
  /** One entry for each host. It is `undefined` if Portico does not publish the host's record. */
  readonly records: readonly (RecordObservation | undefined)[];
  readonly dnsTtlSeconds: number;
  readonly dropsPreviousRouting: boolean;
  /** The owner's `status.migrationStartedAt`. */
  readonly startedAt: string | undefined;
  /** Milliseconds since the epoch. */
  readonly now: number;
}

interface InProgress {
  readonly startedAt: string;
  /** Whether the status has no start time yet. */
  readonly isNew: boolean;
  readonly changesAddress: boolean;
}

export type Migration =
  /** No previous router has routes for the owner. */
  | { readonly state: "idle" }
  /** The active router is not ready, so the DNS records keep the previous router's addresses. */
  | InProgress & { readonly state: "awaitingRoutes" }
  /** Like `awaitingRoutes`, after `STALL_TIMEOUT_MS`. */
  | InProgress & { readonly state: "stalled" }
  /** The records get the active router's addresses, and external-dns has observed none of them yet. */
  | InProgress & { readonly state: "awaitingDnsUpdate" }
  /** Every record has moved, but resolvers may cache the previous address for `remainingMs`. */
  | InProgress & { readonly state: "awaitingTtl"; readonly remainingMs: number }
  /** Some record is not known to have moved, so the operator may have to update DNS and end the migration. */
  | InProgress & { readonly state: "awaitingOperator" }
  /** The previous router's objects are pruned. `wasStarted` is false if no reconcile had to retain them. */
  | { readonly state: "finished"; readonly changesAddress: boolean; readonly wasStarted: boolean };

/** Returns `movedAt` for a record whose desired addresses are the active router's, or `undefined` until it has them. */
function getMovedAtAfterSwitch(record: RecordObservation, now: number): string | undefined {
  if (hasUnknownPredecessor(record)) return NEVER_MOVED;
  return record.hasActiveAddresses ? record.movedAt ?? getTimestamp(now) : undefined;
}

function hasUnknownPredecessor({ exists, movedAt }: RecordObservation): boolean {
  return !exists || movedAt === NEVER_MOVED;
}

/** Returns the milliseconds until no resolver caches a previous address, or `Infinity` if a record has not moved. */
function getRemainingTtlMs({ records, dnsTtlSeconds, now }: MigrationInputs): number {
  const remainingMs = records.map((record) => {
    const movedAt = Date.parse((record && getMovedAtAfterSwitch(record, now)) ?? "");
    // external-dns observes a record before it writes it to the zone, so the delay is twice the TTL.
    return Number.isNaN(movedAt) ? Infinity : movedAt + TIMESTAMP_RESOLUTION_MS + 2000 * dnsTtlSeconds - now;
  });
  return Math.max(0, ...remainingMs);
}

/** Returns the state of the migration. No other function chooses a state. */
export function resolveMigration(inputs: MigrationInputs): Migration {
  const { previousRouter, unready, records, dropsPreviousRouting, now } = inputs;
  if (previousRouter === "none") return { state: "idle" };
  const changesAddress = previousRouter === "otherAddress";
  const progress = { startedAt: inputs.startedAt ?? getTimestamp(now), isNew: !inputs.startedAt, changesAddress };
  if (unready) {
    const isStalled = now - Date.parse(progress.startedAt) > STALL_TIMEOUT_MS;
    return { ...progress, state: isStalled ? "stalled" : "awaitingRoutes" };
  }
  const remainingMs = changesAddress && !dropsPreviousRouting ? getRemainingTtlMs(inputs) : 0;
  if (remainingMs === 0) return { state: "finished", changesAddress, wasStarted: !progress.isNew };
  if (remainingMs < Infinity) return { ...progress, state: "awaitingTtl", remainingMs };
  const isUpdatePending = records.every((record) => record && getMovedAtAfterSwitch(record, now) === undefined);
  return { ...progress, state: isUpdatePending ? "awaitingDnsUpdate" : "awaitingOperator" };
}

/** Returns whether the previous routers' objects are retained and still follow the spec. */
export function isInProgress(migration: Migration): migration is Migration & InProgress {
  return migration.state !== "idle" && migration.state !== "finished";
}

/** Returns whether the DNS records keep the previous router's addresses. */
export function usesPreviousAddresses(migration: Migration): boolean {
  return (migration.state === "awaitingRoutes" || migration.state === "stalled") && migration.changesAddress;
}

/**
 * Returns the desired `movedAt` of `record`: the time at which it was first observed with the active router's
 * addresses.
 */
export function getRecordMovedAt(migration: Migration, record: RecordObservation, now: number): string | undefined {
  if (migration.state === "idle" || !migration.changesAddress) return undefined;
  if (!usesPreviousAddresses(migration)) return getMovedAtAfterSwitch(record, now);
  return hasUnknownPredecessor(record) ? NEVER_MOVED : undefined;
}

/** Returns the milliseconds until the next reconcile, for the transitions that no watch reports. */
export function getRequeueDelay(migration: Migration, unready: Readiness | undefined): number | undefined {
  if (unready) return POLL_INTERVAL_MS;
  return migration.state === "awaitingTtl" ? migration.remainingMs + 1 : undefined;
}

/** The start of the reasons of a migration's Events. Skiperator has the first for `routingProvider: Standard`. */
export type ReasonPrefix = "GatewayAPIMigration" | "RoutingMigration";

/** Returns the warnings that are active in the state. */
export function getMigrationWarnings({ state }: Migration, prefix: ReasonPrefix): Problem[] {
  switch (state) {
    case "stalled":
      return [
        warning(
          `${prefix}Stalled`,
          "The new routes are not ready after 10 minutes, so the previous routes still serve",
        ),
      ];
    case "awaitingOperator":
      return [
        warning(
          "PreviousRoutingKept",
          "The previous routes are retained, since no DNS record of Portico's is known to have moved. Once DNS points " +
            "at the new router, set --drop-previous-routing",
        ),
      ];
    default:
      return [];
  }
}

/** Returns the Normal Events for the first and the last reconcile of a migration. */
export function getMigrationEvents(migration: Migration, prefix: ReasonPrefix): EventMessage[] {
  if (isInProgress(migration) && migration.isNew) {
    return [{ reason: `${prefix}Started`, message: "The previous routes serve until the new routes are ready" }];
  }
  return migration.state === "finished" && migration.wasStarted
    ? [{ reason: `${prefix}Finished`, message: "The new routes serve the hosts" }]
    : [];
}
