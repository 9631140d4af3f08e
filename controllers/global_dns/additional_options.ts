/**
 * Parses `additionalOptions`. Rancher accepted any chart value there. Portico accepts only the options that grant a
 * provider no further privileges.
 */
import { parseSelector, type StringMap } from "../../lib/kube/mod.ts";
import { createEnumParser, createFieldError, createStringParser, parseDuration } from "../../lib/schema/mod.ts";
import { getErrorMessage, type JsonRecord, quote } from "../../lib/util/mod.ts";
import type { Flags } from "./flags.ts";
import { isDomain, MAX_STRING_LENGTH, normalizeDomain, UNSAFE_CHARACTERS } from "./schema.ts";

interface OptionDefinition {
  /** Returns the external-dns flags for `value`. Throws an error that describes why `value` is invalid. */
  parseFlags(value: string): Flags;
  readonly standaloneOnly?: true;
}

export interface AdditionalOptions {
  readonly flags: Flags;
  /** The trimmed, unparsed values, which are passed to the chart. */
  readonly answers: StringMap;
  /** The keys of `answers` that the chart does not support. */
  readonly standaloneOnly: readonly string[];
}

const LIST_INDEX = /\[(0|[1-9]\d{0,2})\]$/;
const INGRESS_CLASS = /^kubernetes\.io\/ingress\.class *==? *([\w.-]+)$/;
/** The maximum Go duration is 292 years. */
const MAX_INTERVAL_MS = 9e12;

function parseAnnotationFilter(selector: string): Flags {
  parseSelector(selector);
  if (/!=|[<>]/.test(selector)) {
    throw new Error(`${quote(selector)} has !=, < or >, which external-dns rejects. Use notin`);
  }
  // As an annotation filter, an ingress class would also exclude every DNSEndpoint.
  const [, ingressClass] = INGRESS_CLASS.exec(selector) ?? [];
  return ingressClass ? { "ingress-class": ingressClass } : { "annotation-filter": selector };
}

const parseZoneId = createStringParser((id) => /^[A-Za-z0-9/]+$/.test(id), "a zone id");
const parseDomain = createStringParser(isDomain, "a DNS name");
const parseTxtPrefix = createStringParser(
  (value) => /^([\w.-]|%\{record_type\})+$/.test(value),
  "composed of DNS characters and %{record_type}",
);
const parseWildcardLabel = createStringParser((value) => /^\w([\w-]{0,61}\w)?$/.test(value), "one label of a DNS name");
const parseInterval = createStringParser(
  (value) => parseDuration(value) >= 30_000 && parseDuration(value) < MAX_INTERVAL_MS,
  "an interval of 30s or more",
);
const parseBatchSize = createStringParser((value) => /^([1-9]\d{0,2}|1000)$/.test(value), "a number from 1 to 1000");

const ALLOWED_OPTIONS: ReadonlyMap<string, OptionDefinition> = new Map<string, OptionDefinition>([
  ["annotationFilter", { parseFlags: parseAnnotationFilter }],
  ["zoneIdFilters[i]", { parseFlags: (id) => ({ "zone-id-filter": [parseZoneId(id)] }) }],
  ["excludeDomains[i]", {
    parseFlags: (name) => ({ "exclude-domains": [normalizeDomain(parseDomain(name))] }),
    standaloneOnly: true,
  }],
  ["txtPrefix", { parseFlags: (prefix) => ({ "txt-prefix": parseTxtPrefix(prefix).toLowerCase() }) }],
  ["txtWildcardReplacement", {
    parseFlags: (label) => ({ "txt-wildcard-replacement": parseWildcardLabel(label).toLowerCase() }),
    standaloneOnly: true,
  }],
  ["interval", { parseFlags: (value) => ({ "interval": parseInterval(value) }) }],
  ["logLevel", {
    parseFlags: (level) => ({ "log-level": createEnumParser(["error", "warning", "info", "debug"])(level) }),
  }],
  ["dryRun", { parseFlags: (value) => ({ "dry-run": createEnumParser(["true", "false"])(value) === "true" }) }],
  ["aws.batchChangeSize", { parseFlags: (size) => ({ "aws-batch-change-size": parseBatchSize(size) }) }],
  ["policy", {
    parseFlags: (policy) => ({ "policy": createEnumParser(["upsert-only"])(policy) }),
    standaloneOnly: true,
  }],
]);

function parseOptionFlags(definition: OptionDefinition, value: string, field: string): Flags {
  try {
    if (value.length > MAX_STRING_LENGTH) throw new Error(`it is longer than ${MAX_STRING_LENGTH} characters`);
    if (UNSAFE_CHARACTERS.test(value)) throw new Error(`${quote(value)} contains "$" or a control character`);
    return definition.parseFlags(value);
  } catch (error) {
    throw createFieldError(field, undefined, `cannot be used: ${getErrorMessage(error)}`);
  }
}

/**
 * Parses `input`, the options map at `path`. An empty value is treated as absent, and the result does not depend on key
 * order. Throws `InvalidInput`.
 */
export function parseAdditionalOptions(input: JsonRecord, path: string): AdditionalOptions {
  const flags: Record<string, Flags[string]> = {};
  const answers: Record<string, string> = {};
  const standaloneOnly: string[] = [];
  for (const key of Object.keys(input).sort()) {
    const field = `${path}[${quote(key)}]`;
    const definition = key.endsWith("[i]") ? undefined : ALLOWED_OPTIONS.get(key.replace(LIST_INDEX, "[i]"));
    if (!definition) {
      throw createFieldError(
        field,
        undefined,
        `is not allowed. The keys are ${[...ALLOWED_OPTIONS.keys()].join(", ")}`,
      );
    }
    const rawValue = input[key] ?? "";
    if (typeof rawValue !== "string") {
      throw createFieldError(field, undefined, "is not of type string. Put it in quotes");
    }
    const value = rawValue.trim();
    if (!value) continue;
    for (const [name, flagValue] of Object.entries(parseOptionFlags(definition, value, field))) {
      const previousValue = flags[name];
      if (Array.isArray(previousValue) && Array.isArray(flagValue)) previousValue.push(...flagValue);
      else flags[name] = flagValue;
    }
    answers[key] = value;
    if (definition.standaloneOnly) standaloneOnly.push(key);
  }
  return { flags, answers, standaloneOnly };
}
