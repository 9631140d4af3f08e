/** Kubernetes' rules for ports. */

export const MAX_PORT = 65_535;

export function isPortNumber(value: unknown): value is number {
  return typeof value === "number" && Number.isInteger(value) && value >= 1 && value <= MAX_PORT;
}

/** Returns whether `value` has at most 15 lower-case letters, digits and single inner hyphens, including a letter. */
export function isPortName(value: unknown): value is string {
  return typeof value === "string" && value.length <= 15 && /[a-z]/.test(value) &&
    /^[a-z0-9]+(-[a-z0-9]+)*$/.test(value);
}

/** Converts a numeric string `port` to a number. Kubernetes would interpret the string as a port name and reject it. */
export function normalizePort<T>(port: T): T | number {
  return typeof port === "string" && /^\d+$/.test(port) ? Number(port) : port;
}
