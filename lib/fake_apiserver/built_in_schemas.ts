/** Schemas of the shared kinds, limited to the fields that controllers read, with the API server's defaults. */
import { Buffer } from "node:buffer";
import { Certificate, ConfigMap, DNSEndpoint, Ingress, Namespace, Secret, Service } from "../kube/kinds.ts";
import { isKind, type Kind, type Manifest } from "../kube/objects.ts";
import { isRecord } from "../util/json.ts";
import type { Schema } from "./structural_schema.ts";

const STRING: Schema = { type: "string" };
const INTEGER: Schema = { type: "integer" };
const STRING_MAP: Schema = { type: "object", additionalProperties: STRING };
const defineArray = (items: Schema): Schema => ({ type: "array", items });
const defineClosedObject = (properties: Record<string, Schema>, ...required: string[]): Schema => (
  { type: "object", properties, required }
);
export const defineOpenObject = (properties: Record<string, Schema>, ...required: string[]): Schema => (
  { ...defineClosedObject(properties, ...required), "x-kubernetes-preserve-unknown-fields": true }
);

export const METADATA_SCHEMA: Schema = defineClosedObject({
  name: STRING,
  namespace: STRING,
  generateName: STRING,
  uid: STRING,
  resourceVersion: STRING,
  generation: INTEGER,
  selfLink: STRING,
  deletionGracePeriodSeconds: INTEGER,
  creationTimestamp: STRING,
  deletionTimestamp: STRING,
  labels: STRING_MAP,
  annotations: STRING_MAP,
  finalizers: defineArray(STRING),
  ownerReferences: defineArray(
    defineOpenObject({ apiVersion: STRING, kind: STRING, name: STRING, uid: STRING }, "apiVersion", "kind", "name"),
  ),
  managedFields: defineArray(defineOpenObject({ fieldsV1: { type: "object" } })),
}, "name");

const LOAD_BALANCER_STATUS = defineOpenObject({
  loadBalancer: defineOpenObject({ ingress: defineArray(defineOpenObject({ ip: STRING, hostname: STRING })) }),
});
const BACKEND = defineClosedObject({
  service: defineClosedObject(
    { name: STRING, port: defineClosedObject({ name: STRING, number: INTEGER }) },
    "name",
    "port",
  ),
  resource: defineOpenObject({}),
});
const PATH = defineClosedObject(
  { path: STRING, pathType: { ...STRING, enum: ["Exact", "Prefix", "ImplementationSpecific"] }, backend: BACKEND },
  "pathType",
  "backend",
);
const PORT = defineOpenObject({
  name: STRING,
  port: INTEGER,
  targetPort: { "x-kubernetes-int-or-string": true },
  protocol: { ...STRING, default: "TCP" },
}, "port");

const SCHEMAS: readonly (readonly [Kind, Schema])[] = [
  [
    Certificate,
    defineOpenObject({
      spec: defineOpenObject({ secretName: STRING, dnsNames: defineArray(STRING), usages: defineArray(STRING) }),
    }),
  ],
  [
    DNSEndpoint,
    defineOpenObject({
      spec: defineOpenObject({
        endpoints: defineArray(defineOpenObject({ dnsName: STRING, targets: defineArray(STRING) })),
      }),
    }),
  ],
  [ConfigMap, defineOpenObject({ data: STRING_MAP })],
  [Secret, defineOpenObject({ data: STRING_MAP, stringData: STRING_MAP, type: { ...STRING, default: "Opaque" } })],
  [
    Service,
    defineOpenObject({
      spec: defineOpenObject({
        type: { ...STRING, default: "ClusterIP" },
        selector: STRING_MAP,
        ports: defineArray(PORT),
      }),
      status: LOAD_BALANCER_STATUS,
    }),
  ],
  [
    Ingress,
    defineOpenObject({
      spec: defineClosedObject({
        ingressClassName: STRING,
        defaultBackend: BACKEND,
        tls: defineArray(defineClosedObject({ hosts: defineArray(STRING), secretName: STRING })),
        rules: defineArray(
          defineClosedObject({ host: STRING, http: defineClosedObject({ paths: defineArray(PATH) }, "paths") }),
        ),
      }),
      status: LOAD_BALANCER_STATUS,
    }),
  ],
];

/** Returns the schema of `kind`, or `undefined` if this module has none for it. */
export function getBuiltInSchema(kind: Kind): Schema | undefined {
  return SCHEMAS.find(([builtIn]) => isKind(builtIn, kind))?.[1];
}

/** Returns a Secret with its `stringData` base64-encoded into `data`, and any other `object` unchanged. */
export function encodeStringData(object: Manifest): Manifest {
  if (!isKind(Secret, object) || !isRecord(object.stringData)) return object;
  const { stringData, ...secret } = object;
  const encoded = Object.entries(stringData).map((
    [key, value],
  ) => [key, Buffer.from(String(value)).toString("base64")]);
  return { ...secret, data: { ...object.data as object, ...Object.fromEntries(encoded) } };
}

/** Returns `object` with the defaults that a schema cannot express. `object` must be valid under its schema. */
export function applyDerivedDefaults(object: Manifest): Manifest {
  const { metadata, spec } = object;
  if (isKind(Namespace, object)) {
    const labels = { ...metadata.labels, "kubernetes.io/metadata.name": metadata.name };
    return { ...object, metadata: { ...metadata, labels } };
  }
  if (isKind(Service, object) && isRecord(spec) && Array.isArray(spec.ports)) {
    const ports = spec.ports.map((port) => ({ ...port, targetPort: port.targetPort || port.port }));
    return { ...object, spec: { ...spec, ports } };
  }
  return encodeStringData(object);
}
