/** Parsers for the values of the flags in `options.ts`. Each throws an `Error` for invalid input. */
import ipaddr from "ipaddr.js";
import {
  isDnsLabel,
  isDnsSubdomain,
  isQualifiedName,
  type ObjectRef,
  parseObjectKey,
  parseQuantity,
  type StringMap,
} from "../../../lib/kube/mod.ts";
import type { Option } from "../../../lib/mod.ts";
import { createEnumParser, createStringParser, splitAssignment, validateLabel } from "../../../lib/schema/mod.ts";
import { quote } from "../../../lib/util/mod.ts";

export type NamespacedRef = ObjectRef & { readonly namespace: string };

export function parseLabels(input: string): StringMap {
  return Object.fromEntries(
    input.split(",").map((pair) => {
      const [key, value] = splitAssignment(pair);
      if (!pair.includes("=") || validateLabel(key, value)) {
        throw new Error(`${quote(pair)} is not a label as key=value`);
      }
      return [key, value];
    }),
  );
}

/** Parses a list such as `cpu=100m,memory=128Mi`, which may be empty. */
export function parseResources(input: string): StringMap {
  return Object.fromEntries(
    input.split(",").filter((pair) => pair.trim()).map((pair) => {
      const [name, quantity] = splitAssignment(pair);
      if (!(parseQuantity(quantity) > 0)) {
        throw new Error(`${quote(pair)} is not a resource and a quantity, such as cpu=100m`);
      }
      return [createEnumParser(["cpu", "memory", "ephemeral-storage"])(name), quantity];
    }),
  );
}

export function parseAnnotation(input: string): [string, string] {
  const pair = splitAssignment(input);
  if (input.includes("=") && isQualifiedName(pair[0].toLowerCase())) return pair;
  throw new Error(`${quote(input)} is not an annotation as key=value`);
}

export function parseNamespacedRef(input: string): NamespacedRef {
  const { namespace = "", name } = parseObjectKey(input);
  if (!isDnsLabel(namespace) || !isDnsSubdomain(name)) throw new Error(`${quote(input)} is not namespace/name`);
  return { namespace, name };
}

export const isCidr = (input: string): boolean => ipaddr.isValidCIDR(input) && /^(\d+\.){3}|:/.test(input);
export const parseCidr = createStringParser(isCidr, "an address range such as 10.0.0.0/8");

export interface RegistrySecret {
  readonly registry: string;
  readonly secretName: string;
  readonly secretKey: string;
}

export function parseRegistrySecret(input: string): RegistrySecret {
  const [registry, reference] = splitAssignment(input);
  const [secretName = "", secretKey, ...rest] = reference.split("/");
  if (registry && isDnsSubdomain(secretName) && secretKey && rest.length === 0) {
    return { registry, secretName, secretKey };
  }
  // The message does not quote `input`, because users may pass the credential itself by mistake.
  throw new Error("write REGISTRY=SECRET/KEY, such as ghcr.io=github-config/token");
}

/** An option whose default applies only if Istio is the mesh. An empty value disables the default. */
export interface MeshOption<T> extends Option<T | undefined> {
  /** Returns the value to use if the flag is not passed. */
  getDefault(usesIstio: boolean): T;
}

export function defineMeshOption<T>(
  parseValue: (input: string) => T,
  emptyValue: T,
  settings: { readonly default: string; readonly help: string; readonly placeholder: string },
): MeshOption<T> {
  const istioDefault = parseValue(settings.default);
  return {
    ...settings,
    help: `${settings.help}. Under --mesh=none there is none by default`,
    getDefault: (usesIstio) => usesIstio ? istioDefault : emptyValue,
    parse(inputs) {
      const input = (Array.isArray(emptyValue) ? inputs.join(",") : inputs.at(-1))?.trim();
      return inputs.length === 0 ? undefined : input ? parseValue(input) : emptyValue;
    },
  };
}

export function createListParser<T>(parseValue: (item: string) => T): (input: string) => readonly T[] {
  return (input) => [...new Set(input.split(/[\s,]+/).filter(Boolean).map((item) => parseValue(item)))];
}
