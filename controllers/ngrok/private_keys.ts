/** Redacts private keys. A terminate-tls action may contain one, and it must be sent only to ngrok. */
import { PRIVATE_KEY } from "../../lib/util/mod.ts";

const REDACTED = "[a private key]";

export function redactKeysInString(value: string): string {
  return value.replace(PRIVATE_KEY, REDACTED);
}

export function redactKeys<T>(value: T): T {
  const redactField = (name: string, field: unknown): unknown =>
    name.toLowerCase() === "server_private_key"
      ? REDACTED
      : typeof field === "string"
      ? redactKeysInString(field)
      : field;
  return value === undefined ? value : JSON.parse(JSON.stringify(value, redactField));
}
