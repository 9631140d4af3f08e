/** Assigns Skiperator's condition reasons to validation errors. */
import { type FieldError, InvalidInput, throwIfInvalid } from "../../../lib/schema/mod.ts";

/**
 * Returns the result of `validate`. If it throws `InvalidInput`, throws it again with a reason on each error that has
 * none: `UnknownField` for an unknown field, and otherwise the result of `getReason`.
 */
export function validateWithReasons<T>(validate: () => T, getReason: (error: FieldError) => string): T {
  try {
    return validate();
  } catch (thrown) {
    if (!(thrown instanceof InvalidInput)) throw thrown;
    throwIfInvalid(
      thrown.errors.map((error) => ({
        ...error,
        reason: error.reason ?? (error.isUnknown ? "UnknownField" : getReason(error)),
      })),
    );
    throw thrown;
  }
}
