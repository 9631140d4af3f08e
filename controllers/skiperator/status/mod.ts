/** Selects the status writer for the installed CRD. The runtime derives the readiness, and calls this on every exit. */
import type { EventMessage, Outcome } from "../../../lib/mod.ts";
import { detectCrdVariant, type SkiperatorStatus } from "../api/kinds.ts";
import { buildPorticoStatus } from "./portico.ts";
import type { StatusInput, StatusReport } from "./report.ts";
import { buildSkiperator1Status } from "./skiperator_1.ts";
import { buildSkiperator2Status } from "./skiperator_2.ts";

const STATUS_WRITERS: Readonly<Record<ReturnType<typeof detectCrdVariant>, (input: StatusInput) => SkiperatorStatus>> =
  {
    "skiperator-1": buildSkiperator1Status,
    "skiperator-2": buildSkiperator2Status,
    "portico": buildPorticoStatus,
  };

export function buildStatus(input: StatusInput): SkiperatorStatus {
  const { object, outcome, report } = input;
  const finalReport = report && !outcome.succeeded ? { ...report, ...report.unlessWritten } : report;
  return STATUS_WRITERS[detectCrdVariant(object)]({ ...input, report: finalReport });
}

/** Returns the Normal Events of a reconcile that wrote something: Skiperator's own, followed by those of `report`. */
export function listEvents(report: StatusReport, outcome: Outcome): EventMessage[] {
  const finished = { reason: report.reasons.finished, message: "The generated objects were brought up to date" };
  return [...outcome.succeeded ? [finished] : [], ...report.listEvents?.(outcome) ?? []];
}
