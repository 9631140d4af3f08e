/** The API server's validation of names, labels and annotations, for input objects and generated objects. */
import { Buffer } from "node:buffer";
import { Deployment, Namespace, Service } from "../kube/kinds.ts";
import {
  isDnsLabel,
  isDnsSubdomain,
  isLabelValue,
  isQualifiedName,
  RELAXED_SERVICE_NAMES_MINOR_VERSION,
} from "../kube/names.ts";
import { type DesiredMeta, isKind, type Kind, type Manifest } from "../kube/objects.ts";
import type { SchemaError } from "./structural_schema.ts";

const MAX_ANNOTATION_BYTES = 256 * 1024;

/** Returns the error that `value` at `field` does not meet `expectation`. */
export function createSchemaError(field: string, value: string, expectation: string): SchemaError {
  return { field, value, describe: (formattedValue) => `is ${formattedValue}, which is not ${expectation}` };
}

/** Returns the description of a valid name for `kind` if `name` is invalid, and `undefined` otherwise. */
function getViolatedNameRule(kind: Kind, name: string): string | undefined {
  if (kind.apiVersion.startsWith("rbac.")) return /^(?!\.\.?$)[^/%]+$/.test(name) ? undefined : "a name without / or %";
  if (isKind(Service, kind) || isKind(Namespace, kind)) {
    return isDnsLabel(name) ? undefined : "a name of at most 63 lower-case letters, digits and -";
  }
  return isDnsSubdomain(name) ? undefined : "a name of at most 253 lower-case letters, digits, - and .";
}

function validateLabelsAndAnnotations(
  field: string,
  { labels, annotations }: Partial<DesiredMeta> = {},
): SchemaError[] {
  const size = Buffer.byteLength(Object.entries(annotations ?? {}).flat().join(""));
  return [
    ...Object.keys(labels ?? {}).filter((key) => !isQualifiedName(key))
      .map((key) => createSchemaError(`a key of ${field}.labels`, key, "a valid key")),
    ...Object.entries(labels ?? {}).filter(([, value]) => !isLabelValue(value ?? ""))
      .map(([key, value]) => createSchemaError(`${field}.labels.${key}`, value, "a label's value")),
    ...Object.keys(annotations ?? {}).filter((key) => !isQualifiedName(key.toLowerCase()))
      .map((key) => createSchemaError(`a key of ${field}.annotations`, key, "a valid key")),
    ...size > MAX_ANNOTATION_BYTES
      ? [{ field: `${field}.annotations`, describe: () => `has ${size} bytes, but must have at most 256 KiB` }]
      : [],
  ];
}

/** Returns the errors in the name, namespace, labels and annotations of an object whose metadata has valid types. */
export function validateMetadata(kind: Kind, { metadata }: Manifest): SchemaError[] {
  const { name, namespace } = metadata;
  const rule = getViolatedNameRule(kind, name);
  return [
    ...rule ? [createSchemaError("metadata.name", name, rule)] : [],
    ...!namespace || isDnsLabel(namespace)
      ? []
      : [createSchemaError("metadata.namespace", namespace, "a namespace's name")],
    ...validateLabelsAndAnnotations("metadata", metadata),
  ];
}

/** Returns the errors in the labels and annotations of a Deployment's pod template. */
export function validatePodTemplate(kind: Kind, object: Manifest): SchemaError[] {
  if (!isKind(Deployment, kind)) return [];
  const { labels, annotations } = (object as unknown as Deployment).spec?.template?.metadata ?? {};
  return validateLabelsAndAnnotations("spec.template.metadata", { labels, annotations });
}

/** Returns the errors that Kubernetes 1.`minorVersion` reports only when an object is created. */
export function validateCreation(kind: Kind, { metadata: { name } }: Manifest, minorVersion: number): SchemaError[] {
  if (!isKind(Service, kind) || minorVersion >= RELAXED_SERVICE_NAMES_MINOR_VERSION || !/^\d/.test(name)) return [];
  const rule =
    `a Service's name: before Kubernetes 1.${RELAXED_SERVICE_NAMES_MINOR_VERSION} it must start with a letter`;
  return [createSchemaError("metadata.name", name, rule)];
}
