/** Parses an Application's spec. This step of the validation does not depend on the compatibility profile. */
import { parseInput } from "../../../lib/schema/mod.ts";
import { memoize } from "../../../lib/util/mod.ts";
import { type ApplicationSpec, applicationSpecSchema } from "../api/application.ts";
import type { Application } from "../api/kinds.ts";
import { validateWithReasons } from "../api/validation.ts";

const INVALID_REASON = "InvalidApplication";

/** Returns the spec with its defaults. Throws `InvalidInput`. */
export const parseApplicationSpec: (application: Application) => ApplicationSpec = memoize(({ spec }) =>
  runValidation(() => parseInput(applicationSpecSchema, spec))
);

export function runValidation<T>(validateApplication: () => T): T {
  return validateWithReasons(validateApplication, () => INVALID_REASON);
}
