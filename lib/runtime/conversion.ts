/** Handles ConversionReviews. It needs neither the cache nor the Lease, so every replica serves them from startup. */
import * as v from "valibot";
import type { Controller, Conversion } from "../contract/controller.ts";
import { toSource } from "../contract/source.ts";
import type { Api } from "../kube/api.ts";
import { CustomResourceDefinition } from "../kube/kinds.ts";
import { getApiGroup, getResourceName, isKind, type Kind, type Manifest } from "../kube/objects.ts";
import { createFieldError } from "../schema/invalid_input.ts";
import { getErrorMessage, quote } from "../util/strings.ts";

export const CONVERSION_PATH = "/convert";
/** The API server sends all objects of a list in one review. */
export const MAX_REVIEW_BYTES = 128 * 1024 * 1024;

const Review = v.object({
  apiVersion: v.literal("apiextensions.k8s.io/v1"),
  kind: v.literal("ConversionReview"),
  request: v.object({
    uid: v.string(),
    desiredAPIVersion: v.string(),
    objects: v.array(v.looseObject({ apiVersion: v.string(), kind: v.string() })),
  }),
});

export interface Converter extends Conversion {
  readonly kind: Kind;
}

export function getConverters(modules: readonly Controller[]): Converter[] {
  return modules.flatMap(({ watch, conversion }) =>
    conversion ? [{ ...conversion, kind: toSource(watch.for).kind }] : []
  );
}

export function hasVersion({ kind, olderVersions }: Converter, apiVersion: string): boolean {
  return apiVersion === kind.apiVersion ||
    olderVersions.some((older) => apiVersion === `${getApiGroup(kind)}/${older}`);
}

function convertObject(converters: readonly Converter[], object: Manifest, desired: string): Manifest {
  const converter = converters.find(({ kind }) => isKind(kind, object));
  if (!converter || !hasVersion(converter, object.apiVersion) || !hasVersion(converter, desired)) {
    throw new Error(`Cannot convert a ${quote(object.kind)} from ${quote(object.apiVersion)} to ${quote(desired)}`);
  }
  return object.apiVersion === desired ? object : converter.convert(object, desired);
}

/** Returns the response to the review in `body`. Throws `InvalidInput` if `body` is not a ConversionReview. */
export function handleConversionReview(converters: readonly Converter[], body: unknown): object {
  const checked = v.safeParse(Review, body, { abortEarly: true });
  if (!checked.success) {
    throw createFieldError(
      v.getDotPath(checked.issues[0]) ?? "The body",
      undefined,
      "does not fit a v1 ConversionReview",
    );
  }
  const { apiVersion, kind, request: { uid, desiredAPIVersion, objects } } = checked.output;
  try {
    const convertedObjects = objects.map((object) => convertObject(converters, object as Manifest, desiredAPIVersion));
    return { apiVersion, kind, response: { uid, convertedObjects, result: { status: "Success" } } };
  } catch (error) {
    return { apiVersion, kind, response: { uid, result: { status: "Failure", message: getErrorMessage(error) } } };
  }
}

/** Returns the older versions in which objects of the kind may still be stored, or none if the CRD cannot be read. */
export async function getStoredOlderVersions(api: Api, { kind, olderVersions }: Converter): Promise<string[]> {
  const crd = await api.get(CustomResourceDefinition, { name: getResourceName(kind) }).catch(() => undefined);
  return olderVersions.filter((version) => crd?.status?.storedVersions?.includes(version));
}
