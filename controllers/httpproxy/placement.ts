/** Computes the namespaces, names and common metadata of an HTTPProxy's children. */
import {
  type DesiredMeta,
  getAppliedHash,
  getObjectKey,
  type HTTPProxy,
  isDnsSubdomain,
  type KubeObject,
  type StringMap,
} from "../../lib/kube/mod.ts";
import { invalid, type Problem } from "../../lib/mod.ts";
import { createFieldError } from "../../lib/schema/mod.ts";
import { getOwn, omitIfEmpty, quote } from "../../lib/util/mod.ts";
import { getAnnotation, OWNED_BY, REJECTED_NAMESPACE } from "./annotations.ts";
import type { Settings } from "./options.ts";

export interface ChildLocation {
  readonly namespace: string;
  readonly name: string;
  /** Whether `name` includes the HTTPProxy's namespace. If so, a Certificate's Secret has the Certificate's name. */
  readonly isQualified: boolean;
}

export interface Placement {
  /** The namespace that the annotation requests, or `""` if it is unset or is the HTTPProxy's namespace. */
  readonly requestedNamespace: string;
  /** Whether `requestedNamespace` is set but not allowed. */
  readonly isRejected: boolean;
  /** The unqualified name, in the HTTPProxy's namespace. */
  readonly localLocation: ChildLocation;
  /** The qualified name, in `requestedNamespace` if that is allowed and otherwise in the HTTPProxy's namespace. */
  readonly qualifiedLocation: ChildLocation;
  readonly problems: readonly Problem[];
}

export interface NamespaceRule {
  readonly key: string;
  readonly flag: string;
  readonly allowed: readonly string[];
}

export function resolvePlacement(
  proxy: HTTPProxy,
  { namePrefix = "" }: Settings,
  { key, flag, allowed }: NamespaceRule,
): Placement {
  const { namespace = "", name } = proxy.metadata;
  const value = getAnnotation(proxy, key) ?? "";
  const requestedNamespace = value === namespace ? "" : value;
  const isRejected = requestedNamespace !== "" && !allowed.includes(requestedNamespace);
  return {
    requestedNamespace,
    isRejected,
    localLocation: { namespace, name: namePrefix + name, isQualified: false },
    qualifiedLocation: {
      namespace: isRejected || !requestedNamespace ? namespace : requestedNamespace,
      name: `${namePrefix}${namespace}-${name}`,
      isQualified: true,
    },
    problems: isRejected
      ? [invalid("NamespaceNotAllowed", `Annotation ${key} is ignored: ${quote(requestedNamespace)} is not in ${flag}`)]
      : [],
  };
}

/**
 * Returns whether `child` is at the location of a previous value of the namespace annotation. A changed flag never
 * makes this true. `suffix` is the suffix of the child's name.
 */
export function hasMoved(
  child: KubeObject,
  { requestedNamespace, isRejected, localLocation, qualifiedLocation }: Placement,
  suffix = "",
): boolean {
  const { namespace, name } = child.metadata;
  const isLocal = namespace === localLocation.namespace;
  const previousNamespace = isLocal ? getAnnotation(child, REJECTED_NAMESPACE) ?? "" : namespace;
  // contour-plus recorded a rejected namespace only by using the qualified name. On a child with an applied hash, that
  // name can result only from `--name-prefix`.
  const wasRejected = isLocal && !getAppliedHash(child) && name === qualifiedLocation.name + suffix;
  return !isRejected && (previousNamespace !== requestedNamespace || (wasRejected && !requestedNamespace));
}

export function validateChildName(kind: string, name: string): void {
  if (isDnsSubdomain(name)) return;
  const rule = `gives a ${kind} a name of ${name.length} characters, and the maximum is 253, so none is written`;
  throw createFieldError("metadata.name", undefined, rule, "InvalidName");
}

function pickKeys(from: StringMap | undefined, keys: readonly string[]): StringMap | undefined {
  return omitIfEmpty(
    Object.fromEntries(keys.flatMap((key) => getOwn(from, key) === undefined ? [] : [[key, getOwn(from, key) ?? ""]])),
  );
}

/** Returns the labels and annotations of `proxy` that `--propagated-labels` and `--propagated-annotations` list. */
export function getPropagatedMetadata(
  { metadata }: HTTPProxy,
  settings: Settings,
): Pick<DesiredMeta, "labels" | "annotations"> {
  const annotations = pickKeys(metadata.annotations, settings.propagatedAnnotations);
  return {
    labels: pickKeys(metadata.labels, settings.propagatedLabels),
    annotations: annotations && { ...annotations, [OWNED_BY]: getObjectKey(metadata) },
  };
}

export function buildChildMetadata(
  proxy: HTTPProxy,
  settings: Settings,
  placement: Placement,
  { namespace, name }: ChildLocation,
  extraAnnotations?: StringMap,
): DesiredMeta {
  const { labels, annotations } = getPropagatedMetadata(proxy, settings);
  const rejection = placement.isRejected && { [REJECTED_NAMESPACE]: placement.requestedNamespace };
  return {
    namespace,
    name,
    labels,
    annotations: { ...annotations, [OWNED_BY]: getObjectKey(proxy.metadata), ...rejection, ...extraAnnotations },
  };
}
