/** Decides from an object's stored status whether its spec is invalid, so that it must not block a host for others. */
import { collectProblems } from "../../../lib/mod.ts";
import type { SkiperatorObject, StatusEntry } from "../api/kinds.ts";

/** The reasons of `Ready` for a validation error. The reconcile has thrown, so it has attempted no write. */
const VALIDATION_REASONS: ReadonlySet<string> = new Set([
  "InvalidSpec",
  "InvalidApplication",
  "InvalidRouting",
  "UnknownField",
  "NamespaceNotInMesh",
  "MeshUndecided",
  "InternalError",
  "ServiceEntryError",
]);

/** The reasons of `Ready` for a problem with one field, despite which the other objects are written. */
const FIELD_PROBLEM_REASONS: ReadonlySet<string> = new Set([
  "MeshRequired",
  "TokenSettingsMissing",
  "InvalidAccessPolicy",
  "InvalidConfig",
  "Missing",
  "NoInternalRouter",
  "GatewayAPIConflict",
  "DefaultSpecFailure",
]);

const isError = (entry: StatusEntry | undefined): boolean => entry?.status === "Error";

/**
 * Returns whether the status of `object` reports an error in its spec. A lost host and a failed write are not such
 * errors.
 *
 * `validate` is a pure validation of `object` that throws `InvalidInput`. It is called only if the CRD stores no
 * conditions, since the entries of such a status are the same for an invalid field and for a failed write.
 */
export function isReportedInvalid(object: SkiperatorObject, validate?: () => unknown): boolean {
  const { application, summary, conditions, subresources = {}, controllers = {} } = object.status ?? {};
  if (!isError(application ?? summary)) return false;
  const reason = conditions?.find(({ type }) => type === "Ready")?.reason;
  if (reason !== undefined) {
    const hasFailedWrite = Object.values(subresources).some(isError);
    return VALIDATION_REASONS.has(reason) || (FIELD_PROBLEM_REASONS.has(reason) && !hasFailedWrite);
  }
  // A reconcile that reaches its writes adds an entry for every builder. One that throws adds only those with errors.
  const entries = Object.values(controllers);
  if (entries.length > 0 && entries.every(isError)) return true;
  return validate !== undefined && collectProblems([], () => [validate()]) === undefined;
}
