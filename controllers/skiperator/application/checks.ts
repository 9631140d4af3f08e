/** The checks of `portico doctor` for Applications. */
import type { ClusterReader, Diagnosis } from "../../../lib/diagnostics/mod.ts";
import { checkPodSecurity } from "../compat/checks.ts";
import type { Settings } from "../config/options.ts";
import { checkPriorityClasses } from "../inputs/checks.ts";
import { checkActiveRouter } from "../routers/mod.ts";

export async function* checks(reader: ClusterReader, settings: Settings): AsyncGenerator<Diagnosis> {
  yield* checkActiveRouter(reader, settings);
  yield* checkPriorityClasses(reader, settings);
  yield* checkPodSecurity(reader, settings);
}
