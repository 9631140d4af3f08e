/** Schemas for values whose format Kubernetes defines: labels, quantities, ports and names. */
import { isDnsSubdomain, isLabelValue, isQualifiedName } from "../kube/names.ts";
import type { StringMap } from "../kube/objects.ts";
import { isPortName, isPortNumber, MAX_PORT, normalizePort } from "../kube/ports.ts";
import { parseQuantity } from "../kube/quantities.ts";
import { isRecord } from "../util/json.ts";
import { quote } from "../util/strings.ts";
import { checkedString, customField, integer, mapField, NOT_A_MAP, type Schema } from "./fields.ts";

/** Returns the error message for the label `key` with `value`, or `undefined` if it is valid. */
export function validateLabel(key: string, value: unknown): string | undefined {
  if (!isQualifiedName(key)) return `has ${quote(key)}, which is not a label's key`;
  if (typeof value !== "string" || !isLabelValue(value)) return `has ${quote(value)}, which is not a label's value`;
}

function validateString(value: unknown): string | undefined {
  return typeof value === "string" ? undefined : `has ${quote(value)}, which is not a string`;
}

const STRING = { type: "string" };
export const INT_OR_STRING = { anyOf: [{ type: "integer" }, STRING], "x-kubernetes-int-or-string": true };

export const anyJson = customField<unknown>({ "x-kubernetes-preserve-unknown-fields": true }, () => undefined);
export const labels = mapField<string>(STRING, validateLabel);
export const annotations = mapField<string>(
  STRING,
  (key, value) =>
    isQualifiedName(key.toLowerCase()) ? validateString(value) : `has ${quote(key)}, which is not an annotation's key`,
);
export const labelsByKind = mapField<StringMap>(
  { type: "object", additionalProperties: STRING },
  (_kind, entry) => isRecord(entry) ? Object.values(entry).map(validateString).find(Boolean) : NOT_A_MAP,
);

export const quantity = customField<string | number>(
  INT_OR_STRING,
  (value) => parseQuantity(value) >= 0 ? undefined : "is not a quantity such as 100m or 1Gi",
);

function createQuantitiesSchema(
  isResource: (name: string) => boolean,
  example: string,
): Schema<Readonly<Record<string, string | number>>> {
  return mapField<string | number>(INT_OR_STRING, (resource, value) => {
    if (!isResource(resource) || !isQualifiedName(resource)) {
      return `has ${quote(resource)}, which is not a resource such as ${example}`;
    }
    if (!(parseQuantity(value) >= 0)) return `has ${quote(value)}, which is not a quantity such as 100m or 1Gi`;
  });
}

export const quantities = createQuantitiesSchema(
  (name) => /^(cpu|memory|ephemeral-storage|hugepages-.+|.+\/.+)$/.test(name),
  "cpu or memory",
);
export const storageQuantities = createQuantitiesSchema((name) => name === "storage", "storage");

export const portNumber = integer(1, MAX_PORT);
export const portName = checkedString(
  isPortName,
  "a port's name: at most 15 lower-case letters, digits and inner hyphens",
);

/** Returns an error message unless `port` is a valid port number or port name. */
export function validatePort(port: unknown): string | undefined {
  return isPortName(port) || isPortNumber(normalizePort(port)) ? undefined : "is neither a port's number nor its name";
}

export const portOrName = customField<string | number>(INT_OR_STRING, validatePort);
export const integerOrString = customField<string | number>(
  INT_OR_STRING,
  (value) => typeof value === "string" || Number.isInteger(value) ? undefined : validatePort(value),
);

/** The schema of an object name. An empty string is accepted and means that the field is unset. */
export const objectName = checkedString((name) => !name || isDnsSubdomain(name), "an object's name");
