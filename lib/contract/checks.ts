/**
 * The checks that a controller adds to `portico doctor`, beyond its kinds and permissions. A module exports them as
 * `checks`.
 */
import type { ClusterReader, TraceNode } from "./tracing.ts";

export interface Diagnosis {
  /** With `warning`, Portico works, but some of the objects that it creates may have no effect. */
  readonly level: "blocking" | "warning";
  readonly message: string;
  readonly fix: string;
}

export const diagnosis = {
  blocking: (message: string, fix: string): Diagnosis => ({ level: "blocking", message, fix }),
  warning: (message: string, fix: string): Diagnosis => ({ level: "warning", message, fix }),
  /** Returns a blocking diagnosis for a broken trace node, and an empty list for any other. */
  fromTraceNode: ({ state, title, detail, advice = "" }: TraceNode): Diagnosis[] =>
    state === "broken" ? [{ level: "blocking", message: `${title} ${detail}`, fix: advice }] : [],
};

export type DoctorChecks<Values = never> = (reader: ClusterReader, options: Values) => AsyncIterable<Diagnosis>;
