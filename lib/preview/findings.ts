/** The notes, warnings and errors that a preview reports in addition to its result. */
import type { Problem } from "../contract/plan.ts";

export interface Finding {
  /** `failed` means that the preview itself is incomplete. */
  readonly level: Problem["level"] | "failed";
  readonly message: string;
  /** The reason of the Event that `run` would record. */
  readonly reason?: string | undefined;
  /** The kind, namespace and name of the object. */
  readonly about?: string | undefined;
  /** The file and line, if the object came from one. */
  readonly origin?: string | undefined;
}

/** The reason reported when a foreign object has the name of a desired child, so that `run` would not write it. */
export const NAME_CONFLICT = "NameConflict";
