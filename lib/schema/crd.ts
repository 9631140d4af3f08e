/** Generates a CustomResourceDefinition from the valibot schemas that define a kind's type, defaults and validation. */
import type { GenericSchema } from "valibot";
import { getApiGroup, getResourceName, type Kind, type Manifest, type ObjectRef } from "../kube/objects.ts";
import { isRecord, type JsonRecord } from "../util/json.ts";

export interface PrinterColumn {
  readonly name: string;
  readonly type: "string" | "integer" | "date";
  readonly jsonPath: string;
  readonly priority?: number;
}

/** The address of an installation's conversion webhook. */
export interface WebhookAddress {
  readonly service: ObjectRef & { readonly path: string };
  /** `namespace/name` of the Certificate whose CA cert-manager injects into the CRD. */
  readonly certificate: string;
}

export interface CrdOptions {
  readonly description: string;
  /**
   * The schema of `spec`. `v.metadata({ crd: {...} })` in a pipe replaces the generated OpenAPI schema, as
   * `x-kubernetes-int-or-string` requires. Checks that OpenAPI cannot express are omitted, and only the controller
   * enforces them.
   */
  readonly spec: GenericSchema;
  readonly status: GenericSchema;
  readonly shortNames?: readonly string[];
  readonly columns?: readonly PrinterColumn[];
  readonly selectableFields?: readonly string[];
  /** The default status, which applies until the controller writes one. */
  readonly initialStatus?: JsonRecord;
  /** The spec schema of each deprecated version, and the conversion webhook that serves them. */
  readonly deprecatedVersions?:
    | { readonly specs: Readonly<Record<string, GenericSchema>>; readonly webhook: WebhookAddress }
    | undefined;
}

/** Converts the JSON Schema `schema` to a structural schema, the subset that Kubernetes accepts. */
function toStructuralSchema(schema: unknown): JsonRecord {
  if (!isRecord(schema)) return {};
  const { $schema: _, propertyNames: _names, crd, properties, items, additionalProperties, required, ...rest } = schema;
  if (isRecord(crd)) return { description: rest.description, default: rest.default, ...crd };
  return {
    ...rest,
    ...Array.isArray(required) && required.length > 0 && { required },
    ...isRecord(properties) &&
      {
        properties: Object.fromEntries(
          Object.entries(properties).map(([name, field]) => [name, toStructuralSchema(field)]),
        ),
      },
    ...isRecord(items) && { items: toStructuralSchema(items) },
    ...isRecord(additionalProperties) && !properties &&
      { additionalProperties: toStructuralSchema(additionalProperties) },
  };
}

export async function buildCrd(
  kind: Kind,
  { description, spec, status, shortNames, columns, selectableFields, initialStatus, deprecatedVersions }: CrdOptions,
): Promise<Manifest> {
  const { toJsonSchema } = await import("@valibot/to-json-schema");
  const convertSchema = (schema: GenericSchema): JsonRecord =>
    toStructuralSchema(toJsonSchema(schema, {
      errorMode: "ignore",
      overrideAction: ({ valibotAction: action, jsonSchema }) =>
        "metadata" in action && isRecord(action.metadata) ? { ...jsonSchema, ...action.metadata } : undefined,
    }));
  const group = getApiGroup(kind);
  const commonProperties = { apiVersion: { type: "string" }, kind: { type: "string" }, metadata: { type: "object" } };
  const buildVersion = (name: string, versionSpec: GenericSchema, isStored: boolean): JsonRecord => ({
    name,
    served: true,
    storage: isStored,
    deprecated: !isStored || undefined,
    subresources: { status: {} },
    additionalPrinterColumns: columns,
    selectableFields: selectableFields?.map((jsonPath) => ({ jsonPath })),
    schema: {
      openAPIV3Schema: {
        type: "object",
        description,
        properties: {
          ...commonProperties,
          spec: convertSchema(versionSpec),
          status: { ...convertSchema(status), default: initialStatus },
        },
      },
    },
  });
  const webhook = deprecatedVersions &&
    { clientConfig: { service: deprecatedVersions.webhook.service }, conversionReviewVersions: ["v1"] };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: getResourceName(kind),
      annotations: deprecatedVersions && { "cert-manager.io/inject-ca-from": deprecatedVersions.webhook.certificate },
    },
    spec: {
      group,
      names: {
        kind: kind.kind,
        listKind: `${kind.kind}List`,
        plural: kind.plural,
        singular: kind.kind.toLowerCase(),
        shortNames,
      },
      scope: kind.clusterScoped ? "Cluster" : "Namespaced",
      versions: [
        buildVersion(kind.apiVersion.slice(group.length + 1), spec, true),
        ...Object.entries(deprecatedVersions?.specs ?? {}).map(([name, deprecatedSpec]) =>
          buildVersion(name, deprecatedSpec, false)
        ),
      ],
      conversion: webhook && { strategy: "Webhook", webhook },
    },
  };
}
