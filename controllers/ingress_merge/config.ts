/**
 * Parses a group's ConfigMap. One invalid key invalidates all of it, because a partial configuration can remove fields
 * from a result.
 */
import {
  type ConfigMap,
  isDnsLabel,
  isLabelValue,
  isPortName,
  isPortNumber,
  normalizePort,
  parseSelector,
  type Selector,
  type StringMap,
  SUSPEND_ANNOTATION,
} from "../../lib/kube/mod.ts";
import { invalid, type Problem, warning } from "../../lib/mod.ts";
import {
  createStringParser,
  parseAnnotationKey,
  parseBoolean,
  parseLabelKey,
  parseObjectName,
} from "../../lib/schema/mod.ts";
import { getErrorMessage, getOwn, isRecord, type JsonRecord, parseYaml, quote } from "../../lib/util/mod.ts";
import { CLASS } from "./annotations.ts";
import type { Backend } from "./source.ts";

export const WILDCARD_KEY = "use-wildcard-tls";

const KEYS = [
  "annotations",
  "labels",
  "backend",
  "ingressClassName",
  "name",
  WILDCARD_KEY,
  `${WILDCARD_KEY}-ignore`,
  "keep-ignored-tls",
  "use-source-backend",
];

export interface Config {
  readonly annotations?: StringMap | undefined;
  readonly labels?: StringMap | undefined;
  readonly backend?: Backend | undefined;
  readonly ingressClassName?: string | undefined;
  /** The unparsed value of the key `use-wildcard-tls`. */
  readonly wildcard?: string | undefined;
  readonly wildcardIgnores?: Selector | undefined;
  readonly keepsIgnoredTls?: boolean | undefined;
  readonly usesSourceBackend?: boolean | undefined;
}

/** The API server's limit for all the annotations of an object. */
const MAX_ANNOTATION_BYTES = 256 * 1024;

function stringifyScalar(key: string, value: unknown): string {
  if (typeof value === "object" && value !== null) throw new Error(`${quote(key)} is a list or a map: quote it`);
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) {
    throw new Error(`${quote(key)} is a number too large to represent exactly: quote it`);
  }
  return String(value ?? "");
}

function parseMap(rawValue: string, check: (key: string, value: string) => void): StringMap {
  const map = parseYaml(rawValue) ?? {};
  if (!isRecord(map)) throw new Error("it is not a map");
  const entries = Object.entries(map).map(([key, value]) => [key, stringifyScalar(key, value)] as const);
  for (const [key, value] of entries) check(key, value);
  return Object.fromEntries(entries);
}

function parseLabels(rawValue: string): StringMap {
  return parseMap(rawValue, (key, value) => {
    parseLabelKey(key);
    createStringParser(isLabelValue, `a value that label ${key} can have`)(value);
  });
}

function rejectSourceClass(name: string, sourceClass: string): string {
  if (name === sourceClass) {
    throw new Error(`${quote(name)} is the class of sources, which no ingress controller serves`);
  }
  return name;
}

function parseAnnotations(rawValue: string, sourceClass: string): StringMap {
  const encoder = new TextEncoder();
  let bytes = 0;
  return parseMap(rawValue, (key, value) => {
    parseAnnotationKey(key);
    if (key === SUSPEND_ANNOTATION) throw new Error(`${key} belongs in the ConfigMap's own metadata`);
    if (key === CLASS) rejectSourceClass(value, sourceClass);
    bytes += encoder.encode(key + value).length;
    if (bytes > MAX_ANNOTATION_BYTES) throw new Error(`it has more than ${MAX_ANNOTATION_BYTES} bytes`);
  });
}

/**
 * Returns the fields of `value` with lower-case keys, because the upstream controllers matched keys case-insensitively.
 */
function getLowercaseFields(value: unknown): JsonRecord {
  const entries = isRecord(value) ? Object.entries(value) : [];
  return Object.fromEntries(entries.map(([key, field]) => [key.toLowerCase(), field]));
}

