/** Tests the results that are derived from the schema's field metadata. Stored fingerprints depend on them. */
import * as v from "valibot";
import {
  applicationSpecSchema,
  omitNewDefaults,
  pickPodFields,
  usesNewField,
} from "../../../controllers/skiperator/api/application.ts";
import {
  markNew,
  omitNonPodFields,
  omitUnhashedDefaults,
  usesFieldMarkedNew,
  withHashedDefault,
} from "../../../controllers/skiperator/api/field_metadata.ts";
import { list, optional, parseInput, withDefault } from "../../../lib/schema/mod.ts";
import assert from "../../support/assert.ts";
import type { Json } from "../../support/mod.ts";

const MINIMAL_SPEC = { image: "web", port: 8080 };
const DEFAULT_TELEMETRY = { tracing: [{ randomSamplingPercentage: 10 }] };
const CLOUD_SQL_PROXY = { connectionName: "a:b:c", serviceAccount: "sql@project.test", ip: "192.0.2.9" };
const RULE_WITH_PORTS = { application: "db", ports: [{ port: 5432 }] };

const parseSpec = (fields: Json) => parseInput(applicationSpecSchema, { ...MINIMAL_SPEC, ...fields });
const buildFileSpec = (fields: Json) => ({ filesFrom: [{ mountPath: "/a", secret: "a", ...fields }] });
const buildExternalSpec = (rule: Json) => ({ accessPolicy: { outbound: { external: [rule] } } });

Deno.test("usesNewField is true for each field and value that Skiperator 1 did not support", () => {
  const specs = [
    { port: undefined },
    { appProtocol: "tcp" },
    { routingProvider: "Standard" },
    { team: "shop" },
    { istioSettings: { retries: {} } },
    { istioSettings: { telemetry: { tracing: [] } } },
    { stateful: { enabled: true } },
    { args: ["serve"] },
    { extraContainers: [{ name: "proxy", image: "proxy" }] },
    { initContainers: [{ name: "migrate", image: "web" }] },
    { tolerations: [{ key: "spot" }] },
    { nodeSelector: { disk: "ssd" } },
    { securityContext: { runAsUser: 101 } },
    { serviceAccountAnnotations: { role: "web" } },
    { idporten: { enabled: true } },
    { maskinporten: { enabled: false, requestAuthentication: { enabled: true } } },
    { gcp: { cloudSqlProxy: CLOUD_SQL_PROXY } },
    { podSettings: { disablePodSpreadTopologyConstraints: true } },
    { prometheus: { port: 8080, allowAllMetrics: true } },
    { prometheus: { port: 8080, scrapeInterval: "30s" } },
    { ingresses: ["a.example.com+tls"] },
    buildFileSpec({ subPath: "key" }),
    buildFileSpec({ defaultMode: 0 }),
    { env: [{ name: "A", valueFrom: { fileKeyRef: { volumeName: "a", path: "a", key: "a" } } }] },
    { liveness: { tcpSocket: {} } },
    { readiness: { grpc: {} } },
    { startup: { exec: { command: ["check"] } } },
    { accessPolicy: { outbound: { rules: [RULE_WITH_PORTS] } } },
    buildExternalSpec({ host: "*.example.com" }),
    buildExternalSpec({ host: "a.example.com", ports: [{ name: "tls", port: 443, protocol: "TLS" }] }),
  ];
  assert.deepEqual(specs.filter((spec) => !usesNewField(parseSpec(spec))), []);
});

Deno.test("usesNewField is false for defaults, empty values and the fields that both generations support", () => {
  const specs = [
    {},
    { rollout: { drainPeriod: "5s", defaultProbe: false } },
    { servicePort: 80 },
    { replicas: { min: 2, max: 4, targetMemoryUtilization: 70 } },
    { appProtocol: "http", routingProvider: "Legacy", istioSettings: { telemetry: DEFAULT_TELEMETRY } },
    { team: "", args: [], extraContainers: [], initContainers: [], tolerations: [] },
    { nodeSelector: {}, securityContext: {}, serviceAccountAnnotations: {} },
    { stateful: { partition: 1 } },
    { idporten: { enabled: false, requestAuthentication: { enabled: false } } },
    { gcp: { auth: { serviceAccount: "web@project.test" } } },
    { podSettings: { terminationGracePeriodSeconds: 5 } },
    { prometheus: { port: 8080 } },
    { prometheus: { port: 8080, scrapeInterval: "" } },
    { ingresses: ["a.example.com"], priority: "high", enablePDB: false, liveness: { path: "" } },
    buildFileSpec({ subPath: "", defaultMode: 420 }),
    { accessPolicy: { inbound: { rules: [RULE_WITH_PORTS] }, outbound: { rules: [{ application: "a", ports: [] }] } } },
    buildExternalSpec({ host: "a.example.com", ports: [{ name: "https", port: 443, protocol: "HTTPS" }] }),
  ];
  assert.deepEqual(specs.filter((spec) => usesNewField(parseSpec(spec))), []);
});

