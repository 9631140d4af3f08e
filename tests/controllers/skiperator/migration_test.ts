/** Properties of the state machine of a router migration. */
import * as fc from "fast-check";
import {
  getMigrationEvents,
  getMigrationWarnings,
  getRecordMovedAt,
  getRequeueDelay,
  isInProgress,
  type Migration,
  type MigrationInputs,
  type RecordObservation,
  resolveMigration,
  usesPreviousAddresses,
} from "../../../controllers/skiperator/routers/migration.ts";
import { getTimestamp, type Readiness } from "../../../lib/kube/mod.ts";
import assert from "../../support/assert.ts";

const PARAMETERS = { seed: 25, numRuns: 1000 };
const NOW = Date.parse("2027-01-01T12:00:00Z");
const UNREADY: Readiness = { state: "reconciling", reason: "RouteNotAccepted", message: "The route is not accepted" };

const pastTimestamp = fc.integer({ min: 0, max: 1200 }).map((seconds) => getTimestamp(NOW - seconds * 1000));
const absentRecord: RecordObservation = { exists: false, hasActiveAddresses: false, movedAt: undefined };
const liveRecord: fc.Arbitrary<RecordObservation> = fc.record({
  exists: fc.constant(true),
  hasActiveAddresses: fc.boolean(),
  movedAt: fc.oneof(pastTimestamp, fc.constantFrom(undefined, "never", "malformed")),
});
const migrationInputs: fc.Arbitrary<MigrationInputs> = fc.record({
  previousRouter: fc.constantFrom("none", "sameAddress", "otherAddress", "otherAddress"),
  unready: fc.constantFrom(UNREADY, undefined, undefined),
  records: fc.array(fc.oneof({ arbitrary: liveRecord, weight: 4 }, fc.constantFrom(absentRecord, undefined)), {
    minLength: 1,
    maxLength: 2,
  }),
  dnsTtlSeconds: fc.integer({ min: 1, max: 600 }),
  dropsPreviousRouting: fc.constantFrom(false, false, true),
  startedAt: fc.option(pastTimestamp, { nil: undefined }),
  now: fc.constant(NOW),
});

async function assertProperty(check: (inputs: MigrationInputs, migration: Migration) => void): Promise<void> {
  await fc.assert(fc.property(migrationInputs, (inputs) => check(inputs, resolveMigration(inputs))), PARAMETERS);
}

/** Returns the inputs of the next reconcile, once the start time and each record's `movedAt` have been written. */
function applyMigration(inputs: MigrationInputs, migration: Migration): MigrationInputs {
  return {
    ...inputs,
    previousRouter: migration.state === "finished" ? "none" : inputs.previousRouter,
    startedAt: isInProgress(migration) ? migration.startedAt : undefined,
    records: inputs.records.map((record) =>
      record && { ...record, exists: true, movedAt: getRecordMovedAt(migration, record, inputs.now) }
    ),
  };
}

Deno.test("the generated inputs reach every state", async () => {
  const states = new Set(
    (await fc.sample(migrationInputs, PARAMETERS)).map((inputs) => resolveMigration(inputs).state),
  );
  assert.deepEqual(
    [...states].sort(),
    ["awaitingDnsUpdate", "awaitingOperator", "awaitingRoutes", "awaitingTtl", "finished", "idle", "stalled"],
  );
});

Deno.test("the previous routes and addresses are retained while the active router is not ready", async () => {
  await assertProperty(({ previousRouter, unready }, migration) => {
    assert.equal(migration.state === "idle", previousRouter === "none");
    if (unready && previousRouter !== "none") assert(isInProgress(migration));
    assert.equal(usesPreviousAddresses(migration), unready !== undefined && previousRouter === "otherAddress");
  });
});

Deno.test("a change of address finishes only after twice the TTL of every record, or by the operator's flag", async () => {
  await assertProperty(({ previousRouter, unready, records, dnsTtlSeconds, dropsPreviousRouting, now }, { state }) => {
    if (previousRouter === "none" || unready) return;
    const haveExpired = records.every((record) =>
      record?.hasActiveAddresses && now - Date.parse(record.movedAt ?? "") >= 1000 + 2000 * dnsTtlSeconds
    );
    assert.equal(state === "finished", previousRouter === "sameAddress" || dropsPreviousRouting || haveExpired);
  });
});

Deno.test("the requeue delay of awaitingTtl leads to finished, and an earlier reconcile does not", async () => {
  await assertProperty((inputs, migration) => {
    if (migration.state !== "awaitingTtl") return;
    const getStateAfter = (delayMs: number): string =>
      resolveMigration({ ...applyMigration(inputs, migration), now: inputs.now + delayMs }).state;
    assert.equal(getStateAfter(migration.remainingMs - 1), "awaitingTtl");
    assert.equal(getStateAfter(getRequeueDelay(migration, inputs.unready) ?? 0), "finished");
  });
});

Deno.test("a second reconcile keeps the state and the stored values, and emits no Event", async () => {
  await assertProperty((inputs, migration) => {
    const nextInputs = applyMigration(inputs, migration);
    const next = resolveMigration(nextInputs);
    assert.deepEqual(getMigrationEvents(next, "RoutingMigration"), []);
    assert.equal(next.state, migration.state === "finished" ? "idle" : migration.state);
    if (isInProgress(migration)) assert.deepEqual(applyMigration(nextInputs, next), nextInputs);
  });
});

Deno.test("Events report the start and the end, and warnings the states that need the operator", async () => {
  await assertProperty(({ previousRouter, unready, startedAt, now }, migration) => {
    const messages = [
      ...getMigrationEvents(migration, "RoutingMigration"),
      ...getMigrationWarnings(migration, "RoutingMigration"),
    ];
    const hasTimedOut = previousRouter !== "none" && unready && now - Date.parse(startedAt ?? "") > 600_000;
    assert.deepEqual(messages.map(({ reason }) => reason), [
      ...isInProgress(migration) && !startedAt ? ["RoutingMigrationStarted"] : [],
      ...migration.state === "finished" && startedAt ? ["RoutingMigrationFinished"] : [],
      ...hasTimedOut ? ["RoutingMigrationStalled"] : [],
      ...migration.state === "awaitingOperator" ? ["PreviousRoutingKept"] : [],
    ]);
  });
});