function parseServiceBackend(name: unknown, port: unknown): Backend {
  if (typeof name !== "string" || !isDnsLabel(name)) throw new Error(`${quote(name)} is not a Service's name`);
  const number = normalizePort(port);
  if (isPortNumber(number)) return { service: { name, port: { number } } };
  if (isPortName(port)) return { service: { name, port: { name: port } } };
  throw new Error(`${quote(port)} is neither a port's number nor its name`);
}

function parseResourceBackend(resource: unknown): Backend {
  const { apigroup: apiGroup, kind, name } = getLowercaseFields(resource);
  if (!kind || typeof kind !== "string" || !name || typeof name !== "string") {
    throw new Error("resource needs a kind and a name");
  }
  return { resource: { apiGroup: apiGroup ? parseObjectName(String(apiGroup)) : undefined, kind, name } };
}

/** Parses `rawValue` as a backend in the format of `networking.k8s.io/v1` or `extensions/v1beta1`. */
function parseBackend(rawValue: string): Backend | undefined {
  const backend = parseYaml(rawValue);
  if (backend === undefined) return undefined;
  const { service, resource, servicename: serviceName, serviceport: servicePort } = getLowercaseFields(backend);
  if (resource && (service || serviceName)) throw new Error("it has both a service and a resource");
  if (resource) return parseResourceBackend(resource);
  if (!isRecord(service)) {
    if (!serviceName) throw new Error("it needs service, resource, or serviceName and servicePort");
    return parseServiceBackend(serviceName, servicePort);
  }
  const { name, port: provided } = getLowercaseFields(service);
  const port = isRecord(provided) ? getLowercaseFields(provided) : { number: provided };
  if (port.name && port.number) throw new Error("its port has both a name and a number");
  return parseServiceBackend(name, port.name || port.number);
}

/** Returns the name that `configMap` requests for the group's first result, or `undefined` if it requests none. */
export function getRequestedName(configMap: ConfigMap | undefined): string | undefined {
  return String(configMap?.data?.name ?? "").trim() || undefined;
}

/**
 * Returns a warning for each unknown key of `configMap`. Otherwise a misspelled key would silently omit the class or
 * annotations of the results.
 */
export function reportUnknownKeys(configMap: ConfigMap): Problem[] {
  return Object.keys(configMap.data ?? {}).filter((key) => !KEYS.includes(key)).map((key) =>
    warning("UnknownKey", `Key ${quote(key)} is not used. The keys are ${KEYS.join(", ")}`, configMap)
  );
}

/** Parses `configMap`. The returned `config` is valid only if `problems` is empty. */
export function readConfig(configMap: ConfigMap, sourceClass: string): { config: Config; problems: Problem[] } {
  const problems: Problem[] = [];
  function parseKey<T>(key: string, parse: (rawValue: string) => T): T | undefined {
    const rawValue: unknown = getOwn(configMap.data, key) ?? "";
    try {
      if (typeof rawValue !== "string") throw new Error("it is not a string");
      return rawValue.trim() ? parse(rawValue) : undefined;
    } catch (error) {
      const message = `Cannot use key ${key} of ConfigMap ${configMap.metadata.name}, so its results are frozen: ` +
        `${getErrorMessage(error)}. The value is ${quote(rawValue)}`;
      problems.push(invalid("InvalidConfig", message, configMap));
    }
  }
  const annotations = parseKey("annotations", (rawValue) => parseAnnotations(rawValue, sourceClass));
  const config = {
    annotations,
    labels: parseKey("labels", parseLabels),
    backend: parseKey("backend", parseBackend),
    ingressClassName: parseKey("ingressClassName", (rawValue) => {
      const name = rejectSourceClass(parseObjectName(rawValue.trim()), sourceClass);
      const other = getOwn(annotations, CLASS) ?? name;
      if (other !== name) throw new Error(`key annotations sets ${CLASS} to another class, ${quote(other)}`);
      return name;
    }),
    wildcard: parseKey(WILDCARD_KEY, String),
    wildcardIgnores: parseKey(`${WILDCARD_KEY}-ignore`, parseSelector),
    keepsIgnoredTls: parseKey("keep-ignored-tls", (rawValue) => parseBoolean(rawValue.trim())),
    usesSourceBackend: parseKey("use-source-backend", (rawValue) => parseBoolean(rawValue.trim())),
  };
  return { config, problems };
}