Deno.test("omitNewDefaults keeps exactly the defaults that stored fingerprints include", () => {
  const spec = parseSpec({
    strategy: {},
    stateful: {},
    podSettings: {},
    authorizationSettings: {},
    prometheus: { port: 8080 },
    liveness: { path: "/" },
    additionalPorts: [{ name: "admin", port: 9000 }],
    gcp: { cloudSqlProxy: CLOUD_SQL_PROXY },
    idporten: { enabled: true, requestAuthentication: { enabled: true } },
  });
  assert.deepEqual(omitNewDefaults(spec), {
    ...MINIMAL_SPEC,
    priority: "medium",
    redirectToHTTPS: true,
    enablePDB: true,
    strategy: { type: "RollingUpdate" },
    stateful: { enabled: false },
    podSettings: { terminationGracePeriodSeconds: 30 },
    authorizationSettings: { allowAll: false },
    prometheus: { port: 8080, path: "/metrics" },
    liveness: { path: "/", initialDelay: 0, timeout: 1, period: 10, successThreshold: 1, failureThreshold: 3 },
    additionalPorts: [{ name: "admin", port: 9000, protocol: "TCP" }],
    gcp: { cloudSqlProxy: { ...CLOUD_SQL_PROXY, publicIP: false } },
    idporten: { enabled: true, requestAuthentication: { enabled: true, forwardJwt: true } },
  });
});

Deno.test("omitNewDefaults keeps non-default values and unknown fields", () => {
  const specs = [
    { appProtocol: "tcp", routingProvider: "Standard", unknown: { appProtocol: "http" } },
    { istioSettings: {} },
    { istioSettings: { telemetry: DEFAULT_TELEMETRY, retries: {} } },
    { prometheus: { allowAllMetrics: true, scrapeInterval: "" }, podSettings: null },
  ];
  for (const spec of specs) assert.deepEqual(omitNewDefaults(spec), spec);
  assert.deepEqual(omitNewDefaults(undefined), {});
});

Deno.test("pickPodFields omits exactly the fields that stored pod fingerprints omit", () => {
  const fieldNames = [...Object.keys((applicationSpecSchema as Json).entries), "unknown"];
  const podFields = pickPodFields(Object.fromEntries(fieldNames.map((name) => [name, true])));
  assert.deepEqual(
    fieldNames.filter((name) => !(name in podFields)).sort(),
    ["accessPolicy", "authorizationSettings", "ingresses", "redirectToHTTPS", "replicas", "strategy"],
  );
});

Deno.test("an added field without metadata changes no fingerprint while it is unset, and affects pods", () => {
  const createSchema = (added: v.ObjectEntries) => {
    const nested = v.strictObject({ size: withHashedDefault(v.number(), 1, "A released default"), ...added });
    return v.strictObject({
      items: optional(list(nested), "A list of objects"),
      settings: markNew(withDefault(nested, { size: 1 }, "An object with a default")),
      options: markNew(optional(v.strictObject(added), "An object that is new unless it is empty")),
      ...added,
    });
  };
  const extendedSchema = createSchema({
    mode: withDefault(v.string(), "auto", "An added scalar"),
    limits: withDefault(v.strictObject({ max: withDefault(v.number(), 5, "A nested default") }), {}, "An added object"),
  });
  for (const schema of [createSchema({}), extendedSchema]) {
    const spec = parseInput(schema, { items: [{}], options: {} });
    assert.deepEqual(omitUnhashedDefaults(schema, spec), { items: [{ size: 1 }], options: {} });
    assert.equal(usesFieldMarkedNew(schema, spec), false);
  }
  const edited = omitUnhashedDefaults(extendedSchema, parseInput(extendedSchema, { mode: "manual" }));
  assert.deepEqual(omitNonPodFields(extendedSchema, edited), { mode: "manual" });
});
