/** Reads the JSON annotations in which Portico keeps its state on an object. */
import * as v from "valibot";
import type { KubeObject } from "../../../lib/kube/mod.ts";

/** Returns `undefined` if the annotation is absent or malformed, since anyone who may edit the object can change it. */
export function readJsonAnnotation<T>(
  object: KubeObject | undefined,
  key: string,
  schema: v.GenericSchema<unknown, T>,
): T | undefined {
  const text = object?.metadata.annotations?.[key];
  if (text === undefined) return undefined;
  const result = v.safeParse(v.pipe(v.string(), v.parseJson(), schema), text);
  return result.success ? result.output : undefined;
}
