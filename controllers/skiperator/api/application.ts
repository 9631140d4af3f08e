/** The schema and CRD of an Application. Rules that need more than the spec are checked by its controller. */
import * as v from "valibot";
import { type Manifest, MAX_PORT } from "../../../lib/kube/mod.ts";
import {
  anyJson,
  boundedInteger,
  boundedList,
  type CrdOptions,
  customField,
  INT_OR_STRING,
  labelsByKind,
  list,
  optional,
  portNumber,
  withDefault,
  withDescription,
  withRules,
} from "../../../lib/schema/mod.ts";
import type { JsonRecord } from "../../../lib/util/mod.ts";
import { buildSkiperatorCrd, COLUMNS, statusEntry } from "./crd.ts";
import { Application } from "./kinds.ts";
import { accessPolicy } from "./access_policy.ts";
import { additionalPort, probeEntries, processEntries } from "./container.ts";
import {
  containerName,
  createContainerListSchema,
  DEFAULT_ISTIO_SETTINGS,
  descriptiveEntries,
  MERGED_METRICS,
  podEntries,
  telemetry,
} from "./pod.ts";
import {
  excludeFromPods,
  markNew,
  omitNonPodFields,
  omitUnhashedDefaults,
  usesFieldMarkedNew,
  withHashedDefault,
} from "./field_metadata.ts";
import { routingProvider } from "./hosts.ts";
import { digdirEntries } from "./digdir.ts";
import { rollout } from "./rollout.ts";
import { stateful } from "./stateful.ts";

const RESERVED_PORT_NAMES = ["main", MERGED_METRICS.name];
const RETRIABLE_STATUS_CODES = [409, 500, 501, 502, 503, 504, 505, 506, 507, 508, 510, 511];
const RETRY_ON_VALUES = [...RETRIABLE_STATUS_CODES, ...RETRIABLE_STATUS_CODES.map(String), "5xx", "retriable-4xx"];

const extraContainer = withRules(
  v.strictObject({
    name: withDescription(containerName, "The container's name"),
    type: optional(v.picklist(["standard", "init"]), "An init container starts before the main one, and keeps running"),
    ...processEntries,
    additionalPorts: optional(
      boundedList(
        withRules(additionalPort, {
          message: "has a reserved name",
          cel: `!(self.name in ${JSON.stringify(RESERVED_PORT_NAMES)})`,
          isSatisfied: ({ name }) => !RESERVED_PORT_NAMES.includes(name),
        }),
        20,
      ),
      "The container's ports",
    ),
    ...probeEntries,
    ingressPort: optional(
      boundedInteger(1, MAX_PORT),
      "The port of this container that receives the main port's requests",
    ),
  }),
  {
    message: "must have its ingressPort among its additionalPorts",
    cel:
      "!has(self.ingressPort) || (has(self.additionalPorts) && self.additionalPorts.exists(one, one.port == self.ingressPort))",
    isSatisfied: ({ ingressPort, additionalPorts = [] }) =>
      !ingressPort || additionalPorts.some(({ port }) => port === ingressPort),
  },
);

const retries = v.strictObject({
  attempts: optional(boundedInteger(1), "The maximum number of retries of a request; 2 by default"),
  perTryTimeout: optional(v.string(), "The timeout of each attempt, such as 500ms"),
  retryOnHttpResponseCodes: optional(
    list(
      customField<string | number>(
        { ...INT_OR_STRING, enum: RETRY_ON_VALUES },
        (code) =>
          RETRY_ON_VALUES.some((allowed) => allowed === code)
            ? undefined
            : "is not 409, a 5xx code that Istio retries, 5xx or retriable-4xx",
      ),
    ),
    "Additional response codes that cause a retry",
  ),
});

