/** Kubernetes' rules for names, labels and annotations. */
import { sha256 } from "../util/json.ts";

const LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const DNS_LABEL = new RegExp(`^${LABEL}$`);
const DNS_SUBDOMAIN = new RegExp(`^${LABEL}(\\.${LABEL})*$`);
const LABEL_VALUE = /^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$/;

/** Returns whether `value` is an RFC 1123 label, as the name of a namespace must be. */
export function isDnsLabel(value: string): boolean {
  return value.length <= 63 && DNS_LABEL.test(value);
}

/** Returns whether `value` is an RFC 1123 subdomain, as the names of most objects must be. */
export function isDnsSubdomain(value: string): boolean {
  return value.length <= 253 && DNS_SUBDOMAIN.test(value);
}

/** Returns whether `value` is a lower-case DNS subdomain in which no label exceeds 63 characters. */
export function isHostName(value: string): boolean {
  return value.length <= 253 && value.split(".").every(isDnsLabel);
}

export function isLabelValue(value: string): boolean {
  return value.length <= 63 && LABEL_VALUE.test(value);
}

/**
 * Returns whether `value` is a valid label key. Annotation keys have the same format after conversion to lower case.
 */
export function isQualifiedName(value: string): boolean {
  const slash = value.indexOf("/");
  const name = value.slice(slash + 1);
  return name !== "" && isLabelValue(name) && (slash < 0 || isDnsSubdomain(value.slice(0, slash)));
}

/**
 * Returns `name`, `-` and the first eight hex digits of the SHA-256 of `seed`. Truncates `name` so that the result has
 * at most `maxLength` characters.
 */
export function appendHash(name: string, seed: string, maxLength: number): string {
  return `${name.slice(0, maxLength - 9).replace(/\.$/, "-")}-${sha256(seed).slice(0, 8)}`;
}

/** The first Kubernetes minor version in which a Service name may start with a digit by default. */
export const RELAXED_SERVICE_NAMES_MINOR_VERSION = 36;
