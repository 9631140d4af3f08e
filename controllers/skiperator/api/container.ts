/** The container-level fields that Applications, their extra containers and SKIPJobs share. */
import * as v from "valibot";
import {
  boundedInteger,
  checkedString,
  integer,
  list,
  nonEmptyString,
  objectName,
  optional,
  portName,
  portNumber,
  portOrName,
  quantities,
  quantity,
  withDescription,
  withRules,
} from "../../../lib/schema/mod.ts";
import { isImageReference } from "../oci/reference.ts";
import { markNew, withHashedDefault } from "./field_metadata.ts";

/** The default mode of the files in a ConfigMap or Secret volume. */
export const FILE_MODE = 0o644;

const POD_FIELD_PATTERNS = [
  /^metadata\.(name|namespace|uid|(labels|annotations)\['.+'\])$/,
  /^spec\.(nodeName|host|serviceAccountName)$/,
  /^status\.(host|pod)IPs?$/,
];
const podField = checkedString(
  (path) => POD_FIELD_PATTERNS.some((pattern) => pattern.test(path)),
  "a field that a variable can hold",
);
const resourceField = checkedString(
  (path) => /^(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.+)$/.test(path),
  "a limit or a request, such as limits.memory",
);

const keyReference = v.strictObject({
  name: optional(objectName, "The object's name"),
  key: withDescription(
    checkedString((key) => /^[\w.-]{1,253}$/.test(key), "a key: letters, digits, -, _ and ."),
    "The key to read",
  ),
  optional: optional(v.boolean(), "Start the pod even if the object or the key is missing"),
});

const envVariable = v.strictObject({
  name: withDescription(checkedString((name) => /^[ -<>-~]+$/.test(name), "a variable's name"), "The variable's name"),
  value: optional(v.string(), "The variable's value. $(NAME) expands to an earlier variable"),
  valueFrom: optional(
    v.strictObject({
      fieldRef: optional(
        v.strictObject({
          apiVersion: optional(v.string(), "Always taken as v1"),
          fieldPath: withDescription(podField, "Such as metadata.name or status.podIP"),
        }),
        "A field of the pod",
      ),
      resourceFieldRef: optional(
        v.strictObject({
          containerName: optional(v.string(), "The container, which has the Application's name"),
          resource: withDescription(resourceField, "Such as limits.memory"),
          divisor: optional(quantity, "The unit of the value"),
        }),
        "A request or limit of the container",
      ),
      configMapKeyRef: optional(keyReference, "A key of a ConfigMap"),
      secretKeyRef: optional(keyReference, "A key of a Secret"),
      fileKeyRef: markNew(optional(
        v.strictObject({
          volumeName: withDescription(v.string(), "The volume that contains the file"),
          path: withDescription(v.string(), "The file's path in that volume"),
          key: withDescription(v.string(), "The key to read"),
          optional: optional(v.boolean(), "Start the pod even if the file or the key is missing"),
        }),
        "A key of a file that an init container has written",
      )),
    }),
    "The source of the value, instead of value",
  ),
});

const fileSource = v.strictObject({
  mountPath: withDescription(nonEmptyString, "The mount path in the container"),
  configMap: optional(objectName, "The ConfigMap to mount"),
  secret: optional(objectName, "The Secret to mount"),
  emptyDir: optional(v.string(), "A name for an empty, writable volume"),
  persistentVolumeClaim: optional(objectName, "The PersistentVolumeClaim to mount"),
  subPath: markNew(optional(
    checkedString((path) => !/^\/|(^|\/)\.\.(\/|$)/.test(path), "a relative path without .."),
    "Mount only this file or directory of the volume",
  )),
  defaultMode: markNew(
    optional(boundedInteger(0, 0o777), "The mode of the files of a ConfigMap or Secret; 420 by default"),
    (mode = FILE_MODE) => mode !== FILE_MODE,
  ),
});

const probePort = optional(portOrName, "A port's number or name; the container's main port by default");
const probe = withRules(
  v.strictObject({
    path: markNew(optional(v.string(), "The path to GET"), (path) => path === undefined),
    port: probePort,
    tcpSocket: optional(v.strictObject({ port: probePort }), "Open a TCP connection, instead of path"),
    exec: optional(
      v.strictObject({ command: withDescription(list(v.string()), "The command") }),
      "Run a command, instead of path",
    ),
    grpc: optional(
      v.strictObject({
        port: optional(portNumber, "A port's number; the container's main port by default"),
        service: optional(v.string(), "The service name in the health check request"),
      }),
      "Call the gRPC health check, instead of path",
    ),
    initialDelay: withHashedDefault(integer(0), 0, "The delay before the first probe, in seconds"),
    timeout: withHashedDefault(integer(0), 1, "The timeout of a probe, in seconds"),
    period: withHashedDefault(integer(0), 10, "The interval between probes, in seconds"),
    successThreshold: withHashedDefault(
      integer(0),
      1,
      "Consecutive successes after which the probe passes; above 1 only for readiness",
    ),
    failureThreshold: withHashedDefault(integer(0), 3, "Consecutive failures after which the probe fails"),
  }),
  {
    message: "needs exactly one of path, tcpSocket, exec and grpc",
    cel: "[has(self.path), has(self.tcpSocket), has(self.exec), has(self.grpc)].exists_one(given, given)",
    isSatisfied: ({ path, tcpSocket, exec, grpc }) =>
      [path, tcpSocket, exec, grpc].filter((handler) => handler !== undefined).length === 1,
  },
);

export const additionalPort = v.strictObject({
  name: withDescription(portName, "The port's name"),
  port: withDescription(portNumber, "The port number"),
  protocol: withHashedDefault(v.picklist(["TCP", "UDP", "SCTP"]), "TCP", "The port's protocol"),
});

export const probeEntries = {
  liveness: optional(probe, "The container is restarted when this probe fails"),
  readiness: optional(probe, "The pod gets traffic only while this probe passes"),
  startup: optional(probe, "The other probes wait until this probe passes"),
};

export const processEntries = {
  image: withDescription(
    checkedString(isImageReference, "an image's name, with a tag or digest that is not empty"),
    "The container image",
  ),
  command: optional(list(v.string()), "Replaces the image's entry point"),
  args: markNew(optional(list(v.string()), "Replaces the image's arguments")),
  resources: optional(
    v.strictObject({
      limits: optional(quantities, "The container's resource limits"),
      requests: optional(
        quantities,
        "The container's resource requests. Autoscaling needs a request for each measured resource",
      ),
    }),
    "CPU and memory",
  ),
  env: optional(list(envVariable), "Environment variables"),
  envFrom: optional(
    list(v.strictObject({
      configMap: optional(objectName, "A ConfigMap's name"),
      secret: optional(objectName, "A Secret's name"),
    })),
    "ConfigMaps and Secrets whose keys all become environment variables",
  ),
  filesFrom: optional(list(fileSource), "Volumes to mount. Apart from these, only /tmp is writable"),
};

export const containerSchema = v.strictObject({
  ...processEntries,
  additionalPorts: optional(list(additionalPort), "Additional ports of the container"),
  ...probeEntries,
});

export type ContainerSpec = v.InferOutput<typeof containerSchema>;
export type Probe = v.InferOutput<typeof probe>;
export type Variable = v.InferOutput<typeof envVariable>;
export type FileSource = v.InferOutput<typeof fileSource>;
export type Port = v.InferOutput<typeof additionalPort>;
