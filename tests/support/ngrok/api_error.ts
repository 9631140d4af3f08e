/** An error response of ngrok's API. `code` is `undefined` if ngrok documents none for the violated constraint. */
export class NgrokApiError extends Error {
  constructor(readonly code: number | undefined, message: string, readonly status = 400) {
    super(message);
  }

  toResponseBody(operationId: string) {
    return {
      ...this.code && { error_code: `ERR_NGROK_${this.code}` },
      status_code: this.status,
      msg: this.message,
      details: { operation_id: operationId },
    };
  }
}

export function assertRequest(
  condition: unknown,
  code: number | undefined,
  message: string,
  status?: number,
): asserts condition {
  if (!condition) throw new NgrokApiError(code, message, status);
}
