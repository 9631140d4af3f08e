/** Parses and validates a source Ingress. */
import { type Ingress, isDnsSubdomain } from "../../lib/kube/mod.ts";
import { invalid, type Problem } from "../../lib/mod.ts";
import { compareStrings, isRecord, quote } from "../../lib/util/mod.ts";
import { CLASS, getAnnotation, isResult, PRIORITY } from "./annotations.ts";

type Spec = NonNullable<Ingress["spec"]>;
export type Rule = NonNullable<Spec["rules"]>[number];
export type Path = NonNullable<Rule["http"]>["paths"][number];
export type TlsEntry = NonNullable<Spec["tls"]>[number];
export type Backend = NonNullable<Spec["defaultBackend"]>;

export interface Routes {
  readonly rules: readonly Rule[];
  readonly tls: readonly TlsEntry[];
  readonly defaultBackend?: Backend | undefined;
}

export interface Source extends Routes {
  readonly ingress: Ingress;
  readonly name: string;
  readonly priority: bigint;
  /** The validation error that prevents the source from joining a result. It does not remove an existing member. */
  readonly error?: Problem | undefined;
  /** Whether the source is deleted and its routes are retained. If so, `ingress` is the result that has the routes. */
  readonly isRetained?: boolean | undefined;
}

export function isSource(ingress: Ingress, sourceClass: string): boolean {
  return !isResult(ingress) && (ingress.spec?.ingressClassName || getAnnotation(ingress, CLASS)) === sourceClass;
}

/** Parses `rawValue` as a signed 64-bit decimal integer. Returns `undefined` if it is not one. */
export function parsePriority(rawValue = "0"): bigint | undefined {
  const value = /^[-+]?0*\d{1,19}$/.test(rawValue) ? BigInt(rawValue) : undefined;
  return value !== undefined && BigInt.asIntN(64, value) === value ? value : undefined;
}

const isOptionalString = (value: unknown): boolean => typeof (value ?? "") === "string";
const isOptionalList = (value: unknown, test: (item: unknown) => boolean): boolean =>
  value == null || (Array.isArray(value) && value.every(test));
const isPath = (path: unknown): boolean => isRecord(path) && isOptionalString(path.path) && isRecord(path.backend);
const isRule = (rule: unknown): boolean =>
  isRecord(rule) && isOptionalString(rule.host) &&
  (rule.http == null || (isRecord(rule.http) && isOptionalList(rule.http.paths, isPath)));
const isTlsEntry = (entry: unknown): boolean =>
  isRecord(entry) && isOptionalString(entry.secretName) && isOptionalList(entry.hosts, isOptionalString);

/**
 * Returns the name of the field of `spec` that has the wrong type, if any. The API server rejects such a field, so it
 * occurs only in a file.
 */
export function findMalformedField(spec: { rules?: unknown; tls?: unknown } | undefined): "rules" | "tls" | undefined {
  return !isOptionalList(spec?.rules, isRule) ? "rules" : !isOptionalList(spec?.tls, isTlsEntry) ? "tls" : undefined;
}

export function getRoutes(ingress: Ingress | undefined): Routes {
  const spec = findMalformedField(ingress?.spec) ? undefined : ingress?.spec;
  return { rules: spec?.rules ?? [], tls: spec?.tls ?? [], defaultBackend: spec?.defaultBackend };
}

const PATH_TYPES = ["Exact", "Prefix", "ImplementationSpecific"];

function validatePath({ path = "", pathType }: Path): string | undefined {
  if (!PATH_TYPES.includes(pathType ?? "")) return `pathType ${quote(pathType)}, not one of ${PATH_TYPES.join(", ")}`;
  const isStrict = pathType !== "ImplementationSpecific";
  if ((path || isStrict) && !path?.startsWith("/")) return `path ${quote(path)}, which does not start with /`;
  const sequence = isStrict ? /\/\/|\/\.\.?(\/|$)|%2f/i.exec(path)?.[0] : undefined;
  return sequence && `path ${quote(path)}, which must not contain ${quote(sequence)}`;
}

/**
 * Returns a description of the value in `rule` for which the API server would reject the whole result, if any. A file
 * or an Ingress from an old cluster can have such a value.
 */
function validateRule(rule: Rule): string | undefined {
  const { host } = rule;
  if (host && (!isDnsSubdomain(host.replace(/^\*\./, "")) || /^(\d+\.){3}\d+$/.test(host))) {
    return `host ${quote(host)}, which is not a DNS name in lower case`;
  }
  return getPaths(rule).map(validatePath).find(Boolean);
}

function validateSource(ingress: Ingress, { rules, tls }: Routes, priority: bigint | undefined): Problem | undefined {
  const field = findMalformedField(ingress.spec);
  if (field) {
    return invalid("InvalidSource", `Cannot read spec.${field}: ${quote(ingress.spec?.[field])}`, ingress);
  }
  const ruleError = rules.map(validateRule).find(Boolean);
  if (ruleError) return invalid("InvalidSource", `spec.rules has ${ruleError}`, ingress);
  // The API server allows an invalid Secret name on an old Ingress, but would reject the whole result for it.
  const secret = tls.find(({ secretName }) => secretName && !isDnsSubdomain(secretName))?.secretName;
  if (secret) {
    return invalid("InvalidSource", `spec.tls has secretName ${quote(secret)}, which is not a valid name`, ingress);
  }
  if (priority !== undefined) return undefined;
  const message = `Annotation ${PRIORITY} is ${quote(getAnnotation(ingress, PRIORITY))}, not a 64-bit integer ` +
    "without spaces. Until it is, a merged Ingress has priority 0 and a new one waits";
  return invalid("InvalidPriority", message, ingress);
}

export function readSource(ingress: Ingress): Source {
  const routes = getRoutes(ingress);
  const priority = parsePriority(getAnnotation(ingress, PRIORITY));
  const error = validateSource(ingress, routes, priority);
  return { ...routes, ingress, name: ingress.metadata.name, priority: priority ?? 0n, error };
}

export const getPaths = (rule: Rule): readonly Path[] => rule.http?.paths ?? [];

/** Returns one TLS entry for each host of `entries`. An entry without hosts is returned unchanged. */
export function splitTls(entries: readonly TlsEntry[]): TlsEntry[] {
  return entries.flatMap((entry) =>
    entry.hosts?.length ? entry.hosts.map((host) => ({ ...entry, hosts: [host] })) : [entry]
  );
}

export function countSlots({ rules }: Routes): number {
  return rules.reduce((slots, rule) => slots + (getPaths(rule).length || 1), 0) || 1;
}

export function getHosts({ rules }: Routes): string[] {
  return rules.flatMap(({ host }) => host || []);
}

export function compareMergeOrder(a: Source, b: Source): number {
  return Number(b.priority - a.priority) || compareStrings(a.name, b.name);
}