const fields = v.strictObject({
  ...podEntries,
  ...descriptiveEntries,
  port: markNew(
    optional(portNumber, "The main port, the target of ingresses and other Applications. A worker has none"),
    (port) => port === undefined,
  ),
  servicePort: optional(
    boundedInteger(1, MAX_PORT),
    "The Service port that forwards to the main port; port by default",
  ),
  appProtocol: markNew(
    withDefault(v.picklist(["http", "tcp", "udp"]), "http", "The application protocol of the main port"),
  ),
  ingresses: excludeFromPods(markNew(
    optional(
      list(v.string()),
      "Host names. Each gets a route to the main port, and a certificate unless it is host+secret",
    ),
    (entries = []) => entries.some((entry) => entry.includes("+")),
  )),
  redirectToHTTPS: excludeFromPods(
    withHashedDefault(v.boolean(), true, "Redirect plain HTTP on the ingresses to HTTPS"),
  ),
  routingProvider,
  replicas: excludeFromPods(optional(
    anyJson,
    "A fixed number, or {min, max, targetCpuUtilization, targetMemoryUtilization} to autoscale",
  )),
  strategy: excludeFromPods(optional(
    v.strictObject({
      type: withHashedDefault(
        v.picklist(["RollingUpdate", "Recreate"]),
        "RollingUpdate",
        "Incrementally, or all at once",
      ),
    }),
    "How pods are replaced",
  )),
  rollout,
  enablePDB: withHashedDefault(v.boolean(), true, "Keep half of the pods available while nodes are drained"),
  extraContainers: markNew(optional(createContainerListSchema(extraContainer), "Sidecar containers")),
  stateful,
  accessPolicy: excludeFromPods(accessPolicy),
  resourceLabels: optional(labelsByKind, "Additional labels by kind, such as Deployment, Pod or Service"),
  authorizationSettings: excludeFromPods(optional(
    v.strictObject({
      allowAll: withHashedDefault(v.boolean(), false, "Allow every path"),
      allowList: optional(list(v.string()), "The paths to allow"),
    }),
    "Exceptions to the rule that denies ingress requests for /actuator*",
  )),
  istioSettings: markNew(withDefault(
    v.strictObject({ telemetry, retries: optional(retries, "Istio's retry policy for failed requests") }),
    DEFAULT_ISTIO_SETTINGS,
    "Istio settings",
  )),
  ...digdirEntries,
});

export const applicationSpecSchema = withRules(fields, {
  message: "cannot change stateful.enabled. Delete the Application, and create it again",
  cel: "(has(oldSelf.stateful) && oldSelf.stateful.enabled) == (has(self.stateful) && self.stateful.enabled)",
}, {
  message: "needs a port for its ingresses and inbound rules",
  cel: "has(self.port) || !((has(self.ingresses) && size(self.ingresses) > 0) || (has(self.accessPolicy) && " +
    "has(self.accessPolicy.inbound) && size(self.accessPolicy.inbound.rules) > 0))",
  isSatisfied: ({ port, ingresses, accessPolicy }) =>
    port !== undefined || !(ingresses?.length || accessPolicy?.inbound?.rules.length),
}, {
  message: "needs a port for its servicePort",
  cel: "has(self.port) || !has(self.servicePort)",
  isSatisfied: ({ port, servicePort }) => port !== undefined || servicePort === undefined,
}, {
  message: "may have one ingressPort under extraContainers, which must differ from port",
  cel: "!has(self.extraContainers) || (size(self.extraContainers.filter(one, has(one.ingressPort))) <= 1 && " +
    "self.extraContainers.all(one, !has(one.ingressPort) || (has(self.port) && one.ingressPort != self.port)))",
  isSatisfied({ port, extraContainers = [] }) {
    const ports = extraContainers.flatMap(({ ingressPort }) => ingressPort ?? []);
    return ports.length === 0 || (ports.length === 1 && port !== undefined && ports[0] !== port);
  },
}, {
  message: "cannot have istioSettings.retries with routingProvider Standard",
  cel: "self.routingProvider != 'Standard' || !has(self.istioSettings) || !has(self.istioSettings.retries)",
  isSatisfied: ({ routingProvider, istioSettings }) => routingProvider !== "Standard" || !istioSettings.retries,
});

export type ApplicationSpec = v.InferOutput<typeof fields>;

/** Returns whether `spec` uses a field or a value that Skiperator 1 did not support, as marked with `markNew`. */
export function usesNewField(spec: ApplicationSpec): boolean {
  return usesFieldMarkedNew(fields, spec);
}

/**
 * Returns `rawSpec` without the defaults that only a newer CRD adds, so that installing that CRD does not change the
 * spec's fingerprint.
 */
export function omitNewDefaults(rawSpec: JsonRecord = {}): JsonRecord {
  return omitUnhashedDefaults(fields, rawSpec);
}

/** Returns `rawSpec` without the top-level fields that are marked with `excludeFromPods`. */
export function pickPodFields(rawSpec: JsonRecord = {}): JsonRecord {
  return omitNonPodFields(fields, rawSpec);
}

export async function buildApplicationCrds(): Promise<Manifest[]> {
  const { ready, url, reason, ...otherColumns } = COLUMNS;
  const options: Omit<CrdOptions, "status"> = {
    description: "A container with its Service, autoscaling, routing, certificates and network rules",
    spec: withDescription(applicationSpecSchema, "The workload and its access rules"),
    shortNames: ["app"],
    selectableFields: [".spec.routingProvider"],
    columns: [
      ready,
      { name: "Pods", type: "string", jsonPath: ".status.pods" },
      url,
      reason,
      ...Object.values(otherColumns),
    ],
  };
  return [
    await buildSkiperatorCrd(Application, options, {
      application: optional(statusEntry, "The overall status. Synced means written, not that pods are ready"),
      controllers: optional(v.record(v.string(), statusEntry), "One entry for each kind of generated object"),
      applicationKind: optional(v.string(), "Deployment or StatefulSet"),
      pods: optional(v.string(), "The number of ready pods and of desired pods"),
    }),
  ];
}
