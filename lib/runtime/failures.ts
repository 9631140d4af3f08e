/** Classifies the errors of a reconcile, to select their message and their retry policy. */
import { Failure, StaleCacheError } from "../contract/plan.ts";
import { ApiError, ConfigError, ConnectionError, hasStatusCode, RBAC_REMEDIATION } from "../kube/errors.ts";
import type { Kind } from "../kube/objects.ts";
import { getErrorMessage, truncate } from "../util/strings.ts";

/** Returns whether `error` is an operational error rather than a bug. */
export function isExpected(error: unknown): boolean {
  return [Failure, StaleCacheError, ApiError, ConnectionError, ConfigError].some((type) => error instanceof type);
}

/** Returns whether a write was rejected because its object has changed. `existed` is whether the object was cached. */
export function isConflict(error: unknown, existed: boolean): boolean {
  return hasStatusCode(error, 409) || (existed && hasStatusCode(error, 404)) ||
    (existed && hasStatusCode(error, 422) && error.message.includes("metadata.uid"));
}

/**
 * Returns whether the server rejected the content itself. Admission rules can change at any time, so their rejections
 * are excluded and are retried.
 */
export function isInvalidContent(error: unknown): boolean {
  if (hasStatusCode(error, 500)) return /failed to create typed patch object|request is too large/.test(error.message);
  return hasStatusCode(error, 400, 413, 422) && !/admission ?(webhook|policy)/i.test(error.message);
}

/** Converts `error` to a `Failure` whose message starts with `action`, such as "Cannot apply Service a/b". */
export function toFailure(error: unknown, reason: string, action: string, kind?: Kind): Failure {
  if (error instanceof Failure) return error;
  const lacksPermission = hasStatusCode(error, 403) && / cannot |not currently held/.test(error.message);
  const mayQuoteSecret = kind?.secretFields && error instanceof ApiError && !lacksPermission;
  const cause = mayQuoteSecret
    ? `the server answered ${error.code} ${error.causes.join(", ")}`.trim()
    : getErrorMessage(error);
  const remediation = lacksPermission ? `. ${RBAC_REMEDIATION}` : "";
  const retry = isInvalidContent(error) ? "never" : "backoff";
  return new Failure(reason, `${action}: ${truncate(cause, 800)}${remediation}`, { retry, cause: error });
}
