import { isRecord } from "../util/json.ts";
import { truncate } from "../util/strings.ts";

/** The server responded with an error status. */
export class ApiError extends Error {
  override readonly name = "ApiError";

  constructor(readonly code: number, message: string, readonly causes: readonly string[] = []) {
    super(message);
  }

  /**
   * Creates the error for status `code`. `body` is a Status object, or the plain text that a missing CRD or a proxy
   * produces.
   */
  static from(code: number, body: unknown): ApiError {
    if (!isRecord(body)) return new ApiError(code, truncate(String(body ?? "").trim(), 200) || `HTTP ${code}`);
    const causes = isRecord(body.details) && Array.isArray(body.details.causes) ? body.details.causes : [];
    const message = String(body.message ?? `HTTP ${code}`);
    if (code === 404 && isRecord(body.details) && body.details.name) return new ObjectNotFoundError(message);
    return new ApiError(code, message, causes.map((cause) => String(cause?.reason)));
  }
}

/**
 * A 404 response that names the object. Any other 404 may come from a missing CRD or a gateway, and does not prove that
 * the object is missing.
 */
export class ObjectNotFoundError extends ApiError {
  constructor(message: string) {
    super(404, message);
  }
}

/** No complete response arrived, so it is unknown whether a write took effect. */
export class ConnectionError extends Error {
  override readonly name = "ConnectionError";
  readonly timedOut: boolean;

  constructor(message: string, options: ErrorOptions & { readonly timedOut?: boolean } = {}) {
    super(message, options);
    this.timedOut = options.timedOut ?? false;
  }
}

/** The kubeconfig or a credential is unusable. The message includes a remediation and quotes no secret. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";
}

/** Returns the cause of the file read `error` without the path, which the system's message would quote. */
export function describeFileError(error: unknown): string {
  const { code = "it is not a text file" } = error as { code?: string };
  return { ENOENT: "there is no such file", EACCES: "permission is denied", EISDIR: "it is a directory" }[code] ?? code;
}

/** The remediation for a missing RBAC permission. */
export const RBAC_REMEDIATION = "Apply the roles that `portico manifests` prints for these flags";

/** Returns whether `error` is an `ApiError` with one of the HTTP status `codes`. */
export function hasStatusCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}
