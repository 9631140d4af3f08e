/** The readiness values that all controllers of the family report. */
import type { Readiness } from "../../../lib/kube/mod.ts";

export const SYNCED: Readiness = { state: "ready", reason: "Synced", message: "Up to date" };
export const SERVING: Readiness = { state: "ready", reason: "Serving", message: "All that the spec asks for is ready" };

/** Returns a readiness that is expected to become `ready` without any action by the user. */
export function createWaiting(reason: string, message: string): Readiness {
  return { state: "reconciling", reason, message };
}
