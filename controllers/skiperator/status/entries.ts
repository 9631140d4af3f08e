/** The status entries of Skiperator, each of which has a state, a message and a timestamp. */
import { getTimestamp } from "../../../lib/kube/mod.ts";
import type { Outcome, Problem, Step } from "../../../lib/mod.ts";
import { truncate } from "../../../lib/util/mod.ts";
import type { StatusEntry } from "../api/kinds.ts";

export type EntryState = Pick<StatusEntry, "status" | "message">;

const MAX_MESSAGE_LENGTH = 2000;

export const isBlocking = ({ level }: Problem): boolean => level !== "warning" && level !== "note";

/** Returns the entry for `state`. An entry that stays `Synced` keeps its message, even one that Skiperator wrote. */
export function updateEntry(previous: StatusEntry | undefined, state: EntryState): StatusEntry {
  if (previous?.status !== state.status) return { ...state, timestamp: getTimestamp() };
  return state.status === "Synced" ? previous : { ...previous, ...state };
}

/** Returns the state that `steps` and `problems` amount to, with `syncedMessage` if nothing failed or is postponed. */
export function summarizeSteps(
  steps: readonly Step[],
  problems: readonly Problem[],
  syncedMessage: string,
): EntryState {
  const errors = [...steps.flatMap(({ error }) => error ?? []), ...problems.map(({ message }) => message)];
  if (errors.length > 0) {
    return { status: "Error", message: truncate([...new Set(errors)].sort().join("; "), MAX_MESSAGE_LENGTH) };
  }
  const [postponed] = steps.filter(({ result }) => result === "waiting").map(({ kind, name }) => `${kind} ${name}`)
    .sort();
  return postponed
    ? { status: "Progressing", message: `${postponed} waits to be written` }
    : { status: "Synced", message: syncedMessage };
}

/** Returns the state of the whole object. `Synced` means written; with `includesProgress`, it also requires readiness. */
export function summarizeOutcome(outcome: Outcome, syncedMessage: string, includesProgress: boolean): EntryState {
  const { steps, problems, readiness, progress } = outcome;
  const state = summarizeSteps(steps, problems.filter(isBlocking), syncedMessage);
  if (state.status !== "Synced" || readiness.state === "ready") return state;
  // A reconcile that threw has no failed step, so only its readiness has the error.
  if (readiness !== progress) return { status: "Error", message: readiness.message };
  return includesProgress ? { status: "Progressing", message: readiness.message } : state;
}
